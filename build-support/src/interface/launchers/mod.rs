//! The signatures of a library's `extern "C"` functions, as the host compiler understands them.
//!
//! Only a compiler can say what a C++ type is, and it says so in debug information. So a source's host code is compiled
//! once more, with that. The functions are those of the object's symbol table, and are found by their symbols.

mod alignments;
mod host_type;
mod spelling;
mod types;

use super::dwarf::{self, Entry, at, tag};
use super::{Api, Body, Item, Kind, Topic, codeview, coff};
use crate::inputs::tokens::find;
use cukiln_stamp::{elf, text::list};

pub(crate) use alignments::Alignments;

/// The symbols of the C functions that `object` defines. `None` if it doesn't list them, as with link-time optimisation.
pub(crate) fn c_functions(object: &[u8]) -> Option<Vec<&str>> {
    const GLOBAL_FUNCTION: u8 = 0x12;
    const WEAK_FUNCTION: u8 = 0x22;
    let Ok(sections) = elf::sections(object) else {
        let mut names = coff::c_functions(object)?;
        names.retain(|name| {
            *name != "main" && find(object, kernels_stub(name).as_bytes()).is_none()
        });
        return Some(names);
    };
    let symbols = elf::symbols(&sections, elf::SYMTAB).ok()?;
    if symbols
        .iter()
        .any(|symbol| symbol.name.starts_with("__gnu_lto"))
    {
        return None;
    }
    // An inline function is weak, and has a section to itself so that the linker can drop its copies.
    let is_inline = |name| {
        sections
            .iter()
            .any(|section| section.name.strip_prefix(".text.") == Some(name))
    };
    let is_kernel = |name: &str| {
        let stub = kernels_stub(name);
        symbols.iter().any(|symbol| symbol.name.contains(&stub))
    };
    let defined = symbols
        .iter()
        .filter(|symbol| symbol.defined && !symbol.name.starts_with("_Z"));
    let functions = defined.filter(|symbol| match symbol.info {
        GLOBAL_FUNCTION => true,
        WEAK_FUNCTION => !is_inline(symbol.name),
        _ => false,
    });
    let names = functions.map(|symbol| symbol.name);
    Some(
        names
            .filter(|name| *name != "main" && !is_kernel(name))
            .collect(),
    )
}

/// A kernel has a function of its name on the host, and this one calls a stub whose symbol holds this text.
fn kernels_stub(name: &str) -> String {
    format!("__device_stub__Z{}{name}", name.len())
}

/// The API of the C functions in `object`, which has debug information and is from the file `source`. `is_own` tells
/// whether a path is one of the project's. It also returns how the source spells its structs, for [`Alignments`].
pub(crate) fn describe(
    object: &[u8],
    source: &str,
    is_own: &dyn Fn(&str) -> bool,
    alignments: &Alignments,
) -> (Api, Vec<String>) {
    let mut symbols = c_functions(object).unwrap_or_default();
    symbols.sort_unstable();
    let info = dwarf::read(object).or_else(|| codeview::read(object, &symbols));
    let info = info.unwrap_or_default();
    let definitions: Vec<_> = info
        .entries
        .values()
        .filter(|entry| is_definition(entry))
        .collect();
    let mut reader = types::TypeReader::new(&info, is_own, alignments);
    let mut api = Api::default();
    for symbol in symbols {
        let Some(function) = definitions
            .iter()
            .find(|entry| info.symbol(entry) == Some(symbol))
        else {
            api.add_remark(
                symbol,
                Topic::Untyped,
                "the host compiler did not describe it",
            );
            continue;
        };
        // For a `__device__` function, cudafe++ writes one that ends the process. It has a variable of this name.
        if info.mentions_variable(function, "___") {
            continue;
        }
        api.add_remark(
            symbol,
            Topic::Signature,
            &spelling::of_function(&info, function, symbol),
        );
        api.add_remark(symbol, Topic::Source, source);
        match reader.function(function) {
            Ok(params) => {
                let item = Item::new(Kind::Function, super::identifier(symbol), params);
                api.exact.items.insert(symbol.into(), item);
            }
            Err(why) => api.add_remark(symbol, Topic::Untyped, why),
        }
    }
    api.exact.types = reader.definitions.by_name;
    let mut api = api.finished();
    remark_on_opaque_types(&mut api);
    (api, reader.spellings)
}

fn remark_on_opaque_types(api: &mut Api) {
    let mut remarks = Vec::new();
    for (symbol, function) in &api.exact.items {
        let needed = api.exact.needed_by(function.param_types());
        let opaque =
            needed.filter(|(_, definition)| definition.body == Body::Opaque && definition.size > 1);
        let names = list(opaque.map(|(name, _)| format!("`{name}`")));
        if !names.is_empty() {
            remarks.push((
                symbol.clone(),
                format!(
                    "{names} is only bytes, because of bit-fields, packing or members that overlap"
                ),
            ));
        }
    }
    for (symbol, remark) in remarks {
        api.add_remark(&symbol, Topic::Untyped, &remark);
    }
}

/// An optimiser's copies of a function refer to the entry that has its parameters.
fn is_definition(entry: &Entry<'_>) -> bool {
    entry.tag == tag::FUNCTION && !entry.has(at::DECLARATION) && !entry.has(at::ORIGIN)
}
