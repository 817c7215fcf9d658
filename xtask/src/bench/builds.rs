//! The cases that build candle's modules.

use super::corpus::MODULES;
use super::peers::{Sccache, Server};
use super::timing::{Timing, row, time};
use super::{Bench, copy_dir, novel, path_dependencies, write, write_crate};
use crate::{Result, shell::read};
use std::{fs, path::Path};

impl Bench {
    /// Times a build of `project` after emptying the cache called `cache`.
    fn cold(&self, project: &Path, cache: &str) -> Result<Timing> {
        self.empty(cache)?;
        time(&mut self.cukiln(project, cache)?)
    }

    /// sccache, with both caches warm for `project`.
    fn warm_up(&self, project: &Path) -> Result<Sccache> {
        let sccache = Sccache::start(&self.dir.join("sccache"))?;
        sccache.build(self, project)?;
        read(&mut self.cukiln(project, "cache")?)?;
        Ok(sccache)
    }
}

pub(super) fn cold(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let [ours, bare, sccache] = bench.medians([
        &|_| bench.cold(&project, "cache"),
        &|_| bench.bare(&project, &MODULES, &[90]),
        &|_| Sccache::start(&bench.empty("sccache")?)?.build(bench, &project),
    ])?;
    bench.compare_modules(&bench.dir.join("out"))?;
    row("Cold", ours, "bare nvcc", bare, Some(1.05));
    row("Cold", ours, "sccache", sccache, Some(1.0));
    Ok(())
}

pub(super) fn cold_script(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let build = "if std::env::var(\"MEASURED\").is_ok() { cukiln_build::build(); }";
    write_crate(&project, "app", &path_dependencies(), build, "fn main() {}")?;
    read(&mut bench.cargo(&project, "build"))?;
    let script = |_| {
        bench.empty("cache")?;
        bench.script(&project, "cache")
    };
    let [ours, bare] = bench.medians([&script, &|_| bench.bare(&project, &MODULES, &[90])])?;
    row(
        "Cold, unoptimised build script",
        ours,
        "bare nvcc",
        bare,
        None,
    );
    Ok(())
}

pub(super) fn beside_a_copy(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    read(&mut bench.cukiln(&project, "cache")?)?;
    let outputs = bench.empty("outputs")?;
    fs::rename(bench.dir.join("out"), &outputs)?;
    let copy = |_| {
        let to = bench.empty("out")?;
        Timing::of(|| copy_dir(&outputs, &to))
    };
    let [ours, copy] = bench.medians([&|_| time(&mut bench.cukiln(&project, "cache")?), &copy])?;
    row(
        "Warm, release command",
        ours,
        "a plain copy",
        copy,
        Some(6.0),
    );
    Ok(())
}

pub(super) fn warm(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let cudaforge = bench.cudaforge()?;
    let sccache = bench.warm_up(&project)?;
    let build = "cukiln_build::build();";
    write_crate(&project, "app", &path_dependencies(), build, "fn main() {}")?;
    read(&mut bench.cargo(&project, "build"))?;
    let [command, script, theirs, cudaforge] = bench.medians([
        &|_| time(&mut bench.cukiln(&project, "cache")?),
        &|_| bench.script(&project, "cache"),
        &|_| sccache.build(bench, &project),
        &|_| bench.script(&cudaforge, "cache"),
    ])?;
    let case = "Warm, release command";
    row(case, command, &sccache.name()?, theirs, Some(0.02));
    let case = "Warm, unoptimised build script";
    row(case, script, "sccache", theirs, Some(0.1));
    let peer = "cudaforge after `cargo clean`";
    row(case, script, peer, cudaforge, None);
    Ok(())
}

fn comment(bench: &Bench) -> Result {
    let lines = |run| format!("// Comment {}.\n", novel(run)).repeat(run + 2);
    header_edit(bench, "Comment lines added to a shared header", lines, 0.2)
}

fn helper(bench: &Bench) -> Result {
    let helper = |run| {
        format!(
            "#ifndef HELPER\n#define HELPER\ninline __device__ int unused_{}() {{ return 1; }}\n#endif\n",
            novel(run)
        )
    };
    let case = "An unused helper added to a shared header";
    header_edit(bench, case, helper, 0.45)
}

/// Puts each run's `addition` at the top of a header that every module includes. It must not change the code.
fn header_edit(bench: &Bench, case: &str, addition: fn(usize) -> String, target: f64) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let sccache = bench.warm_up(&project)?;
    let header = project.join("cuda/compatibility.cuh");
    let original = fs::read_to_string(&header)?;
    let edits: Vec<_> = (0..=bench.runs)
        .map(|run| addition(run) + &original)
        .collect();
    let ours = |run: usize| {
        write(&header, &edits[run])?;
        let mut build = bench.cukiln(&project, "cache")?;
        let mut report = String::new();
        let timing = Timing::of(|| {
            report = read(build.arg("--json"))?;
            Ok(())
        })?;
        if report.contains("\"ptxas\"") {
            return Err(format!("{case}: ptxas ran").into());
        }
        Ok(timing)
    };
    let theirs = |run: usize| {
        write(&header, &edits[run])?;
        sccache.build(bench, &project)
    };
    // Shown apart, because it may pay for what later edits reuse.
    let first = ours(bench.runs)?;
    let [later, theirs] = bench.medians([&ours, &theirs])?;
    bench.compare_modules(&bench.dir.join("out"))?;
    row(
        &format!("{case}, the first time"),
        first,
        "sccache",
        theirs,
        None,
    );
    row("Each later time", later, "sccache", theirs, Some(target));
    Ok(())
}

pub(super) fn edits(bench: &Bench) -> Result {
    comment(bench)?;
    helper(bench)
}

pub(super) fn archs(bench: &Bench) -> Result {
    const ARCHS: [u32; 6] = [80, 86, 89, 90, 100, 120];
    let modules = &MODULES[3..];
    let with = |setting: &str| {
        let project = bench.corpus("six", &format!("archs = {ARCHS:?}\n{setting}"), modules)?;
        bench.cold(&project, "six-cache")
    };
    let [plain, lowest] =
        bench.medians([&|_| with(""), &|_| with("virtual_arch = 'compute_80'")])?;
    let case = "Cold, 8 modules for 6 archs, `virtual_arch`";
    row(case, lowest, "without it", plain, None);
    Ok(())
}

pub(super) fn team(bench: &Bench) -> Result {
    let first = bench.whole_corpus("corpus")?;
    let second = bench.whole_corpus("elsewhere")?;
    let server = Server::nginx(&bench.empty("nginx")?)?;
    let url = format!("http://127.0.0.1:{}", server.port);
    read(
        bench
            .cukiln(&first, "cache")?
            .env("CUKILN_REMOTE", &url)
            .env("CUKILN_REMOTE_WRITE", "1"),
    )?;
    let fetch = |_| {
        bench.empty("second-cache")?;
        let mut build = bench.cukiln(&second, "second-cache")?;
        time(build.env("CUKILN_REMOTE", &url))
    };
    let [ours, cold] = bench.medians([&fetch, &|_| bench.cold(&first, "cache")])?;
    let case = "Empty local cache, team cache over loopback";
    row(case, ours, "a cold build", cold, Some(0.05));
    Ok(())
}
