//! The alignments of a source's structs. DWARF leaves out what packing does to them, and CodeView has none at all. So the
//! compiler is asked, in a few lines that follow the source's code.

use crate::inputs::tokens::find;
use cukiln_stamp::elf;
use std::collections::HashMap;

/// What the answer starts with, so that it is found in an object of any format. With its zero it fills 20 bytes.
const MARK: &str = "cukiln's alignments";

/// By how the source spells each type.
#[derive(Default)]
pub(crate) struct Alignments {
    stated: HashMap<String, usize>,
    /// Whether a struct that is not among them has no type, because nothing else tells its alignment.
    pub(super) are_required: bool,
}

impl Alignments {
    /// For a compiler that states none by itself, and has not answered.
    pub fn unknown() -> Self {
        Self {
            are_required: true,
            ..Self::default()
        }
    }

    /// Code that defines a variable with the alignment of each of `types`.
    pub fn question(types: &[String]) -> String {
        let values: String = types
            .iter()
            .map(|ty| format!("__alignof({ty}), "))
            .collect();
        format!(
            "\nstruct cukiln_answer {{ char mark[20]; unsigned values[{}]; }};\n\
             struct cukiln_answer cukiln_alignments = {{\"{MARK}\", {{{values}}}}};\n",
            types.len()
        )
    }

    /// Reads the `object` that this code has become.
    pub fn answer(types: &[String], object: &[u8]) -> Option<Self> {
        let start = find(object, MARK.as_bytes())? + MARK.len() + 1;
        let stated = |(index, ty): (usize, &String)| {
            Some((ty.clone(), elf::number(object, start + 4 * index, 4).ok()?))
        };
        Some(Self {
            stated: types
                .iter()
                .enumerate()
                .map(stated)
                .collect::<Option<_>>()?,
            are_required: false,
        })
    }

    pub(super) fn get(&self, spelling: &str) -> Option<usize> {
        self.stated.get(spelling).copied()
    }
}
