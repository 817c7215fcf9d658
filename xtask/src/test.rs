//! `test`.

use crate::Result;
use crate::shell::{self, cargo};
use std::{env, fs, path::PathBuf, process::Command};

/// A second toolkit, cuobjdump, the stub driver, a real user-mode driver, and sccache.
const PACKAGES: &str = "cuda-nvcc-impl=12.9.86 cuda-nvcc-tools=12.9.86 cuda-cudart-static cuda-cudart-dev cuda-cuobjdump \
                        cuda-driver-dev cuda-compat=12.9.1 sccache";

/// The folder of the conda-forge packages, which micromamba installs if it is here.
fn conda_packages() -> Result<PathBuf> {
    if let Some(dir) = env::var_os("CUKILN_TEST_CONDA") {
        return Ok(dir.into());
    }
    let dir = cukiln_build::tool::data_dir()?.join("dev/conda");
    let receipt = dir.join("cukiln-packages");
    if fs::read_to_string(&receipt).ok().as_deref() != Some(PACKAGES) {
        let _ = fs::remove_dir_all(&dir);
        shell::read(Command::new("micromamba").arg("--version"))
            .map_err(|_| "micromamba is not installed")?;
        eprintln!(
            "Installing the tests' conda-forge packages into {}.",
            dir.display()
        );
        let mut create = Command::new("micromamba");
        shell::run(
            create
                .args([
                    "create",
                    "-qy",
                    "--override-channels",
                    "-c",
                    "conda-forge",
                    "-p",
                ])
                .arg(&dir)
                .args(PACKAGES.split_whitespace()),
        )?;
        fs::write(receipt, PACKAGES)?;
    }
    Ok(dir)
}

pub fn run(arguments: &[&str]) -> Result {
    shell::toolchain()?;
    // The crates that the tests make are built offline.
    shell::run(&mut cargo("fetch --quiet"))?;
    let mut test = cargo("test --workspace --no-fail-fast");
    match conda_packages() {
        Ok(dir) => drop(test.env("CUKILN_TEST_CONDA", dir)),
        Err(why) => eprintln!("The tests that need conda-forge's packages will be ignored: {why}."),
    }
    shell::run(test.args(arguments))
}
