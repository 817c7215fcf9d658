//! `toolchain install`, `link` and `list`.

use crate::{Result, args::ToolchainCommand};
use cukiln::Device;
use cukiln_build::tool::{self, Description, Extra, Installed, Shelf, System, Wanted};
use serde::Serialize;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

pub fn run(command: ToolchainCommand, json: bool) -> Result {
    match command {
        ToolchainCommand::Install { release, with } => install(release, &with, json)?,
        ToolchainCommand::Link { dir } => link(dir, json)?,
        ToolchainCommand::List => list(json)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Tells the user something that is not the command's result.
fn tell(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// This machine's C library, host compiler, driver and GPUs.
pub fn this_system() -> System {
    let gpus = (0..Device::count().unwrap_or(0))
        .filter_map(|ordinal| Device::new(ordinal).ok())
        .map(|device| device.capability());
    System::survey(cukiln::driver_version().ok(), gpus.collect())
}

/// Settles which version to install, and says why.
fn decide(asked: Option<Wanted>) -> Result<Wanted> {
    let system = this_system();
    let Some(choice) = tool::choose(&system, asked.as_ref()) else {
        let asked = asked.ok_or("no release is known")?;
        tell(&format!(
            "note: CUDA {asked} is not one of the releases that this command knows; once it is installed, \
             `cargo cukiln doctor` shows whether it works here"
        ));
        return Ok(asked);
    };
    let version = choice.release.version;
    if asked.is_none() || !choice.passed_over.is_empty() {
        tell(&format!("This machine has {system}."));
        for (newer, clash) in &choice.passed_over {
            tell(&format!("  CUDA {newer} {clash}."));
        }
        tell(&if choice.clashes.is_empty() {
            format!("CUDA {version} is the newest tested release that suits it.")
        } else {
            format!("No tested release suits it fully, and CUDA {version} comes closest.")
        });
    }
    for clash in &choice.clashes {
        let remedy = clash.remedy();
        tell(&format!(
            "warning: CUDA {version} {clash}\n  help: {remedy}"
        ));
    }
    Ok(choice.release.full())
}

/// Why a build would not use `installed`, if it wouldn't.
fn why_unused(installed: &Installed) -> Option<String> {
    match tool::describe() {
        Ok(used) if used.nvcc.canonicalize().ok() == installed.nvcc.canonicalize().ok() => None,
        Ok(used) => Some(format!(
            "a build will use nvcc {} at {} (from {}), and not this one\n  help: to choose this one, set NVCC={}",
            used.release,
            used.nvcc.display(),
            used.via,
            installed.nvcc.display()
        )),
        Err(error) => Some(format!("a build would fail as things are: {error}")),
    }
}

#[derive(Serialize)]
struct InstallReport {
    nvcc: String,
    version: String,
    used_by_builds: bool,
}

fn install(asked: Option<Wanted>, extras: &[Extra], json: bool) -> Result<()> {
    let shelf = Shelf::for_builds()?;
    // Parts are for the toolkit that builds use, even if a newer one would suit the machine.
    let in_use = || {
        let used = tool::describe().ok()?;
        shelf
            .missing_extras(&used.nvcc)
            .and(used.release.parse().ok())
    };
    let in_use = (asked.is_none() && !extras.is_empty())
        .then(in_use)
        .flatten();
    let wanted = in_use.map_or_else(|| decide(asked), Ok)?;
    if shelf.find(&wanted).is_none() {
        tell(&format!("Installing CUDA {wanted}.\n{}", tool::LICENCE));
    }
    let installed = shelf.install(&wanted, extras)?;
    let unused = why_unused(&installed);
    let report = InstallReport {
        nvcc: installed.nvcc.display().to_string(),
        version: installed.version.to_string(),
        used_by_builds: unused.is_none(),
    };
    if json {
        say!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        say!("nvcc {} is at {}", report.version, report.nvcc);
    }
    if let Some(why) = unused {
        tell(&format!("note: {why}"));
    }
    Ok(())
}

#[derive(Serialize)]
struct LinkReport {
    nvcc: PathBuf,
    real_nvcc: PathBuf,
}

fn link(dir: Option<PathBuf>, json: bool) -> Result<()> {
    let dir = dir.map_or_else(|| tool::data_dir().map(|data| data.join("cached")), Ok)?;
    let real_nvcc = tool::describe()?.nvcc;
    let nvcc = tool::mirror(&real_nvcc, &dir)?;
    if json {
        say!(
            "{}",
            serde_json::to_string_pretty(&LinkReport { nvcc, real_nvcc })?
        );
    } else {
        say!(
            "{} runs {} through the cache",
            nvcc.display(),
            real_nvcc.display()
        );
    }
    Ok(())
}

#[derive(Serialize)]
struct ListReport {
    toolkits: Vec<Listed>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed {
    Found {
        nvcc: String,
        version: String,
        found_by: String,
        host_compiler: String,
        fingerprint: String,
        problem: Option<String>,
    },
    Unusable {
        problem: String,
    },
}

impl Listed {
    fn new(toolkit: std::result::Result<Description, cukiln_build::Error>) -> Self {
        match toolkit {
            Ok(toolkit) => Self::Found {
                nvcc: toolkit.nvcc.display().to_string(),
                version: toolkit.release,
                found_by: toolkit.via,
                host_compiler: toolkit.host,
                fingerprint: toolkit.fingerprint,
                problem: toolkit.problem,
            },
            Err(error) => Self::Unusable {
                problem: error.to_string(),
            },
        }
    }
}

fn list(json: bool) -> Result<()> {
    let toolkits: Vec<_> = tool::toolkits().into_iter().map(Listed::new).collect();
    if json {
        let report = ListReport { toolkits };
        say!("{}", serde_json::to_string_pretty(&report)?);
        return Ok(());
    }
    if toolkits.is_empty() {
        say!("no toolkit was found; `cargo cukiln toolchain install` gets one");
    }
    for (index, toolkit) in toolkits.iter().enumerate() {
        let mark = if index == 0 { '*' } else { ' ' };
        match toolkit {
            Listed::Found {
                nvcc,
                version,
                found_by,
                ..
            } => say!("{mark} nvcc {version}  {nvcc}  (from {found_by})"),
            Listed::Unusable { problem } => say!("{mark} {problem}"),
        }
    }
    Ok(())
}
