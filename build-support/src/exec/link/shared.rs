//! Links a shared library. The linker lists the files that it read, and those are its inputs.

use super::inputs::SharedLink;
use crate::base::roots;
use crate::config::flags::FOR_LINKER;
use crate::exec::action::{Action, work};
use crate::exec::context::Context;
use crate::exec::dry_run::NvccPlan;
use crate::exec::invocation::Invocation;
use crate::exec::job::Job;
use crate::exec::outputs::{Blob, Outputs};
use crate::exec::run::{Ran, run};
use crate::exec::step::Step;
use crate::exec::{caching, keys};
use crate::inputs::Discovered;
use crate::interface::coff;
use crate::nvcc::{Component, Dialect};
use crate::plan::links::Dependency;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::stamp;
use cukiln_stamp::text::join;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// The name of the file among the outputs.
const LIBRARY: &str = "library";

/// Takes the place of all the files to link, in the plan that nvcc is asked for.
const ALL_FILES: &str = "objects.o";

/// `host_words` are all the arguments that the host compiler gets for the library.
pub(super) fn link(
    job: &mut Job<'_>,
    link: &SharedLink<'_>,
    host_words: &[String],
) -> Result<Blob> {
    let context = job.context;
    // We know the contents of the usual linker, and not those of one that a flag chooses.
    let chooses_linker =
        |word: &&String| word.starts_with("-fuse-ld") || word.starts_with("--ld-path");
    if let Some(flag) = link
        .options
        .uncacheable
        .as_ref()
        .or(host_words.iter().find(chooses_linker))
    {
        job.bypass_cache(format!("`{flag}` brings in something that can't be keyed"));
    }
    let key = keys::shared_library(context, link);
    let given = context.files.get_all(&link.options.named_files);
    caching::look_up_or_make(job, &key, given, Step::Link, |job| link.run(job))?.file(LIBRARY)
}

