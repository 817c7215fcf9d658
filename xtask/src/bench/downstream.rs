//! The whole promise, as a user meets it: crates that build candle's kernels through Cargo.

use super::code::Compared;
use super::corpus::{FLAGS, MODULES, module_table};
use super::library::Library;
use super::results::add_row;
use super::timing::{time, verdict};
use super::{Bench, path_dependencies, write, write_crate};
use crate::Result;
use crate::shell::{self, read, root};
use crate::toolkits::Toolkit;
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

const SCRIPT: &str = "cukiln_build::build();";
/// Prints how many artifacts pass the loader's checks.
const MAIN: &str = "cukiln::include_kernels!();\n\nfn main() -> cukiln::Result<()> {\n    println!(\"{}\", kernels::embedded()?.verify()?);\n    Ok(())\n}\n";

/// The bundle that the build script of `project` wrote.
fn bundle(project: &Path) -> Result<PathBuf> {
    let mut places = fs::read_dir(project.join("target/debug/build"))?
        .flatten()
        .map(|dir| dir.path().join("out/cukiln/candle/bundle"));
    Ok(places.find(|dir| dir.exists()).ok_or("no bundle")?)
}

/// Compiles the modules with plain nvcc, and compares those of the build script with them.
fn compare_modules(bench: &Bench, project: &Path) -> Result<Compared> {
    bench.bare(project, &MODULES, &[90])?;
    bench.compare_modules(&bundle(project)?)
}

/// Checks that after `cargo clean` the build script starts no process, and that the program verifies every module.
fn check_clean_rebuild(bench: &Bench, project: &Path) -> Result {
    let spy = bench.dir.join("spy.so");
    let log = bench.empty("spy")?.join("log");
    read(
        Command::new("g++")
            .args(["-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-o"])
            .arg(&spy)
            .arg(root().join("tests/doubles/spy.cpp")),
    )?;
    read(&mut bench.cargo(project, "clean --package app"))?;
    let mut run = bench.cargo(project, "run");
    let verified = read(run.env("LD_PRELOAD", spy).env("SPY_LOG", &log))?;
    let log = fs::read_to_string(log)?;
    let script_ran = log.contains("start cargo build-script-build");
    let started = log
        .lines()
        .filter(|line| line.starts_with("start build-script"))
        .count();
    if !script_ran || started > 0 || verified.trim() != MODULES.len().to_string() {
        return Err(format!(
            "after `cargo clean` the script started {started} processes, and the program verified {verified}"
        )
        .into());
    }
    Ok(())
}

/// A crate that depends on this repository by git URL.
pub(super) fn by_git_url(bench: &Bench) -> Result {
    let project = bench.whole_corpus("downstream")?;
    let git = format!("git = 'file://{}'", root().display());
    let tables =
        format!("[build-dependencies]\ncukiln-build.{git}\n[dependencies]\ncukiln.{git}\n");
    write_crate(&project, "app", &tables, SCRIPT, MAIN)?;
    bench.empty("cache")?;
    read(&mut bench.cargo(&project, "build"))?;
    check_clean_rebuild(bench, &project)?;
    let modules = compare_modules(bench, &project)?;
    add_row(format!(
        "| By git URL: 11 modules verified, and no process after `cargo clean` | {} instructions | plain nvcc: the same, {} with a moved address slot | | met |",
        modules.instructions, modules.moved
    ));

    read(&mut bench.cargo(&project, "clippy -- -D warnings"))?;
    let check = |_| {
        write(project.join("src/main.rs"), MAIN)?;
        time(bench.cargo(&project, "check").env("CARGO_INCREMENTAL", "0"))
    };
    // This one checks the dependencies too.
    check(0)?;
    let [check] = bench.medians([&check])?;
    add_row(format!(
        "| `cargo check` of their bindings, which pass clippy | {check} | | | {} |",
        verdict("3 s", check.wall < 3.0)
    ));
    Ok(())
}

/// The modules and two files of candle's library, with an old toolkit and a new one.
pub(super) fn toolkits(bench: &Bench) -> Result {
    let sources = ["cuda/moe/moe_wmma.cu", "cuda/mmq_gguf/mmq_quantize.cu"];
    let library = Library {
        project: bench.dir.join("toolkits"),
        sources: sources.map(String::from).into(),
        flags: FLAGS.map(String::from).into(),
        archs: vec![90],
    };
    let tables = format!(
        "archs = [90]\n{}{}",
        module_table(&MODULES),
        library.table()
    );
    let project = bench.candle("toolkits", &tables)?;
    write_crate(&project, "app", &path_dependencies(), SCRIPT, MAIN)?;
    let default = shell::toolchain()?;
    for name in ["12.4", "13.5"] {
        let bench = &Bench {
            nvcc: Toolkit::get(name, &default)?.nvcc,
            ..bench.clone()
        };
        read(&mut bench.cargo(&project, "build"))?;
        read(&mut bench.cargo(&project, "run"))?;
        let modules = compare_modules(bench, &project)?;
        library.bare(bench)?;
        let objects = library.compare(bench, &bundle(&project)?)?;
        add_row(format!(
            "| `cargo build` with CUDA {name}: 11 modules and two files of the library | {} and {} instructions | its plain nvcc: the same, {} with a moved address slot | | met |",
            modules.instructions, objects.instructions, modules.moved
        ));
    }
    Ok(())
}
