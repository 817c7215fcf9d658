//! When each step runs.

pub(super) mod limits;
pub(super) mod scheduler;
pub(super) mod timings;
