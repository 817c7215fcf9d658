//! `kernels.interface`: the committed copy of a set's interfaces, from which a build without a
//! toolkit makes the same typed API.
//!
//! A line `module NAME ARCHS` starts each module's part. It ends in `without 1 2` if those `when`
//! tables of the module's entry did not hold. A comment `# nvcc 13.0` names the toolkit.

use super::{Interface, stable};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Arch, CudaVersion};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(crate) const UPDATE_HELP: &str = "run `cargo cukiln interface --all-features` with this build's CUKILN_ARCHS, \
                                      or build once with CUKILN_UPDATE_INTERFACE=1, and commit the file";
const WITHOUT: &str = " without ";
const HEADER: &str = "# The kernels' signatures, for builds without a CUDA toolkit. Written by `cargo cukiln interface`.\nformat 1\n";
const MAX_SIZE: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct InterfaceFile {
    /// The toolkit that it was written with, if it says.
    toolkit: Option<CudaVersion>,
    modules: BTreeMap<String, Part>,
}

struct Part {
    /// What the module was built for, as its line says it.
    built_for: String,
    interface: Interface,
}

/// What a build was, as far as its kernels depend on that.
pub(crate) struct Circumstances<'a> {
    pub toolkit: Option<CudaVersion>,
    /// Whether a condition left anything out.
    pub partial: bool,
    pub modules: Vec<BuiltModule<'a>>,
}

pub(crate) struct BuiltModule<'a> {
    pub name: &'a str,
    pub archs: &'a [Arch],
    /// The `when` tables of its entry that don't hold, counted from one.
    pub unmet: &'a [usize],
}

impl BuiltModule<'_> {
    fn built_for(&self) -> String {
        let archs = join(self.archs, " ");
        if self.unmet.is_empty() {
            archs
        } else {
            format!("{archs}{WITHOUT}{}", join(self.unmet, " "))
        }
    }
}

/// The file of the set that `config` describes, or of the set called `name` if there is no such file.
pub(crate) fn path(project: &Path, config: Option<&Path>, name: &str) -> PathBuf {
    config.map_or_else(
        || project.join(format!("{name}.interface")),
        |config| config.with_extension("interface"),
    )
}

/// What a caller sees of each kernel: its name and its signature.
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

/// How closely a module must match its part of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    /// It was built as the file was, so it has the same kernels.
    Same,
    /// Other archs or another toolkit may have more kernels or fewer.
    OtherKernels,
    /// Other `when` tables may also change signatures.
    OtherSignatures,
}

