//! Makes a program fail to link if its static libraries need different major versions of the CUDA runtime.
//!
//! Such a program has one runtime, and the other's libraries would call it with the wrong layouts. No build script sees
//! the other crates, so the linker must find out. Each crate adds a tiny object that defines [`SYMBOL`] in a *group*
//! named after its version. The linker keeps one group of each name, so it meets the symbol twice exactly when two
//! versions differ, and its error names both archives.

use cukiln_stamp::elf;

const SYMBOL: &str = "cukiln_these_crates_need_different_major_versions_of_the_CUDA_runtime__build_them_with_one_toolkit";
const ELF_MAGIC: &[u8] = b"\x7fELF\x02\x01";
const HEADER_SIZE: usize = 64;

#[derive(Default)]
struct Section<'a> {
    name: &'a str,
    kind: u32,
    flags: u64,
    link: u32,
    info: u32,
    entry_size: u64,
    data: Vec<u8>,
}

/// The names of symbols and sections, each ending in NUL.
struct Names(Vec<u8>);

impl Names {
    fn add(&mut self, name: &str) -> [u8; 4] {
        let at = self.0.len() as u32;
        self.0.extend(name.bytes().chain([0]));
        at.to_le_bytes()
    }
}

/// The archive for CUDA `major`, for the same processor as the static `library`. `None` if that holds no ELF object.
pub(super) fn archive(major: u32, library: &[u8]) -> Option<Vec<u8>> {
    let first_object = library
        .windows(ELF_MAGIC.len())
        .position(|bytes| bytes == ELF_MAGIC)?;
    let object = object(major, library.get(first_object..)?.get(..HEADER_SIZE)?);
    let header = format!(
        "!<arch>\n{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n",
        format!("cuda-{major}.o/"),
        0,
        0,
        0,
        644,
        object.len()
    );
    Some([header.as_bytes(), &object].concat())
}

/// `model` is the header of another object, which says what the processor is.
fn object(major: u32, model: &[u8]) -> Vec<u8> {
    // The indices of the sections below, and the values that the ELF standard gives to their kinds and flags.
    const DATA: u32 = 2;
    const SYMBOLS: u32 = 4;
    const NAMES: u32 = 5;
    const PROGBITS: u32 = 1;
    const STRTAB: u32 = 3;
    const GROUP: u32 = 17;
    const ALLOCATED_AND_IN_GROUP: u64 = 0x202;
    const KEEP_ONE: u32 = 1;
    const WEAK_OBJECT: u8 = 0x21;
    const GLOBAL_OBJECT: u8 = 0x11;
    const HIDDEN: u8 = 2;

    let mut names = Names(vec![0]);
    let mut symbols = vec![0; 24];
    for (name, binding) in [
        (&*format!("cukiln_cuda_runtime_{major}"), WEAK_OBJECT),
        (SYMBOL, GLOBAL_OBJECT),
    ] {
        // The two versions' symbols must differ in address too, or some linkers take them for one.
        symbols.extend(
            [
                &names.add(name)[..],
                &[binding, HIDDEN, DATA as u8, 0],
                &u64::from(major).to_le_bytes(),
                &[0; 8],
            ]
            .concat(),
        );
    }
    let members = [KEEP_ONE, DATA].map(u32::to_le_bytes).concat();
    let mut sections = [
        Section::default(),
        Section {
            name: ".group",
            kind: GROUP,
            link: SYMBOLS,
            info: 1,
            entry_size: 4,
            data: members,
            ..Section::default()
        },
        Section {
            name: ".rodata.cukiln",
            kind: PROGBITS,
            flags: ALLOCATED_AND_IN_GROUP,
            data: vec![0; 128],
            ..Section::default()
        },
        // Without this, the linker would make the program's stack executable.
        Section {
            name: ".note.GNU-stack",
            kind: PROGBITS,
            ..Section::default()
        },
        Section {
            name: ".symtab",
            kind: elf::SYMTAB,
            link: NAMES,
            info: 1,
            entry_size: 24,
            data: symbols,
            ..Section::default()
        },
        Section {
            name: ".strtab",
            kind: STRTAB,
            ..Section::default()
        },
    ];
    let name_offsets: Vec<_> = sections
        .iter()
        .map(|section| names.add(section.name))
        .collect();
    sections[NAMES as usize].data = names.0;

    let mut file = model.to_vec();
    let mut table = vec![0; HEADER_SIZE];
    for (section, name) in sections.iter().zip(name_offsets).skip(1) {
        table.extend([name, section.kind.to_le_bytes()].concat());
        table.extend(
            [
                section.flags,
                0,
                file.len() as u64,
                section.data.len() as u64,
            ]
            .map(u64::to_le_bytes)
            .concat(),
        );
        table.extend([section.link, section.info].map(u32::to_le_bytes).concat());
        table.extend([8, section.entry_size].map(u64::to_le_bytes).concat());
        file.extend(&section.data);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let table_offset = file.len() as u64;
    file[0x28..0x30].copy_from_slice(&table_offset.to_le_bytes());
    file[0x3c..0x40].copy_from_slice(&[sections.len() as u8, 0, NAMES as u8, 0]);
    file.extend(table);
    file
}
