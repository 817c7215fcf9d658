//! Installs a toolkit, whole or not at all. Only commands call this, never a build.
//!
//! Toolkits stand side by side, each in a folder named after its nvcc's full version. One is put together in a hidden
//! folder, where no build looks, and renamed into place once its nvcc has run.

use super::releases::Wanted;
use super::{layout, packages};
use crate::nvcc::Extra;
use crate::nvcc::find::{data_dir, in_toolkit, newest_first};
use crate::{Error, ErrorKind, Result, base::process};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// What to tell the user first.
pub const LICENCE: &str = "The CUDA toolkit is NVIDIA's, and using it means accepting their licence: https://docs.nvidia.com/cuda/eula/";

/// A toolkit that was installed.
#[derive(Debug)]
pub struct Installed {
    /// Its nvcc.
    pub nvcc: PathBuf,
    /// That nvcc's full version.
    pub version: Wanted,
}

/// A folder of installed toolkits.
pub struct Shelf {
    dir: PathBuf,
}

impl Shelf {
    /// The one that builds search.
    pub fn for_builds() -> Result<Self> {
        Ok(Self::at(data_dir()?.join("toolchains")))
    }

    /// The one in `dir`.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// The newest toolkit here that `wanted` covers.
    pub fn find(&self, wanted: &Wanted) -> Option<Installed> {
        newest_first(&self.dir, "").into_iter().find_map(|dir| {
            let version = dir.file_name()?.to_str()?.parse().ok()?;
            let nvcc = in_toolkit(&dir)?;
            wanted
                .covers(&version)
                .then_some(Installed { nvcc, version })
        })
    }

    /// Installs `wanted` and its `extras`, as far as they are not here. The package manager's progress goes to standard
    /// error.
    pub fn install(&self, wanted: &Wanted, extras: &[Extra]) -> Result<Installed> {
        let _lock = self.lock()?;
        let partial = self.dir.join(".partial");
        // What an interrupted install left.
        let _ = fs::remove_dir_all(&partial);
        // The package manager of a killed install may still be writing, so each attempt has a folder of its own.
        let scratch = partial.join(std::process::id().to_string());
        let install = || {
            let installed = self
                .find(wanted)
                .map_or_else(|| self.attempt(wanted, &scratch), Ok)?;
            self.complete(&installed, extras, &scratch)?;
            Ok(installed)
        };
        let result = install();
        let _ = fs::remove_dir_all(&partial);
        result
    }

    /// The file which says that all of `extra` is in the toolkit of this `version`.
    fn receipt(&self, version: &Wanted, extra: &Extra) -> PathBuf {
        self.dir.join(format!("{version}/.with-{}", extra.name))
    }

    /// What the toolkit of `nvcc` lacks, if it is one of these.
    pub fn missing_extras(&self, nvcc: &Path) -> Option<Vec<Extra>> {
        let folder = nvcc
            .strip_prefix(self.dir.canonicalize().ok()?)
            .ok()?
            .iter()
            .next()?;
        let version = folder.to_str()?.parse().ok()?;
        Some(Vec::from_iter(
            Extra::ALL
                .into_iter()
                .filter(|extra| !self.receipt(&version, extra).exists()),
        ))
    }

    /// Adds the `extras` and the links that `installed` lacks.
    fn complete(
        &self,
        Installed { nvcc, version }: &Installed,
        extras: &[Extra],
        scratch: &Path,
    ) -> Result<()> {
        let root = nvcc.ancestors().nth(2).unwrap_or(nvcc);
        let mut extras = extras.to_vec();
        extras.retain(|extra| !self.receipt(version, extra).exists());
        if !extras.is_empty() {
            fs::create_dir_all(scratch).map_err(Error::io("create", scratch))?;
            let (staged, destination) =
                (scratch.join("extras"), self.dir.join(version.to_string()));
            packages::fetch_extras(version, &extras, &staged, scratch)?;
            packages::relocate(&staged, &destination)?;
            layout::merge(&staged, &destination)?;
        }
        if packages::comes_as_wheels(version) && cfg!(unix) {
            layout::add_links(root)?;
            if extras.contains(&Extra::STUB) {
                layout::add_stub_driver(root, scratch)?;
            }
        }
        for receipt in extras.iter().map(|extra| self.receipt(version, extra)) {
            fs::write(&receipt, "").map_err(Error::io("write", &receipt))?;
        }
        Ok(())
    }

    fn lock(&self) -> Result<File> {
        let lock = fs::create_dir_all(&self.dir)
            .and_then(|()| File::create(self.dir.join(".lock")))
            .map_err(Error::io("write to", &self.dir))?;
        lock.lock().map_err(Error::io("lock", &self.dir))?;
        Ok(lock)
    }

    fn attempt(&self, wanted: &Wanted, scratch: &Path) -> Result<Installed> {
        fs::create_dir_all(scratch).map_err(Error::io("create", scratch))?;
        let staged = scratch.join("toolkit");
        packages::fetch(wanted, &staged, scratch)?;
        let unusable = || {
            Error::new(
                ErrorKind::Toolchain,
                format!(
                    "the packages of CUDA {wanted} have no nvcc of that version that runs here"
                ),
                "try another version, or NVIDIA's installer",
            )
        };
        let version = nvcc_version(&staged, scratch)
            .filter(|version| wanted.covers(version))
            .ok_or_else(unusable)?;
        let destination = self.dir.join(version.to_string());
        packages::relocate(&staged, &destination)?;
        // A folder that is in the way has no nvcc, so it is not a finished install, and not ours to remove.
        crate::base::publish::rename(&staged, &destination).map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot create `{}`: {error}", destination.display()),
                "if something is there already, move it away and try again",
            )
        })?;
        self.find(&version).ok_or_else(unusable)
    }
}

/// The version that the nvcc in `toolkit` prints, in a line that ends like `release 13.0, V13.0.88`.
fn nvcc_version(toolkit: &Path, scratch: &Path) -> Option<Wanted> {
    let mut nvcc = Command::new(in_toolkit(toolkit)?);
    let printed = process::run(nvcc.arg("--version"), scratch).ok()?.stdout;
    let (_, rest) = printed.split_once(", V")?;
    rest.split_whitespace().next()?.parse().ok()
}
