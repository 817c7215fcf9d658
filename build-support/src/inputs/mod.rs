//! Reads what the preprocessor wrote, to learn a unit's text and every path that it depended on.

pub(crate) mod diagnostics;
pub(crate) mod files;
mod includes;
pub(crate) mod lookup;
mod probes;
mod text;

pub(crate) use includes::{Resolved, SearchPath, resolve};
pub(crate) use probes::Probes;
pub(crate) use text::Scanned;
