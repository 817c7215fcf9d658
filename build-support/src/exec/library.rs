//! A library's objects, their device link, and the archive or shared library that holds them.

use super::job::{Job, Step, malformed, read, write};
use super::preprocess::{Pass, gencode};
use crate::inputs::files::{Inputs, Moment, State};
use crate::nvcc::Role;
use crate::plan::links::{self, Dependency};
use crate::plan::{Library, Options, names::identifier};
use crate::store::Kind;
use crate::{
    Error, ErrorKind, Result, base::frames, base::roots, inputs::diagnostics, store::key::Fields,
};
use cukiln_stamp::{Digest, elf, stamp, text::join};
use std::{collections::BTreeSet, path::Path, process::Command};

pub(super) const OBJECT_STAGES: &[Step] = &[Step::Preprocess, Step::Compile];
pub(super) const LINK_STAGES: &[Step] = &[Step::Link];

pub(super) fn object(
    job: &mut Job<'_>,
    library: &Library,
    source: &str,
    options: &Options,
) -> Result<Vec<u8>> {
    let (context, cuda) = (job.context, options.is_cuda(source));
    let pass = Pass::new(
        source,
        options,
        Vec::new(),
        if cuda {
            library.archs.clone()
        } else {
            Vec::new()
        },
        true,
    );
    let known = pass.identify(job)?;
    // Stands in for the path in symbol names. Relocatable code exports some, so they must differ between libraries.
    let identity = Digest::of(frames::encode([
        source,
        if options.rdc { &library.name } else { "" },
    ]))
    .short();
    let own = context
        .toolchain
        .fields(Role::Object)
        .with("identity", &identity);
    job.log.fields = std::mem::take(&mut job.log.fields).and(&own);
    let mut fields = context
        .compiler_fields(options)
        .and(&own)
        .with("arch", join(&pass.archs, " "));
    if options.positional {
        fields = fields.and(&options.preprocessor_fields());
    }
    let key = |text: Digest| fields.clone().with("text", text).key("object");
    let mut step = key(known.digest);
    let payload = job.cached(step, Kind::Blob, Step::Compile, |job| {
        let text = pass.text(job)?;
        step = key(text.known.digest);
        let dir = context.scratch.dir(&step.short())?;
        let mut command = context.toolchain.nvcc(&context.launcher);
        if cuda {
            let name = format!("--orig_src_path_name,{identity}");
            command.args([
                "-objtemp",
                &format!("--frandom-seed=x{identity}"),
                "-Xcicc",
                &name,
                "-Xcudafe",
                &name,
            ]);
        }
        pass.arguments(
            job,
            command.arg("-c").arg("-o").arg(dir.join("unit.o")),
            &dir,
        )?;
        let output = context
            .roots
            .contract(&job.run(Step::Compile, &mut command, &dir)?.output());
        // The preprocessor's own warnings are kept with the text.
        let earlier = diagnostics::split(&text.known.warnings);
        let warnings = diagnostics::distinct([&*output])
            .into_iter()
            .filter(|message| !earlier.contains(message));
        let payload = frames::encode([
            read(&dir.join("unit.o"))?,
            text.lines.anchor(&join(warnings, "\n")).into_bytes(),
        ]);
        // nvcc has read the files again, so the object is only this text's if none has changed.
        Ok((payload, pass.is_current(job, &text).then_some(step)))
    })?;
    let (object, warnings) = frames::into_pair(payload).ok_or_else(malformed)?;
    pass.log_warnings(job, step, &warnings)?;
    check_processor(&object, source, &context.platform.target)?;
    Ok(object)
}

/// Refuses an ELF object for another processor than the target's, which a host compiler chosen by hand can make.
fn check_processor(object: &[u8], source: &str, target: &str) -> Result<()> {
    const MACHINES: [(&str, usize); 4] = [
        ("x86_64", 62),
        ("aarch64", 183),
        ("powerpc64", 21),
        ("riscv64", 243),
    ];
    let found = MACHINES
        .iter()
        .find(|(_, machine)| elf::machine(object) == Some(*machine));
    found
        .filter(|(name, _)| !target.starts_with(name))
        .map_or(Ok(()), |(name, _)| {
            let what = format!(
                "`{source}` was not compiled for {target}: the host compiler makes code for {name}"
            );
            let help = format!(
                "name a cross compiler in CXX_{}, and unset NVCC_CCBIN",
                target.replace(['-', '.'], "_")
            );
            Err(Error::new(ErrorKind::Toolchain, what, help))
        })
}

/// A library, with a placeholder if it is shared, and the digest of what it was linked from.
pub(crate) struct Linked {
    pub bytes: Vec<u8>,
    pub inputs: Digest,
}

/// An object and its file name.
type Member = (String, Vec<u8>);

fn write_members(dir: &Path, members: &[Member], command: &mut Command) -> Result<()> {
    for (name, bytes) in members {
        write(&dir.join(name), bytes)?;
        command.arg(name);
    }
    command.current_dir(dir);
    Ok(())
}

