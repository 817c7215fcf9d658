//! `bench`: each case alternates cukiln with its peers on the same two jobs, and reports medians and their ratio.

mod builds;
mod corpus;
mod downstream;
mod peers;
mod scale;

use crate::Result;
use crate::shell::{self, cargo, target};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, process::Command};

const JOBS: usize = 2;

type Case = fn(&Bench) -> Result;
const CASES: [(&str, Case); 10] = [
    ("downstream", downstream::run),
    ("cold", builds::cold),
    ("warm", builds::warm),
    ("edits", builds::edits),
    ("archs", builds::archs),
    ("fast", builds::fast),
    ("team", builds::team),
    ("compile", peers::compile_time),
    ("scale", scale::units),
    ("open", scale::open),
];

struct Bench {
    dir: PathBuf,
    nvcc: PathBuf,
    runs: usize,
}

/// Something to time. It returns its own seconds, so that it can prepare first.
type Contender<'a> = &'a dyn Fn(usize) -> Result<f64>;

fn seconds(work: impl FnOnce() -> Result) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn time(command: &mut Command) -> Result<f64> {
    seconds(|| shell::read(command).map(drop))
}

fn write(path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result {
    path.as_ref().parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, text)?)
}

/// Prints one row: cukiln's seconds beside a peer's, and whether their ratio is within `target`.
fn row(case: &str, ours: f64, peer: &str, theirs: f64, target: Option<f64>) {
    let show = |seconds: f64| {
        if seconds < 1.0 {
            format!("{:.2} ms", seconds * 1e3)
        } else {
            format!("{seconds:.2} s")
        }
    };
    let verdict = target.map(|target| {
        format!(
            "{target}x: {}",
            if ours / theirs <= target {
                "met"
            } else {
                "MISSED"
            }
        )
    });
    println!(
        "| {case} | {} | {peer}: {} | {:.3}x | {} |",
        show(ours),
        show(theirs),
        ours / theirs,
        verdict.unwrap_or_default()
    );
}

impl Bench {
    /// The median of each contender, taken in turns.
    fn medians<const N: usize>(&self, contenders: [Contender<'_>; N]) -> Result<[f64; N]> {
        let mut times = [const { Vec::new() }; N];
        for run in 0..self.runs {
            for index in (0..N).map(|turn| (turn + run) % N) {
                times[index].push(contenders[index](run)?);
            }
        }
        Ok(times.map(|mut times| {
            *times
                .select_nth_unstable_by(self.runs / 2, f64::total_cmp)
                .1
        }))
    }

    /// An empty folder.
    fn empty(&self, name: &str) -> Result<PathBuf> {
        let dir = self.dir.join(name);
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir)?;
        Ok(dir)
    }

    /// Gives a command this toolkit, and the cache called `cache`.
    fn configure(&self, mut command: Command, cache: &str) -> Command {
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("CUKILN_") || name == "CARGO_TARGET_DIR")
        {
            command.env_remove(name);
        }
        command
            .env("NVCC", &self.nvcc)
            .env("CUKILN_CACHE_DIR", self.dir.join(cache))
            .env_remove("CUDA_COMPUTE_CAP");
        command
    }

    /// The release command's build of `project` into an empty folder.
    fn cukiln(&self, project: &Path, cache: &str) -> Result<Command> {
        let mut command =
            self.configure(Command::new(target().join("release/cargo-cukiln")), cache);
        command
            .args(["build", "-j", &JOBS.to_string(), "--out"])
            .arg(self.empty("out")?)
            .current_dir(project);
        Ok(command)
    }

    /// Cargo in a crate of the benchmark's.
    fn cargo(&self, dir: &Path, arguments: &str) -> Command {
        let mut command = self.configure(cargo(arguments), "cache");
        command
            .current_dir(dir)
            .env("CARGO_BUILD_JOBS", JOBS.to_string());
        command
    }
}

/// Writes a crate called `name` in `dir`, with these tables in its manifest.
fn write_crate(dir: &Path, name: &str, tables: &str, script: &str, main: &str) -> Result {
    write(
        dir.join("Cargo.toml"),
        format!("[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n{tables}"),
    )?;
    write(
        dir.join("build.rs"),
        format!("fn main() {{\n    {script}\n}}\n"),
    )?;
    write(dir.join("src/main.rs"), main)
}

/// The tables that depend on this checkout by its folder.
fn path_dependencies() -> String {
    let root = shell::root().display().to_string();
    format!(
        "[build-dependencies]\ncukiln-build.path = '{root}/build-support'\n[dependencies]\ncukiln.path = '{root}/runtime'\n"
    )
}

pub fn run(arguments: &[&str]) -> Result {
    let (mut runs, mut chosen, mut arguments) = (3, Vec::new(), arguments.iter());
    while let Some(&argument) = arguments.next() {
        match CASES.iter().find(|(name, _)| *name == argument) {
            Some(case) => chosen.push(*case),
            None if argument == "--runs" => {
                runs = arguments
                    .next()
                    .and_then(|n| n.parse().ok())
                    .filter(|n| *n > 0)
                    .ok_or("--runs needs a number")?
            }
            None => {
                return Err(format!(
                    "no case `{argument}`; there are {:?}",
                    CASES.map(|(name, _)| name)
                )
                .into());
            }
        }
    }
    let toolchain = shell::toolchain()?;
    shell::run(&mut cargo("build --release --package cargo-cukiln"))?;
    let bench = Bench {
        dir: std::env::temp_dir().join("cukiln-bench"),
        nvcc: toolchain.nvcc,
        runs,
    };
    println!(
        "nvcc {}, {}, {JOBS} jobs, medians of {runs}, in {}\n",
        toolchain.release,
        toolchain.host,
        bench.dir.display()
    );
    println!("| Case | cukiln | Beside | Ratio | Target |\n|---|---|---|---|---|");
    if chosen.is_empty() {
        &CASES[..]
    } else {
        &chosen
    }
    .iter()
    .try_for_each(|(_, case)| case(&bench))
}
