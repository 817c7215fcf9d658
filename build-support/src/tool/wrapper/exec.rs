//! Runs a command so that each nvcc that it starts goes through the cache.
//!
//! Builds find nvcc on `PATH`, through variables, in fixed folders or in what CMake has remembered. Changing any of those
//! makes Cargo or CMake start over, and none reaches every build. So on Linux nothing that they see is changed: a small
//! preloaded library turns each process of nvcc's into one of `cukiln-nvcc`.

use super::journal::Totals;
use crate::base::process::{self, EXEC_VARIABLE};
use crate::base::scratch::Scratch;
use crate::config::env::{self, Env};
use crate::nvcc::Extra;
use crate::nvcc::find::{self, FOLDER_VARIABLES, WRAPPER, data_dir, which};
use crate::tool::install::Shelf;
use crate::tool::system::compile_c_library;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

const PRELOAD_SOURCE: &str = include_str!("preload.c");

/// Runs `program` with the terminal and the variables that we have.
pub fn exec(program: &OsStr, arguments: &[OsString]) -> Result<(ExitStatus, Totals)> {
    let scratch = Scratch::new([std::env::temp_dir()].into_iter().chain(data_dir()))?;
    let journal = scratch.path().join("journal");
    fs::write(&journal, "").map_err(Error::io("write", &journal))?;
    let wrapper = wrapper_program()?;
    let mut command = Command::new(program);
    command.args(arguments).env(EXEC_VARIABLE, &journal);
    reveal_toolkit(&mut command);
    if cfg!(target_os = "linux") {
        let mut libraries = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        libraries.push(":");
        libraries.push(preload_library(scratch.path())?);
        command
            .env("LD_PRELOAD", libraries)
            .env("CUKILN_EXEC_PROGRAM", wrapper);
    } else {
        command
            .env("CMAKE_CUDA_COMPILER_LAUNCHER", &wrapper)
            .env("NVCC", &wrapper);
    }
    let status = process::run_in_front(&mut command).map_err(|error| {
        let cause = format!("cannot run `{}`: {error}", program.display());
        Error::new(ErrorKind::Io, cause, "check the command after `--`")
    })?;
    let lines = fs::read(&journal).unwrap_or_default();
    let mut totals = Totals::read(&String::from_utf8_lossy(&lines));
    if !status.success() {
        totals.notes.extend(note_on_missing_extras());
    }
    Ok((status, totals))
}

/// We can't see why another tool's build has failed, but with our own toolkit this is often why.
fn note_on_missing_extras() -> Option<String> {
    let nvcc = find::nvcc(&Env::default()).ok()?;
    let missing = Shelf::for_builds().ok()?.missing_extras(&nvcc.path)?;
    let remedy = Extra::remedy(&missing);
    (!missing.is_empty()).then(|| {
        format!("this toolkit lacks some parts. If the build misses any of them, {remedy}")
    })
}

/// The `cukiln-nvcc` that was installed with this program.
pub(super) fn wrapper_program() -> Result<PathBuf> {
    let own = std::env::current_exe().unwrap_or_default();
    let mut places = Vec::from_iter(own.parent().map(PathBuf::from));
    places.extend(Env::default().path());
    which(WRAPPER, &places).ok_or_else(|| {
        let cause = format!(
            "there is no {WRAPPER} beside `{}`, or on PATH",
            own.display()
        );
        Error::new(
            ErrorKind::Toolchain,
            cause,
            "install both programs of the package cargo-cukiln",
        )
    })
}

/// Lets builds find our toolkit where they would otherwise find none.
fn reveal_toolkit(command: &mut Command) {
    let env = Env::default();
    let Ok(nvcc) = find::nvcc(&env) else {
        return;
    };
    let mut path = env.path();
    if which("nvcc", &path).is_none() {
        path.extend(nvcc.path.parent().map(PathBuf::from));
        command.envs(std::env::join_paths(path).map(|path| ("PATH", path)));
    }
    if let Some(root) = nvcc
        .path
        .ancestors()
        .nth(2)
        .filter(|_| nvcc.is_installed_by_us())
    {
        let unset = FOLDER_VARIABLES
            .iter()
            .filter(|name| env::setting(name).is_none());
        command.envs(unset.map(|name| (name, root)));
    }
}

/// Compiles the library, unless that has been done. It is kept, because a server that the command starts may go on to
/// start programs. Where it can't be, it lies in `scratch`.
fn preload_library(scratch: &Path) -> Result<PathBuf> {
    let name = format!(
        "exec-{}-{}.so",
        std::env::consts::ARCH,
        Digest::of(PRELOAD_SOURCE).short()
    );
    // These separate the libraries in LD_PRELOAD.
    let can_be_named = |path: &PathBuf| !path.to_string_lossy().contains([' ', ':']);
    let kept = data_dir()
        .ok()
        .map(|dir| dir.join(&name))
        .filter(can_be_named);
    if let Some(library) = kept.as_ref().filter(|library| library.is_file()) {
        return Ok(library.clone());
    }
    let library = scratch.join(name);
    let bytes = compile_c_library(PRELOAD_SOURCE, &[], scratch)?;
    fs::write(&library, &bytes).map_err(Error::io("write", &library))?;
    let kept = kept.filter(|path| crate::base::publish::publish(path, &[&bytes]).is_ok());
    kept.or(Some(library).filter(can_be_named)).ok_or_else(|| {
        let cause = "a preloaded library can't lie in a folder with a space or a colon";
        Error::new(ErrorKind::Io, cause, "set TMPDIR to one without")
    })
}
