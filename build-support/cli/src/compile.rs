//! The commands that read a set's configuration: `build`, `interface`, `vendor` and `compile-commands`.

use crate::args::BuildOptions;
use crate::explain::UnitJson;
use crate::output::say_json;
use crate::{Result, timings};
use cukiln_build::tool::{Event, Features, Outcome, Pace, Request, Summary, from_here};
use cukiln_stamp::text::counted;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;

#[derive(Serialize)]
pub struct Built<'a> {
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

#[derive(Serialize)]
struct Vendored {
    ok: bool,
    files: Vec<String>,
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
pub fn with_progress<T>(
    options: &BuildOptions,
    run: impl FnOnce(Request<'_>) -> std::result::Result<T, cukiln_build::Error>,
) -> Result<T> {
    let shows_progress = cukiln_build::tool::progress_switch()?.unwrap_or(true);
    let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}")?.progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style);
    let pace = Mutex::new(Pace::default());
    let config = options.project.file();
    let on_event = |event: Event<'_>| match event {
        Event::Progress(_) | Event::Download(_) if !shows_progress => {}
        Event::Download(text) => bar.suspend(|| tell!("{text}")),
        Event::Progress(progress) if bar.is_hidden() => {
            if pace.lock().is_ok_and(|mut pace| pace.is_due(progress)) {
                tell!("{progress}");
            }
        }
        Event::Progress(progress) => {
            bar.set_length(100);
            bar.set_position(progress.percent);
            bar.set_message(progress.to_string());
        }
        Event::Note(text) => bar.suspend(|| tell!("note: {text}")),
        Event::Warning(text) => bar.suspend(|| tell!("{}", from_here(text, &config))),
    };
    let summary = run(Request {
        config: config.clone(),
        jobs: options.jobs.map(usize::from),
        features: features(options),
        target: options.target.clone(),
        profile: options.profile.clone(),
        verify: options.verify,
        through_cargo: false,
        on_event: &on_event,
    });
    bar.finish_and_clear();
    summary.map_err(|error| from_here(&error.to_string(), &config).into())
}

pub fn described(
    Summary {
        path,
        manifest,
        report,
    }: &Summary,
) -> Built<'_> {
    let count = |outcome| {
        report
            .units
            .iter()
            .filter(|unit| unit.outcome == outcome)
            .count()
    };
    let origin = &manifest.origin;
    Built {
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
    }
}

/// `without_units` says how it was made if this process built nothing.
pub fn print(built: &Built<'_>, without_units: &str) {
    let work = if built.units.is_empty() && !built.artifacts.is_empty() {
        without_units.into()
    } else {
        format!(
            "{} compiled, {} from the cache, of {}",
            built.compiled,
            built.hit + built.preprocessed,
            counted(built.units.len(), "unit")
        )
    };
    say!(
        "{} {}: {} in {} ({work})",
        built.name,
        built.version,
        counted(built.artifacts.len(), "artifact"),
        built.dir
    );
}

pub fn build(options: &BuildOptions, out: &Path, with_timings: bool, json: bool) -> Result {
    let summary = with_progress(options, |request| request.build(out))?;
    if with_timings {
        tell!(
            "the timings are in {}",
            timings::write(&summary.report, &summary.path)?.display()
        );
    }
    if json {
        say_json(&described(&summary));
    } else {
        print(&described(&summary), "prebuilt");
    }
    Ok(ExitCode::SUCCESS)
}

/// One of several packages needn't have any pins.
pub fn vendor(options: &BuildOptions, is_one_of_several: bool, json: bool) -> Result {
    let files = with_progress(options, |request| request.vendor())?;
    if files.is_empty() && !is_one_of_several {
        return Err(
            "there is nothing to vendor\n  help: pin a header library with a [[headers]] table"
                .into(),
        );
    }
    if json {
        say_json(&Vendored {
            ok: true,
            files: files
                .iter()
                .map(|(path, _)| path.to_string_lossy().into())
                .collect(),
        });
    } else {
        for (path, size) in files {
            say!(
                "wrote {} ({})",
                path.display(),
                crate::package::megabytes(size)
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn compile_commands(options: &BuildOptions, json: bool) -> Result {
    show_written(
        &with_progress(options, |request| request.compile_commands())?,
        json,
    )
}

pub fn interface(options: &BuildOptions, json: bool) -> Result {
    show_written(
        &with_progress(options, |request| request.interface())?.path,
        json,
    )
}

fn show_written(path: &Path, json: bool) -> Result {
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
