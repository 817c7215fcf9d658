//! A type as the host compiler lays it out, and the built-in ones.

use crate::interface::dwarf::{Entry, at};
use crate::interface::{Number, Type};

#[derive(Clone)]
pub(super) struct HostType {
    pub ty: Type,
    pub size: usize,
    pub align: usize,
    /// Whether Rust knows the type of every byte, and so passes it as C does.
    pub is_exact: bool,
}

impl HostType {
    pub fn plain(ty: Type, size: usize) -> Self {
        Self {
            ty,
            size,
            align: size,
            is_exact: true,
        }
    }
}

pub(super) fn integer(size: usize, is_signed: bool) -> Option<Number> {
    let letter = if is_signed { 'i' } else { 'u' };
    Number::parse(&format!("{letter}{}", size * 8))
}

pub(super) fn built_in(entry: &Entry<'_>) -> Option<HostType> {
    const BOOLEAN: u8 = 2;
    const FLOAT: u8 = 4;
    const SIGNED: [u8; 2] = [5, 6];
    const UNSIGNED: [u8; 3] = [7, 8, 16];
    let size = entry.number(at::SIZE)?;
    let ty = match entry.number(at::ENCODING)? {
        _ if entry.text(at::NAME) == Some("char") => Type::Char,
        BOOLEAN => Type::Bool,
        FLOAT => Type::Number(Number::parse(&format!("f{}", size * 8))?),
        encoding if SIGNED.contains(&encoding) => Type::Number(integer(size, true)?),
        encoding if UNSIGNED.contains(&encoding) => Type::Number(integer(size, false)?),
        _ => return None,
    };
    Some(HostType::plain(ty, size))
}
