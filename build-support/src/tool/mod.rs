//! The builds and chores that commands ask for.

pub(crate) mod install;
mod pin;
mod request;

pub use crate::config::env::Features;
pub use crate::config::{Part, bump_version};
pub use crate::exec::report::{Outcome, Report, Unit, last_reports};
pub use crate::nvcc::{Description, describe, toolkits};
pub use crate::session::Event;
pub use crate::store::admin::{CacheAdmin, Usage};
pub use install::{LICENCE, PINNED, data_dir, install};
pub use pin::format_sample;
pub use request::{Request, Summary};
