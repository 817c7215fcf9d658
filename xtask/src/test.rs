//! `test`.

use crate::Result;
use crate::shell::{self, cargo};
use crate::suite::{Suite, unfit_tests};
use crate::toolkits::Toolkit;
use cukiln_build::tool::{self, Description, System};
use cukiln_stamp::CudaVersion;
use std::{env, fs, path::PathBuf, process::Command};

/// A second toolkit, cuobjdump and nvdisasm, the stub driver, a real user-mode driver, sccache, clangd and an S3 server.
const PACKAGES: &str = "cuda-nvcc-impl=12.9.86 cuda-nvcc-tools=12.9.86 cuda-cudart-static cuda-cudart-dev cuda-cuobjdump \
                        cuda-driver-dev cuda-compat=12.9.1 sccache clang-tools=22 clang-22 rclone";

/// Selects the short set.
const SHORT_SET: &str = "every_toolkit::";

/// What `test` runs on toolkits other than the default one.
const OTHER_TOOLKITS: [(&str, &[&str]); 4] = [
    // The oldest that can be installed, and a common one.
    ("12.0", &[SHORT_SET]),
    ("12.4", &[SHORT_SET]),
    // It made the released fixtures, and only it can show that a rebuilt program still takes them for its own.
    ("13.0", &[SHORT_SET, "released::the_old_bundle"]),
    // The newest.
    ("13.5", &[SHORT_SET]),
];

/// The folder of the conda-forge packages, after installing them if need be. `None` if there is no micromamba to do it.
pub fn conda_packages() -> Result<Option<PathBuf>> {
    if let Some(dir) = env::var_os("CUKILN_TEST_CONDA") {
        return Ok(Some(dir.into()));
    }
    let dir = shell::dev_dir()?.join("conda");
    let receipt = dir.join("cukiln-packages");
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == PACKAGES) {
        return Ok(Some(dir));
    }
    if !shell::has("micromamba") {
        eprintln!("micromamba is not installed, so the tests that need conda-forge are ignored.");
        return Ok(None);
    }
    eprintln!(
        "Installing the tests' conda-forge packages into {}.",
        dir.display()
    );
    let _ = fs::remove_dir_all(&dir);
    shell::run(
        Command::new("micromamba")
            .args("create -qy --override-channels -c conda-forge -p".split(' '))
            .arg(&dir)
            .args(PACKAGES.split_whitespace()),
    )?;
    fs::write(receipt, PACKAGES)?;
    Ok(Some(dir))
}

/// Gets what any run of the tests needs: the default toolkit, and the crates, since the tests' projects build offline.
pub fn prepare() -> Result<Description> {
    let default = shell::toolchain()?;
    shell::run(&mut cargo("fetch --quiet"))?;
    Ok(default)
}

/// Runs tests on the default toolkit. Without `arguments` for Cargo, then runs the short set on a few others.
pub fn run(arguments: &[&str]) -> Result {
    let default = prepare()?;
    let conda = conda_packages()?;
    let mut test = cargo("test --workspace --no-fail-fast");
    if let Some(conda) = &conda {
        test.env("CUKILN_TEST_CONDA", conda);
    }
    test.args(arguments);
    if !arguments.contains(&"--") {
        test.arg("--");
    }
    for (name, need) in unfit_tests(&Toolkit::get(&default.release, &default)?) {
        eprintln!("test {name} ... ignored, needs {need}");
        test.args(["--skip", name]);
    }
    shell::run(&mut test)?;
    if arguments.is_empty() {
        short_sets(&Suite::build(conda.as_deref())?, &default)?;
    }
    Ok(())
}

fn short_sets(suite: &Suite, default: &Description) -> Result {
    // The tests bring their own driver and GPUs.
    let system = System::survey(None, Vec::new());
    let mut failures = Vec::new();
    for (name, tests) in OTHER_TOOLKITS {
        let version: CudaVersion = name.parse()?;
        if version == default.release.parse()? {
            continue;
        }
        eprintln!("\n== The short set on CUDA {name}");
        if let Some(choice) = tool::choose(&system, Some(&name.parse()?))
            && let Some(clash) = choice.clashes.first()
        {
            eprintln!("It is left out, because that release {clash}.");
            continue;
        }
        let toolkit = match Toolkit::get(name, default) {
            Err(_) if version.major == 12 && !shell::has("micromamba") => {
                eprintln!("It is left out, because micromamba is not installed.");
                continue;
            }
            toolkit => toolkit?,
        };
        let counts = suite.run(&toolkit, tests)?;
        if counts.failed > 0 {
            failures.push(name);
        }
    }
    if !failures.is_empty() {
        return Err(format!("the short set failed on CUDA {}", failures.join(", ")).into());
    }
    Ok(())
}
