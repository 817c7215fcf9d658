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
mod macros;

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
mod order;
mod pool;
mod remedy;
mod retired;
mod stream;

// The plain values that a launch takes.
mod launch;
mod padding;
mod pointer;
mod ptr;
pub mod types;

#[cfg(feature = "cudarc")]
pub mod cudarc;
#[cfg(feature = "half")]
mod half;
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
pub use module::{Argument, Kernel, Module, Occupancy, Variant};
pub use pointer::Pointer;
pub use ptr::{MutPtr, Ptr, Void};
pub use stream::{Event, Stream, StreamRef};

/// What generated code and `cargo-cukiln` use. It changes together with them, and is not for programs.
#[doc(hidden)]
pub mod __private {
    pub use crate::catalog::{Expected, Labelled, Member};
    pub use crate::library::{Call, DeclaredFunction, Functions, Linked, check_static};
    pub use crate::module::{Bindings, Declared, arg, is};
    pub use crate::padding::{check_bools, convert, write_filled};
    pub use crate::pointer::Guard;
    #[cfg(feature = "cudarc")]
    pub use ::cudarc::driver::{DeviceRepr, ValidAsZeroBits};
}

/// Defines `pub mod kernels` from what the build script generated.
///
/// With several kernel sets in one build script, that is the first. `include_kernels!(extra)` defines `pub mod extra`
/// from the set named `extra`, with `_` for each `-` or `.` of its name.
#[macro_export]
macro_rules! include_kernels {
    () => {
        $crate::__kernels!(
            kernels,
            env!(
                "__CUKILN_FIRST_SET",
                "there are no kernels: call `cukiln_build::build()` in build.rs"
            )
        );
    };
    ($name:ident) => {
        $crate::__kernels!(
            $name,
            env!(
                concat!("__CUKILN_SET_", stringify!($name)),
                concat!(
                    "build.rs built no kernel set named `",
                    stringify!($name),
                    "`: check the set's `name`"
                )
            )
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __kernels {
    ($name:ident, $file:expr) => {
        /// A set of CUDA kernels.
        // Names come from C++, and a crate's lints are not ours to satisfy.
        #[allow(
            dead_code,
            unused_imports,
            non_snake_case,
            non_camel_case_types,
            non_upper_case_globals,
            unsafe_code,
            unreachable_pub,
            unused_qualifications,
            trivial_casts,
            missing_copy_implementations,
            improper_ctypes,
            clippy::all,
            clippy::pedantic,
            clippy::nursery,
            clippy::restriction
        )]
        pub mod $name {
            include!($file);
        }
    };
}

/// Locks a mutex whose data is valid after any panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
