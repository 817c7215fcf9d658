//! Just enough of 64-bit little-endian ELF to read cubins and a library's exports and dependencies.
//!
//! Cubins break rules that general parsers enforce: sections overlap, and `e_version` may hold the toolkit's version.

use crate::ParseError;
use std::ffi::CStr;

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
    /// The bytes of what it names.
    pub size: usize,
}

/// The section type of the full symbol table.
pub const SYMTAB: u32 = 2;
/// The section type of the dynamic symbol table.
pub const DYNSYM: u32 = 11;
/// The section type of the table that the system's loader reads.
const DYNAMIC: u32 = 6;

pub(crate) fn malformed() -> ParseError {
    ParseError::new("the ELF structure is cut short or malformed")
}

/// The little-endian number of `size` bytes at `offset`.
pub fn number(bytes: &[u8], offset: usize, size: usize) -> Result<usize, ParseError> {
    let bytes = bytes
        .get(offset..)
        .and_then(|rest| rest.get(..size))
        .ok_or_else(malformed)?;
    Ok(bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// A section of names, each ending in NUL.
pub(crate) struct Strings<'a> {
    table: &'a [u8],
    /// How many more bytes of names may be read. Names can overlap, so a small file could otherwise list gigabytes.
    room: usize,
}

impl<'a> Strings<'a> {
    /// The names in `table`, for the entries of a table that is `entries_size` bytes long.
    pub fn new(table: &'a [u8], entries_size: usize) -> Self {
        const MAX_OVERLAP: usize = 64;
        let room = (table.len() + entries_size).saturating_mul(MAX_OVERLAP);
        Self { table, room }
    }

    pub fn at(&mut self, offset: usize) -> Result<&'a str, ParseError> {
        let rest = self.table.get(offset..).ok_or_else(malformed)?;
        let name = CStr::from_bytes_until_nul(rest).map_err(|_| malformed())?;
        self.room = self
            .room
            .checked_sub(name.count_bytes())
            .ok_or_else(malformed)?;
        name.to_str().map_err(|_| malformed())
    }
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
        let offset = number(header, 24, 8)?;
        let size = number(header, 32, 8)?;
        Ok::<_, ParseError>(
            file.get(offset..)
                .and_then(|rest| rest.get(..size))
                .unwrap_or_default(),
        )
    };
    let names = data(headers.get(names).ok_or_else(malformed)?)?;
    let mut names = Strings::new(names, size_of_val(headers));
    let section = |header: &[u8; 64]| {
        Ok(Section {
            name: names.at(number(header, 0, 4)?)?,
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
    let mut names = Strings::new(names, table.data.len());
    let symbol = |entry: &[u8; 24]| {
        let name = names.at(number(entry, 0, 4)?)?;
        Ok(Symbol {
            name,
            info: entry[4],
            other: entry[5],
            defined: number(entry, 6, 2)? != 0,
            size: number(entry, 16, 8)?,
        })
    };
    table.data.as_chunks::<24>().0.iter().map(symbol).collect()
}

/// The names that a shared library exports strongly, sorted. Weak ones are the template instances that happened not
/// to be inlined.
pub fn exports(file: &[u8]) -> Result<Vec<&str>, ParseError> {
    const STB_GLOBAL: u8 = 1;
    let symbols = symbols(&sections(file)?, DYNSYM)?;
    let mut names: Vec<_> = symbols
        .iter()
        .filter(|symbol| symbol.defined && symbol.info >> 4 == STB_GLOBAL)
        .map(|symbol| symbol.name)
        .collect();
    names.sort_unstable();
    Ok(names)
}

/// The names by which the system's loader connects a shared library with others.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Linkage<'a> {
    /// The name that other libraries know it by: its `DT_SONAME`.
    pub soname: Option<&'a str>,
    /// The sonames of the libraries that it needs: its `DT_NEEDED` entries, in order.
    pub needed: Vec<&'a str>,
}

/// The linkage of the shared library `file`.
pub fn linkage(file: &[u8]) -> Result<Linkage<'_>, ParseError> {
    const DT_NULL: usize = 0;
    const DT_NEEDED: usize = 1;
    const DT_SONAME: usize = 14;
    let sections = sections(file)?;
    let mut linkage = Linkage::default();
    let Some(table) = sections.iter().find(|section| section.kind == DYNAMIC) else {
        return Ok(linkage);
    };
    let names = sections.get(table.link).ok_or_else(malformed)?.data;
    let mut names = Strings::new(names, table.data.len());
    for entry in table.data.as_chunks::<16>().0 {
        let value = number(entry, 8, 8)?;
        match number(entry, 0, 8)? {
            DT_NULL => break,
            DT_NEEDED => linkage.needed.push(names.at(value)?),
            DT_SONAME => linkage.soname = Some(names.at(value)?),
            _ => {}
        }
    }
    Ok(linkage)
}

