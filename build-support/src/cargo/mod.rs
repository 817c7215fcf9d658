//! The way in from a build script. No other layer prints a Cargo directive.

pub(crate) mod api;
pub(crate) mod built;
mod directives;
pub(crate) mod entry;
mod link;
mod runtime_guard;
mod script;
#[cfg(feature = "stand-in")]
pub mod stand_in;
mod terminal;
mod unmatched;
mod watch;
