//! Conversions between the `half` crate's floats and CUDA's, which have the same bits.

use crate::types::{Bf16, Bf16x2, F16, F16x2};
use crate::{Buffer, DeviceValue, MutPtr, Ptr};

macro_rules! same_floats {
    ($($theirs:ty => $ours:ident, $pair:ident;)*) => {$(
        // SAFETY: it is a number.
        unsafe impl DeviceValue for $theirs {}

        impl From<$theirs> for $ours {
            fn from(value: $theirs) -> Self {
                Self::from_bits(value.to_bits())
            }
        }

        impl From<$ours> for $theirs {
            fn from(value: $ours) -> Self {
                Self::from_bits(value.to_bits())
            }
        }

        impl From<[$theirs; 2]> for $pair {
            fn from([x, y]: [$theirs; 2]) -> Self {
                Self::new(x.into(), y.into())
            }
        }

        impl From<&Buffer<$theirs>> for Ptr<$ours> {
            fn from(buffer: &Buffer<$theirs>) -> Self {
                buffer.as_ptr().cast()
            }
        }

        impl From<&mut Buffer<$theirs>> for Ptr<$ours> {
            fn from(buffer: &mut Buffer<$theirs>) -> Self {
                buffer.as_ptr().cast()
            }
        }

        impl From<&mut Buffer<$theirs>> for MutPtr<$ours> {
            fn from(buffer: &mut Buffer<$theirs>) -> Self {
                buffer.as_mut_ptr().cast()
            }
        }
    )*};
}

same_floats! {
    ::half::f16 => F16, F16x2;
    ::half::bf16 => Bf16, Bf16x2;
}
