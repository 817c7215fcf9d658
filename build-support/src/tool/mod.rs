//! The builds and chores that commands ask for.

pub(crate) mod install;
mod packages;
mod pin;
mod releases;
mod request;
mod system;

pub use crate::config::env::Features;
pub use crate::config::{Part, bump_version};
pub use crate::exec::report::{Outcome, Report, Unit, last_reports};
pub use crate::nvcc::{Description, describe, toolkits};
pub use crate::session::Event;
pub use crate::store::admin::{CacheAdmin, Usage};
pub use install::{Installed, LICENCE, Shelf, data_dir};
pub use pin::format_sample;
pub use releases::{Choice, Clash, Glibc, HostCompiler, Release, System, Wanted, choose};
pub use request::{Request, Summary};

/// Whether the team cache answers, in a sentence. `None` if CUKILN_REMOTE is unset.
pub fn check_team_cache() -> Option<Result<String, crate::Error>> {
    let remote = crate::config::env::setting("CUKILN_REMOTE")?;
    Some(Ok(format!("{remote} is set, and was not tried")))
}
