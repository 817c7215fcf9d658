//! `kernels.interface`: the committed copy of a set's interfaces, from which a build without a
//! toolkit makes the same typed API.
//!
//! A line `module NAME ARCHS` or `library NAME ARCHS` starts each entry's part. It ends in
//! `without 1 2` if those `when` tables of the entry did not hold. A comment `# nvcc 13.0` names the
//! toolkit, and ends in `msvc` on Windows. Format 1 has only modules, in the first edition; format 2 has the whole [`Api`].

use super::{Api, Interface, Topic, stable};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Arch, CudaVersion};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(crate) const UPDATE_HELP: &str = "run `cargo cukiln interface --all-features` with this build's CUKILN_ARCHS, \
                                      or build once with CUKILN_UPDATE_INTERFACE=1, and commit the file";
const MSVC: &str = "msvc";
const WITHOUT: &str = " without ";
const HEADER: &str = "# The kernels' signatures, for builds without a CUDA toolkit. Written by `cargo cukiln interface`.\nformat 2\n";
const MAX_SIZE: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct InterfaceFile {
    /// The toolkit that it was written with, if it says.
    toolkit: Option<CudaVersion>,
    is_from_msvc: bool,
    is_first_format: bool,
    parts: BTreeMap<Heading, FileSection>,
}

/// Which entry a part is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Heading {
    Module(String),
    Library(String),
}

impl Heading {
    fn words(&self) -> (&'static str, &str) {
        match self {
            Self::Module(name) => ("module", name),
            Self::Library(name) => ("library", name),
        }
    }
}

impl std::fmt::Display for Heading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (kind, name) = self.words();
        write!(f, "{kind} `{name}`")
    }
}

struct FileSection {
    /// What the entry was built for, as its line says it.
    built_for: String,
    api: Api,
}

/// What a build was, as far as its kernels depend on that.
pub(crate) struct Circumstances {
    pub toolkit: Option<CudaVersion>,
    pub is_msvc: bool,
    /// Whether a condition left anything out.
    pub partial: bool,
    /// A bundle of the first release has not.
    pub has_second_edition: bool,
    pub entries: Vec<BuiltEntry>,
}

pub(crate) struct BuiltEntry {
    pub heading: Heading,
    pub archs: Vec<Arch>,
    /// Its `when` tables that don't hold, counted from one.
    pub unmet: Vec<usize>,
}

