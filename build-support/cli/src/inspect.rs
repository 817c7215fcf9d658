//! `inspect`.

use crate::Result;
use cukiln_stamp::manifest::{self, Manifest};
use cukiln_stamp::{Stamp, Target, image, text::list};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{fs, process::ExitCode};

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let failed = |why: &dyn ToString| {
        format!(
            "cannot read `{}`: {}\n  help: name a bundle's folder, or one of its files",
            path.display(),
            why.to_string()
        )
    };
    match fs::metadata(path).map_err(|error| failed(&error))? {
        metadata if metadata.is_file() && metadata.len() <= limit => {
            Ok(fs::read(path).map_err(|error| failed(&error))?)
        }
        _ => Err(failed(&format!("it is not a file of at most {limit} bytes")).into()),
    }
}

/// `dir`, or the one bundle that `cargo cukiln package` wrote below it.
pub fn locate(dir: &Path) -> Result<PathBuf> {
    let children = |dir: &Path| {
        fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let is_bundle = |dir: &Path| dir.join(manifest::FILE).is_file();
    if is_bundle(dir) {
        return Ok(dir.into());
    }
    let mut found: Vec<_> = children(dir)
        .flat_map(|child| children(&child).chain([child]))
        .filter(|dir| is_bundle(dir))
        .collect();
    found.sort();
    if found.len() > 1 {
        let found = list(found.iter().map(|dir| dir.display()));
        return Err(format!(
            "`{}` holds several bundles: {found}\n  help: name one of them",
            dir.display()
        )
        .into());
    }
    Ok(found.pop().unwrap_or_else(|| dir.into()))
}

pub fn read_manifest(dir: &Path) -> Result<Manifest> {
    let path = dir.join(manifest::FILE);
    Ok(Manifest::parse(
        &path.display().to_string(),
        &read(&path, manifest::MAX_SIZE)?,
    )?)
}

/// `listed` is the manifest's stamp for it, which stands in for a static library's own.
fn describe(path: &Path, listed: Option<Stamp>) -> Result<Value> {
    let (file, bytes) = (
        path.file_name().unwrap_or_default().to_string_lossy(),
        read(path, manifest::MAX_ARTIFACT_SIZE)?,
    );
    let stamp = match listed.filter(|stamp| matches!(stamp.target, Target::Static(_))) {
        Some(stamp) => cukiln_stamp::check(&file, &bytes, &stamp, cukiln::Policy::Exact)?,
        None => Stamp::read(&bytes).map_err(|why| why.refusal(&file, bytes.len()))?,
    };
    let kernel = |kernel: image::Kernel<'_>| {
        let sizes: Vec<_> = kernel.params.iter().map(|param| param.size).collect();
        json!({ "name": kernel.name, "parameter_sizes": sizes, "registers": kernel.registers, "shared_memory": kernel.shared })
    };
    let kernels = if let Target::Gpu(_) = stamp.target {
        image::kernels(&bytes)?
    } else {
        Vec::new()
    };
    let exports = if let Target::Shared(_) = stamp.target {
        cukiln_stamp::elf::exports(&bytes).unwrap_or_default()
    } else {
        Vec::new()
    };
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
    } = stamp;
    Ok(json!({
        "file": file, "bytes": bytes.len(), "cache_version": origin.cache_version.to_string(), "set": origin.set,
        "version": origin.version.to_string(), "toolchain": origin.toolchain, "fingerprint": origin.fingerprint.to_string(),
        "name": name, "target": target.to_string(), "driver": driver.to_string(), "switches": switches,
        "interface": interface.to_string(), "inputs": inputs.to_string(), "code": code.to_string(), "checksum": checksum.to_string(),
        "kernels": kernels.into_iter().map(kernel).collect::<Vec<_>>(), "exports": exports,
    }))
}

fn print(artifact: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    say!("{} ({} bytes)", text(&artifact["file"]), artifact["bytes"]);
    let keys = [
        "cache_version",
        "set",
        "version",
        "toolchain",
        "fingerprint",
        "name",
        "target",
        "driver",
        "switches",
        "interface",
        "inputs",
        "checksum",
    ];
    for key in keys.into_iter().filter(|key| artifact[key] != "") {
        say!("  {:>13}: {}", key.replace('_', " "), text(&artifact[key]));
    }
    for kernel in artifact["kernels"].as_array().into_iter().flatten() {
        let resources = kernel["registers"].as_u64().map(|n| {
            format!(
                ", {n} registers, {} bytes of shared memory",
                kernel["shared_memory"]
            )
        });
        say!(
            "  {:>13}: {}: parameters of {} bytes{}",
            "kernel",
            text(&kernel["name"]),
            kernel["parameter_sizes"],
            resources.unwrap_or_default()
        );
    }
    artifact["exports"]
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|name| say!("  {:>13}: {}", "export", text(name)));
}

pub fn run(path: &Path, json: bool) -> Result {
    let whole = if path.ends_with(manifest::FILE) {
        path.parent().map(PathBuf::from)
    } else {
        path.is_dir().then(|| locate(path)).transpose()?
    };
    let artifacts = match whole {
        Some(dir) => read_manifest(&dir)?
            .artifacts
            .into_iter()
            .map(|a| describe(&dir.join(a.file), Some(a.stamp)))
            .collect::<Result<_>>()?,
        None => {
            let beside = path
                .parent()
                .and_then(|dir| read_manifest(dir).ok())
                .map(|manifest| manifest.artifacts)
                .unwrap_or_default();
            vec![describe(
                path,
                beside
                    .into_iter()
                    .find(|artifact| path.ends_with(&artifact.file))
                    .map(|artifact| artifact.stamp),
            )?]
        }
    };
    match json {
        true => say!("{:#}", json!({ "artifacts": artifacts })),
        false => artifacts.iter().for_each(print),
    }
    Ok(ExitCode::SUCCESS)
}
