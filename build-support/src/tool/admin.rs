//! What the `cache` commands and `doctor` do with the caches.

use crate::config::variables;
use crate::exec::report::commands;
use crate::exec::report::explain::Report;
use crate::exec::report::progress::Progress;
use crate::session::KEPT;
use crate::store::limit::{self, Usage};
use crate::store::{Cache, transfer};
use crate::{Error, ErrorKind, Result};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The user's cache, for the `cache` commands.
pub struct CacheAdmin {
    cache: Cache<'static>,
    root: PathBuf,
}

fn show_note(note: &str) {
    let note = cukiln_stamp::text::printable(note);
    let _ = writeln!(std::io::stderr(), "note: {note}");
}

impl CacheAdmin {
    /// Finds the cache as a build would.
    pub fn open() -> Result<Self> {
        let cache = Cache::new(variables::cache()?, &show_note);
        let Some(root) = cache.root().map(PathBuf::from) else {
            let cause = "there is no cache, as there is no home folder";
            return Err(Error::new(ErrorKind::Io, cause, "set CUKILN_CACHE_DIR"));
        };
        Ok(Self { cache, root })
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.root
    }

    /// Its size limit in bytes.
    pub fn limit(&self) -> u64 {
        self.cache.limit()
    }

    /// Whether an entry can be written.
    pub fn check_writable(&self) -> Result<()> {
        self.cache
            .check_writable()
            .map_err(Error::io("write to", &self.root))
    }

    /// What it holds.
    pub fn stats(&self) -> Usage {
        limit::usage(&self.root)
    }

    /// Brings it under its limit, and returns what was removed.
    pub fn gc(&self) -> Usage {
        limit::trim(&self.root, self.limit(), self.limit()).removed
    }

    /// Removes every entry, and returns what was removed. A running build remakes the folders that
    /// it needs.
    pub fn clear(&self) -> Usage {
        let removed = limit::trim(&self.root, 0, 0).removed;
        for shard in limit::shards(&self.root) {
            if let (Ok(()), Some(layout)) = (std::fs::remove_dir(&shard), shard.parent()) {
                let _ = std::fs::remove_dir(layout);
            }
        }
        removed
    }

    /// Writes to `file` the entries that the `reports` used, and the results that are kept in Cargo's `targets` folders. Those
    /// are there even if no script has run with this cache.
    pub fn export(
        &mut self,
        reports: &[Report],
        targets: &[PathBuf],
        file: &Path,
    ) -> Result<Usage> {
        let mut keys = Vec::from_iter(reports.iter().flat_map(|report| report.entries.clone()));
        for target in targets {
            let target = glob::Pattern::escape(&target.to_string_lossy());
            // A profile's folder, perhaps in a target's, and a script's folder, perhaps in a package's.
            for scripts in ["*/build/*", "*/*/build/*", "*/build/*/*", "*/*/build/*/*"] {
                for dir in glob::glob(&format!("{target}/{scripts}/out/cukiln/*/{KEPT}"))
                    .into_iter()
                    .flatten()
                    .flatten()
                {
                    keys.extend(self.cache.add_kept(dir));
                }
            }
        }
        if keys.is_empty() && reports.is_empty() {
            let help =
                "build first, with the same CUKILN_CACHE_DIR, and run this in the crate's folder";
            return Err(Error::new(
                ErrorKind::Config,
                "the cache has no record of a build here",
                help,
            ));
        }
        keys.sort();
        keys.dedup();
        transfer::export(&self.cache, &keys, file)
    }

    /// Adds the entries of an exported `file`: all of them, or none if it is damaged.
    pub fn import(&self, file: &Path) -> Result<Usage> {
        self.check_writable()?;
        transfer::import(&self.cache, file)
    }
}

/// The last report of each set that was built in the folder `project`.
pub fn last_reports(project: &Path) -> Result<Vec<Report>> {
    reports_in(&Cache::new(variables::cache()?, &|_| ()), project)
}

/// What `cukiln-nvcc` has compiled there counts as one more set.
fn reports_in(cache: &Cache<'_>, folder: &Path) -> Result<Vec<Report>> {
    let mut reports = Report::last_in(cache, folder);
    reports.extend(commands::last_below(cache, folder));
    if reports.is_empty() {
        let cause = format!(
            "the cache has no record of a build in `{}`",
            folder.display()
        );
        let help =
            "build first, with the same CUKILN_CACHE_DIR, and run this in the crate's folder";
        return Err(Error::new(ErrorKind::Config, cause, help));
    }
    Ok(reports)
}

/// Tries the team cache as a build would, and describes it. `None` if there is none.
pub fn check_team_cache() -> Option<Result<String>> {
    let check = |team: crate::store::TeamSettings| {
        let access = if team.writable {
            "reads and writes"
        } else {
            "reads; it is not written to"
        };
        let description = format!("{} answers {access}", team.url);
        let mut cache = Cache::new(
            crate::store::Settings {
                dir: None,
                limit: 0,
            },
            &|_| (),
        );
        cache.connect(team)?;
        cache.check_team().map(|()| description)
    };
    let checked = variables::team_cache()?.and_then(check);
    Some(checked.map_err(|why| {
        let help = "correct the CUKILN_REMOTE variables, or unset them: builds go on without it";
        Error::config("CUKILN_REMOTE", why, help)
    }))
}

/// The builds that are running tools with the user's cache.
pub fn running_builds() -> Result<Vec<Progress>> {
    let root = variables::cache()?.dir;
    Ok(root
        .map(|root| Progress::of_builds(&root, None))
        .unwrap_or_default())
}

/// `CUKILN_PROGRESS`, if it is set.
pub fn progress_switch() -> Result<Option<bool>> {
    variables::switch("CUKILN_PROGRESS")
}
