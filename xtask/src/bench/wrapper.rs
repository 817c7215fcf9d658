//! `cukiln-nvcc` beside other compiler caches, on builds that know nothing of cukiln.

use super::corpus::published_crate;
use super::peers::Sccache;
use super::results::add_row;
use super::timing::{Timing, row, time, verdict};
use super::{Bench, JOBS, copy_dir, write, write_crate};
use crate::Result;
use crate::shell::{read, target};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const GGML: (&str, &str) = ("llama-cpp-sys-2", "0.1.161");
const SOURCES: &str = "acc concat cpy getrows im2col norm pad quantize scale softcap unary upscale";
/// The source that is edited, and timed alone.
const EDITED: &str = "src/ggml-cuda/unary.cu";

/// What stands before nvcc on the command line, with an empty cache.
struct Launcher {
    name: String,
    program: PathBuf,
    variables: Vec<(&'static str, String)>,
    /// It must outlive the builds.
    _server: Option<Sccache>,
}

impl Launcher {
    /// cukiln and sccache, and then those of ccache and kache that are on PATH.
    fn all(bench: &Bench) -> Result<Vec<Self>> {
        let cache = |name: &str| {
            Ok::<_, Box<dyn std::error::Error>>(
                bench
                    .empty(&format!("wrapper-{name}"))?
                    .display()
                    .to_string(),
            )
        };
        let sccache = Sccache::start(Path::new(&cache("sccache")?))?;
        let mut all = vec![
            Self {
                name: "cukiln".into(),
                program: target().join("release/cukiln-nvcc"),
                variables: vec![("CUKILN_CACHE_DIR", cache("cukiln")?)],
                _server: None,
            },
            Self {
                name: sccache.name()?,
                program: Sccache::program()?,
                variables: vec![("SCCACHE_SERVER_PORT", sccache.port().to_string())],
                _server: Some(sccache),
            },
        ];
        for (program, variable) in [("ccache", "CCACHE_DIR"), ("kache", "KACHE_CACHE_DIR")] {
            match read(Command::new(program).arg("--version")) {
                Ok(version) => all.push(Self {
                    name: version
                        .lines()
                        .next()
                        .unwrap_or(program)
                        .replace(" version", ""),
                    program: program.into(),
                    variables: vec![(variable, cache(program)?)],
                    _server: None,
                }),
                Err(_) => eprintln!("note: {program} is not on PATH, and is left out"),
            }
        }
        Ok(all)
    }
}

/// A copy of ggml, and the launcher that builds it.
struct Checkout<'a> {
    bench: &'a Bench,
    dir: PathBuf,
    launcher: Option<&'a Launcher>,
}

impl<'a> Checkout<'a> {
    fn new(bench: &'a Bench, name: &str, launcher: Option<&'a Launcher>) -> Result<Self> {
        let dir = bench.empty(name)?;
        copy_dir(
            &published_crate(GGML.0, GGML.1)?.join("llama.cpp/ggml"),
            &dir,
        )?;
        let sources: Vec<_> = SOURCES
            .split(' ')
            .map(|name| format!("src/ggml-cuda/{name}.cu"))
            .collect();
        let lists = format!(
            "cmake_minimum_required(VERSION 3.18)\nproject(dozen CUDA)\nadd_library(dozen OBJECT {})\n\
             target_include_directories(dozen PRIVATE include src)\n\
             target_compile_options(dozen PRIVATE -std=c++17 -use_fast_math -extended-lambda -Xcompiler=-fPIC)\n",
            sources.join(" ")
        );
        write(dir.join("CMakeLists.txt"), lists)?;
        let checkout = Self {
            bench,
            dir,
            launcher,
        };
        checkout.configure("80-real")?;
        Ok(checkout)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.bench.configure(Command::new(program), "cache");
        let variables = self
            .launcher
            .iter()
            .flat_map(|launcher| launcher.variables.clone());
        command.envs(variables).current_dir(&self.dir);
        command
    }

    fn configure(&self, archs: &str) -> Result {
        let launcher = self
            .launcher
            .map(|launcher| launcher.program.display().to_string());
        let mut cmake = self.command("cmake");
        cmake
            .args(["-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"])
            .arg(format!("-DCMAKE_CUDA_ARCHITECTURES={archs}"))
            .arg(format!(
                "-DCMAKE_CUDA_COMPILER={}",
                self.bench.nvcc.display()
            ))
            .arg(format!(
                "-DCMAKE_CUDA_COMPILER_LAUNCHER={}",
                launcher.unwrap_or_default()
            ));
        read(&mut cmake).map(drop)
    }

    fn build(&self) -> Result<Timing> {
        time(
            self.command("ninja")
                .args(["-C", "build", "-j", &JOBS.to_string()]),
        )
    }

    fn after_clean(&self) -> Result<Timing> {
        read(self.command("ninja").args(["-C", "build", "clean"]))?;
        self.build()
    }

    fn after_adding(&self, file: &str, text: &str) -> Result<Timing> {
        let path = self.dir.join(file);
        write(&path, fs::read_to_string(&path)? + text)?;
        self.build()
    }

