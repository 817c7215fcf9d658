//! The type of a parameter or a field, and its stored form.
//!
//! That form is a built-in type's Rust name, `void`, `#Defined`, `&T` or `*T` for a const or mutable pointer, or `[N]T`.

use super::is_identifier;
use std::{collections::BTreeMap, fmt, ops::Range};

/// The most pointers and arrays around one type. It bounds the recursion of everything that walks a type.
pub(super) const MAX_NESTING: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// What a pointer points to when that is `void`, or is not known.
    Void,
    Bool,
    /// C's `char`, as a function takes it. Its sign depends on the host.
    Char,
    /// A `cudaStream_t`.
    Stream,
    Number(Number),
    Cuda(CudaType),
    /// One of the interface's definitions, by its name.
    Defined(String),
    Pointer(Access, Box<Type>),
    Array {
        length: usize,
        element: Box<Type>,
    },
}

/// What a kernel may do through a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Const,
    Mutable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    Usize,
    F32,
    F64,
}

/// One of CUDA's own types, which the runtime crate defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CudaType {
    F16,
    Bf16,
    F16x2,
    Bf16x2,
    Dim3,
    /// One of [`MINIFLOATS`].
    Minifloat(&'static str),
    /// Such as `float4`. It has 2, 3 or 4 lanes.
    Vector {
        element: Number,
        lanes: usize,
    },
}

/// CUDA's floats of eight bits and fewer: each one's C++ name after `__nv_`, its name in the runtime
/// crate, and its size, which is also its alignment.
pub(super) const MINIFLOATS: [(&str, &str, usize); 18] = [
    ("fp8_e4m3", "F8E4M3", 1),
    ("fp8x2_e4m3", "F8E4M3x2", 2),
    ("fp8x4_e4m3", "F8E4M3x4", 4),
    ("fp8_e5m2", "F8E5M2", 1),
    ("fp8x2_e5m2", "F8E5M2x2", 2),
    ("fp8x4_e5m2", "F8E5M2x4", 4),
    ("fp8_e8m0", "F8E8M0", 1),
    ("fp8x2_e8m0", "F8E8M0x2", 2),
    ("fp8x4_e8m0", "F8E8M0x4", 4),
    ("fp6_e2m3", "F6E2M3", 1),
    ("fp6x2_e2m3", "F6E2M3x2", 2),
    ("fp6x4_e2m3", "F6E2M3x4", 4),
    ("fp6_e3m2", "F6E3M2", 1),
    ("fp6x2_e3m2", "F6E3M2x2", 2),
    ("fp6x4_e3m2", "F6E3M2x4", 4),
    ("fp4_e2m1", "F4E2M1", 1),
    ("fp4x2_e2m1", "F4E2M1x2", 1),
    ("fp4x4_e2m1", "F4E2M1x4", 2),
];

impl Type {
    pub fn pointer(access: Access, target: Self) -> Self {
        Self::Pointer(access, Box::new(target))
    }

    pub fn array(length: usize, element: Self) -> Self {
        let element = Box::new(element);
        Self::Array { length, element }
    }

    /// This type, then what it points to or holds, and so on.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |ty| match ty {
            Self::Pointer(_, inner) | Self::Array { element: inner, .. } => Some(inner),
            _ => None,
        })
    }

    /// How many pointers and arrays it is made of.
    pub(super) fn nesting(&self) -> usize {
        self.layers().count() - 1
    }

    /// The name of the definition that it is, holds or points to.
    pub fn defined_name(&self) -> Option<&str> {
        match self.layers().last()? {
            Self::Defined(name) => Some(name),
            _ => None,
        }
    }

    /// Gives the definition that it is, holds or points to its name in `new_names`, if that has one.
    pub(super) fn rename(&mut self, new_names: &BTreeMap<String, String>) {
        match self {
            Self::Pointer(_, inner) | Self::Array { element: inner, .. } => inner.rename(new_names),
            Self::Defined(name) => *name = new_names.get(name).unwrap_or(name).clone(),
            _ => {}
        }
    }

    /// Reads the stored form. Users can edit that, so nothing passes that would be more than a type in Rust.
    pub(super) fn parse(text: &str) -> Option<Self> {
        Self::parse_within(text, MAX_NESTING)
    }

    fn parse_within(text: &str, nesting: usize) -> Option<Self> {
        let inner = |text| Self::parse_within(text, nesting.checked_sub(1)?);
        let target = |text| match text {
            "void" => Some(Self::Void),
            _ => inner(text),
        };
        match text.split_at_checked(1)? {
            ("&", rest) => Some(Self::pointer(Access::Const, target(rest)?)),
            ("*", rest) => Some(Self::pointer(Access::Mutable, target(rest)?)),
            ("#", name) => is_identifier(name).then(|| Self::Defined(name.into())),
            ("[", rest) => {
                let (length, element) = rest.split_once(']')?;
                Some(Self::array(length.parse().ok()?, inner(element)?))
            }
            _ if text == "bool" => Some(Self::Bool),
            _ if text == "char" => Some(Self::Char),
            _ if text == "stream" => Some(Self::Stream),
            _ => Number::parse(text)
                .map(Self::Number)
                .or_else(|| CudaType::parse(text).map(Self::Cuda)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Bool => f.write_str("bool"),
            Self::Char => f.write_str("char"),
            Self::Stream => f.write_str("stream"),
            Self::Number(number) => number.fmt(f),
            Self::Cuda(ty) => ty.fmt(f),
            Self::Defined(name) => write!(f, "#{name}"),
            Self::Pointer(Access::Const, target) => write!(f, "&{target}"),
            Self::Pointer(Access::Mutable, target) => write!(f, "*{target}"),
            Self::Array { length, element } => write!(f, "[{length}]{element}"),
        }
    }
}

