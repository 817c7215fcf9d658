//! The alignments of a source's structs. Debug information leaves out what packing does to them, so where a source may
//! pack one, the compiler is asked in a few lines that follow its code.

use cukiln_stamp::elf;
use std::collections::HashMap;

const SYMBOL: &str = "cukiln_alignment_";

/// By how the source spells each type.
#[derive(Default)]
pub(crate) struct Alignments(HashMap<String, usize>);

impl Alignments {
    /// Code that defines an array for each of `types`, as long as its alignment.
    pub fn question(types: &[String]) -> String {
        let line = |(index, ty)| format!("\nchar {SYMBOL}{index}[__alignof__({ty})] = {{1}};");
        types.iter().enumerate().map(line).collect()
    }

    /// Reads the `object` that this code has become.
    pub fn answer(types: &[String], object: &[u8]) -> Self {
        let symbols =
            elf::sections(object).and_then(|sections| elf::symbols(&sections, elf::SYMTAB));
        let stated = |symbol: elf::Symbol<'_>| {
            let index: usize = symbol.name.strip_prefix(SYMBOL)?.parse().ok()?;
            Some((types.get(index)?.clone(), symbol.size))
        };
        Self(
            symbols
                .unwrap_or_default()
                .into_iter()
                .filter_map(stated)
                .collect(),
        )
    }

    pub(super) fn get(&self, spelling: &str) -> Option<usize> {
        self.0.get(spelling).copied()
    }
}
