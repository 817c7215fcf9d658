//! The records of CodeView. Each is a length, a kind and fields, as Microsoft's `cvinfo.h` lays them out.

use super::{POINTER_TO, built_in};
use cukiln_stamp::elf;
use std::collections::HashMap;
use std::ffi::CStr;

/// The number of the first record. Those below it are built-in types.
const FIRST: usize = 0x1000;

/// The kinds of record for types, and of the members in a list of fields.
pub(super) mod leaf {
    pub const MODIFIER: usize = 0x1001;
    pub const POINTER: usize = 0x1002;
    pub const PROCEDURE: usize = 0x1008;
    pub const BIT_FIELD: usize = 0x1205;
    pub const BASE_CLASS: usize = 0x1400;
    pub const CONTINUATION: usize = 0x1404;
    pub const ENUMERATOR: usize = 0x1502;
    pub const ARRAY: usize = 0x1503;
    pub const CLASS: usize = 0x1504;
    pub const STRUCT: usize = 0x1505;
    pub const UNION: usize = 0x1506;
    pub const ENUM: usize = 0x1507;
    pub const MEMBER: usize = 0x150d;
    pub const STATIC_MEMBER: usize = 0x150e;
    pub const OVERLOADS: usize = 0x150f;
    pub const NESTED_TYPE: usize = 0x1510;
    pub const METHOD: usize = 0x1511;
    pub const FUNCTION_ID: usize = 0x1601;
}

/// A record's kind, and the fields that have not been read yet.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub kind: usize,
    rest: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn is_read(&self) -> bool {
        self.rest.is_empty()
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    pub fn number(&mut self, size: usize) -> Option<usize> {
        elf::number(self.take(size)?, 0, size).ok()
    }

    /// A small number is itself. A large one is a mark for its type, and then the number.
    pub fn numeric(&mut self) -> Option<i128> {
        Some(match self.number(2)? {
            small @ ..0x8000 => small as i128,
            0x8000 => (self.number(1)? as i8).into(),
            0x8001 => (self.number(2)? as i16).into(),
            0x8002 => self.number(2)? as i128,
            0x8003 => (self.number(4)? as i32).into(),
            0x8004 => self.number(4)? as i128,
            0x8009 => (self.number(8)? as i64).into(),
            0x800a => self.number(8)? as i128,
            _ => return None,
        })
    }

    /// One that is not UTF-8 is empty.
    pub fn name(&mut self) -> Option<&'a str> {
        let name = CStr::from_bytes_until_nul(self.rest).ok()?;
        self.take(name.count_bytes() + 1)?;
        Some(name.to_str().unwrap_or_default())
    }

    /// Skips the bytes that align the next member of a list of fields.
    pub fn skip_padding(&mut self) {
        while let [0xf0..=0xff, rest @ ..] = self.rest {
            self.rest = rest;
        }
    }
}

fn records(bytes: &[u8]) -> Option<Vec<Record<'_>>> {
    let mut all = Record {
        kind: 0,
        rest: bytes,
    };
    let mut records = Vec::new();
    while !all.is_read() {
        let (length, kind) = (all.number(2)?, all.number(2)?);
        let rest = all.take(length.checked_sub(2)?)?;
        records.push(Record { kind, rest });
    }
    Some(records)
}

/// A struct, a class, a union or an enum.
pub(super) struct Class<'a> {
    pub kind: usize,
    /// With its namespaces.
    pub name: &'a str,
    /// Its mangled name, or else its name.
    identity: &'a str,
    pub is_declaration: bool,
    pub size: usize,
    /// The number of its list of fields.
    pub fields: usize,
    /// The type of an enum's values.
    pub underlying: Option<usize>,
}

pub(super) struct Types<'a> {
    records: Vec<Record<'a>>,
    /// The number of each class's definition, by its identity. Other records refer to a declaration.
    definitions: HashMap<&'a str, usize>,
}

impl<'a> Types<'a> {
    pub fn read(section: &'a [u8]) -> Option<Self> {
        let mut types = Self {
            records: records(section.strip_prefix(&[4, 0, 0, 0])?)?,
            definitions: HashMap::new(),
        };
        for number in FIRST..types.end() {
            if let Some(class) = types.class(number).filter(|class| !class.is_declaration) {
                types.definitions.insert(class.identity, number);
            }
        }
        Some(types)
    }

    /// The number after the last.
    pub fn end(&self) -> usize {
        FIRST + self.records.len()
    }

