//! Rust for an interface's types.

use super::MappedTypes;
use super::anatomy::Anatomy;
use crate::interface::{Access, Body, CudaType, Definition, Edition, Enumerator, Field, Interface};
use crate::interface::{Number, Scope, Type, rust_identifier};
use std::collections::HashMap;

/// The module that first defined each type, by the type's expansion. Other modules reuse that definition, so that one
/// buffer can go to several.
#[derive(Default)]
pub(super) struct Owners {
    modules: HashMap<String, String>,
    /// The types that the crate defines itself.
    mapped: MappedTypes,
}

impl Owners {
    pub fn new(mapped: MappedTypes) -> Self {
        Self {
            modules: HashMap::new(),
            mapped,
        }
    }

    /// Whether `module` is the one that defines the interface's type `name`.
    pub fn is_owner(&self, interface: &Interface, name: &str, module: &str) -> bool {
        self.modules
            .get(&key(interface, name))
            .is_some_and(|owner| owner == module)
    }
}

pub(super) fn key(interface: &Interface, name: &str) -> String {
    interface.expansion([&Type::Defined(name.into())])
}

pub(super) fn rust_type(ty: &Type) -> String {
    rust_type_in("", ty)
}

/// `ty` in Rust, where the names of defined types start with `path`.
pub(super) fn rust_type_in(path: &str, ty: &Type) -> String {
    match ty {
        Type::Void => "::cukiln::Void".into(),
        Type::Bool => "bool".into(),
        Type::Char => "::core::ffi::c_char".into(),
        // Inside a struct or behind a pointer, a stream is only an address.
        Type::Stream => "::cukiln::MutPtr<::cukiln::Void>".into(),
        // A user's type may have these two names.
        Type::Number(number @ (Number::I128 | Number::U128)) => {
            format!("::core::primitive::{number}")
        }
        Type::Number(number) => number.to_string(),
        Type::Cuda(CudaType::Dim3) => "::cukiln::Dim3".into(),
        Type::Cuda(ty) => format!("::cukiln::types::{ty}"),
        Type::Defined(name) => format!("{path}{}", rust_identifier(name)),
        Type::Pointer(Access::Const, target) => {
            format!("::cukiln::Ptr<{}>", rust_type_in(path, target))
        }
        Type::Pointer(Access::Mutable, target) => {
            format!("::cukiln::MutPtr<{}>", rust_type_in(path, target))
        }
        Type::Array { length, element } => format!("[{}; {length}]", rust_type_in(path, element)),
    }
}

/// The types of the Rust module with the path `module`.
pub(super) fn definitions(
    interface: &Interface,
    module: &str,
    edition: Edition,
    owners: &mut Owners,
) -> String {
    definitions_with(interface, module, edition, owners, |_| true)
}

/// As [`definitions`]. Only those that `derives_debug` by their names get that trait here.
pub(super) fn definitions_with(
    interface: &Interface,
    module: &str,
    edition: Edition,
    owners: &mut Owners,
    derives_debug: impl Fn(&str) -> bool,
) -> String {
    let mut source = String::new();
    for (name, definition) in &interface.types {
        if let Some(alias) = owners.mapped.define(name, definition) {
            source += &alias;
            continue;
        }
        let owner = owners
            .modules
            .entry(key(interface, name))
            .or_insert_with(|| module.into());
        if owner == module {
            let derives = if derives_debug(name) {
                "Clone, Copy, Debug"
            } else {
                "Clone, Copy"
            };
            source += &define(
                &rust_identifier(name),
                definition,
                derives,
                interface,
                edition,
            );
        } else {
            let up = "super::".repeat(module.split("::").count());
            source += &format!("pub use {up}{owner}::{};\n", rust_identifier(name));
        }
    }
    source
}

