//! Reads the debug information that cl puts in an object for `/Z7`, in Microsoft's format *CodeView*, as the entries that
//! DWARF would have for the same functions.
//!
//! It says less than DWARF: no typedef and no alignment. The section `.debug$T` is a list of records for types, which
//! refer to each other by number. The sections `.debug$S` have the names of functions' parameters.

mod classes;
mod records;

use super::coff;
use super::dwarf::{Attribute, DebugInfo, at, tag};
use records::{Record, Types, leaf};

/// The name of a built-in type with this number, its size, and its encoding as DWARF has it.
fn built_in(number: usize) -> Option<(&'static str, i128, i128)> {
    const BOOLEAN: i128 = 2;
    const FLOAT: i128 = 4;
    const SIGNED: i128 = 5;
    const UNSIGNED: i128 = 7;
    Some(match number {
        0x30 => ("bool", 1, BOOLEAN),
        0x70 => ("char", 1, SIGNED),
        0x10 | 0x68 => ("signed char", 1, SIGNED),
        0x20 | 0x69 | 0x7c => ("unsigned char", 1, UNSIGNED),
        0x11 | 0x72 => ("short", 2, SIGNED),
        0x21 | 0x73 | 0x7a => ("unsigned short", 2, UNSIGNED),
        0x71 => ("wchar_t", 2, UNSIGNED),
        0x74 => ("int", 4, SIGNED),
        0x75 | 0x7b => ("unsigned int", 4, UNSIGNED),
        0x12 | 0x08 => ("long", 4, SIGNED),
        0x22 => ("unsigned long", 4, UNSIGNED),
        0x13 | 0x76 => ("long long", 8, SIGNED),
        0x23 | 0x77 => ("unsigned long long", 8, UNSIGNED),
        0x40 => ("float", 4, FLOAT),
        0x41 => ("double", 8, FLOAT),
        _ => return None,
    })
}

/// The built-in types' numbers have this bit for a pointer to them.
const POINTER_TO: usize = 0x600;
const VOID: usize = 0x03;

/// A type's entry stands under its number, and other entries under numbers beyond those.
struct Translator<'a> {
    types: Types<'a>,
    info: DebugInfo<'a>,
    /// The types that entries refer to, and that have no entry yet.
    waiting: Vec<usize>,
    unused_key: usize,
}

/// The entries of the `functions`, and of all that they need. `None` if `object` has nothing that we can read.
pub(super) fn read<'a>(object: &'a [u8], functions: &[&str]) -> Option<DebugInfo<'a>> {
    let types = Types::read(coff::sections(object, ".debug$T").first()?)?;
    let mut translator = Translator {
        unused_key: types.end(),
        types,
        info: DebugInfo::default(),
        waiting: Vec::new(),
    };
    for section in coff::sections(object, ".debug$S") {
        for procedure in records::procedures(section)? {
            if functions.contains(&procedure.name) {
                translator.add_function(&procedure)?;
            }
        }
    }
    while let Some(number) = translator.waiting.pop() {
        if !translator.info.entries.contains_key(&number) {
            translator.add_type(number)?;
        }
    }
    Some(translator.info)
}

impl<'a> Translator<'a> {
    fn add(&mut self, parent: Option<usize>, tag: u64) -> usize {
        self.unused_key += 1;
        self.info.insert(self.unused_key, parent, tag);
        self.unused_key
    }

    fn set(&mut self, key: usize, attribute: u64, value: usize) {
        self.info
            .set(key, attribute, Attribute::Number(value as i128));
    }

    fn set_name(&mut self, key: usize, name: &'a str) {
        self.info.set(key, at::NAME, Attribute::Text(name));
    }

    /// In DWARF, `void` is the lack of a type.
    fn set_type(&mut self, key: usize, number: usize) {
        if number != VOID {
            let number = self.types.definition(number);
            self.set(key, at::TYPE, number);
            self.waiting.push(number);
        }
    }

    fn add_function(&mut self, procedure: &records::Procedure<'a>) -> Option<()> {
        let mut record = self.types.get(procedure.ty)?;
        if record.kind == leaf::FUNCTION_ID {
            let (_scope, ty) = (record.number(4)?, record.number(4)?);
            record = self.types.get(ty)?;
        }
        let (result, _convention_and_count) = (record.number(4)?, record.number(4)?);
        let parameters = self.types.list(record.number(4)?)?;

        let function = self.add(None, tag::FUNCTION);
        self.set_name(function, procedure.name);
        self.set(function, at::EXTERNAL, 1);
        self.set_type(function, result);
        if self.types.is_returned_by_address(result) {
            self.set(function, at::HIDDEN_RESULT, 1);
        }
        let mut names = procedure.variables.iter();
        for ty in parameters {
            if ty == 0 {
                self.add(Some(function), tag::MORE_PARAMETERS);
                continue;
            }
            let parameter = self.add(Some(function), tag::PARAMETER);
            self.set_type(parameter, ty);
            if let Some(name) = names.next().filter(|name| !name.is_empty()) {
                self.set_name(parameter, name);
            }
        }
        for name in names {
            let variable = self.add(Some(function), tag::VARIABLE);
            self.set_name(variable, name);
        }
        Some(())
    }

    /// A type that we don't know gets a tag that no reader does, so that Rust has no form for it.
    fn add_type(&mut self, key: usize) -> Option<()> {
        const UNKNOWN: u64 = 0;
        let Some(mut record) = self.types.get(key) else {
            if key & POINTER_TO == POINTER_TO {
                self.info.insert(key, None, tag::POINTER);
                self.set_type(key, key & !POINTER_TO);
            } else if let Some((name, size, encoding)) = built_in(key) {
                self.info.insert(key, None, tag::BUILT_IN);
                self.set_name(key, name);
                self.info.set(key, at::SIZE, Attribute::Number(size));
                self.info
                    .set(key, at::ENCODING, Attribute::Number(encoding));
            } else {
                self.info.insert(key, None, UNKNOWN);
            }
            return Some(());
        };
        match record.kind {
            leaf::MODIFIER => {
                let (inner, is_const) = (record.number(4)?, record.number(2)? & 1 == 1);
                let tag = if is_const { tag::CONST } else { tag::VOLATILE };
                self.info.insert(key, None, tag);
                self.set_type(key, inner);
            }
            leaf::POINTER => {
                let (target, flags) = (record.number(4)?, record.number(4)?);
                let tag = match flags >> 5 & 7 {
                    0 => tag::POINTER,
                    1 => tag::REFERENCE,
                    4 => tag::RVALUE_REFERENCE,
                    _pointer_to_member => UNKNOWN,
                };
                self.info.insert(key, None, tag);
                self.set_type(key, target);
            }
            leaf::ARRAY => self.add_array(key, record)?,
            leaf::PROCEDURE => self.info.insert(key, None, tag::FUNCTION_TYPE),
            _ => match self.types.class(key) {
                Some(class) => self.add_class(key, &class)?,
                None => self.info.insert(key, None, UNKNOWN),
            },
        }
        Some(())
    }

    /// CodeView gives an array's size, and DWARF its length.
    fn add_array(&mut self, key: usize, mut record: Record<'a>) -> Option<()> {
        let (element, _index) = (record.number(4)?, record.number(4)?);
        let size = usize::try_from(record.numeric()?).ok()?;
        self.info.insert(key, None, tag::ARRAY);
        self.set_type(key, element);
        let bound = self.add(Some(key), tag::BOUND);
        if let Some(length) = self
            .types
            .size(element)
            .and_then(|each| size.checked_div(each))
        {
            self.set(bound, at::COUNT, length);
        }
        Some(())
    }
}
