//! Gets a toolkit's packages into a folder: NVIDIA's wheels through pip, or conda-forge's through a conda client.

use super::releases::Wanted;
use crate::base::process;
use crate::config::env::{self, Env};
use crate::nvcc::find::which;
use crate::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

/// NVIDIA's wheels have nvcc from this major version on.
const FIRST_WITH_WHEELS: u32 = 13;
/// conda-forge has nvcc from this major version on.
const FIRST_ON_CONDA_FORGE: u32 = 12;

/// Installs `wanted` into the new folder `dir`, showing the package manager's progress. `scratch` is for other files.
pub(super) fn fetch(wanted: &Wanted, dir: &Path, scratch: &Path) -> Result<()> {
    match wanted.major() {
        FIRST_WITH_WHEELS.. => with_pip(wanted, dir, scratch),
        FIRST_ON_CONDA_FORGE.. => with_conda(wanted, dir),
        _ => Err(Error::new(
            ErrorKind::Toolchain,
            format!("CUDA {wanted} is older than any that pip or conda-forge has an nvcc for"),
            "get it from your system's packages or NVIDIA's installer, or install CUDA 12 or later",
        )),
    }
}

fn run(name: &str, command: &mut Command, wanted: &Wanted, help: &str) -> Result<()> {
    let what = match process::run_visibly(command) {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("{name} did not install CUDA {wanted} ({status})"),
        Err(error) => format!("cannot run {name}: {error}"),
    };
    Err(Error::new(ErrorKind::Toolchain, what, help))
}

/// pip's arguments for nvcc, its back end, the runtime and the C++ headers.
fn wheels(wanted: &Wanted) -> Vec<String> {
    if let Some(release) = wanted.tested()
        && let Some(companions) = &release.companions
    {
        let nvcc = release.full();
        return vec![
            "--no-deps".into(),
            format!("nvidia-cuda-nvcc=={nvcc}"),
            format!("nvidia-cuda-crt=={nvcc}"),
            format!("nvidia-nvvm=={nvcc}"),
            format!("nvidia-cuda-runtime=={}", companions.runtime),
            format!("nvidia-cuda-cccl=={}", companions.cccl),
        ];
    }
    // The wheels of one release are numbered differently. NVIDIA's empty `cuda-toolkit` package says which belong together.
    let mut wheels = vec![format!("cuda-toolkit[nvcc,cccl]=={}.*", wanted.series())];
    if wanted.has_patch() {
        wheels.push(format!("nvidia-cuda-nvcc=={wanted}"));
    }
    wheels
}

/// The first Python on PATH that has pip. Each is tried, because Windows puts placeholders there that only fail.
fn python(scratch: &Path) -> Result<PathBuf> {
    let names = if cfg!(windows) {
        ["py", "python", "python3"]
    } else {
        ["python3", "python", "py"]
    };
    let path = Env::default().path();
    for name in names {
        for python in path.chunks(1).filter_map(|dir| which(name, dir)) {
            let mut pip = Command::new(&python);
            let asked = process::run(pip.args(["-m", "pip", "--version"]), scratch);
            if asked.is_ok_and(|finished| finished.status.success()) {
                return Ok(python);
            }
        }
    }
    Err(Error::new(
        ErrorKind::Toolchain,
        "no Python with pip is on PATH, and CUDA 13 and later come as Python wheels",
        "install Python 3 and pip (python3-pip on Debian and Fedora)",
    ))
}

fn with_pip(wanted: &Wanted, dir: &Path, scratch: &Path) -> Result<()> {
    let mut pip = Command::new(python(scratch)?);
    pip.args(["-m", "pip", "install", "--no-compile"])
        .args(["--disable-pip-version-check", "--only-binary=:all:"])
        .arg("--target")
        .arg(dir)
        .args(wheels(wanted))
        // These settings protect the user's Python, which `--target` leaves alone.
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .env("PIP_USER", "0")
        .env("PIP_REQUIRE_VIRTUALENV", "0");
    let help = "check that this version exists, and that pip reaches a package index";
    run("pip", &mut pip, wanted, help)
}

/// A conda client's arguments after `create`, but for the folder.
fn conda_arguments(wanted: &Wanted) -> String {
    let version = match wanted.tested() {
        Some(release) => release.full(),
        None => wanted.clone(),
    };
    format!(
        "--yes --override-channels --channel conda-forge cuda-nvcc-impl={version} cuda-cudart-static cuda-cccl"
    )
}

fn conda_client() -> Option<PathBuf> {
    let path = Env::default().path();
    // In a shell that they have set up, the clients are functions, and these variables name the programs.
    let variables = ["MAMBA_EXE", "CONDA_EXE"]
        .into_iter()
        .filter_map(env::setting);
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .map(String::from)
        .chain(variables)
        .find_map(|name| which(&name, &path))
}

fn with_conda(wanted: &Wanted, dir: &Path) -> Result<()> {
    let arguments = conda_arguments(wanted);
    let Some(client) = conda_client() else {
        return Err(Error::new(
            ErrorKind::Toolchain,
            format!(
                "CUDA {wanted} comes from conda-forge, and none of micromamba, mamba and conda is on PATH"
            ),
            format!(
                "install one and try again; or run this where there is one, and set CUDA_HOME to that folder:\n    \
                 micromamba create --prefix ./cuda-{wanted} {arguments}"
            ),
        ));
    };
    let mut create = Command::new(&client);
    create
        .args(["create", "--prefix"])
        .arg(dir)
        .args(arguments.split(' '))
        // The folder is about to move, so it has no place in conda's list of environments. mamba has no such setting.
        .env("CONDA_REGISTER_ENVS", "false");
    let name = client.file_stem().unwrap_or_default().to_string_lossy();
    let help = "check that conda-forge can be reached, and has this version";
    run(&name, &mut create, wanted, help)
}

/// Prepares the packages in `from` for being moved to `to`.
///
/// A conda client writes its folder's path into the files that ask for it. Of these packages only the pkg-config files
/// do: nvcc finds everything from its own place.
pub(super) fn relocate(from: &Path, to: &Path) -> Result<()> {
    let files = fs::read_dir(from.join("lib/pkgconfig"));
    for file in files.into_iter().flatten().flatten() {
        let path = file.path();
        let text = fs::read_to_string(&path).map_err(Error::io("read", &path))?;
        let moved = text.replace(&*from.to_string_lossy(), &to.to_string_lossy());
        // A file without the path may be a hard link into the client's cache, and is left alone.
        if moved != text {
            fs::write(&path, moved).map_err(Error::io("write", &path))?;
        }
    }
    Ok(())
}
