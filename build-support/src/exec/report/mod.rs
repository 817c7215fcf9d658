//! What a build tells of itself: while it runs, and afterwards.

pub(crate) mod commands;
pub(crate) mod explain;
pub(crate) mod log;
pub(crate) mod progress;
pub(super) mod tally;
