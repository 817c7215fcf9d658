//! `verify`: the loader's own checks, for a real or a described machine.

use crate::{
    Result,
    inspect::{locate, read_manifest},
};
use cukiln::{Bundle, Capability, CudaVersion, Device, Machine};
use cukiln_stamp::{Target, check_host, text::counted};
use serde_json::json;
use std::{collections::BTreeSet, env::consts, path::Path, process::ExitCode};

pub fn run(
    dir: &Path,
    device: Option<Capability>,
    driver: Option<CudaVersion>,
    json: bool,
) -> Result {
    let dir = &locate(dir)?;
    let bundle = Bundle::from_dir(dir)?;
    let count = bundle.verify()?;
    let real = || {
        (0..Device::count()?)
            .map(|ordinal| Device::new(ordinal).map(|device| device.machine()))
            .collect::<cukiln::Result<Vec<_>>>()
    };
    let (machines, unchecked) =
        match device.map_or_else(real, |device| Ok(vec![Machine::new(device, None)])) {
            Ok(machines) => (machines, None),
            Err(error) if driver.is_some() => {
                return Err(format!("--driver needs --device on this machine: {error}").into());
            }
            Err(error) => (
                Vec::new(),
                error.to_string().lines().next().map(String::from),
            ),
        };
    let (mut modules, mut choices, mut refusals) = (BTreeSet::new(), Vec::new(), Vec::new());
    for artifact in read_manifest(dir)?.artifacts {
        match artifact.stamp.target {
            Target::Gpu(_) if artifact.variant.is_empty() => modules.extend([artifact.stamp.name]),
            Target::Gpu(_) => {
                modules.extend([format!("{}-{}", artifact.stamp.name, artifact.variant)])
            }
            // A described machine may be another host.
            Target::Shared(triple) if device.is_none() => {
                refusals.extend(
                    check_host(&artifact.file, &triple, consts::ARCH, consts::OS)
                        .err()
                        .map(|refusal| refusal.to_string()),
                );
            }
            _ => {}
        }
    }
    for machine in machines
        .iter()
        .map(|machine| Machine::new(machine.capability, driver.or(machine.driver)))
    {
        for module in &modules {
            match bundle.image(module, machine) {
                Ok(image) => choices.extend(
                    image
                        .arch()
                        .map(|arch| (module, machine.capability.to_string(), arch.to_string())),
                ),
                Err(error) => refusals.push(error.to_string()),
            }
        }
    }
    if json {
        let modules: Vec<_> = choices
            .iter()
            .map(|(name, device, arch)| json!({ "name": name, "device": device, "arch": arch }))
            .collect();
        say!(
            "{:#}",
            json!({ "ok": refusals.is_empty(), "artifacts": count, "modules": modules, "refusals": refusals, "no_device": unchecked })
        );
    } else {
        say!(
            "{} {}: {} intact",
            bundle.name(),
            bundle.version(),
            counted(count, "artifact")
        );
        choices
            .iter()
            .for_each(|(module, device, arch)| say!("  {module}: {arch} on {device}"));
        unchecked.inspect(|why| say!("no image was chosen ({why}); describe a GPU with --device"));
    }
    refusals
        .iter()
        .for_each(|refusal| eprintln!("error: {refusal}"));
    Ok(if refusals.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
