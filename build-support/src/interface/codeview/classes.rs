//! The members of CodeView's classes and enums, and what they mean for how a value is passed.

use super::Translator;
use super::records::{Class, Record, Types, leaf};
use crate::interface::dwarf::{Attribute, at, tag};

/// In a member's flags.
const PUBLIC: usize = 3;
const FROM_THE_COMPILER: usize = 0x100;

enum Member<'a> {
    Data {
        name: &'a str,
        ty: usize,
        offset: i128,
        is_public: bool,
    },
    Base {
        ty: usize,
        offset: i128,
    },
    Enumerator(&'a str, i128),
    /// One that the user wrote.
    Method {
        name: &'a str,
        ty: usize,
    },
}

/// The name that a class's constructors have: `Array` for `ns::Array<ns::Half, 4>`.
fn own_name(class: &str) -> &str {
    let mut depth = 0;
    let start_of_arguments = class.rfind(|c| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0
    });
    let end = match start_of_arguments {
        Some(at) if class.ends_with('>') => at,
        _ => class.len(),
    };
    class[..end].rsplit("::").next().unwrap_or(class)
}

/// `None` for a virtual method.
fn method<'a>(name: &'a str, flags: usize, ty: usize) -> Option<Option<Member<'a>>> {
    let is_virtual = !matches!(flags >> 2 & 7, 0 | 2 | 3);
    let is_users = flags & FROM_THE_COMPILER == 0;
    (!is_virtual).then(|| is_users.then_some(Member::Method { name, ty }))
}

impl<'a> Types<'a> {
    /// `None` if it has anything virtual, or that we don't know.
    fn members(&self, class: &Class<'a>) -> Option<Vec<Member<'a>>> {
        let mut members = Vec::new();
        let mut next = self.get(class.fields);
        while let Some(mut list) = next.take() {
            while !list.is_read() {
                let (kind, flags) = (list.number(2)?, list.number(2)?);
                if kind == leaf::CONTINUATION {
                    next = self.get(list.number(4)?);
                } else {
                    self.read_member(kind, flags, &mut list, &mut members)?;
                }
                list.skip_padding();
            }
        }
        Some(members)
    }

    fn read_member(
        &self,
        kind: usize,
        flags: usize,
        list: &mut Record<'a>,
        members: &mut Vec<Member<'a>>,
    ) -> Option<()> {
        if kind == leaf::ENUMERATOR {
            let value = list.numeric()?;
            members.push(Member::Enumerator(list.name()?, value));
            return Some(());
        }
        let ty = list.number(4)?;
        match kind {
            leaf::MEMBER => members.push(Member::Data {
                ty,
                offset: list.numeric()?,
                name: list.name()?,
                is_public: flags & PUBLIC == PUBLIC,
            }),
            leaf::BASE_CLASS => members.push(Member::Base {
                ty,
                offset: list.numeric()?,
            }),
            leaf::METHOD => members.extend(method(list.name()?, flags, ty)?),
            leaf::OVERLOADS => {
                let (name, mut overloads) = (list.name()?, self.get(ty)?);
                while !overloads.is_read() {
                    members.extend(method(name, overloads.number(4)?, overloads.number(4)?)?);
                }
            }
            leaf::STATIC_MEMBER | leaf::NESTED_TYPE => drop(list.name()?),
            _ => return None,
        }
        Some(())
    }

    /// Whether the method of type `method` takes a reference to the class number `class` first.
    fn takes_own_reference(&self, method: usize, class: usize) -> Option<bool> {
        let mut record = self.get(method)?;
        let _result_and_class = record.number(8)?;
        let _this_convention_and_count = record.number(8)?;
        let mut first = self.get(*self.list(record.number(4)?)?.first()?)?;
        let (target, flags) = (first.number(4)?, first.number(4)?);
        let is_reference = first.kind == leaf::POINTER && matches!(flags >> 5 & 7, 1 | 4);
        Some(is_reference && self.unqualified(target) == class)
    }

    /// On Windows a small struct is returned in a register only if it is as plain as in C, and Rust expects that. A large
    /// one is returned through a hidden address by both.
    pub(super) fn is_returned_by_address(&self, number: usize) -> bool {
        let is_small = self.size(number).is_some_and(|size| size <= 8);
        is_small && !self.is_as_in_c(number)
    }

    fn is_as_in_c(&self, number: usize) -> bool {
        let number = self.unqualified(number);
        if let Some(mut array) = self.get(number).filter(|record| record.kind == leaf::ARRAY) {
            return array
                .number(4)
                .is_some_and(|element| self.is_as_in_c(element));
        }
        let Some(class) = self.class(number) else {
            return true;
        };
        let is_plain = |member: &Member<'_>| match *member {
            Member::Data { ty, is_public, .. } => is_public && self.is_as_in_c(ty),
            Member::Base { .. } => false,
            Member::Enumerator(..) => true,
            Member::Method { name, .. } => {
                name != own_name(class.name) && name != "operator=" && !name.starts_with('~')
            }
        };
        self.members(&class)
            .is_some_and(|members| members.iter().all(is_plain))
    }
}

