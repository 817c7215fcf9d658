//! Recovers kernels' types from what nvcc's front end wrote, and checks each against the PTX's parameter table.
//!
//! The *device file* is the source as plain C, with names, typedefs, members and explicit padding. The *stub file* has
//! each kernel's C++ name, and the enums that the device file has lowered to integers. A type that can't be recovered,
//! or that disagrees with the table or with what the compiler has `stated`, becomes opaque bytes. So recovery never fails.

mod attributes;
pub(super) mod builtin;
mod declarations;
mod enums;
mod layout;
mod resolver;
mod stated;
mod stub;
mod table;
mod templates;
#[cfg(test)]
mod tests;

use super::definitions::Definitions;
use super::dwarf::PtxSections;
use super::{Api, Edition, Interface, Item, Kind, Param, Topic, Type, identifier, names};
use crate::interface::lexer::{declared_name, separated};
use attributes::Attributed;
use builtin::Longs;
use cukiln_stamp::{image, text::list};
use declarations::Declarations;
use resolver::Resolver;
use stated::Stated;
use stub::Registration;

/// What the front end read and wrote for one source.
#[derive(Clone, Copy, Default)]
pub(crate) struct FrontEndOutput<'a> {
    pub stub_file: &'a str,
    pub device_file: &'a str,
    /// Whether the source's own code names a 128-bit integer.
    pub names_int128: bool,
    pub is_msvc: bool,
}

/// Where the second edition's layouts come from.
#[derive(Clone, Copy)]
pub(crate) enum Layouts<'a> {
    /// They are as the device file implies.
    Assumed,
    /// Only those count that the debug information of this PTX confirms.
    StatedIn(&'a str),
}

/// What an API with assumed layouts leaves for the compiler to confirm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    None,
    /// It has a struct or a union.
    Layouts,
    /// It has a `long long` that may be a 128-bit integer, so another source with this API may differ.
    Widths,
}

