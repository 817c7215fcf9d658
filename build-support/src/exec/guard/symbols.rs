//! Renames symbols in an ELF object, as `objcopy --redefine-sym` does.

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

    // The names get a longer table at the file's end, so that nothing else moves.
    let mut names = file.get(strings.offset..)?.get(..strings.size)?.to_vec();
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
    let place = [file.len() as u64, names.len() as u64].map(u64::to_le_bytes);
    renamed[strings.header + 24..][..16].copy_from_slice(place.as_flattened());
    renamed.extend(names);
    Some(renamed)
}
