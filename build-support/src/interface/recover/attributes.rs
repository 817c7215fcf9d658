//! The attributes of a declaration in the device file.

use crate::interface::lexer::{Tokens, closing, separated};

/// A declaration, with its attributes taken out and read.
pub(super) struct Attributed<'a> {
    /// What is left, without the qualifiers that mean nothing to Rust.
    pub tokens: Tokens<'a>,
    /// The alignment that it asks for, or 1.
    pub align: usize,
    pub packed: bool,
}

impl<'a> Attributed<'a> {
    /// `None` if it has an attribute that we don't know, since that may change its layout.
    pub fn read(mut rest: &[&'a str]) -> Option<Self> {
        let mut read = Self {
            tokens: Vec::new(),
            align: 1,
            packed: false,
        };
        loop {
            let length = match *rest {
                [] => return Some(read),
                ["__attribute__", ..] => {
                    // The list stands in two pairs of parentheses.
                    let end = closing(rest, 1)?;
                    for attribute in separated(rest.get(3..end - 1)?, ",") {
                        read.apply(attribute)?;
                    }
                    end + 1
                }
                ["__val_param", "(", name, ")", ..] => {
                    read.tokens.push(name);
                    4
                }
                ["volatile" | "__restrict__" | "__restrict", ..]
                | ["register" | "__grid_constant__" | ";", ..] => 1,
                [token, ..] => {
                    read.tokens.push(token);
                    1
                }
            };
            rest = &rest[length..];
        }
    }

    fn apply(&mut self, attribute: &[&str]) -> Option<()> {
        let (name, arguments) = attribute.split_first()?;
        match (name.trim_matches('_'), arguments) {
            ("aligned", ["(", bytes, ")"]) => {
                let bytes: usize = bytes.parse().ok()?;
                self.align = self.align.max(bytes.is_power_of_two().then_some(bytes)?);
            }
            ("packed", []) => self.packed = true,
            ("unused" | "deprecated" | "may_alias" | "visibility", _) => {}
            _ => return None,
        }
        Some(())
    }
}
