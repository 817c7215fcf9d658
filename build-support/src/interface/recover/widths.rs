//! Tells `long long` from a 128-bit integer, which the device file writes alike, by the names that the source declares.

use crate::interface::lexer;
use std::collections::HashSet;

const WIDE_TYPES: [&str; 3] = ["__int128", "__int128_t", "__uint128_t"];

/// The names of the types, members and variables that are declared with each of the two.
#[derive(Default)]
pub(super) struct Widths<'a> {
    wide: HashSet<&'a str>,
    narrow: HashSet<&'a str>,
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
        let tokens = lexer::tokens(text);
        for statement in tokens.split(|token| matches!(*token, ";" | "{" | "}" | "(" | ")")) {
            let is_long_long =
                |at: usize| statement[at] == "long" && at > 0 && statement[at - 1] == "long";
            let Some(at) =
                (0..statement.len()).find(|&at| is_wide_type(statement[at]) || is_long_long(at))
            else {
                continue;
            };
            let names = if is_long_long(at) {
                &mut widths.narrow
            } else {
                &mut widths.wide
            };
            if let ["using", name, "=", ..] = statement {
                names.insert(name);
                continue;
            }
            // The name ends each declarator, or the part of it before a bound or an initialiser.
            for declarator in statement[at + 1..].split(|token| *token == ",") {
                let named = declarator
                    .split(|token| matches!(*token, "[" | "=" | ":"))
                    .next();
                names.extend(named.and_then(<[_]>::last));
            }
        }
        widths
    }

    pub fn of(&self, name: &str) -> Option<Width> {
        match (self.narrow.contains(name), self.wide.contains(name)) {
            (true, true) => Some(Width::Either),
            (true, false) => Some(Width::Narrow),
            (false, true) => Some(Width::Wide),
            (false, false) => None,
        }
    }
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
        assert_eq!(
            ["big", "wide", "a", "b", "c", "both", "S"].map(|name| widths.of(name)),
            [wide, wide, wide, wide, narrow, Some(Width::Either), None]
        );
    }
}
