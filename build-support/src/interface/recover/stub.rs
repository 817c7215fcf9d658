//! Reads the stub file, which registers each kernel with the CUDA runtime:
//!
//! ```text
//! __cudaRegisterEntry(handle, ((void (*)(TYPES))NAME), SYMBOL, …);
//! __cudaRegisterVariable(handle, __shadow_var(SYMBOL,NAME), 0, SIZE, …);
//! ```

use crate::interface::lexer::{Tokens, closing, find, is_word, tokenize};
use crate::interface::names;
use std::collections::HashMap;

/// A kernel as C++ knows it.
pub(super) struct Registration<'a> {
    /// Its name, with namespaces and template arguments, as one identifier.
    pub name: String,
    /// The same, as C++ spells it.
    pub spelling: Tokens<'a>,
    /// Its parameters' types, separated by commas.
    pub types: Tokens<'a>,
}

/// Each kernel's registration, by its symbol.
pub(super) fn registrations(stub_file: &str) -> HashMap<&str, Registration<'_>> {
    let calls = stub_file.split("__cudaRegisterEntry(").skip(1);
    calls.filter_map(registration).collect()
}

fn registration(arguments: &str) -> Option<(&str, Registration<'_>)> {
    let tokens = tokenize(arguments.split(';').next()?);
    let open = find(&tokens, "(")?;
    let end = closing(&tokens, open)?;
    let function = &tokens[open + 1..end];
    let (cast, name) = function.split_at(closing(function, 0)? + 1);
    let ["(", "void", "(", "*", ")", "(", types @ .., ")", ")"] = cast else {
        return None;
    };
    let registration = Registration {
        name: names::from_source(&source_text(name)),
        spelling: name.to_vec(),
        types: types.to_vec(),
    };
    Some((tokens.get(end + 2)?, registration))
}

/// A global as C++ knows it.
pub(super) struct Variable<'a> {
    pub symbol: &'a str,
    /// Its name, with namespaces.
    pub name: &'a str,
    pub size: usize,
}

pub(super) fn variables(stub_file: &str) -> impl Iterator<Item = Variable<'_>> {
    stub_file.split("__shadow_var(").skip(1).filter_map(|call| {
        let (names, rest) = call.split_once(')')?;
        let (symbol, name) = names.split_once(',')?;
        let size = rest
            .split(',')
            .nth(2)?
            .trim()
            .trim_end_matches(['U', 'L'])
            .parse()
            .ok()?;
        Some(Variable {
            symbol,
            name: name.trim().trim_start_matches("::"),
            size,
        })
    })
}

/// The tokens as a person would write them, without what the front end adds.
pub(super) fn readable(tokens: &[&str]) -> String {
    let mut text = String::new();
    for token in tokens
        .iter()
        .filter(|token| !matches!(**token, "struct" | "union" | "enum"))
    {
        let last = text.chars().last().unwrap_or(' ');
        let is_in_name = text
            .trim_end_matches(':')
            .ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '>');
        match *token {
            ":" if !is_in_name || text.ends_with("const") => {}
            "," => text += ", ",
            word if is_word(word) && (last.is_alphanumeric() || "_*>".contains(last)) => {
                text += &format!(" {word}")
            }
            other => text += other,
        }
    }
    text
}

/// The tokens as text, with a space after each word that doesn't end a cast.
pub(super) fn source_text(tokens: &[&str]) -> String {
    let mut text = String::new();
    for token in tokens {
        text += token;
        if is_word(token) {
            text.push(' ');
        }
    }
    text.replace(" )", ")")
}
