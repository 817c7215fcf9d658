//! End-to-end tests of the Windows programs, under Wine. `cargo xtask wine` sets up what they need, and runs them.
//!
//! nvcc, Cargo and rustc are the real ones. Microsoft's compiler, headers and C runtime are in `doubles/msvc`.

mod building;
mod crates;
mod short;

use cukiln_tests::{Project, Ran, Run};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use xtask::windows;

const ONE_MODULE: &str = "name = 'set'\narchs = ['sm_80']\n[[module]]\nsources = ['cuda/*.cu']\n";

fn machine() -> PathBuf {
    let dir = std::env::var_os("CUKILN_TEST_WINE");
    dir.expect("run these with `cargo xtask wine`").into()
}

/// What Windows programs call a path of ours.
fn on_drive(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// `program` with what Windows programs need. The tests share a cache that starts empty, so that the toolkit is hashed
/// once. Each has sources of its own.
fn for_windows(project: &Project, program: &str) -> Run {
    static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
        let cache = machine().join("cache");
        let _ = std::fs::remove_dir_all(&cache);
        cache
    });
    let linuxs = [
        "LD_PRELOAD",
        "NVCC",
        "CUKILN_DRIVER",
        "TEST_LOG",
        "RUSTC",
        "CARGO",
    ];
    let run = linuxs
        .into_iter()
        .fold(project.command(program), Run::without);
    let variables = windows::variables(&machine()).into_iter();
    variables
        .fold(run, |run, (name, value)| run.env(name, value))
        .env("CUKILN_CACHE_DIR", on_drive(&CACHE))
        .env("TEST_GPUS", "86")
}

/// A Windows program, with arguments separated by spaces.
fn wine(project: &Project, command: &str) -> Run {
    for_windows(project, "wine").args(command)
}

/// Builds into the folder `out`, which must go without a warning.
#[track_caller]
fn build_into(project: &Project, out: &str) -> Ran {
    let ran = wine(project, "cargo-cukiln build --json --out")
        .arg(out)
        .ok();
    assert_eq!(
        ran.times("warning"),
        ran.times("\"warnings\""),
        "{}",
        ran.output
    );
    ran
}

/// Whether the optimiser ran in a build.
fn has_compiled(build: &Ran) -> bool {
    build.stdout.contains("\"front end\"")
}

/// Asserts that the module `a` in `out` has the instructions that nvcc.exe gives with `flags`.
#[track_caller]
fn assert_as_nvcc(project: &Project, out: &str, flags: &str) {
    wine(project, "nvcc -cubin -arch=sm_80 cuda/a.cu -o direct.cubin")
        .args(flags)
        .ok();
    let code = |path: &str| cukiln_tests::machine_code(&project.read(path));
    assert!(code(&format!("{out}/a.sm_80.cubin")) == code("direct.cubin"));
}
