//! Where nvcc is.

use crate::{Error, Result, variable};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A CUDA toolkit.
#[derive(Debug, Clone)]
pub struct CudaToolkit {
    /// Its compiler.
    pub nvcc_path: PathBuf,
    /// Its folder `include`.
    pub include_dir: PathBuf,
    /// Its folder `lib64`, or `lib/x64` on Windows.
    pub lib_dir: PathBuf,
    /// Such as `12.8`.
    pub version: Option<String>,
}

fn ask(nvcc: &Path, question: &str) -> String {
    let output = Command::new(nvcc).arg(question).output();
    output
        .map(|output| String::from_utf8_lossy(&output.stdout).into())
        .unwrap_or_default()
}

/// `NVCC` and `PATH` come before `CUDA_HOME` here, as they do for cudaforge. cukiln knows the other places.
pub(crate) fn find_nvcc() -> Result<PathBuf> {
    let name = format!("nvcc{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = variable("NVCC")
        .map(PathBuf::from)
        .into_iter()
        .chain(std::env::split_paths(&path).map(|dir| dir.join(&name)));
    match candidates.find(|nvcc| nvcc.is_file()) {
        Some(nvcc) => Ok(std::path::absolute(nvcc)?),
        None => {
            cukiln_build::stand_in::nvcc().map_err(|error| Error::NvccNotFound(error.to_string()))
        }
    }
}

/// The folder above nvcc's.
pub(crate) fn root_of(nvcc: &Path) -> Result<&Path> {
    nvcc.ancestors()
        .nth(2)
        .ok_or_else(|| Error::CudaToolkitNotFound(nvcc.into()))
}

impl CudaToolkit {
    /// The toolkit that a build would use.
    pub fn detect() -> Result<Self> {
        Self::from_nvcc_path(find_nvcc()?)
    }

    /// The toolkit around this nvcc.
    pub fn from_nvcc_path(nvcc_path: PathBuf) -> Result<Self> {
        if !nvcc_path.exists() {
            return Err(Error::NvccNotFound(format!(
                "there is no nvcc at `{}`",
                nvcc_path.display()
            )));
        }
        let root = root_of(&nvcc_path)?;
        let banner = ask(&nvcc_path, "--version");
        Ok(Self {
            include_dir: root.join("include"),
            lib_dir: root.join(if cfg!(windows) { r"lib\x64" } else { "lib64" }),
            version: banner
                .split_once("release ")
                .and_then(|(_, rest)| rest.split(',').next())
                .map(String::from),
            nvcc_path,
        })
    }

    /// The capabilities that it compiles for, sorted.
    pub fn supported_architectures(&self) -> Vec<usize> {
        let listing = ask(&self.nvcc_path, "--list-gpu-code");
        let numbers: BTreeSet<_> = listing
            .lines()
            .filter_map(|line| line.trim().strip_prefix("sm_")?.parse().ok())
            .collect();
        numbers.into_iter().collect()
    }
}
