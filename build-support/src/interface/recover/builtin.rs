//! The types that C and CUDA define.

use super::resolver::Resolved;
use crate::interface::types::MINIFLOATS;
use crate::interface::{CudaType, Number, Type};

/// What C's `long` types are, in one unit.
#[derive(Clone, Copy, Default)]
pub(in crate::interface) struct Longs {
    /// As with MSVC.
    pub long_has_32_bits: bool,
    /// The device file writes a 128-bit integer as `long long`. So in a unit that has one, that type is unknown.
    pub long_long_is_ambiguous: bool,
}

/// The type that `words` name, if it is `bool`, `size_t` or a floating-point type.
pub(super) fn scalar(words: &[&str]) -> Option<Resolved> {
    Some(match words {
        ["__nv_bool" | "_Bool" | "bool"] => Resolved::new(Type::Bool, 1, 1),
        ["size_t" | "_ZSt6size_t"] => Number::Usize.into(),
        ["float"] => Number::F32.into(),
        ["double"] => Number::F64.into(),
        _ => return None,
    })
}

/// The integer that `words` name, such as `unsigned long int`.
pub(super) fn integer(words: &[&str], longs: Longs) -> Option<Number> {
    let mut size = words.to_vec();
    size.retain(|word| !matches!(*word, "signed" | "unsigned" | "int"));
    let (signed, unsigned) = match size[..] {
        ["char"] => (Number::I8, Number::U8),
        ["short"] => (Number::I16, Number::U16),
        [] if !words.is_empty() => (Number::I32, Number::U32),
        ["long"] if longs.long_has_32_bits => (Number::I32, Number::U32),
        ["long"] => (Number::I64, Number::U64),
        ["long", "long"] if !longs.long_long_is_ambiguous => (Number::I64, Number::U64),
        _ => return None,
    };
    Some(if words.contains(&"unsigned") {
        unsigned
    } else {
        signed
    })
}

/// The struct with this tag, if it is one of CUDA's that the runtime crate has too.
pub(super) fn cuda_type(tag: &str, longs: Longs) -> Option<Resolved> {
    Some(match tag {
        "__half" => Resolved::new(Type::Cuda(CudaType::F16), 2, 2),
        "__nv_bfloat16" => Resolved::new(Type::Cuda(CudaType::Bf16), 2, 2),
        "dim3" => Resolved::new(Type::Cuda(CudaType::Dim3), 12, 4),
        "__half2" => aligned(CudaType::F16x2, 4, 4),
        "__nv_bfloat162" => aligned(CudaType::Bf16x2, 4, 4),
        _ => return vector(tag, longs),
    })
}

/// As [`cuda_type`], for those that the first edition doesn't know.
pub(super) fn later_cuda_type(tag: &str, longs: Longs) -> Option<Resolved> {
    let name = tag.strip_prefix("__nv_");
    if let Some(&(_, name, size)) = MINIFLOATS.iter().find(|(known, ..)| Some(*known) == name) {
        return Some(Resolved::new(
            Type::Cuda(CudaType::Minifloat(name)),
            size,
            size,
        ));
    }
    cuda_type(tag.strip_suffix("_raw")?, longs)
}

/// Any of CUDA's own types that the runtime crate has too, as a host compiler names it, and its alignment.
pub(in crate::interface) fn of_host(name: &str) -> Option<(Type, usize)> {
    let longs = Longs {
        long_has_32_bits: false,
        long_long_is_ambiguous: false,
    };
    let found = cuda_type(name, longs).or_else(|| later_cuda_type(name, longs))?;
    Some((found.ty, found.align))
}

fn aligned(ty: CudaType, size: usize, align: usize) -> Resolved {
    Resolved {
        has_repr_align: true,
        ..Resolved::new(Type::Cuda(ty), size, align)
    }
}

fn vector(tag: &str, longs: Longs) -> Option<Resolved> {
    // CUDA 13 calls `double4` `double4_16a`, to tell it from one that is aligned to 32 bytes.
    let tag = tag.strip_suffix("_16a").unwrap_or(tag);
    let (stem, lanes) = tag.split_at_checked(tag.len().checked_sub(1)?)?;
    let element = match stem {
        "long" => integer(&["long"], longs)?,
        "ulong" => integer(&["unsigned", "long"], longs)?,
        // A user's own `Float4` is not CUDA's.
        _ if stem.contains(char::is_uppercase) => return None,
        _ => Number::of_vectors(stem)?,
    };
    let lanes: usize = lanes.parse().ok()?;
    let size = lanes * element.size();
    let align = match lanes {
        1 => return Some(element.into()),
        3 => element.size(),
        2 | 4 => size.min(16),
        _ => return None,
    };
    Some(aligned(CudaType::Vector { element, lanes }, size, align))
}
