//! `bench`: each case alternates cukiln with its peers on the same two jobs, and reports medians and their ratio.

mod builds;
mod code;
mod corpus;
mod downstream;
mod heavy;
mod library;
mod only;
mod patch;
mod peers;
mod processes;
mod results;
mod scale;
mod timing;
mod wrapper;

use crate::Result;
use crate::shell::{self, cargo, target};
use std::path::{Path, PathBuf};
use std::{fs, process::Command, sync::Mutex};
use timing::Timing;

const JOBS: usize = 2;

type Case = fn(&Bench) -> Result;
/// The cases that run when none is named. Together they must take less than 40 minutes on two cores.
const CASES: &[(&str, Case)] = &[
    ("cold", builds::cold),
    ("warm", builds::warm),
    ("copy", builds::beside_a_copy),
    ("edits", builds::edits),
    ("only-kernel", only::one_kernel),
    ("host-edit", heavy::host_edit),
    ("flash-cold", heavy::cold),
    ("compile", peers::compile_time),
    ("open", scale::open),
];
/// Those that run only by name.
const OTHER_CASES: &[(&str, Case)] = &[
    ("downstream", downstream::by_git_url),
    ("toolkits", downstream::toolkits),
    ("script", builds::cold_script),
    ("archs", builds::archs),
    ("team", builds::team),
    ("flash-added-arch", heavy::added_arch),
    ("flash-two-archs", heavy::two_archs),
    ("flash-virtual", heavy::virtual_arch),
    ("flash-memory", heavy::memory),
    ("flash-fast", heavy::fast),
    ("flash-warm", heavy::warm),
    ("only-flash", only::flash_attention),
    ("scale", scale::units),
    ("open-compressed", scale::open_compressed),
    ("patch-candle", patch::candle),
    ("patch-flash", patch::flash),
    ("patch-paged-attn", patch::paged_attention),
    ("wrapper-ggml", wrapper::ggml),
    ("wrapper-cc", wrapper::cc_crate),
];

#[derive(Clone)]
struct Bench {
    /// Holds the projects, their caches and their outputs.
    dir: PathBuf,
    nvcc: PathBuf,
    runs: usize,
}

/// Something to time, given the run's number. It returns its own timing, so that it can prepare first.
type Contender<'a> = &'a dyn Fn(usize) -> Result<Timing>;

fn write(path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result {
    if let Some(parent) = path.as_ref().parent() {
        fs::create_dir_all(parent)?;
    }
    Ok(fs::write(path, text)?)
}

fn copy_dir(from: &Path, to: &Path) -> Result {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_dir(&entry.path(), &copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// A number for an edit, which no earlier run has cached.
fn novel(run: usize) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("1{}{run}", now.as_secs() % 1_000_000)
}

/// Times `commands`, started in order, `JOBS` at a time.
fn run_all(commands: Vec<Command>) -> Result<Timing> {
    let queue = Mutex::new(commands.into_iter());
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some(mut command) = next() {
            shell::read(&mut command).map_err(|error| error.to_string())?;
        }
        Ok::<_, String>(())
    };
    Timing::of(|| {
        std::thread::scope(|scope| {
            for job in [(); JOBS].map(|()| scope.spawn(work)) {
                job.join().map_err(|_| "a job panicked")??;
            }
            Ok(())
        })
    })
}

impl Bench {
    /// The median of each contender, taken in turns.
    fn medians<const N: usize>(&self, contenders: [Contender<'_>; N]) -> Result<[Timing; N]> {
        let mut timings = [const { Vec::new() }; N];
        for run in 0..self.runs {
            for index in (0..N).map(|turn| (turn + run) % N) {
                timings[index].push(contenders[index](run)?);
            }
        }
        Ok(timings.map(|timings| Timing::median(&timings)))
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
        for (name, _) in std::env::vars() {
            if name.starts_with("CUKILN_") || name == "CARGO_TARGET_DIR" {
                command.env_remove(name);
            }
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

/// What the command line asks for.
struct Options {
    cases: Vec<&'static (&'static str, Case)>,
    runs: usize,
    /// Only get the kernels and sccache.
    fetch: bool,
    /// Take the results that an earlier run has kept.
    resume: bool,
}

impl Options {
    fn parse(arguments: &[&str]) -> Result<Self> {
        let mut options = Self {
            cases: Vec::new(),
            runs: 3,
            fetch: false,
            resume: false,
        };
        let known = || CASES.iter().chain(OTHER_CASES);
        let mut arguments = arguments.iter();
        while let Some(&argument) = arguments.next() {
            if argument == "--fetch" {
                options.fetch = true;
            } else if argument == "--resume" {
                options.resume = true;
            } else if argument == "--runs" {
                let runs = arguments.next().and_then(|runs| runs.parse().ok());
                options.runs = runs.filter(|n| *n > 0).ok_or("--runs needs a number")?;
            } else if let Some(case) = known().find(|(name, _)| *name == argument) {
                options.cases.push(case);
            } else {
                let names: Vec<_> = known().map(|(name, _)| *name).collect();
                return Err(format!("no case `{argument}`; there are {}", names.join(", ")).into());
            }
        }
        if options.cases.is_empty() {
            options.cases.extend(CASES);
        }
        Ok(options)
    }
}

pub fn run(arguments: &[&str]) -> Result {
    let options = Options::parse(arguments)?;
    let toolchain = shell::toolchain()?;
    let bench = Bench {
        dir: std::env::temp_dir().join("cukiln-bench"),
        nvcc: toolchain.nvcc,
        runs: options.runs,
    };
    if options.fetch {
        for name in ["candle-kernels", "candle-flash-attn"] {
            println!("{}", corpus::candle_crate(name)?.display());
        }
        println!("{}", bench.cutlass()?.display());
        println!("{}", peers::Sccache::program()?.display());
        return Ok(());
    }
    shell::run(&mut cargo("build --release --package cargo-cukiln"))?;
    let commit = shell::read(
        Command::new("git")
            .args(["describe", "--always", "--dirty"])
            .current_dir(shell::root()),
    );
    let conditions = format!(
        "cukiln {}, nvcc {}, {}, {JOBS} jobs, medians of {}",
        commit.unwrap_or_default().trim(),
        toolchain.release,
        toolchain.host,
        bench.runs
    );
    let results = results::Results::new(target().join("bench"), conditions.clone());
    println!(
        "{conditions}, in {}\n\n{}",
        bench.dir.display(),
        timing::HEADER
    );
    let mut failures = Vec::new();
    for (name, case) in options.cases {
        if let Some(rows) = results.kept(name).filter(|_| options.resume) {
            print!("{rows}");
            continue;
        }
        // A whole run is long, so one case that fails must not cost the results of the others.
        if let Err(error) = results.keep(name, || case(&bench)) {
            eprintln!("error: in the case `{name}`: {error}");
            failures.push(*name);
        }
    }
    if !failures.is_empty() {
        return Err(format!("these cases failed: {}", failures.join(", ")).into());
    }
    Ok(())
}
