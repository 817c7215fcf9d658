//! What all the units of one build share.

use super::report::progress::{Event, Monitor};
use super::report::tally::Tally;
use super::schedule::scheduler::Scheduler;
use super::schedule::timings::Timings;
use crate::Result;
use crate::base::roots::Roots;
use crate::base::scratch::{Scratch, TempDir};
use crate::base::threads::Memo;
use crate::config::variables;
use crate::inputs::files::{Files, Moment};
use crate::inputs::lookup::Lookup;
use crate::nvcc::dry_run::DryRun;
use crate::plan::Selection;
use crate::store::Cache;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// When an edited source is parsed, to see whether its device code has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parsing {
    Never,
    /// Where its last compile shows that this will pay.
    WhereRepaid,
    Always,
}

impl Parsing {
    /// Nobody edits a crate that `is_published`, so there it isn't worth keeping the inputs for.
    pub fn chosen(is_published: bool) -> Result<Self> {
        Ok(match variables::switch("CUKILN_PARSE")? {
            Some(true) => Self::Always,
            Some(false) => Self::Never,
            None if is_published => Self::Never,
            None => Self::WhereRepaid,
        })
    }
}

pub(crate) struct Context<'a> {
    pub roots: &'a Roots,
    pub files: &'a Files<'a>,
    pub cache: &'a Cache<'a>,
    pub lookup: Lookup<'a>,
    pub scratch: &'a Scratch,
    pub scheduler: Scheduler,
    pub timings: Timings,
    pub tally: Tally,
    /// By their arguments. Sources with the same flags share one.
    pub dry_runs: Memo<Vec<String>, Arc<DryRun>>,
    /// The program, with its arguments, that compilers are run through.
    pub launcher: Vec<String>,
    pub parsing: Parsing,
    /// Whether the sources are those of a crate from a registry, which nobody edits.
    pub is_published: bool,
    /// Set if `CUKILN_ONLY` applies.
    pub selection: Option<Selection>,
    /// `C` or `C.UTF-8`, which decides the quotes in the host compiler's messages.
    pub locale: &'static str,
    pub started: Instant,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Context<'_> {
    /// Does `work`, while its memory is watched and its progress is shown under the name `set`.
    pub(super) fn watch<T>(&self, set: &str, work: impl FnOnce() -> T) -> T {
        for (step, timing) in self.timings.all() {
            self.scheduler.learn(step, timing);
        }
        let monitor = Monitor {
            set,
            project: &self.roots.project,
            cache_dir: self.cache.root(),
            scheduler: &self.scheduler,
            tally: &self.tally,
            on_event: self.on_event,
        };
        monitor.watch(work)
    }

    /// A new folder, and the time of its making, which is later than any change before the build.
    pub(super) fn new_dir(&self, name: &str) -> Result<(TempDir, Moment)> {
        /// Longer than a tick of a file system's clock.
        const CLOCK_TICK: Duration = Duration::from_millis(12);
        std::thread::sleep(CLOCK_TICK.saturating_sub(self.started.elapsed()));
        let dir = self.scratch.dir(name)?;
        let moment = Moment::of(&dir);
        Ok((dir, moment))
    }
}