impl SharedLink<'_> {
    fn run(&self, job: &mut Job<'_>) -> Result<Outputs> {
        let context = job.context;
        let dialect = self.linker.toolchain.dialect();
        let mut action = Action::with_options(
            context,
            Step::Link,
            self.linker.toolchain,
            Component::LinkDriver,
            self.options,
        );
        match dialect {
            Dialect::Gnu => self.gnu_arguments(job, &mut action)?,
            Dialect::Msvc => self.msvc_arguments(context, &mut action)?,
        }
        let ran = run(job, &action)?;
        job.log.warnings += &ran.messages;
        let bytes = ran.read(&action.outputs[0])?;
        if stamp::placeholders(bytes.bytes()).len() != 1 {
            let cause = format!(
                "the linker dropped or repeated the stamp of `{}`",
                self.name
            );
            return Err(Error::new(
                ErrorKind::Toolchain,
                cause,
                "remove linker flags that discard sections",
            ));
        }
        job.discovered
            .push(Arc::new(self.files_read(context, &action, &ran)?));
        Ok(Outputs::of(LIBRARY, bytes))
    }

    /// Gives `action` the file with the stamp's place, the objects and the siblings, and returns
    /// their arguments.
    fn give_files(
        &self,
        action: &mut Action<'_>,
        stamp_file: &str,
        stamp_source: String,
    ) -> Vec<String> {
        action.add_input(stamp_file, Blob::new(stamp_source));
        let mut arguments = vec![work(stamp_file)];
        arguments.extend(self.objects.give_to(action));
        for (name, sibling) in &self.siblings {
            action.add_input(name, sibling.clone());
            arguments.push(work(name));
        }
        arguments
    }

    fn gnu_arguments(&self, job: &mut Job<'_>, action: &mut Action<'_>) -> Result<()> {
        const OUTPUT: &str = "unit.so";
        let context = job.context;
        let mut files = self.give_files(action, "stamp.s", elf_placeholder());
        files.extend(
            self.search
                .iter()
                .map(|name| format!("-L{}", context.roots.path(name).display())),
        );
        let words = nvccs_link(job, self, OUTPUT)?;
        // We name the C++ runtime ourselves, which would undo what these flags say of it.
        let has = |flag: &str| words.iter().any(|word| word == flag);
        for dependency in &self.dependencies {
            match &*dependency.name {
                "stdc++" if has("-nostdlib++") || has("-stdlib=libc++") => {}
                "stdc++" if has("-static-libstdc++") => files.push("-l:libstdc++.a".into()),
                _ => files.extend(gnu_link_arguments(dependency)),
            }
        }
        action.arguments = vec!["-Wl,-t".into()];
        if self.linker.toolchain.is_clang() {
            action.arguments.push("-Qunused-arguments".into());
        }
        action
            .arguments
            .extend(self.soname.iter().map(|name| format!("-Wl,-soname,{name}")));
        // A symbol that nothing defines is a warning and no error, since the program may have it.
        if !words.iter().any(|word| rules_on_undefined_symbols(word)) {
            action
                .arguments
                .push("-Wl,--no-undefined,--warn-unresolved-symbols".into());
        }
        for word in words {
            match word.as_str() {
                _ if word == work(ALL_FILES) => action.arguments.append(&mut files),
                // It would only put the working folder's path in the stamp's object.
                _ if word.starts_with("-g") && !word.starts_with("-gz") => {}
                _ => action.arguments.push(word),
            }
        }
        action.outputs.push(OUTPUT.into());
        Ok(())
    }

    fn msvc_arguments(&self, context: &Context<'_>, action: &mut Action<'_>) -> Result<()> {
        const OUTPUT: &str = "unit.dll";
        const DEFINITIONS: &str = "unit.def";
        let mut exports = BTreeSet::new();
        for object in &self.objects.0 {
            let unreadable = || {
                Error::new(
                    ErrorKind::Compile,
                    format!("cannot list the functions in `{}`", object.file),
                    "remove /GL from the flags",
                )
            };
            exports.extend(coff::c_functions(object.bytes.bytes()).ok_or_else(unreadable)?);
        }
        action.add_input(
            DEFINITIONS,
            Blob::new(format!("EXPORTS\n{}\n", join(&exports, "\n"))),
        );
        let runtime = if self.linker.platform.crt_static {
            "/MT"
        } else {
            "/MD"
        };
        let mut arguments = [
            "/nologo",
            "/LD",
            "/Brepro",
            runtime,
            &format!("/Fe:{OUTPUT}"),
        ]
        .map(String::from)
        .to_vec();
        arguments.extend(self.give_files(action, "stamp.c", dll_placeholder()));
        arguments.extend([
            "/link".into(),
            "/Brepro".into(),
            format!("/DEF:{DEFINITIONS}"),
        ]);
        arguments.extend(self.options.passed_by(FOR_LINKER));
        arguments.extend(
            self.search
                .iter()
                .map(|name| format!("/LIBPATH:{}", context.roots.path(name).display())),
        );
        arguments.extend(
            self.dependencies
                .iter()
                .map(|dependency| match &dependency.file {
                    Some(file) => file.display().to_string(),
                    None => Dialect::Msvc.import_library(&dependency.name),
                }),
        );
        action.arguments = arguments;
        action.outputs.push(OUTPUT.into());
        Ok(())
    }

    /// The files that the linker listed, and where another file of such a name would come first.
    fn files_read(
        &self,
        context: &Context<'_>,
        action: &Action<'_>,
        ran: &Ran,
    ) -> Result<Discovered> {
        let mut dirs = self.search.clone();
        let told = action
            .arguments
            .iter()
            .flat_map(|argument| argument.split(','))
            .filter_map(|word| word.strip_prefix("-L"));
        dirs.extend(
            told.filter(|dir| roots::is_absolute(dir))
                .map(|dir| context.roots.shortest_name(dir)),
        );
        for dir in self
            .linker
            .variables
            .all("LIBRARY_PATH")
            .flat_map(std::env::split_paths)
        {
            dirs.push(roots::text(&dir)?);
        }
        let mut names = BTreeSet::new();
        let mut incomplete = None;
        for line in ran.finished.stdout.lines() {
            // A member of an archive is listed as `archive(member)` or as `(archive)member`.
            let readings = [line].into_iter().chain(line.split(['(', ')']));
            let is_outside =
                |path: &&str| roots::is_absolute(path) && !Path::new(path).starts_with(&*ran.dir);
            let paths: Vec<_> = readings.filter(is_outside).collect();
            let Some(path) = paths.iter().find(|path| Path::new(path).is_file()) else {
                // Old linkers also print `/usr/bin/ld: mode elf_x86_64`.
                if !paths.is_empty() && !line.contains(": mode ") {
                    incomplete = Some(format!("the linker lists `{line}`, which can't be found"));
                }
                continue;
            };
            names.insert(context.roots.shortest_name(path));
            let stem = roots::file_name(path).split('.').next().unwrap_or_default();
            if stem.starts_with("lib") {
                names
                    .extend(dirs.iter().flat_map(|dir| {
                        ["so", "a"].map(|ending| format!("{dir}/{stem}.{ending}"))
                    }));
            }
        }
        if names.is_empty() {
            incomplete = Some("the linker does not list the files that it reads".into());
        }
        let inputs = names.iter().map(|name| context.files.get(name)).collect();
        Ok(Discovered {
            incomplete,
            ..Discovered::new(inputs, ran.moment)
        })
    }
}

