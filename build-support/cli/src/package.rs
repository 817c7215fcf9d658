//! `package`, and its report.

use crate::args::{BuildOptions, Shipping};
use crate::compile::{Built, described, print, with_progress};
use crate::workspace::Metadata;
use crate::{Result, say_json};
use cukiln::Capability;
use cukiln_build::tool::{Archives, Coverage, Destination, Packaged, Request};
use cukiln_stamp::text::list;
use serde::Serialize;
use std::process::ExitCode;

/// The largest crate that crates.io takes.
const CRATE_LIMIT: u64 = 10 << 20;

#[derive(Serialize)]
struct SetJson<'a> {
    #[serde(flatten)]
    built: Built<'a>,
    covers: Vec<String>,
    leaves_out: Vec<String>,
    driver: Option<String>,
    glibc: Option<&'a str>,
    compressed_bytes: u64,
    archives: Vec<String>,
    old_versions: Vec<String>,
}

/// The first set's keys stand at the top, as for `build`.
#[derive(Serialize)]
struct PackageJson<'a> {
    #[serde(flatten)]
    first: SetJson<'a>,
    other_sets: Vec<SetJson<'a>>,
}

#[derive(Serialize)]
struct Checked<'a> {
    ok: bool,
    faults: &'a [String],
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}

fn strings(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

impl<'a> From<&'a Packaged> for SetJson<'a> {
    fn from(set: &'a Packaged) -> Self {
        let coverage = &set.coverage;
        Self {
            built: described(&set.summary),
            covers: strings(coverage.by_cubins.iter().chain(&coverage.by_ptx)),
            leaves_out: strings(coverage.partly.iter().chain(&coverage.left_out)),
            driver: coverage
                .driver_for_cubins
                .or(coverage.driver_for_ptx)
                .map(|driver| driver.to_string()),
            glibc: set.glibc.as_deref(),
            compressed_bytes: set.size,
            archives: strings(set.archives.iter().map(|(path, _)| path.display())),
            old_versions: strings(set.old_versions.iter().map(|path| path.display())),
        }
    }
}

fn print_coverage(coverage: &Coverage) {
    let row = |label: &str, gpus: &[Capability], driver: Option<cukiln::CudaVersion>| {
        let driver = driver
            .map(|driver| format!(", with a driver for CUDA {driver} or newer"))
            .unwrap_or_default();
        if !gpus.is_empty() {
            say!(
                "  {label} GPUs of compute capability {}{driver}",
                list(gpus)
            );
        }
    };
    row("covers", &coverage.by_cubins, coverage.driver_for_cubins);
    row(
        "covers through PTX",
        &coverage.by_ptx,
        coverage.driver_for_ptx,
    );
    row("has only some of its kernels for", &coverage.partly, None);
    row("leaves out", &coverage.left_out, None);
}

fn print_set(set: &Packaged) {
    print(&described(&set.summary), "built by build.rs");
    print_coverage(&set.coverage);
    if let Some(glibc) = &set.glibc {
        say!("  its libraries need glibc {glibc} or newer");
    }
    for (path, size) in &set.archives {
        say!("  upload {} ({})", path.display(), megabytes(*size));
    }
    say!(
        "  adds {} to the crate, {}% of the 10 MB that crates.io allows",
        megabytes(set.size),
        set.size * 100 / CRATE_LIMIT
    );
    if set.size > CRATE_LIMIT {
        say!("  that is too large to publish: use --archives, or fewer archs");
    }
    for old in &set.old_versions {
        say!(
            "  {} is an old version, which can go unless a deployed program needs it",
            old.display()
        );
    }
}

/// What is wrong if the crate's build script can't use downloads.
fn missing_feature(options: &BuildOptions) -> Option<String> {
    let dir = options.project.dir().ok()?;
    let is_missing = Metadata::of_members(&dir)?
        .package_around(&dir)?
        .cannot_download();
    let fault = "no user can download the archives\n  help: add `features = [\"download\"]` to the cukiln-build dependency";
    is_missing.then(|| fault.into())
}

pub fn run(options: &BuildOptions, shipping: Shipping, json: bool) -> Result {
    let Shipping {
        out,
        archives,
        url,
        per_arch,
        check,
        cargo,
    } = shipping;
    if check {
        let mut checked = with_progress(options, |request| {
            Request {
                through_cargo: cargo,
                ..request
            }
            .check_package()
        })?;
        if checked.has_downloads {
            checked.faults.extend(missing_feature(options));
        }
        for why in &checked.untried {
            tell!(
                "note: an archive was not tried: {why}\n  help: check again after the upload, or set CUKILN_MIRROR to the archives' folder"
            );
        }
        return Ok(show_check(&checked.faults, json));
    }
    let destination = Destination {
        out,
        archives: archives
            .zip(url)
            .map(|(dir, url)| Archives { dir, url, per_arch }),
    };
    let sets = with_progress(options, |request| {
        Request {
            through_cargo: cargo,
            ..request
        }
        .package(&destination)
    })?;
    if let Some(fault) = destination.archives.and_then(|_| missing_feature(options)) {
        tell!("note: {fault}");
    }
    match &sets[..] {
        [first, others @ ..] if json => say_json(&PackageJson {
            first: first.into(),
            other_sets: others.iter().map(SetJson::from).collect(),
        }),
        _ => sets.iter().for_each(print_set),
    }
    Ok(ExitCode::SUCCESS)
}

fn show_check(faults: &[String], json: bool) -> ExitCode {
    if json {
        say_json(&Checked {
            ok: faults.is_empty(),
            faults,
        });
    } else if faults.is_empty() {
        say!("what the crate ships is up to date");
    }
    for fault in faults {
        tell!("error: {fault}");
    }
    if faults.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