pub(super) fn link(job: &mut Job<'_>, library: &Library, objects: Vec<Vec<u8>>) -> Result<Linked> {
    let context = job.context;
    let dependencies = links::dependencies(
        library,
        context.platform,
        context.roots,
        &context.toolchain.library_dirs(),
    )?;
    let (mut own, mut members) = (Fields::default(), Vec::new());
    for (index, ((source, _), object)) in library.sources.iter().zip(objects).enumerate() {
        own.add(format!("the object of `{source}`"), Digest::of(&object));
        let stem: String = identifier(source.rsplit('/').next().unwrap_or(source))
            .chars()
            .take(64)
            .collect();
        members.push((
            format!(
                "{index}-{stem}.{}",
                if context.platform.is_msvc() {
                    "obj"
                } else {
                    "o"
                }
            ),
            object,
        ));
    }
    if library.options.rdc {
        let linked = device_link(job, library, &own, &members, &dependencies)?;
        own.add("the device link", Digest::of(&linked));
        members.push((
            format!(
                "device-link.{}",
                if context.platform.is_msvc() {
                    "obj"
                } else {
                    "o"
                }
            ),
            linked,
        ));
    }
    if library.shared {
        for flag in library.options.linker_flags() {
            own.add("linker flag", flag);
        }
        for name in &library.options.named_files {
            own.add(format!("`{name}`"), context.files.get(name).state);
        }
        own.add("name", &library.name)
            .add_all("link", dependencies.iter().map(Dependency::spelling));
    }
    job.log.fields = context.toolchain.fields(Role::Link).and(&own);
    let bytes = if library.shared {
        shared(job, library, &members, &dependencies)?
    } else {
        archive(job, &members)?
    };
    Ok(Linked {
        bytes,
        inputs: own.digest(),
    })
}

fn device_link(
    job: &mut Job<'_>,
    library: &Library,
    objects: &Fields,
    members: &[Member],
    dependencies: &[Dependency],
) -> Result<Vec<u8>> {
    let context = job.context;
    let mut fields = context
        .compiler_fields(&library.options)
        .and(&context.toolchain.fields(Role::Object))
        .and(objects);
    let archives: Vec<_> = dependencies
        .iter()
        .filter(|d| d.is_static)
        .filter_map(|d| d.file.as_deref())
        .collect();
    let seen = archives
        .iter()
        .map(|file| Ok(context.files.get(&context.roots.name(&roots::text(file)?))))
        .collect::<Result<Inputs>>()?;
    fields
        .add("arch", join(&library.archs, " "))
        .add_all("archive", seen.iter().map(|seen| seen.state));
    let key = fields.key("device link");
    job.log.inputs.push(seen.clone());
    job.cached(key, Kind::Blob, Step::Link, |job| {
        let dir = job.work_dir(key, &library.options)?;
        let (started, mut command) = (Moment::of(&dir), context.toolchain.nvcc_from(&dir));
        command
            .args(["-dlink", "-objtemp", "-o", "linked.o"])
            .args(&library.options.flags)
            .args(gencode(&library.archs));
        write_members(&dir, members, &mut command)?;
        // Copies keep their paths out of the output, and out of nvcc's shell.
        for file in &archives {
            let name = file.file_name().unwrap_or_default();
            std::fs::copy(file, dir.join(name)).map_err(Error::io("copy", file))?;
            command.arg(name);
        }
        let warnings = job.run(Step::Link, command.arg("-L."), &dir)?.stderr;
        job.log.warnings += &warnings;
        Ok((
            read(&dir.join("linked.o"))?,
            context.files.unchanged(&seen, started).then_some(key),
        ))
    })
}

fn archive(job: &mut Job<'_>, members: &[Member]) -> Result<Vec<u8>> {
    let (context, key) = (job.context, job.log.fields.key("archive"));
    job.cached(key, Kind::Blob, Step::Link, |job| {
        let dir = context.scratch.dir(&key.short())?;
        let mut command = context
            .toolchain
            .command(context.toolchain.program("the archiver")?, &[]);
        command.args(if context.platform.is_msvc() {
            ["/NOLOGO", "/OUT:unit.a"]
        } else {
            ["qcsD", "unit.a"]
        });
        write_members(&dir, members, &mut command)?;
        job.run(Step::Link, &mut command, &dir)?;
        Ok((read(&dir.join("unit.a"))?, Some(key)))
    })
}

