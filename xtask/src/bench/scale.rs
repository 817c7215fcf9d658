//! The cases whose cost must not grow with what they don't use.

use super::corpus::MODULES;
use super::results::add_row;
use super::timing::{Timing, row, time, verdict};
use super::{Bench, path_dependencies, write, write_crate};
use crate::{Result, shell::read};
use std::{path::PathBuf, process::Command};

/// A project of `count` distinct units that each include the same 300 headers, with the cache warm for it.
fn generated(bench: &Bench, count: usize) -> Result<PathBuf> {
    let project = bench.empty(&format!("units{count}"))?;
    let mut all = String::new();
    for n in 0..300 {
        write(
            project.join(format!("include/h{n}.h")),
            format!("#pragma once\nconstexpr int value{n} = {n};\n"),
        )?;
        all += &format!("#include <h{n}.h>\n");
    }
    for n in 0..count {
        write(
            project.join(format!("cuda/u{n}.cu")),
            format!(
                "{all}extern \"C\" __global__ void k{n}(int* out) {{ *out = value{}; }}\n",
                n % 300
            ),
        )?;
    }
    write(
        project.join("kernels.toml"),
        "archs = ['sm_90']\ninclude = ['include']\n[[module]]\nsources = ['cuda/*.cu']\n",
    )?;
    read(&mut bench.cukiln(&project, "units-cache")?)?;
    Ok(project)
}

pub(super) fn units(bench: &Bench) -> Result {
    let few = generated(bench, 200)?;
    let many = generated(bench, 2000)?;
    let warm = |project| time(&mut bench.cukiln(project, "units-cache")?);
    let [large, small] = bench.medians([&|_| warm(&many), &|_| warm(&few)])?;
    row(
        "Warm, 2,000 units sharing 300 headers",
        large,
        "200 units",
        small,
        Some(11.0),
    );
    // Python, which the toolchain's installer needs anyway, reports a child's peak memory.
    let build = bench.cukiln(&many, "units-cache")?;
    let mut python = bench.configure(Command::new("python3"), "units-cache");
    let script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)";
    let kib: f64 = read(
        python
            .args(["-c", script])
            .arg(build.get_program())
            .args(build.get_args())
            .current_dir(&many),
    )?
    .trim()
    .parse()?;
    let megabytes = kib * 1024.0 / 1e6;
    add_row(format!(
        "| Its peak memory | {megabytes:.0} MB | | | {} |",
        verdict("200 MB", megabytes < 200.0)
    ));
    Ok(())
}

/// Prints the seconds of a first check of `quantized` in a new process, or of one BLAKE3 pass over its bytes.
const OPEN: &str = r#"cukiln::include_kernels!();
fn main() -> cukiln::Result<()> {
    let (dir, machine) = (concat!(env!("OUT_DIR"), "/cukiln/candle/bundle"), cukiln::Machine::new("9.0".parse().unwrap(), None));
    let (what, bytes) = (std::env::args().nth(1).unwrap(), std::fs::read(format!("{dir}/quantized.sm_90.cubin")).unwrap());
    let start = std::time::Instant::now();
    match what.as_str() {
        "embedded" => drop(std::hint::black_box(kernels::embedded()?.image("quantized", machine)?)),
        "folder" => drop(std::hint::black_box(kernels::open(dir)?.image("quantized", machine)?)),
        "read" => drop(std::hint::black_box(blake3::hash(&std::fs::read(format!("{dir}/quantized.sm_90.cubin")).unwrap()))),
        _ => drop(std::hint::black_box(blake3::hash(&bytes))),
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}"#;

pub(super) fn open(bench: &Bench) -> Result {
    let project = bench.corpus("open", "archs = ['sm_90']", &MODULES)?;
    write_crate(
        &project,
        "app",
        &(path_dependencies() + "blake3 = '1'\n"),
        "cukiln_build::build();",
        OPEN,
    )?;
    read(&mut bench.cargo(&project, "build --release"))?;
    // The program times itself, by the wall clock alone.
    let run = |what| {
        let printed = read(Command::new(project.join("target/release/app")).arg(what))?;
        Ok(Timing {
            wall: printed.trim().parse()?,
            cpu: None,
        })
    };
    let often = Bench {
        runs: 51,
        ..bench.clone()
    };
    let [embedded, folder, hash, file] = often.medians([
        &|_| run("embedded"),
        &|_| run("folder"),
        &|_| run("hash"),
        &|_| run("read"),
    ])?;
    row(
        "Opening the embedded bundle and checking one module",
        embedded,
        "one BLAKE3 pass",
        hash,
        Some(2.0),
    );
    row(
        "The same from a folder",
        folder,
        "one BLAKE3 pass",
        hash,
        Some(2.0),
    );
    row(
        "The same from a folder",
        folder,
        "reading the file and one pass",
        file,
        None,
    );
    Ok(())
}

/// The sizes with `compress = true`, and what that adds to loading. The command does the loading, beside its own start.
pub(super) fn open_compressed(bench: &Bench) -> Result {
    let bundle = |name: &str, settings: &str| {
        read(&mut bench.cukiln(&bench.corpus("open", settings, &MODULES)?, "cache")?)?;
        let dir = bench.empty(name)?;
        std::fs::rename(bench.dir.join("out"), &dir)?;
        let images = std::fs::read_dir(&dir)?
            .flatten()
            .filter(|file| file.file_name() != "bundle.toml");
        let bytes: u64 = images
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .sum();
        Ok::<_, Box<dyn std::error::Error>>((dir, bytes as f64 / 1e6))
    };
    let (plain, plain_size) = bundle("plain", "archs = ['sm_90']")?;
    let (packed, size) = bundle("packed", "archs = ['sm_90']\ncompress = true")?;
    let ratio = size / plain_size;
    add_row(format!(
        "| The images with `compress = true` | {size:.2} MB | plain: {plain_size:.2} MB | {ratio:.3}x | {} |",
        verdict("0.125x", ratio <= 0.125)
    ));
    let verify = |dir| {
        time(
            Command::new(crate::shell::target().join("release/cargo-cukiln"))
                .arg("verify")
                .arg(dir),
        )
    };
    let often = Bench {
        runs: 21,
        ..bench.clone()
    };
    let [packed, plain] = often.medians([&|_| verify(&packed), &|_| verify(&plain)])?;
    row(
        "Reading and checking all 11 of them",
        packed,
        "plain",
        plain,
        None,
    );
    Ok(())
}
