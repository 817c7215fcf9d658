//! `wine`: cukiln for Windows, with NVIDIA's nvcc.exe and a real cargo.exe, under Wine.
//!
//! All of it lives in one folder, whose `prefix/drive_c` is Wine's drive C. The tests are in `tests/wine`.

mod setup;

use crate::Result;
use crate::shell::{self, cargo};
use std::fs;
use std::path::{Path, PathBuf};

const TARGET: &str = "x86_64-pc-windows-msvc";
/// The tests that need neither cargo.exe nor much time.
const SHORT_PART: &str = "short::";

/// `arguments` are `--short`, or else go to the tests.
pub fn run(arguments: &[&str]) -> Result {
    let is_short = arguments == ["--short"];
    crate::test::prepare()?;
    let dir = shell::dev_dir()?.join("wine");
    let machine = setup::Machine::at(dir.clone())?;
    machine.set_up()?;
    build_programs(&machine)?;
    if !is_short {
        machine.add_rust()?;
    }
    let mut tests = cargo("test --workspace --test wine");
    if let Some(conda) = crate::test::conda_packages()? {
        // As for the other tests, so that their library is compiled once.
        tests.env("CUKILN_TEST_CONDA", conda);
    }
    tests
        .env("CUKILN_TEST_WINE", &dir)
        .args(["--", "--ignored"])
        .args(if is_short { &[SHORT_PART] } else { arguments });
    shell::run(&mut tests)
}

/// Builds `cargo-cukiln.exe` and `cukiln-nvcc.exe` with this machine's Rust, and installs them in `C:\bin`.
fn build_programs(machine: &setup::Machine) -> Result {
    let variable = |name: &str| {
        let target = TARGET.to_uppercase().replace('-', "_");
        format!("CARGO_TARGET_{target}_{name}")
    };
    let flags = format!(
        "--sysroot={} -Lnative={} -Dwarnings",
        machine.rust_library().display(),
        machine.drive().join("lib").display()
    );
    // The features that are left out need a C compiler for the target, as blake3 does unless it is told to be pure.
    let mut build = cargo(
        "build --package cargo-cukiln --no-default-features --features cukiln/tuning --target",
    );
    build
        .arg(TARGET)
        .args(["--config", "profile.dev.package.blake3.opt-level=2"])
        .env(variable("LINKER"), rust_lld()?)
        .env(variable("RUSTFLAGS"), flags)
        .env("CARGO_FEATURE_PURE", "1");
    shell::run(&mut build)?;
    let (built, bin) = (
        shell::target().join(TARGET).join("debug"),
        machine.drive().join("bin"),
    );
    for program in ["cargo-cukiln.exe", "cukiln-nvcc.exe"] {
        fs::copy(built.join(program), bin.join(program))?;
    }
    Ok(())
}

/// The linker that comes with Rust, which also speaks Microsoft's dialect.
fn rust_lld() -> Result<PathBuf> {
    let libraries = shell::read(std::process::Command::new("rustc").arg("--print=target-libdir"))?;
    Ok(Path::new(libraries.trim()).with_file_name("bin/rust-lld"))
}
