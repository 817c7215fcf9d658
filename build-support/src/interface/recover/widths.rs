//! Tells `long long` from a 128-bit integer, which the device file writes alike, by the names that the source declares.

use crate::interface::lexer;
use std::collections::HashSet;

const WIDE_TYPES: [&str; 3] = ["__int128", "__int128_t", "__uint128_t"];

/// The names of the types, members and variables that are declared with each of the two. Each is there alone, and after
/// the name of the struct that it is in.
#[derive(Default)]
pub(super) struct Widths<'a> {
    wide: HashSet<(&'a str, &'a str)>,
    narrow: HashSet<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Narrow,
    Wide,
    /// The source has the name with both.
    Either,
}

pub(super) fn is_wide_type(word: &str) -> bool {
    WIDE_TYPES.contains(&word)
}

impl<'a> Widths<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut widths = Self::default();
        let tokens = lexer::tokenize(text);
        // For each open brace, the name of its struct, if any.
        let mut owners = Vec::new();
        for statement in
            tokens.split_inclusive(|token| matches!(*token, ";" | "{" | "}" | "(" | ")"))
        {
            let (end, words) = statement.split_last().unwrap_or((&"", &[]));
            widths.add(owners.last().copied().unwrap_or_default(), words);
            match *end {
                "{" => owners.push(tag(words)),
                "}" => drop(owners.pop()),
                _ => {}
            }
        }
        widths
    }

    fn add(&mut self, owner: &'a str, statement: &[&'a str]) {
        let is_long_long =
            |at: usize| statement[at] == "long" && at > 0 && statement[at - 1] == "long";
        let Some(at) =
            (0..statement.len()).find(|&at| is_wide_type(statement[at]) || is_long_long(at))
        else {
            return;
        };
        // The name ends each declarator, or the part of it before a bound or an initialiser.
        let name = |declarator: &[&'a str]| {
            declarator
                .split(|token| matches!(*token, "[" | "=" | ":"))
                .next()?
                .last()
                .copied()
        };
        let names: Vec<_> = match statement {
            ["using", name, "=", ..] => vec![*name],
            _ => statement[at + 1..]
                .split(|token| *token == ",")
                .filter_map(name)
                .collect(),
        };
        let set = if is_long_long(at) {
            &mut self.narrow
        } else {
            &mut self.wide
        };
        set.extend(
            names
                .into_iter()
                .flat_map(|name| [("", name), (owner, name)]),
        );
    }

    /// `owner` is the struct that it is a member of, or else empty.
    pub fn of(&self, owner: &str, name: &str) -> Option<Width> {
        match (
            self.narrow.contains(&(owner, name)),
            self.wide.contains(&(owner, name)),
        ) {
            (true, true) => Some(Width::Either),
            (true, false) => Some(Width::Narrow),
            (false, true) => Some(Width::Wide),
            (false, false) if owner.is_empty() => None,
            (false, false) => self.of("", name),
        }
    }
}

/// The name in the words before a struct's brace, which start after any attribute.
fn tag<'a>(words: &[&'a str]) -> &'a str {
    let head = words.split(|word| *word == ":").next().unwrap_or_default();
    head.iter()
        .copied()
        .rfind(|word| *word != "final")
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_width_that_it_is_declared_with() {
        let widths = Widths::read(
            "typedef unsigned __int128 big; using wide = __int128_t;\n\
             struct S { __int128 a[2], *b; long long int c = 1; long long both; }; __int128 both;",
        );
        let (narrow, wide) = (Some(Width::Narrow), Some(Width::Wide));
        assert_eq!(widths.of("S", "both"), narrow);
        assert_eq!(
            ["big", "wide", "a", "b", "c", "both", "S"].map(|name| widths.of("", name)),
            [wide, wide, wide, wide, narrow, Some(Width::Either), None]
        );
    }
}
