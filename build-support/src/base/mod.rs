//! Errors, processes, scratch files and named roots.

pub(crate) mod error;
pub(crate) mod frames;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod roots;
pub(crate) mod scratch;