    pub fn get(&self, number: usize) -> Option<Record<'a>> {
        self.records.get(number.checked_sub(FIRST)?).copied()
    }

    /// The types in a list of parameters.
    pub fn list(&self, number: usize) -> Option<Vec<usize>> {
        let mut record = self.get(number)?;
        (0..record.number(4)?).map(|_| record.number(4)).collect()
    }

    /// `number`, or the definition's if it is a declaration's.
    pub fn definition(&self, number: usize) -> usize {
        match self.class(number) {
            Some(class) if class.is_declaration => {
                *self.definitions.get(class.identity).unwrap_or(&number)
            }
            _ => number,
        }
    }

    /// The type without its `const` or `volatile`.
    pub fn unqualified(&self, number: usize) -> usize {
        let modifier = self
            .get(number)
            .filter(|record| record.kind == leaf::MODIFIER);
        let inner = modifier.and_then(|mut record| record.number(4));
        self.definition(inner.unwrap_or(number))
    }

    pub fn class(&self, number: usize) -> Option<Class<'a>> {
        const IS_DECLARATION: usize = 0x80;
        const HAS_MANGLED_NAME: usize = 0x200;
        let mut record = self.get(number)?;
        let (_count, flags) = (record.number(2)?, record.number(2)?);
        let (mut underlying, mut size) = (None, 0);
        let fields = match record.kind {
            leaf::ENUM => {
                underlying = record.number(4);
                size = built_in(underlying?).map_or(0, |(_, size, _)| size);
                record.number(4)?
            }
            leaf::CLASS | leaf::STRUCT | leaf::UNION => record.number(4)?,
            _ => return None,
        };
        if matches!(record.kind, leaf::CLASS | leaf::STRUCT) {
            let _derived_classes_and_virtual_table = record.take(8)?;
        }
        if record.kind != leaf::ENUM {
            size = record.numeric()?;
        }
        let name = record.name()?;
        let has_mangled_name = flags & HAS_MANGLED_NAME != 0;
        Some(Class {
            kind: record.kind,
            name,
            identity: if has_mangled_name {
                record.name()?
            } else {
                name
            },
            is_declaration: flags & IS_DECLARATION != 0,
            size: size.try_into().ok()?,
            fields,
            underlying,
        })
    }

    pub fn size(&self, number: usize) -> Option<usize> {
        let number = self.unqualified(number);
        match self.get(number) {
            None if number & POINTER_TO == POINTER_TO => Some(8),
            None => built_in(number)?.1.try_into().ok(),
            Some(record) if record.kind == leaf::POINTER => Some(8),
            Some(mut record) if record.kind == leaf::ARRAY => {
                let _element_and_index = record.take(8)?;
                record.numeric()?.try_into().ok()
            }
            Some(_) => Some(self.class(number)?.size),
        }
    }
}

/// A function that the object defines.
pub(super) struct Procedure<'a> {
    /// Without its namespaces, which the symbol of a C function lacks too.
    pub name: &'a str,
    pub ty: usize,
    /// The names of its parameters, and then of its variables.
    pub variables: Vec<&'a str>,
}

/// The C functions in a section `.debug$S`, among others.
pub(super) fn procedures(section: &[u8]) -> Option<Vec<Procedure<'_>>> {
    const SYMBOLS: usize = 0xf1;
    let mut parts = Record {
        kind: 0,
        rest: section.get(4..)?,
    };
    let mut procedures = Vec::new();
    while !parts.is_read() {
        let (kind, length) = (parts.number(4)?, parts.number(4)?);
        let part = parts.take(length)?;
        let _padding = parts.take(length.next_multiple_of(4) - length);
        if kind == SYMBOLS {
            add_procedures(records(part)?, &mut procedures)?;
        }
    }
    Some(procedures)
}

fn add_procedures<'a>(symbols: Vec<Record<'a>>, procedures: &mut Vec<Procedure<'a>>) -> Option<()> {
    const GLOBAL_FUNCTION: [usize; 2] = [0x1110, 0x1147];
    const END: [usize; 2] = [0x0006, 0x114f];
    /// How cl describes a variable, and how clang does.
    const ON_THE_STACK: usize = 0x1111;
    const LOCAL: usize = 0x113e;
    let mut open: Option<Procedure<'_>> = None;
    for mut symbol in symbols {
        let before_name = match symbol.kind {
            ON_THE_STACK => 10,
            LOCAL => 6,
            kind if GLOBAL_FUNCTION.contains(&kind) => {
                let (_extent, ty, _address) =
                    (symbol.take(24)?, symbol.number(4)?, symbol.take(7)?);
                open = Some(Procedure {
                    name: symbol.name()?.rsplit("::").next()?,
                    ty,
                    variables: Vec::new(),
                });
                continue;
            }
            kind => {
                procedures.extend(open.take_if(|_| END.contains(&kind)));
                continue;
            }
        };
        symbol.take(before_name)?;
        let name = symbol.name()?;
        // The hidden address of the result is no parameter.
        if let Some(procedure) = open.as_mut().filter(|_| name != "__$ReturnUdt") {
            procedure.variables.push(name);
        }
    }
    Some(())
}
