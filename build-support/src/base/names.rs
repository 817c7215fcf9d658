//! Identifiers, as C and Rust both spell them.

pub(crate) fn is_identifier(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_digit())
        && !text.is_empty()
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// `text` as an ASCII identifier.
pub(crate) fn identifier(text: &str) -> String {
    let mut name = String::new();
    for c in text.chars() {
        match c {
            _ if c.is_ascii_alphanumeric() => name.push(c),
            _ if c.is_ascii() => name.push('_'),
            _ => name += &format!("u{:x}", c as u32),
        }
    }
    if is_identifier(&name) {
        name
    } else {
        format!("_{name}")
    }
}
