//! `explain` and `status`: what the last build did, and what running ones are doing.

use crate::Result;
use crate::output::say_json;
use cukiln_build::tool::{Report, UnitReport, last_reports, running_builds, short_time};
use serde::Serialize;
use std::path::Path;
use std::process::{Command, ExitCode};

#[derive(Serialize)]
pub struct UnitJson<'a> {
    name: &'a str,
    outcome: &'static str,
    steps: Vec<&'static str>,
    causes: &'a [String],
    seconds: f64,
    peak_bytes: u64,
}

impl<'a> UnitJson<'a> {
    pub fn new(unit: &'a UnitReport) -> Self {
        Self {
            name: &unit.name,
            outcome: unit.outcome.name(),
            steps: unit.steps(),
            causes: &unit.causes,
            seconds: unit.time().as_millis() as f64 / 1000.0,
            peak_bytes: unit.peak(),
        }
    }
}

#[derive(Serialize)]
struct SetJson<'a> {
    name: &'a str,
    units: Vec<UnitJson<'a>>,
}

#[derive(Serialize)]
struct Explained<'a> {
    sets: Vec<SetJson<'a>>,
}

#[derive(Serialize)]
struct BuildJson<'a> {
    name: &'a str,
    project: &'a str,
    done: usize,
    total: usize,
    elapsed_seconds: u64,
    remaining_seconds: u64,
    percent: u64,
    running: &'a [String],
}

#[derive(Serialize)]
struct Status<'a> {
    builds: Vec<BuildJson<'a>>,
}

pub fn slowest_first(report: &Report) -> Vec<&UnitReport> {
    let mut units: Vec<_> = report.units.iter().collect();
    units.sort_by_key(|unit| std::cmp::Reverse(unit.time()));
    units
}

/// The reports of the packages that the Cargo project in `project` depends on, or of the one called `name`.
fn of_dependencies(project: &Path, name: Option<&str>) -> Option<Vec<Report>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Other platforms' packages have not been downloaded, and --frozen leaves the project as it is.
    let arguments = [
        "metadata",
        "--format-version=1",
        "--frozen",
        "--filter-platform",
        &cukiln_build::tool::host_target(),
    ];
    let output = cargo.args(arguments).current_dir(project).output().ok()?;
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
    let packages = metadata["packages"]
        .as_array()?
        .iter()
        .filter(|package| name.is_none_or(|name| package["name"] == name));
    let folders =
        packages.filter_map(|package| Path::new(package["manifest_path"].as_str()?).parent());
    let reports: Vec<_> = folders
        .flat_map(|folder| last_reports(folder).unwrap_or_default())
        .collect();
    (!reports.is_empty()).then_some(reports)
}

pub fn explain(project: &Path, package: Option<&str>, json: bool) -> Result {
    let reports = match package {
        Some(name) => of_dependencies(project, package).ok_or_else(|| {
            format!("the cache has no record of a build of a dependency `{name}`\n  help: check the name, and run `cargo build` first")
        })?,
        None => last_reports(project).or_else(|error| of_dependencies(project, None).ok_or(error))?,
    };
    if json {
        let sets = reports.iter().map(|report| SetJson {
            name: &report.set,
            units: report.units.iter().map(UnitJson::new).collect(),
        });
        say_json(&Explained {
            sets: sets.collect(),
        });
        return Ok(ExitCode::SUCCESS);
    }
    for report in &reports {
        say!("the last build of `{}`:", report.set);
        for unit in slowest_first(report) {
            say!("  {unit}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn status(json: bool) -> Result {
    let builds = running_builds()?;
    if json {
        let builds = builds.iter().map(|build| BuildJson {
            name: &build.set,
            project: &build.project,
            done: build.done,
            total: build.total,
            elapsed_seconds: build.elapsed.as_secs(),
            remaining_seconds: build.remaining.as_secs(),
            percent: build.percent,
            running: &build.running,
        });
        say_json(&Status {
            builds: builds.collect(),
        });
        return Ok(ExitCode::SUCCESS);
    }
    if builds.is_empty() {
        say!("no build is running with this cache");
    }
    for build in builds {
        let elapsed = short_time(build.elapsed);
        let remaining = short_time(build.remaining);
        say!(
            "{} in {}: {}/{} units after {elapsed}, about {remaining} left, {}% done",
            build.set,
            build.project,
            build.done,
            build.total,
            build.percent
        );
        for step in build.running {
            say!("  {step}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
