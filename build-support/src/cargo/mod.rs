//! The way in from a build script. No other layer prints a Cargo directive.

pub(crate) mod api;
mod directives;
mod link;
mod script;
mod terminal;
mod watch;
