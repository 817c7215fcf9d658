//! Crates that were written for earlier releases, with the files that those releases made for them.
//!
//! Nothing in `tests/fixtures/released` may be edited or made again: when a test here fails, the product has broken a
//! promise.

use cukiln_tests::{Project, Ran, checkout, nvcc, tree};

/// What the program prints when all of its kernels and libraries work.
const OUTPUT: [&str; 4] = [
    "pinned 1.2.0 has",
    "loaded 42, more 3",
    "linked 7",
    "best TILE=16, 2 timed, 1 failed",
];
/// What it prints when the tuning record's results are for its code.
const RECORDED: &str = "recorded Some(16)";

fn released_crate() -> Project {
    let project = Project::from_dir(&checkout().join("tests/fixtures/released/1.0.0/app"));
    project.depend_on(checkout());
    project
}

/// Runs the program on the kernels from `source`, and checks what reached the driver.
#[track_caller]
fn run(project: &Project, source: &str) -> Ran {
    let program = project.command(project.program());
    let ran = program.arg(source).gpus("80").ok().says(&OUTPUT);
    for launch in [
        "launch apply <<<2,1,1|32,1,1|16|stream>>> 01000000000000000200000005000000",
        "launch _ZN3ops4fillIsLi2EEEv5ArrayIT_XT0_EE <<<2,1,1|32,1,1|16|stream>>> 03000400\n",
        "launch _Z6eitheri <<<1,1,1|256,1,1|0|default>>> 05000000\n",
        "launch step ",
    ] {
        assert!(ran.driver_log.contains(launch), "{}", ran.driver_log);
    }
    ran
}

/// Whether the compilers here are the very ones that made the fixture. It doesn't ask for cukiln's fingerprint,
/// because a change to how that is computed is one of the things to catch.
fn has_the_fixtures_compilers(project: &Project) -> bool {
    let compiler = std::env::var("CUKILN_TEST_HOST_COMPILER").unwrap_or("g++".into());
    let host = project.command(compiler).arg("--version").ok().stdout;
    host.starts_with("g++ (Debian 12.2.0-14+deb12u1) ")
        && nvcc().ends_with("13.0.88/nvidia/cu13/bin/nvcc")
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its libraries are for x86-64")]
fn the_prebuilt_folder_and_the_tuning_record_serve_without_a_process() {
    let project = released_crate();
    let record = project.text("tuning.toml");
    // The dependencies' own build scripts start processes, so they run first.
    project.cargo("build").env("CUKILN_SKIP", "1").ok();
    let built = project
        .cargo("build")
        .env("CUKILN_PREBUILT", "prebuilt")
        .ok();
    assert_eq!(built.children(), 0, "{}", built.output);
    for source in ["embedded", "exact", "same-interface", "any"] {
        let ran = run(&project, source).says(&[RECORDED]);
        assert!(!ran.driver_log.contains("launch tile"));
    }
    assert_eq!(project.text("tuning.toml"), record);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its libraries are for x86-64")]
fn the_rebuilt_program_opens_the_old_bundle_with_the_same_interface() {
    let project = released_crate();
    assert!(project.cargo("build").ok().started("ptxas") > 0);
    run(&project, "same-interface").says(&[RECORDED]);
    run(&project, "embedded");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its libraries are for x86-64")]
fn the_old_bundle_is_exactly_the_rebuilt_programs_unless_the_toolchain_differs() {
    let project = released_crate();
    project.cargo("build").ok();
    let fingerprint = |bundle: &std::path::Path| {
        let manifest = project.text(bundle.join("bundle.toml"));
        let line = manifest
            .lines()
            .find(|line| line.starts_with("fingerprint"));
        line.unwrap().to_owned()
    };
    let same_fingerprint =
        fingerprint(&project.cargo_bundle()) == fingerprint("prebuilt/pinned/1.2.0".as_ref());
    if same_fingerprint || has_the_fixtures_compilers(&project) {
        run(&project, "exact");
        run(&project, "embedded").says(&[RECORDED]);
    } else {
        let program = project.command(project.program());
        program
            .arg("exact")
            .fails(&["toolchain fingerprint mismatch"]);
    }
}

#[test]
fn the_interface_files_serve_declarations_and_a_real_build() {
    let project = released_crate();
    let skipped = project.cargo("run embedded").env("CUKILN_SKIP", "1");
    let skipped = skipped.fails(&["the kernels were not compiled"]);
    assert_eq!(skipped.started("nvcc"), 0);

    let interface_files = || {
        let mut files = tree(&project.dir);
        files.retain(|path, _| path.extension().is_some_and(|end| end == "interface"));
        files
    };
    let released = interface_files();
    assert_eq!(released.len(), 2);
    project.cargo("build").ok();
    assert!(interface_files() == released);

    // Asked to, it writes the current format, which serves the same program.
    project
        .cargo("build")
        .env("CUKILN_UPDATE_INTERFACE", "1")
        .ok();
    assert!(interface_files() != released);
    project.cargo("check").env("CUKILN_SKIP", "1").ok();
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its libraries are for x86-64")]
fn the_command_opens_a_compressed_prebuilt_folder() {
    let project = Project::from_dir(&checkout().join("tests/fixtures/released/1.1.0/app"));
    project.cukiln("verify prebuilt --device 9.0").ok().says(&[
        "later 1.0.0: 4 artifacts intact",
        "times: sm_90 on 9.0",
        "library level: sm_90 on 9.0",
    ]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its libraries are for x86-64")]
fn a_compressed_prebuilt_folder_and_a_second_format_interface_file_serve() {
    let project = Project::from_dir(&checkout().join("tests/fixtures/released/1.1.0/app"));
    project.depend_on(checkout());
    project.use_every_feature();
    // The program type-checks against the interface file alone.
    project.cargo("build").env("CUKILN_SKIP", "1").ok();
    let built = project
        .cargo("build")
        .env("CUKILN_PREBUILT", "prebuilt")
        .ok();
    assert_eq!(built.children(), 0, "{}", built.output);

    let embedded = project.command(project.program()).gpus("80");
    let from_folder = project.command(project.program()).arg("prebuilt");
    for (program, level) in [(embedded, "level 41"), (from_folder.gpus("90"), "level 42")] {
        let log = program.ok().says(&["4 files", level]).driver_log;
        let launch = "launch _Z5timesIiLi4EEvjT_ <<<1,1,1|256,1,1|0|default>>> 01000000 07000000";
        assert!(log.contains(launch), "{log}");
    }
}
