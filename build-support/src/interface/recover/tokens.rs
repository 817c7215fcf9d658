//! Just enough of C's grammar to take the front end's declarations apart.

pub(super) type Tokens<'a> = Vec<&'a str>;

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Whether a token is an identifier, a keyword or a number.
pub(super) fn is_word(token: &str) -> bool {
    token.starts_with(is_word_char)
}

/// The words of `text`, and each other character but spaces by itself.
pub(super) fn tokenize(text: &str) -> Tokens<'_> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_length = rest.find(|c| !is_word_char(c)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word_length.max(first.len_utf8()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

/// The index of the first token that is `wanted`.
pub(super) fn find(tokens: &[&str], wanted: &str) -> Option<usize> {
    tokens.iter().position(|token| *token == wanted)
}

/// The tokens before the first `mark`, and those from it on.
pub(super) fn split_before<'t, 'a>(
    tokens: &'t [&'a str],
    mark: &str,
) -> (&'t [&'a str], &'t [&'a str]) {
    tokens.split_at(find(tokens, mark).unwrap_or(tokens.len()))
}

/// The index of the bracket that closes the one at `open`.
pub(super) fn closing(tokens: &[&str], open: usize) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(open) {
        match *token {
            "(" | "{" | "[" => depth += 1,
            ")" | "}" | "]" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(index);
        }
    }
    None
}

/// The parts between the `separator`s that stand outside all brackets.
pub(super) fn separated<'t, 'a>(tokens: &'t [&'a str], separator: &str) -> Vec<&'t [&'a str]> {
    let mut depth = 0;
    let splits = |token: &&str| {
        match *token {
            "(" | "{" | "[" | "<" => depth += 1,
            ")" | "}" | "]" | ">" => depth -= 1,
            _ => {}
        }
        depth == 0 && *token == separator
    };
    let parts = tokens.split(splits);
    parts.filter(|part| !part.is_empty()).collect()
}

/// The name that a declaration declares.
pub(super) fn declared_name<'a>(tokens: &[&'a str]) -> Option<&'a str> {
    let follows_name = |token: &&str| matches!(*token, "[" | ")" | ":" | ";" | "__attribute__");
    let start = tokens.split(follows_name).next()?;
    start.iter().copied().rfind(|token| is_word(token))
}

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
