//! `verify`: the loader's own checks, for a real or a described machine.

use crate::inspect::{locate, read_manifest};
use crate::{Result, say_json};
use cukiln::{Bundle, Capability, CudaVersion, Device, Machine};
use cukiln_stamp::{Target, check_host, manifest::Artifact, text::counted};
use serde::Serialize;
use std::{collections::BTreeSet, env::consts, path::Path, process::ExitCode};

#[derive(Default, Serialize)]
struct Verdict {
    ok: bool,
    /// How many are intact.
    artifacts: usize,
    modules: Vec<Choice>,
    refusals: Vec<String>,
    /// Why no image was chosen, if there is no GPU to choose for.
    no_device: Option<String>,
}

/// The image that a module would use on a device.
#[derive(Serialize)]
struct Choice {
    name: String,
    device: String,
    arch: String,
}

fn real_machines() -> cukiln::Result<Vec<Machine>> {
    (0..Device::count()?)
        .map(|ordinal| Ok(Device::new(ordinal)?.machine()))
        .collect()
}

/// Each module and each of its variants, as `Bundle::image` names them.
fn module_names(artifacts: &[Artifact]) -> BTreeSet<String> {
    let images = artifacts
        .iter()
        .filter(|artifact| matches!(artifact.stamp.target, Target::Gpu(_)));
    let name = |artifact: &Artifact| match artifact.variant.as_str() {
        "" => artifact.stamp.name.clone(),
        variant => format!("{}-{variant}", artifact.stamp.name),
    };
    images.map(name).collect()
}

impl Verdict {
    fn check_libraries_suit_this_host(&mut self, artifacts: &[Artifact]) {
        for artifact in artifacts {
            if let Target::Shared(triple) = &artifact.stamp.target
                && let Err(refusal) = check_host(&artifact.file, triple, consts::ARCH, consts::OS)
            {
                self.refusals.push(refusal.to_string());
            }
        }
    }

    fn choose_images(&mut self, bundle: &Bundle, modules: &BTreeSet<String>, machine: Machine) {
        for module in modules {
            match bundle.image(module, machine) {
                Ok(image) => self.modules.extend(image.arch().map(|arch| Choice {
                    name: module.clone(),
                    device: machine.capability.to_string(),
                    arch: arch.to_string(),
                })),
                Err(error) => self.refusals.push(error.to_string()),
            }
        }
    }

    fn print(&self, bundle: &Bundle) {
        let count = counted(self.artifacts, "artifact");
        say!("{} {}: {count} intact", bundle.name(), bundle.version());
        for Choice { name, device, arch } in &self.modules {
            say!("  {name}: {arch} on {device}");
        }
        if let Some(why) = &self.no_device {
            say!("no image was chosen ({why}); describe a GPU with --device");
        }
    }
}

pub fn run(
    dir: &Path,
    device: Option<Capability>,
    driver: Option<CudaVersion>,
    json: bool,
) -> Result {
    let dir = locate(dir)?;
    let bundle = Bundle::from_dir(&dir)?;
    let mut verdict = Verdict {
        artifacts: bundle.verify()?,
        ..Verdict::default()
    };
    let machines = match device {
        Some(device) => Ok(vec![Machine::new(device, None)]),
        None => real_machines(),
    };
    if let Err(error) = &machines {
        if driver.is_some() {
            return Err(format!("--driver needs --device on this machine: {error}").into());
        }
        verdict.no_device = error.to_string().lines().next().map(String::from);
    }

    let artifacts = read_manifest(&dir)?.artifacts;
    // A described machine may be another host.
    if device.is_none() {
        verdict.check_libraries_suit_this_host(&artifacts);
    }
    let modules = module_names(&artifacts);
    for machine in machines.unwrap_or_default() {
        let machine = Machine::new(machine.capability, driver.or(machine.driver));
        verdict.choose_images(&bundle, &modules, machine);
    }
    verdict.ok = verdict.refusals.is_empty();

    if json {
        say_json(&verdict);
    } else {
        verdict.print(&bundle);
    }
    for refusal in &verdict.refusals {
        tell!("error: {refusal}");
    }
    Ok(if verdict.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
