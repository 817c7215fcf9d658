//! Finds nvcc and other programs.

use crate::tool::install::installed;
use crate::{Error, ErrorKind, Result, base::scratch::children, config::env::Env};
use std::path::{Path, PathBuf};

/// An nvcc, and what led to it.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub path: PathBuf,
    pub via: String,
    /// The path as it was found, with its links.
    pub unresolved: PathBuf,
}

fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|m| {
        m.is_file() && std::os::unix::fs::PermissionsExt::mode(&m.permissions()) & 0o111 != 0
    });
    #[cfg(not(unix))]
    path.is_file()
}

/// The program `name`: a path, or a name in one of `dirs`.
pub(crate) fn which(name: &str, dirs: &[PathBuf]) -> Option<PathBuf> {
    let bare = Path::new(name).components().count() == 1;
    let places = if bare {
        dirs.iter().map(|dir| dir.join(name)).collect()
    } else {
        vec![PathBuf::from(name)]
    };
    let spellings = |path: PathBuf| {
        [
            cfg!(windows).then(|| path.with_extension("exe")),
            Some(path),
        ]
    };
    places
        .into_iter()
        .flat_map(spellings)
        .flatten()
        .find(|path| is_program(path))
        .and_then(|path| std::path::absolute(path).ok())
}

/// The nvcc of the toolkit in `root`, in the system's, conda's or pip's layout.
pub(crate) fn in_toolkit(root: &Path) -> Option<PathBuf> {
    let wheels = [root.join("nvidia"), root.into()]
        .into_iter()
        .flat_map(|dir| newest_first(&dir, "cu"));
    let bins: Vec<_> = [root.into(), root.join("Library")]
        .into_iter()
        .chain(wheels)
        .map(|dir| dir.join("bin"))
        .collect();
    which("nvcc", &bins)
}

/// The entries of `dir` that are `prefix` and a version, from the highest version down.
pub(crate) fn newest_first(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let version = |path: &Path| -> Option<Vec<u32>> {
        path.file_name()?
            .to_str()?
            .strip_prefix(prefix)?
            .split('.')
            .map(|part| part.parse().ok())
            .collect()
    };
    let mut found: Vec<_> = children(dir)
        .filter_map(|path| Some((version(&path)?, path)))
        .collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// One spelling for all the links to an nvcc. nvcc finds its tools from its own folder, so a link is kept where it
/// has a profile beside it, or stands for another program.
fn settle(path: PathBuf) -> PathBuf {
    let real = path
        .canonicalize()
        .ok()
        .filter(|real| real.file_stem() == path.file_stem());
    let in_place = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let settled = real
        .filter(|_| !path.with_file_name("nvcc.profile").exists())
        .or_else(in_place);
    settled
        .and_then(|settled| crate::base::roots::text(&settled).ok())
        .map_or(path, PathBuf::from)
}

/// Every nvcc, in order of precedence. A variable that is set and wrong is an error in its place.
pub(crate) fn all(env: &Env) -> impl Iterator<Item = Result<Found>> {
    let found = |path: PathBuf, via: &str| Found {
        path: settle(path.clone()),
        via: via.into(),
        unresolved: path,
    };
    let explicit = ["NVCC", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"]
        .into_iter()
        .filter_map(move |name| {
            let value = env.var(name)?;
            let (path, help) = match name {
                "NVCC" => (
                    which(&value, &env.path()),
                    "point it at the nvcc program, or unset it",
                ),
                _ => (
                    in_toolkit(Path::new(&value)),
                    "point it at the folder that holds bin/nvcc, or unset it",
                ),
            };
            let wrong = || {
                Error::new(
                    ErrorKind::Toolchain,
                    format!("{name} is `{value}`, but there is no nvcc there"),
                    help,
                )
            };
            Some(path.map(|path| found(path, name)).ok_or_else(wrong))
        });
    let in_environment = |name: &str| {
        let prefix = PathBuf::from(env.var(name)?);
        let pythons = newest_first(&prefix.join("lib"), "python")
            .into_iter()
            .chain([prefix.join("Lib")]);
        [prefix.clone()]
            .into_iter()
            .chain(pythons.map(|dir| dir.join("site-packages")))
            .find_map(|root| in_toolkit(&root))
    };
    let usual = || {
        let windows = newest_first(
            Path::new("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"),
            "v",
        );
        let fixed = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from);
        fixed
            .into_iter()
            .chain(newest_first(Path::new("/usr/local"), "cuda-"))
            .chain(windows)
            .filter_map(|root| in_toolkit(&root))
    };
    let searched = [
        "PATH",
        "CONDA_PREFIX",
        "VIRTUAL_ENV",
        "an installed toolchain",
        "a usual folder",
    ]
    .into_iter()
    .flat_map(move |via| {
        let paths: Vec<_> = match via {
            "PATH" => which("nvcc", &env.path()).into_iter().collect(),
            "CONDA_PREFIX" | "VIRTUAL_ENV" => in_environment(via).into_iter().collect(),
            "an installed toolchain" => installed(),
            _ => usual().collect(),
        };
        paths.into_iter().map(move |path| Ok(found(path, via)))
    });
    explicit.chain(searched)
}

/// The nvcc that a build uses.
pub(crate) fn nvcc(env: &Env) -> Result<Found> {
    all(env).next().unwrap_or_else(|| {
        Err(Error::new(
            ErrorKind::NoToolkit,
            "no CUDA toolkit: nvcc is not named by NVCC, CUDA_HOME, CUDA_PATH or CUDA_ROOT, and is not on PATH or in a usual folder",
            "run `cargo cukiln toolchain install` (it needs no root), or set CUDA_HOME. \
             CUKILN_PREBUILT uses a prebuilt bundle, and CUKILN_SKIP=1 only type-checks",
        ))
    })
}
