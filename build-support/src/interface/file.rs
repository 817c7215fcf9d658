//! `kernels.interface`: the committed copy of a set's interfaces, from which a build without a toolkit makes the same
//! typed API. A line `module NAME ARCHS` starts each module's part. It ends in `without 1 2` if those `when` tables
//! of the module's entry did not hold.

use super::{Interface, stable};
use crate::plan::{Module, Plan};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::{join, list};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) const UPDATE_HELP: &str = "run `cargo cukiln interface --all-features` with this build's CUKILN_ARCHS, or build once with CUKILN_UPDATE_INTERFACE=1, and commit the file";
const WITHOUT: &str = " without ";
const HEADER: &str = "# The kernels' signatures, for builds without a CUDA toolkit. Written by `cargo cukiln interface`.\nformat 1\n";

/// What each module was built for, and its interface.
#[derive(Default)]
pub(crate) struct InterfaceFile(BTreeMap<String, (String, Interface)>);

/// The file of the set that `config` describes, or of the set called `name` if there is no such file.
pub(crate) fn path(project: &Path, config: Option<&Path>, name: &str) -> PathBuf {
    config.map_or_else(
        || project.join(format!("{name}.interface")),
        |config| config.with_extension("interface"),
    )
}

/// What a module is built for, as its line says it.
fn circumstances(module: &Module) -> String {
    let archs = join(&module.archs, " ");
    if module.unmet.is_empty() {
        archs
    } else {
        format!("{archs}{WITHOUT}{}", join(&module.unmet, " "))
    }
}

/// What a caller sees of each kernel.
fn api(interface: &Interface) -> BTreeMap<String, (&str, String)> {
    let kernels = interface.kernels.iter();
    kernels
        .map(|(symbol, kernel)| {
            (
                stable(symbol),
                (kernel.name.as_str(), interface.signature(kernel)),
            )
        })
        .collect()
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
                    file.0
                        .insert(name.into(), (join(words, " "), Interface::default()));
                    Some(())
                }
                _ => module
                    .and_then(|name| file.0.get_mut(name))
                    .and_then(|(_, interface)| interface.parse_line(line)),
            };
            let place = || format!("{}:{}", path.display(), index + 1);
            understood.ok_or_else(|| {
                Error::new(
                    ErrorKind::Interface,
                    format!("{}: cannot read this line", place()),
                    UPDATE_HELP,
                )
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
            self.0.insert(
                module.name.clone(),
                (circumstances(module), interface.clone().built_for("-")),
            );
        }
        let parts = self.0.iter().map(|(name, (built_for, interface))| {
            format!("\nmodule {name} {built_for}\n{interface}")
        });
        [HEADER.to_owned()].into_iter().chain(parts).collect()
    }

    /// How the file disagrees with what was `built`.
    ///
    /// A build for other archs than the file's may have more kernels or fewer, and one under other `when` tables may also
    /// have other signatures. The kernels that it lacks are added to `built`, so that the API doesn't depend on either.
    pub fn reconcile(&self, plan: &Plan, built: &mut [Interface]) -> Vec<String> {
        let gone = self.0.keys().filter(|name| {
            !plan.partial && !plan.modules.iter().any(|module| module.name == **name)
        });
        let mut differences: Vec<_> = gone
            .map(|name| format!("module `{name}` no longer exists"))
            .collect();
        for (module, interface) in plan.modules.iter().zip(built) {
            let Some((built_for, committed)) = self.0.get(&module.name) else {
                differences.push(format!("it lacks module `{}`", module.name));
                continue;
            };
            let (alike, mut committed) = (*built_for == circumstances(module), committed.clone());
            if !alike {
                interface.learn_from(&committed);
                committed.learn_from(interface);
            }
            let (ours, theirs) = (api(interface), api(&committed));
            let same_tables =
                built_for.split_once(WITHOUT).unwrap_or_default().1 == join(&module.unmet, " ");
            let differs = |key: &str| {
                ours.get(key) != theirs.get(key)
                    && (alike || same_tables && ours.contains_key(key) && theirs.contains_key(key))
            };
            let kernels: std::collections::BTreeSet<_> = ours
                .iter()
                .chain(&theirs)
                .filter(|(key, _)| differs(key))
                .map(|(_, (name, _))| *name)
                .collect();
            if !kernels.is_empty() {
                differences.push(format!(
                    "in module `{}`, these kernels differ: {}",
                    module.name,
                    list(kernels)
                ));
            } else if !alike {
                committed
                    .kernels
                    .retain(|symbol, _| !ours.contains_key(&stable(symbol)));
                *interface = Interface::merge(vec![interface.clone(), committed]).0;
            }
        }
        differences
    }
}
