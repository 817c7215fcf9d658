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

/// The toolkits that `test` runs the short set on: the oldest and newest that can be installed, and a common one.
const SHORT_SET_TOOLKITS: [&str; 3] = ["12.0", "12.4", "13.5"];
/// Selects the short set.
const SHORT_SET: &str = "every_toolkit::";

/// How the names of the tests start that only `test --all` and `matrix` run. With them, CI would take twice its 20 minutes.
const SLOW: &[&str] = &[
    "bindings::the_second_toolkit",
    "bindings::names_depend",
    "cache::losing_any",
    "cache::bundles_are_identical",
    "conditions::awkward",
    "conditions::cargos_job_limit",
    "conditions::sixteen",
    "differential::",
    "doctor::doctor_names",
    "flags::a_distributions",
    "flags::device_code",
    "flags::the_",
    "freshness::settings",
    "freshness::unchanged",
    "guide::",
    "heavy::",
    "hidden_inputs::files_that",
    "hidden_inputs::positions",
    "hidden_inputs::search_paths",
    "judges::the_drivers",
    "launching::real_kernels",
    "libraries::cross",
    "libraries::extra",
    "libraries::nvccs",
    "libraries::relocatable",
    "linking::a_file",
    "linking::a_static",
    "linking::any_number",
    "linking::libraries_use",
    "linking::the_stub",
    "linking::what_a_flag",
    "loading::each_machine",
    "loading::gpu_check",
    "no_toolkit::a_package",
    "no_toolkit::one_interface",
    "no_toolkit::the_",
    "parsing::an_unused",
    "parsing::every_edit",
    "parsing::it_is",
    "per_arch::compressed",
    "per_arch::static",
    "pipeline::a_library",
    "pipeline::an_unknown",
    "pipeline::one_files",
    "properties::a_cached",
    "released::a_compressed",
    "shipping::archives",
    "staleness::a_header_that_appears",
    "staleness::a_prebuilt",
    "staleness::a_toolkit",
    "staleness::an_interface",
    "staleness::the_",
    "stand_in::",
    "switches::",
    "team::a_server",
    "toolchains::",
    "tuning::no_result",
    "versions::a_bundle_from",
    "versions::after_a_bump",
    "versions::an_installed",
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
    let is_quick = arguments.is_empty();
    let arguments = if arguments == ["--all"] {
        &[]
    } else {
        arguments
    };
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
    for start in SLOW.iter().filter(|_| is_quick) {
        eprintln!("test {start}… ... ignored, slow: `cargo xtask test --all` runs it");
        test.args(["--skip", start]);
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
    for name in SHORT_SET_TOOLKITS {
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
        let counts = suite.run(&toolkit, &[SHORT_SET])?;
        if counts.failed > 0 {
            failures.push(name);
        }
    }
    if !failures.is_empty() {
        return Err(format!("the short set failed on CUDA {}", failures.join(", ")).into());
    }
    Ok(())
}
