//! Reads the debug information of one object, in version 4 of DWARF: a tree of *entries*, each with a tag and attributes.

use cukiln_stamp::elf::{self, Section};
use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;

/// The entries, by their offsets.
pub(super) type Entries<'a> = BTreeMap<usize, Entry<'a>>;

pub(super) struct Entry<'a> {
    pub tag: u64,
    attributes: Vec<(u64, Value<'a>)>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

enum Value<'a> {
    /// A constant, a flag, or another entry's offset.
    Number(i128),
    Text(&'a str),
    Other,
}

impl<'a> Entry<'a> {
    fn get(&self, attribute: u64) -> Option<&Value<'a>> {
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
            Value::Number(number) => T::try_from(*number).ok(),
            _ => None,
        }
    }

    pub fn text(&self, attribute: u64) -> Option<&'a str> {
        match self.get(attribute)? {
            Value::Text(text) => Some(text),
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
        Some(
            self.take(size)?
                .iter()
                .rev()
                .fold(0, |number, byte| number << 8 | u64::from(*byte)),
        )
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
struct Shape {
    tag: u64,
    has_children: bool,
    /// Each attribute's name, and the form that its value is written in.
    attributes: Vec<(u64, u64)>,
}

fn shapes(section: &[u8]) -> Option<HashMap<u64, Shape>> {
    let mut bytes = Bytes {
        all: section,
        at: 0,
    };
    let mut shapes = HashMap::new();
    while let code @ 1.. = bytes.unsigned()? {
        let mut shape = Shape {
            tag: bytes.unsigned()?,
            has_children: bytes.fixed(1)? != 0,
            attributes: Vec::new(),
        };
        while let (name @ 1.., form) = (bytes.unsigned()?, bytes.unsigned()?) {
            shape.attributes.push((name, form));
        }
        shapes.insert(code, shape);
    }
    Some(shapes)
}

/// In an object, an offset into the strings is left for the linker to fill in. These are the offsets, by their places.
fn relocations(section: &[u8]) -> HashMap<usize, usize> {
    let field = |entry: &[u8], at| Bytes { all: entry, at }.fixed(8).unwrap_or_default() as usize;
    section
        .chunks_exact(24)
        .map(|entry| (field(entry, 0), field(entry, 16)))
        .collect()
}

struct Unit<'a> {
    bytes: Bytes<'a>,
    strings: &'a [u8],
    relocations: HashMap<usize, usize>,
}

impl<'a> Unit<'a> {
    /// The numbers of the forms are in section 7.5.4 of the standard.
    fn value(&mut self, form: u64) -> Option<Value<'a>> {
        let bytes = &mut self.bytes;
        let block_length = match form {
            0x0b | 0x0c | 0x11 => return Some(Value::Number(bytes.fixed(1)?.into())),
            0x05 | 0x12 => return Some(Value::Number(bytes.fixed(2)?.into())),
            0x06 | 0x10 | 0x13 | 0x17 => return Some(Value::Number(bytes.fixed(4)?.into())),
            0x01 | 0x07 | 0x14 | 0x20 => return Some(Value::Number(bytes.fixed(8)?.into())),
            0x0d | 0x0f | 0x15 => return bytes.variable(form == 0x0d).map(Value::Number),
            0x19 => return Some(Value::Number(1)),
            0x08 => return bytes.text().map(Value::Text),
            0x0e => {
                let at = self.relocations.get(&bytes.at).copied().unwrap_or(0)
                    + bytes.fixed(4)? as usize;
                return Some(
                    Bytes {
                        all: self.strings,
                        at,
                    }
                    .text()
                    .map_or(Value::Other, Value::Text),
                );
            }
            0x0a => bytes.fixed(1)?,
            0x03 => bytes.fixed(2)?,
            0x04 => bytes.fixed(4)?,
            0x09 | 0x18 => bytes.unsigned()?,
            0x1e => 16,
            _ => return None,
        };
        bytes.take(block_length as usize).map(|_| Value::Other)
    }
}

/// `None` if `object` has no debug information that we can read.
pub(super) fn read(object: &[u8]) -> Option<Entries<'_>> {
    const HEADER_SIZE: usize = 11;
    let sections = elf::sections(object).ok()?;
    let data = |name: &str| {
        sections
            .iter()
            .find(|section| section.name == name)
            .map_or(&[][..], |section: &Section<'_>| section.data)
    };
    let shapes = shapes(data(".debug_abbrev"))?;
    let mut unit = Unit {
        bytes: Bytes {
            all: data(".debug_info"),
            at: HEADER_SIZE,
        },
        strings: data(".debug_str"),
        relocations: relocations(data(".rela.debug_info")),
    };
    let mut entries = Entries::new();
    let mut open = Vec::new();
    while entries.is_empty() || !open.is_empty() {
        let offset = unit.bytes.at;
        let code = unit.bytes.unsigned()?;
        if code == 0 {
            open.pop();
            continue;
        }
        let shape = shapes.get(&code)?;
        let attributes = shape
            .attributes
            .iter()
            .map(|&(name, form)| Some((name, unit.value(form)?)));
        let parent = open.last().copied();
        entries.insert(
            offset,
            Entry {
                tag: shape.tag,
                attributes: attributes.collect::<Option<_>>()?,
                parent,
                children: Vec::new(),
            },
        );
        if let Some(parent) = parent {
            entries.get_mut(&parent)?.children.push(offset);
        }
        if shape.has_children {
            open.push(offset);
        }
    }
    Some(entries)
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
    pub const TYPEDEF: u64 = 0x16;
    pub const UNION: u64 = 0x17;
    pub const MORE_PARAMETERS: u64 = 0x18;
    pub const BASE_CLASS: u64 = 0x1c;
    pub const BOUND: u64 = 0x21;
    pub const BUILT_IN: u64 = 0x24;
    pub const CONST: u64 = 0x26;
    pub const ENUMERATOR: u64 = 0x28;
    pub const FUNCTION: u64 = 0x2e;
    pub const VOLATILE: u64 = 0x35;
    pub const RESTRICT: u64 = 0x37;
    pub const RVALUE_REFERENCE: u64 = 0x42;
}

/// The attributes that we read.
pub(super) mod at {
    pub const NAME: u64 = 0x03;
    pub const SIZE: u64 = 0x0b;
    pub const BITS: u64 = 0x0d;
    pub const ADDRESS: u64 = 0x11;
    pub const VALUE: u64 = 0x1c;
    pub const LAST_INDEX: u64 = 0x2f;
    pub const ARTIFICIAL: u64 = 0x34;
    pub const CALLING_CONVENTION: u64 = 0x36;
    pub const COUNT: u64 = 0x37;
    pub const OFFSET: u64 = 0x38;
    pub const DECLARATION: u64 = 0x3c;
    pub const ENCODING: u64 = 0x3e;
    pub const SPECIFICATION: u64 = 0x47;
    pub const TYPE: u64 = 0x49;
    pub const VIRTUAL: u64 = 0x4c;
    pub const ALIGNMENT: u64 = 0x88;
    pub const DEFAULTED: u64 = 0x8b;
    pub const VECTOR: u64 = 0x2107;
}
