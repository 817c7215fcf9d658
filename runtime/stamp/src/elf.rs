//! Just enough of 64-bit little-endian ELF to read cubins and a library's exports.
//!
//! Cubins break rules that general parsers enforce: sections overlap, and `e_version` may hold the toolkit's version.

use crate::ParseError;

/// One section.
pub struct Section<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its `sh_type`.
    pub kind: u32,
    /// Its size in memory.
    pub size: u64,
    /// Its bytes in the file, which some kinds lack.
    pub data: &'a [u8],
    link: usize,
}

/// One symbol.
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its binding (high four bits) and type (low four).
    pub info: u8,
    /// Its `st_other`.
    pub other: u8,
    /// Whether this file defines it.
    pub defined: bool,
}

/// The section type of the full symbol table.
pub const SYMTAB: u32 = 2;
/// The section type of the dynamic symbol table.
pub const DYNSYM: u32 = 11;

pub(crate) fn malformed() -> ParseError {
    ParseError::new("the ELF structure is cut short or malformed")
}

/// The little-endian number of `size` bytes at `offset`.
pub(crate) fn number(bytes: &[u8], offset: usize, size: usize) -> Result<usize, ParseError> {
    let bytes = bytes
        .get(offset..)
        .and_then(|rest| rest.get(..size))
        .ok_or_else(malformed)?;
    Ok(bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn string(table: &[u8], offset: usize) -> Result<&str, ParseError> {
    let text = table
        .get(offset..)
        .and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
    text.and_then(|text| text.to_str().ok())
        .ok_or_else(malformed)
}

/// The number of the processor that `file` is for, if it is an ELF file.
pub fn machine(file: &[u8]) -> Option<usize> {
    number(file, 18, 2)
        .ok()
        .filter(|_| file.starts_with(b"\x7fELF"))
}

pub(crate) fn is_cubin(file: &[u8]) -> bool {
    const EM_CUDA: usize = 190;
    machine(file) == Some(EM_CUDA)
}

/// The sections of `file`.
pub fn sections(file: &[u8]) -> Result<Vec<Section<'_>>, ParseError> {
    if !file.starts_with(b"\x7fELF\x02\x01") {
        return Err(ParseError::new("not a 64-bit little-endian ELF file"));
    }
    let table = file.get(number(file, 0x28, 8)?..).ok_or_else(malformed)?;
    // Counts too large for the file header stand in the first section header.
    let count = match number(file, 0x3c, 2)? {
        0 => number(table, 32, 8)?,
        count => count,
    };
    let names = match number(file, 0x3e, 2)? {
        0xffff => number(table, 40, 4)?,
        index => index,
    };
    let headers = table
        .as_chunks::<64>()
        .0
        .get(..count)
        .ok_or_else(malformed)?;
    let data = |header: &[u8; 64]| {
        let (offset, size) = (number(header, 24, 8)?, number(header, 32, 8)?);
        Ok::<_, ParseError>(
            file.get(offset..)
                .and_then(|rest| rest.get(..size))
                .unwrap_or_default(),
        )
    };
    let names = data(headers.get(names).ok_or_else(malformed)?)?;
    let section = |header: &[u8; 64]| {
        Ok(Section {
            name: string(names, number(header, 0, 4)?)?,
            kind: number(header, 4, 4)? as u32,
            size: number(header, 32, 8)? as u64,
            data: data(header)?,
            link: number(header, 40, 4)?,
        })
    };
    headers.iter().map(section).collect()
}

/// The symbols of the first table of type `kind`.
pub fn symbols<'a>(sections: &[Section<'a>], kind: u32) -> Result<Vec<Symbol<'a>>, ParseError> {
    let Some(table) = sections.iter().find(|section| section.kind == kind) else {
        return Ok(Vec::new());
    };
    let names = sections.get(table.link).ok_or_else(malformed)?.data;
    let symbol = |entry: &[u8; 24]| {
        let name = string(names, number(entry, 0, 4)?)?;
        Ok(Symbol {
            name,
            info: entry[4],
            other: entry[5],
            defined: number(entry, 6, 2)? != 0,
        })
    };
    table.data.as_chunks::<24>().0.iter().map(symbol).collect()
}

/// The names that a shared library exports strongly, sorted. Weak ones are the template instances that happened not
/// to be inlined.
pub fn exports(file: &[u8]) -> Result<Vec<&str>, ParseError> {
    let symbols = symbols(&sections(file)?, DYNSYM)?;
    let mut names: Vec<_> = symbols
        .iter()
        .filter(|s| s.defined && s.info >> 4 == 1)
        .map(|s| s.name)
        .collect();
    names.sort_unstable();
    Ok(names)
}
