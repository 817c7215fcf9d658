//! What a build script learns: of the toolkit before a build, and of the bundle after it.

use crate::base::publish::update;
use crate::session::Probed;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::manifest::{Artifact, MAX_ARTIFACT_SIZE, Manifest};
use cukiln_stamp::text::list;
use cukiln_stamp::{Arch, Policy, Target, check, packed};
use std::path::{Path, PathBuf};

/// The toolkit that a build would use, and what it would build for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Toolkit {
    /// Its compiler.
    pub nvcc: PathBuf,
    /// Its folder.
    pub root: PathBuf,
    /// Such as `13.0.88`.
    pub release: String,
    /// The first two numbers of that.
    pub version: (u32, u32),
    /// The set's top-level architectures, such as `sm_80`: cubins from the lowest up, and then PTX.
    pub archs: Vec<String>,
    /// The compute capability of the lowest of them, such as `(8, 0)`.
    pub lowest_capability: (u32, u32),
}

impl From<Probed> for Toolkit {
    fn from(
        Probed {
            nvcc,
            root,
            release,
            archs,
        }: Probed,
    ) -> Self {
        let version: cukiln_stamp::CudaVersion = release.parse().unwrap_or_default();
        let lowest = archs.iter().map(|arch| arch.capability()).min();
        Self {
            nvcc,
            root,
            release,
            version: (version.major, version.minor),
            archs: archs.iter().map(ToString::to_string).collect(),
            lowest_capability: lowest.map_or((0, 0), |lowest| (lowest.major, lowest.minor)),
        }
    }
}

/// What a build made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Built {
    /// The bundle's folder, inside `OUT_DIR`. There is none with declarations only, or if features turn every entry off.
    pub bundle: Option<PathBuf>,
    /// The set's top-level architectures, such as `sm_80`.
    pub archs: Vec<String>,
    /// The cubins and the PTX of its modules.
    pub images: Vec<Image>,
}

/// One module's code for one architecture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// The module's name, followed by its variant if it has any, as in `matmul-TILE=16`.
    pub module: String,
    /// Such as `sm_80` for a cubin, or `compute_80` for PTX.
    pub arch: String,
    /// Its file. With `compress = true` that is a zstd frame.
    pub path: PathBuf,
    artifact: Artifact,
}

impl Image {
    /// Its plain bytes, once they have passed the loader's checks.
    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let Artifact { file, stamp, .. } = &self.artifact;
        let stored =
            read_limited(&self.path, MAX_ARTIFACT_SIZE).map_err(Error::io("read", &self.path))?;
        let checked = packed::unpack(file, stored)
            .and_then(|bytes| check(file, &bytes, stamp, Policy::Exact).map(|_| bytes));
        checked.map_err(|refusal| {
            Error::new(
                ErrorKind::Io,
                refusal,
                "don't change the files in the bundle's folder",
            )
        })
    }

    fn is_ptx(&self) -> bool {
        self.arch.starts_with("compute")
    }
}

impl Built {
    pub(super) fn new(dir: PathBuf, manifest: Option<Manifest>, archs: &[Arch]) -> Self {
        let image = |artifact: &Artifact| {
            let Target::Gpu(arch) = artifact.stamp.target else {
                return None;
            };
            let module = [&*artifact.stamp.name, &artifact.variant]
                .join("-")
                .trim_end_matches('-')
                .into();
            Some(Image {
                module,
                arch: arch.to_string(),
                path: dir.join(&artifact.file),
                artifact: artifact.clone(),
            })
        };
        Self {
            images: manifest
                .iter()
                .flat_map(|manifest| &manifest.artifacts)
                .filter_map(image)
                .collect(),
            bundle: manifest.map(|_| dir),
            archs: archs.iter().map(ToString::to_string).collect(),
        }
    }

    /// The checked PTX of `module`, for the lowest architecture that has any.
    pub fn ptx(&self, module: &str) -> Result<String, Error> {
        let with_ptx = self.images.iter().filter(|image| image.is_ptx());
        let Some(image) = with_ptx.clone().find(|image| image.module == module) else {
            let cause = format!(
                "there is no PTX of a module `{module}`; these have some: {}",
                list(with_ptx.map(|image| &image.module))
            );
            return Err(Error::new(
                ErrorKind::Config,
                cause,
                "check its name, and ask for PTX with the key `ptx`",
            ));
        };
        Ok(String::from_utf8_lossy(&image.read()?).into_owned())
    }

    /// Writes Rust with `pub const AFFINE: &str` for the PTX of a module `affine`, and so on for each that has PTX.
    /// A relative `file` is in `OUT_DIR`. The texts go in a folder beside it.
    pub fn write_ptx_constants(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        let path = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default()).join(file);
        let folder = format!("{}-texts", path.file_stem().unwrap_or_default().display());
        let mut modules: Vec<_> = self
            .images
            .iter()
            .filter(|image| image.is_ptx())
            .map(|image| &image.module)
            .collect();
        modules.dedup();
        let mut source = String::new();
        for module in modules {
            let text = format!("{folder}/{module}.ptx");
            update(&path.with_file_name(&text), self.ptx(module)?.as_bytes())?;
            let name = crate::base::names::identifier(module).to_ascii_uppercase();
            source += &format!(
                "/// The PTX of `{module}`.\npub const {name}: &str = include_str!({text:?});\n"
            );
        }
        update(&path, source.as_bytes())
    }
}