impl Number {
    const ALL: [Self; 13] = [
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::Usize,
        Self::F32,
        Self::F64,
        Self::I128,
        Self::U128,
    ];

    /// The number with this Rust name.
    pub(super) fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|number| number.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::I128 => "i128",
            Self::U128 => "u128",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::Usize => "usize",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// Its size in bytes, which is also its alignment.
    pub(super) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::Usize | Self::F64 => 8,
            Self::I128 | Self::U128 => 16,
        }
    }

    /// Its values, if it is an integer. For 128 bits, they are more than any constant that we read.
    pub(super) fn range(self) -> Option<Range<i128>> {
        let count = 1i128 << (8 * self.size()).min(126);
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128 => {
                Some(-count / 2..count / 2)
            }
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::U128 | Self::Usize => {
                Some(0..count)
            }
            Self::F32 | Self::F64 => None,
        }
    }

    /// Whether it is an integer that can hold each of `values`.
    pub(super) fn holds(self, mut values: impl Iterator<Item = i128>) -> bool {
        self.range()
            .is_some_and(|range| values.all(|value| range.contains(&value)))
    }

    /// How the names of its vector types start, in the runtime crate. CUDA's are the same in lower case.
    fn vector_stem(self) -> &'static str {
        match self {
            Self::I8 => "Char",
            Self::I16 => "Short",
            Self::I32 => "Int",
            Self::I64 | Self::I128 => "Longlong",
            Self::U8 => "Uchar",
            Self::U16 => "Ushort",
            Self::U32 => "Uint",
            Self::U64 | Self::U128 | Self::Usize => "Ulonglong",
            Self::F32 => "Float",
            Self::F64 => "Double",
        }
    }

    /// The element of the vector types whose names start with `stem`, in either case.
    pub(super) fn of_vectors(stem: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|number| number.vector_stem().eq_ignore_ascii_case(stem))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl CudaType {
    /// The type with this name in the runtime crate.
    fn parse(name: &str) -> Option<Self> {
        if let Some((_, name, _)) = MINIFLOATS.iter().find(|(_, known, _)| *known == name) {
            return Some(Self::Minifloat(name));
        }
        Some(match name {
            "F16" => Self::F16,
            "Bf16" => Self::Bf16,
            "F16x2" => Self::F16x2,
            "Bf16x2" => Self::Bf16x2,
            "Dim3" => Self::Dim3,
            _ => {
                let (stem, lanes) = name.split_at_checked(name.len().checked_sub(1)?)?;
                Self::Vector {
                    element: Number::of_vectors(stem)?,
                    lanes: lanes.parse().ok().filter(|lanes| matches!(lanes, 2..=4))?,
                }
            }
        })
    }
}

impl fmt::Display for CudaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F16 => f.write_str("F16"),
            Self::Bf16 => f.write_str("Bf16"),
            Self::F16x2 => f.write_str("F16x2"),
            Self::Bf16x2 => f.write_str("Bf16x2"),
            Self::Dim3 => f.write_str("Dim3"),
            Self::Minifloat(name) => f.write_str(name),
            Self::Vector { element, lanes } => write!(f, "{}{lanes}", element.vector_stem()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_type_reads_back_as_it_is_stored() {
        let all = "bool i8 i16 i32 i64 u8 u16 u32 u64 usize f32 f64 F16 Bf16 F16x2 Bf16x2 Dim3 Char2 Ulonglong3 Double4 \
                   #Params &void **f32 [2][3]&#Params";
        for text in all.split(' ') {
            assert_eq!(Type::parse(text).unwrap().to_string(), text);
        }
        let pointer = Type::pointer(Access::Const, Type::Defined("S".into()));
        assert_eq!(Type::parse("[2]&#S"), Some(Type::array(2, pointer)));
    }

    #[test]
    fn anything_else_is_no_type() {
        let too_deep = "*".repeat(1_000_000) + "i8";
        let others =
            "void [2]void i256 String Float1 Float5 é # #a::b #1 * [2 []u8 [n]u8 [-1]u8 u8,x u8){";
        for text in others.split(' ').chain(["", &too_deep]) {
            assert_eq!(Type::parse(text), None, "{text}");
        }
    }
}
