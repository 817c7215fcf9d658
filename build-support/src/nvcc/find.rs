//! Finds nvcc and other programs.

use crate::base::{roots, words};
use crate::config::env::{self, Env};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The variables that name a toolkit's folder, in order of precedence.
pub(crate) const FOLDER_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];

/// Our own program that stands for nvcc.
pub(crate) const WRAPPER: &str = "cukiln-nvcc";
/// In a folder that `toolchain link` has made, the link to the real nvcc. It lies beside the script.
pub(crate) const REAL_NVCC: &str = "cukiln-real-nvcc";

/// An nvcc, and what led to it.
#[derive(Clone, Debug)]
pub(crate) struct FoundNvcc {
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

/// Whether a program only passes its work on, to one that `PATH` may decide.
pub(crate) fn is_wrapper(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    let real = path.canonicalize().unwrap_or_default();
    let name = real.file_stem().unwrap_or_default();
    read.is_ok() && start == *b"#!"
        || ["ccache", "sccache", "distcc", "icecc"]
            .iter()
            .any(|known| name == *known)
}

/// The program `name`: a path, or a name in one of `dirs`.
pub(crate) fn which(name: &str, dirs: &[PathBuf]) -> Option<PathBuf> {
    let is_bare = Path::new(name).components().count() == 1;
    let places = if is_bare {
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
    let found = places
        .into_iter()
        .flat_map(spellings)
        .flatten()
        .find(|path| is_program(path))?;
    std::path::absolute(found).ok()
}

/// `program`, unless it leads to [`WRAPPER`]. It then gives the nvcc behind that, if it names one.
pub(crate) fn behind_our_wrapper(program: PathBuf) -> Option<PathBuf> {
    let real = program.canonicalize().unwrap_or_default();
    if real.file_stem().is_some_and(|name| name == WRAPPER) {
        return None;
    }
    let is_nvcc = real.file_name().is_some_and(|name| name == "nvcc");
    let behind = real
        .with_file_name(REAL_NVCC)
        .read_link()
        .ok()
        .filter(|_| is_nvcc);
    Some(behind.unwrap_or(program))
}

/// Each nvcc in the folders of `path`.
pub(crate) fn all_on_path(path: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    path.chunks(1)
        .filter_map(|dir| which("nvcc", dir))
        .filter_map(behind_our_wrapper)
}

/// The nvcc of the toolkit in `root`, in the system's, conda's or pip's layout.
pub(crate) fn in_toolkit(root: &Path) -> Option<PathBuf> {
    let mut dirs = vec![root.to_owned(), root.join("Library")];
    dirs.extend(newest_first(&root.join("nvidia"), "cu"));
    dirs.extend(newest_first(root, "cu"));
    let bins: Vec<_> = dirs.iter().map(|dir| dir.join("bin")).collect();
    which("nvcc", &bins)
}

/// The entries of `dir` that are `prefix` and a version, from the highest version down.
pub(crate) fn newest_first(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let version = |path: &Path| -> Option<Vec<u32>> {
        let version = path.file_name()?.to_str()?.strip_prefix(prefix)?;
        version.split('.').map(|part| part.parse().ok()).collect()
    };
    let mut found = children(dir);
    found.retain(|path| version(path).is_some());
    found.sort_by_key(|path| std::cmp::Reverse(version(path)));
    found
}

/// cukiln's folder among the user's data.
pub fn data_dir() -> Result<PathBuf> {
    let cause = "there is no home folder to install into";
    env::user_dir("XDG_DATA_HOME", ".local/share")
        .ok_or_else(|| Error::new(ErrorKind::Io, cause, "set HOME or XDG_DATA_HOME"))
}

/// The nvcc of each toolkit that `cargo cukiln toolchain install` has put there, newest first.
pub(crate) fn installed() -> Vec<PathBuf> {
    let dirs = data_dir()
        .map(|dir| newest_first(&dir.join("toolchains"), ""))
        .unwrap_or_default();
    dirs.iter().filter_map(|dir| in_toolkit(dir)).collect()
}

impl FoundNvcc {
    /// Whether only cukiln would have found it.
    pub fn is_installed_by_us(&self) -> bool {
        self.via == ToolkitPlace::Installed.name()
    }

    /// nvcc finds its tools from its own folder. So a link to it is kept where it has a profile
    /// beside it, or stands for another program. Otherwise all links come to one spelling.
    fn new(unresolved: PathBuf, via: &str) -> Self {
        let has_profile = unresolved.with_file_name("nvcc.profile").exists();
        let real = unresolved
            .canonicalize()
            .ok()
            .filter(|real| real.file_stem() == unresolved.file_stem() && !has_profile);
        let in_place = || {
            Some(
                unresolved
                    .parent()?
                    .canonicalize()
                    .ok()?
                    .join(unresolved.file_name()?),
            )
        };
        let path = real
            .or_else(in_place)
            .and_then(|path| roots::text(&path).ok());
        Self {
            path: path.map_or_else(|| unresolved.clone(), PathBuf::from),
            via: via.into(),
            unresolved,
        }
    }
}

/// Adds the paths at which a toolkit would appear, for a build that has gone on without one.
pub(crate) fn watch_for_toolkit(
    env: &Env,
    missing: &mut BTreeSet<PathBuf>,
    folders: &mut BTreeSet<PathBuf>,
) {
    let usual = ["/usr/local/cuda/bin", "/opt/cuda/bin"].map(PathBuf::from);
    let dirs = env
        .path()
        .into_iter()
        .chain(usual)
        .filter(|dir| dir.is_absolute());
    missing.extend(dirs.map(|dir| dir.join("nvcc")));
    if let Ok(installed) = data_dir().map(|dir| dir.join("toolchains")) {
        if installed.exists() {
            folders.insert(installed)
        } else {
            missing.insert(installed)
        };
    }
}

/// A place to look for nvcc.
#[derive(Clone, Copy)]
enum ToolkitPlace {
    /// `NVCC`.
    Program,
    /// A variable that names a toolkit's folder.
    Folder(&'static str),
    /// CMake's `CUDACXX`.
    Cmake,
    Path,
    /// A variable that names a conda or Python environment.
    Environment(&'static str),
    Installed,
    Usual,
}

/// In order of precedence.
const PLACES: [ToolkitPlace; 10] = [
    ToolkitPlace::Program,
    ToolkitPlace::Folder(FOLDER_VARIABLES[0]),
    ToolkitPlace::Folder(FOLDER_VARIABLES[1]),
    ToolkitPlace::Folder(FOLDER_VARIABLES[2]),
    ToolkitPlace::Cmake,
    ToolkitPlace::Path,
    ToolkitPlace::Environment("CONDA_PREFIX"),
    ToolkitPlace::Environment("VIRTUAL_ENV"),
    ToolkitPlace::Installed,
    ToolkitPlace::Usual,
];

impl ToolkitPlace {
    fn name(self) -> &'static str {
        match self {
            Self::Program => "NVCC",
            Self::Folder(variable) | Self::Environment(variable) => variable,
            Self::Cmake => "CUDACXX",
            Self::Path => "PATH",
            Self::Installed => "an installed toolchain",
            Self::Usual => "a usual folder",
        }
    }

    /// The programs that are here. A variable that is set and wrong is an error.
    fn search(self, env: &Env) -> Result<Vec<PathBuf>> {
        let value = match self {
            Self::Path => {
                env.depend_on("PATH");
                return Ok(Vec::from_iter(all_on_path(&env.path()).next()));
            }
            Self::Installed => return Ok(installed()),
            Self::Usual => return Ok(in_usual_folders()),
            _ => env.var(self.name()),
        };
        let Some(value) = value else {
            return Ok(Vec::new());
        };
        let wrong = |help: &str| {
            let cause = format!("{} is `{value}`, but there is no nvcc there", self.name());
            Error::new(ErrorKind::Toolchain, cause, help)
        };
        let found = match self {
            Self::Program => Some(
                program(&value, env)
                    .ok_or_else(|| wrong("point it at the nvcc program, or unset it"))?,
            ),
            Self::Folder(_) => match in_toolkit(Path::new(&value)) {
                // Nix and Spack have the runtime in a package of its own, and nvcc on PATH.
                None if has_runtime(Path::new(&value)) => None,
                None => {
                    return Err(wrong(
                        "point it at the folder that holds bin/nvcc, or unset it",
                    ));
                }
                found => found,
            },
            Self::Cmake => cmakes_nvcc(&value, env),
            _ => in_environment(Path::new(&value)),
        };
        Ok(Vec::from_iter(found.and_then(behind_our_wrapper)))
    }
}

fn program(name: &str, env: &Env) -> Option<PathBuf> {
    if !Path::new(name).is_absolute() {
        env.depend_on("PATH");
    }
    which(name, &env.path())
}

/// CMake also lets the variable name clang, and hold arguments after the program.
fn cmakes_nvcc(value: &str, env: &Env) -> Option<PathBuf> {
    let path = program(value, env).or_else(|| program(words::split(value).first()?, env))?;
    path.file_name()?
        .to_string_lossy()
        .contains("nvcc")
        .then_some(path)
}

/// A note, if `CUDACXX` is set but `found` is not all that it says.
pub(crate) fn note_on_cmake_variable(found: &FoundNvcc, env: &Env) -> Option<String> {
    let is_outranked = PLACES[..4].iter().any(|place| place.name() == found.via);
    let (Some(value), false) = (env.var("CUDACXX"), is_outranked) else {
        return None;
    };
    if found.via != ToolkitPlace::Cmake.name() {
        return Some(format!(
            "CUDACXX is not used, because `{value}` is not an nvcc that can be found"
        ));
    }
    let has_arguments = program(&value, env).is_none();
    has_arguments
        .then(|| "the arguments in CUDACXX are not used: put them in NVCC_PREPEND_FLAGS".into())
}

fn has_runtime(root: &Path) -> bool {
    let is_runtime = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("libcudart"))
    };
    root.join("include/cuda_runtime.h").is_file()
        || ["lib64", "lib"]
            .iter()
            .any(|lib| children(&root.join(lib)).iter().any(is_runtime))
}

fn in_environment(prefix: &Path) -> Option<PathBuf> {
    let mut pythons = newest_first(&prefix.join("lib"), "python");
    pythons.push(prefix.join("Lib"));
    in_toolkit(prefix).or_else(|| {
        pythons
            .iter()
            .find_map(|dir| in_toolkit(&dir.join("site-packages")))
    })
}

fn in_usual_folders() -> Vec<PathBuf> {
    let mut roots = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"]
        .map(PathBuf::from)
        .to_vec();
    roots.extend(newest_first(Path::new("/usr/local"), "cuda-"));
    roots.extend(newest_first(
        Path::new("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"),
        "v",
    ));
    roots.iter().filter_map(|root| in_toolkit(root)).collect()
}

/// Every nvcc, in order of precedence. It looks no further than the caller reads, so a variable
/// that can't matter doesn't become an input of the build.
pub(crate) fn all(env: &Env) -> impl Iterator<Item = Result<FoundNvcc>> {
    PLACES
        .into_iter()
        .flat_map(|place| match place.search(env) {
            Ok(paths) => paths
                .into_iter()
                .map(|path| Ok(FoundNvcc::new(path, place.name())))
                .collect(),
            Err(error) => vec![Err(error)],
        })
}

/// The nvcc that a build uses.
pub(crate) fn nvcc(env: &Env) -> Result<FoundNvcc> {
    all(env).next().unwrap_or_else(|| {
        let cause = "no CUDA toolkit: nvcc is not named by NVCC, CUDA_HOME, CUDA_PATH, CUDA_ROOT or CUDACXX, \
                     and is not on PATH or in a usual folder";
        let help = "run `cargo cukiln toolchain install` (it needs no root), or set CUDA_HOME. \
                    CUKILN_PREBUILT uses a prebuilt bundle, and CUKILN_SKIP=1 only type-checks";
        Err(Error::new(ErrorKind::NoToolkit, cause, help))
    })
}

/// Where CUDA's libraries are when they are packaged apart from nvcc, as by Nix and Spack.
pub(crate) fn other_library_dirs(env: &Env) -> Vec<PathBuf> {
    let mut dirs = env.folders("LIBRARY_PATH");
    for flag in words::split(&env.var("NIX_LDFLAGS").unwrap_or_default()) {
        dirs.extend(flag.strip_prefix("-L").map(PathBuf::from));
    }
    for root in FOLDER_VARIABLES
        .iter()
        .filter_map(|name| env.var(name))
        .map(PathBuf::from)
    {
        // A whole toolkit that is not the one in use has another release's libraries.
        if in_toolkit(&root).is_none() {
            dirs.extend([root.join("lib64"), root.join("lib")]);
        }
    }
    dirs.retain(|dir| dir.is_absolute());
    dirs
}
