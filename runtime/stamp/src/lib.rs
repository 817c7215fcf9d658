//! What cukiln's builder and loader must agree on: the cache version, the stamp, the bundle manifest, architectures
//! and the compatibility rules. Only [`files`] and [`system`] do I/O.
//!
//! This crate is an implementation detail. Depend on `cukiln` and `cukiln-build`: only the items that they re-export
//! are stable.
#![forbid(unsafe_code)]

mod arch;
mod check;
mod digest;
pub mod elf;
pub mod embedded;
pub mod files;
pub mod image;
pub mod left_out;
pub mod manifest;
pub mod packed;
mod pe;
mod refusal;
mod select;
pub mod stamp;
pub mod system;
pub mod text;
mod version;

pub use arch::{Arch, Capability, CudaVersion};
pub use check::{Policy, check, check_host, check_set};
pub use digest::{Digest, Hasher};
pub use refusal::{Reason, Refusal};
pub use select::{Chosen, Machine, select, select_library};
pub use stamp::{DeviceCode, Origin, Stamp, Target};
pub use text::ParseError;
pub use version::{CACHE_VERSION, Version};

/// The names that a shared library exports, sorted. It may be an ELF file or a DLL.
pub fn exports(library: &[u8]) -> Result<Vec<&str>, ParseError> {
    if pe::is_pe(library) {
        pe::exports(library)
    } else {
        elf::exports(library)
    }
}

/// The function of a library through which the runtime catches its C++ exceptions.
pub const CATCHER_SYMBOL: &str = "__cukiln_catch";
