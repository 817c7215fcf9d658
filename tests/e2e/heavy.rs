//! Builds that are long or large: memory, progress and timings.

use crate::{kernel, simple, until};
use cukiln_tests::Project;

fn two_modules() -> Project {
    let project = simple();
    project.write("cuda/b.cu", kernel("2"));
    project
}

/// A launcher that runs `script` in the project's folder before each front end.
fn before_front_end(project: &Project, script: &str) -> std::path::PathBuf {
    let body = format!(
        "case $1 in *cicc) (cd '{}'; {script}) || exit;; esac\nexec \"$@\"",
        project.dir.display()
    );
    project.script("../launcher", &body)
}

/// Holds 300 MB for three seconds, and leaves a file for its start and one for its end.
const HOG: &str = "mktemp started.XXXXXX >/dev/null; python3 -c 'import time; x = b\"x\" * 300_000_000; time.sleep(3)' && mktemp ended.XXXXXX >/dev/null";

fn count(project: &Project, start: &str) -> usize {
    project
        .list(".")
        .iter()
        .filter(|name| name.starts_with(start))
        .count()
}

#[test]
fn the_youngest_compiler_is_stopped_and_run_later_and_its_peak_is_remembered() {
    let project = two_modules();
    let launcher = before_front_end(&project, HOG);
    let build = || {
        project
            .build()
            .arg("-j2")
            .env("CUKILN_LAUNCHER", &launcher)
            .env("CUKILN_MEMORY", "500MB")
            .ok()
    };
    build();
    assert_eq!(
        (count(&project, "started."), count(&project, "ended.")),
        (3, 2)
    );
    project.assert_as_nvcc("out/b.sm_80.cubin", "-arch=sm_80 cuda/b.cu", &[]);

    // New files like those wait from the start, so nothing is stopped.
    project.write("cuda/c.cu", kernel("3"));
    project.write("cuda/d.cu", kernel("4"));
    build();
    assert_eq!(
        (count(&project, "started."), count(&project, "ended.")),
        (5, 4)
    );
}

#[test]
fn one_step_runs_however_little_memory_there_is() {
    let project = two_modules();
    project.build().arg("-j2").env("CUKILN_MEMORY", "1KiB").ok();
    project.assert_as_nvcc("out/a.sm_80.cubin", "-arch=sm_80 cuda/a.cu", &[]);
    project
        .build()
        .env("CUKILN_MEMORY", "plenty")
        .fails(&["CUKILN_MEMORY", "not a size"]);
}

#[test]
fn a_compiler_that_the_system_killed_is_tried_again_alone() {
    let project = two_modules();
    let launcher = before_front_end(&project, "mkdir killed 2>/dev/null && exit 137; true");
    let ran = project
        .build()
        .arg("-j2")
        .env("CUKILN_LAUNCHER", &launcher)
        .ok();
    assert_eq!((count(&project, "killed"), ran.compiles()), (1, (2, 2)));
}

#[test]
fn a_compiler_that_crashes_without_a_word_is_named_as_the_cause() {
    let project = simple();
    // The launcher's own end, and that of a child of it.
    for crash in ["kill -SEGV $$", "exit 139"] {
        let launcher = before_front_end(&project, crash);
        let build = project.build().env("CUKILN_LAUNCHER", launcher);
        build.fails(&["cuda/a.cu", "the compiler crashed"]);
    }
}

/// Makes each front end wait until the project has a file `go`.
fn held_back(project: &Project) -> String {
    format!(
        "for _ in $(seq 1200); do [ -e '{}/go' ] && exit 0; sleep 0.1; done; exit 1",
        project.dir.display()
    )
}

#[test]
fn a_long_build_shows_its_progress_in_a_pipe_and_to_another_terminal() {
    let project = simple();
    project.cukiln("status").ok().says(&["no build is running"]);
    let mut build = project.build().when("cicc", &held_back(&project));
    let child = build.spawn();
    until(|| build.stderr().contains("running a.sm_80.cubin (front end"));
    assert!(
        build.stderr().starts_with("set: 0/1 units, about "),
        "{}",
        build.stderr()
    );
    project.cukiln("status").ok().says(&[
        "set in ",
        "0/1 units after",
        "\n  a.sm_80.cubin (front end, ",
    ]);
    assert_eq!(
        project.cukiln("status --json").ok().json()["builds"][0]["total"],
        1
    );
    project.write("go", "");
    assert_eq!(build.wait(child).code, Some(0));
    project.cukiln("status").ok().says(&["no build is running"]);
}

#[test]
fn progress_reaches_cargos_terminal_unless_it_is_turned_off() {
    const ON_A_TERMINAL: &str = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))";
    let project = simple().with_cargo("fn main() {}");
    for (value, progress) in ["1", "2"].into_iter().zip(["", "0"]) {
        project.write("cuda/a.cu", kernel(value));
        let python = project
            .command("python3")
            .arg("-c")
            .arg(ON_A_TERMINAL)
            .arg(env!("CARGO"))
            .arg("build");
        let run = project
            .as_cargo(python)
            .env("TERM", "xterm")
            .env("CUKILN_PROGRESS", progress);
        let ran = run.when("cicc", "sleep 4").ok();
        // The line is put above Cargo's bar, and leaves the cursor on that.
        assert_eq!(
            ran.output
                .contains("\x1b[A\r\x1b[L     Kernels set: 0/1 units"),
            progress.is_empty(),
            "{}",
            ran.output
        );
    }
}

#[test]
fn explain_and_the_chart_give_time_and_memory_slowest_first() {
    let project = two_modules();
    let slow = before_front_end(
        &project,
        "grep -qs 'out = 2;' \"$OLDPWD\"/*.ii && sleep 1; true",
    );
    project
        .build()
        .arg("--timings")
        .env("CUKILN_LAUNCHER", slow)
        .ok()
        .says(&["out/cukiln-timings.html"]);
    let explained = project.cukiln("explain").ok().stdout;
    let first = explained.lines().nth(1).unwrap();
    assert!(
        first.starts_with("  b.sm_80.cubin: compiled") && first.ends_with(" MiB)"),
        "{explained}"
    );
    let units = &project.cukiln("explain --json").ok().json()["sets"][0]["units"];
    assert!(
        units[1]["seconds"].as_f64().unwrap() >= 1.0
            && units[1]["peak_bytes"].as_u64().unwrap() > 10 << 20
    );
    let chart = project.text("out/cukiln-timings.html");
    let row = |unit: &str| chart.find(&format!("<td>{unit}")).expect(unit);
    assert!(row("b.sm_80.cubin") < row("a.sm_80.cubin"));
    assert_eq!(chart.matches("title=\"front end: ").count(), 2);

    project.build().arg("--timings").ok();
    project.write("out/cukiln-timings.html", "mine");
    project
        .build()
        .arg("--timings")
        .fails(&["would be overwritten"]);
}

#[test]
fn fast_mode_says_when_it_has_cost_time() {
    let project = simple();
    let fast = project
        .build()
        .env("CUKILN_FAST", "1")
        .when("ptxas", "sleep 5");
    fast.ok().says(&[
        "CUKILN_FAST seems to make this set slower",
        "a.sm_80.cubin took",
    ]);
}
