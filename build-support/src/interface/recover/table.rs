//! Types from the PTX's parameter table, for parameters of which nothing else is known.

use super::Definitions;
use crate::interface::{Access, Number, Type};
use cukiln_stamp::image::Param;

/// The type of a parameter in PTX that a person wrote, who meant what it declares.
pub(super) fn declared_type(param: &Param<'_>, definitions: &mut Definitions) -> Type {
    // PTX's `s32` is Rust's `i32`. Its `b32` and `f16` are no number in Rust.
    match Number::parse(&param.scalar.replace('s', "i")) {
        Some(number) => Type::Number(number),
        None => fallback_type(param, definitions),
    }
}

/// The type of a parameter whose C++ type was not recovered. The compiler's `u64` could be anything of that size.
pub(super) fn fallback_type(param: &Param<'_>, definitions: &mut Definitions) -> Type {
    if param.scalar == "ptr" && param.size == 8 {
        return Type::pointer(Access::Mutable, Type::Void);
    }
    let suits = |align: &usize| align.is_power_of_two() && param.size.is_multiple_of(*align);
    definitions.bytes(param.size, param.align.filter(suits).unwrap_or(1))
}
