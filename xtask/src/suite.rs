//! The end-to-end tests as one program, which is compiled once and then run on any toolkit.
//!
//! It is run directly and not through Cargo, so that a change of `NVCC` or `PATH` compiles nothing.

use crate::toolkits::{Host, Toolkit};
use crate::{Result, shell};
use cukiln_stamp::CudaVersion;
use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What a test needs that not every toolkit of the matrix has.
pub enum Need {
    /// This release or a later one.
    Cuda(u32, u32),
    /// gcc as the host compiler, chosen by nvcc and not by a variable.
    DefaultGcc,
    /// The same, in the folder that it was built for.
    SystemGcc,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(major, minor) => write!(f, "CUDA {major}.{minor}"),
            Self::DefaultGcc => f.write_str("gcc as nvcc's own choice"),
            Self::SystemGcc => f.write_str("the system's gcc"),
        }
    }
}

/// The tests that can't run everywhere. Where the need isn't met they are left out, and counted as ignored.
const NEEDS: &[(&str, Need)] = &[
    // Family archs, such as sm_100f.
    (
        "loading::each_machine_gets_the_most_specific_image_or_a_refusal",
        Need::Cuda(12, 9),
    ),
    (
        "toolchains::the_conda_layout_builds_and_nvidias_tools_accept_every_stamped_file",
        Need::Cuda(12, 9),
    ),
    // sm_120 and sm_121, and sm_110 as a name for sm_101.
    (
        "porting::a_suffix_is_kept_in_its_family_and_its_loss_is_said",
        Need::Cuda(12, 9),
    ),
    // `--Ofast-compile`.
    (
        "switches::fast_code_is_keyed_stamped_and_flagged_in_a_release_build",
        Need::Cuda(12, 9),
    ),
    (
        "switches::a_compile_that_fails_without_the_optimiser_names_the_variable",
        Need::Cuda(12, 9),
    ),
    (
        "no_toolkit::a_package_says_which_builds_it_cannot_serve_and_its_parent_can_be_checked",
        Need::Cuda(12, 9),
    ),
    (
        "heavy::fast_mode_says_when_it_has_cost_time",
        Need::Cuda(12, 9),
    ),
    // Thrust with the arch in its namespace.
    (
        "bindings::names_depend_on_neither_the_arch_nor_a_position",
        Need::Cuda(12, 4),
    ),
    // A front end that doesn't crash on one of the random types, as plain nvcc 12.0 does.
    (
        "layouts::rust_lays_out_random_types_as_cpp_does",
        Need::Cuda(12, 4),
    ),
    // Warnings that mark a place in their line.
    (
        "porting::a_warning_follows_its_token_when_a_line_is_split",
        Need::Cuda(12, 4),
    ),
    // C++20.
    (
        "only::a_source_that_needs_its_bodies_is_compiled_whole",
        Need::Cuda(12, 0),
    ),
    // The first release's crate has an entry with that `min_toolkit`.
    (
        "released::the_interface_files_serve_declarations_and_a_real_build",
        Need::Cuda(12, 0),
    ),
    (
        "released::the_old_bundle_is_exactly_the_rebuilt_programs_unless_the_toolchain_differs",
        Need::Cuda(12, 0),
    ),
    (
        "released::the_rebuilt_program_opens_the_old_bundle_with_the_same_interface",
        Need::Cuda(12, 0),
    ),
    // A toolkit that takes the system's cross compiler.
    (
        "libraries::cross_compiling_follows_the_target_and_the_loader_refuses_the_result",
        Need::Cuda(12, 0),
    ),
    // sm_90a.
    (
        "authoring::clangd_finds_no_false_errors_in_the_example_kernels_and_finds_a_real_one",
        Need::Cuda(12, 0),
    ),
    (
        "config::any_spelling_gives_the_clean_result",
        Need::Cuda(12, 0),
    ),
    (
        "loading::gpu_check_passes_nothing_that_it_did_not_see",
        Need::Cuda(12, 0),
    ),
    (
        "guide::every_step_gives_the_output_that_is_shown",
        Need::Cuda(12, 0),
    ),
    (
        "per_arch::a_table_for_some_archs_is_named_unless_it_has_its_own",
        Need::Cuda(12, 0),
    ),
    (
        "per_arch::archs_can_be_said_as_real_crates_need",
        Need::Cuda(12, 0),
    ),
    (
        "stand_in::the_same_script_gives_the_same_files_and_sees_headers",
        Need::Cuda(12, 0),
    ),
    // A toolkit that is a major version ahead of conda-forge's 12.9 and of its driver.
    (
        "loading::the_drivers_version_limits_ptx_more_than_cubins",
        Need::Cuda(13, 0),
    ),
    (
        "loading::no_driver_the_real_stub_and_the_real_driver_without_a_device_differ",
        Need::Cuda(13, 0),
    ),
    (
        "versions::a_bundle_from_another_toolkit_is_refused_unless_that_is_waived",
        Need::Cuda(13, 0),
    ),
    (
        "per_arch::static_libraries_of_two_cuda_majors_do_not_link_together",
        Need::Cuda(13, 0),
    ),
    (
        "shipping::bundles_of_two_majors_stand_side_by_side_and_fill_in_for_a_toolkit",
        Need::Cuda(13, 0),
    ),
    // A gcc that has been moved prefers its own programs to those in COMPILER_PATH.
    (
        "toolchains::a_changed_program_compiles_and_switching_back_is_a_hit",
        Need::SystemGcc,
    ),
    // These change gcc, or choose a compiler in a way that NVCC_CCBIN outranks.
    (
        "flags::the_compiler_variables_bring_their_arguments_to_their_own_language",
        Need::DefaultGcc,
    ),
    (
        "staleness::the_compiler_behind_ccache_is_the_one_that_counts",
        Need::SystemGcc,
    ),
    // clang 14 lacks SOURCE_DATE_EPOCH, `#pragma GCC target` and `std::source_location`.
    (
        "hidden_inputs::time_macros_even_when_pasted_together",
        Need::DefaultGcc,
    ),
    (
        "staleness::a_header_that_only_the_compiler_reaches_is_an_input",
        Need::DefaultGcc,
    ),
    (
        "staleness::a_plain_sources_layout_is_part_of_its_key",
        Need::DefaultGcc,
    ),
    // gcc's own runtimes for OpenMP, coverage and sanitizers, as shared libraries that are installed.
    (
        "linking::what_a_flag_needs_at_the_link_gets_there",
        Need::SystemGcc,
    ),
    // These change gcc, or choose a compiler in a way that NVCC_CCBIN outranks.
    (
        "toolchains::a_setting_that_is_wrong_is_an_error",
        Need::DefaultGcc,
    ),
    (
        "toolchains::a_host_compiler_that_is_too_new",
        Need::DefaultGcc,
    ),
    (
        "libraries::cross_compiling_follows_the_target_and_the_loader_refuses_the_result",
        Need::DefaultGcc,
    ),
];

