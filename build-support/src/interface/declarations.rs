//! Splits the front end's C rendering of a unit into its types' and kernels' declarations.

use std::collections::HashMap;

pub(super) type Tokens<'a> = Vec<&'a str>;

/// A `struct`, `union` or `enum` with a body.
pub(super) struct Tagged<'a> {
    pub keyword: &'a str,
    /// What stands between its braces, and after them.
    pub body: Tokens<'a>,
    pub attributes: Tokens<'a>,
    /// The `#pragma pack` in force, or 0.
    pub pack: usize,
}

#[derive(Default)]
pub(super) struct Declarations<'a> {
    pub tagged: HashMap<&'a str, Tagged<'a>>,
    /// Each typedef's declaration, without the keyword.
    pub typedefs: HashMap<&'a str, Tokens<'a>>,
    /// Each kernel's parameter list.
    pub kernels: HashMap<&'a str, Tokens<'a>>,
}

pub(super) fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphanumeric() || c == '_' || c == '$')
}

pub(super) fn tokenize(mut text: &str) -> Tokens<'_> {
    let mut tokens = Vec::new();
    while let Some(first) = text.trim_start().chars().next() {
        text = text.trim_start();
        let word = text
            .find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$'))
            .unwrap_or(text.len());
        let token;
        (token, text) = text.split_at(word.max(first.len_utf8()));
        tokens.push(token);
    }
    tokens
}

/// The index of the bracket that closes the one at `open`.
pub(super) fn closing(tokens: &[&str], open: usize) -> Option<usize> {
    let mut depth = 0;
    let closes = |token: &&str| {
        depth += i32::from(matches!(*token, "(" | "{" | "["))
            - i32::from(matches!(*token, ")" | "}" | "]"));
        depth == 0
    };
    tokens
        .get(open..)?
        .iter()
        .position(closes)
        .map(|length| open + length)
}

/// The parts between the `separator`s that stand outside all brackets.
pub(super) fn separated<'t, 'a>(tokens: &'t [&'a str], separator: &str) -> Vec<&'t [&'a str]> {
    let mut depth = 0;
    let splits = |token: &&str| {
        depth += i32::from(matches!(*token, "(" | "{" | "[" | "<"))
            - i32::from(matches!(*token, ")" | "}" | "]" | ">"));
        depth == 0 && *token == separator
    };
    tokens
        .split(splits)
        .filter(|part| !part.is_empty())
        .collect()
}

/// The name that a declaration declares.
pub(super) fn declared_name<'a>(tokens: &[&'a str]) -> Option<&'a str> {
    let end = tokens
        .iter()
        .position(|token| matches!(*token, "[" | ")" | ":" | ";" | "__attribute__"))
        .unwrap_or(tokens.len());
    tokens[..end]
        .iter()
        .rev()
        .copied()
        .find(|token| is_word(token))
}

impl<'a> Declarations<'a> {
    pub fn read(text: &'a str) -> Self {
        let (mut all, mut pack, mut lines) = (Self::default(), 0, text.lines());
        while let Some(line) = lines.next() {
            if let Some(argument) = line.strip_prefix("#pragma pack(") {
                pack = argument
                    .trim_end()
                    .trim_end_matches(')')
                    .parse()
                    .unwrap_or(0);
            }
            let starts_type = ["typedef ", "struct ", "union ", "enum "]
                .iter()
                .any(|keyword| line.starts_with(keyword));
            let is_type =
                starts_type && (line.starts_with('t') || tokenize(line).get(2) == Some(&"{"));
            if !is_type
                && (line.ends_with(';') || line.starts_with('#') || !line.contains("__global__"))
            {
                continue;
            }
            let mut tokens = tokenize(line);
            let whole = |tokens: &[&str]| match tokens.iter().position(|token| *token == "{") {
                Some(open) => {
                    !is_type || tokens.last() == Some(&";") && closing(tokens, open).is_some()
                }
                None => tokens.last() == Some(&";"),
            };
            while !whole(&tokens) {
                let Some(line) = lines.find(|line| !line.starts_with('#')) else {
                    return all;
                };
                tokens.extend(tokenize(line));
            }
            all.add(&tokens, is_type, pack);
        }
        all
    }

    fn add(&mut self, tokens: &[&'a str], is_type: bool, pack: usize) -> Option<()> {
        match tokens {
            ["typedef", rest @ .., ";"] => {
                drop(self.typedefs.insert(declared_name(rest)?, rest.to_vec()))
            }
            [keyword, name, "{", ..] if is_type => {
                let end = closing(tokens, 2)?;
                let (body, attributes) = (tokens[3..end].to_vec(), tokens[end + 1..].to_vec());
                self.tagged.insert(
                    name,
                    Tagged {
                        keyword,
                        body,
                        attributes,
                        pack,
                    },
                );
            }
            _ => {
                let open = 2 + tokens
                    .windows(3)
                    .position(|three| three[0] == "void" && is_word(three[1]) && three[2] == "(")?;
                self.kernels.insert(
                    tokens[open - 1],
                    tokens[open + 1..closing(tokens, open)?].to_vec(),
                );
            }
        }
        Some(())
    }
}
