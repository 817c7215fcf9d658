//! Just enough of the 64-bit PE format to read the names that a DLL exports.
//!
//! The file header leads to the address of the export directory, and that to a list of the names' addresses. An address
//! is a place in memory, so the section table is needed to find it in the file.

use crate::ParseError;
use crate::elf::{Strings, number};

/// The most that Windows itself loads. Each address is looked for in every section.
const MAX_SECTIONS: usize = 96;

pub(crate) fn is_pe(file: &[u8]) -> bool {
    file.starts_with(b"MZ")
}

/// The names that the DLL `file` exports, sorted.
pub(crate) fn exports(file: &[u8]) -> Result<Vec<&str>, ParseError> {
    let malformed = || ParseError::new("the DLL's structure is cut short or malformed");
    let mut names = export_names(file).ok_or_else(malformed)?;
    names.sort_unstable();
    Ok(names)
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<usize> {
    number(bytes, offset, 2).ok()
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<usize> {
    number(bytes, offset, 4).ok()
}

fn export_names(file: &[u8]) -> Option<Vec<&str>> {
    const PE32_PLUS: usize = 0x20b;
    let header = file.get(u32_at(file, 0x3c)?..)?.strip_prefix(b"PE\0\0")?;
    let section_count = u16_at(header, 2)?;
    let (optional_header, rest) = header.get(20..)?.split_at_checked(u16_at(header, 16)?)?;
    if u16_at(optional_header, 0)? != PE32_PLUS || section_count > MAX_SECTIONS {
        return None;
    }
    let sections = rest.as_chunks::<40>().0.get(..section_count)?;
    let offset = |address| sections.iter().find_map(|s| offset_in(s, address));

    let directory = match u32_at(optional_header, 112)? {
        0 => return Some(Vec::new()),
        address => file.get(offset(address)?..)?,
    };
    let list = match u32_at(directory, 24)? {
        0 => return Some(Vec::new()),
        count => {
            let list = file.get(offset(u32_at(directory, 32)?)?..)?;
            list.as_chunks::<4>().0.get(..count)?
        }
    };
    let mut strings = Strings::new(file, size_of_val(list));
    list.iter()
        .map(|address| strings.at(offset(u32_at(address, 0)?)?).ok())
        .collect()
}

/// Where `address` is in the file, if the section with this header holds it.
fn offset_in(section: &[u8; 40], address: usize) -> Option<usize> {
    let start_address = u32_at(section, 12)?;
    let size = u32_at(section, 16)?;
    let start_offset = u32_at(section, 20)?;
    let within = address.checked_sub(start_address)?;
    start_offset.checked_add(within).filter(|_| within < size)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECTION_ADDRESS: usize = 0x2000;
    const SECTION_OFFSET: usize = 0x200;

    fn put(file: &mut [u8], offset: usize, value: usize) {
        file[offset..][..4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    /// A DLL of one section, which holds the export directory, the list and then `names`.
    fn dll(names: &[&str]) -> Vec<u8> {
        let mut section = vec![0; 40 + 4 * names.len()];
        put(&mut section, 24, names.len());
        put(&mut section, 32, SECTION_ADDRESS + 40);
        for (index, name) in names.iter().enumerate() {
            let address = SECTION_ADDRESS + section.len();
            put(&mut section, 40 + 4 * index, address);
            section.extend(name.bytes().chain([0]));
        }
        let mut file = vec![0; SECTION_OFFSET];
        file[..2].copy_from_slice(b"MZ");
        file[0x40..0x42].copy_from_slice(b"PE");
        for (offset, value) in [
            (0x3c, 0x40),
            (0x44 + 2, 1),
            (0x44 + 16, 240),
            (0x58, 0x20b),
            (0x58 + 112, SECTION_ADDRESS),
            (0x148 + 12, SECTION_ADDRESS),
            (0x148 + 16, section.len()),
            (0x148 + 20, SECTION_OFFSET),
        ] {
            put(&mut file, offset, value);
        }
        [file, section].concat()
    }

    #[test]
    fn a_dlls_exports_are_listed_in_order() {
        let names = ["twice", "?mangled@@YAHXZ", "launch"];
        let sorted = vec!["?mangled@@YAHXZ", "launch", "twice"];
        assert_eq!(crate::exports(&dll(&names)), Ok(sorted));
        assert_eq!(crate::exports(&dll(&[])), Ok(Vec::new()));
    }

    #[test]
    fn a_dll_that_is_cut_short_or_overstates_its_list_is_an_error() {
        let mut file = dll(&["launch"]);
        for length in 0..file.len() {
            assert!(exports(&file[..length]).is_err(), "{length}");
        }
        put(&mut file, SECTION_OFFSET + 24, u32::MAX as usize);
        assert!(exports(&file).is_err());
    }
}
