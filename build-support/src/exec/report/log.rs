//! What happened to one unit.

use crate::exec::step::Step;
use crate::inputs::files::{Inputs, Seen};
use crate::plan::Offered;
use crate::store::Fields;
use cukiln_stamp::Digest;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// One process that ran.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub step: Step,
    /// Since the start of the build.
    pub start: Duration,
    pub time: Duration,
    pub peak: u64,
}

#[derive(Default)]
pub(crate) struct Log {
    pub unit: String,
    pub spans: Vec<Span>,
    /// The fields of its look-up key.
    pub fields: Fields,
    pub inputs: Vec<Inputs>,
    /// Why it can't be found from its files alone, and where an unknown input could appear.
    pub incomplete: Option<String>,
    pub folders: Vec<String>,
    /// Why nvcc ran as one command, if it did.
    pub opaque: Option<String>,
    /// Whether any of it came from the cache.
    pub reused: bool,
    /// How long the tools once took for that.
    pub saved: Duration,
    pub warnings: String,
    /// The names that `CUKILN_ONLY` was tried on, and how many kernels it left out of each source.
    pub offered: Offered,
    pub left_out: BTreeMap<String, usize>,
    /// The digest of what it made, if that will be verified.
    pub result: Option<Digest>,
}

/// Stands before and after the turn that the next messages are from.
const TURN: char = '\u{2}';

/// The `warnings` of a log, in the order in which nvcc would have run their tools.
pub(in crate::exec) fn in_order(warnings: &str) -> String {
    let mut parts = warnings.split(TURN);
    let mut messages = vec![(0, parts.next().unwrap_or_default())];
    while let (Some(turn), Some(text)) = (parts.next(), parts.next()) {
        messages.push((
            turn.parse().unwrap_or(0),
            text.strip_prefix('\n').unwrap_or(text),
        ));
    }
    messages.sort_by_key(|(turn, _)| *turn);
    messages.into_iter().map(|(_, text)| text).collect()
}

impl Log {
    /// Adds a tool's messages. If their order matters, `turn` is the tool's place in nvcc's plan.
    pub(in crate::exec) fn tell(&mut self, turn: Option<usize>, messages: &str) {
        if let Some(turn) = turn.filter(|_| !messages.is_empty()) {
            self.warnings += &format!("{TURN}{turn}{TURN}\n");
        }
        self.warnings += messages;
    }

    /// How long its tools have taken so far, now or when their results were cached.
    pub fn cost(&self) -> Duration {
        self.saved + self.spans.iter().map(|span| span.time).sum()
    }

    /// Whether a tool did more than read the source.
    pub fn was_compiled(&self) -> bool {
        self.spans
            .iter()
            .any(|span| !matches!(span.step, Step::Preprocess | Step::Parse))
    }

    /// Adds the log of a part of the same unit.
    pub(in crate::exec) fn merge(&mut self, part: Self) {
        let Self {
            unit: _,
            spans,
            fields,
            inputs,
            incomplete,
            folders,
            opaque,
            reused,
            saved,
            warnings,
            offered,
            left_out,
            result: _,
        } = part;
        self.spans.extend(spans);
        self.fields.append(&fields);
        self.inputs.extend(inputs);
        self.incomplete = self.incomplete.take().or(incomplete);
        self.folders.extend(folders);
        self.opaque = self.opaque.take().or(opaque);
        self.reused |= reused;
        self.saved += saved;
        self.offered.extend(&offered);
        self.left_out.extend(left_out);
        self.warnings += &warnings;
    }
}

/// Every path that any unit depended on, by name.
pub(crate) fn all_inputs(logs: &[Log]) -> BTreeMap<String, Arc<Seen>> {
    // Many units share one list, and most lists share their files.
    let mut seen_lists = HashSet::new();
    let mut seen_files = HashSet::new();
    let lists = logs
        .iter()
        .flat_map(|log| &log.inputs)
        .filter(|inputs| seen_lists.insert(inputs.as_ptr()));
    let files = lists
        .flat_map(|inputs| inputs.iter())
        .filter(|seen| seen_files.insert(Arc::as_ptr(seen)));
    files
        .map(|seen| (seen.name.clone(), Arc::clone(seen)))
        .collect()
}
