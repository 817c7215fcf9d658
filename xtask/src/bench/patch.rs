//! Published crates' own build scripts, with the real cudaforge and with the stand-in. Each whole `cargo build` is timed once.

use super::corpus::{CANDLE_VERSION, published_crate};
use super::heavy::{API, FLASH_FLAGS, KERNEL};
use super::timing::{Timing, row, time};
use super::{Bench, copy_dir, write};
use crate::Result;
use crate::shell::{read, root};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A crate, and a header that its kernels include.
struct Subject {
    name: &'static str,
    version: &'static str,
    header: &'static str,
}

/// What a build took: cold, after `cargo clean`, and after a comment was added to the header.
type Timings = [Timing; 3];

/// What a user adds to Cargo.toml.
pub(super) fn table() -> String {
    let root = root().display().to_string();
    format!("[patch.crates-io]\ncudaforge.path = '{root}/build-support/cudaforge'")
}

/// Its build script and sources, around a program that only links the result.
fn copy(bench: &Bench, subject: &Subject, is_patched: bool) -> Result<PathBuf> {
    let project = bench
        .dir
        .join(if is_patched { "patched" } else { "unpatched" });
    let _ = fs::remove_dir_all(project.join("src"));
    copy_dir(&published_crate(subject.name, subject.version)?, &project)?;
    let patch = table();
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2021'\nautolib = false\nautotests = false\nautobenches = false\n[workspace]\n\
         [features]\ndefault = ['cuda']\ncuda = []\nmetal = []\n[build-dependencies]\nanyhow = '1'\ncudaforge = '=0.1.6'\n{}",
        if is_patched { &patch } else { "" }
    );
    write(project.join("Cargo.toml"), manifest)?;
    write(project.join("src/main.rs"), "fn main() {}\n")?;
    fs::remove_file(project.join("Cargo.lock"))?;
    Ok(project)
}

/// `cargo build` as a user types it, for sm_80.
fn cargo_build(bench: &Bench, project: &Path) -> Command {
    let mut cargo = bench.cargo(project, "build");
    // The real cudaforge leaves it to the user to find the CUDA runtime.
    let libraries = bench.dir.join("libraries");
    cargo
        .env("CUKILN_CACHE_DIR", bench.dir.join("patch-cache"))
        .env("CUDA_COMPUTE_CAP", "80")
        .env("LIBRARY_PATH", libraries);
    cargo
}

/// Leaves nothing compiled or cached, and nothing to download.
fn start_afresh(bench: &Bench, project: &Path) -> Result {
    bench.empty("patch-cache")?;
    let runtime = bench.empty("libraries")?.join("libcudart.so");
    // The program calls none of its functions.
    write(runtime, "/* An empty linker script. */")?;
    read(&mut bench.cargo(project, "fetch"))?;
    read(&mut bench.cargo(project, "clean")).map(drop)
}

fn measure(
    bench: &Bench,
    subject: &Subject,
    project: &Path,
    variables: &[(&str, String)],
) -> Result<Timings> {
    start_afresh(bench, project)?;
    let build = || time(cargo_build(bench, project).envs(variables.iter().cloned()));
    let cold = build()?;
    let again = if project.ends_with("patched") {
        read(&mut bench.cargo(project, "clean"))?;
        build()?
    } else {
        // The real cudaforge keeps nothing outside `target`, so `cargo clean` brings back the state that was just timed.
        cold
    };
    let header = project.join(subject.header);
    write(&header, fs::read_to_string(&header)? + "\n// A comment.\n")?;
    Ok([cold, again, build()?])
}

fn report(subject: &Subject, ours: Timings, theirs: Timings) {
    let cases = ["cold", "after `cargo clean`", "a comment added to a header"];
    for (case, (ours, theirs)) in cases.iter().zip(ours.into_iter().zip(theirs)) {
        row(
            &format!("{}, {case}", subject.name),
            ours,
            "cudaforge",
            theirs,
            None,
        );
    }
}

fn unedited(bench: &Bench, subject: &Subject) -> Result {
    let with = |is_patched| measure(bench, subject, &copy(bench, subject, is_patched)?, &[]);
    report(subject, with(true)?, with(false)?);
    Ok(())
}

pub(super) fn candle(bench: &Bench) -> Result {
    unedited(
        bench,
        &Subject {
            name: "candle-kernels",
            version: CANDLE_VERSION,
            header: "src/compatibility.cuh",
        },
    )
}

pub(super) fn paged_attention(bench: &Bench) -> Result {
    unedited(
        bench,
        &Subject {
            name: "mistralrs-paged-attn",
            version: "0.8.1",
            header: "src/cuda/pagedattention.cuh",
        },
    )
}

const FLASH: Subject = Subject {
    name: "candle-flash-attn",
    version: CANDLE_VERSION,
    header: "kernels/flash.h",
};

/// Times the first build of the whole crate, with the stand-in and this `CUKILN_ONLY`.
pub(super) fn flash_with_only(bench: &Bench, only: &str) -> Result<Timing> {
    let project = copy(bench, &FLASH, true)?;
    start_afresh(bench, &project)?;
    let cutlass = bench.cutlass()?.with_file_name("");
    time(
        cargo_build(bench, &project)
            .env("CUKILN_HEADERS_CUTLASS", cutlass)
            .env("CUKILN_ONLY", only),
    )
}

/// With two of its 53 files, most kernels turned off, and the benchmark's copy of CUTLASS.
pub(super) fn flash(bench: &Bench) -> Result {
    let subject = &FLASH;
    let cutlass = bench.cutlass()?;
    let switches: Vec<_> = FLASH_FLAGS
        .split_whitespace()
        .filter(|flag| flag.starts_with("-D"))
        .collect();
    let variables = [
        ("NVCC_APPEND_FLAGS", switches.join(" ")),
        (
            "CUKILN_HEADERS_CUTLASS",
            cutlass.with_file_name("").display().to_string(),
        ),
    ];
    let with = |is_patched: bool| {
        let project = copy(bench, subject, is_patched)?;
        let mut script = fs::read_to_string(project.join("build.rs"))?.replace(
            "KERNEL_FILES.iter().collect()",
            &format!("vec![{API:?}, {KERNEL:?}]"),
        );
        if !is_patched {
            // The real one can only get CUTLASS by cloning it.
            let local = format!(".include_path({cutlass:?}).arg(\"-DUSE_CUTLASS\")");
            script = script.replace(".with_cutlass(Some(CUTLASS_COMMIT))", &local);
        }
        write(project.join("build.rs"), script)?;
        measure(bench, subject, &project, &variables)
    };
    report(subject, with(true)?, with(false)?);
    Ok(())
}
