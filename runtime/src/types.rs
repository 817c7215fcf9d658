//! CUDA's small floats and vector types, with CUDA's layouts. Generated bindings use them.

use crate::DeviceValue;
use std::fmt;

/// Rounds to the nearest 16-bit float with `fraction` explicit bits, ties to even.
fn narrow(value: f32, fraction: u32) -> u16 {
    let sign = u16::from(value.is_sign_negative()) << 15;
    let bias = (1 << (14 - fraction)) - 1;
    let infinity = 0x7fff >> fraction << fraction;
    if value.is_nan() {
        return 0x7fff;
    }
    let exponent = ((value.to_bits() >> 23 & 0xff) as i32 - 127).max(1 - bias);
    let steps = (f64::from(value.abs()) * power_of_two(fraction as i32 - exponent))
        .round_ties_even() as u64;
    // A normal number's leading 1 is among the steps, and carries into the exponent field.
    let bits = (((exponent + bias - 1) as u64) << fraction).saturating_add(steps);
    sign | bits.min(infinity) as u16
}

fn widen(bits: u16, fraction: u32) -> f32 {
    let bias = (1 << (14 - fraction)) - 1;
    let exponent = i32::from((bits & 0x7fff) >> fraction);
    let steps = bits & ((1 << fraction) - 1);
    let magnitude = match (exponent == 2 * bias + 1, steps) {
        (true, 0) => f32::INFINITY,
        (true, _) => f32::NAN,
        _ => {
            let steps = steps | u16::from(exponent > 0) << fraction;
            (f64::from(steps) * power_of_two(exponent.max(1) - bias - fraction as i32)) as f32
        }
    };
    if bits >> 15 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

macro_rules! floats {
    ($($name:ident $cuda:literal $fraction:literal;)*) => {$(
        #[doc = concat!("CUDA's `", $cuda, "`. It has the bits of the `half` crate's type, and compares by them.")]
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(u16);

        impl $name {
            /// The value with these bits.
            pub const fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u16 {
                self.0
            }

            /// The nearest value, ties to even.
            pub fn from_f32(value: f32) -> Self {
                Self(narrow(value, $fraction))
            }

            /// The same value as an `f32`.
            pub fn to_f32(self) -> f32 {
                widen(self.0, $fraction)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }

        // SAFETY: it is a number.
        unsafe impl DeviceValue for $name {}
        crate::__for_cudarc!($name);
    )*};
}

floats! {
    F16 "__half" 10;
    Bf16 "__nv_bfloat16" 7;
}

macro_rules! minifloats {
    ($($name:ident $cuda:literal $bits:ty;)*) => {$(
        #[doc = concat!("CUDA's `", $cuda, "`, as its bits. Kernels do the arithmetic.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            /// The value with these bits.
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> $bits {
                self.0
            }
        }

        // SAFETY: it is a number.
        unsafe impl DeviceValue for $name {}
        crate::__for_cudarc!($name);
    )*};
}

minifloats! {
    F8E4M3 "__nv_fp8_e4m3" u8;
    F8E4M3x2 "__nv_fp8x2_e4m3" u16;
    F8E4M3x4 "__nv_fp8x4_e4m3" u32;
    F8E5M2 "__nv_fp8_e5m2" u8;
    F8E5M2x2 "__nv_fp8x2_e5m2" u16;
    F8E5M2x4 "__nv_fp8x4_e5m2" u32;
    F8E8M0 "__nv_fp8_e8m0" u8;
    F8E8M0x2 "__nv_fp8x2_e8m0" u16;
    F8E8M0x4 "__nv_fp8x4_e8m0" u32;
    F6E2M3 "__nv_fp6_e2m3" u8;
    F6E2M3x2 "__nv_fp6x2_e2m3" u16;
    F6E2M3x4 "__nv_fp6x4_e2m3" u32;
    F6E3M2 "__nv_fp6_e3m2" u8;
    F6E3M2x2 "__nv_fp6x2_e3m2" u16;
    F6E3M2x4 "__nv_fp6x4_e3m2" u32;
    F4E2M1 "__nv_fp4_e2m1" u8;
    F4E2M1x2 "__nv_fp4x2_e2m1" u8;
    F4E2M1x4 "__nv_fp4x4_e2m1" u16;
}

macro_rules! vector {
    ($name:ident, $align:literal, $element:ty, $($field:ident)*) => {
        #[doc = concat!("CUDA's vector of `", stringify!($element), "` with the members `", stringify!($($field)*), "`.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C, align($align))]
        #[non_exhaustive]
        pub struct $name {
            $(#[doc = concat!("Its `", stringify!($field), "`.")] pub $field: $element,)*
        }

        impl $name {
            /// The vector with these members.
            pub const fn new($($field: $element),*) -> Self {
                Self { $($field),* }
            }
        }

        // SAFETY: it is a few numbers.
        unsafe impl DeviceValue for $name {}
        crate::__for_cudarc!($name);
    };
}

macro_rules! vectors {
    ($($element:ty: $two:ident $a2:literal, $three:ident $a3:literal, $four:ident $a4:literal;)*) => {$(
        vector!($two, $a2, $element, x y);
        vector!($three, $a3, $element, x y z);
        vector!($four, $a4, $element, x y z w);
    )*};
}

vectors! {
    i8: Char2 2, Char3 1, Char4 4;
    u8: Uchar2 2, Uchar3 1, Uchar4 4;
    i16: Short2 4, Short3 2, Short4 8;
    u16: Ushort2 4, Ushort3 2, Ushort4 8;
    i32: Int2 8, Int3 4, Int4 16;
    u32: Uint2 8, Uint3 4, Uint4 16;
    i64: Longlong2 16, Longlong3 8, Longlong4 16;
    u64: Ulonglong2 16, Ulonglong3 8, Ulonglong4 16;
    f32: Float2 8, Float3 4, Float4 16;
    f64: Double2 16, Double3 8, Double4 16;
}
vector!(F16x2, 4, F16, x y);
vector!(Bf16x2, 4, Bf16, x y);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_16_bit_float_survives_a_round_trip() {
        for bits in 0..=u16::MAX {
            let half = F16::from_bits(bits).to_f32();
            let brain = Bf16::from_bits(bits).to_f32();
            assert!(
                half.is_nan() || F16::from_f32(half).to_bits() == bits,
                "{bits:#x}"
            );
            assert!(
                brain.is_nan() || Bf16::from_f32(brain).to_bits() == bits,
                "{bits:#x}"
            );
            assert!(
                brain.is_nan() || brain.to_bits() == u32::from(bits) << 16,
                "{bits:#x}"
            );
        }
    }

    #[test]
    fn narrowing_rounds_to_even_and_overflows_to_infinity() {
        let cases = [
            (1.0, 0x3c00),
            (-2.0, 0xc000),
            (2049.0, 0x6800),
            (2051.0, 0x6802),
            (65519.0, 0x7bff),
        ];
        for (value, bits) in
            cases
                .into_iter()
                .chain([(65520.0, 0x7c00), (1e30, 0x7c00), (6e-8, 1), (2e-8, 0)])
        {
            assert_eq!(F16::from_f32(value).to_bits(), bits, "{value}");
        }
        assert!(F16::from_f32(f32::NAN).to_f32().is_nan());
    }
}
