//! C++ types for which the crate names a Rust type of its own, in `[types]`.

use super::types::{field_names, rust_type};
use crate::base::names::is_identifier;
use crate::config::Spanned;
use crate::interface::{Api, Body, Definition, Edition, Number, Type, rust_identifier};
use crate::{Error, Result};
use std::collections::BTreeMap;

/// The path of each Rust type, by the name that the generated type would have.
#[derive(Clone, Default)]
pub(crate) struct MappedTypes(BTreeMap<String, String>);

impl MappedTypes {
    /// `types` are pairs of a name and a path.
    pub fn new(types: &[(Spanned, Spanned)], edition: Option<Edition>) -> Result<Self> {
        let mut mapped = Self::default();
        for (name, Spanned { text, place }) in types {
            if edition == Some(Edition::First) {
                return Err(Error::config(
                    place,
                    "`types` needs the second edition of the bindings",
                    "set `bindings = 2`",
                ));
            }
            let parts = Vec::from_iter(text.trim().trim_start_matches("::").split("::"));
            if parts.len() < 2 || !parts.iter().all(|part| is_identifier(part)) {
                let help = "write one like \"crate::Point\" or \"other_crate::Point\"";
                return Err(Error::config(
                    place,
                    format!("`{text}` is not the whole path of a Rust type"),
                    help,
                ));
            }
            let start = if parts[0] == "crate" {
                "crate".into()
            } else {
                format!("::{}", rust_identifier(parts[0]))
            };
            let path = parts[1..].iter().fold(start, |path, part| {
                format!("{path}::{}", rust_identifier(part))
            });
            mapped.0.insert(name.text.clone(), path);
        }
        Ok(mapped)
    }

    /// The names that are of no type in `apis`.
    pub fn unused<'a>(&'a self, apis: &'a [Api]) -> impl Iterator<Item = &'a String> {
        self.0
            .keys()
            .filter(|name| !apis.iter().any(|api| api.exact.types.contains_key(*name)))
    }

    /// What stands in place of the type `name`, if it is mapped. It doesn't compile unless the layouts agree.
    pub(super) fn define(
        &self,
        name: &str,
        Definition { size, align, body }: &Definition,
    ) -> Option<String> {
        let (path, name) = (self.0.get(name)?, rust_identifier(name));
        let check = |test: String, what: String| {
            format!("assert!({test}, \"in C++, {what}, but `{path}` differs\");\n")
        };
        let mut checks = check(
            format!("::core::mem::size_of::<{name}>() == {size}"),
            format!("the size of `{name}` is {size}"),
        ) + &check(
            format!("::core::mem::align_of::<{name}>() == {align}"),
            format!("the alignment of `{name}` is {align}"),
        );
        let fields = if let Body::Struct { fields, .. } = body {
            &fields[..]
        } else {
            &[]
        };
        let mut members = Vec::from_iter(fields.iter().zip(field_names(fields)));
        members.retain(|(field, _)| !field.is_padding());
        // A lone member has only one place, so it may be private, or have no name.
        if members.len() == 1 && members[0].0.size == *size {
            members.clear();
        }
        for (field, member) in members {
            let (offset, size) = (field.offset, field.size);
            let is_float = matches!(field.ty, Type::Number(Number::F32 | Number::F64));
            let ty = if is_float {
                rust_type(&field.ty)
            } else {
                "_".into()
            };
            checks += &check(
                format!("::core::mem::offset_of!({name}, {member}) == {offset}"),
                format!("`{member}` is at byte {offset}"),
            );
            checks += &check(
                format!("size::<{ty}>(|__value| &raw const __value.{member}) == {size}"),
                format!("the size of `{member}` is {size}"),
            );
        }
        Some(format!(
            r#"/// The crate's own type for this C++ type, which has the same layout.
pub type {name} = {path};
const _: () = {{
const fn size<__T>(_: fn(&{name}) -> *const __T) -> usize {{
::core::mem::size_of::<__T>()
}}
const fn lives_on_a_device<__T: ::cukiln::DeviceValue>() {{}}
lives_on_a_device::<{name}>();
{checks}}};
"#
        ))
    }
}
