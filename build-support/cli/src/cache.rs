//! `cache`.

use crate::workspace::Metadata;
use crate::{Result, args::CacheCommand, explain, say_json};
use cukiln_build::tool::{CacheAdmin, last_reports};
use indicatif::HumanBytes;
use serde::Serialize;
use std::process::ExitCode;

#[derive(Serialize)]
struct Summary {
    dir: String,
    /// What the cache did with these entries, such as `removed`.
    action: &'static str,
    entries: u64,
    bytes: u64,
    limit: u64,
}

pub fn run(command: CacheCommand, json: bool) -> Result {
    let mut cache = CacheAdmin::open()?;
    let (action, usage) = match command {
        CacheCommand::Stats => ("holds", cache.stats()),
        CacheCommand::Gc => ("removed", cache.gc()),
        CacheCommand::Clear => ("removed", cache.clear()),
        CacheCommand::Export { file, project } => {
            let dir = project.dir()?;
            let mut reports = explain::of_packages(&dir, &project.package);
            let mut targets = Vec::new();
            if project.package.is_empty() {
                reports.extend(last_reports(&dir).unwrap_or_default());
                targets.extend(
                    Metadata::of_members(&dir)
                        .iter()
                        .flat_map(Metadata::output_dirs),
                );
            }
            ("exported", cache.export(&reports, &targets, &file)?)
        }
        CacheCommand::Import { file } => ("imported", cache.import(&file)?),
    };
    let summary = Summary {
        dir: cache.dir().display().to_string(),
        action,
        entries: usage.entries as u64,
        bytes: usage.bytes,
        limit: cache.limit(),
    };
    if json {
        say_json(&summary);
    } else {
        say!(
            "{}: {action} {} entries, {} (the limit is {})",
            summary.dir,
            summary.entries,
            HumanBytes(summary.bytes),
            HumanBytes(summary.limit)
        );
    }
    Ok(ExitCode::SUCCESS)
}
