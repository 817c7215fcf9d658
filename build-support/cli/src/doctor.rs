//! `doctor`.
//!
//! Whether a build works is learned by building: this program runs its own `build` on a small project. So `doctor` has
//! no rules of its own about compilers or archs that could disagree with a build's.

use crate::toolchain::this_system;
use cukiln::{Arch, CudaVersion, Device};
use cukiln_build::tool::{self, CacheAdmin, Description};
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io};

/// The trial project. It names no archs, so that the variables or the GPUs decide. The library includes the standard
/// headers that an unsuitable glibc or gcc breaks.
const TRIAL_FILES: [(&str, &str); 3] = [
    (
        "kernels.toml",
        "name = 'doctor'\n\
         [[module]]\nsources = ['module.cu']\n\
         [[library]]\nname = 'library'\nsources = ['library.cu']\n",
    ),
    (
        "module.cu",
        "extern \"C\" __global__ void normalise(float* x) { x[threadIdx.x] *= rsqrtf(x[0]); }\n",
    ),
    (
        "library.cu",
        "#include <cmath>\n#include <string>\n\
         __global__ void root(float* x) { x[threadIdx.x] = std::sqrt(x[threadIdx.x]); }\n\
         extern \"C\" int launch(float* x, const char* threads) {\n    \
             root<<<1, std::stoi(std::string(threads))>>>(x);\n    \
             return cudaGetLastError();\n\
         }\n",
    ),
];

/// The variables that choose archs, from the one that wins.
const ARCH_VARIABLES: [&str; 4] = [
    "CUKILN_ARCHS",
    "CUDA_COMPUTE_CAP",
    "CUDAARCHS",
    "TORCH_CUDA_ARCH_LIST",
];
const LAUNCHER: &str = "CUKILN_LAUNCHER";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// What is needed of `build --json`.
#[derive(Deserialize)]
struct Built {
    error: Option<String>,
    #[serde(default)]
    artifacts: Vec<String>,
}

impl Built {
    /// The archs in the names of the module's files, such as `module.sm_80.cubin`.
    fn archs(&self) -> String {
        let archs: BTreeSet<Arch> = self
            .artifacts
            .iter()
            .filter_map(|file| file.split('.').nth(1)?.parse().ok())
            .collect();
        cukiln_stamp::text::list(archs)
    }
}

