//! Using a bundle in place of compiling, if it was made from these very sources and settings.

use crate::base::roots::{self, Roots, TOOLKIT};
use crate::bundle::Bundle;
use crate::inputs::files::{Files, Seen, State};
use crate::interface::Interface;
use crate::plan::{Identity, Plan, Platform};
use crate::{Error, ErrorKind, Result, base::scratch::children, store::key::Fields};
use cukiln_stamp::manifest::{self, Manifest, Recipe};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Policy, check};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, sync::Arc};

/// The folder, inside a packaged bundle, of the toolkit's libraries that its static libraries need.
pub(crate) const LINK_DIR: &str = "link";
/// The recipe that lists the files of the whole set. Modules share headers, so a list for each would be far longer.
const SET: &str = "set";

/// Each entry's name in a manifest, and its settings.
fn entries(plan: &Plan, platform: &Platform) -> Vec<(String, Fields)> {
    let modules = plan
        .modules
        .iter()
        .map(|module| (format!("module {}", module.name), module.settings()));
    modules
        .chain(plan.libraries.iter().map(|library| {
            (
                format!("library {}", library.name),
                library.settings(platform),
            )
        }))
        .collect()
}

/// What a bundle records about its making: nothing of the toolkit's or the system's files, and no absolute path to one.
pub(crate) fn recipes<'a>(
    plan: &Plan,
    platform: &Platform,
    roots: &Roots,
    interfaces: &[Interface],
    inputs: impl Iterator<Item = &'a Seen>,
) -> Vec<Recipe> {
    let project = format!("{}/", roots::text(&roots.project).unwrap_or_default());
    let own = inputs.map(|seen| {
        (
            seen.name.strip_prefix(&project).unwrap_or(&seen.name),
            seen.state,
        )
    });
    let own = own.filter(|(name, _)| !name.starts_with(TOOLKIT) && !Path::new(name).is_absolute());
    let files = own
        .collect::<BTreeMap<_, _>>()
        .into_iter()
        .map(|(name, state)| format!("{state} {name}"))
        .collect();
    let mut interfaces = interfaces.iter();
    let recipe = |(entry, settings): (String, Fields)| Recipe {
        entry,
        settings: settings
            .iter()
            .map(|(label, value)| format!("{label}: {value}"))
            .collect(),
        files: Vec::new(),
        interface: interfaces
            .next()
            .map(ToString::to_string)
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect(),
    };
    [Recipe {
        entry: SET.into(),
        files,
        ..Recipe::default()
    }]
    .into_iter()
    .chain(entries(plan, platform).into_iter().map(recipe))
    .collect()
}

/// A bundle on disk whose manifest has been read.
pub(crate) struct Prebuilt {
    pub dir: PathBuf,
    pub manifest: Manifest,
}

fn unusable(dir: &Path, why: impl std::fmt::Display) -> Error {
    let help = "make it again with `cargo cukiln package` and this build's features, undo the differences, or install a toolkit with `cargo cukiln toolchain install`";
    Error::new(
        ErrorKind::Prebuilt,
        format!(
            "the prebuilt bundle in `{}` can't be used:\n  {why}",
            dir.display()
        ),
        help,
    )
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    match fs::metadata(path).map_err(Error::io("read", path))? {
        metadata if metadata.is_file() && metadata.len() <= limit => {
            fs::read(path).map_err(Error::io("read", path))
        }
        _ => Err(unusable(
            path,
            format!("it is not a file of at most {limit} bytes"),
        )),
    }
}

impl Prebuilt {
    /// Opens the bundle that is `place`, or that `cargo cukiln package` put below it.
    pub fn open(place: &Path, identity: &Identity) -> Result<Self> {
        let is_bundle = |dir: &PathBuf| dir.join(manifest::FILE).is_file();
        let wanted = format!("{}/{}", identity.name, identity.version);
        let dir = [
            place.into(),
            place.join(&wanted),
            place.join(identity.version.to_string()),
        ]
        .into_iter()
        .find(is_bundle);
        let dir = dir.ok_or_else(|| {
            let found = children(place)
                .flat_map(|set| children(&set))
                .filter(is_bundle);
            let found = list(found.map(|dir| {
                dir.strip_prefix(place)
                    .unwrap_or(&dir)
                    .display()
                    .to_string()
            }));
            unusable(
                place,
                format!(
                    "it has no {wanted}; it holds {}",
                    if found.is_empty() {
                        "no bundle"
                    } else {
                        &found
                    }
                ),
            )
        })?;
        let bytes = read(&dir.join(manifest::FILE), manifest::MAX_SIZE)?;
        let manifest =
            Manifest::parse(manifest::FILE, &bytes).map_err(|refusal| unusable(&dir, refusal))?;
        let (name, version) = (&manifest.origin.set, manifest.origin.version);
        if (name, version) != (&identity.name, identity.version) {
            return Err(unusable(
                &dir,
                format!("it is {name}/{version}, not {wanted}"),
            ));
        }
        Ok(Self { dir, manifest })
    }

