//! Keeps users' names apart from each other, from Rust's keywords and from the names in generated code.

use std::collections::HashSet;

/// Sorted, for a binary search.
const KEYWORDS: &[&str] = &[
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let",
    "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return",
    "static", "struct", "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use",
    "virtual", "where", "while", "yield",
];

/// What a generated module calls other things. The last line has its variables and those of its derives, because no
/// variable can have a tuple struct's name.
///
/// An addition would rename a user's type. So `codegen` gives anything new by its full path, or as an associated item.
const RESERVED_TYPE_NAMES: &str = "Module Variant ARCHS KERNELS \
     Into Default Clone Copy Debug Option Some None Result Ok Err \
     bool u8 u16 u32 u64 usize i8 i16 i32 i64 f32 f64 str \
     bundle device launch symbol variant f other state names values";

pub(super) fn is_reserved_type_name(name: &str) -> bool {
    RESERVED_TYPE_NAMES.split(' ').any(|word| word == name)
}

/// `name` as Rust accepts it: raw if it is a keyword, and with `_` after it if it can't even be raw.
pub(crate) fn rust_identifier(name: &str) -> String {
    match name {
        "self" | "Self" | "super" | "crate" | "_" => format!("{name}_"),
        _ if KEYWORDS.binary_search(&name).is_ok() => format!("r#{name}"),
        _ => name.into(),
    }
}

/// The names that are taken in one place in Rust, such as a struct's fields or a function's parameters.
#[derive(Clone, Default)]
pub(crate) struct Scope(HashSet<String>);

impl Scope {
    /// A scope in which these names are taken.
    pub fn with<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(rust_identifier).collect())
    }

    /// The scope of a generated module's types.
    pub(super) fn of_types() -> Self {
        Self::with(RESERVED_TYPE_NAMES.split(' '))
    }

    /// Takes `name`, with as many `_` after it as make it new.
    pub fn unique(&mut self, name: &str) -> String {
        let mut name = name.to_owned();
        while !self.0.insert(rust_identifier(&name)) {
            name.push('_');
        }
        name
    }

    /// As [`unique`](Self::unique), and spelt for Rust.
    pub fn declare(&mut self, name: &str) -> String {
        rust_identifier(&self.unique(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_come_to_one_identifier_are_kept_apart() {
        let mut scope = Scope::with(["load", "match"]);
        let names = ["a", "a", "load", "type", "match", "self", "self_", "_"];
        assert_eq!(
            names.map(|name| scope.declare(name)).join(" "),
            "a a_ load_ r#type match_ self_ self__ __"
        );
        assert!(KEYWORDS.is_sorted());
    }
}
