//! Small edits to the symbols of an ELF file, such as `objcopy` makes.

use cukiln_stamp::elf;
use std::collections::HashSet;
use std::ffi::CStr;

const SECTION_HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;
/// The type of a section that lists others, of which the linker keeps one set for each name.
const GROUP: usize = 17;
const WEAK_FUNCTION: usize = 0x22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Undefined,
    /// An inline function or a template's instance, which other objects may have too.
    Mergeable,
    Other,
}

/// The fields of a section's header that are needed here.
struct Section {
    /// Where the header itself is.
    header: usize,
    kind: usize,
    offset: usize,
    size: usize,
    link: usize,
    info: usize,
}

impl Section {
    fn contents<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        file.get(self.offset..)?.get(..self.size)
    }

    /// Gives it new `contents` at the end of `file`, so that nothing else moves.
    fn replace(&self, file: &mut Vec<u8>, contents: &[u8]) {
        file.resize(file.len().next_multiple_of(8), 0);
        let place = [file.len() as u64, contents.len() as u64].map(u64::to_le_bytes);
        file[self.header + 24..][..16].copy_from_slice(place.as_flattened());
        file.extend(contents);
    }
}

fn sections(file: &[u8]) -> Option<Vec<Section>> {
    let number = |at, size| elf::number(file, at, size).ok();
    let (count, table) = (elf::sections(file).ok()?.len(), number(0x28, 8)?);
    let section = |index| {
        let header = table + index * SECTION_HEADER_SIZE;
        Some(Section {
            header,
            kind: number(header + 4, 4)?,
            offset: number(header + 24, 8)?,
            size: number(header + 32, 8)?,
            link: number(header + 40, 4)?,
            info: number(header + 44, 4)?,
        })
    };
    (0..count).map(section).collect()
}

/// `file`, with each symbol under the name that `new_name` gives it. `None` if it is no 64-bit little-endian object.
pub(super) fn rename(
    file: &[u8],
    mut new_name: impl FnMut(&str, Kind) -> Option<String>,
) -> Option<Vec<u8>> {
    let sections = sections(file)?;
    let symbols = sections
        .iter()
        .find(|section| section.kind == elf::SYMTAB as usize)?;
    let strings = sections.get(symbols.link)?;
    let groups = sections.iter().filter(|section| section.kind == GROUP);
    let named_groups: HashSet<_> = groups.map(|group| group.info).collect();

    let mut names = strings.contents(file)?.to_vec();
    let mut renamed = file.to_vec();
    for index in 0..symbols.size / SYMBOL_SIZE {
        let entry = symbols.offset + index * SYMBOL_SIZE;
        let field = |at, size| elf::number(file, entry + at, size).ok();
        let kind = match (field(6, 2)?, field(4, 1)?) {
            (0, _) => Kind::Undefined,
            (_, WEAK_FUNCTION) if named_groups.contains(&index) => Kind::Mergeable,
            _ => Kind::Other,
        };
        let name = CStr::from_bytes_until_nul(names.get(field(0, 4)?..)?).ok()?;
        if let Some(name) = name.to_str().ok().and_then(|name| new_name(name, kind)) {
            renamed[entry..entry + 4]
                .copy_from_slice(&u32::try_from(names.len()).ok()?.to_le_bytes());
            names.extend(name.bytes().chain([0]));
        }
    }
    strings.replace(&mut renamed, &names);
    Some(renamed)
}

/// `file`, with one more name for each global function that `alias` gives one.
pub(super) fn add_aliases(file: &[u8], alias: impl Fn(&str) -> Option<String>) -> Option<Vec<u8>> {
    const GLOBAL_FUNCTION: u8 = 0x12;
    /// The type of a table that must be as long as that of the symbols.
    const SECTION_NUMBERS: usize = 18;
    let sections = sections(file)?;
    if sections
        .iter()
        .any(|section| section.kind == SECTION_NUMBERS)
    {
        return None;
    }
    let symbols = sections
        .iter()
        .find(|section| section.kind == elf::SYMTAB as usize)?;
    let strings = sections.get(symbols.link)?;
    let (mut table, mut names) = (
        symbols.contents(file)?.to_vec(),
        strings.contents(file)?.to_vec(),
    );
    for entry in symbols.contents(file)?.as_chunks::<SYMBOL_SIZE>().0 {
        let name = CStr::from_bytes_until_nul(names.get(elf::number(entry, 0, 4).ok()?..)?).ok()?;
        if let (GLOBAL_FUNCTION, Some(alias)) = (entry[4], name.to_str().ok().and_then(&alias)) {
            table.extend(u32::try_from(names.len()).ok()?.to_le_bytes());
            table.extend(&entry[4..]);
            names.extend(alias.bytes().chain([0]));
        }
    }
    let mut file = file.to_vec();
    symbols.replace(&mut file, &table);
    strings.replace(&mut file, &names);
    Some(file)
}

/// The shared library `file`, with its *unique* symbols made weak.
///
/// gcc gives that binding to the static variables of templates and inline functions, and the system's loader then keeps one
/// for the whole process, even among libraries that are opened privately.
pub(super) fn without_unique(file: &[u8]) -> Option<Vec<u8>> {
    const UNIQUE: u8 = 10;
    const WEAK: u8 = 2;
    let sections = sections(file)?;
    let symbols = sections
        .iter()
        .find(|section| section.kind == elf::DYNSYM as usize)?;
    let mut file = file.to_vec();
    for entry in file
        .get_mut(symbols.offset..)?
        .get_mut(..symbols.size)?
        .as_chunks_mut::<SYMBOL_SIZE>()
        .0
    {
        if entry[4] >> 4 == UNIQUE {
            entry[4] = WEAK << 4 | entry[4] & 0xf;
        }
    }
    Some(file)
}
