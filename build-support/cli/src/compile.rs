//! `build`, `package` and `interface`.

use crate::args::BuildOptions;
use crate::explain::UnitJson;
use crate::output::say_json;
use crate::{Result, timings};
use cukiln_build::tool::{Event, Features, Outcome, Pace, Request, Summary};
use cukiln_stamp::text::counted;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;

#[derive(Serialize)]
struct Built<'a> {
    ok: bool,
    dir: String,
    name: &'a str,
    version: String,
    toolchain: &'a str,
    fingerprint: String,
    artifacts: Vec<&'a str>,
    hit: usize,
    preprocessed: usize,
    compiled: usize,
    units: Vec<UnitJson<'a>>,
}

#[derive(Serialize)]
struct Written {
    ok: bool,
    file: String,
}

fn features(options: &BuildOptions) -> Features {
    if options.all_features {
        return Features::All;
    }
    let named = options
        .features
        .iter()
        .flat_map(|list| list.split_whitespace());
    let default = (!options.no_default_features).then_some("default");
    Features::Only(named.chain(default).map(String::from).collect())
}

/// Runs a request. Its progress is a bar on a terminal, and a line now and then elsewhere.
fn with_progress(
    options: &BuildOptions,
    run: impl FnOnce(&Request<'_>) -> std::result::Result<Summary, cukiln_build::Error>,
) -> Result<Summary> {
    let shows_progress = cukiln_build::tool::progress_switch()?.unwrap_or(true);
    let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}")?.progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style);
    let pace = Mutex::new(Pace::default());
    let on_event = |event: Event<'_>| match event {
        Event::Progress(_) if !shows_progress => {}
        Event::Progress(progress) if bar.is_hidden() => {
            if pace.lock().is_ok_and(|mut pace| pace.is_due(progress)) {
                tell!("{progress}");
            }
        }
        Event::Progress(progress) => {
            bar.set_length(progress.total as u64);
            bar.set_position(progress.done as u64);
            bar.set_message(progress.to_string());
        }
        Event::Note(text) => bar.suspend(|| tell!("note: {text}")),
        Event::Warning(text) => bar.suspend(|| tell!("{text}")),
    };
    let summary = run(&Request {
        config: options.project.file(),
        jobs: options.jobs.map(usize::from),
        features: features(options),
        target: options.target.clone(),
        profile: options.profile.clone(),
        verify: options.verify,
        on_event: &on_event,
    });
    bar.finish_and_clear();
    Ok(summary?)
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
            .filter(|unit| unit.outcome == outcome)
            .count()
    };
    let origin = &manifest.origin;
    let built = Built {
        ok: true,
        dir: path.to_string_lossy().into(),
        name: &origin.set,
        version: origin.version.to_string(),
        toolchain: &origin.toolchain,
        fingerprint: origin.fingerprint.to_string(),
        artifacts: manifest
            .artifacts
            .iter()
            .map(|artifact| artifact.file.as_str())
            .collect(),
        hit: count(Outcome::Hit),
        preprocessed: count(Outcome::Preprocessed),
        compiled: count(Outcome::Compiled),
        units: report.units.iter().map(UnitJson::new).collect(),
    };
    if json {
        say_json(&built);
        return Ok(ExitCode::SUCCESS);
    }
    let work = if built.units.is_empty() && !built.artifacts.is_empty() {
        "prebuilt".into()
    } else {
        format!(
            "{} compiled, {} from the cache",
            built.compiled,
            built.hit + built.preprocessed
        )
    };
    say!(
        "{} {}: {} in {} ({work})",
        built.name,
        built.version,
        counted(built.artifacts.len(), "artifact"),
        built.dir
    );
    Ok(ExitCode::SUCCESS)
}

pub fn build(options: &BuildOptions, out: &Path, with_timings: bool, json: bool) -> Result {
    let summary = with_progress(options, |request| request.build(out))?;
    if with_timings {
        tell!(
            "the timings are in {}",
            timings::write(&summary.report, &summary.path)?.display()
        );
    }
    show(&summary, json)
}

pub fn package(options: &BuildOptions, out: Option<&Path>, json: bool) -> Result {
    show(
        &with_progress(options, |request| request.package(out))?,
        json,
    )
}

pub fn interface(options: &BuildOptions, json: bool) -> Result {
    let path = with_progress(options, |request| request.interface())?.path;
    if json {
        say_json(&Written {
            ok: true,
            file: path.to_string_lossy().into(),
        });
    } else {
        say!("wrote {}", path.display());
    }
    Ok(ExitCode::SUCCESS)
}
