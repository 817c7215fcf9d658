//! Steps 2 and 3: the front end and ptxas, for one module and one arch.

use super::job::{Job, Made, Step, malformed, read, write};
use super::preprocess::{Pass, TEXT, gencode};
use crate::interface::{self, Interface};
use crate::plan::{Module, Options, extension, flags::split};
use crate::store::Kind;
use crate::{Error, ErrorKind, Result, base::frames, store::key::Fields};
use cukiln_stamp::{Arch, CudaVersion, Digest, image, stamp, text::join};
use std::{process::Command, sync::Arc};

pub(super) const STAGES: &[Step] = &[Step::Preprocess, Step::FrontEnd, Step::Ptxas];

/// A cubin with a placeholder, or PTX.
pub(crate) struct Image {
    pub bytes: Vec<u8>,
    pub arch: Arch,
    /// The digest of the PTX and the flags that it came from.
    pub inputs: Digest,
    pub driver: CudaVersion,
    /// Its kernels, as the lines of an [`Interface`].
    pub interface: String,
}

/// What the front end made. A hit needs only the PTX's digest, so the PTX is an entry of its own.
struct Front {
    arch: Arch,
    digest: Digest,
    interface: String,
    /// The PTX, if it is at hand.
    ptx: Option<Vec<u8>>,
}

fn ptx_key(digest: Digest) -> Digest {
    Fields::default().with("ptx", digest).key("ptx")
}

/// Builds `module` for `arch`. The last of `passes` is the arch's own, and any before it are lower archs whose front
/// end it may share.
pub(super) fn build(
    job: &mut Job<'_>,
    module: &Module,
    arch: Arch,
    passes: &[Arc<Pass<'_>>],
) -> Result<Image> {
    let mut pass = None;
    if let [lower @ .., own] = passes {
        let (digest, mut lowest) = (own.identify(job)?.digest, own);
        for candidate in lower {
            if candidate.identify(job)?.digest == digest {
                lowest = candidate;
                break;
            }
        }
        pass = Some(&**lowest);
    }
    job.log
        .fields
        .add("share_front_end", module.share_front_end);
    let mut front = match pass {
        Some(pass) => front_end(job, pass)?,
        None => given_ptx(job, module, arch)?,
    };
    // The PTX may have been evicted while its summary stayed.
    if let Some(image) = assemble(job, &module.options, &mut front, arch)? {
        return Ok(image);
    }
    let reads = std::mem::replace(&mut job.reads, false);
    front = front_end(job, pass.ok_or_else(malformed)?)?;
    job.reads = reads;
    assemble(job, &module.options, &mut front, arch)?.ok_or_else(malformed)
}

pub(super) fn is_ptx(source: &str) -> bool {
    extension(source) == "ptx"
}

fn given_ptx(job: &mut Job<'_>, module: &Module, arch: Arch) -> Result<Front> {
    let (context, source) = (job.context, module.source.as_str());
    let mut ptx = read(&context.roots.path(source))?;
    ptx.truncate(
        ptx.iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |last| last + 1),
    );
    let wrong =
        |what: String, help| Error::new(ErrorKind::Compile, format!("`{source}` {what}"), help);
    let target = image::ptx_target(&ptx)
        .ok_or_else(|| wrong("has no `.target` line".into(), "check that it is PTX"))?;
    if !target.runs_on(arch.capability()) || !target.is_plain() && arch.is_plain() {
        return Err(wrong(
            format!("is PTX for {target}, and can't be built for {arch}"),
            "give its entry `archs` or `min_arch`",
        ));
    }
    let kernels = image::kernels(&ptx)
        .map_err(|why| wrong(format!("can't be read: {why}"), "check that it is PTX"))?;
    let (digest, interface) = (Digest::of(&ptx), interface::from_ptx(&kernels).to_string());
    job.log.fields = context
        .compiler_fields(&module.options)
        .with(format!("`{source}`"), digest);
    job.log.inputs.push(
        module
            .options
            .named_files
            .iter()
            .chain([&module.source])
            .map(|name| context.files.get(name))
            .collect(),
    );
    Ok(Front {
        arch: arch.to_ptx(),
        digest,
        interface,
        ptx: Some(ptx),
    })
}