    /// The part of the bundle that `plan` asks for, and the project's files that it stands for.
    pub fn take(
        mut self,
        plan: &Plan,
        platform: &Platform,
        files: &Files<'_>,
    ) -> Result<(Bundle, Vec<Arc<Seen>>)> {
        let recipes: BTreeMap<_, _> = self
            .manifest
            .recipes
            .iter()
            .map(|recipe| (recipe.entry.as_str(), recipe))
            .collect();
        let (mut differences, mut inputs, mut interfaces) =
            (BTreeSet::new(), Vec::new(), Vec::new());
        let wanted = entries(plan, platform);
        for (entry, settings) in &wanted {
            let Some(recipe) = recipes.get(entry.as_str()) else {
                differences.insert(format!("it lacks {entry}"));
                continue;
            };
            let recorded = recipe
                .settings
                .iter()
                .filter_map(|line| line.split_once(": "));
            let recorded = recorded.fold(Fields::default(), |fields, (label, value)| {
                fields.with(label, value)
            });
            differences.extend(
                settings
                    .changes_since(&recorded)
                    .into_iter()
                    .map(|change| format!("{entry}: {change}")),
            );
            interfaces.push(
                Interface::parse(recipe.interface.iter().map(String::as_str))
                    .map_err(|why| unusable(&self.dir, why))?,
            );
        }
        let listed = recipes
            .get(SET)
            .ok_or_else(|| unusable(&self.dir, "it does not list its sources"))?
            .files
            .iter();
        // A root that this build lacks belongs to an entry that it leaves out.
        for (state, name) in listed
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, name)| files.roots.try_arg(name).is_some())
        {
            let seen = files.get(name);
            if seen.state.to_string() != state {
                let how = if state == "absent" {
                    "is new"
                } else if seen.state == State::Absent {
                    "is missing"
                } else {
                    "has changed"
                };
                differences.insert(format!("`{name}` {how}"));
            }
            inputs.push(seen);
        }
        if !differences.is_empty() {
            return Err(unusable(&self.dir, join(differences, "\n  ")));
        }
        interfaces.truncate(plan.modules.len());
        let is_wanted = |entry: &str| entry == SET || wanted.iter().any(|(name, _)| name == entry);
        self.manifest
            .recipes
            .retain(|recipe| is_wanted(&recipe.entry));
        self.manifest.artifacts.retain(|a| {
            is_wanted(&format!(
                "{} {}",
                if a.is_library() { "library" } else { "module" },
                a.stamp.name
            ))
        });
        let mut contents = Vec::new();
        for artifact in &self.manifest.artifacts {
            let bytes = read(&self.dir.join(&artifact.file), manifest::MAX_ARTIFACT_SIZE)
                .map_err(|error| unusable(&self.dir, error))?;
            check(&artifact.file, &bytes, &artifact.stamp, Policy::Exact)
                .map_err(|refusal| unusable(&self.dir, refusal))?;
            contents.push(bytes);
        }
        for (module, interface) in plan.modules.iter().zip(&interfaces) {
            let digest = interface.digest();
            if self.manifest.artifacts.iter().any(|a| {
                !a.is_library() && a.stamp.name == module.name && a.stamp.interface != digest
            }) {
                return Err(unusable(
                    &self.dir,
                    format!(
                        "its manifest's kernels for `{}` are not those that were stamped",
                        module.name
                    ),
                ));
            }
        }
        Ok((
            Bundle {
                manifest: self.manifest,
                contents,
                interfaces,
            },
            inputs,
        ))
    }
}