/// The tests that can't run on `toolkit`, each with what it lacks.
pub fn unfit_tests(toolkit: &Toolkit) -> Vec<&'static (&'static str, Need)> {
    let is_met = |need: &Need| match *need {
        Need::Cuda(major, minor) => toolkit.version >= CudaVersion::new(major, minor),
        Need::DefaultGcc => toolkit.host != Host::Clang,
        Need::SystemGcc => toolkit.host == Host::Gcc,
    };
    NEEDS.iter().filter(|(_, need)| !is_met(need)).collect()
}

/// How a run went.
#[derive(Debug, PartialEq)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub ignored: usize,
}

impl Counts {
    /// Reads the test harness's last line.
    fn parse(line: &str) -> Option<Self> {
        let counts = line.strip_prefix("test result: ")?;
        let count = |label: &str| {
            let (before, _) = counts.split_once(label)?;
            before.rsplit(' ').next()?.parse().ok()
        };
        Some(Self {
            passed: count(" passed;")?,
            failed: count(" failed;")?,
            ignored: count(" ignored;")?,
        })
    }
}

/// The compiled tests.
pub struct Suite {
    program: PathBuf,
    long: bool,
}

impl Suite {
    /// Compiles them. `conda` is the folder of the conda-forge packages that some use.
    pub fn build(conda: Option<&Path>) -> Result<Self> {
        // With `--workspace` the features are those of a full `cargo test`, whose build is then reused.
        let mut cargo = shell::cargo(
            "test --workspace --test e2e --no-run --message-format json-render-diagnostics",
        );
        if let Some(conda) = conda {
            cargo.env("CUKILN_TEST_CONDA", conda);
        }
        let messages = shell::read(cargo.stderr(Stdio::inherit()))?;
        let program = messages.lines().find_map(|line| {
            let message: serde_json::Value = serde_json::from_str(line).ok()?;
            let program = message["executable"].as_str()?;
            (message["target"]["name"] == "e2e").then(|| PathBuf::from(program))
        });
        let suite = Self {
            program: program.ok_or("Cargo built no end-to-end tests")?,
            long: false,
        };
        let all = suite.list(&[])?;
        for (name, _) in NEEDS {
            if !all.iter().any(|test| test == name) {
                return Err(format!("{} names `{name}`, which is not a test", file!()).into());
            }
        }
        Ok(suite)
    }

    /// Makes the seeded tests take more steps.
    pub fn long(self) -> Self {
        Self { long: true, ..self }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = shell::outside_package(&self.program);
        command
            .args(arguments)
            .current_dir(shell::root().join("tests"));
        command
    }

    /// The names of the tests that `arguments` select.
    fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let listing = shell::read(self.command(arguments).arg("--list"))?;
        let names = listing
            .lines()
            .filter_map(|line| line.strip_suffix(": test"));
        Ok(names.map(String::from).collect())
    }

    /// Runs the tests that `arguments` select. Their output goes to standard error.
    pub fn run(&self, toolkit: &Toolkit, arguments: &[&str]) -> Result<Counts> {
        let selected = self.list(arguments)?;
        if selected.is_empty() {
            return Err(format!("`{}` selects no test", arguments.join(" ")).into());
        }
        let mut command = self.command(arguments);
        let mut left_out = 0;
        for (name, need) in unfit_tests(toolkit) {
            if selected.iter().any(|test| test == name) {
                eprintln!("test {name} ... ignored, needs {need}");
                command.args(["--skip", name]);
                left_out += 1;
            }
        }
        toolkit.select(&mut command)?;
        if self.long {
            command.env("CUKILN_TEST_LONG", "1");
        }
        let mut tests = command.stdout(Stdio::piped()).spawn()?;
        let output = tests.stdout.take().ok_or("the tests have no output")?;
        let mut counts = None;
        for line in BufReader::new(output).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            eprintln!("{line}");
            counts = Counts::parse(&line).or(counts);
        }
        let status = tests.wait()?;
        let mut counts = counts
            .filter(|counts| status.success() || counts.failed > 0)
            .ok_or(format!("the tests ended with {status}"))?;
        counts.ignored += left_out;
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_harnesses_summary_is_read() {
        let line = "test result: FAILED. 101 passed; 2 failed; 13 ignored; 0 measured; 4 filtered out; finished in 9.1s";
        let expected = Counts {
            passed: 101,
            failed: 2,
            ignored: 13,
        };
        assert_eq!(Counts::parse(line), Some(expected));
        assert_eq!(Counts::parse("test cache::passed ... ok"), None);
    }
}
