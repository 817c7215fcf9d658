//! Installs a pinned toolkit from NVIDIA's own wheels. Only commands call this, never a build.

use crate::config::env::{self, Env};
use crate::nvcc::find::{in_toolkit, newest_first, which};
use crate::{Error, ErrorKind, Result, base::process};
use std::fs::{self, File};
use std::{path::PathBuf, process::Command};

/// The version of nvcc that [`install`] gets.
pub const PINNED: &str = "13.0.88";
/// What to tell the user first.
pub const LICENCE: &str = "The CUDA toolkit is NVIDIA's, and using it means accepting their licence: https://docs.nvidia.com/cuda/eula/";
const WHEELS: [&str; 5] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
];

/// cukiln's folder among the user's data.
pub fn data_dir() -> Result<PathBuf> {
    let homeless = || {
        Error::new(
            ErrorKind::Io,
            "there is no home folder to install into",
            "set HOME or XDG_DATA_HOME",
        )
    };
    env::user_dir("XDG_DATA_HOME", ".local/share").ok_or_else(homeless)
}

/// The nvcc of each installed toolchain, newest first.
pub(crate) fn installed() -> Vec<PathBuf> {
    data_dir()
        .iter()
        .flat_map(|dir| newest_first(&dir.join("toolchains"), ""))
        .filter_map(|dir| in_toolkit(&dir))
        .collect()
}

/// Installs the pinned toolkit unless it is there, and returns its nvcc. pip's progress goes to standard error.
pub fn install() -> Result<PathBuf> {
    let parent = data_dir()?.join("toolchains");
    let (destination, staging) = (parent.join(PINNED), parent.join(".partial"));
    let lock = fs::create_dir_all(&parent)
        .and_then(|()| File::create(parent.join(".lock")))
        .map_err(Error::io("write to", &parent))?;
    lock.lock().map_err(Error::io("lock", &parent))?;
    // No build looks here, so an interrupted install is invisible until this clears it.
    let _ = fs::remove_dir_all(&staging);
    if let Some(nvcc) = in_toolkit(&destination) {
        return Ok(nvcc);
    }
    let failed = |what: String| {
        Error::new(
            ErrorKind::Toolchain,
            what,
            "it needs Python 3 with pip, and access to a package index",
        )
    };
    let path = Env::default().path();
    let python = ["python3", "python"]
        .iter()
        .find_map(|name| which(name, &path))
        .ok_or_else(|| failed("no Python on PATH".into()))?;
    // The pip of a killed install may still be writing, so each attempt has a folder of its own.
    let attempt = staging.join(std::process::id().to_string());
    let mut pip = Command::new(python);
    pip.args([
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--only-binary=:all:",
        "--target",
    ])
    .arg(&attempt)
    .args(WHEELS);
    let status = process::run_visibly(
        pip.env("PIP_ROOT_USER_ACTION", "ignore")
            .env("PIP_USER", "0")
            .env("PIP_REQUIRE_VIRTUALENV", "0"),
    );
    let result = match status {
        Ok(status) if status.success() && in_toolkit(&attempt).is_some() => {
            let _ = fs::remove_dir_all(&destination);
            fs::rename(&attempt, &destination).map_err(Error::io("create", &destination))
        }
        Ok(status) => Err(failed(format!(
            "pip did not install nvcc {PINNED} ({status})"
        ))),
        Err(error) => Err(failed(format!("cannot run pip: {error}"))),
    };
    let _ = fs::remove_dir_all(&staging);
    result?;
    in_toolkit(&destination)
        .ok_or_else(|| failed(format!("no nvcc in `{}`", destination.display())))
}