/// The symbol versions that a shared library needs, each with the soname of the library that must define it.
pub fn needed_versions(file: &[u8]) -> Result<Vec<(&str, &str)>, ParseError> {
    const VERSIONS_NEEDED: u32 = 0x6fff_fffe;
    let (table, mut names) = version_table(file, VERSIONS_NEEDED)?;
    let mut needed = Vec::new();
    for library in chain(table, 0, 12) {
        let soname = names.at(number(table, library + 4, 4)?)?;
        for version in chain(table, library + number(table, library + 8, 4)?, 12) {
            needed.push((soname, names.at(number(table, version + 8, 4)?)?));
        }
    }
    Ok(needed)
}

/// The symbol versions that a shared library defines, the oldest first.
pub fn defined_versions(file: &[u8]) -> Result<Vec<&str>, ParseError> {
    const VERSIONS_DEFINED: u32 = 0x6fff_fffd;
    let (table, mut names) = version_table(file, VERSIONS_DEFINED)?;
    let name = |version| names.at(number(table, version + number(table, version + 12, 4)?, 4)?);
    chain(table, 0, 16).map(name).collect()
}

fn version_table(file: &[u8], kind: u32) -> Result<(&[u8], Strings<'_>), ParseError> {
    let sections = sections(file)?;
    let Some(table) = sections.iter().find(|section| section.kind == kind) else {
        return Ok((&[], Strings::new(&[], 0)));
    };
    let names = sections.get(table.link).ok_or_else(malformed)?.data;
    Ok((table.data, Strings::new(names, table.data.len())))
}

/// The offsets of a list's entries. Each has the distance to the next at `link`, or zero.
fn chain(table: &[u8], first: usize, link: usize) -> impl Iterator<Item = usize> {
    let next = move |at: &usize| {
        number(table, at + link, 4)
            .ok()
            .filter(|step| *step > 0)
            .map(|step| at + step)
    };
    std::iter::successors((first < table.len()).then_some(first), next)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file of two sections: `names`, and a dynamic table of these tags and values.
    fn library(names: &[u8], entries: &[[u64; 2]]) -> Vec<u8> {
        let table: Vec<u8> = entries
            .as_flattened()
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect();
        let mut file = vec![0; 3 * 64];
        file[..6].copy_from_slice(b"\x7fELF\x02\x01");
        file[0x28] = 64;
        file[0x3c] = 2;
        for (header, kind, data) in [(64, 3, names), (128, DYNAMIC as u8, &table)] {
            let offset = file.len() as u64;
            file[header + 4] = kind;
            file[header + 24..][..8].copy_from_slice(&offset.to_le_bytes());
            file[header + 32..][..8].copy_from_slice(&(data.len() as u64).to_le_bytes());
            file.extend(data);
        }
        file
    }

    #[test]
    fn the_linkage_has_the_names_before_the_tables_end() {
        let names = b"\0libtop.so\0libbase.so\0libc.so.6\0";
        let file = library(
            names,
            &[[1, 11], [12, 4096], [14, 1], [1, 22], [0, 0], [1, 1]],
        );
        let expected = Linkage {
            soname: Some("libtop.so"),
            needed: vec!["libbase.so", "libc.so.6"],
        };
        assert_eq!(linkage(&file), Ok(expected));
        assert_eq!(linkage(&library(names, &[])), Ok(Linkage::default()));
        assert_eq!(linkage(&library(names, &[[1, 99]])), Err(malformed()));
    }

    #[test]
    fn a_small_file_cannot_list_endless_names() {
        let names = [&[0][..], &[b'a'; 10_000], &[0]].concat();
        assert!(linkage(&library(&names, &[[1, 1]; 10])).is_ok());
        assert!(linkage(&library(&names, &[[1, 1]; 1000])).is_err());
    }
}
