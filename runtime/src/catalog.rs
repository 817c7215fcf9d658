//! Where a bundle's artifacts are listed, and where their bytes come from.

use crate::{Error, Policy, Reason, Refusal, Result, Version, bytes::Bytes};
use cukiln_stamp::manifest::{self, Artifact, Manifest};
use cukiln_stamp::{Origin, check_set, files, packed, text::list};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{ffi::OsString, io};

/// Aligns embedded bytes for the driver, after a label by which `cargo cukiln inspect` finds them.
#[repr(C, align(16))]
pub struct Labelled<const N: usize, T: ?Sized>(pub [u8; N], pub T);

/// What a program expects of its kernels.
pub struct Expected {
    /// The set's name.
    pub name: &'static str,
    /// The set's version.
    pub version: Version,
    /// The folder of its bundle, where one version has bundles for several hosts or toolkits.
    pub flavour: &'static str,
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
    Embedded {
        expected: &'static Expected,
        images: &'static [&'static [u8]],
    },
    /// The program's list, and files. The manifest is not read, so opening costs the same for any bundle.
    Exact {
        expected: &'static Expected,
        dir: PathBuf,
    },
    /// The manifest's list, and files. A program's expectations, if any, still apply.
    Listed {
        expected: Option<&'static Expected>,
        dir: PathBuf,
        origin: Origin,
        /// By the name of their module or library.
        artifacts: BTreeMap<String, Vec<Artifact>>,
    },
}

impl Expected {
    fn members(&self) -> Result<&'static [Member]> {
        self.members.ok_or_else(|| {
            Refusal::new(
                Reason::NotBuilt,
                self.name,
                "declarations only (CUKILN_SKIP or DOCS_RS was set, or an optional set found no toolkit)",
                "kernels",
            )
            .with_help(
                "unset the variable and rebuild, with a CUDA toolkit or with CUKILN_PREBUILT",
            )
            .into()
        })
    }

    pub(crate) fn named(&self, name: &str) -> Result<Vec<Artifact>> {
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
        if files::is_bundle(dir) {
            return Ok(dir.into());
        }
        let found = Packaged::below(dir);
        let readable = found.iter().filter(|bundle| {
            let is_ours = bundle.set.as_ref().is_none_or(|set| set == self.name);
            is_ours && self.version.reads(bundle.version)
        });
        // The program's own version is its own build. A swap takes the newest instead.
        let best = readable.max_by_key(|bundle| {
            let is_own_build = policy == Policy::Exact && bundle.version == self.version;
            (is_own_build, bundle.version)
        });
        match best {
            Some(bundle) => Ok(dir.join(&bundle.folder)),
            None => Err(self.not_among(dir, &found).into()),
        }
    }

    fn not_among(&self, dir: &Path, found: &[Packaged]) -> Refusal {
        let expected = format!("{}/{}", self.name, self.version);
        let refusal = if found.is_empty() {
            let nothing = format!("no {} in it, or in a folder for a version", manifest::FILE);
            Refusal::new(Reason::Missing, dir.display(), nothing, expected)
        } else {
            let others = list(found.iter().map(|bundle| bundle.folder.display()));
            Refusal::new(Reason::SetVersion, dir.display(), others, expected)
        };
        refusal.with_help("deploy the bundle that `cargo cukiln package` writes for this program")
    }
}

/// A bundle in a folder `<version>` or `<set>/<version>`.
struct Packaged {
    folder: PathBuf,
    set: Option<OsString>,
    version: Version,
}

impl Packaged {
    fn below(dir: &Path) -> Vec<Self> {
        let packaged = |path: PathBuf| {
            let folder = path.strip_prefix(dir).ok()?;
            Some(Self {
                folder: folder.into(),
                set: folder.parent()?.file_name().map(OsString::from),
                version: folder.file_name()?.to_str()?.parse().ok()?,
            })
        };
        files::bundles_below(dir)
            .into_iter()
            .filter_map(packaged)
            .collect()
    }
}

