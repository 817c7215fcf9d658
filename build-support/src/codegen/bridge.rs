//! The conversions between a type of the first edition and the exact type that it stands for.
//!
//! The old type is often an array of bytes that anyone can read and write. So no gap of the exact type may end up in it,
//! and no byte of it may be taken for a `bool` unchecked.

use super::anatomy::{Anatomy, gaps_between};
use crate::interface::{Api, Body, Field, Interface, Scope, Type, rust_identifier};
use cukiln_stamp::text::list;
use std::collections::BTreeMap;

pub(super) struct Bridge<'a> {
    old_name: &'a str,
    old: Anatomy,
    new: Anatomy,
}

impl<'a> Bridge<'a> {
    /// The two must have one size.
    pub fn new(api: &Api, old_name: &'a str, new: &Type) -> Self {
        let size = api.first.types[old_name].size;
        Self {
            old_name,
            old: Anatomy::of(&api.first, &Type::Defined(old_name.into()), size),
            new: Anatomy::of(&api.exact, new, size),
        }
    }

    pub fn can_convert(&self) -> bool {
        self.old.bools.iter().all(|at| self.new.bools.contains(at))
    }

    /// Whether the old type can be looked at as the new one, or as that with its gaps filled.
    pub fn can_view(&self) -> bool {
        self.old.gaps == self.new.gaps || self.old.gaps.is_empty()
    }

    /// Whether writing a whole value of the new type would leave bytes of the old one uninitialised.
    pub fn needs_filled_view(&self) -> bool {
        self.old.gaps != self.new.gaps
    }

    pub fn conversion(&self, new: &str) -> String {
        format!(
            r#"impl ::core::convert::From<{new}> for {old} {{
fn from(__value: {new}) -> Self {{
// SAFETY: both are the same C++ type, and those are its gaps.
unsafe {{ ::cukiln::__private::convert(__value, {gaps}) }}
}}
}}
"#,
            old = rust_identifier(self.old_name),
            gaps = self.new.gaps_source(),
        )
    }

    /// `Debug` comes with the old type's definition, so only its owner `shows` it as the `target`.
    pub fn view(&self, target: &str, shows: bool) -> String {
        let old = rust_identifier(self.old_name);
        let unchecked = self
            .new
            .bools
            .iter()
            .filter(|at| !self.old.bools.contains(at));
        let check = match list(unchecked) {
            offsets if offsets.is_empty() => String::new(),
            offsets => {
                format!("unsafe {{ ::cukiln::__private::check_bools(&*self, &[{offsets}]) }};\n")
            }
        };
        let mut source = format!(
            r#"impl ::core::ops::Deref for {old} {{
type Target = {target};
fn deref(&self) -> &{target} {{
// SAFETY: both are the same C++ type, with the same gaps.
{check}unsafe {{ &*::core::ptr::from_ref(self).cast() }}
}}
}}
impl ::core::ops::DerefMut for {old} {{
fn deref_mut(&mut self) -> &mut {target} {{
// SAFETY: as above.
{check}unsafe {{ &mut *::core::ptr::from_mut(self).cast() }}
}}
}}
"#
        );
        if shows {
            source += &format!(
                r#"impl ::core::fmt::Debug for {old} {{
fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{
::core::fmt::Debug::fmt(&**self, f)
}}
}}
"#
            );
        }
        source
    }
}

/// An interface's types, and for some of its structs a twin that has a field for each gap.
pub(super) struct Filled {
    pub interface: Interface,
    /// By the names of their originals.
    pub twins: BTreeMap<String, String>,
}

impl Filled {
    pub fn new(interface: &Interface) -> Self {
        Self {
            interface: interface.clone(),
            twins: BTreeMap::new(),
        }
    }

    /// The type that is `ty`, of `size` bytes, without gaps.
    pub fn add(&mut self, ty: &Type, size: usize) -> Type {
        if Anatomy::of(&self.interface, ty, size).gaps.is_empty() {
            return ty.clone();
        }
        match ty {
            Type::Array { length, element } => {
                Type::array(*length, self.add(element, size / length))
            }
            Type::Defined(name) => Type::Defined(self.twin(name)),
            _ => ty.clone(),
        }
    }

    fn twin(&mut self, name: &str) -> String {
        if let Some(twin) = self.twins.get(name) {
            return twin.clone();
        }
        let taken = self.interface.types.keys().chain(self.twins.values());
        let twin = Scope::with(taken.map(String::as_str)).unique(&format!("{name}_filled"));
        self.twins.insert(name.into(), twin.clone());
        let mut definition = self.interface.types[name].clone();
        if let Body::Struct { fields, .. } = &mut definition.body {
            let gaps = gaps_between(fields, definition.size);
            for field in fields.iter_mut() {
                field.ty = self.add(&field.ty, field.size);
            }
            fields.extend(gaps.iter().map(|gap| Field::padding(gap.start, gap.len())));
            fields.sort_by_key(|field| field.offset);
        }
        self.interface.types.insert(twin.clone(), definition);
        twin
    }
}

/// Lets a filled `twin` be read wherever its `original` is wanted.
pub(super) fn twin_as_original(twin: &str, original: &str) -> String {
    let (twin, original) = (rust_identifier(twin), rust_identifier(original));
    format!(
        r#"impl ::core::ops::Deref for {twin} {{
type Target = {original};
fn deref(&self) -> &{original} {{
// SAFETY: it is the same struct, with fields in its gaps.
unsafe {{ &*::core::ptr::from_ref(self).cast() }}
}}
}}
"#
    )
}
