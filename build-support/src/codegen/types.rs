//! Rust for an interface's types.

use crate::interface::{Body, Definition, Interface, Param, rust_identifier};
use std::collections::HashMap;

/// The module that first defined each type. Others reuse it, so that one buffer can go to several modules.
#[derive(Default)]
pub(super) struct Owners(HashMap<String, String>);

pub(super) fn rust_type(ty: &str) -> String {
    match (ty.split_at_checked(1).unwrap_or_default(), ty) {
        (("&", pointee), _) => format!("::cukiln::Ptr<{}>", rust_type(pointee)),
        (("*", pointee), _) => format!("::cukiln::MutPtr<{}>", rust_type(pointee)),
        (("#", name), _) => rust_identifier(name),
        (("[", rest), _) => rest
            .split_once(']')
            .map_or_else(String::new, |(count, element)| {
                format!("[{}; {count}]", rust_type(element))
            }),
        (_, "void") => "::cukiln::Void".into(),
        (_, "Dim3") => "::cukiln::Dim3".into(),
        _ if ty.starts_with(char::is_uppercase) => format!("::cukiln::types::{ty}"),
        _ => ty.into(),
    }
}

pub(super) fn definitions(interface: &Interface, module: &str, owners: &mut Owners) -> String {
    let mut source = String::new();
    for (name, definition) in &interface.types {
        let owner = owners
            .0
            .entry(interface.expansion([&*format!("#{name}")]))
            .or_insert_with(|| module.into());
        match rust_identifier(name) {
            name if owner != module => source += &format!("pub use super::{owner}::{name};\n"),
            name => source += &define(&name, definition),
        }
    }
    source
}

fn define(name: &str, Definition { size, align, body }: &Definition) -> String {
    let mut checks = format!(
        "assert!(::core::mem::size_of::<{name}>() == {size} && ::core::mem::align_of::<{name}>() == {align});"
    );
    let item = match body {
        Body::Opaque => format!(
            "/// Bytes of the size and alignment that the kernel expects. Their type has no exact Rust form.\n\
             #[derive(Clone, Copy, Debug)]\n#[repr(C, align({align}))]\npub struct {name}(pub [u8; {size}]);"
        ),
        Body::Enum { repr, values } => {
            let constant = |(value, number): &(String, i128)| {
                format!(
                    "    /// The enumerator {number}.\n    pub const {}: Self = Self({number});\n",
                    rust_identifier(value)
                )
            };
            format!(
                "/// A C++ enum, which may hold any value of its integer.\n#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\n\
                 #[repr(transparent)]\npub struct {name}(pub {repr});\nimpl {name} {{\n{}}}",
                values.iter().map(constant).collect::<String>()
            )
        }
        Body::Struct { pack, fields } => {
            let mut members = String::new();
            for (
                Param {
                    name: field, ty, ..
                },
                offset,
            ) in fields
            {
                let field = rust_identifier(field);
                members += &format!(
                    "    /// The member at byte {offset}.\n    pub {field}: {},\n",
                    rust_type(ty)
                );
                checks +=
                    &format!(" assert!(::core::mem::offset_of!({name}, {field}) == {offset});");
            }
            let repr = if *pack > 0 {
                format!("packed({pack})")
            } else {
                format!("align({align})")
            };
            format!(
                "/// A C++ struct, with its layout.\n#[derive(Clone, Copy, Debug)]\n#[repr(C, {repr})]\npub struct {name} {{\n{members}}}"
            )
        }
    };
    format!(
        "{item}\nconst _: () = {{ {checks} }};\n\
         // SAFETY: it holds only numbers and device addresses.\nunsafe impl ::cukiln::DeviceValue for {name} {{}}\n\
         impl Default for {name} {{\n    fn default() -> Self {{\n        // SAFETY: as above.\n        unsafe {{ ::core::mem::zeroed() }}\n    }}\n}}\n"
    )
}
