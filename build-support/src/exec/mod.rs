//! The engine: it compiles units and links them, through the cache and in parallel.
//!
//! ```text
//!                        ┌─ module:  preprocess → device ───────────────────────────────────┐
//!   Unit → look-up → route ─ object:  preprocess → cudafe++ → device → fatbinary → host compile ─→ outputs
//!                        └─ opaque:  nvcc, as one command ──────────────────────────────────┘
//! ```
//!
//! `compile` is that picture. A look-up finds a unit's result from the files that it read last time, and starts no
//! process. The route comes from nvcc's own plan. Each command is an `action`, and the costly ones have cache entries
//! of their own. `rounds` makes the units of a [`Plan`](crate::plan::Plan), and links their results.
//! `command` makes those of a command line that was meant for nvcc.

// From the bottom up. No file uses one that uses it.
mod step;
mod symbols;

mod unit;

mod outputs;
mod whole;

pub(crate) mod report;
mod schedule;

mod context;

mod action;
mod keys;

mod caching;
mod job;
mod run;

mod dry_run;
mod guard;
mod invocation;
mod left_out;
mod preprocess;
mod route;

mod device;
mod image;
mod layouts;
mod module_id;
mod shortcut;
mod signatures;

mod module;
mod object;
mod only;
mod opaque;
mod plain;

mod command;
mod compile;
mod link;
mod rounds;

pub(crate) use command::{Compiled, compile_command_line};
pub(crate) use context::{Context, Parsing};
pub(crate) use image::Image;
pub(crate) use link::aliases::in_archive as aliases_in_archive;
pub(crate) use link::catcher::is_in_archive as archive_has_catcher;
pub(crate) use link::inputs::{LinkInputs, Linked, Linker};
pub(crate) use outputs::Blob;
pub(crate) use report::log::Log;
pub use report::progress::Event;
pub(crate) use rounds::{Images, Products, Reuse, Rounds};
pub(crate) use schedule::limits::Limits;
pub(crate) use schedule::scheduler::Scheduler;
pub(crate) use schedule::timings::Timings;
pub(crate) use step::Step;
