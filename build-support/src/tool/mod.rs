//! The builds and chores that commands ask for.

mod admin;
mod ask;
mod coverage;
mod describe;
mod install;
mod layout;
mod links;
mod package;
mod packages;
mod packed;
mod releases;
mod request;
mod system;
mod vendor;
mod wrapper;

pub use crate::config::{Features, Part, bump_version};
pub use crate::exec::Event;
pub use crate::exec::report::explain::{Outcome, Report, Run, UnitReport};
pub use crate::exec::report::progress::{Pace, Progress, short_size, short_time};
pub use crate::nvcc::Extra;
pub use crate::nvcc::find::data_dir;
pub use crate::store::limit::Usage;
pub use admin::{CacheAdmin, check_team_cache, last_reports, progress_switch, running_builds};
pub use coverage::Coverage;
pub use describe::{Description, describe, host_target, toolkits};
pub use install::{Installed, LICENCE, Shelf};
pub use package::{Archives, Checked, Destination, Packaged};
pub use releases::{Choice, Clash, Glibc, HostCompiler, Release, System, Wanted, choose};
pub use request::{Request, Summary, from_here};
pub use wrapper::{act_as_nvcc, exec::exec, journal::Totals, mirror::mirror};
