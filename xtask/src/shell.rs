//! What the tasks share: folders, commands and the toolchain.

use crate::Result;
use cukiln_build::{ErrorKind, tool};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The root of the checkout.
pub fn root() -> PathBuf {
    // The variable, and not its value when this was compiled, in case checkouts share a target folder.
    let own = std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    own.parent().unwrap_or(Path::new(".")).into()
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Cargo in the checkout, with arguments separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Those that describe this package would make build scripts that read them run again.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|s| name.to_string_lossy().starts_with(s))
    }) {
        cargo.env_remove(name);
    }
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
    if status.success() {
        Ok(())
    } else {
        Err(failed(command, status).into())
    }
}

/// The standard output of a command that must succeed.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(command, error))?;
    if !output.status.success() {
        return Err(failed(
            command,
            format!(
                "{}\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            ),
        )
        .into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The toolchain that builds use, after installing one if there is none.
pub fn toolchain() -> Result<tool::Description> {
    if tool::describe().is_err_and(|error| error.kind() == ErrorKind::NoToolkit) {
        eprintln!(
            "There is no CUDA toolkit here, so installing nvcc {}.\n{}",
            tool::PINNED,
            tool::LICENCE
        );
        tool::install()?;
    }
    let toolchain = tool::describe()?;
    toolchain
        .problem
        .clone()
        .map_or(Ok(toolchain), |problem| Err(problem.into()))
}
