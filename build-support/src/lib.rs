//! Compiles CUDA kernels in `build.rs` into stamped cubins, PTX and libraries, and generates their Rust bindings.
//!
//! With a `kernels.toml` beside `Cargo.toml`, the whole build script is one call:
//!
//! ```no_run
//! cukiln_build::build();
//! ```
//!
//! [`Build`] says the same things in Rust, or adds to the file. The program then loads its kernels with the `cukiln`
//! crate.

mod api;
mod bundle;
mod cache;
mod codegen;
mod config;
mod env;
mod error;
mod files;
mod frames;
mod interface;
mod key;
mod link_plan;
mod memory;
mod pin;
mod plan;
mod prebuilt;
mod process;
mod report;
mod request;
mod roots;
mod run;
mod scan;
mod schedule;
mod scratch;
mod script;
mod steps;
mod toolchain;
mod watch;

pub use api::{Build, Built, Entry};
pub use error::{Error, ErrorKind};

use error::Result;

/// Builds the kernels that `kernels.toml` describes. On failure it prints the error and exits.
pub fn build() {
    Build::new().compile();
}

/// What `cargo-cukiln` and this project's own tasks use. It changes together with them, and is not for build scripts.
#[doc(hidden)]
pub mod tool {
    pub use crate::cache::admin::{CacheAdmin, Usage};
    pub use crate::config::{Part, bump_version};
    pub use crate::env::Features;
    pub use crate::pin::format_sample;
    pub use crate::report::{Outcome, Report, Unit, last_reports};
    pub use crate::request::{Request, Summary};
    pub use crate::run::Event;
    pub use crate::toolchain::install::{LICENCE, PINNED, data_dir, install};
    pub use crate::toolchain::{Description, describe, toolkits};
}

/// Locks a mutex whose data is valid after any panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Maps `items`, in order of starting, on at most `threads` threads.
fn parallel<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let threads = threads.min(items.len());
    let (queue, done) = (
        std::sync::Mutex::new(items.into_iter().enumerate()),
        std::sync::Mutex::new(Vec::new()),
    );
    let next = || lock(&queue).next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            lock(&done).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // A thread that can't be started only costs speed.
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, drain)));
        drain();
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
