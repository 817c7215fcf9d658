//! What every other layer stands on: errors, processes, scratch files and named roots.

pub(crate) mod code_page;
pub(crate) mod error;
pub(crate) mod frames;
pub(crate) mod http;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod process;
pub(crate) mod publish;
pub(crate) mod roots;
#[cfg(target_os = "linux")]
mod running;
pub(crate) mod scratch;
pub(crate) mod secrets;
pub(crate) mod threads;
pub(crate) mod words;

/// Shows the user a note: something worth knowing that doesn't stop the build.
pub(crate) type Notify<'a> = &'a (dyn Fn(&str) + Sync);
