//! The cases that build heavy libraries: one of candle's, and a flash-attention that is cut down to fit two cores.

use super::corpus::{FLAGS, candle_crate};
use super::library::Library;
use super::peers::Sccache;
use super::results::add_row;
use super::timing::{Timing, row, time, verdict};
use super::{Bench, copy_dir, novel, path_dependencies, processes, write, write_crate};
use crate::{Result, shell::read};
use std::{fs, process::Stdio, time::Duration};

pub const KERNEL: &str = "kernels/flash_fwd_hdim32_fp16_sm80.cu";
const SECOND_KERNEL: &str = "kernels/flash_fwd_hdim32_bf16_sm80.cu";
pub const API: &str = "kernels/flash_api.cu";

/// candle-flash-attn's own flags, and then those that leave out most of each file's kernels.
pub const FLASH_FLAGS: &str = "-std=c++17 -O3 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math \
    -U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__ -U__CUDA_NO_HALF2_OPERATORS__ \
    -U__CUDA_NO_BFLOAT16_CONVERSIONS__ \
    -DFLASHATTENTION_DISABLE_DROPOUT -DFLASHATTENTION_DISABLE_ALIBI -DFLASHATTENTION_DISABLE_UNEVEN_K \
    -DFLASHATTENTION_DISABLE_SOFTCAP -DFLASHATTENTION_DISABLE_LOCAL";

/// A fresh copy of flash-attention, configured as a library of `sources`.
pub(super) fn flash(bench: &Bench, sources: &[&str], archs: &[u32]) -> Result<Library> {
    let project = bench.empty("flash")?;
    let kernels = candle_crate("candle-flash-attn")?.join("kernels");
    copy_dir(&kernels, &project.join("kernels"))?;
    let mut flags: Vec<_> = FLASH_FLAGS.split_whitespace().map(String::from).collect();
    flags.push(format!("-I{}", bench.cutlass()?.display()));
    let library = Library {
        project,
        sources: sources.iter().map(|source| source.to_string()).collect(),
        flags,
        archs: archs.into(),
    };
    library.configure("")?;
    Ok(library)
}

pub(super) fn host_edit(bench: &Bench) -> Result {
    const SOURCE: &str = "cuda/mmq_gguf/mmq_instance_q4_0.cu";
    const HOST_CODE: &str = "const bool use_stream_k = (";
    let library = Library {
        project: bench.candle("mmq", "")?,
        sources: vec![SOURCE.into()],
        flags: FLAGS.map(String::from).into(),
        archs: vec![90],
    };
    library.configure("")?;
    let source = library.project.join(SOURCE);
    let original = fs::read_to_string(&source)?;
    if !original.contains(HOST_CODE) {
        return Err("the line to edit is not there".into());
    }
    let edit_and_build = |run| {
        let edited = format!("{HOST_CODE}nsm != {} && ", novel(run));
        write(&source, original.replacen(HOST_CODE, &edited, 1))?;
        library.build(bench)
    };
    library.cold(bench)?;
    // Shown apart, because it may pay for what later edits reuse.
    let first = edit_and_build(bench.runs)?;
    let [later, bare] = library.beside_nvcc(bench, &edit_and_build)?;
    let case = "The first host-only edit in `mmq_instance_q4_0.cu`";
    row(case, first, "bare nvcc", bare, None);
    row("Each later one", later, "bare nvcc", bare, Some(0.15));
    Ok(())
}

pub(super) fn cold(bench: &Bench) -> Result {
    let library = flash(bench, &[KERNEL, API], &[80])?;
    let [ours, bare] = library.beside_nvcc(bench, &|_| library.cold(bench))?;
    row("Flash-attention, cold", ours, "bare nvcc", bare, Some(1.05));
    Ok(())
}

pub(super) fn added_arch(bench: &Bench) -> Result {
    let mut library = flash(bench, &[KERNEL, API], &[80])?;
    library.cold(bench)?;
    let with_sm_80 = bench.empty("sm_80-cache")?;
    copy_dir(&bench.dir.join("library-cache"), &with_sm_80)?;
    library.archs.push(90);
    library.configure("")?;
    let [ours, bare] = library.beside_nvcc(bench, &|_| {
        copy_dir(&with_sm_80, &bench.empty("library-cache")?)?;
        library.build(bench)
    })?;
    let case = "Flash-attention, sm_90 added to sm_80";
    row(case, ours, "bare nvcc on both", bare, Some(0.65));
    Ok(())
}

