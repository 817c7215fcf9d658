//! The way in from a build script.

pub(crate) mod api;
pub(crate) mod script;
pub(crate) mod watch;