impl InterfaceFile {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let text = match read_text_limited(path, MAX_SIZE) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(Error::io("read", path))?,
        };
        let mut file = Self::default();
        let mut module = None;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let mut words = line.split_whitespace();
            match (words.next(), words.next()) {
                (Some("#"), Some("nvcc")) => {
                    file.toolkit = words.next().and_then(|version| version.parse().ok())
                }
                (None | Some("#"), _) | (Some("format"), Some("1")) => {}
                (Some("module"), Some(name)) => {
                    module = Some(name);
                    file.modules.insert(
                        name.into(),
                        Part {
                            built_for: join(words, " "),
                            interface: Interface::default(),
                        },
                    );
                }
                _ => {
                    let part = module.and_then(|name| file.modules.get_mut(name));
                    part.and_then(|part| part.interface.parse_line(line))
                        .ok_or_else(|| {
                            Error::new(
                                ErrorKind::Interface,
                                format!("{}:{number}: cannot read this line", path.display()),
                                UPDATE_HELP,
                            )
                        })?;
                }
            }
        }
        Ok(Some(file))
    }

    /// Whether the file at `path` may be replaced: it is missing, empty, or starts as ours do.
    pub fn is_replaceable(path: &Path) -> bool {
        match read_text_limited(path, MAX_SIZE) {
            Ok(text) => {
                text.trim().is_empty()
                    || text
                        .lines()
                        .any(|line| line.starts_with("format ") || line.contains("cukiln"))
            }
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }

    pub fn get(&self, module: &str) -> Option<&Interface> {
        self.modules.get(module).map(|part| &part.interface)
    }

    /// The file's text after a build. Modules that a condition left out of the build stay. So does
    /// the toolkit if nothing else changes, so that people with different ones don't undo each other.
    pub fn updated(mut self, build: &Circumstances<'_>, built: &[Interface]) -> String {
        let before = self.modules_text();
        if !build.partial {
            self.modules.clear();
        }
        for (module, interface) in build.modules.iter().zip(built) {
            let part = Part {
                built_for: module.built_for(),
                interface: interface.clone().built_for("-"),
            };
            self.modules.insert(module.name.into(), part);
        }
        let after = self.modules_text();
        let toolkit = if after == before {
            self.toolkit
        } else {
            build.toolkit
        };
        let comment = toolkit
            .map(|toolkit| format!("# nvcc {toolkit}\n"))
            .unwrap_or_default();
        format!("{HEADER}{comment}{after}")
    }

    fn modules_text(&self) -> String {
        let text = |(
            name,
            Part {
                built_for,
                interface,
            },
        ): (&String, &Part)| format!("\nmodule {name} {built_for}\n{interface}");
        self.modules.iter().map(text).collect()
    }

    /// How the file disagrees with what was `built`. The kernels that a build rightly lacks are added
    /// to `built`, so that the API doesn't depend on archs or toolkits.
    pub fn reconcile(&self, build: &Circumstances<'_>, built: &mut [Interface]) -> Vec<String> {
        let is_built = |name: &str| build.modules.iter().any(|module| module.name == name);
        let gone = self
            .modules
            .keys()
            .filter(|name| !build.partial && !is_built(name));
        let mut differences: Vec<_> = gone
            .map(|name| format!("module `{name}` no longer exists"))
            .collect();
        let is_same_toolkit = self.toolkit.is_none() || self.toolkit == build.toolkit;
        for (module, interface) in build.modules.iter().zip(built) {
            let Some(part) = self.modules.get(module.name) else {
                differences.push(format!("it lacks module `{}`", module.name));
                continue;
            };
            let (_, unmet) = part.built_for.split_once(WITHOUT).unwrap_or_default();
            let likeness = if part.built_for == module.built_for() && is_same_toolkit {
                Likeness::Same
            } else if unmet == join(module.unmet, " ") {
                Likeness::OtherKernels
            } else {
                Likeness::OtherSignatures
            };
            if let Err(kernels) = reconcile_module(interface, part.interface.clone(), likeness) {
                differences.push(format!(
                    "in module `{}`, these kernels differ: {kernels}",
                    module.name
                ));
            }
        }
        differences
    }
}

/// The error names the kernels that differ.
fn reconcile_module(
    built: &mut Interface,
    mut committed: Interface,
    likeness: Likeness,
) -> Result<(), String> {
    if likeness != Likeness::Same {
        built.learn_from(&committed);
        committed.learn_from(built);
    }
    let ours = api(built);
    let theirs = api(&committed);
    let must_agree = |key: &str| match likeness {
        Likeness::Same => true,
        Likeness::OtherKernels => ours.contains_key(key) && theirs.contains_key(key),
        Likeness::OtherSignatures => false,
    };
    let differing = ours
        .iter()
        .chain(&theirs)
        .filter(|(key, _)| must_agree(key) && ours.get(*key) != theirs.get(*key));
    let names: BTreeSet<_> = differing.map(|(_, (name, _))| *name).collect();
    if !names.is_empty() {
        return Err(list(names));
    }
    if likeness != Likeness::Same {
        committed
            .kernels
            .retain(|symbol, _| !ours.contains_key(&stable(symbol)));
        (*built, _) = Interface::merge(vec![built.clone(), committed]);
    }
    Ok(())
}
