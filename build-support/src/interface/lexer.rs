//! The tokens of preprocessed C++.

use crate::inputs::tokens::{is_word, literal_end};

/// Words, literals, `::`, `->`, `...`, `#pragma pack` lines, and each other character by itself. The other lines that
/// start with `#` are left out.
pub(super) fn tokens(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let mut tokens = Vec::new();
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
                if !text[start..at].starts_with("#pragma pack") {
                    continue;
                }
            }
            b'"' | b'\'' => at = literal_end(bytes, start),
            b':' if bytes.get(at) == Some(&b':') => at += 1,
            b'-' if bytes.get(at) == Some(&b'>') => at += 1,
            b'.' if bytes[at..].starts_with(b"..") => at += 2,
            // A number may have `'` between its digits.
            b'0'..=b'9' => {
                while at < bytes.len() && (is_word(bytes[at]) || matches!(bytes[at], b'\'' | b'.'))
                {
                    at += 1;
                }
            }
            byte if is_word(byte) => {
                while at < bytes.len() && is_word(bytes[at]) {
                    at += 1;
                }
            }
            _ => {}
        }
        tokens.extend(text.get(start..at));
    }
    tokens
}

pub(super) fn is_identifier(token: &str) -> bool {
    token
        .as_bytes()
        .first()
        .is_some_and(|first| is_word(*first) && !first.is_ascii_digit())
}

/// `tokens`, which come from one text, with a space wherever that has anything between two of them.
pub(super) fn spell(tokens: &[&str]) -> String {
    let mut text = String::new();
    let mut end = None;
    for token in tokens {
        let range = token.as_bytes().as_ptr_range();
        if end.is_some_and(|end| end != range.start) {
            text.push(' ');
        }
        if token.starts_with('#') {
            text += &format!("\n{token}\n");
        } else {
            text += token;
        }
        end = Some(range.end);
    }
    text
}