fn read(path: &Path, limit: u64) -> Result<Bytes> {
    let bytes = files::open_limited(path, limit)
        .and_then(|(file, length)| Bytes::read(file, length as usize));
    bytes.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Refusal::new(Reason::Missing, path.display(), "no such file", "a file").into()
        }
        io::ErrorKind::InvalidData => {
            let expected = format!("a plain file of at most {limit} bytes");
            Refusal::new(Reason::Damaged, path.display(), error, expected).into()
        }
        _ => Error::io("read", path, &error),
    })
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
        expected.members()?;
        Ok(Self::Embedded { expected, images })
    }

    pub fn open(expected: Option<&'static Expected>, dir: &Path, policy: Policy) -> Result<Self> {
        // Files are read later, perhaps after the working directory has changed.
        let mut dir = std::path::absolute(dir).map_err(|error| Error::io("open", dir, &error))?;
        if let Some(expected) = expected {
            expected.members()?;
            dir = expected.locate(&dir, policy)?;
            if files::is_bundle(&dir.join(expected.flavour)) {
                dir.push(expected.flavour);
            }
            if policy == Policy::Exact {
                return Ok(Self::Exact { expected, dir });
            }
        }
        let manifest = read_manifest(&dir, expected)?;
        let mut artifacts = BTreeMap::<_, Vec<_>>::new();
        for artifact in manifest.artifacts {
            let name = artifact.stamp.name.clone();
            artifacts.entry(name).or_default().push(artifact);
        }
        Ok(Self::Listed {
            expected,
            dir,
            origin: manifest.origin,
            artifacts,
        })
    }

    pub fn set_name(&self) -> &str {
        match self {
            Self::Embedded { expected, .. } | Self::Exact { expected, .. } => expected.name,
            Self::Listed { origin, .. } => &origin.set,
        }
    }

    pub fn set_version(&self) -> Version {
        match self {
            Self::Embedded { expected, .. } | Self::Exact { expected, .. } => expected.version,
            Self::Listed { origin, .. } => origin.version,
        }
    }

    /// Whether the program was built with this set, and so has linked its static libraries.
    pub fn is_programs_own(&self) -> bool {
        !matches!(self, Self::Listed { expected: None, .. })
    }

    /// The names of all modules and libraries, sorted.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Embedded { expected, .. } | Self::Exact { expected, .. } => {
                let members = expected.members.unwrap_or_default();
                let mut names: Vec<_> = members.iter().map(|member| member.name).collect();
                names.dedup();
                names
            }
            Self::Listed { artifacts, .. } => artifacts.keys().map(String::as_str).collect(),
        }
    }

    /// The artifacts called `name`, each with the stamp that it must have.
    pub fn named(&self, name: &str) -> Result<Vec<Artifact>> {
        match self {
            Self::Embedded { expected, .. } | Self::Exact { expected, .. } => expected.named(name),
            Self::Listed {
                expected,
                artifacts,
                ..
            } => {
                let mut listed = artifacts.get(name).cloned().unwrap_or_default();
                if let Some(expected) = expected {
                    impose(&expected.named(name)?, &mut listed);
                }
                Ok(listed)
            }
        }
    }

    /// An artifact's plain bytes.
    pub fn bytes(&self, artifact: &Artifact) -> Result<Bytes> {
        let stored = self.stored(artifact)?;
        if !packed::is_packed(&artifact.file) {
            return Ok(stored);
        }
        Ok(packed::unpack_with(
            &artifact.file,
            &stored,
            |plain, size| Bytes::read(plain, size),
        )?)
    }

    fn stored(&self, artifact: &Artifact) -> Result<Bytes> {
        match self {
            Self::Embedded { expected, images } => {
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
            Self::Exact { expected, dir } => {
                read(&dir.join(&artifact.file), manifest::MAX_ARTIFACT_SIZE)
                    // A file is most often missing because this is another bundle, and that is the better message.
                    .map_err(|error| read_manifest(dir, Some(expected)).err().unwrap_or(error))
            }
            Self::Listed { dir, .. } => {
                read(&dir.join(&artifact.file), manifest::MAX_ARTIFACT_SIZE)
            }
        }
    }
}

/// Makes the artifacts that a manifest has `listed` answer to the interface and the set of the program's `own`.
fn impose(own: &[Artifact], listed: &mut [Artifact]) {
    for artifact in listed {
        if let Some(own) = own
            .iter()
            .find(|own| own.is_library() == artifact.is_library())
        {
            artifact.stamp.interface = own.stamp.interface;
            artifact.stamp.signatures = own.stamp.signatures;
            artifact.stamp.origin.clone_from(&own.stamp.origin);
        }
    }
}
