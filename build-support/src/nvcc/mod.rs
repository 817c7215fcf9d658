//! Finds and probes toolkits, and reads nvcc's plan.
//!
//! nvcc compiles nothing itself. It is a *driver*, which starts these tools:
//!
//! | Tool | Makes |
//! |---|---|
//! | The host compiler, with `-E` | A source's preprocessed text: once for the CPU, and once for each arch |
//! | cudafe++ | The CPU's part of that text, as plain C++ |
//! | cicc, the *front end* | PTX, a portable assembly, for one *virtual* arch such as `compute_80` |
//! | ptxas | A *cubin*, the machine code for one arch such as `sm_86`, from PTX |
//! | fatbinary | A *fatbin*, which holds several cubins and PTX |
//! | The host compiler, with `-c` | An object with the CPU's code and the fatbin |
//! | nvlink | One cubin from several *relocatable* ones |

mod clash;
mod components;
mod dialect;
pub(crate) mod dry_run;
mod extras;
mod facts;
pub(crate) mod find;
mod gnu;
pub(crate) mod gpus;
mod probe;
pub(crate) mod stages;
mod toolchain;
mod visual_studio;

pub(crate) use components::{Component, Role};
pub(crate) use dialect::Dialect;
pub use extras::Extra;
pub(crate) use facts::Abilities;
pub(crate) use toolchain::{Toolchain, ToolchainRequest, check_path};

/// Most toolkits choose a folder in `targets` by the host compiler's processor, and come with only this machine's.
pub(crate) const TARGET_FILES_HELP: &str = "the toolkit has no files for the host compiler's target. To cross-compile, \
     add NVIDIA's cross package for that target, which adds a folder to the toolkit's `targets`. Otherwise install all \
     of the toolkit, or run `cargo cukiln toolchain install`";
