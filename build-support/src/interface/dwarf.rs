//! Reads the debug information of one object or PTX file, in DWARF up to version 4: a tree of *entries*, each with a tag and attributes.

use cukiln_stamp::elf::{self, Section};
use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;

#[derive(Default)]
pub(super) struct DebugInfo<'a> {
    /// By their offsets.
    pub entries: BTreeMap<usize, Entry<'a>>,
    /// The paths that entries refer to by number, from one.
    files: Vec<String>,
}

impl<'a> DebugInfo<'a> {
    /// Adds an entry without attributes.
    pub fn insert(&mut self, key: usize, parent: Option<usize>, tag: u64) {
        let entry = Entry {
            tag,
            attributes: Vec::new(),
            parent,
            children: Vec::new(),
        };
        self.entries.insert(key, entry);
        if let Some(parent) = parent.and_then(|parent| self.entries.get_mut(&parent)) {
            parent.children.push(key);
        }
    }

    pub fn set(&mut self, key: usize, attribute: u64, value: Attribute<'a>) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.attributes.push((attribute, value));
        }
    }

    pub fn children<'s>(
        &'s self,
        entry: &'s Entry<'a>,
        tag: u64,
    ) -> impl Iterator<Item = &'s Entry<'a>> {
        let children = entry.children.iter().map(|child| &self.entries[child]);
        children.filter(move |child| child.tag == tag)
    }

    /// The entry that one of `entry`'s attributes refers to.
    pub fn referent(&self, entry: &Entry<'_>, attribute: u64) -> Option<&Entry<'a>> {
        self.entries.get(&entry.number(attribute)?)
    }

    /// The entry with a function's name and result, which is another if the function is in a namespace.
    pub fn declaration<'s>(&'s self, function: &'s Entry<'a>) -> &'s Entry<'a> {
        self.referent(function, at::SPECIFICATION)
            .unwrap_or(function)
    }

    /// The name that the linker knows a function by.
    pub fn symbol(&self, function: &Entry<'a>) -> Option<&'a str> {
        let declaration = self.declaration(function);
        if !declaration.has(at::EXTERNAL) {
            return None;
        }
        let linkage_name = function
            .text(at::LINKAGE_NAME)
            .or(declaration.text(at::LINKAGE_NAME));
        linkage_name.or(declaration.text(at::NAME))
    }

    pub fn mentions_variable(&self, function: &Entry<'a>, name: &str) -> bool {
        let mut variables = self.children(function, tag::VARIABLE);
        variables.any(|variable| variable.text(at::NAME) == Some(name))
    }

    /// The path of the file that declares `entry`.
    pub fn file(&self, entry: &Entry<'_>) -> Option<&str> {
        let number: usize = entry.number(at::FILE)?;
        self.files.get(number.checked_sub(1)?).map(String::as_str)
    }
}

pub(super) struct Entry<'a> {
    pub tag: u64,
    attributes: Vec<(u64, Attribute<'a>)>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

pub(super) enum Attribute<'a> {
    /// A constant, a flag, or another entry's offset.
    Number(i128),
    Text(&'a str),
    Other,
}

impl<'a> Entry<'a> {
    fn get(&self, attribute: u64) -> Option<&Attribute<'a>> {
        self.attributes
            .iter()
            .find(|(name, _)| *name == attribute)
            .map(|(_, value)| value)
    }

    pub fn has(&self, attribute: u64) -> bool {
        self.get(attribute).is_some()
    }

    pub fn number<T: TryFrom<i128>>(&self, attribute: u64) -> Option<T> {
        match self.get(attribute)? {
            Attribute::Number(number) => T::try_from(*number).ok(),
            _ => None,
        }
    }

    pub fn text(&self, attribute: u64) -> Option<&'a str> {
        match self.get(attribute)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }
}

struct Bytes<'a> {
    all: &'a [u8],
    at: usize,
}

impl<'a> Bytes<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.all.get(self.at..)?.get(..count)?;
        self.at += count;
        Some(taken)
    }

    fn fixed(&mut self, size: usize) -> Option<u64> {
        Some(elf::number(self.take(size)?, 0, size).ok()? as u64)
    }

    /// A number of seven bits to a byte.
    fn variable(&mut self, is_signed: bool) -> Option<i128> {
        let mut number = 0;
        for shift in (0..120).step_by(7) {
            let byte = self.fixed(1)?;
            number |= i128::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                let is_negative = is_signed && byte & 0x40 != 0;
                return Some(if is_negative {
                    number - (1 << (shift + 7))
                } else {
                    number
                });
            }
        }
        None
    }

    fn unsigned(&mut self) -> Option<u64> {
        self.variable(false)?.try_into().ok()
    }

    fn text(&mut self) -> Option<&'a str> {
        let text = CStr::from_bytes_until_nul(self.all.get(self.at..)?).ok()?;
        self.at += text.count_bytes() + 1;
        text.to_str().ok()
    }
}

