//! Using a bundle in place of compiling, if it was made from these very sources and settings.

use super::Bundle;
use super::recipes::{self, EntrySettings, Recipes, SET};
use crate::inputs::files::{Files, Seen, State};
use crate::interface::Interface;
use crate::plan::{Identity, Plan};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{bundles_below, is_bundle, read_limited};
use cukiln_stamp::manifest::{self, Artifact, Manifest, Recipe};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Policy, check};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder, inside a packaged bundle, of the toolkit's libraries that its static libraries need.
pub(crate) const LINK_DIR: &str = "link";

/// A bundle on disk whose manifest has been read.
pub(crate) struct Prebuilt {
    pub dir: PathBuf,
    pub manifest: Manifest,
}

/// The part of a bundle that a plan asks for.
pub(crate) struct Taken {
    pub bundle: Bundle,
    /// The project's files that it stands for.
    pub inputs: Vec<Arc<Seen>>,
}

fn unusable(dir: &Path, why: impl std::fmt::Display) -> Error {
    let cause = format!(
        "the prebuilt bundle in `{}` can't be used:\n  {why}",
        dir.display()
    );
    let help = "make it again with `cargo cukiln package` and this build's features, undo the differences, \
                or install a toolkit with `cargo cukiln toolchain install`";
    Error::new(ErrorKind::Prebuilt, cause, help)
}

fn read(dir: &Path, file: &str, limit: u64) -> Result<Vec<u8>> {
    read_limited(&dir.join(file), limit)
        .map_err(|error| unusable(dir, format!("cannot read `{file}`: {error}")))
}

fn entry_of(artifact: &Artifact) -> String {
    format!(
        "{} {}",
        if artifact.is_library() {
            "library"
        } else {
            "module"
        },
        artifact.stamp.name
    )
}

impl Prebuilt {
    /// Opens the bundle that is `place`, or that `cargo cukiln package` put below it.
    pub fn open(place: &Path, identity: &Identity) -> Result<Self> {
        let wanted = format!("{}/{}", identity.name, identity.version);
        let candidates = [
            place.into(),
            place.join(&wanted),
            place.join(identity.version.to_string()),
        ];
        let Some(dir) = candidates.into_iter().find(|dir| is_bundle(dir)) else {
            let found = list(
                bundles_below(place)
                    .iter()
                    .map(|dir| dir.strip_prefix(place).unwrap_or(dir).display()),
            );
            let found = if found.is_empty() {
                "no bundle"
            } else {
                &found
            };
            return Err(unusable(
                place,
                format!("it has no {wanted}; it holds {found}"),
            ));
        };
        let bytes = read(&dir, manifest::FILE, manifest::MAX_SIZE)?;
        let manifest =
            Manifest::parse(manifest::FILE, &bytes).map_err(|refusal| unusable(&dir, refusal))?;
        let found = format!("{}/{}", manifest.origin.set, manifest.origin.version);
        if found != wanted {
            return Err(unusable(&dir, format!("it is {found}, not {wanted}")));
        }
        Ok(Self { dir, manifest })
    }

    pub fn is_of_first_release(&self) -> bool {
        !recipes::records_variables(&self.manifest)
    }

    pub fn take(mut self, recipes: Recipes<'_>, files: &Files<'_>) -> Result<Taken> {
        let wanted = recipes.entries(recipes::records_variables(&self.manifest));
        let mut differences = self.compare_settings(&wanted);
        let inputs = self.compare_files(files, &mut differences)?;
        if !differences.is_empty() {
            return Err(unusable(&self.dir, join(differences, "\n  ")));
        }
        let names: BTreeSet<_> = wanted
            .iter()
            .map(|entry| entry.name.as_str())
            .chain([SET])
            .collect();
        self.manifest
            .recipes
            .retain(|recipe| names.contains(recipe.entry.as_str()));
        self.manifest
            .artifacts
            .retain(|artifact| names.contains(entry_of(artifact).as_str()));
        let contents = self
            .manifest
            .artifacts
            .iter()
            .map(|artifact| self.checked(artifact))
            .collect::<Result<_>>()?;
        let interfaces = self.interfaces(recipes.plan)?;
        Ok(Taken {
            bundle: Bundle {
                manifest: self.manifest,
                contents,
                interfaces,
            },
            inputs,
        })
    }

    fn recipe(&self, name: &str) -> Option<&Recipe> {
        self.manifest
            .recipes
            .iter()
            .find(|recipe| recipe.entry == name)
    }

    fn compare_settings(&self, wanted: &[EntrySettings]) -> BTreeSet<String> {
        let mut differences = BTreeSet::new();
        for EntrySettings { name, settings } in wanted {
            match self.recipe(name) {
                Some(recipe) => {
                    let changes = settings.changes_since(&recipes::settings_of(recipe));
                    differences.extend(
                        changes
                            .into_iter()
                            .map(|change| format!("{name}: {change}")),
                    );
                }
                None => drop(differences.insert(format!("it lacks {name}"))),
            }
        }
        differences
    }

    /// Returns the files that the bundle lists, as they are now.
    fn compare_files(
        &self,
        files: &Files<'_>,
        differences: &mut BTreeSet<String>,
    ) -> Result<Vec<Arc<Seen>>> {
        let set = self
            .recipe(SET)
            .ok_or_else(|| unusable(&self.dir, "it does not list its sources"))?;
        let mut inputs = Vec::new();
        for (state, name) in set.files.iter().filter_map(|line| line.split_once(' ')) {
            // A root that this build lacks belongs to an entry that it leaves out.
            if files.roots.try_arg(name).is_none() {
                continue;
            }
            let seen = files.get(name);
            if seen.state.to_string() != state {
                let how = match (state, seen.state) {
                    ("absent", _) => "is new",
                    (_, State::Absent) => "is missing",
                    _ => "has changed",
                };
                differences.insert(format!("`{name}` {how}"));
            }
            inputs.push(seen);
        }
        Ok(inputs)
    }

    fn checked(&self, artifact: &Artifact) -> Result<Vec<u8>> {
        let bytes = read(&self.dir, &artifact.file, manifest::MAX_ARTIFACT_SIZE)?;
        check(&artifact.file, &bytes, &artifact.stamp, Policy::Exact)
            .map_err(|refusal| unusable(&self.dir, refusal))?;
        Ok(bytes)
    }

    /// Each module's interface, once its stamps have vouched for it.
    fn interfaces(&self, plan: &Plan) -> Result<Vec<Interface>> {
        let mut interfaces = Vec::new();
        for module in &plan.modules {
            let entry = format!("module {}", module.name);
            let lines = self
                .recipe(&entry)
                .into_iter()
                .flat_map(|recipe| &recipe.interface);
            let interface = Interface::parse(lines.map(String::as_str))
                .map_err(|why| unusable(&self.dir, why))?;
            let digest = interface.digest();
            if self
                .manifest
                .artifacts
                .iter()
                .any(|artifact| artifact.stamp.interface != digest && entry_of(artifact) == entry)
            {
                return Err(unusable(
                    &self.dir,
                    format!(
                        "its manifest's kernels for `{}` are not those that were stamped",
                        module.name
                    ),
                ));
            }
            interfaces.push(interface);
        }
        Ok(interfaces)
    }
}
