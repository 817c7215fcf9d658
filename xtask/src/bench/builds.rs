//! The cases that build the corpus.

use super::corpus::MODULES;
use super::peers::{Sccache, Server};
use super::{Bench, path_dependencies, row, seconds, time, write, write_crate};
use crate::{Result, shell::read};
use std::{fs, path::Path};

/// Text that no earlier run has cached.
fn novel(run: usize) -> String {
    format!(
        "{}{run}",
        std::time::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs()
            % 1_000_000
    )
}

impl Bench {
    fn cold(&self, project: &Path) -> Result<f64> {
        self.empty("cache")?;
        time(&mut self.cukiln(project, "cache")?)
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
    let sccache = |_| Sccache::start(&bench.empty("sccache")?)?.build(bench, &project);
    let [ours, bare, theirs] = bench.medians([
        &|_| bench.cold(&project),
        &|_| bench.bare(&project, &MODULES, &[90]),
        &sccache,
    ])?;
    row("Cold", ours, "bare nvcc", bare, Some(1.1));
    row("Cold", ours, "sccache", theirs, Some(1.0));
    Ok(())
}

pub(super) fn warm(bench: &Bench) -> Result {
    let (project, cudaforge) = (bench.whole_corpus("corpus")?, bench.cudaforge()?);
    let sccache = bench.warm_up(&project)?;
    let outputs = bench.empty("outputs")?;
    fs::rename(bench.dir.join("out"), &outputs)?;
    write_crate(
        &project,
        "app",
        &path_dependencies(),
        "cukiln_build::build();",
        "fn main() {}",
    )?;
    read(&mut bench.cargo(&project, "build"))?;
    let copy = |_| {
        let to = bench.empty("out")?;
        seconds(|| {
            Ok(fs::read_dir(&outputs)?
                .flatten()
                .try_for_each(|file| fs::copy(file.path(), to.join(file.file_name())).map(drop))?)
        })
    };
    let [command, script, theirs, copy, cudaforge] = bench.medians([
        &|_| time(&mut bench.cukiln(&project, "cache")?),
        &|_| bench.script(&project),
        &|_| sccache.build(bench, &project),
        &copy,
        &|_| bench.script(&cudaforge),
    ])?;
    row(
        "Warm, release command",
        command,
        &sccache.name()?,
        theirs,
        Some(0.02),
    );
    row("Warm, release command", command, "a plain copy", copy, None);
    row(
        "Warm, unoptimised build script",
        script,
        "sccache",
        theirs,
        Some(0.1),
    );
    row(
        "Warm, unoptimised build script",
        script,
        "cudaforge after `cargo clean`",
        cudaforge,
        None,
    );
    Ok(())
}

pub(super) fn edits(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let (sccache, header) = (
        bench.warm_up(&project)?,
        project.join("cuda/compatibility.cuh"),
    );
    let original = fs::read_to_string(&header)?;
    type Edit = fn(usize, &str) -> String;
    let comment: Edit = |run, novel| format!("// Comment {novel}.\n").repeat(run + 2);
    let helper: Edit = |_, novel| {
        format!(
            "#ifndef HELPER\n#define HELPER\ninline __device__ int unused_{novel}() {{ return 1; }}\n#endif\n"
        )
    };
    for (case, edit, target) in [
        ("Comment lines added to a shared header", comment, 0.2),
        ("An unused helper added to it", helper, 1.0),
    ] {
        let edits: Vec<_> = (0..bench.runs)
            .map(|run| edit(run, &novel(run)) + &original)
            .collect();
        let ours = |run: usize| {
            write(&header, &edits[run])?;
            let mut report = String::new();
            let seconds = seconds(|| {
                read(bench.cukiln(&project, "cache")?.arg("--json")).map(|json| report = json)
            })?;
            if report.contains("\"ptxas\"") {
                Err(format!("{case}: ptxas ran").into())
            } else {
                Ok(seconds)
            }
        };
        let [ours, theirs] = bench.medians([&ours, &|run| {
            write(&header, &edits[run]).and_then(|()| sccache.build(bench, &project))
        }])?;
        row(case, ours, "sccache", theirs, Some(target));
    }
    Ok(())
}

pub(super) fn archs(bench: &Bench) -> Result {
    const ARCHS: [u32; 6] = [80, 86, 89, 90, 100, 120];
    let project = bench.corpus(
        "six",
        &format!("archs = {ARCHS:?}\nshare_front_end = true"),
        &MODULES[3..],
    )?;
    let ours = |_| {
        bench
            .empty("six-cache")
            .and_then(|_| time(&mut bench.cukiln(&project, "six-cache")?))
    };
    let [ours, bare] = bench.medians([&ours, &|_| bench.bare(&project, &MODULES[3..], &ARCHS)])?;
    row(
        "Cold, 8 modules for 6 archs, `share_front_end`",
        ours,
        "bare nvcc",
        bare,
        Some(0.92),
    );
    Ok(())
}

pub(super) fn fast(bench: &Bench) -> Result {
    let project = bench.whole_corpus("corpus")?;
    let build = || time(bench.cukiln(&project, "cache")?.env("CUKILN_FAST", "1"));
    build()?;
    let (source, old) = (project.join("cuda/quantized.cu"), "amax / 127;");
    let original = Some(fs::read_to_string(&source)?)
        .filter(|text| text.contains(old))
        .ok_or("the line to edit is not there")?;
    let edit = |run| {
        write(
            &source,
            original.replacen(old, &format!("amax / {}.f;", novel(run)), 1),
        )
    };
    let [ours, bare] = bench.medians([&|run| edit(run).and_then(|()| build()), &|run| {
        edit(run).and_then(|()| bench.bare(&project, &MODULES[..1], &[90]))
    }])?;
    row(
        "One kernel of `quantized.cu` edited, `CUKILN_FAST=1`",
        ours,
        "bare nvcc",
        bare,
        Some(0.2),
    );
    Ok(())
}

pub(super) fn team(bench: &Bench) -> Result {
    let (first, second) = (
        bench.whole_corpus("corpus")?,
        bench.whole_corpus("elsewhere")?,
    );
    let server = Server::nginx(&bench.empty("nginx")?)?;
    let url = format!("http://127.0.0.1:{}", server.port);
    read(
        bench
            .cukiln(&first, "cache")?
            .env("CUKILN_REMOTE", &url)
            .env("CUKILN_REMOTE_WRITE", "1"),
    )?;
    let fetch = |_| {
        bench.empty("second-cache").and_then(|_| {
            time(
                bench
                    .cukiln(&second, "second-cache")?
                    .env("CUKILN_REMOTE", &url),
            )
        })
    };
    let [ours, cold] = bench.medians([&fetch, &|_| bench.cold(&first)])?;
    row(
        "Empty local cache, team cache over loopback",
        ours,
        "a cold build",
        cold,
        Some(0.05),
    );
    Ok(())
}
