//! When each step runs.

pub(super) mod scheduler;
pub(super) mod timings;