fn define(
    name: &str,
    Definition { size, align, body }: &Definition,
    derives: &str,
    interface: &Interface,
    edition: Edition,
) -> String {
    let item = match body {
        Body::Opaque => opaque(name, derives, *size, *align),
        Body::Union { fields } => union(name, derives, *size, *align, fields, interface),
        Body::Enum { repr, enumerators } => enumeration(name, derives, *repr, enumerators),
        Body::Struct { pack, fields } => structure(name, derives, *align, *pack, fields),
    };
    let for_cudarc = match edition {
        Edition::First => "__for_cudarc_with_half",
        Edition::Second => "__for_cudarc",
    };
    format!(
        r#"{item}const _: () = assert!(::core::mem::size_of::<{name}>() == {size});
const _: () = assert!(::core::mem::align_of::<{name}>() == {align});
// SAFETY: it holds only numbers and device addresses.
unsafe impl ::cukiln::DeviceValue for {name} {{}}
::cukiln::{for_cudarc}!({name});
impl Default for {name} {{
    fn default() -> Self {{
        // SAFETY: as above.
        unsafe {{ ::core::mem::zeroed() }}
    }}
}}
"#
    )
}

/// Whether `ty` is, holds or points to a `bool`.
pub(super) fn has_bool(interface: &Interface, ty: &Type) -> bool {
    let fields = interface
        .needed_by([ty])
        .flat_map(|(_, definition)| definition.body.fields());
    let mut types = fields.map(|field| &field.ty).chain([ty]);
    types.any(|ty| ty.layers().last() == Some(&Type::Bool))
}

/// A union is its bytes, with a pair of methods for each member. Unlike Rust's own, that can be read safely.
fn union(
    name: &str,
    derives: &str,
    size: usize,
    align: usize,
    fields: &[Field],
    interface: &Interface,
) -> String {
    let mut scope = Scope::with(["clone", "default"]);
    let mut methods = String::new();
    for field in fields {
        let ty = rust_type(&field.ty);
        let (safety, keyword) = match has_bool(interface, &field.ty) {
            true => (
                "///\n/// # Safety\n/// Each `bool` in it must be 0 or 1.\n",
                "unsafe ",
            ),
            false => ("", ""),
        };
        methods += &format!(
            r#"/// Reads it as `{member}`.
{safety}pub {keyword}fn {getter}(&self) -> {ty} {{
unsafe {{ self.0.as_ptr().cast::<{ty}>().read_unaligned() }}
}}
/// Writes `{member}`.
pub fn {setter}(&mut self, __value: {ty}) {{
unsafe {{ ::cukiln::__private::write_filled(self.0.as_mut_ptr(), __value, {gaps}) }}
}}
"#,
            member = field.name,
            gaps = Anatomy::of(interface, &field.ty, field.size).gaps_source(),
            getter = scope.declare(&field.name),
            setter = scope.declare(&format!("set_{}", field.name)),
        );
    }
    format!(
        r#"/// A C++ union.
#[derive({derives})]
#[repr(C, align({align}))]
pub struct {name}(pub [u8; {size}]);
impl {name} {{
{methods}}}
"#
    )
}

fn opaque(name: &str, derives: &str, size: usize, align: usize) -> String {
    format!(
        r#"/// Bytes of the size and alignment that the kernel expects. Their type has no exact Rust form.
#[derive({derives})]
#[repr(C, align({align}))]
pub struct {name}(pub [u8; {size}]);
"#
    )
}

fn enumeration(name: &str, derives: &str, repr: Number, enumerators: &[Enumerator]) -> String {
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
#[derive({derives}, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct {name}(pub {repr});
impl {name} {{
{constants}}}
"#
    )
}

fn structure(
    name: &str,
    derives: &str,
    align: usize,
    pack: Option<usize>,
    fields: &[Field],
) -> String {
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
#[derive({derives})]
#[repr(C, {repr})]
pub struct {name} {{
{members}}}
const _: () = {{
{checks}}};
"#
    )
}

/// The user's members are named first, so that in a clash it is the padding that gives way.
pub(super) fn field_names(fields: &[Field]) -> Vec<String> {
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
            assert_eq!(rust_type(&interface.items["k"].params[0].ty), rust);
        }
    }

    #[test]
    fn modules_share_a_type_only_if_all_that_it_holds_is_the_same() {
        let outer = "struct Outer 8 8 0 inner:&#Inner:0:8";
        let mut owners = Owners::default();
        for (module, inner_size, imports) in [("a", 4, 0), ("b", 4, 2), ("c", 8, 0)] {
            let interface = interface(&format!("{outer}\nopaque Inner {inner_size} 4"));
            let source = definitions(&interface, module, Edition::First, &mut owners);
            assert_eq!(source.matches("pub use super::a::").count(), imports);
            assert_eq!(source.matches("pub struct").count(), 2 - imports);
        }
    }
}
