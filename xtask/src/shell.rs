//! What the tasks share: folders, commands and the default toolkit.

use crate::Result;
use cukiln_build::{ErrorKind, tool};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The root of the checkout.
pub fn root() -> PathBuf {
    // The variable, and not its value when this was compiled, in case checkouts share a target folder.
    let own = std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    own.parent().unwrap_or(Path::new(".")).into()
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The folder for what only this project's tasks install. No build looks for a toolkit there.
pub fn dev_dir() -> Result<PathBuf> {
    Ok(tool::data_dir()?.join("dev"))
}

/// A program that runs Cargo or is Cargo. It doesn't get the variables that describe this package, which would make
/// build scripts that read them run again.
pub fn outside_package(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Cargo in the checkout, with arguments separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = outside_package(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments.split_whitespace()).current_dir(root());
    cargo
}

fn failed(command: &Command, why: impl std::fmt::Display) -> String {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    format!("`{}` failed: {why}", words.join(" "))
}

/// Runs a command that shows its own output, and must succeed.
pub fn run(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| failed(command, error))?;
    if !status.success() {
        return Err(failed(command, status).into());
    }
    Ok(())
}

/// The standard output of a command that must succeed.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(command, error))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(failed(command, format!("{}\n{stderr}", output.status)).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Whether `program` is on PATH and runs.
pub fn has(program: &str) -> bool {
    read(Command::new(program).arg("--version")).is_ok()
}

/// The toolkit that builds use. If there is none, `toolchain install` chooses and installs one first.
pub fn toolchain() -> Result<tool::Description> {
    if tool::describe().is_err_and(|error| error.kind() == ErrorKind::NoToolkit) {
        eprintln!("There is no CUDA toolkit here, so running `cargo cukiln toolchain install`.");
        // With `--workspace` it is built as the tests build it, so they find its dependencies compiled.
        run(&mut cargo("build --workspace --bin cargo-cukiln"))?;
        run(Command::new(target().join("debug/cargo-cukiln")).args(["toolchain", "install"]))?;
    }
    let toolchain = tool::describe()?;
    match toolchain.problem {
        Some(problem) => Err(problem.into()),
        None => Ok(toolchain),
    }
}