/// The arguments that nvcc would link with. We name the CUDA runtime ourselves, because nvcc doesn't
/// find it in every layout of the toolkit.
fn nvccs_link(job: &mut Job<'_>, link: &SharedLink<'_>, output: &str) -> Result<Vec<String>> {
    let nvcc = Invocation::new(link.linker.toolchain, link.options.for_host_link())
        .with(&[
            "-shared",
            "-nodlink",
            "-cudart",
            "none",
            "-cudadevrt",
            "none",
        ])
        .with(&["-o", &work(output), &work(ALL_FILES)]);
    let arguments = NvccPlan::ask(job, nvcc, Step::Link)?.last_arguments("");
    arguments
        .filter(|arguments| arguments.contains(&work(ALL_FILES)))
        .ok_or_else(|| {
            let cause = format!("nvcc did not say how it would link `{}`", link.name);
            Error::new(
                ErrorKind::Toolchain,
                cause,
                "remove flags that change how nvcc links, or use kind = \"static\"",
            )
        })
}

/// Whether a user's argument for the link says what an undefined symbol, or a warning, leads to.
fn rules_on_undefined_symbols(argument: &str) -> bool {
    const SIGNS: [&str; 3] = ["--no-undefined", "unresolved-symbols", "--fatal-warnings"];
    argument.split(',').any(|word| {
        matches!(word, "defs" | "undefs" | "-zdefs") || SIGNS.iter().any(|sign| word.contains(sign))
    })
}

fn gnu_link_arguments(dependency: &Dependency) -> Vec<String> {
    let Dependency {
        name,
        is_static,
        file,
        ..
    } = dependency;
    match file
        .as_deref()
        .and_then(|file| Some((file.parent()?, file.file_name()?)))
    {
        Some((dir, file)) if *is_static => vec![dir.join(file).display().to_string()],
        // By name, so that a library without a soname doesn't leave its path in ours.
        Some((dir, file)) => vec![
            format!("-L{}", dir.display()),
            format!("-l:{}", file.display()),
        ],
        None if *is_static => vec![format!("-l:lib{name}.a")],
        None => vec![format!("-l{name}")],
    }
}

/// Assembly for an ELF note that holds the stamp's place.
fn elf_placeholder() -> String {
    let bytes = join(stamp::placeholder(), ",");
    let note = format!(
        ".balign 8\n.long 7, {}, 1\n.asciz \"cukiln\"\n.balign 8\n.byte {bytes}",
        stamp::SIZE
    );
    format!(
        ".file \"stamp\"\n.section .note.cukiln,\"a\",%note\n{note}\n.section .note.GNU-stack,\"\",%progbits\n"
    )
}

/// C for a section of a DLL that holds the stamp's place.
fn dll_placeholder() -> String {
    let bytes = join(stamp::placeholder(), ",");
    let declaration = format!(
        "__declspec(dllexport, allocate(\".cukiln\"), align(8)) const char {}[]",
        stamp::SYMBOL
    );
    format!("#pragma section(\".cukiln\", read)\n{declaration} = {{{bytes}}};\n")
}
