//! Reads the stub file, which registers each kernel with the CUDA runtime:
//!
//! ```text
//! __cudaRegisterEntry(handle, ((void (*)(TYPES))NAME), SYMBOL, …);
//! ```

use super::tokens::{Tokens, closing, find, is_word, tokenize};
use crate::interface::names;
use std::collections::HashMap;

/// A kernel as C++ knows it.
pub(super) struct Registration<'a> {
    /// Its name, with namespaces and template arguments, as one identifier.
    pub name: String,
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
        types: types.to_vec(),
    };
    Some((tokens.get(end + 2)?, registration))
}

/// The tokens as text, with a space after each word that doesn't end a cast.
fn source_text(tokens: &[&str]) -> String {
    let mut text = String::new();
    for token in tokens {
        text += token;
        if is_word(token) {
            text.push(' ');
        }
    }
    text.replace(" )", ")")
}