fn front_end(job: &mut Job<'_>, pass: &Pass<'_>) -> Result<Front> {
    let (context, arch) = (job.context, pass.archs[0]);
    let fields = context.compiler_fields(pass.options).with("arch", arch);
    let key = |text: Digest| fields.clone().with("text", text).key("front end");
    let (mut made, mut step) = (None, key(pass.identify(job)?.digest));
    let payload = job.cached(step, Kind::Step, Step::FrontEnd, |job| {
        let text = pass.text(job)?;
        step = key(text.known.digest);
        let dir = job.work_dir(step, pass.options)?;
        let mut command = context.toolchain.nvcc(&context.launcher);
        // sccache takes only source files, so it gets the text as one, with the implicit header turned off. And nvcc
        // would have ptxas parse the PTX once more than we do: `--version` makes that run return at once.
        let (input, arguments) = match context.launcher.is_empty() {
            true => (TEXT, ["-Xptxas", "--version"]),
            false => ("unit.cu", ["-D__CUDA_RUNTIME_H__", "--keep"]),
        };
        std::fs::copy(text.dir.join(TEXT), dir.join(input)).map_err(Error::io("write to", &dir))?;
        // The fixed name and seed keep this folder's path out of the symbols of anonymous namespaces.
        command.args([
            "-ptx",
            "--frandom-seed=1",
            "-Xcicc",
            "--orig_src_path_name,unit.cu,--stub_file_name,stub.c,--gen_device_file_name,device.c",
        ]);
        command
            .args(arguments)
            .args(&pass.options.flags)
            .args(gencode(&[arch]))
            .args([input, "-o", "unit.ptx"]);
        let finished = job.run(Step::FrontEnd, command.current_dir(&*dir), &dir)?;
        let ptx = read(&dir.join("unit.ptx"))?;
        let kernels = image::kernels(&ptx)
            .map_err(|why| Error::new(ErrorKind::Compile, why, "report this, with the source"))?;
        let [stub, device] = ["stub.c", "device.c"].map(|name| {
            String::from_utf8_lossy(&read(&dir.join(name)).unwrap_or_default()).into_owned()
        });
        let interface = interface::recover(
            &kernels,
            &stub,
            &device,
            text.wide,
            context.platform.is_msvc(),
        );
        let digest = Digest::of(&ptx);
        if job.writes {
            context.cache.put(ptx_key(digest), Kind::Blob, &ptx);
        }
        let payload = frames::encode([
            digest.to_string(),
            interface.to_string(),
            text.lines.anchor(&context.roots.contract(&finished.stderr)),
        ]);
        made = Some(ptx);
        Ok((
            payload,
            Pass::flags_are_current(job, pass.options, &text.dir).then_some(step),
        ))
    })?;
    let [digest, interface, warnings] = frames::texts(&payload)
        .and_then(|parts| parts.try_into().ok())
        .ok_or_else(malformed)?;
    pass.log_warnings(job, step, warnings.as_bytes())?;
    Ok(Front {
        arch,
        digest: digest.parse().map_err(|_| malformed())?,
        interface: interface.into(),
        ptx: made,
    })
}

/// The image for `arch`. `None` if that needs the PTX and the cache has lost it.
fn assemble(
    job: &mut Job<'_>,
    options: &Options,
    front: &mut Front,
    arch: Arch,
) -> Result<Option<Image>> {
    let context = job.context;
    let own = Fields::default()
        .with("ptx", front.digest)
        .with("from", front.arch)
        .with("arch", arch);
    let key = context.compiler_fields(options).and(&own).key("ptxas");
    let hit = job.get(key, Kind::Blob);
    if front.ptx.is_none() && (hit.is_none() || arch.is_ptx()) {
        let Some(ptx) = job.get(ptx_key(front.digest), Kind::Blob) else {
            return Ok(None);
        };
        front.ptx = Some(ptx);
    }
    context.cache.keep(ptx_key(front.digest), Kind::Blob);
    let (ptx, toolkit) = (
        front.ptx.take().unwrap_or_default(),
        context.toolchain.version(),
    );
    job.size = ptx.len() as u64;
    let payload = match hit {
        Some(payload) => payload,
        // As with plain nvcc, PTX for an older arch goes unchecked.
        None if arch.is_ptx() && arch.capability().major < 9 => frames::encode(["", ""]),
        None => job.cached(key, Kind::Blob, Step::Ptxas, |job| {
            ptxas(job, options, front, &ptx, arch, key)
        })?,
    };
    let (cubin, warnings) = frames::into_pair(payload).ok_or_else(malformed)?;
    job.log.warnings += &String::from_utf8_lossy(&warnings);
    let (driver, bytes) = match arch.is_ptx() {
        true => (image::ptx_driver(&ptx).unwrap_or(toolkit), ptx),
        false => (CudaVersion::new(toolkit.major, 0), cubin),
    };
    let inputs = context.flag_fields(options).and(&own).digest();
    Ok(Some(Image {
        bytes,
        arch,
        inputs,
        driver,
        interface: std::mem::take(&mut front.interface),
    }))
}

