//! `explain` and `status`: what the last build did, and what running ones are doing.

use crate::Result;
use crate::output::say_json;
use crate::project::Project;
use crate::workspace::Metadata;
use cukiln_build::tool::{Report, UnitReport, last_reports, running_builds, short_time};
use serde::Serialize;
use std::path::Path;
use std::process::ExitCode;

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

/// The reports of the packages in the Cargo project at `dir` and of their dependencies, or of those with one of `names`.
pub fn of_packages(dir: &Path, names: &[String]) -> Vec<Report> {
    let metadata = Metadata::with_dependencies(dir).or_else(|| Metadata::of_members(dir));
    let mut packages = metadata
        .map(|metadata| metadata.packages)
        .unwrap_or_default();
    packages.retain(|package| names.is_empty() || names.contains(&package.name));
    packages
        .iter()
        .flat_map(|package| last_reports(package.dir()).unwrap_or_default())
        .collect()
}

pub fn explain(project: &Project, json: bool) -> Result {
    let dir = project.dir()?;
    let reports = match last_reports(&dir) {
        Ok(own) if project.package.is_empty() && !project.workspace => own,
        own => {
            match (of_packages(&dir, &project.package), project.package.first()) {
                (found, _) if !found.is_empty() => found,
                (_, None) => own?,
                (_, Some(name)) => {
                    let help = "check the name, and run `cargo build` first";
                    return Err(format!("the cache has no record of a build of a dependency `{name}`\n  help: {help}").into());
                }
            }
        }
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
