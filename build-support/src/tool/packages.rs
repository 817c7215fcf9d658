//! Gets a toolkit's packages into a folder: NVIDIA's wheels through pip, or conda-forge's through a conda client.

use super::releases::Wanted;
use crate::base::process;
use crate::config::env::{self, Env};
use crate::nvcc::Extra;
use crate::nvcc::find::which;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::join;
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

/// NVIDIA's wheels have nvcc from this major version on.
const FIRST_WITH_WHEELS: u32 = 13;
/// conda-forge has nvcc from this major version on.
const FIRST_ON_CONDA_FORGE: u32 = 12;

/// Installs `wanted` into the new folder `dir`, showing the package manager's progress. `scratch` is for other files.
pub(super) fn fetch(wanted: &Wanted, dir: &Path, scratch: &Path) -> Result<()> {
    match wanted.major() {
        FIRST_WITH_WHEELS.. => with_pip(wanted, wheels(wanted), dir, scratch),
        FIRST_ON_CONDA_FORGE.. => with_conda(wanted, &conda_packages(wanted), dir),
        _ => Err(Error::new(
            ErrorKind::Toolchain,
            format!("CUDA {wanted} is older than any that pip or conda-forge has an nvcc for"),
            "get it from your system's packages or NVIDIA's installer, or install CUDA 12 or later",
        )),
    }
}

/// The same for the `extras` of the toolkit of this full `version`.
pub(super) fn fetch_extras(
    version: &Wanted,
    extras: &[Extra],
    dir: &Path,
    scratch: &Path,
) -> Result<()> {
    if !comes_as_wheels(version) {
        let packages = join(extras.iter().map(|extra| extra.conda_package), " ");
        return with_conda(
            version,
            &format!("cuda-version={} {packages}", version.series()),
            dir,
        );
    }
    let companions = version
        .tested()
        .and_then(|release| release.companions.as_ref());
    let toolkit = companions.map_or(format!("{}.*", version.series()), |companions| {
        companions.toolkit.into()
    });
    let mut names = Vec::new();
    let mut wheels = Vec::new();
    for Extra { name, .. } in extras.iter().filter(|extra| **extra != Extra::STUB) {
        // The first wheels of these two are of a later release. They read the code of earlier ones.
        if ["nvdisasm", "cuobjdump"].contains(name)
            && ["13.0", "13.1"].contains(&&*version.series().to_string())
        {
            wheels.push(format!("nvidia-cuda-{name}==13.2.86"));
        } else {
            names.push(name);
        }
    }
    wheels.extend(
        (!names.is_empty()).then(|| format!("cuda-toolkit[{}]=={toolkit}", join(&names, ","))),
    );
    if wheels.is_empty() {
        return fs::create_dir_all(dir).map_err(Error::io("create", dir));
    }
    with_pip(version, wheels, dir, scratch)
}

pub(super) fn comes_as_wheels(version: &Wanted) -> bool {
    version.major() >= FIRST_WITH_WHEELS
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

fn with_pip(wanted: &Wanted, wheels: Vec<String>, dir: &Path, scratch: &Path) -> Result<()> {
    let mut pip = Command::new(python(scratch)?);
    pip.args(["-m", "pip", "install", "--no-compile"])
        .args(["--disable-pip-version-check", "--only-binary=:all:"])
        .arg("--target")
        .arg(dir)
        .args(wheels)
        // These settings protect the user's Python, which `--target` leaves alone.
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .env("PIP_USER", "0")
        .env("PIP_REQUIRE_VIRTUALENV", "0");
    let help = "check that this version exists, and that pip reaches a package index";
    run("pip", &mut pip, wanted, help)
}

/// A conda client's arguments for nvcc, the runtime and the C++ headers.
fn conda_packages(wanted: &Wanted) -> String {
    let version = match wanted.tested() {
        Some(release) => release.full(),
        None => wanted.clone(),
    };
    format!("cuda-nvcc-impl={version} cuda-cudart-static cuda-cccl")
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

fn with_conda(wanted: &Wanted, packages: &str, dir: &Path) -> Result<()> {
    let arguments = format!("--yes --override-channels --channel conda-forge {packages}");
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
