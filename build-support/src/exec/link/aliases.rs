//! Second names for a static library's C functions, which no other library has.
//!
//! If two crates define one `extern "C"` name, a linker takes the first that it finds, and says nothing. Generated code calls
//! by the second name, so the linker has to take this very object. If the program needs both, it then reports the clash.

use crate::exec::outputs::Blob;
use crate::exec::symbols;
use crate::interface::launchers::c_functions;
use std::collections::HashMap;

const MARK: &str = "__in_cukiln_object_";

/// `object`, with a second name for each of its C functions.
pub(super) fn add(object: &Blob) -> Option<Blob> {
    let functions = c_functions(object.bytes()).filter(|functions| !functions.is_empty())?;
    let ending = object.digest().short();
    let alias = |name: &str| {
        functions
            .contains(&name)
            .then(|| format!("{name}{MARK}{ending}"))
    };
    symbols::add_aliases(object.bytes(), alias).map(Blob::new)
}

/// The second name of each function of `archive` that has one.
pub(crate) fn in_archive(archive: &[u8]) -> HashMap<String, String> {
    // The first member is the index: a count, an offset for each symbol, and then their names.
    let names = || {
        let (header, rest) = archive.strip_prefix(b"!<arch>\n")?.split_at_checked(60)?;
        let size = str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
        let (count, index) = rest.get(..size)?.split_first_chunk()?;
        index.get(u32::from_be_bytes(*count) as usize * 4..)
    };
    let names = String::from_utf8_lossy(names().unwrap_or_default());
    let pair = |alias: &str| Some((alias.split_once(MARK)?.0.to_owned(), alias.to_owned()));
    // As for a linker, the first of one name counts.
    names.rsplit('\0').filter_map(pair).collect()
}
