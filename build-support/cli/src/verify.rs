//! `verify`: the loader's own checks, for a real or a described machine.

use crate::inspect::{locate, read_manifest};
use crate::{Result, say_json};
use cukiln::{Bundle, Capability, CudaVersion, Device, Machine};
use cukiln_stamp::{Target, manifest::Artifact, select_library, text::counted};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::{path::Path, process::ExitCode};

#[derive(Default, Serialize)]
struct Verdict {
    ok: bool,
    /// How many are intact.
    artifacts: usize,
    modules: Vec<Choice>,
    libraries: Vec<Choice>,
    refusals: Vec<String>,
    /// Why no image was chosen, if there is no GPU to choose for.
    no_device: Option<String>,
}

/// The code that a module or a library would use on a device.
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
    fn check_libraries_suit_this_host(&mut self, bundle: &Bundle, artifacts: &[Artifact]) {
        let shared = artifacts
            .iter()
            .filter(|artifact| matches!(artifact.stamp.target, Target::Shared(_)));
        let refusals = shared.filter_map(|library| bundle.__check_for_this_host(library).err());
        self.refusals
            .extend(refusals.map(|refusal| refusal.to_string()));
    }

    fn choose_libraries(&mut self, artifacts: &[Artifact], machine: Machine) {
        let mut builds = BTreeMap::<_, Vec<_>>::new();
        for library in artifacts.iter().filter(|artifact| artifact.is_library()) {
            builds
                .entry(&library.stamp.name)
                .or_default()
                .push(&library.stamp);
        }
        for (name, builds) in builds {
            match select_library(name, &builds, machine) {
                Ok(chosen) => self.libraries.extend(chosen.arch.map(|arch| Choice {
                    name: name.clone(),
                    device: machine.capability.to_string(),
                    arch: arch.to_string(),
                })),
                Err(refusal) => self.refusals.push(refusal.to_string()),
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
        for Choice { name, device, arch } in &self.libraries {
            say!("  library {name}: {arch} on {device}");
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
        verdict.check_libraries_suit_this_host(&bundle, &artifacts);
    }
    let modules = module_names(&artifacts);
    for machine in machines.unwrap_or_default() {
        let machine = Machine::new(machine.capability, driver.or(machine.driver));
        verdict.choose_images(&bundle, &modules, machine);
        verdict.choose_libraries(&artifacts, machine);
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
