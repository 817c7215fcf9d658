//! Links a shared library. The linker lists the files that it read, and those are its inputs.

use super::{Linked, Parts, coff};
use crate::base::roots;
use crate::config::flags::FOR_LINKER;
use crate::exec::action::{Action, work};
use crate::exec::invocation::Invocation;
use crate::exec::job::Job;
use crate::exec::made::{Blob, Made, malformed};
use crate::exec::run::Ran;
use crate::exec::text::Reading;
use crate::exec::{Context, Step};
use crate::inputs::files::Inputs;
use crate::nvcc::{Component, Dialect, Role};
use crate::plan::links::{self, Dependency};
use crate::plan::{Library, Plan};
use crate::store::Fields;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::join;
use cukiln_stamp::{Digest, stamp};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// The name of a [`Made`]'s file.
const LIBRARY: &str = "library";

/// Stands for all the files to link, in the plan that nvcc is asked for.
const STAND_IN: &str = "objects.o";

struct SharedLink<'a> {
    parts: Parts<'a>,
    /// The files of the set's libraries that it links, by their names.
    siblings: Vec<(String, Blob)>,
    dependencies: Vec<Dependency>,
    /// The names of the folders that libraries are looked for in.
    search: Vec<String>,
    /// The name by which others of the set link it, if any does.
    soname: Option<String>,
}

/// The library, and the digest of what it was linked from.
pub(super) fn link(
    job: &mut Job<'_>,
    plan: &Plan,
    index: usize,
    parts: Parts<'_>,
    dependencies: Vec<Dependency>,
    linked: &[Option<Linked>],
) -> Result<(Blob, Digest)> {
    let context = job.context;
    let library = parts.library;
    let is_linked_by_others = plan
        .libraries
        .iter()
        .flat_map(|other| &other.links)
        .any(|link| link.sibling == Some(index));
    let soname = is_linked_by_others.then(|| library.file(context.platform));
    let mut link = SharedLink {
        parts,
        siblings: Vec::new(),
        dependencies: Vec::new(),
        search: library.link_search.clone(),
        soname,
    };
    for at in links::siblings(&plan.libraries, library) {
        let sibling = &plan.libraries[at];
        let bytes = linked[at].as_ref().ok_or_else(malformed)?.bytes.clone();
        link.siblings.push((sibling.file(context.platform), bytes));
        if !sibling.shared {
            link.dependencies
                .extend(context.finder().dependencies(sibling)?);
            link.search.extend_from_slice(&sibling.link_search);
        }
    }
    link.dependencies.extend(dependencies);

    // We know the contents of the usual linker, and not those of one that a flag chooses.
    let words = library.host_words();
    let other_linker = words
        .iter()
        .find(|word| word.starts_with("-fuse-ld") || word.starts_with("--ld-path"));
    if let Some(flag) = library.link_options.uncacheable.as_ref().or(other_linker) {
        job.bypass_cache(format!("`{flag}` brings in something that can't be keyed"));
    }
    let inputs = link.stamped_fields(context);
    let mut fields = context.toolchain.states(Role::Link);
    fields
        .append(&inputs)
        .append(&context.flag_fields("", &library.link_options))
        .append(&context.link_env)
        .add_all("link_search", &link.search)
        .add_all("soname", &link.soname)
        .add("toolchain", context.toolchain.fingerprint());
    for file in link
        .dependencies
        .iter()
        .filter_map(|dependency| dependency.file.as_deref())
    {
        fields.add(
            "linked file",
            context.roots.shortest_name(&roots::text(file)?),
        );
    }
    let made = job.recall_or(
        &fields,
        context.named_files(&library.link_options),
        Step::Link,
        |job| link.run(job),
    )?;
    Ok((made.file(LIBRARY)?, inputs.digest()))
}

