//! The shared libraries of a bundle that another of them links.
//!
//! The system's loader can't find them, because they are never loaded from the bundle's folder. It does use a library
//! that is already loaded and has the right soname, so they are loaded first.

use crate::{Error, ErrorKind, Image, Result};
use cukiln_stamp::{elf, text::join};
use std::collections::HashSet;

/// The name by which other libraries link `image`.
pub(super) fn soname(image: &Image) -> Option<&str> {
    elf::linkage(image.as_bytes()).ok()?.soname
}

/// A library on the way from the one that was asked for to the one that is being looked at.
struct Visit {
    /// `None` for the one that was asked for.
    sibling: Option<Image>,
    file: String,
    /// The sonames that it needs and that have not been looked at, last first.
    pending: Vec<String>,
}

impl Visit {
    fn of(image: &Image) -> Self {
        // What is not ELF, such as a DLL, names no sibling.
        let needed = elf::linkage(image.as_bytes()).unwrap_or_default().needed;
        Self {
            sibling: None,
            file: image.file().into(),
            pending: needed.into_iter().rev().map(String::from).collect(),
        }
    }
}

/// The siblings that `library` needs, directly or not, each after those that it needs itself. `find` gives the bundle's
/// checked library that has a file's name.
pub(crate) fn in_load_order(
    library: &Image,
    find: impl Fn(&str) -> Result<Option<Image>>,
) -> Result<Vec<Image>> {
    let mut order = Vec::new();
    let mut seen = HashSet::new();
    let mut path = vec![Visit::of(library)];
    while let Some(visit) = path.last_mut() {
        let Some(needed) = visit.pending.pop() else {
            order.extend(path.pop().and_then(|visit| visit.sibling));
            continue;
        };
        // A library that wraps a system library may have that one's name.
        if needed == visit.file {
            continue;
        }
        if !seen.insert(needed.clone()) {
            let is_waiting = |visit: &Visit| visit.sibling.is_some() && visit.file == needed;
            if let Some(start) = path.iter().position(is_waiting) {
                return Err(cycle(&path[start..]));
            }
            continue;
        }
        // Without that soname it is only a namesake of the library that was linked, which the system will find.
        if let Some(sibling) = find(&needed)?.filter(|found| soname(found) == Some(&needed)) {
            let mut visit = Visit::of(&sibling);
            visit.sibling = Some(sibling);
            path.push(visit);
        }
    }
    Ok(order)
}

fn cycle(visits: &[Visit]) -> Error {
    let files = visits.iter().chain(visits.first()).map(|visit| &visit.file);
    let what = format!(
        "these libraries link each other, so none can be loaded first: {}",
        join(files, " -> ")
    );
    let help = "move what they share into a third library, or make them one";
    Error::new(ErrorKind::Io, what, help)
}
