//! `doctor`.

use crate::simple;
use cukiln_stamp::CudaVersion;
use cukiln_tests::{Ran, Run, toolkit_version};

/// Runs `doctor --json`, whose exit code and `ok` must agree.
fn examine(doctor: Run) -> Ran {
    let ran = doctor.arg("--json").run();
    assert_eq!(ran.json()["ok"], ran.code == Some(0), "{}", ran.output);
    ran
}

/// Asserts that the check on `topic` has `status` and says all of `words`.
#[track_caller]
fn assert_check(ran: &Ran, topic: &str, status: &str, words: &[&str]) {
    let report = ran.json();
    let mut checks = report["checks"].as_array().unwrap().iter();
    let fits = checks.any(|check| {
        let text = check["text"].as_str().unwrap();
        check["topic"] == topic
            && check["status"] == status
            && words.iter().all(|word| text.contains(word))
    });
    assert!(fits, "no {status} {topic} with {words:?}:\n{}", ran.output);
    assert!(status != "problem" || report["ok"] == false);
}

#[test]
fn doctor_names_each_mismatch_with_its_fix() {
    let project = simple();
    project
        .cukiln("doctor")
        .ok()
        .says(&["nvcc ", "host compiler", "no CUDA driver", "cache"]);
    project
        .cukiln("doctor")
        .gpus("86,990")
        .ok()
        .says(&["Test GPU 86, sm_86", "newer than the toolkit"]);

    let toolkit = toolkit_version();
    let old_driver = ((toolkit.major - 1) * 1000 + 80).to_string();
    let doctor = project.cukiln("doctor").gpus("86");
    let old = examine(doctor.env("TEST_DRIVER", old_driver));
    let words = [
        &format!("supports CUDA {}.8", toolkit.major - 1),
        &format!("the {toolkit} toolkit"),
        "update the driver",
    ];
    assert_check(&old, "driver", "problem", &words);
    assert_eq!(
        project.cukiln("toolchain list --json").ok().json()["toolkits"][0]["found_by"],
        "NVCC"
    );
}

#[test]
fn doctor_fails_where_only_a_library_would_with_the_builds_own_error() {
    let project = simple();
    let healthy = examine(project.cukiln("doctor"));
    assert_check(&healthy, "build", "ok", &["a module and a library"]);

    // The same cache, which the healthy run must not have filled.
    project.write("broken/string", "#error this header is broken\n");
    let doctor = project.cukiln("doctor");
    let broken = examine(doctor.env("CPLUS_INCLUDE_PATH", project.dir.join("broken")));
    assert_check(&broken, "build", "problem", &["this header is broken"]);
}

#[test]
fn doctor_names_both_versions_where_the_toolkit_clashes_with_glibc() {
    // The system's own headers, with the version number and the declaration that 2.42 has.
    let project = simple();
    project.write(
        "glibc/features.h",
        "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 42\n",
    );
    project.write(
        "glibc/bits/mathcalls.h",
        "#include_next <bits/mathcalls.h>\n__MATHCALL (rsqrt,, (_Mdouble_ __x));\n",
    );
    let doctor = project.cukiln("doctor");
    let ran = examine(doctor.env("CPLUS_INCLUDE_PATH", project.dir.join("glibc")));
    let toolkit = toolkit_version();
    if toolkit >= CudaVersion::new(13, 2) {
        assert_check(&ran, "build", "ok", &[]);
    } else {
        let nvcc = format!("nvcc {toolkit}");
        let words = [&nvcc, "glibc 2.42", "toolchain install"];
        assert_check(&ran, "build", "problem", &words);
    }
}

#[test]
fn doctor_has_a_build_judge_the_archs_that_a_variable_sets() {
    let project = simple();
    let with = |name, value| examine(project.cukiln("doctor").env(name, value));
    let good = with("CUKILN_ARCHS", "8.6");
    assert_check(&good, "archs", "ok", &["8.6, from CUKILN_ARCHS"]);
    assert_check(&good, "build", "ok", &["for sm_86"]);
    let too_old = with("CUKILN_ARCHS", "80 30");
    assert_check(&too_old, "archs", "problem", &["CUKILN_ARCHS", "sm_30"]);
    assert_check(&too_old, "build", "ok", &[]);
    let misspelt = with("CUDA_COMPUTE_CAP", "banana");
    assert_check(&misspelt, "archs", "problem", &["CUDA_COMPUTE_CAP"]);
}

#[test]
fn doctor_builds_through_the_launcher_and_reports_it_apart() {
    let project = simple();
    let through = |body| {
        let launcher = project.script("../launcher", body);
        examine(project.cukiln("doctor").env("CUKILN_LAUNCHER", launcher))
    };
    assert_check(&through("exec \"$@\""), "launcher", "ok", &[]);
    let broken = through("echo no server >&2; exit 1");
    assert_check(&broken, "launcher", "problem", &["no server"]);
    assert_check(&broken, "build", "ok", &[]);
}

#[test]
fn doctor_checks_the_team_cache_and_keeps_its_trial_out_of_it() {
    let project = simple();
    let team = project.beside("team");
    let url = format!("file://{}", team.display());
    let doctor = || project.cukiln("doctor").env("CUKILN_REMOTE", &url);
    let missing = examine(doctor());
    assert_check(&missing, "team cache", "problem", &["CUKILN_REMOTE"]);

    std::fs::create_dir(&team).unwrap();
    let ran = examine(doctor().env("CUKILN_REMOTE_WRITE", "1"));
    assert_check(&ran, "team cache", "ok", &[]);
    // The check itself may leave a small entry. A cubin is larger.
    let stored = cukiln_tests::tree(&team);
    assert!(stored.values().map(Vec::len).sum::<usize>() < 1000);
}
