//! Using a bundle in place of compiling, if it was made from these very sources and settings.

use super::Bundle;
use super::downloads::{self, Downloads};
use super::recipes::{self, SET};
use crate::config::Platform;
use crate::fetch::{Fetcher, Layout, Subject};
use crate::inputs::files::{Files, Seen, State};
use crate::interface::Api;
use crate::plan::{Identity, Plan};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{bundles_below, children, is_bundle, read_limited};
use cukiln_stamp::manifest::{self, Artifact, Manifest, Recipe};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{Policy, Target, check, packed};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder, inside a packaged bundle, of the toolkit's libraries that its static libraries need.
pub(crate) const LINK_DIR: &str = "link";

/// A bundle on disk whose manifest has been read.
pub(crate) struct Prebuilt {
    pub dir: PathBuf,
    pub manifest: Manifest,
    pub downloads: Downloads,
}

/// The part of a bundle that a plan asks for.
pub(crate) struct Taken {
    pub bundle: Bundle,
    /// The folder of the toolkit's libraries that came with it.
    pub link_dir: PathBuf,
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

impl Prebuilt {
    /// The folders of the set's bundles: `place`, or those that `cargo cukiln package` put below it.
    /// There is one for each host and CUDA major version.
    pub fn find(place: &Path, identity: &Identity) -> Result<Vec<PathBuf>> {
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
        let flavours = children(&dir)
            .into_iter()
            .filter(|flavour| is_bundle(flavour));
        Ok([dir.clone()].into_iter().chain(flavours).collect())
    }

    pub fn open(dir: PathBuf, identity: &Identity) -> Result<Self> {
        let wanted = format!("{}/{}", identity.name, identity.version);
        let bytes = read(&dir, manifest::FILE, manifest::MAX_SIZE)?;
        let manifest =
            Manifest::parse(manifest::FILE, &bytes).map_err(|refusal| unusable(&dir, refusal))?;
        let found = format!("{}/{}", manifest.origin.set, manifest.origin.version);
        if found != wanted {
            return Err(unusable(&dir, format!("it is {found}, not {wanted}")));
        }
        if manifest
            .artifacts
            .iter()
            .any(|artifact| artifact.stamp.is_partial())
        {
            return Err(unusable(
                &dir,
                "it is a partial build, made with CUKILN_ONLY",
            ));
        }
        let mut downloads = Downloads::default();
        if dir.join(downloads::FILE).exists() {
            let bytes = read(&dir, downloads::FILE, manifest::MAX_SIZE)?;
            let parsed = Downloads::parse(&String::from_utf8_lossy(&bytes));
            downloads =
                parsed.map_err(|why| unusable(&dir, format!("{}: {why}", downloads::FILE)))?;
        }
        Ok(Self {
            dir,
            manifest,
            downloads,
        })
    }

    /// The error for these differences from what is wanted.
    pub fn refusal(&self, differences: BTreeSet<String>) -> Error {
        unusable(&self.dir, join(differences, "\n  "))
    }

    pub fn is_of_first_release(&self) -> bool {
        !recipes::records_variables(&self.manifest)
    }

    /// What `plan` asks for. Its archs must be those of a [`Cover`](super::covering::Cover).
    pub fn take(
        mut self,
        plan: &Plan,
        platform: &Platform,
        fetcher: &Fetcher<'_>,
    ) -> Result<Taken> {
        let apis = self.apis(plan)?;
        let is_wanted = |artifact: &Artifact| match artifact.stamp.target {
            Target::Shared(_) | Target::Static(_) => plan
                .libraries
                .iter()
                .any(|library| library.file(platform) == packed::plain_name(&artifact.file)),
            ref target => plan.modules.iter().any(|module| {
                module.name == artifact.stamp.name
                    && !matches!(target, Target::Gpu(arch) if !module.archs.list.contains(arch))
            }),
        };
        self.manifest.artifacts.retain(is_wanted);
        let modules = plan
            .modules
            .iter()
            .map(|module| format!("module {}", module.name));
        let entries: BTreeSet<_> = modules
            .chain(plan.libraries.iter().map(recipes::library_entry))
            .collect();
        self.manifest
            .recipes
            .retain(|recipe| recipe.entry == SET || entries.contains(&recipe.entry));
        self.manifest.archs = join(&plan.archs, " ");
        let contents = self
            .manifest
            .artifacts
            .iter()
            .map(|artifact| self.checked(artifact, fetcher))
            .collect::<Result<_>>()?;
        let has_static = plan.libraries.iter().any(|library| !library.shared);
        let link_dir = self
            .folder_with(
                |file| has_static && file.starts_with(&format!("{LINK_DIR}/")),
                fetcher,
            )?
            .join(LINK_DIR);
        for artifact in &mut self.manifest.artifacts {
            artifact.file = packed::plain_name(&artifact.file).into();
        }
        Ok(Taken {
            bundle: Bundle {
                manifest: self.manifest,
                contents,
                apis,
            },
            link_dir,
        })
    }

