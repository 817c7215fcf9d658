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

mod base;
mod bundle;
mod cargo;
mod codegen;
mod config;
mod exec;
mod inputs;
mod interface;
mod nvcc;
mod plan;
mod session;
mod store;

pub use base::error::{Error, ErrorKind};
pub use cargo::api::{Build, Built, Entry};

use base::error::Result;

/// Builds the kernels that `kernels.toml` describes. On failure it prints the error and exits.
pub fn build() {
    Build::new().compile();
}

/// What `cargo-cukiln` and this project's own tasks use. It changes together with them, and is not for build scripts.
#[doc(hidden)]
pub mod tool;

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
