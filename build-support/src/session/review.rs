//! What is said about a build once its units are done.

use super::Session;
use crate::base::roots::Roots;
use crate::exec::report::progress::short_time;
use crate::exec::{Event, Log, Step, Timings};
use crate::inputs::diagnostics;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::{counted, list};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Below this, a unit's time is not worth a note.
const NOTICEABLE: Duration = Duration::from_secs(5);

fn time_of(log: &Log, is_counted: impl Fn(Step) -> bool) -> Duration {
    log.spans
        .iter()
        .filter(|span| is_counted(span.step))
        .map(|span| span.time)
        .sum()
}

impl Session<'_> {
    pub(super) fn show_warnings(&self, logs: &[Log], roots: &Roots) {
        for warning in diagnostics::distinct(logs.iter().map(|log| log.warnings.as_str())) {
            (self.on_event)(Event::Warning(&roots.expand(&warning)));
        }
    }

    /// Says so if kernels were left out, and whether any were.
    pub(super) fn note_left_out(&self, logs: &[Log]) -> bool {
        let by_source: BTreeMap<_, _> = logs.iter().flat_map(|log| &log.left_out).collect();
        let sources: BTreeSet<_> = logs.iter().flat_map(|log| &log.offered.sources).collect();
        if !by_source.is_empty() {
            self.note(&format!(
                "this is a partial build: CUKILN_ONLY leaves out {}, in {} of {}, and launching one is an error",
                counted(by_source.values().copied().sum(), "kernel"),
                by_source.len(),
                counted(sources.len(), "source")
            ));
        }
        !by_source.is_empty()
    }

    /// Says where `CUKILN_FAST` has cost time. Without its optimiser the front end can leave ptxas
    /// with far more code, which shows even if the unit's `usual` time is not known.
    pub(super) fn note_slow_fast_mode(&self, logs: &[Log], usual: &Timings) {
        let loss = |log: &Log| {
            let time = time_of(log, |_| true);
            let in_ptxas = time_of(log, |step| step == Step::Ptxas);
            let took = format!("{} took {}", log.unit, short_time(time));
            match usual.total(&log.unit).map(Duration::from_millis) {
                _ if time < NOTICEABLE => None,
                Some(usual) if time > usual + usual / 4 => {
                    Some(format!("{took}, and {} without it", short_time(usual)))
                }
                None if in_ptxas > time / 2 => Some(format!(
                    "{took}, of which ptxas took {}",
                    short_time(in_ptxas)
                )),
                _ => None,
            }
        };
        if let Some(example) = logs.iter().find_map(loss) {
            self.note(&format!(
                "CUKILN_FAST seems to make this set slower to compile, so try without it: {example}"
            ));
        }
    }

    /// Checks that what came from the cache is what compiling gives.
    pub(super) fn compare(&self, cached: &[Log], fresh: &[Log]) -> Result<()> {
        let is_checked = |(log, _): &(&Log, &Log)| log.reused && log.incomplete.is_none();
        let (checked, rest): (Vec<_>, Vec<_>) = cached.iter().zip(fresh).partition(is_checked);
        // A library differs whenever one of its objects does, as one with a time macro will.
        let is_excused = |unit: &str| {
            rest.iter().any(|(cached, fresh)| {
                cached.result != fresh.result && cached.unit.starts_with(unit)
            })
        };
        let differing = checked
            .iter()
            .filter(|(cached, fresh)| cached.result != fresh.result && !is_excused(&cached.unit));
        let differing = list(differing.map(|(log, _)| &log.unit));
        if differing.is_empty() {
            self.note(&format!(
                "verified {} cached units against fresh builds: no difference",
                checked.len()
            ));
            return Ok(());
        }
        let help = "the cache now holds the fresh results. An input is outside the key, or the compiler is not deterministic: please report it";
        Err(Error::new(
            ErrorKind::Verify,
            format!("these differ from a fresh build: {differing}"),
            help,
        ))
    }
}