/// Makes the cubin or, for a virtual arch, only checks the PTX.
fn ptxas(
    job: &mut Job<'_>,
    options: &Options,
    front: &Front,
    ptx: &[u8],
    arch: Arch,
    key: Digest,
) -> Result<Made> {
    let (context, dir) = (job.context, job.work_dir(key, options)?);
    let placeholder = format!(
        "\n.visible .global .align 8 .b8 {}[{}] = {{{}}};\n",
        stamp::SYMBOL,
        stamp::SIZE,
        join(stamp::placeholder(), ",")
    );
    let began = context.scratch.dir("moment")?;
    write(
        &dir.join("unit.ptx"),
        [ptx, placeholder.as_bytes()].concat(),
    )?;
    let mut command = context.toolchain.nvcc(&[]);
    command.arg("-cubin").args(&options.flags).args([
        "-gencode",
        &format!("arch={},code={arch}", front.arch),
        "unit.ptx",
        "-o",
        "unit.cubin",
    ]);
    if arch.is_ptx() {
        command = context
            .toolchain
            .command(context.toolchain.program("ptxas")?, &[]);
        command.args([&format!("-arch={arch}"), "unit.ptx"]);
    } else if !context.launcher.is_empty() {
        command = through_launcher(job, command.current_dir(&*dir), &dir)?;
    }
    let warnings = job
        .run(Step::Ptxas, command.current_dir(&*dir), &dir)?
        .output();
    let cubin = if arch.is_ptx() {
        Vec::new()
    } else {
        read(&dir.join("unit.cubin"))?
    };
    if !arch.is_ptx() {
        check_cubin(&cubin, &front.interface).map_err(|why| {
            Error::new(
                ErrorKind::Compile,
                format!("{}: {why}", job.log.unit),
                "check the flags for ptxas, or report this with the toolkit's version",
            )
        })?;
    }
    Ok((
        frames::encode([&cubin[..], warnings.as_bytes()]),
        Pass::flags_are_current(job, options, &began).then_some(key),
    ))
}

/// sccache won't take nvcc with PTX as its input, but does take ptxas. nvcc says which arguments it would give it.
fn through_launcher(
    job: &mut Job<'_>,
    nvcc: &mut Command,
    dir: &std::path::Path,
) -> Result<Command> {
    let (context, plan) = (
        job.context,
        job.run(Step::Ptxas, nvcc.arg("--dryrun"), dir)?.stderr,
    );
    let unknown = || {
        Error::new(
            ErrorKind::Toolchain,
            "nvcc did not say how it runs ptxas",
            "unset CUKILN_LAUNCHER",
        )
    };
    let arguments = plan
        .lines()
        .find_map(|line| line.strip_prefix("#$ ptxas "))
        .ok_or_else(unknown)?;
    let mut command = context
        .toolchain
        .command(context.toolchain.program("ptxas")?, &context.launcher);
    command.args(split(arguments, "").into_iter().map(|word| word.text));
    Ok(command)
}

/// Checks for one place for the stamp, and the bindings' sizes against the cubin's own parameter table.
fn check_cubin(cubin: &[u8], interface: &str) -> Result<(), String> {
    if stamp::placeholders(cubin).len() != 1 {
        return Err("the cubin does not have exactly one place for its stamp".into());
    }
    let interface = Interface::parse(interface.lines())?;
    for kernel in image::kernels(cubin).map_err(|why| why.to_string())? {
        let declared = interface
            .kernels
            .get(kernel.name)
            .map(|declared| declared.params.iter().map(|param| param.size));
        if declared.is_some_and(|sizes| !sizes.eq(kernel.params.iter().map(|param| param.size))) {
            return Err(format!(
                "the cubin and the PTX disagree about the parameters of `{}`",
                kernel.name
            ));
        }
    }
    Ok(())
}

/// Packs one variant's images into a fatbin. It is not compressed, so the first cubin's placeholder can be its own.
pub(super) fn fatbin(job: &mut Job<'_>, images: &[Image]) -> Result<Vec<u8>> {
    let (context, mut fields) = (
        job.context,
        job.context.toolchain.fields(crate::nvcc::Role::Fingerprint),
    );
    for image in images {
        fields.add(
            format!("the {} image", image.arch),
            Digest::of(&image.bytes),
        );
    }
    let key = fields.key("fatbin");
    job.log.fields = fields;
    job.cached(key, Kind::Blob, Step::Link, |job| {
        let dir = context.scratch.dir(&key.short())?;
        let mut command = context
            .toolchain
            .command(context.toolchain.program("fatbinary")?, &[]);
        command.args(["--create=unit.fatbin", "-64", "--compress=false"]);
        for image in images {
            let (name, kind) = (
                image.arch.to_string(),
                if image.arch.is_ptx() { "ptx" } else { "elf" },
            );
            write(&dir.join(&name), &image.bytes)?;
            command.arg(format!(
                "--image3=kind={kind},sm={},file={name}",
                name.rsplit('_').next().unwrap_or_default()
            ));
        }
        job.run(Step::Link, command.current_dir(&*dir), &dir)?;
        Ok((read(&dir.join("unit.fatbin"))?, Some(key)))
    })
}