/// Builds the trial project from nothing, as if the variables in `unset` were. The error is the build's own.
fn trial_build(unset: &[&str]) -> Result<Built, String> {
    let output = run_trial(unset).map_err(|error| {
        format!("cannot start a trial build: {error}\n  help: set TMPDIR to a writable folder")
    })?;
    match serde_json::from_slice(&output.stdout) {
        Ok(Built {
            error: Some(error), ..
        }) => Err(error),
        Ok(built) if output.status.success() => Ok(built),
        _ => Err(format!(
            "the trial build ended with {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )),
    }
}

fn run_trial(unset: &[&str]) -> io::Result<std::process::Output> {
    let temp = tempfile::tempdir()?;
    let project = temp.path().join("project");
    fs::create_dir(&project)?;
    for (name, text) in TRIAL_FILES {
        fs::write(project.join(name), text)?;
    }
    let mut build = Command::new(env::current_exe()?);
    build
        .args(["build", "--json", "--config"])
        .arg(project.join("kernels.toml"))
        .arg("--out")
        .arg(temp.path().join("out"))
        .env("CUKILN_CACHE_DIR", temp.path().join("cache"));
    // The first two could stand in for compiling. The cache's own check reads the third.
    let never = ["CUKILN_REMOTE", "CUKILN_PREBUILT", "CUKILN_CACHE_SIZE"];
    for name in never.iter().chain(unset) {
        build.env_remove(name);
    }
    build.stdin(Stdio::null()).output()
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Building works, but something else won't.
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    topic: &'static str,
    status: Status,
    text: String,
}

#[derive(Serialize)]
struct Findings {
    /// Whether no check found a problem.
    ok: bool,
    checks: Vec<Check>,
}

impl Findings {
    fn add(&mut self, topic: &'static str, status: Status, text: impl ToString) {
        self.ok &= status != Status::Problem;
        self.checks.push(Check {
            topic,
            status,
            text: text.to_string(),
        });
    }

    fn toolkit(&mut self, toolkit: &Description) {
        let text = format!(
            "nvcc {} at {} (from {}), fingerprint {:.8}",
            toolkit.release,
            toolkit.nvcc.display(),
            toolkit.via,
            toolkit.fingerprint
        );
        self.add("toolkit", Status::Ok, text);
    }

    /// The host compiler, a trial build, the archs that a variable sets, and the launcher.
    fn builds(&mut self, toolkit: &Description) {
        let asked = ARCH_VARIABLES
            .into_iter()
            .find_map(|name| Some((name, variable(name)?)));
        let mut unset = vec![LAUNCHER];
        let mut trial = trial_build(&unset);
        let mut archs_error = None;
        // The variable is to blame if the same build works without it.
        if let (Err(error), Some(_)) = (&trial, &asked) {
            archs_error = Some(error.clone());
            unset.extend(ARCH_VARIABLES);
            trial = trial_build(&unset);
        }

        let host = format!("{} ({})", toolkit.host, toolkit.host_origin);
        let built = match trial {
            Ok(built) => built,
            Err(error) => {
                if toolkit.problem.is_some() {
                    let text = format!("{host}: with it, nvcc fails on an empty file");
                    self.add("host compiler", Status::Problem, text);
                } else {
                    self.add("host compiler", Status::Ok, host);
                }
                return self.add("build", Status::Problem, error);
            }
        };
        self.add("host compiler", Status::Ok, host);
        let text = format!("a module and a library, for {}", built.archs());
        self.add("build", Status::Ok, text);
        match (archs_error, asked) {
            (Some(error), _) => self.add("archs", Status::Problem, error),
            (None, Some((name, value))) => {
                self.add("archs", Status::Ok, format!("{value}, from {name}"));
            }
            (None, None) => {}
        }
        unset.retain(|name| *name != LAUNCHER);
        self.launcher(&unset);
    }

    /// Repeats through the launcher a build that worked without it.
    fn launcher(&mut self, unset: &[&str]) {
        let Some(launcher) = variable(LAUNCHER) else {
            return;
        };
        match trial_build(unset) {
            Ok(_) => {
                let text = format!("the same build works through `{launcher}`");
                self.add("launcher", Status::Ok, text);
            }
            Err(error) => {
                let text = format!(
                    "the same build fails through `{launcher}`, so correct or unset {LAUNCHER}\n{error}"
                );
                self.add("launcher", Status::Problem, text);
            }
        }
    }

    fn driver(&mut self, driver: CudaVersion, toolkit: Option<&Description>) {
        let supports = format!("supports CUDA {driver}");
        let newer = toolkit
            .and_then(|toolkit| toolkit.release.parse::<CudaVersion>().ok())
            .filter(|toolkit| *toolkit > driver);
        match newer {
            Some(toolkit) if toolkit.major > driver.major => {
                let text = format!(
                    "{supports}, and can load nothing from the {toolkit} toolkit\n\
                     help: update the driver, or use a {}.x toolkit{}",
                    driver.major,
                    install_hint()
                );
                self.add("driver", Status::Problem, text);
            }
            Some(toolkit) => {
                let text = format!(
                    "{supports}, so it loads the {toolkit} toolkit's cubins but not its PTX\n\
                     help: put each GPU's own sm_ arch in `archs`, or update the driver"
                );
                self.add("driver", Status::Warning, text);
            }
            None => self.add("driver", Status::Ok, supports),
        }
    }

    fn gpus(&mut self, toolkit: Option<&Description>) {
        let count = match Device::count() {
            Ok(count) => count,
            Err(error) => return self.add("GPU", Status::Warning, error),
        };
        for ordinal in 0..count {
            match Device::new(ordinal) {
                Ok(device) => self.gpu(&device, toolkit),
                Err(error) => self.add("GPU", Status::Problem, error),
            }
        }
    }

    fn gpu(&mut self, device: &Device, toolkit: Option<&Description>) {
        let capability = device.capability();
        let arch = Arch::from(capability);
        let name = format!("{}: {}, {arch}", device.ordinal(), device.name());
        match toolkit.map(|toolkit| &toolkit.capabilities[..]) {
            Some([oldest, ..]) if capability < *oldest => {
                let text = format!(
                    "{name}, older than the toolkit supports\nhelp: use an older toolkit{}",
                    install_hint()
                );
                self.add("GPU", Status::Problem, text);
            }
            Some([.., newest]) if capability > *newest => {
                let ptx = Arch::from(*newest).to_ptx();
                let text = format!(
                    "{name}, newer than the toolkit\nhelp: put \"{ptx}\" in `archs`, or use a newer toolkit"
                );
                self.add("GPU", Status::Warning, text);
            }
            _ => self.add("GPU", Status::Ok, name),
        }
    }

    fn cache(&mut self) {
        match CacheAdmin::open().and_then(|cache| cache.check_writable().map(|()| cache)) {
            Ok(cache) => {
                let used = HumanBytes(cache.stats().bytes);
                let limit = HumanBytes(cache.limit());
                let text = format!("{}: {used} of {limit}", cache.dir().display());
                self.add("cache", Status::Ok, text);
            }
            Err(error) => self.add("cache", cache_status(&error), error),
        }
    }

    fn team_cache(&mut self) {
        match tool::check_team_cache() {
            Some(Ok(text)) => self.add("team cache", Status::Ok, text),
            Some(Err(error)) => self.add("team cache", cache_status(&error), error),
            None => {}
        }
    }

    fn print(&self) {
        for check in &self.checks {
            let status = match check.status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Problem => "problem",
            };
            let mut lines = check.text.lines();
            let first = lines.next().unwrap_or_default();
            say!("{status:<8}{:<15}{first}", check.topic);
            for line in lines {
                // Other lines keep their indent, which lines a compiler's caret up with the source.
                let is_help = line.trim_start().starts_with("help: ");
                say!("{:23}{}", "", if is_help { line.trim() } else { line });
            }
        }
    }
}

/// A wrong setting fails a build. A cache that is out of order only slows it down.
fn cache_status(error: &cukiln_build::Error) -> Status {
    match error.kind() {
        cukiln_build::ErrorKind::Config => Status::Problem,
        _ => Status::Warning,
    }
}

/// The command that installs a toolkit that suits this machine, to end a remedy with. Empty if none suits.
fn install_hint() -> String {
    match tool::choose(&this_system(), None) {
        Some(choice) if choice.clashes.is_empty() => format!(
            ": `cargo cukiln toolchain install {}`",
            choice.release.version
        ),
        _ => String::new(),
    }
}

pub fn run(json: bool) -> ExitCode {
    let mut findings = Findings {
        ok: true,
        checks: Vec::new(),
    };
    let described = tool::describe();
    match &described {
        Ok(toolkit) => {
            findings.toolkit(toolkit);
            findings.builds(toolkit);
        }
        Err(error) => findings.add("toolkit", Status::Problem, error),
    }
    let toolkit = described.as_ref().ok();
    match cukiln::driver_version() {
        Ok(driver) => {
            findings.driver(driver, toolkit);
            findings.gpus(toolkit);
        }
        Err(error) => {
            findings.add("driver", Status::Warning, error);
            let text = "none can be seen without a driver; building needs none";
            findings.add("GPU", Status::Warning, text);
        }
    }
    findings.cache();
    findings.team_cache();

    if json {
        let text = serde_json::to_string_pretty(&findings);
        say!("{}", text.expect("strings and booleans are valid JSON"));
    } else {
        findings.print();
    }
    if findings.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
