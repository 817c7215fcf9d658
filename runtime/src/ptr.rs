//! Typed device addresses, and what converts to them at a launch.

use crate::{Buffer, DeviceValue};
use std::{fmt, marker::PhantomData};

/// What a `void*` points to, and any type that could not be recovered. Every buffer converts to a pointer to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Void;

macro_rules! pointer {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[repr(transparent)]
        pub struct $name<T>(u64, PhantomData<fn() -> T>);

        impl<T> $name<T> {
            /// The null pointer.
            pub const fn null() -> Self {
                Self::from_raw(0)
            }

            /// A `CUdeviceptr` from anywhere.
            pub const fn from_raw(address: u64) -> Self {
                Self(address, PhantomData)
            }

            /// The `CUdeviceptr`.
            pub const fn as_raw(self) -> u64 {
                self.0
            }

            /// The same address, as a pointer to another type.
            pub const fn cast<U>(self) -> $name<U> {
                $name::from_raw(self.0)
            }

            /// The address `count` values further on, or back.
            pub const fn offset(self, count: isize) -> Self {
                Self::from_raw(self.0.wrapping_add_signed((count as i64).wrapping_mul(size_of::<T>() as i64)))
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($name), self.0)
            }
        }

        // SAFETY: it is a number, and zero is null.
        unsafe impl<T: 'static> DeviceValue for $name<T> {}

        impl<T> From<*mut T> for $name<T> {
            fn from(pointer: *mut T) -> Self {
                Self::from_raw(pointer as usize as u64)
            }
        }

        impl<T: DeviceValue> From<&mut Buffer<T>> for $name<T> {
            fn from(buffer: &mut Buffer<T>) -> Self {
                Self::from_raw(buffer.as_ptr().as_raw())
            }
        }

        impl<T: DeviceValue> From<&mut Buffer<T>> for $name<Void> {
            fn from(buffer: &mut Buffer<T>) -> Self {
                Self::from_raw(buffer.as_ptr().as_raw())
            }
        }
    };
}

pointer! {
    /// A `const T*` in device memory. It owns and borrows nothing.
    Ptr
}

pointer! {
    /// A `T*` in device memory. It owns and borrows nothing.
    MutPtr
}

impl<T> From<MutPtr<T>> for Ptr<T> {
    fn from(pointer: MutPtr<T>) -> Self {
        Self::from_raw(pointer.0)
    }
}

impl<T> From<*const T> for Ptr<T> {
    fn from(pointer: *const T) -> Self {
        pointer.cast_mut().into()
    }
}

impl<T: DeviceValue> From<&Buffer<T>> for Ptr<T> {
    fn from(buffer: &Buffer<T>) -> Self {
        buffer.as_ptr()
    }
}

impl<T: DeviceValue> From<&Buffer<T>> for Ptr<Void> {
    fn from(buffer: &Buffer<T>) -> Self {
        buffer.as_ptr().cast()
    }
}