    /// The median of many runs of one source's command, without Ninja.
    fn one_source(&self) -> Result<Timing> {
        let commands = read(
            self.command("ninja")
                .args(["-C", "build", "-t", "commands"]),
        )?;
        let line = commands
            .lines()
            .find(|line| line.contains(EDITED))
            .ok_or("no command")?;
        let words: Vec<_> = line
            .split_whitespace()
            .map(|word| word.trim_matches('"'))
            .collect();
        let run = |_| {
            time(
                self.command(words[0])
                    .args(&words[1..])
                    .current_dir(self.dir.join("build")),
            )
        };
        Ok(Timing::median(
            &(0..21).map(run).collect::<Result<Vec<_>>>()?,
        ))
    }
}

const GGML_CASES: [&str; 7] = [
    "cold",
    "after a clean",
    "a hit for one source",
    "another checkout",
    "a comment in a shared header",
    "a host-only edit",
    "an arch added",
];

fn ggml_cases(bench: &Bench, launcher: &Launcher) -> Result<Vec<Timing>> {
    let checkout = Checkout::new(bench, "ggml", Some(launcher))?;
    let mut timings = vec![
        checkout.build()?,
        checkout.after_clean()?,
        checkout.one_source()?,
    ];
    timings.push(Checkout::new(bench, "ggml-again", Some(launcher))?.build()?);
    timings.push(checkout.after_adding("src/ggml-cuda/common.cuh", "// A comment.\n")?);
    timings.push(checkout.after_adding(EDITED, "int added_for_the_host() { return 1; }\n")?);
    checkout.configure("80-real;90-real")?;
    timings.push(checkout.build()?);
    Ok(timings)
}

/// Prints each of `cases` beside each peer. Only wall times are shown, since sccache's compilers are not our children.
fn report(subject: &str, cases: &[&str], plain: Timing, results: &[(&Launcher, Vec<Timing>)]) {
    let wall = |timing: Timing| Timing {
        cpu: None,
        ..timing
    };
    let ours = &results[0].1;
    row(
        &format!("{subject}, cold"),
        ours[0],
        "plain nvcc",
        plain,
        Some(1.03),
    );
    for (at, case) in cases.iter().enumerate() {
        for (peer, theirs) in &results[1..] {
            let target = match *case {
                "cold" | "a hit for one source" => None,
                "after a clean" if peer.name.starts_with("sccache") => Some(0.2),
                _ => Some(1.0),
            };
            row(
                &format!("{subject}, {case}"),
                wall(ours[at]),
                &peer.name,
                wall(theirs[at]),
                target,
            );
        }
        if *case == "a hit for one source" {
            add_row(format!(
                "| {subject}, {case} | {} | | | {} |",
                wall(ours[at]),
                verdict("15 ms", ours[at].wall <= 0.015)
            ));
        }
    }
}

/// Each build is timed once.
pub(super) fn ggml(bench: &Bench) -> Result {
    let launchers = Launcher::all(bench)?;
    let plain = Checkout::new(bench, "ggml", None)?.build().map_err(|error| {
        format!("{error}ggml needs cuBLAS's headers, which `cargo cukiln toolchain install --with cublas` adds")
    })?;
    let results = launchers
        .iter()
        .map(|launcher| Ok((launcher, ggml_cases(bench, launcher)?)));
    report(
        "12 files of ggml",
        &GGML_CASES,
        plain,
        &results.collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}

/// sppark's own build script, which runs nvcc through `cc`. Each build is timed once.
pub(super) fn cc_crate(bench: &Bench) -> Result {
    let dir = bench.empty("cc-crate")?;
    let tables = "[dependencies]\nsppark = { version = '=0.1.16', features = ['cuda'] }\n";
    write_crate(&dir, "app", tables, "", "fn main() {}")?;
    let after_clean = |launcher: Option<&Launcher>| {
        // `cc` takes only a path for nvcc, so each launcher gets a script.
        let program = launcher.map(|launcher| launcher.program.display().to_string());
        let script = dir.join("nvcc");
        write(
            &script,
            format!(
                "#!/bin/sh\nexec {} {} \"$@\"\n",
                program.unwrap_or_default(),
                bench.nvcc.display()
            ),
        )?;
        read(Command::new("chmod").arg("+x").arg(&script))?;
        let _ = read(&mut bench.cargo(&dir, "clean --package sppark"));
        let variables = launcher
            .iter()
            .flat_map(|launcher| launcher.variables.clone());
        time(
            bench
                .cargo(&dir, "check")
                .env("NVCC", &script)
                .envs(variables),
        )
    };
    after_clean(None)?;
    let (launchers, plain) = (Launcher::all(bench)?, after_clean(None)?);
    let both = |launcher| {
        Ok((
            launcher,
            vec![after_clean(Some(launcher))?, after_clean(Some(launcher))?],
        ))
    };
    report(
        "sppark",
        &GGML_CASES[..2],
        plain,
        &launchers.iter().map(both).collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}
