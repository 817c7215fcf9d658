//! The tokens of C and C++, and just enough grammar to take declarations apart.

use crate::inputs::tokens::{self, literal_end};

pub(super) type Tokens<'a> = Vec<&'a str>;

/// Words, literals, and each other character by itself. Lines that start with `#` are left out.
pub(super) fn tokenize(text: &str) -> Tokens<'_> {
    let bytes = text.as_bytes();
    let mut all = Vec::new();
    let mut at = 0;
    // Plain loops, because build scripts run this without optimisation.
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start] {
            0..=b' ' => continue,
            b'#' => {
                while at < bytes.len() && bytes[at] != b'\n' {
                    at += 1;
                }
                continue;
            }
            b'"' | b'\'' => at = literal_end(bytes, start),
            first if tokens::is_word(first) => {
                // A number may have `'` between its digits.
                while at < bytes.len()
                    && (tokens::is_word(bytes[at]) || first.is_ascii_digit() && bytes[at] == b'\'')
                {
                    at += 1;
                }
            }
            _ => {}
        }
        all.extend(text.get(start..at));
    }
    all
}

/// Whether a token is an identifier, a keyword or a number.
pub(super) fn is_word(token: &str) -> bool {
    token.bytes().next().is_some_and(tokens::is_word)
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
