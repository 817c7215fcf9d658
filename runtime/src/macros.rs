//! The parts of generated code that depend on this crate's features, which a build script can't see.

/// Lets a type that is a `DeviceValue` live in cudarc's slices.
#[cfg(feature = "cudarc")]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_cudarc {
    ($name:ty) => {
        // SAFETY: it holds only numbers and device addresses, in CUDA's layout.
        unsafe impl $crate::__private::DeviceRepr for $name {}
        // SAFETY: zero is a value of each.
        unsafe impl $crate::__private::ValidAsZeroBits for $name {}
    };
}

#[cfg(not(feature = "cudarc"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_cudarc {
    ($name:ty) => {};
}

/// As `__for_cudarc`, in the first edition of the bindings. A program from before the `half` feature may implement
/// cudarc's traits for a generated type itself, and a second implementation would break it.
#[cfg(feature = "half")]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_cudarc_with_half {
    ($name:ty) => {
        $crate::__for_cudarc!($name);
    };
}

#[cfg(not(feature = "half"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_cudarc_with_half {
    ($name:ty) => {};
}

/// The type of a parameter that is a 16-bit float. Without `half` it stays exact, so that it can be inferred.
#[cfg(feature = "half")]
#[doc(hidden)]
#[macro_export]
macro_rules! __float {
    ($name:ty) => { impl ::core::convert::Into<$name> };
}

#[cfg(not(feature = "half"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __float {
    ($name:ty) => {
        $name
    };
}

#[cfg(feature = "compress")]
#[doc(hidden)]
#[macro_export]
macro_rules! __needs_compress {
    () => {};
}

#[cfg(not(feature = "compress"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __needs_compress {
    () => {
        compile_error!("these kernels have `compress = true`: add `features = [\"compress\"]` to the cukiln dependency");
    };
}

/// The type of a library's function, which may throw.
#[cfg(panic = "unwind")]
#[doc(hidden)]
#[macro_export]
macro_rules! __function {
    (($($param:ty),* $(,)?) -> $result:ty) => { unsafe extern "C-unwind" fn($($param),*) -> $result };
}

/// Without unwinding, Rust would stop an exception from a `C-unwind` function with a message that lacks its `what()`.
#[cfg(not(panic = "unwind"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __function {
    (($($param:ty),* $(,)?) -> $result:ty) => { unsafe extern "C" fn($($param),*) -> $result };
}