/// The API of the `kernels` in a source's PTX, and of its globals.
pub(crate) fn recover(
    kernels: &[image::Kernel<'_>],
    output: FrontEndOutput<'_>,
    layouts: Layouts<'_>,
) -> (Api, Doubt) {
    let declarations = Declarations::read(output.device_file);
    let registrations = stub::registrations(output.stub_file);
    let longs = Longs {
        long_has_32_bits: output.is_msvc,
        long_long_is_ambiguous: output.names_int128,
    };
    let sections = match layouts {
        Layouts::Assumed => None,
        Layouts::StatedIn(ptx) => Some(PtxSections::of(ptx)),
    };
    let info = sections
        .as_ref()
        .map(|sections| sections.read().unwrap_or_default());
    let stated = info.as_ref().map(Stated::new);
    let mut first = Resolver::new(&declarations, Edition::First, longs, None);
    let mut second = Resolver::new(&declarations, Edition::Second, longs, stated.as_ref());
    let mut api = Api::default();
    for kernel in kernels {
        let declared = declarations.kernels.get(kernel.name).map(Vec::as_slice);
        let registration = registrations.get(kernel.name);
        let (old, _) = recover_kernel(kernel, declared, registration, &mut first);
        api.first.items.insert(kernel.name.into(), old);
        let (mut item, shortfalls) = recover_kernel(kernel, declared, registration, &mut second);
        if !shortfalls.is_empty() {
            api.add_remark(kernel.name, Topic::Untyped, &list(shortfalls));
        }
        if let Some(registration) = registration {
            let mut spelling = stub::readable(&registration.spelling);
            if let Some(instance) = templates::read(&registration.spelling, &mut second) {
                (item.name, item.template, spelling) = (
                    instance.identifier,
                    Some(instance.template),
                    instance.spelling,
                );
            }
            api.add_remark(
                kernel.name,
                Topic::Signature,
                &signature(&spelling, registration, &item),
            );
        }
        if let Some(bounds) = declarations.bounds.get(kernel.name) {
            api.add_remark(kernel.name, Topic::Bounds, bounds);
        }
        api.exact.items.insert(kernel.name.into(), item);
    }
    for variable in stub::variables(output.stub_file) {
        if let Some(global) = recover_global(&variable, &declarations, &mut second) {
            if let Some(why) = second.take_reason() {
                api.add_remark(
                    variable.symbol,
                    Topic::Untyped,
                    &format!("its type has no Rust form, because {why}"),
                );
            }
            api.exact.items.insert(variable.symbol.into(), global);
        }
    }
    let doubt = second.doubt;
    for (interface, resolver) in [(&mut api.first, first), (&mut api.exact, second)] {
        interface.types = resolver.definitions.by_name;
        interface.prune();
    }
    (api, doubt)
}

/// Whether one of the `kernels` is given a pointer to something that has a name, but no definition in the device file.
pub(crate) fn has_unread_pointer(
    kernels: &[image::Kernel<'_>],
    output: FrontEndOutput<'_>,
) -> bool {
    let declarations = Declarations::read(output.device_file);
    let mut resolver = Resolver::new(&declarations, Edition::Second, Longs::default(), None);
    for kernel in kernels {
        let declared = declarations.kernels.get(kernel.name).map(Vec::as_slice);
        recover_kernel(kernel, declared, None, &mut resolver);
    }
    resolver.has_unread_pointer
}

/// A kernel's declaration in C++.
fn signature(name: &str, registration: &Registration<'_>, item: &Item) -> String {
    let types = separated(&registration.types, ",");
    let params = types
        .iter()
        .zip(&item.params)
        .map(|(ty, param)| format!("{} {}", stub::readable(ty), param.name));
    format!(
        "__global__ void {}({})",
        name.replace("_NV_ANON_NAMESPACE::", ""),
        list(params)
    )
}

/// `None` for a variable that a program has no use for: a constant, or one that is private to a library or a function.
fn recover_global<'a>(
    variable: &stub::Variable<'_>,
    declarations: &Declarations<'a>,
    resolver: &mut Resolver<'a>,
) -> Option<Item> {
    const PRIVATE_SYMBOLS: [&str; 3] = ["_ZZ", "_INTERNAL_", "_GLOBAL__N"];
    const PRIVATE_NAMES: [&str; 6] = ["__", "cuda::", "cub::", "thrust::", "cute::", "std::"];
    if PRIVATE_SYMBOLS
        .iter()
        .any(|sign| variable.symbol.contains(sign))
        || PRIVATE_NAMES
            .iter()
            .any(|start| variable.name.starts_with(start))
    {
        return None;
    }
    let declared = declarations.globals.get(variable.symbol)?;
    let size = variable.size;
    let ty = match resolver.global(variable.symbol, declared) {
        Some(found) if found.is_const => return None,
        Some(found) if found.size == size => found.ty,
        _ => Type::array(size, Type::Number(super::Number::U8)),
    };
    let value = Param {
        name: "value".into(),
        ty,
        size,
    };
    Some(Item::new(
        Kind::Global,
        names::from_source(variable.name),
        vec![value],
    ))
}

/// One kernel, whose parameter list the device file has `declared`, and what is said of the parameters that lack a type.
fn recover_kernel<'a>(
    kernel: &image::Kernel<'_>,
    declared: Option<&[&'a str]>,
    registration: Option<&Registration<'_>>,
    resolver: &mut Resolver<'a>,
) -> (Item, Vec<String>) {
    let mut shortfalls = Vec::new();
    let mut declared = separated(declared.unwrap_or_default(), ",");
    if declared.len() != kernel.params.len() {
        declared.clear();
    }
    let written = registration.map_or_else(Vec::new, |found| separated(&found.types, ","));
    let mut params = Vec::new();
    for (index, table) in kernel.params.iter().enumerate() {
        let declared = declared.get(index).copied().and_then(Attributed::read);
        let declared = declared.map(|read| read.tokens).unwrap_or_default();
        let written = written.get(index).copied().unwrap_or_default();
        let found = resolver.parameter(kernel, index, &declared, written);
        let why = resolver.take_reason();
        // The front end calls an unnamed parameter `__T0`.
        let name = match declared_name(&declared) {
            Some(name) if !name.starts_with("__T") => names::of_variable(name),
            _ => format!("arg{index}"),
        };
        if let Some(why) = why {
            shortfalls.push(format!("`{name}` has no Rust type, because {why}"));
        }
        let ty = found.unwrap_or_else(|| table::fallback_type(table, &mut resolver.definitions));
        let size = table.size;
        params.push(Param { name, ty, size });
    }
    let name = match registration {
        Some(registration) if kernel.name.starts_with("_Z") => registration.name.clone(),
        _ => identifier(kernel.name),
    };
    (Item::new(Kind::Kernel, name, params), shortfalls)
}

/// The interface of PTX that has no C++ behind it: the types are those that the PTX declares.
pub(crate) fn from_ptx(kernels: &[image::Kernel<'_>]) -> Api {
    let mut definitions = Definitions::new();
    let mut interface = Interface::default();
    for kernel in kernels {
        let param = |(index, param): (usize, &image::Param<'_>)| Param {
            name: format!("arg{index}"),
            ty: table::declared_type(param, &mut definitions),
            size: param.size,
        };
        let params = kernel.params.iter().enumerate().map(param).collect();
        let recovered = Item::new(Kind::Kernel, identifier(kernel.name), params);
        interface.items.insert(kernel.name.into(), recovered);
    }
    interface.types = definitions.by_name;
    Api::new(interface.clone(), interface)
}