/// What the entries with one code look like.
struct Abbreviation {
    tag: u64,
    has_children: bool,
    /// Each attribute's name, and the form that its value is written in.
    attributes: Vec<(u64, u64)>,
}

fn abbreviations(section: &[u8]) -> Option<HashMap<u64, Abbreviation>> {
    let mut bytes = Bytes {
        all: section,
        at: 0,
    };
    let mut abbreviations = HashMap::new();
    while let code @ 1.. = bytes.unsigned()? {
        let mut abbreviation = Abbreviation {
            tag: bytes.unsigned()?,
            has_children: bytes.fixed(1)? != 0,
            attributes: Vec::new(),
        };
        while let (name @ 1.., form) = (bytes.unsigned()?, bytes.unsigned()?) {
            abbreviation.attributes.push((name, form));
        }
        abbreviations.insert(code, abbreviation);
    }
    Some(abbreviations)
}

/// In an object, an offset into the strings is left for the linker to fill in. These are the offsets, by their places.
fn relocations(section: &[u8]) -> HashMap<usize, usize> {
    let field = |entry: &[u8], at| Bytes { all: entry, at }.fixed(8).unwrap_or_default() as usize;
    section
        .chunks_exact(24)
        .map(|entry| (field(entry, 0), field(entry, 16)))
        .collect()
}

struct InfoSection<'a> {
    bytes: Bytes<'a>,
    strings: &'a [u8],
    relocations: HashMap<usize, usize>,
}

impl<'a> InfoSection<'a> {
    /// The numbers of the forms are in section 7.5.4 of the standard.
    fn value(&mut self, form: u64) -> Option<Attribute<'a>> {
        let bytes = &mut self.bytes;
        let block_length = match form {
            0x0b | 0x0c | 0x11 => return Some(Attribute::Number(bytes.fixed(1)?.into())),
            0x05 | 0x12 => return Some(Attribute::Number(bytes.fixed(2)?.into())),
            0x06 | 0x10 | 0x13 | 0x17 => return Some(Attribute::Number(bytes.fixed(4)?.into())),
            0x01 | 0x07 | 0x14 | 0x20 => return Some(Attribute::Number(bytes.fixed(8)?.into())),
            0x0d | 0x0f | 0x15 => return bytes.variable(form == 0x0d).map(Attribute::Number),
            0x19 => return Some(Attribute::Number(1)),
            0x08 => return bytes.text().map(Attribute::Text),
            0x0e => {
                let at = self.relocations.get(&bytes.at).copied().unwrap_or(0)
                    + bytes.fixed(4)? as usize;
                return Some(
                    Bytes {
                        all: self.strings,
                        at,
                    }
                    .text()
                    .map_or(Attribute::Other, Attribute::Text),
                );
            }
            0x0a => bytes.fixed(1)?,
            0x03 => bytes.fixed(2)?,
            0x04 => bytes.fixed(4)?,
            0x09 | 0x18 => bytes.unsigned()?,
            0x1e => 16,
            _ => return None,
        };
        const ADD_CONSTANT: u8 = 0x23;
        Some(match bytes.take(block_length as usize)? {
            // In version 2, a member's offset is a program that adds it to the struct's address.
            [ADD_CONSTANT, offset @ ..] => {
                Attribute::Number(Bytes { all: offset, at: 0 }.variable(false)?)
            }
            _ => Attribute::Other,
        })
    }
}

/// The paths in the header of the table of lines. Section 6.2.4 of the standard has its fields.
fn files(section: &[u8]) -> Option<Vec<String>> {
    let mut bytes = Bytes {
        all: section,
        at: 4,
    };
    let fixed_fields = match bytes.fixed(2)? {
        2 | 3 => 8,
        4 => 9,
        _ => return None,
    };
    bytes.take(fixed_fields)?;
    let opcodes = bytes.fixed(1)?.checked_sub(1)?;
    bytes.take(opcodes as usize)?;
    let mut folders = vec!["."];
    folders.extend(std::iter::from_fn(|| {
        bytes.text().filter(|folder| !folder.is_empty())
    }));
    let mut files = Vec::new();
    while let Some(name) = bytes.text().filter(|name| !name.is_empty()) {
        let folder = folders.get(bytes.unsigned()? as usize)?;
        let (_time, _size) = (bytes.unsigned()?, bytes.unsigned()?);
        files.push(
            std::path::Path::new(folder)
                .join(name)
                .display()
                .to_string(),
        );
    }
    Some(files)
}

/// `None` if `object` has no debug information that we can read.
pub(super) fn read(object: &[u8]) -> Option<DebugInfo<'_>> {
    let sections = elf::sections(object).ok()?;
    let data = |name: &str| {
        sections
            .iter()
            .find(|section| section.name == name)
            .map_or(&[][..], |section: &Section<'_>| section.data)
    };
    read_sections(data)
}

/// The sections that cicc writes at the end of PTX, as lines such as `.b8 17`.
pub(super) struct PtxSections(HashMap<String, Vec<u8>>);

