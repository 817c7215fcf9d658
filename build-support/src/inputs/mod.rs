//! What a compile read or missed, and whether that still holds.
//!
//! The preprocessor's output shows which files it opened. To be sure of a hit, we also need the
//! paths that it tried first, and those that `__has_include` tested. `includes` and `probes` work
//! those out, and say why the list is *incomplete* where they can't.

pub(crate) mod bodies;
pub(crate) mod depfile;
pub(crate) mod diagnostics;
mod discovered;
mod embedded;
pub(crate) mod files;
mod includes;
pub(crate) mod listing;
pub(crate) mod lookup;
mod markers;
mod probes;
mod text;
pub(crate) mod tokens;

pub(crate) use depfile::Opened;
pub(crate) use discovered::Discovered;
pub(crate) use embedded::embedded_names;
pub(crate) use includes::{SearchPath, resolve};
pub(crate) use text::{Paths, Scanned};
