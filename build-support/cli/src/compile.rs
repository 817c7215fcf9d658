//! `build`, `package`, `interface` and `explain`.

use crate::{Result, args::BuildOptions};
use cukiln_build::tool::{Event, Features, Outcome, Report, Request, Summary, last_reports};
use cukiln_stamp::text::counted;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use std::{path::Path, process::ExitCode, time::Duration};

/// Runs a request with a progress bar, which draws only on a terminal.
fn with_progress(
    options: &BuildOptions,
    run: impl FnOnce(&Request<'_>) -> std::result::Result<Summary, cukiln_build::Error>,
) -> Result<Summary> {
    let bar = ProgressBar::no_length().with_style(
        ProgressStyle::with_template("[{bar:30}] {pos}/{len} {elapsed} {wide_msg}")?
            .progress_chars("=> "),
    );
    let on_event = |event: Event<'_>| match event {
        Event::Planned(units) => {
            bar.set_position(0);
            bar.set_length(units as u64);
            if !bar.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(250));
            }
        }
        Event::Finished(unit) => {
            bar.set_message(unit.to_owned());
            bar.inc(1);
        }
        Event::Note(text) => bar.suspend(|| eprintln!("note: {text}")),
        Event::Warning(text) => bar.suspend(|| eprintln!("{text}")),
    };
    let named = options
        .features
        .iter()
        .flat_map(|list| list.split_whitespace());
    let default = (!options.no_default_features).then_some("default");
    let summary = run(&Request {
        config: options.project.file(),
        jobs: options.jobs.map(usize::from),
        features: if options.all_features {
            Features::All
        } else {
            Features::Only(named.chain(default).map(String::from).collect())
        },
        target: options.target.clone(),
        verify: options.verify,
        on_event: &on_event,
    });
    bar.finish_and_clear();
    Ok(summary?)
}

fn units(report: &Report) -> Vec<Value> {
    let units = report.units.iter();
    units.map(|unit| json!({ "name": unit.name, "outcome": unit.outcome().name(), "steps": unit.steps, "causes": unit.causes })).collect()
}

fn show(
    Summary {
        path,
        manifest,
        report,
    }: &Summary,
    json: bool,
) -> Result {
    let count = |outcome| {
        report
            .units
            .iter()
            .filter(|unit| unit.outcome() == outcome)
            .count()
    };
    let [hit, preprocessed, compiled] =
        [Outcome::Hit, Outcome::Preprocessed, Outcome::Compiled].map(count);
    let (origin, files) = (
        &manifest.origin,
        manifest
            .artifacts
            .iter()
            .map(|artifact| &artifact.file)
            .collect::<Vec<_>>(),
    );
    if json {
        let summary = json!({
            "ok": true, "dir": path.to_string_lossy(), "name": origin.set, "version": origin.version.to_string(),
            "toolchain": origin.toolchain, "fingerprint": origin.fingerprint.to_string(), "artifacts": files,
            "hit": hit, "preprocessed": preprocessed, "compiled": compiled, "units": units(report),
        });
        say!("{summary:#}");
    } else {
        let work = match report.units.is_empty() && !files.is_empty() {
            true => "prebuilt".into(),
            false => format!("{compiled} compiled, {} from the cache", hit + preprocessed),
        };
        say!(
            "{} {}: {} in {} ({work})",
            origin.set,
            origin.version,
            counted(files.len(), "artifact"),
            path.display()
        );
    }
    Ok(ExitCode::SUCCESS)
}

pub fn build(options: &BuildOptions, out: &Path, json: bool) -> Result {
    show(&with_progress(options, |request| request.build(out))?, json)
}

pub fn package(options: &BuildOptions, out: Option<&Path>, json: bool) -> Result {
    show(
        &with_progress(options, |request| request.package(out))?,
        json,
    )
}

pub fn interface(options: &BuildOptions, json: bool) -> Result {
    let path = with_progress(options, |request| request.interface())?.path;
    match json {
        true => say!(
            "{:#}",
            json!({ "ok": true, "file": path.to_string_lossy() })
        ),
        false => say!("wrote {}", path.display()),
    }
    Ok(ExitCode::SUCCESS)
}

pub fn explain(project: &Path, json: bool) -> Result {
    let reports = last_reports(project)?;
    if json {
        let sets: Vec<_> = reports
            .iter()
            .map(|report| json!({ "name": report.set, "units": units(report) }))
            .collect();
        say!("{:#}", json!({ "sets": sets }));
        return Ok(ExitCode::SUCCESS);
    }
    for report in &reports {
        say!("the last build of `{}`:", report.set);
        for unit in &report.units {
            match unit.outcome() {
                Outcome::Hit => say!("  {}: hit", unit.name),
                Outcome::Preprocessed => say!(
                    "  {}: hit after preprocessing: {}",
                    unit.name,
                    unit.causes.join("; ")
                ),
                Outcome::Compiled => {
                    say!(
                        "  {}: compiled: {} [{}]",
                        unit.name,
                        unit.causes.join("; "),
                        unit.steps.join(", ")
                    )
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
