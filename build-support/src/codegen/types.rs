//! Rust for an interface's types.

use crate::interface::{Access, Body, CudaType, Definition, Enumerator, Field, Interface};
use crate::interface::{Number, Scope, Type, rust_identifier};
use std::collections::HashMap;

/// The module that first defined each type, by the type's expansion. Other modules reuse that definition, so that one
/// buffer can go to several.
#[derive(Default)]
pub(super) struct Owners(HashMap<String, String>);

pub(super) fn rust_type(ty: &Type) -> String {
    match ty {
        Type::Void => "::cukiln::Void".into(),
        Type::Bool => "bool".into(),
        Type::Number(number) => number.to_string(),
        Type::Cuda(CudaType::Dim3) => "::cukiln::Dim3".into(),
        Type::Cuda(ty) => format!("::cukiln::types::{ty}"),
        Type::Defined(name) => rust_identifier(name),
        Type::Pointer(Access::Const, target) => format!("::cukiln::Ptr<{}>", rust_type(target)),
        Type::Pointer(Access::Mutable, target) => {
            format!("::cukiln::MutPtr<{}>", rust_type(target))
        }
        Type::Array { length, element } => format!("[{}; {length}]", rust_type(element)),
    }
}

/// The types of the Rust module `module`.
pub(super) fn definitions(interface: &Interface, module: &str, owners: &mut Owners) -> String {
    let mut source = String::new();
    for (name, definition) in &interface.types {
        let expansion = interface.expansion([&Type::Defined(name.clone())]);
        let owner = owners.0.entry(expansion).or_insert_with(|| module.into());
        let name = rust_identifier(name);
        if owner == module {
            source += &define(&name, definition);
        } else {
            source += &format!("pub use super::{owner}::{name};\n");
        }
    }
    source
}

fn define(name: &str, Definition { size, align, body }: &Definition) -> String {
    let item = match body {
        Body::Opaque => opaque(name, *size, *align),
        Body::Enum { repr, enumerators } => enumeration(name, *repr, enumerators),
        Body::Struct { pack, fields } => structure(name, *align, *pack, fields),
    };
    format!(
        r#"{item}const _: () = assert!(::core::mem::size_of::<{name}>() == {size} && ::core::mem::align_of::<{name}>() == {align});
// SAFETY: it holds only numbers and device addresses.
unsafe impl ::cukiln::DeviceValue for {name} {{}}
impl Default for {name} {{
    fn default() -> Self {{
        // SAFETY: as above.
        unsafe {{ ::core::mem::zeroed() }}
    }}
}}
"#
    )
}

fn opaque(name: &str, size: usize, align: usize) -> String {
    format!(
        r#"/// Bytes of the size and alignment that the kernel expects. Their type has no exact Rust form.
#[derive(Clone, Copy, Debug)]
#[repr(C, align({align}))]
pub struct {name}(pub [u8; {size}]);
"#
    )
}

fn enumeration(name: &str, repr: Number, enumerators: &[Enumerator]) -> String {
    let mut scope = Scope::default();
    let mut constants = String::new();
    for Enumerator { name, value } in enumerators {
        constants += &format!(
            "    /// The enumerator {value}.\n    pub const {}: Self = Self({value});\n",
            scope.declare(name)
        );
    }
    format!(
        r#"/// A C++ enum, which may hold any value of its integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct {name}(pub {repr});
impl {name} {{
{constants}}}
"#
    )
}

fn structure(name: &str, align: usize, pack: Option<usize>, fields: &[Field]) -> String {
    let mut members = String::new();
    let mut checks = String::new();
    for (Field { ty, offset, .. }, field) in fields.iter().zip(field_names(fields)) {
        let ty = rust_type(ty);
        members += &format!("    /// The member at byte {offset}.\n    pub {field}: {ty},\n");
        checks += &format!("    assert!(::core::mem::offset_of!({name}, {field}) == {offset});\n");
    }
    let repr = match pack {
        Some(pack) => format!("packed({pack})"),
        None => format!("align({align})"),
    };
    format!(
        r#"/// A C++ struct, with its layout.
#[derive(Clone, Copy, Debug)]
#[repr(C, {repr})]
pub struct {name} {{
{members}}}
const _: () = {{
{checks}}};
"#
    )
}

/// The user's members are named first, so that in a clash it is the padding that gives way.
fn field_names(fields: &[Field]) -> Vec<String> {
    let mut order: Vec<_> = (0..fields.len()).collect();
    order.sort_by_key(|&index| fields[index].is_padding());
    let mut scope = Scope::default();
    let mut names = vec![String::new(); fields.len()];
    for index in order {
        names[index] = scope.declare(&fields[index].name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interface(text: &str) -> Interface {
        Interface::parse(text.lines()).unwrap()
    }

    #[test]
    fn each_type_has_its_rust_form() {
        for (stored, rust) in [
            ("usize", "usize"),
            ("Dim3", "::cukiln::Dim3"),
            ("Uchar3", "::cukiln::types::Uchar3"),
            ("#type", "r#type"),
            ("&void", "::cukiln::Ptr<::cukiln::Void>"),
            ("*[2][3]bool", "::cukiln::MutPtr<[[bool; 3]; 2]>"),
        ] {
            let interface = interface(&format!("kernel k k - a:{stored}:8"));
            assert_eq!(rust_type(&interface.kernels["k"].params[0].ty), rust);
        }
    }

    #[test]
    fn modules_share_a_type_only_if_all_that_it_holds_is_the_same() {
        let outer = "struct Outer 8 8 0 inner:&#Inner:0:8";
        let mut owners = Owners::default();
        for (module, inner_size, imports) in [("a", 4, 0), ("b", 4, 2), ("c", 8, 0)] {
            let interface = interface(&format!("{outer}\nopaque Inner {inner_size} 4"));
            let source = definitions(&interface, module, &mut owners);
            assert_eq!(source.matches("pub use super::a::").count(), imports);
            assert_eq!(source.matches("pub struct").count(), 2 - imports);
        }
    }
}
