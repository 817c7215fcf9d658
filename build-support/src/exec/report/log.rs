//! What happened to one unit.

use crate::exec::step::Step;
use crate::inputs::files::Inputs;
use crate::store::Fields;
use cukiln_stamp::Digest;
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
    pub warnings: String,
    /// The digest of what it made, if that will be verified.
    pub result: Option<Digest>,
}

impl Log {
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
            warnings,
            result: _,
        } = part;
        self.spans.extend(spans);
        self.fields.append(&fields);
        self.inputs.extend(inputs);
        self.incomplete = self.incomplete.take().or(incomplete);
        self.folders.extend(folders);
        self.opaque = self.opaque.take().or(opaque);
        self.reused |= reused;
        self.warnings += &warnings;
    }
}
