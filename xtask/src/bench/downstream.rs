//! The whole promise, as a user meets it: a crate that depends on this repository by git URL and builds the corpus.

use super::corpus::MODULES;
use super::{Bench, time, write, write_crate};
use crate::Result;
use crate::shell::{read, root};
use cukiln_stamp::elf;
use std::{collections::BTreeMap, fs, path::Path, process::Command};

const MAIN: &str = "cukiln::include_kernels!();\n\nfn main() -> cukiln::Result<()> {\n    println!(\"{}\", kernels::embedded()?.verify()?);\n    Ok(())\n}\n";

/// How many instructions a cubin has, and how many differ from `direct` only in their slot of constant bank 4, which
/// holds the addresses of globals. Any other difference is an error.
fn compare(ours: &Path, direct: &Path) -> Result<(usize, usize)> {
    const SLOT: u128 = 0xffff << 38;
    let code = |path| -> Result<BTreeMap<String, Vec<u128>>> {
        let bytes = fs::read(path)?;
        let text = elf::sections(&bytes)?
            .into_iter()
            .filter(|section| section.name.starts_with(".text."));
        Ok(text
            .map(|section| {
                (
                    section.name.into(),
                    section
                        .data
                        .as_chunks()
                        .0
                        .iter()
                        .copied()
                        .map(u128::from_le_bytes)
                        .collect(),
                )
            })
            .collect())
    };
    let (a, b) = (code(ours)?, code(direct)?);
    let same_shape = a
        .iter()
        .map(|(name, code)| (name, code.len()))
        .eq(b.iter().map(|(name, code)| (name, code.len())));
    let differing: Vec<_> = a
        .values()
        .flatten()
        .zip(b.values().flatten())
        .filter(|(a, b)| a != b)
        .collect();
    if !same_shape
        || differing
            .iter()
            .any(|(a, b)| (*a ^ *b) & !SLOT != 0 || *a >> 54 & 0x1f != 4)
    {
        return Err(format!(
            "`{}` does not have the instructions of direct nvcc",
            ours.display()
        )
        .into());
    }
    Ok((a.values().map(Vec::len).sum(), differing.len()))
}

pub(super) fn run(bench: &Bench) -> Result {
    let (project, git) = (
        bench.whole_corpus("downstream")?,
        format!("git = 'file://{}'", root().display()),
    );
    let tables =
        format!("[build-dependencies]\ncukiln-build.{git}\n[dependencies]\ncukiln.{git}\n");
    write_crate(&project, "app", &tables, "cukiln_build::build();", MAIN)?;
    bench.empty("cache")?;
    read(&mut bench.cargo(&project, "build"))?;

    let (spy, log) = (bench.dir.join("spy.so"), bench.empty("spy")?.join("log"));
    read(
        Command::new("g++")
            .args(["-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-o"])
            .arg(&spy)
            .arg(root().join("tests/doubles/spy.cpp")),
    )?;
    read(&mut bench.cargo(&project, "clean --package app"))?;
    let verified = read(
        bench
            .cargo(&project, "run")
            .env("LD_PRELOAD", spy)
            .env("SPY_LOG", &log),
    )?;
    let log = fs::read_to_string(log)?;
    let started = log
        .lines()
        .filter(|line| line.starts_with("start build-script"))
        .count();
    if started > 0
        || !log.contains("start cargo build-script-build")
        || verified.trim() != MODULES.len().to_string()
    {
        return Err(format!(
            "after `cargo clean` the script started {started} processes, and the program verified {verified}"
        )
        .into());
    }

    bench.bare(&project, &MODULES, &[90])?;
    let bundles = fs::read_dir(project.join("target/debug/build"))?
        .flatten()
        .map(|dir| dir.path().join("out/cukiln/candle/bundle"));
    let (bundle, mut total, mut moved) = (
        bundles
            .into_iter()
            .find(|dir| dir.exists())
            .ok_or("no bundle")?,
        0,
        0,
    );
    for file in MODULES.map(|module| format!("{module}.sm_90.cubin")) {
        let counts = compare(&bundle.join(&file), &bench.dir.join("direct").join(&file))?;
        (total, moved) = (total + counts.0, moved + counts.1);
    }
    println!(
        "| By git URL: 11 modules verified, and no process after `cargo clean` | {total} instructions | direct nvcc: the same, {moved} with a moved address slot | | met |"
    );

    read(&mut bench.cargo(&project, "clippy -- -D warnings"))?;
    read(bench.cargo(&project, "check").env("CARGO_INCREMENTAL", "0"))?;
    let [check] = bench.medians([&|_| {
        write(project.join("src/main.rs"), MAIN)
            .and_then(|()| time(bench.cargo(&project, "check").env("CARGO_INCREMENTAL", "0")))
    }])?;
    println!(
        "| `cargo check` of their bindings, which pass clippy | {check:.2} s | | | 3 s: {} |",
        if check < 3.0 { "met" } else { "MISSED" }
    );
    Ok(())
}