impl BuiltEntry {
    fn built_for(&self) -> String {
        let archs = join(&self.archs, " ");
        if self.unmet.is_empty() {
            archs
        } else {
            format!("{archs}{WITHOUT}{}", join(&self.unmet, " "))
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

/// What a caller sees of each item: its name and its signature.
fn outline(interface: &Interface) -> BTreeMap<String, (&str, String)> {
    let items = interface.items.iter();
    items
        .map(|(symbol, item)| {
            (
                stable(symbol),
                (item.name.as_str(), interface.signature(item)),
            )
        })
        .collect()
}

/// How a file and a build disagree.
#[derive(Default)]
pub(crate) struct Comparison {
    /// What shows that the file is out of date.
    pub differences: Vec<String>,
    /// The items that have other types here than on the system that the file is from.
    pub by_system: Vec<String>,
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
        let mut current = None;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let mut words = line.split_whitespace();
            match (words.next(), words.next()) {
                (Some("#"), Some("nvcc")) => {
                    file.toolkit = words.next().and_then(|version| version.parse().ok());
                    file.is_from_msvc = words.next() == Some(MSVC);
                }
                (None | Some("#"), _) | (Some("format"), Some("2")) => {}
                (Some("format"), Some("1")) => file.is_first_format = true,
                (Some(kind @ ("module" | "library")), Some(name)) => {
                    let heading = if kind == "module" {
                        Heading::Module
                    } else {
                        Heading::Library
                    };
                    let part = FileSection {
                        built_for: join(words, " "),
                        api: Api::default(),
                    };
                    file.parts
                        .insert(current.insert(heading(name.into())).clone(), part);
                }
                _ => {
                    let part = current
                        .as_ref()
                        .and_then(|heading| file.parts.get_mut(heading));
                    part.and_then(|part| part.api.parse_line(line))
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
        for part in file.parts.values_mut() {
            part.api = std::mem::take(&mut part.api).finished();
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

    pub fn get(&self, heading: &Heading) -> Option<&Api> {
        self.parts.get(heading).map(|part| &part.api)
    }

    /// Whether the file should have a part for this entry.
    pub fn expects(&self, heading: &Heading) -> bool {
        matches!(heading, Heading::Module(_)) || !self.is_first_format && !self.parts.is_empty()
    }

    /// The file's text after a build. Entries that a condition left out of the build stay. So does
    /// the toolkit if nothing else changes, so that people with different ones don't undo each other.
    pub fn updated(mut self, build: &Circumstances, built: &[Api]) -> String {
        let before = self.parts_text();
        let mut built = built.to_vec();
        for (entry, api) in build.entries.iter().zip(&mut built) {
            if let Some(part) = self.parts.get(&entry.heading) {
                self.in_common_words(build, &part.api, api);
            }
        }
        if !build.partial {
            self.parts.clear();
        }
        for (entry, api) in build.entries.iter().zip(built) {
            let part = FileSection {
                built_for: entry.built_for(),
                api: api.built_for("-"),
            };
            self.parts.insert(entry.heading.clone(), part);
        }
        let after = self.parts_text();
        let (toolkit, is_msvc) = if after == before {
            (self.toolkit, self.is_from_msvc)
        } else {
            (build.toolkit, build.is_msvc)
        };
        let system = if is_msvc {
            format!(" {MSVC}")
        } else {
            String::new()
        };
        let comment = toolkit
            .map(|toolkit| format!("# nvcc {toolkit}{system}\n"))
            .unwrap_or_default();
        format!("{HEADER}{comment}{after}")
    }

    fn parts_text(&self) -> String {
        let mut text = String::new();
        for (heading, FileSection { built_for, api }) in &self.parts {
            let (kind, name) = heading.words();
            text += &format!("\n{kind} {name} {built_for}\n{api}");
        }
        text
    }

    /// Where cl is on either side, gives `built` the words of the `committed` API. Returns that API as it is to be
    /// compared, and the names of the items that are left out of it because this system has them otherwise.
    fn in_common_words(
        &self,
        build: &Circumstances,
        committed: &Api,
        built: &mut Api,
    ) -> (Api, Vec<String>) {
        let mut committed = committed.clone();
        if !self.is_from_msvc && !build.is_msvc {
            return (committed, Vec::new());
        }
        let mut differing = built.first.take_words_of(&mut committed.first);
        differing.extend(built.exact.take_words_of(&mut committed.exact));
        if self.is_from_msvc == build.is_msvc {
            return (committed, Vec::new());
        }
        let name = |symbol| Some(format!("`{}`", committed.exact.items.get(symbol)?.name));
        let names = differing.iter().filter_map(name).collect();
        // What has no method here must not get one from the file.
        let untyped = built.remarks_on(Topic::Untyped).map(|(symbol, _)| symbol);
        differing.extend(
            untyped
                .filter(|symbol| !built.exact.items.contains_key(*symbol))
                .map(String::from),
        );
        committed
            .first
            .items
            .retain(|symbol, _| !differing.contains(symbol));
        committed.first.prune();
        committed.keep_functions(|symbol| !differing.contains(symbol));
        (committed, names)
    }

    /// How the file disagrees with what was `built`. The items that a build rightly lacks are added
    /// to `built`, so that the API doesn't depend on archs or toolkits.
    pub fn reconcile(&self, build: &Circumstances, built: &mut [Api]) -> Comparison {
        let is_built =
            |heading: &Heading| build.entries.iter().any(|entry| entry.heading == *heading);
        let gone = self
            .parts
            .keys()
            .filter(|heading| !build.partial && !is_built(heading));
        let mut differences: Vec<_> = gone
            .map(|heading| format!("{heading} no longer exists"))
            .collect();
        let is_same_toolkit = (self.toolkit.is_none() || self.toolkit == build.toolkit)
            && self.is_from_msvc == build.is_msvc;
        let mut by_system = Vec::new();
        for (entry, api) in build.entries.iter().zip(built) {
            let heading = &entry.heading;
            let Some(part) = self.parts.get(heading) else {
                differences.extend(self.expects(heading).then(|| format!("it lacks {heading}")));
                continue;
            };
            let (_, unmet) = part.built_for.split_once(WITHOUT).unwrap_or_default();
            let likeness = if part.built_for == entry.built_for() && is_same_toolkit {
                Likeness::Same
            } else if unmet == join(&entry.unmet, " ") {
                Likeness::OtherKernels
            } else {
                Likeness::OtherSignatures
            };
            let (committed, differing) = self.in_common_words(build, &part.api, api);
            by_system.extend(differing);
            api.learn_remarks(&committed);
            // Where either side knows only the first edition, the second can only gain from it.
            let knows_both = !self.is_first_format && build.has_second_edition;
            let second = if knows_both {
                likeness
            } else {
                Likeness::OtherSignatures
            };
            // A file from before empty members had a type is still right about all else.
            let predates_them = committed.exact == committed.without_empty_members()
                && api.exact != api.without_empty_members();
            let outcome =
                reconcile_edition(&mut api.first, committed.first, likeness).and_then(|()| {
                    let committed = committed.exact;
                    if predates_them {
                        reconcile_edition(&mut api.without_empty_members(), committed, second)
                    } else {
                        reconcile_edition(&mut api.exact, committed, second)
                    }
                });
            if let Err(names) = outcome {
                let items = if matches!(heading, Heading::Module(_)) {
                    "kernels"
                } else {
                    "functions"
                };
                differences.push(format!("in {heading}, these {items} differ: {names}"));
            }
        }
        Comparison {
            differences,
            by_system,
        }
    }
}

/// The error names the items that differ.
fn reconcile_edition(
    built: &mut Interface,
    mut committed: Interface,
    likeness: Likeness,
) -> Result<(), String> {
    if likeness != Likeness::Same {
        built.learn_from(&committed);
        committed.learn_from(built);
    }
    let ours = outline(built);
    let theirs = outline(&committed);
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
            .items
            .retain(|symbol, _| !ours.contains_key(&stable(symbol)));
        (*built, _) = Interface::merge(vec![built.clone(), committed]);
    }
    Ok(())
}
