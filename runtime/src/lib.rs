//! Checks, loads and launches CUDA kernels that `cukiln-build` compiled ahead of time.
//!
//! [`include_kernels!`] brings in the generated `kernels` module. Its `embedded()` and `open(dir)` give a [`Bundle`],
//! and each of its submodules has a `Module` type with one typed method per kernel. Nothing reaches `dlopen` or the
//! driver before it has passed the checks; what fails them is an [`Error`] that holds a [`Refusal`].
//!
//! The driver is opened on first use, so a program builds and starts on a machine without CUDA.
//!
//! ```no_run
//! use cukiln::{Buffer, Bundle, Device, Launch};
//!
//! # fn main() -> cukiln::Result<()> {
//! // Without generated bindings: a bundle on disk, and a kernel by name.
//! let device = Device::new(0)?;
//! let module = Bundle::from_dir("kernels-out")?.module("scale", &device)?;
//! let mut x = Buffer::from_slice(&device, &[1.0f32, 2.0])?;
//! // SAFETY: the kernel scales the first `n` elements, and there are two.
//! unsafe { module.kernel("scale")?.launch(Launch::linear(2), &[&2u32, &x.as_mut_ptr()])? };
//! println!("{:?}", x.to_vec()?);
//! # Ok(()) }
//! ```

mod error;

// From a name to checked bytes, with no driver: `bundle` chooses an artifact from `catalog`, which reads it into
// `bytes`, and `image` checks it.
mod bundle;
mod bytes;
mod catalog;
mod image;

// Loading a checked image: through the system's loader, or through the driver.
mod library;
mod module;

// The driver's functions, and safe handles for its objects.
mod device;
mod driver;
mod memory;
mod stream;

// The plain values that a launch takes.
mod launch;
mod ptr;
pub mod types;

#[cfg(feature = "cudarc")]
pub mod cudarc;
#[cfg(feature = "tuning")]
pub mod tuning;

pub use bundle::Bundle;
pub use cukiln_stamp::{
    Arch, CACHE_VERSION, Capability, CudaVersion, Machine, ParseError, Policy, Reason, Refusal,
    Version,
};
pub use device::{Device, driver_version};
pub use error::{Error, ErrorKind, Result};
pub use image::Image;
pub use launch::{Dim3, Launch};
pub use library::{Library, Symbol};
pub use memory::{Buffer, DeviceValue, Global};
pub use module::{Argument, Kernel, Module, Variant};
pub use ptr::{MutPtr, Ptr, Void};
pub use stream::{Event, Stream};

/// What generated code and `cargo-cukiln` use. It changes together with them, and is not for programs.
#[doc(hidden)]
pub mod __private {
    pub use crate::catalog::{Aligned, Expected, Member};
    pub use crate::module::{Bindings, Declared, arg};
}

/// Defines `pub mod kernels` from what the build script generated.
///
/// With several kernel sets in one build script, that is the first. `include_kernels!(extra)` defines `pub mod extra`
/// from the set named `extra`, with `_` for each `-` or `.` of its name.
#[macro_export]
macro_rules! include_kernels {
    () => {
        /// The CUDA kernels of this crate.
        pub mod kernels {
            include!(env!(
                "__CUKILN_FIRST_SET",
                "there are no kernels: call `cukiln_build::build()` in build.rs"
            ));
        }
    };
    ($name:ident) => {
        /// A set of CUDA kernels.
        pub mod $name {
            include!(env!(
                concat!("__CUKILN_SET_", stringify!($name)),
                concat!(
                    "build.rs built no kernel set named `",
                    stringify!($name),
                    "`: check the set's `name`"
                )
            ));
        }
    };
}

/// Locks a mutex whose data is valid after any panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
