//! What lets generated code treat a struct as bytes, and bytes as a struct, without safe code seeing a gap or a bad `bool`.

use std::mem::MaybeUninit;
use std::ops::Range;

/// Writes `value` to `to`, with zeros in its `gaps`. A plain write would leave those uninitialised.
///
/// # Safety
/// There must be room for a `T` at `to`, and the gaps must lie within it.
pub unsafe fn write_filled<T: Copy>(to: *mut u8, value: T, gaps: &[Range<usize>]) {
    // SAFETY: the caller vouches for the room.
    unsafe {
        to.cast::<T>().write_unaligned(value);
        for gap in gaps {
            to.add(gap.start).write_bytes(0, gap.len());
        }
    }
}

/// The bytes of `value` as a `U`, with zeros in its `gaps`.
///
/// # Safety
/// Those must be all its gaps, and its bytes must then be a valid `U`.
pub unsafe fn convert<T: Copy, U>(value: T, gaps: &[Range<usize>]) -> U {
    const { assert!(size_of::<T>() == size_of::<U>()) };
    let mut converted = MaybeUninit::<U>::uninit();
    // SAFETY: the sizes are equal, and the caller vouches for the rest.
    unsafe {
        write_filled(converted.as_mut_ptr().cast(), value, gaps);
        converted.assume_init()
    }
}

/// Panics unless the bytes of `value` at these offsets are each 0 or 1.
///
/// # Safety
/// They must be within it, and initialised.
#[track_caller]
pub unsafe fn check_bools<T>(value: &T, offsets: &[usize]) {
    for &offset in offsets {
        // SAFETY: the caller vouches for the offset.
        let byte = unsafe { std::ptr::from_ref(value).cast::<u8>().add(offset).read() };
        assert!(
            byte <= 1,
            "byte {offset} of this value is a `bool`, and holds {byte}"
        );
    }
}