impl PtxSections {
    pub fn of(ptx: &str) -> Self {
        let section = |text: &str| {
            let (name, rest) = text.split_once('{')?;
            let mut bytes = Vec::new();
            for line in rest.split('}').next()?.lines() {
                let Some((bits, values)) = line
                    .trim()
                    .strip_prefix(".b")
                    .and_then(|rest| rest.split_once(' '))
                else {
                    continue;
                };
                let size = bits.parse::<usize>().ok()? / 8;
                for value in values.split("//").next()?.split(',') {
                    // A label is an address, and no type depends on one.
                    let number: i128 = value.trim().parse().unwrap_or(0);
                    bytes.extend(number.to_le_bytes().get(..size)?);
                }
            }
            Some((name.trim().to_owned(), bytes))
        };
        Self(
            ptx.split("\t.section")
                .skip(1)
                .filter_map(section)
                .collect(),
        )
    }

    pub fn read(&self) -> Option<DebugInfo<'_>> {
        read_sections(|name| self.0.get(name).map_or(&[], Vec::as_slice))
    }
}

fn read_sections<'a>(data: impl Fn(&str) -> &'a [u8]) -> Option<DebugInfo<'a>> {
    const HEADER_SIZE: usize = 11;
    let abbreviations = abbreviations(data(".debug_abbrev"))?;
    let mut section = InfoSection {
        bytes: Bytes {
            all: data(".debug_info"),
            at: HEADER_SIZE,
        },
        strings: data(".debug_str"),
        relocations: relocations(data(".rela.debug_info")),
    };
    let mut info = DebugInfo {
        entries: BTreeMap::new(),
        files: files(data(".debug_line")).unwrap_or_default(),
    };
    let mut open = Vec::new();
    while info.entries.is_empty() || !open.is_empty() {
        let offset = section.bytes.at;
        let code = section.bytes.unsigned()?;
        if code == 0 {
            open.pop();
            continue;
        }
        let abbreviation = abbreviations.get(&code)?;
        info.insert(offset, open.last().copied(), abbreviation.tag);
        for &(name, form) in &abbreviation.attributes {
            info.set(offset, name, section.value(form)?);
        }
        if abbreviation.has_children {
            open.push(offset);
        }
    }
    Some(info)
}

/// The kinds of entry that we read.
pub(super) mod tag {
    pub const ARRAY: u64 = 0x01;
    pub const CLASS: u64 = 0x02;
    pub const ENUM: u64 = 0x04;
    pub const PARAMETER: u64 = 0x05;
    pub const MEMBER: u64 = 0x0d;
    pub const POINTER: u64 = 0x0f;
    pub const REFERENCE: u64 = 0x10;
    pub const STRUCT: u64 = 0x13;
    pub const FUNCTION_TYPE: u64 = 0x15;
    pub const TYPEDEF: u64 = 0x16;
    pub const UNION: u64 = 0x17;
    pub const MORE_PARAMETERS: u64 = 0x18;
    pub const BASE_CLASS: u64 = 0x1c;
    pub const BOUND: u64 = 0x21;
    pub const BUILT_IN: u64 = 0x24;
    pub const CONST: u64 = 0x26;
    pub const ENUMERATOR: u64 = 0x28;
    pub const FUNCTION: u64 = 0x2e;
    pub const VARIABLE: u64 = 0x34;
    pub const VOLATILE: u64 = 0x35;
    pub const RESTRICT: u64 = 0x37;
    pub const RVALUE_REFERENCE: u64 = 0x42;
}

/// The attributes that we read.
pub(super) mod at {
    pub const NAME: u64 = 0x03;
    pub const SIZE: u64 = 0x0b;
    pub const BITS: u64 = 0x0d;
    pub const VALUE: u64 = 0x1c;
    pub const PROTOTYPED: u64 = 0x27;
    pub const LAST_INDEX: u64 = 0x2f;
    pub const ORIGIN: u64 = 0x31;
    pub const ARTIFICIAL: u64 = 0x34;
    pub const CALLING_CONVENTION: u64 = 0x36;
    pub const COUNT: u64 = 0x37;
    pub const OFFSET: u64 = 0x38;
    pub const FILE: u64 = 0x3a;
    pub const DECLARATION: u64 = 0x3c;
    pub const ENCODING: u64 = 0x3e;
    pub const EXTERNAL: u64 = 0x3f;
    pub const SPECIFICATION: u64 = 0x47;
    pub const TYPE: u64 = 0x49;
    pub const VIRTUAL: u64 = 0x4c;
    pub const LINKAGE_NAME: u64 = 0x6e;
    pub const ALIGNMENT: u64 = 0x88;
    pub const DEFAULTED: u64 = 0x8b;
    pub const OLD_LINKAGE_NAME: u64 = 0x2007;
    pub const VECTOR: u64 = 0x2107;
    /// Our own, for a function of CodeView's that returns a small value through a hidden address.
    pub const HIDDEN_RESULT: u64 = 0x3f00;
}