    /// The folder that holds the file that `is_wanted` by its name: a downloaded one, or else its own.
    fn folder_with(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        fetcher: &Fetcher<'_>,
    ) -> Result<PathBuf> {
        let is_missing = |file: &String| is_wanted(file) && !self.dir.join(file).exists();
        let Some(archive) = self
            .downloads
            .archives
            .iter()
            .find(|archive| archive.files.iter().any(is_missing))
        else {
            return Ok(self.dir.clone());
        };
        let subject = Subject {
            what: &format!("the prebuilt kernels of `{}`", self.manifest.origin.set),
            remedy: "build once with the network, or install a toolkit with `cargo cukiln toolchain install`",
        };
        fetcher.archive(&archive.url, &archive.sha256, Layout::Bundle, subject)
    }

    fn recipe(&self, name: &str) -> Option<&Recipe> {
        self.manifest
            .recipes
            .iter()
            .find(|recipe| recipe.entry == name)
    }

    /// Returns the files that the bundle lists, as they are now.
    pub fn compare_files(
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

    /// An artifact's plain bytes.
    fn checked(&self, artifact: &Artifact, fetcher: &Fetcher<'_>) -> Result<Vec<u8>> {
        let Artifact { file, stamp, .. } = artifact;
        let stored = read(
            &self.folder_with(|listed| listed == file, fetcher)?,
            file,
            manifest::MAX_ARTIFACT_SIZE,
        )?;
        let bytes = packed::unpack(file, stored).map_err(|refusal| unusable(&self.dir, refusal))?;
        check(file, &bytes, stamp, Policy::Exact)
            .map_err(|refusal| unusable(&self.dir, refusal))?;
        Ok(bytes)
    }

    /// Checks all of its files, those in its own folder first.
    pub fn check_every_file(&self, fetcher: &Fetcher<'_>) -> Result<()> {
        let index = self.downloads.bundle;
        if index.is_some() && index != Downloads::of(&self.manifest).bundle {
            return Err(unusable(
                &self.dir,
                format!("its {} is that of another build", downloads::FILE),
            ));
        }
        let mut artifacts = Vec::from_iter(&self.manifest.artifacts);
        artifacts.sort_by_key(|artifact| !self.dir.join(&artifact.file).exists());
        artifacts
            .into_iter()
            .try_for_each(|artifact| self.checked(artifact, fetcher).map(drop))
    }

    /// The API of each of the plan's modules and library entries, once their stamps have vouched for it.
    pub fn apis(&self, plan: &Plan) -> Result<Vec<Api>> {
        let modules = plan
            .modules
            .iter()
            .map(|module| (format!("module {}", module.name), &module.name, false));
        let libraries = plan
            .library_entries()
            .map(|builds| (recipes::library_entry(&builds[0]), &builds[0].name, true));
        let mut apis = Vec::new();
        for (entry, name, is_library) in modules.chain(libraries) {
            let lines = self
                .recipe(&entry)
                .into_iter()
                .flat_map(|recipe| &recipe.interface);
            let api =
                Api::parse(lines.map(String::as_str)).map_err(|why| unusable(&self.dir, why))?;
            let (first, exact) = (api.first.digest(), api.exact.digest());
            let is_other = |artifact: &Artifact| {
                let stamp = &artifact.stamp;
                let differs = !is_library && stamp.interface != first
                    || stamp.signatures.is_some_and(|digest| digest != exact);
                differs && stamp.name == *name && artifact.is_library() == is_library
            };
            if self.manifest.artifacts.iter().any(is_other) {
                return Err(unusable(
                    &self.dir,
                    format!("its manifest's kernels for `{name}` are not those that were stamped"),
                ));
            }
            apis.push(api);
        }
        Ok(apis)
    }
}
