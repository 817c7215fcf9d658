//! Compiles CUDA kernels in `build.rs` into stamped cubins, PTX and libraries, and generates their
//! Rust bindings.
//!
//! With a `kernels.toml` beside `Cargo.toml`, the whole build script is one call:
//!
//! ```no_run
//! cukiln_build::build();
//! ```
//!
//! [`Build`] says the same things in Rust, or adds to the file. The program then loads its kernels
//! with the `cukiln` crate.

// What only the commands use is there without the `tool` feature too, and is then unused.
#![cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]

// The layers, from the bottom up. Each uses only those before it. docs/architecture.md has a map.
mod base;

mod store;

mod config;

mod fetch;

mod inputs;

mod nvcc;

mod interface;

mod plan;

mod exec;

mod bundle;

mod codegen;

mod session;

mod cargo;

#[cfg(feature = "tool")]
#[doc(hidden)]
pub mod tool;

pub use base::error::{Error, ErrorKind};
pub use cargo::api::{Build, Headers};
pub use cargo::built::{Built, Image, Toolkit};
pub use cargo::entry::{Entry, File, When};
#[cfg(feature = "stand-in")]
#[doc(hidden)]
pub use cargo::stand_in;

use base::error::Result;

/// Builds the kernels that `kernels.toml` describes. On failure it prints the error and exits.
pub fn build() {
    Build::new().compile();
}
