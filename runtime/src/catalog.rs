//! Where a bundle's artifacts are listed, and where their bytes come from.

use crate::{Error, Policy, Reason, Refusal, Result, Version, bytes::Bytes};
use cukiln_stamp::manifest::{self, Artifact, Manifest};
use cukiln_stamp::{check_set, text::list};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Aligns embedded bytes for the driver.
#[repr(C, align(16))]
pub struct Aligned<T: ?Sized>(pub T);

/// What a program expects of its kernels.
pub struct Expected {
    /// The set's name.
    pub name: &'static str,
    /// The set's version.
    pub version: Version,
    /// Its artifacts, sorted by name. `None` in a build with declarations only.
    pub members: Option<&'static [Member]>,
}

/// One expected artifact.
pub struct Member {
    /// Its module or library.
    pub name: &'static str,
    /// Its variant.
    pub variant: &'static str,
    /// Its file.
    pub file: &'static str,
    /// Its stamp, which is parsed when it is needed.
    pub stamp: &'static str,
}

pub(crate) enum Catalog {
    /// The program's list, and the bytes of each member.
    Embedded(&'static Expected, &'static [&'static [u8]]),
    /// The program's list, and files. The manifest is not read, so opening costs the same for any bundle.
    Exact(&'static Expected, PathBuf),
    /// The manifest's list, and files. A program's expectations, if any, still apply.
    Listed(Option<&'static Expected>, PathBuf, Box<Manifest>),
}

impl Expected {
    fn members(&self) -> Result<&'static [Member]> {
        self.members.ok_or_else(|| {
            Refusal::new(
                Reason::NotBuilt,
                self.name,
                "declarations only (CUKILN_SKIP or DOCS_RS was set)",
                "kernels",
            )
            .with_help(
                "unset the variable and rebuild, with a CUDA toolkit or with CUKILN_PREBUILT",
            )
            .into()
        })
    }

    fn named(&self, name: &str) -> Result<Vec<Artifact>> {
        let members = self.members()?;
        let named = members[members.partition_point(|member| member.name < name)..].iter();
        let artifact = |member: &Member| {
            let stamp = member
                .stamp
                .parse()
                .map_err(|why| Refusal::new(Reason::Damaged, member.file, why, "a stamp"))?;
            Ok(Artifact {
                file: member.file.into(),
                variant: member.variant.into(),
                stamp,
            })
        };
        named
            .take_while(|member| member.name == name)
            .map(artifact)
            .collect()
    }

    /// `dir` if it is a bundle, else the bundle of the right version below it.
    fn locate(&self, dir: &Path, policy: Policy) -> Result<PathBuf> {
        if dir.join(manifest::FILE).is_file() {
            return Ok(dir.into());
        }
        let found: Vec<_> = [dir.to_owned()]
            .into_iter()
            .chain(children(dir))
            .flat_map(|dir| versions(&dir))
            .collect();
        let ours = found.iter().filter(|(version, path)| {
            let set = path
                .parent()
                .filter(|set| *set != dir)
                .and_then(Path::file_name);
            set.is_none_or(|set| set == self.name) && self.version.reads(*version)
        });
        // The program's own version is its own build. A swap takes the newest instead.
        let best = ours.max_by_key(|(version, _)| {
            (
                policy == Policy::Exact && *version == self.version,
                *version,
            )
        });
        if let Some((_, path)) = best {
            return Ok(path.clone());
        }
        let names = list(
            found
                .iter()
                .map(|(_, path)| path.strip_prefix(dir).unwrap_or(path).display()),
        );
        let (reason, names) = match found.is_empty() {
            true => (
                Reason::Missing,
                format!("no {} in it, or in a folder for a version", manifest::FILE),
            ),
            false => (Reason::SetVersion, names),
        };
        Err(Refusal::new(
            reason,
            dir.display(),
            names,
            format!("{}/{}", self.name, self.version),
        )
        .with_help("deploy the bundle that `cargo cukiln package` writes for this program")
        .into())
    }
}

fn children(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn versions(dir: &Path) -> Vec<(Version, PathBuf)> {
    let bundles = children(dir)
        .into_iter()
        .filter(|path| path.join(manifest::FILE).is_file());
    bundles
        .filter_map(|path| Some((path.file_name()?.to_str()?.parse().ok()?, path)))
        .collect()
}

fn read(path: &Path, limit: u64) -> Result<Bytes> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => {
            Refusal::new(Reason::Missing, path.display(), "no such file", "a file").into()
        }
        _ => Error::io("read", path, &error),
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() || metadata.len() > limit {
        let found = if metadata.is_file() {
            format!("{} bytes", metadata.len())
        } else {
            "not a plain file".into()
        };
        return Err(Refusal::new(
            Reason::Damaged,
            path.display(),
            found,
            format!("at most {limit} bytes"),
        )
        .into());
    }
    // The length is that of the file that was opened, in case another has just been renamed over it.
    fs::File::open(path)
        .and_then(|file| Bytes::read(&file, file.metadata()?.len().min(limit) as usize))
        .map_err(failed)
}

fn read_manifest(dir: &Path, expected: Option<&Expected>) -> Result<Manifest> {
    let path = dir.join(manifest::FILE);
    let file = path.display().to_string();
    let manifest = Manifest::parse(&file, &read(&path, manifest::MAX_SIZE)?)?;
    if let Some(expected) = expected {
        check_set(&file, &manifest.origin, expected.name, expected.version)?;
    }
    Ok(manifest)
}

impl Catalog {
    pub fn embedded(expected: &'static Expected, images: &'static [&'static [u8]]) -> Result<Self> {
        expected.members().map(|_| Self::Embedded(expected, images))
    }

    pub fn open(expected: Option<&'static Expected>, dir: &Path, policy: Policy) -> Result<Self> {
        // Files are read later, perhaps after the working directory has changed.
        let mut dir = std::path::absolute(dir).map_err(|error| Error::io("open", dir, &error))?;
        if let Some(expected) = expected {
            expected.members()?;
            dir = expected.locate(&dir, policy)?;
            if policy == Policy::Exact {
                return Ok(Self::Exact(expected, dir));
            }
        }
        let manifest = read_manifest(&dir, expected)?;
        Ok(Self::Listed(expected, dir, Box::new(manifest)))
    }

    pub fn set(&self) -> (&str, Version) {
        match self {
            Self::Embedded(expected, _) | Self::Exact(expected, _) => {
                (expected.name, expected.version)
            }
            Self::Listed(_, _, manifest) => (&manifest.origin.set, manifest.origin.version),
        }
    }

    /// The names of all modules and libraries, sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = match self {
            Self::Embedded(expected, _) | Self::Exact(expected, _) => expected
                .members
                .unwrap_or_default()
                .iter()
                .map(|member| member.name)
                .collect(),
            Self::Listed(_, _, manifest) => manifest
                .artifacts
                .iter()
                .map(|a| a.stamp.name.as_str())
                .collect(),
        };
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The artifacts called `name`, each with the stamp that it must have.
    pub fn named(&self, name: &str) -> Result<Vec<Artifact>> {
        match self {
            Self::Embedded(expected, _) | Self::Exact(expected, _) => expected.named(name),
            Self::Listed(expected, _, manifest) => {
                let own = expected
                    .map(|expected| expected.named(name))
                    .transpose()?
                    .unwrap_or_default();
                let mut listed: Vec<_> = manifest
                    .artifacts
                    .iter()
                    .filter(|a| a.stamp.name == name)
                    .cloned()
                    .collect();
                for artifact in &mut listed {
                    if let Some(own) = own
                        .iter()
                        .find(|own| own.is_library() == artifact.is_library())
                    {
                        artifact.stamp.interface = own.stamp.interface;
                        artifact.stamp.origin.clone_from(&own.stamp.origin);
                    }
                }
                Ok(listed)
            }
        }
    }

    pub fn bytes(&self, artifact: &Artifact) -> Result<Bytes> {
        match self {
            Self::Embedded(expected, images) => {
                let members = expected.members()?;
                let first =
                    members.partition_point(|member| member.name < artifact.stamp.name.as_str());
                let found = members
                    .iter()
                    .zip(*images)
                    .skip(first)
                    .find(|(member, _)| member.file == artifact.file);
                Ok(Bytes::embedded(found.map_or(&[], |(_, bytes)| bytes)))
            }
            Self::Exact(expected, dir) => {
                read(&dir.join(&artifact.file), manifest::MAX_ARTIFACT_SIZE)
                    // A file is most often missing because this is another bundle, and that is the better message.
                    .map_err(|error| read_manifest(dir, Some(expected)).err().unwrap_or(error))
            }
            Self::Listed(_, dir, _) => read(&dir.join(&artifact.file), manifest::MAX_ARTIFACT_SIZE),
        }
    }
}
