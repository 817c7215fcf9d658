//! What became of each command: a line in the file that `cargo cukiln exec` sums up, or on standard error if asked.

use crate::base::process::EXEC_VARIABLE;
use crate::config::{env, variables};
use crate::exec::Log;
use crate::exec::report::explain::{Outcome, UnitReport};
use crate::exec::report::progress::short_time;
use cukiln_stamp::text::{counted, join, printable};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;
use std::{fmt, fs};

/// How many reasons for passing through the summary names.
const NAMED_REASONS: usize = 4;

pub(super) enum Entry<'a> {
    /// What `CUKILN_ONLY` did with a source.
    LeftOut(&'a Log),
    Source {
        report: UnitReport,
        saved: Duration,
    },
    PassedThrough {
        why: String,
    },
    Note(String),
}

pub(super) struct Journal {
    file: Option<String>,
    is_shown: bool,
}

impl Journal {
    pub fn of_this_process() -> Self {
        Self {
            file: env::setting(EXEC_VARIABLE),
            is_shown: variables::switch("CUKILN_EXPLAIN").is_ok_and(|is_on| is_on == Some(true)),
        }
    }

    pub fn add(&self, entry: &Entry<'_>) {
        let (kind, detail) = match entry {
            Entry::LeftOut(log) if log.left_out.is_empty() => return,
            Entry::LeftOut(log) => ("partial", join(log.left_out.keys(), " ")),
            Entry::Source { report, saved } if report.outcome == Outcome::Compiled => {
                ("compiled", saved.as_millis().to_string())
            }
            Entry::Source { saved, .. } => ("hit", saved.as_millis().to_string()),
            Entry::PassedThrough { why } => ("passed", why.clone()),
            Entry::Note(note) => ("note", note.clone()),
        };
        if let Some(Ok(mut file)) = self
            .file
            .as_ref()
            .map(|path| fs::File::options().append(true).open(path))
        {
            // One write, so that the lines of several processes don't mix.
            let _ = file.write_all(format!("{kind} {}\n", detail.replace('\n', " ")).as_bytes());
        }
        if self.is_shown {
            let line = match entry {
                Entry::Source { report, .. } => report.to_string(),
                Entry::LeftOut(_) => format!("kernels of {detail} are left out"),
                Entry::PassedThrough { why } => format!("passed through: {why}"),
                Entry::Note(note) => note.clone(),
            };
            let _ = writeln!(std::io::stderr(), "cukiln: {}", printable(&line));
        }
    }
}

/// What became of all the calls of nvcc that one command made.
#[derive(Debug, Default)]
pub struct Totals {
    /// The sources for which a compiler ran.
    pub compiled: usize,
    /// The sources that came whole from the cache.
    pub hits: usize,
    /// The sources of either kind that lack kernels, because of `CUKILN_ONLY`.
    pub partial: usize,
    /// The commands that went to the real nvcc, by the reason.
    pub passed_through: BTreeMap<String, usize>,
    /// How long the tools took when they made what was now reused.
    pub saved: Duration,
    /// What went wrong with a cache.
    pub notes: BTreeSet<String>,
}

impl Totals {
    pub(super) fn read(journal: &str) -> Self {
        let mut totals = Self::default();
        for (kind, detail) in journal.lines().filter_map(|line| line.split_once(' ')) {
            match kind {
                "passed" => *totals.passed_through.entry(detail.into()).or_default() += 1,
                "partial" => totals.partial += 1,
                "note" => drop(totals.notes.insert(detail.into())),
                _ => {
                    totals.compiled += usize::from(kind == "compiled");
                    totals.hits += usize::from(kind == "hit");
                    totals.saved += Duration::from_millis(detail.parse().unwrap_or(0));
                }
            }
        }
        totals
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passed: usize = self.passed_through.values().sum();
        write!(
            f,
            "{} compiled, {} hit, {passed} passed through",
            self.compiled, self.hits
        )?;
        let mut reasons = Vec::from_iter(&self.passed_through);
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        if !reasons.is_empty() {
            let named = reasons
                .iter()
                .take(NAMED_REASONS)
                .map(|(why, count)| format!("{count} for {why}"));
            let more = (reasons.len() > NAMED_REASONS).then(|| "others".to_owned());
            write!(f, " ({})", join(named.chain(more), ", "))?;
        }
        write!(f, "; saved {} of compiling", short_time(self.saved))?;
        if self.partial > 0 {
            write!(
                f,
                "; a partial build: CUKILN_ONLY left kernels out of {}",
                counted(self.partial, "source")
            )?;
        }
        Ok(())
    }
}