pub(super) fn two_archs(bench: &Bench) -> Result {
    let library = flash(bench, &[KERNEL], &[80, 90])?;
    let [ours, bare] = library.beside_nvcc(bench, &|_| library.cold(bench))?;
    let case = "Flash-attention, one file for two archs";
    row(case, ours, "bare nvcc", bare, Some(0.65));
    Ok(())
}

/// The machine code is not compared: `virtual_arch` is allowed to change it.
pub(super) fn virtual_arch(bench: &Bench) -> Result {
    let library = flash(bench, &[KERNEL], &[80, 86, 89, 90])?;
    library.configure("virtual_arch = 'compute_80'")?;
    let [ours, bare] = bench.medians([&|_| library.cold(bench), &|_| library.bare(bench)])?;
    let case = "Flash-attention, one file for 80, 86, 89 and 90 from one `virtual_arch`";
    row(case, ours, "bare nvcc", bare, Some(0.4));
    Ok(())
}

pub(super) fn fast(bench: &Bench) -> Result {
    let library = flash(bench, &[KERNEL], &[80])?;
    let ours = |_| {
        bench.empty("library-cache")?;
        let mut build = bench.cukiln(&library.project, "library-cache")?;
        time(build.env("CUKILN_FAST", "1"))
    };
    let [ours, bare] = bench.medians([&ours, &|_| library.bare(bench)])?;
    let case = "Flash-attention, one file, cold, `CUKILN_FAST=1`";
    row(case, ours, "bare nvcc", bare, None);
    Ok(())
}

/// One cold build of two files, each of which peaks near 2.6 GB. Their memory is sampled 20 times a second.
pub(super) fn memory(bench: &Bench) -> Result {
    const LIMIT_GIB: u64 = 4;
    let library = flash(bench, &[KERNEL, SECOND_KERNEL], &[80])?;
    bench.empty("library-cache")?;
    let mut command = bench.cukiln(&library.project, "library-cache")?;
    command.env("CUKILN_MEMORY", format!("{LIMIT_GIB}GiB"));
    // CUTLASS's warnings would bury the table.
    let log = bench.dir.join("memory.log");
    command
        .stdout(Stdio::null())
        .stderr(fs::File::create(&log)?);
    let mut peak = 0;
    let timing = Timing::of(|| {
        let mut build = command.spawn()?;
        loop {
            match build.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    let printed = fs::read_to_string(&log)?;
                    return Err(format!("the build ended with {status}\n{printed}").into());
                }
                None => peak = peak.max(processes::memory_below(build.id())),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    })?;
    if peak == 0 {
        return Err("no compiler was seen: this case needs Linux's /proc".into());
    }
    add_row(format!(
        "| Two flash-attention files, `CUKILN_MEMORY={LIMIT_GIB}GiB` | {timing}; the compilers together peak at {:.2} GiB | | | {} |",
        peak as f64 / f64::from(1 << 30),
        verdict(&format!("{LIMIT_GIB} GiB"), peak <= LIMIT_GIB << 30)
    ));
    Ok(())
}

/// As many objects as the whole of flash-attention has. Each includes all of its headers and has one trivial kernel,
/// since the real kernels take hours to compile once. Both caches are kept between runs of the benchmark.
pub(super) fn warm(bench: &Bench) -> Result {
    let mut library = flash(bench, &[], &[80])?;
    for n in 0..53 {
        let source = format!("kernels/unit{n}.cu");
        let text = format!(
            "#include \"flash_fwd_launch_template.h\"\n__global__ void unit{n}(int* out) {{ *out = {n}; }}\n"
        );
        write(library.project.join(&source), text)?;
        library.sources.push(source);
    }
    library.configure("")?;
    let project = &library.project;
    let script = "if std::env::var(\"MEASURED\").is_ok() { cukiln_build::build(); }";
    write_crate(project, "app", &path_dependencies(), script, "fn main() {}")?;
    read(&mut bench.cargo(project, "build"))?;

    let sccache = Sccache::start(&bench.dir.join("cutlass-sccache"))?;
    let ours = |_| bench.script(project, "cutlass-cache");
    let theirs = |_| sccache.time(bench, |nvcc| library.compile(bench, nvcc));
    // These fill the caches.
    ours(0)?;
    theirs(0)?;
    let [ours, theirs] = bench.medians([&ours, &theirs])?;
    let case = "Warm, 53 objects that share CUTLASS, as an unoptimised build script";
    row(case, ours, "sccache", theirs, Some(0.05));
    Ok(())
}
