//! A copy of a crate as Cargo packs it.

use crate::base::process;
use crate::config::Package;
use crate::{Error, ErrorKind, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Copies the files that `cargo publish` would upload into the new folder `dir`.
pub(super) fn copy(package: &Package, dir: &Path) -> Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args([
            "package",
            "--list",
            "--allow-dirty",
            "--quiet",
            "--package",
            &package.name,
        ])
        .current_dir(&package.dir);
    let failed = |why: &dyn std::fmt::Display| {
        let cause = format!("Cargo can't list the crate's files: {why}");
        Error::new(ErrorKind::Config, cause, "make `cargo package --list` work")
    };
    let listed =
        process::run(&mut cargo, dir.parent().unwrap_or(dir)).map_err(|error| failed(&error))?;
    if !listed.status.success() {
        return Err(failed(&listed.stderr.trim()));
    }
    // The list also has files that Cargo would make.
    for name in listed
        .stdout
        .lines()
        .filter(|name| package.dir.join(name).is_file())
    {
        let copy = dir.join(name);
        fs::create_dir_all(copy.parent().unwrap_or(dir))
            .and_then(|()| fs::copy(package.dir.join(name), &copy))
            .map_err(Error::io("copy to", &copy))?;
    }
    Ok(())
}
