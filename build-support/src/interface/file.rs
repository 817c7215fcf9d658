//! `kernels.interface`: the committed copy of a set's interfaces, from which a build without a toolkit makes the same
//! typed API. A line `module NAME ARCHS` starts each module's part.

use super::Interface;
use crate::plan::Plan;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::{join, list};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) const UPDATE_HELP: &str =
    "run `cargo cukiln interface`, or build once with CUKILN_UPDATE_INTERFACE=1, and commit the file";
const HEADER: &str =
    "# The kernels' signatures, for builds without a CUDA toolkit. Written by `cargo cukiln interface`.\nformat 1\n";

/// Each module's archs and interface.
#[derive(Default)]
pub(crate) struct InterfaceFile(BTreeMap<String, (String, Interface)>);

/// The file of the set that `config` describes, or of the set called `name` if there is no such file.
pub(crate) fn path(project: &Path, config: Option<&Path>, name: &str) -> PathBuf {
    config.map_or_else(|| project.join(format!("{name}.interface")), |config| config.with_extension("interface"))
}

/// What a caller sees of each kernel. Symbols in anonymous namespaces differ between toolkits, so names stand for them.
fn api(interface: &Interface) -> BTreeMap<&str, (&str, String)> {
    let entries = interface.kernels.iter().map(|(symbol, kernel)| {
        let key = if symbol.contains("_GLOBAL__N") { &kernel.name } else { symbol };
        (key.as_str(), (kernel.name.as_str(), interface.signature(kernel)))
    });
    entries.collect()
}

impl InterfaceFile {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(Error::io("read", path))?,
        };
        let (mut file, mut module) = (Self::default(), None);
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let mut words = line.split_whitespace();
            let understood = match (words.next(), words.next()) {
                (None, _) | (Some("#"), _) | (Some("format"), Some("1")) => Some(()),
                (Some("module"), Some(name)) => {
                    module = Some(name);
                    file.0.insert(name.into(), (join(words, " "), Interface::default()));
                    Some(())
                }
                _ => module.and_then(|name| file.0.get_mut(name)).and_then(|(_, interface)| interface.parse_line(line)),
            };
            let place = || format!("{}:{}", path.display(), index + 1);
            understood.ok_or_else(|| {
                Error::new(ErrorKind::Interface, format!("{}: cannot read this line", place()), UPDATE_HELP)
            })?;
        }
        Ok(Some(file))
    }

    pub fn get(&self, module: &str) -> Option<&Interface> {
        self.0.get(module).map(|(_, interface)| interface)
    }

    /// The file's text after a build. Modules that a condition left out of the build stay.
    pub fn updated(mut self, plan: &Plan, built: &[Interface]) -> String {
        self.0.retain(|_, _| plan.partial);
        for (module, interface) in plan.modules.iter().zip(built) {
            self.0.insert(module.name.clone(), (join(&module.archs, " "), interface.clone().built_for("-")));
        }
        let parts = self.0.iter().map(|(name, (archs, interface))| format!("\nmodule {name} {archs}\n{interface}"));
        [HEADER.to_owned()].into_iter().chain(parts).collect()
    }

    /// How the file disagrees with what was `built`.
    ///
    /// A build for other archs than the file's may have more kernels or fewer. Those that it lacks are added to `built`,
    /// so that the API doesn't depend on the archs.
    pub fn reconcile(&self, plan: &Plan, built: &mut [Interface]) -> Vec<String> {
        let gone =
            self.0.keys().filter(|name| !plan.partial && !plan.modules.iter().any(|module| module.name == **name));
        let mut differences: Vec<_> = gone.map(|name| format!("module `{name}` no longer exists")).collect();
        for (module, interface) in plan.modules.iter().zip(built) {
            let Some((archs, committed)) = self.0.get(&module.name) else {
                differences.push(format!("it lacks module `{}`", module.name));
                continue;
            };
            let (same_archs, ours, theirs) = (*archs == join(&module.archs, " "), api(interface), api(committed));
            let differs = |key: &str| {
                ours.get(key) != theirs.get(key) && (same_archs || ours.contains_key(key) && theirs.contains_key(key))
            };
            let kernels: std::collections::BTreeSet<_> =
                ours.iter().chain(&theirs).filter(|(key, _)| differs(key)).map(|(_, (name, _))| *name).collect();
            if !kernels.is_empty() {
                differences.push(format!("in module `{}`, these kernels differ: {}", module.name, list(kernels)));
            } else if !same_archs {
                let mut others = committed.clone();
                others.kernels.retain(|symbol, kernel| {
                    !ours.contains_key(symbol.as_str()) && !ours.contains_key(kernel.name.as_str())
                });
                *interface = Interface::merge(vec![interface.clone(), others]).0;
            }
        }
        differences
    }
}
