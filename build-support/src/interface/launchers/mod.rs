//! The signatures of a library's `extern "C"` functions, as the host compiler understands them.
//!
//! Only a compiler can say what a C++ type is, and it says so in debug information. Compiling a whole source again for
//! that would cost seconds. So a [`Slice`] is cut from the preprocessed text: the functions without their bodies, and
//! the declarations that those need. It compiles in milliseconds, and stays the same when a body is edited.

mod dwarf;
mod grammar;
mod reduce;
mod slice;
mod types;

pub(crate) use slice::Slice;

use super::{Api, Item, Kind, Topic};
use cukiln_stamp::elf;

/// Whether `object` may define a C function. If it does not, its text need not be read.
pub(crate) fn may_define_any(object: &[u8]) -> bool {
    const GLOBAL_FUNCTION: u8 = 0x12;
    const WEAK_FUNCTION: u8 = 0x22;
    let Ok(symbols) =
        elf::sections(object).and_then(|sections| elf::symbols(&sections, elf::SYMTAB))
    else {
        return true;
    };
    symbols.iter().any(|symbol| {
        let is_function = symbol.defined && matches!(symbol.info, GLOBAL_FUNCTION | WEAK_FUNCTION);
        // An object for link-time optimisation lists its symbols elsewhere.
        is_function && !symbol.name.starts_with("_Z") || symbol.name.starts_with("__gnu_lto")
    })
}

/// The API of the functions in `slice`, which is from the file `source`. `object` has their debug information.
pub(crate) fn describe(slice: &Slice, source: &str, object: &[u8]) -> Api {
    let entries = dwarf::read(object).unwrap_or_default();
    let mut reader = types::Reader::new(&entries);
    let mut api = Api::default();
    for (name, declaration) in &slice.functions {
        api.add_remark(name, Topic::Signature, declaration);
        api.add_remark(name, Topic::Source, source);
        match reader.function(name) {
            Ok(params) => drop(api.exact.items.insert(
                name.clone(),
                Item::new(Kind::Function, super::identifier(name), params),
            )),
            Err(why) => api.add_remark(name, Topic::Untyped, why),
        }
    }
    api.exact.types = reader.definitions.by_name;
    api.finished()
}
