//! `inspect`.

mod changes;
mod code;
mod kernels;
mod load;
mod occupancy;

pub use load::{locate, read_manifest};

use crate::args::InspectOptions;
use crate::{Result, say_json};
use cukiln_stamp::text::join;
use cukiln_stamp::{Stamp, Target, exports};
use kernels::Kernel;
use load::Loaded;
use serde::Serialize;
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
    #[serde(flatten)]
    stamp: Option<StampJson>,
    kernels: Vec<Kernel>,
    exports: Vec<String>,
}

#[derive(Serialize)]
struct StampJson {
    cache_version: String,
    set: String,
    version: String,
    toolchain: String,
    fingerprint: String,
    name: String,
    target: String,
    /// What a library's device code is for.
    archs: String,
    driver: String,
    switches: String,
    /// The digest that covers the most, and the one that every release compares.
    interface: String,
    first_interface: String,
    inputs: String,
    code: String,
    checksum: String,
}

impl From<&Stamp> for StampJson {
    fn from(stamp: &Stamp) -> Self {
        let Stamp {
            origin,
            name,
            target,
            driver,
            switches,
            interface,
            signatures,
            device_code,
            inputs,
            code,
            checksum,
        } = stamp;
        Self {
            cache_version: origin.cache_version.to_string(),
            set: origin.set.clone(),
            version: origin.version.to_string(),
            toolchain: origin.toolchain.clone(),
            fingerprint: origin.fingerprint.to_string(),
            name: name.clone(),
            target: target.to_string(),
            archs: join(device_code.iter().flat_map(|code| &code.archs), " "),
            driver: driver.to_string(),
            switches: switches.clone(),
            interface: signatures.unwrap_or(*interface).to_string(),
            first_interface: interface.to_string(),
            inputs: inputs.to_string(),
            code: code.to_string(),
            checksum: checksum.to_string(),
        }
    }
}

impl Description {
    fn of(loaded: &Loaded, options: &InspectOptions) -> Result<Self> {
        let is_shared = matches!(
            loaded.stamp,
            Some(Stamp {
                target: Target::Shared(_),
                ..
            })
        );
        let exports = if is_shared {
            exports(&loaded.bytes).unwrap_or_default()
        } else {
            Vec::new()
        };
        Ok(Self {
            file: loaded.file.clone(),
            bytes: loaded.bytes.len(),
            stamp: loaded.stamp.as_ref().map(StampJson::from),
            kernels: kernels::of(loaded, options)?,
            exports: exports.into_iter().map(String::from).collect(),
        })
    }

    /// All of its stamp if it `is_alone`, and otherwise one line.
    fn print(&self, is_alone: bool) {
        let row = |label: &str, value: &str| {
            if !value.is_empty() {
                say!("  {label:>13}: {value}");
            }
        };
        say!("{} ({} bytes)", self.file, self.bytes);
        if let Some(stamp) = self.stamp.as_ref().filter(|_| is_alone) {
            row("cache version", &stamp.cache_version);
            row("set", &stamp.set);
            row("version", &stamp.version);
            row("toolchain", &stamp.toolchain);
            row("fingerprint", &stamp.fingerprint);
            row("name", &stamp.name);
            row("target", &stamp.target);
            row("archs", &stamp.archs);
            row("driver", &stamp.driver);
            row("switches", &stamp.switches);
            row("interface", &stamp.interface);
            row("inputs", &stamp.inputs);
            row("checksum", &stamp.checksum);
        } else if let Some(stamp) = &self.stamp {
            row("switches", &stamp.switches);
        }
        for export in &self.exports {
            row("export", &kernels::demangle(export));
        }
    }
}

pub fn run(options: &InspectOptions, json: bool) -> Result {
    let loaded = load::load(&options.path)?;
    if let Some(new) = &options.new {
        return changes::show(&loaded, &load::load(new)?, options, json);
    }
    if options.ptx.is_some() || options.sass.is_some() {
        return code::show(&loaded, options, json);
    }
    let artifacts: Vec<_> = loaded
        .iter()
        .map(|one| Description::of(one, options))
        .collect::<Result<_>>()?;
    if json {
        say_json(&Inspection { artifacts });
        return Ok(ExitCode::SUCCESS);
    }
    let stamps = artifacts
        .iter()
        .filter_map(|artifact| artifact.stamp.as_ref());
    let mut origins: Vec<_> = stamps
        .map(|stamp| {
            format!(
                "{} {}, cache version {}, from {}, fingerprint {}",
                stamp.set, stamp.version, stamp.cache_version, stamp.toolchain, stamp.fingerprint
            )
        })
        .collect();
    origins.dedup();
    for origin in origins.iter().filter(|_| artifacts.len() > 1) {
        say!("{origin}");
    }
    for artifact in &artifacts {
        artifact.print(artifacts.len() == 1);
    }
    kernels::print_table(artifacts.iter().flat_map(|artifact| &artifact.kernels));
    Ok(ExitCode::SUCCESS)
}