impl SharedLink<'_> {
    /// What the stamp says that it was linked from. Released stamps fix the labels and their order.
    fn stamped_fields(&self, context: &Context<'_>) -> Fields {
        let library = self.parts.library;
        let mut fields = self.parts.fields.clone();
        fields.add_all("linker flag", library.options.stamped_linker_flags());
        for seen in context.named_files(&library.options).iter() {
            fields.add(Fields::file_label(&seen.name), seen.state);
        }
        fields
            .add("name", &library.name)
            .add_all("link", self.dependencies.iter().map(Dependency::spelling));
        for (name, sibling) in &self.siblings {
            fields.add(name, sibling.digest());
        }
        fields
    }

    fn run(&self, job: &mut Job<'_>) -> Result<Made> {
        let context = job.context;
        let library = self.parts.library;
        let dialect = context.toolchain.dialect();
        let mut action = Action::with_options(
            context,
            Step::Link,
            context.toolchain,
            Component::LinkDriver,
            &library.link_options,
        );
        match dialect {
            Dialect::Gnu => self.gnu_arguments(job, &mut action)?,
            Dialect::Msvc => self.msvc_arguments(context, &mut action)?,
        }
        let ran = job.run(&action)?;
        job.log.warnings += &job.messages(&action, &ran);
        let bytes = ran.read(&action.outputs[0])?;
        if stamp::placeholders(bytes.bytes()).len() != 1 {
            let cause = format!(
                "the linker dropped or repeated the stamp of `{}`",
                library.name
            );
            return Err(Error::new(
                ErrorKind::Toolchain,
                cause,
                "remove linker flags that discard sections",
            ));
        }
        let mut reading = Reading::of(self.files_read(context, &action, &ran)?, ran.moment);
        if !reading.inputs.iter().any(|seen| seen.is_file()) {
            reading.incomplete = Some("the linker does not list the files that it reads".into());
        }
        job.readings.push(Arc::new(reading));
        Ok(Made::of(LIBRARY, bytes))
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
        arguments.extend(self.parts.give_to(action));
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
        files.extend(self.dependencies.iter().flat_map(gnu_link_arguments));
        action.arguments = vec!["-Wl,-t".into()];
        if context.toolchain.is_clang() {
            action.arguments.push("-Qunused-arguments".into());
        }
        action
            .arguments
            .extend(self.soname.iter().map(|name| format!("-Wl,-soname,{name}")));
        let words = nvccs_link(job, self.parts.library, OUTPUT)?;
        // A symbol that nothing defines is a warning and no error, since the program may have it.
        if !words.iter().any(|word| rules_on_undefined_symbols(word)) {
            action
                .arguments
                .push("-Wl,--no-undefined,--warn-unresolved-symbols".into());
        }
        for word in words {
            match word.as_str() {
                _ if word == work(STAND_IN) => action.arguments.append(&mut files),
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
        let library = self.parts.library;
        let mut exports = BTreeSet::new();
        for (name, object) in &self.parts.objects {
            let unreadable = || {
                Error::new(
                    ErrorKind::Compile,
                    format!("cannot list the functions in `{name}`"),
                    "remove /GL from the flags",
                )
            };
            exports.extend(coff::c_functions(object.bytes()).ok_or_else(unreadable)?);
        }
        action.add_input(
            DEFINITIONS,
            Blob::new(format!("EXPORTS\n{}\n", join(&exports, "\n"))),
        );
        let runtime = if context.platform.crt_static {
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
        arguments.extend(library.options.passed_by(FOR_LINKER));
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
    fn files_read(&self, context: &Context<'_>, action: &Action<'_>, ran: &Ran) -> Result<Inputs> {
        // A member of an archive is listed as `archive(member)` or as `(archive)member`.
        let words = ran
            .finished
            .stdout
            .lines()
            .flat_map(|line| [line].into_iter().chain(line.split(['(', ')'])));
        let is_outside =
            |path: &Path| path.is_absolute() && path.is_file() && !path.starts_with(&*ran.dir);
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
        for dir in context
            .link_env
            .all("LIBRARY_PATH")
            .flat_map(std::env::split_paths)
        {
            dirs.push(roots::text(&dir)?);
        }
        let mut names = BTreeSet::new();
        for path in words.filter(|word| is_outside(Path::new(word))) {
            names.insert(context.roots.shortest_name(path));
            let stem = roots::file_name(path).split('.').next().unwrap_or_default();
            if stem.starts_with("lib") {
                names
                    .extend(dirs.iter().flat_map(|dir| {
                        ["so", "a"].map(|ending| format!("{dir}/{stem}.{ending}"))
                    }));
            }
        }
        Ok(names.iter().map(|name| context.files.get(name)).collect())
    }
}

/// The arguments that nvcc would link with. We name the CUDA runtime ourselves, because nvcc doesn't
/// find it in every layout of the toolkit.
fn nvccs_link(job: &mut Job<'_>, library: &Library, output: &str) -> Result<Vec<String>> {
    let options = library.link_options.for_host_link();
    let own = [
        "-shared",
        "-nodlink",
        "-cudart",
        "none",
        "-cudadevrt",
        "none",
        "-o",
        &work(output),
        &work(STAND_IN),
    ];
    let invocation = Invocation {
        toolchain: job.context.toolchain,
        options: &options,
        source: None,
        seed: None,
        own: own.map(String::from).to_vec(),
    };
    let arguments = invocation.plan(job, Step::Link)?.last_arguments("");
    arguments
        .filter(|arguments| arguments.contains(&work(STAND_IN)))
        .ok_or_else(|| {
            let cause = format!("nvcc did not say how it would link `{}`", library.name);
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
