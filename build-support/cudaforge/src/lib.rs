//! A stand-in for the `cudaforge` crate, which builds through cukiln.
//!
//! **This is not the cudaforge project**, and is not endorsed by it. It has the public interface of cudaforge 0.1, so
//! that a crate which depends on that can be built with cukiln's cache, unedited:
//!
//! ```toml
//! [patch.crates-io]
//! cudaforge = { git = "<cukiln's repository>" }
//! ```
//!
//! The same build script gives the same files in the same places, with the same machine code. cukiln's
//! `docs/migrating.md` lists what differs.

mod arch;
mod archive;
mod builder;
mod dependency;
mod error;
mod parallel;
mod record;
mod source;
mod toolkit;

pub use arch::{ComputeCapability, GpuArch, detect_compute_cap, get_gpu_arch_string};
pub use builder::{KernelBuilder, PtxOutput};
pub use dependency::{DependencyManager, ExternalDependency, resolve_cutlass_from_cargo_checkouts};
pub use error::{Error, Result};
pub use parallel::ParallelConfig;
pub use record::BuildCache;
pub use source::{SourceSelector, collect_headers};
pub use toolkit::CudaToolkit;

/// Another name for [`KernelBuilder`].
pub type Builder = KernelBuilder;

/// Another name for [`PtxOutput`].
pub type Bindings = PtxOutput;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
