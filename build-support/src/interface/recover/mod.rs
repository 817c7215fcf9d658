//! Recovers kernels' types from what nvcc's front end wrote, and checks each against the PTX's parameter table.
//!
//! The *device file* is the source as plain C, with names, typedefs, members and explicit padding. The *stub file* has
//! each kernel's C++ name, and the enums that the device file has lowered to integers. A type that can't be recovered,
//! or whose size or alignment disagrees with the table, becomes opaque bytes. So recovery never fails.

mod builtin;
mod declarations;
mod enums;
mod layout;
mod resolver;
mod stub;
mod table;
#[cfg(test)]
mod tests;
mod tokens;

use super::{Body, Definition, Interface, Kernel, Param, Scope, Type, identifier, names};
use builtin::Longs;
use cukiln_stamp::image;
use declarations::Declarations;
use resolver::Resolver;
use std::collections::{BTreeMap, HashMap};
use stub::Registration;
use tokens::{Attributed, declared_name, separated};

/// The interface of the `kernels` in a source's PTX.
///
/// `names_int128` says that the source's own code names a 128-bit integer, and `is_msvc` that it is compiled for MSVC.
pub(crate) fn recover(
    kernels: &[image::Kernel<'_>],
    stub_file: &str,
    device_file: &str,
    names_int128: bool,
    is_msvc: bool,
) -> Interface {
    let declarations = Declarations::read(device_file);
    let registrations = stub::registrations(stub_file);
    let longs = Longs {
        long_has_32_bits: is_msvc,
        long_long_is_ambiguous: names_int128,
    };
    let mut resolver = Resolver::new(&declarations, longs);
    let mut interface = Interface::default();
    for kernel in kernels {
        let declared = declarations.kernels.get(kernel.name).map(Vec::as_slice);
        let registration = registrations.get(kernel.name);
        let recovered = recover_kernel(kernel, declared, registration, &mut resolver);
        interface.kernels.insert(kernel.name.into(), recovered);
    }
    interface.types = resolver.definitions.by_name;
    interface.prune();
    interface
}

/// One kernel, whose parameter list the device file has `declared`.
fn recover_kernel<'a>(
    kernel: &image::Kernel<'_>,
    declared: Option<&[&'a str]>,
    registration: Option<&Registration<'_>>,
    resolver: &mut Resolver<'a>,
) -> Kernel {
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
        let ty = resolver
            .parameter(&declared, written, table)
            .unwrap_or_else(|| table::fallback_type(table, &mut resolver.definitions));
        // The front end calls an unnamed parameter `__T0`.
        let name = match declared_name(&declared) {
            Some(name) if !name.starts_with("__T") => names::of_variable(name),
            _ => format!("arg{index}"),
        };
        let size = table.size;
        params.push(Param { name, ty, size });
    }
    let name = match registration {
        Some(registration) if kernel.name.starts_with("_Z") => registration.name.clone(),
        _ => identifier(kernel.name),
    };
    Kernel {
        name,
        archs: Vec::new(),
        params,
    }
}

/// The interface of PTX that has no C++ behind it: the types are those that the PTX declares.
pub(crate) fn from_ptx(kernels: &[image::Kernel<'_>]) -> Interface {
    let mut definitions = Definitions::new();
    let mut interface = Interface::default();
    for kernel in kernels {
        let param = |(index, param): (usize, &image::Param<'_>)| Param {
            name: format!("arg{index}"),
            ty: table::declared_type(param, &mut definitions),
            size: param.size,
        };
        let recovered = Kernel {
            name: identifier(kernel.name),
            archs: Vec::new(),
            params: kernel.params.iter().enumerate().map(param).collect(),
        };
        interface.kernels.insert(kernel.name.into(), recovered);
    }
    interface.types = definitions.by_name;
    interface
}

/// The types that have been defined so far, each under a name of its own.
struct Definitions {
    by_name: BTreeMap<String, Definition>,
    scope: Scope,
    /// The types that are mere bytes, by the name that each would have if it were free.
    bytes: HashMap<String, Type>,
}

impl Definitions {
    fn new() -> Self {
        Self {
            by_name: BTreeMap::new(),
            scope: Scope::of_types(),
            bytes: HashMap::new(),
        }
    }

    fn add(&mut self, name: &str, definition: Definition) -> Type {
        let name = self.scope.unique(name);
        self.by_name.insert(name.clone(), definition);
        Type::Defined(name)
    }

    /// The one type for all unknown parameters of this size and alignment.
    fn bytes(&mut self, size: usize, align: usize) -> Type {
        let name = format!("Opaque{size}Align{align}");
        if let Some(known) = self.bytes.get(&name) {
            return known.clone();
        }
        let body = Body::Opaque;
        let ty = self.add(&name, Definition { size, align, body });
        self.bytes.insert(name, ty.clone());
        ty
    }
}
