//! Finds the artifacts that a program embeds.
//!
//! Generated code puts a [`label`] before each. It is text, filled with spaces to a multiple of 16 bytes so that the
//! artifact stays aligned: `CUKILN>> SIZE FILE`.

use crate::{Stamp, packed};
use std::ops::Range;

const MAGIC: &[u8] = b"CUKILN>> ";
const MAX_LABEL: usize = 1024;

/// An artifact in a program.
pub struct Embedded {
    /// Its name in its bundle.
    pub file: String,
    /// Its module with the variant, or its library.
    pub entry: String,
    /// Its stamp.
    pub stamp: Stamp,
    /// Its plain bytes.
    pub bytes: Vec<u8>,
    /// Where it is in the program.
    pub range: Range<usize>,
}

/// What goes before the `size` bytes of the artifact `file`.
pub fn label(file: &str, size: usize) -> String {
    let text = format!("CUKILN>> {size} {file}\n");
    format!("{text:<width$}", width = text.len().next_multiple_of(16))
}

/// The intact artifacts in `program`.
pub fn in_program(program: &[u8]) -> Vec<Embedded> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < program.len() {
        let labelled = program[at..]
            .starts_with(MAGIC)
            .then(|| range_at(program, at))
            .flatten();
        // Whatever a label spans is read once, so a file of labels can't ask for endless work.
        at = labelled
            .as_ref()
            .map_or(at + 16, |(_, range)| range.end.next_multiple_of(16));
        found.extend(labelled.and_then(|(file, range)| read(file, program, range)));
    }
    found
}

fn range_at(program: &[u8], at: usize) -> Option<(&str, Range<usize>)> {
    let length = program[at..]
        .iter()
        .take(MAX_LABEL)
        .position(|byte| *byte == b'\n')?;
    let (size, file) = str::from_utf8(&program[at + MAGIC.len()..at + length])
        .ok()?
        .split_once(' ')?;
    let start = at + (length + 1).next_multiple_of(16);
    let end = start
        .checked_add(size.parse().ok()?)
        .filter(|end| *end <= program.len())?;
    Some((file, start..end))
}

fn read(file: &str, program: &[u8], range: Range<usize>) -> Option<Embedded> {
    let bytes = packed::unpack(file, program[range.clone()].to_vec()).ok()?;
    let stamp = Stamp::read(&bytes).ok()?;
    let entry = match &stamp.target {
        crate::Target::Gpu(arch) => file
            .split_once(&format!(".{arch}."))
            .map(|(entry, _)| entry.into()),
        _ => None,
    };
    Some(Embedded {
        file: file.into(),
        entry: entry.unwrap_or_else(|| stamp.name.clone()),
        stamp,
        bytes,
        range,
    })
}
