//! Finds the nvcc that `cukiln-nvcc` stands for, and hands a command over to it.

use crate::base::process::EXEC_VARIABLE;
use crate::config::env::Env;
use crate::nvcc::find::{self, behind_our_wrapper, which};
use crate::{Error, ErrorKind, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The programs that outer runs of `cukiln-nvcc` took for nvcc. One may be a script that calls us again.
const TRIED_VARIABLE: &str = "CUKILN_NVCC_TRIED";
/// The endings of nvcc's inputs. On some file systems those look like programs.
const INPUT_ENDINGS: [&str; 15] = [
    "cu", "cuh", "c", "cc", "cpp", "cxx", "o", "obj", "a", "lib", "so", "ptx", "cubin", "fatbin",
    "ii",
];

pub(super) struct RealNvcc {
    pub path: PathBuf,
    /// Whether an outer run of ours has seen this command already.
    pub is_nested: bool,
    tried: Vec<PathBuf>,
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_stem().is_some_and(|stem| stem == name)
}

/// The compiler that a launcher's first argument names.
fn launched(argument: &OsString, path: &[PathBuf]) -> Option<PathBuf> {
    let name = argument.to_str().filter(|name| !name.starts_with('-'))?;
    let ending = Path::new(name).extension().unwrap_or_default();
    which(name, path).filter(|_| INPUT_ENDINGS.iter().all(|input| ending != *input))
}

impl RealNvcc {
    /// Also gives the arguments that are meant for it.
    pub fn find(arguments: Vec<OsString>) -> Result<(Self, Vec<OsString>)> {
        let env = Env::default();
        let path = env.path();
        let mut arguments = arguments.into_iter().peekable();
        let mut was_called_nvcc =
            is_named(Path::new(&arguments.next().unwrap_or_default()), "nvcc");
        let mut tried = env.folders(TRIED_VARIABLE);
        let is_nested = !tried.is_empty();
        tried.extend(std::env::current_exe());
        let is_new = |nvcc: &PathBuf| !tried.contains(&nvcc.canonicalize().unwrap_or_default());

        // A build may have several launchers, and name one of our links as its compiler.
        let mut given = None;
        while given.is_none()
            && let Some(program) = arguments.peek().and_then(|first| launched(first, &path))
        {
            arguments.next();
            was_called_nvcc |= is_named(&program, "nvcc");
            given = behind_our_wrapper(program).filter(is_new);
        }
        // Whoever ran `nvcc` would have got the next one on PATH, whatever any variable says.
        let on_path = || find::all_on_path(&path).find(is_new);
        let as_for_builds = || {
            find::all(&env)
                .flatten()
                .map(|found| found.unresolved)
                .find(is_new)
        };
        let found = given
            .or_else(|| on_path().filter(|_| was_called_nvcc))
            .or_else(as_for_builds)
            .or_else(on_path);
        let Some(path) = found else {
            let cause = "no CUDA toolkit: there is no nvcc for cukiln-nvcc to stand for";
            let help =
                "run `cargo cukiln toolchain install`, put the real nvcc on PATH, or set CUDA_HOME";
            return Err(Error::new(ErrorKind::NoToolkit, cause, help));
        };
        Ok((
            Self {
                path,
                is_nested,
                tried,
            },
            arguments.collect(),
        ))
    }

    /// Keeps whatever we start from coming back to us for good.
    ///
    /// # Safety
    /// There must be no other thread.
    pub unsafe fn guard_against_circles(&self) {
        let tried = self.tried.iter().cloned().chain(self.path.canonicalize());
        // SAFETY: as the caller promises.
        unsafe {
            std::env::remove_var(EXEC_VARIABLE);
            if let Ok(list) = std::env::join_paths(tried) {
                std::env::set_var(TRIED_VARIABLE, list);
            }
        }
    }

    /// Lets nvcc do the work. Where the system can, this process becomes nvcc.
    pub fn take_over(&self, arguments: &[OsString]) -> Result<ExitCode> {
        let mut nvcc = Command::new(&self.path);
        nvcc.args(arguments);
        #[cfg(unix)]
        let ended = Err(std::os::unix::process::CommandExt::exec(&mut nvcc));
        #[cfg(not(unix))]
        let ended = nvcc
            .status()
            .map(|status| std::process::exit(status.code().unwrap_or(1)));
        ended.map_err(Error::io("run", &self.path))
    }
}
