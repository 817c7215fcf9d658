//! `inspect`.

use crate::{Result, say_json};
use cukiln_stamp::manifest::{self, Manifest};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Policy, Stamp, Target, check, exports, files, image, stamp};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Serialize)]
struct Inspection {
    artifacts: Vec<Description>,
}

/// One file: its stamp, and what it offers.
#[derive(Serialize)]
struct Description {
    file: String,
    bytes: usize,
    cache_version: String,
    set: String,
    version: String,
    toolchain: String,
    fingerprint: String,
    name: String,
    target: String,
    driver: String,
    switches: String,
    interface: String,
    inputs: String,
    code: String,
    checksum: String,
    kernels: Vec<Kernel>,
    exports: Vec<String>,
}

/// One kernel. Only a cubin knows its registers and shared memory.
#[derive(Serialize)]
struct Kernel {
    name: String,
    parameter_sizes: Vec<usize>,
    registers: Option<usize>,
    shared_memory: Option<u64>,
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    files::read_limited(path, limit).map_err(|error| {
        let help = "name a bundle's folder, or one of its files";
        format!("cannot read `{}`: {error}\n  help: {help}", path.display()).into()
    })
}

/// `dir`, or the one bundle that `cargo cukiln package` wrote below it.
pub fn locate(dir: &Path) -> Result<PathBuf> {
    if files::is_bundle(dir) {
        return Ok(dir.into());
    }
    let mut found = files::bundles_below(dir);
    if found.len() > 1 {
        let found = list(found.iter().map(|dir| dir.display()));
        let dir = dir.display();
        return Err(
            format!("`{dir}` holds several bundles: {found}\n  help: name one of them").into(),
        );
    }
    Ok(found.pop().unwrap_or_else(|| dir.into()))
}

pub fn read_manifest(dir: &Path) -> Result<Manifest> {
    let path = dir.join(manifest::FILE);
    let bytes = read(&path, manifest::MAX_SIZE)?;
    Ok(Manifest::parse(&path.display().to_string(), &bytes)?)
}

/// The stamp of `file`. `listed` is the manifest's stamp for it, which stands in for a static library's own.
fn stamp_of(file: &str, bytes: &[u8], listed: Option<&Stamp>) -> Result<Stamp> {
    if let Some(listed) = listed.filter(|stamp| matches!(stamp.target, Target::Static(_))) {
        return Ok(check(file, bytes, listed, Policy::Exact)?);
    }
    Stamp::read(bytes).map_err(|why| match stamp::expected_by(bytes) {
        Some(origin) => {
            let what = format!(
                "`{file}` is not an artifact, but a program or library that uses the kernel set {} {}",
                origin.set, origin.version
            );
            let help = "write that set's bundle with `cargo cukiln build --out DIR`, and inspect DIR";
            format!("{what}\n  help: {help}").into()
        }
        None => why.refusal(file, bytes.len()).into(),
    })
}

impl From<image::Kernel<'_>> for Kernel {
    fn from(kernel: image::Kernel<'_>) -> Self {
        Self {
            name: kernel.name.into(),
            parameter_sizes: kernel.params.iter().map(|param| param.size).collect(),
            registers: kernel.registers,
            shared_memory: kernel.shared,
        }
    }
}

impl Description {
    fn of(path: &Path, listed: Option<&Stamp>) -> Result<Self> {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let bytes = read(path, manifest::MAX_ARTIFACT_SIZE)?;
        let Stamp {
            origin,
            name,
            target,
            driver,
            switches,
            interface,
            inputs,
            code,
            checksum,
        } = stamp_of(&file, &bytes, listed)?;
        let kernels = match target {
            Target::Gpu(_) => image::kernels(&bytes)?,
            _ => Vec::new(),
        };
        let exports = match target {
            Target::Shared(_) => exports(&bytes).unwrap_or_default(),
            _ => Vec::new(),
        };
        Ok(Self {
            file: file.into(),
            bytes: bytes.len(),
            cache_version: origin.cache_version.to_string(),
            set: origin.set,
            version: origin.version.to_string(),
            toolchain: origin.toolchain,
            fingerprint: origin.fingerprint.to_string(),
            name,
            target: target.to_string(),
            driver: driver.to_string(),
            switches,
            interface: interface.to_string(),
            inputs: inputs.to_string(),
            code: code.to_string(),
            checksum: checksum.to_string(),
            kernels: kernels.into_iter().map(Kernel::from).collect(),
            exports: exports.into_iter().map(String::from).collect(),
        })
    }

    fn print(&self) {
        let row = |label: &str, value: &str| {
            if !value.is_empty() {
                say!("  {label:>13}: {value}");
            }
        };
        say!("{} ({} bytes)", self.file, self.bytes);
        row("cache version", &self.cache_version);
        row("set", &self.set);
        row("version", &self.version);
        row("toolchain", &self.toolchain);
        row("fingerprint", &self.fingerprint);
        row("name", &self.name);
        row("target", &self.target);
        row("driver", &self.driver);
        row("switches", &self.switches);
        row("interface", &self.interface);
        row("inputs", &self.inputs);
        row("checksum", &self.checksum);
        for kernel in &self.kernels {
            let sizes = join(&kernel.parameter_sizes, ",");
            let mut text = format!("{}: parameters of [{sizes}] bytes", kernel.name);
            if let (Some(registers), Some(shared)) = (kernel.registers, kernel.shared_memory) {
                text += &format!(", {registers} registers, {shared} bytes of shared memory");
            }
            row("kernel", &text);
        }
        for export in &self.exports {
            row("export", export);
        }
    }
}

fn describe_bundle(dir: &Path) -> Result<Vec<Description>> {
    let artifacts = read_manifest(dir)?.artifacts;
    artifacts
        .iter()
        .map(|artifact| Description::of(&dir.join(&artifact.file), Some(&artifact.stamp)))
        .collect()
}

fn describe_file(path: &Path) -> Result<Description> {
    let beside = path.parent().and_then(|dir| read_manifest(dir).ok());
    let mut artifacts = beside.iter().flat_map(|manifest| &manifest.artifacts);
    let listed = artifacts.find(|artifact| path.ends_with(&artifact.file));
    Description::of(path, listed.map(|artifact| &artifact.stamp))
}

pub fn run(path: &Path, json: bool) -> Result {
    let artifacts = match path.parent() {
        Some(dir) if path.ends_with(manifest::FILE) => describe_bundle(dir)?,
        _ if path.is_dir() => describe_bundle(&locate(path)?)?,
        _ => vec![describe_file(path)?],
    };
    if json {
        say_json(&Inspection { artifacts });
    } else {
        for artifact in &artifacts {
            artifact.print();
        }
    }
    Ok(ExitCode::SUCCESS)
}
