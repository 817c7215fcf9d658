//! `cache`.

use crate::{Result, args::CacheCommand};
use cukiln_build::tool::CacheAdmin;
use indicatif::HumanBytes;
use std::process::ExitCode;

pub fn run(command: CacheCommand, json: bool) -> Result {
    let cache = CacheAdmin::open()?;
    let (verb, usage) = match command {
        CacheCommand::Stats => ("holds", cache.stats()),
        CacheCommand::Gc => ("removed", cache.gc()),
        CacheCommand::Clear => ("removed", cache.clear()),
        CacheCommand::Export { file, project } => {
            ("exported", cache.export(&project.dir()?, &file)?)
        }
        CacheCommand::Import { file } => ("imported", cache.import(&file)?),
    };
    let (dir, entries, bytes, limit) = (
        cache.dir().display().to_string(),
        usage.entries,
        usage.bytes,
        cache.limit(),
    );
    match json {
        true => say!(
            "{:#}",
            serde_json::json!({ "dir": dir, "action": verb, "entries": entries, "bytes": bytes, "limit": limit })
        ),
        false => say!(
            "{dir}: {verb} {entries} entries, {} (the limit is {})",
            HumanBytes(bytes),
            HumanBytes(limit)
        ),
    }
    Ok(ExitCode::SUCCESS)
}