impl<'a> Translator<'a> {
    pub(super) fn add_class(&mut self, key: usize, class: &Class<'a>) -> Option<()> {
        const BY_REFERENCE: usize = 4;
        let tag = match class.kind {
            leaf::ENUM => tag::ENUM,
            leaf::UNION => tag::UNION,
            _ => tag::STRUCT,
        };
        // A type has a name only below an entry for the whole source.
        let source = self.add(None, 0);
        self.info.insert(key, Some(source), tag);
        if !class.name.contains("<unnamed-") {
            let name = class.name.rsplit("`anonymous namespace'::").next()?;
            self.set_name(key, name);
        }
        // Without a size, Rust has no form for it.
        let Some(members) = self.types.members(class).filter(|_| !class.is_declaration) else {
            return Some(());
        };
        self.set(key, at::SIZE, class.size);
        if let Some(underlying) = class.underlying {
            self.set_type(key, underlying);
        }
        for member in members {
            match member {
                Member::Data {
                    name, ty, offset, ..
                } => {
                    let member = self.add_part(key, tag::MEMBER, ty, offset)?;
                    self.set_name(member, name);
                }
                Member::Base { ty, offset } => {
                    self.add_part(key, tag::BASE_CLASS, ty, offset)?;
                }
                Member::Enumerator(name, value) => {
                    let constant = self.add(Some(key), tag::ENUMERATOR);
                    self.set_name(constant, name);
                    let value = as_underlying(value, class);
                    self.info.set(constant, at::VALUE, Attribute::Number(value));
                }
                Member::Method { name, ty } => {
                    let copies = name == own_name(class.name)
                        && self.types.takes_own_reference(ty, key) == Some(true);
                    if copies || name.starts_with('~') {
                        self.set(key, at::CALLING_CONVENTION, BY_REFERENCE);
                    }
                }
            }
        }
        Some(())
    }

    fn add_part(&mut self, class: usize, tag: u64, mut ty: usize, offset: i128) -> Option<usize> {
        let part = self.add(Some(class), tag);
        self.info.set(part, at::OFFSET, Attribute::Number(offset));
        if let Some(mut bits) = self
            .types
            .get(ty)
            .filter(|record| record.kind == leaf::BIT_FIELD)
        {
            ty = bits.number(4)?;
            self.set(part, at::BITS, bits.number(1)?);
        }
        self.set_type(part, ty);
        Some(part)
    }
}

/// Compilers write an enumerator's bits with or without a sign, whatever the enum's type.
fn as_underlying(value: i128, class: &Class<'_>) -> i128 {
    let count = 1 << (8 * class.size.min(8));
    let name = class
        .underlying
        .and_then(super::built_in)
        .map_or("", |(name, ..)| name);
    match value.rem_euclid(count) {
        high if high >= count / 2 && !name.starts_with("unsigned") => high - count,
        value => value,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_constructor_has_the_last_name_without_arguments() {
        for class in [
            "Array",
            "ns::Array",
            "Outer<int>::Array<ns::Pair<int,int>,4>",
        ] {
            assert_eq!(super::own_name(class), "Array");
        }
    }
}