/// The file that puts a placeholder in a shared library: an ELF note, or a section of a DLL.
fn placeholder_source(msvc: bool) -> (&'static str, String) {
    let bytes = join(stamp::placeholder(), ",");
    if msvc {
        let declaration = format!(
            "__declspec(dllexport, allocate(\".cukiln\"), align(8)) const char {}[]",
            stamp::SYMBOL
        );
        return (
            "stamp.c",
            format!("#pragma section(\".cukiln\", read)\n{declaration} = {{{bytes}}};\n"),
        );
    }
    let note = format!(
        ".balign 8\n.long 7, {}, 1\n.asciz \"cukiln\"\n.balign 8\n.byte {bytes}",
        stamp::SIZE
    );
    (
        "stamp.s",
        format!(
            ".file \"stamp\"\n.section .note.cukiln,\"a\",%note\n{note}\n.section .note.GNU-stack,\"\",%progbits\n"
        ),
    )
}

/// Links a shared library. The linker lists the files that it read, and those are its record's inputs.
fn shared(
    job: &mut Job<'_>,
    library: &Library,
    members: &[Member],
    dependencies: &[Dependency],
) -> Result<Vec<u8>> {
    let (context, msvc) = (job.context, job.context.platform.is_msvc());
    job.log.fields = std::mem::take(&mut job.log.fields).and(&context.link_env);
    job.log.fields.add_all("link_search", &library.link_search);
    let key = job.log.fields.key("link");
    let found = job.claim(key, Step::Link, |job| {
        job.reads.then(|| context.lookup.find(key)).flatten()
    })?;
    let (bytes, inputs) = found
        .map(|found| (found.payload, found.inputs))
        .or_else(|_claim| {
            let dir = job.work_dir(key, &library.options)?;
            let (started, (stamp_file, stamp_source)) =
                (Moment::of(&dir), placeholder_source(msvc));
            write(&dir.join(stamp_file), stamp_source)?;
            let mut command = context
                .toolchain
                .command(context.toolchain.program("the link driver")?, &[]);
            command
                .args(context.toolchain.linker_arguments())
                .args(library.options.linker_flags());
            command.args(if msvc {
                ["/nologo", "/LD", "/MD", "/Fe:unit.dll"]
            } else {
                ["-shared", "-Wl,-t", "-o", "unit.so"]
            });
            write_members(&dir, members, command.arg(stamp_file))?;
            command.args(msvc.then_some("/link"));
            for dir in library
                .link_search
                .iter()
                .map(|name| context.roots.path(name))
            {
                command.arg(format!(
                    "{}{}",
                    if msvc { "/LIBPATH:" } else { "-L" },
                    dir.display()
                ));
            }
            command.args(
                dependencies
                    .iter()
                    .flat_map(|dependency| dependency.linker_arguments(msvc)),
            );
            let finished = job.run(Step::Link, &mut command, &dir)?;
            job.log.warnings += &finished.stderr;
            let bytes = read(&dir.join(if msvc { "unit.dll" } else { "unit.so" }))?;
            if stamp::placeholders(&bytes).len() != 1 {
                let what = format!(
                    "the linker dropped or repeated the stamp of `{}`",
                    library.name
                );
                return Err(Error::new(
                    ErrorKind::Toolchain,
                    what,
                    "remove linker flags that discard sections from CXXFLAGS",
                ));
            }
            let inputs = link_inputs(job, library, &finished.stdout, &dir)?;
            if job.writes
                && inputs
                    .iter()
                    .any(|seen| matches!(seen.state, State::File(_)))
                && context.files.unchanged(&inputs, started)
            {
                context.lookup.record(key, &inputs, &bytes);
            }
            Ok((bytes, inputs))
        })?;
    job.log.inputs.push(inputs);
    Ok(bytes)
}

/// The files in the linker's `trace`, and the places where another file of such a name would be found first.
fn link_inputs(job: &Job<'_>, library: &Library, trace: &str, dir: &Path) -> Result<Inputs> {
    let context = job.context;
    let paths = trace
        .lines()
        .flat_map(|line| [line].into_iter().chain(line.split(['(', ')'])));
    let paths = paths.filter(|path| {
        Path::new(path).is_absolute()
            && Path::new(path).is_file()
            && !Path::new(path).starts_with(dir)
    });
    let project = format!("{}/", roots::text(&context.roots.project)?);
    let name = |path: &str| match context.roots.name(path) {
        name if name.starts_with('$') => name,
        _ => path.strip_prefix(&project).unwrap_or(path).to_owned(),
    };
    let mut dirs = library.link_search.clone();
    for path in context
        .link_env
        .all("LIBRARY_PATH")
        .flat_map(std::env::split_paths)
    {
        dirs.push(roots::text(&path)?);
    }
    let mut names = BTreeSet::new();
    for path in paths {
        names.insert(name(path));
        if let Some((stem, _)) = path
            .rsplit('/')
            .next()
            .and_then(|file| file.split_once('.'))
            .filter(|(stem, _)| stem.starts_with("lib"))
        {
            names.extend(
                dirs.iter()
                    .flat_map(|dir| ["so", "a"].map(|ending| format!("{dir}/{stem}.{ending}"))),
            );
        }
    }
    Ok(names.iter().map(|name| context.files.get(name)).collect())
}
