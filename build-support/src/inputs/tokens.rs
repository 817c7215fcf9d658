//! Just enough of C++'s tokens to tell layout from meaning.

pub(crate) fn is_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

/// Cargo doesn't optimise a build script, but the C library's search is fast all the same.
#[cfg(unix)]
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    let start = haystack.as_ptr();
    // SAFETY: each pointer comes with its own length.
    let found = unsafe {
        libc::memmem(
            start.cast(),
            haystack.len(),
            needle.as_ptr().cast(),
            needle.len(),
        )
    };
    if found.is_null() {
        None
    } else {
        Some(found as usize - start as usize)
    }
}

#[cfg(not(unix))]
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

/// The place of the first line break from `start` on, or the text's end.
pub(super) fn line_end(text: &[u8], start: usize) -> usize {
    match find(&text[start..], b"\n") {
        Some(length) => start + length,
        None => text.len(),
    }
}

/// Whether a string holds what `__TIME__`, `__DATE__` or `__TIMESTAMP__` expands to, however the macro was spelt.
pub(super) fn shows_time(string: &[u8]) -> bool {
    let fits = |window: &[u8], shape: &[u8]| {
        window.iter().zip(shape).all(|(byte, wanted)| match wanted {
            b'9' => byte.is_ascii_digit(),
            b'_' => byte.is_ascii_digit() || *byte == b' ',
            b'A' => byte.is_ascii_uppercase(),
            b'a' => byte.is_ascii_lowercase(),
            _ => byte == wanted,
        })
    };
    [&b"99:99:99"[..], b"Aaa _9 9999"].iter().any(|shape| {
        string
            .windows(shape.len())
            .any(|window| fits(window, shape))
    })
}

/// Whether two tokens that end and start with these bytes could read differently without a space between them.
pub(super) fn needs_space(left: u8, right: u8) -> bool {
    let alone = |byte| matches!(byte, b'(' | b')' | b'{' | b'}' | b';' | b',' | b'\n');
    let operator = |byte| {
        matches!(
            byte,
            b'=' | b'*'
                | b'/'
                | b'<'
                | b'>'
                | b'&'
                | b'|'
                | b'!'
                | b'?'
                | b':'
                | b'%'
                | b'^'
                | b'~'
                | b'['
                | b']'
                | b'+'
                | b'-'
        )
    };
    let exponent = matches!(left, b'e' | b'E' | b'p' | b'P') && matches!(right, b'+' | b'-');
    !(alone(left)
        || alone(right)
        || operator(left) && is_word(right)
        || is_word(left) && operator(right) && !exponent)
}

/// The end of the string or character literal whose opening quote is at `start`.
pub(crate) fn literal_end(text: &[u8], start: usize) -> usize {
    let prefix = &text[start
        - text[..start]
            .iter()
            .rev()
            .take(4)
            .take_while(|byte| is_word(**byte))
            .count()..start];
    if text[start] == b'"'
        && matches!(prefix, b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
        && let Some(length) = text[start + 1..]
            .iter()
            .take(17)
            .position(|byte| *byte == b'(')
    {
        let closer = [b")", &text[start + 1..][..length], b"\""].concat();
        return find(&text[start..], &closer).map_or(text.len(), |at| start + at + closer.len());
    }
    let mut at = start + 1;
    while at < text.len() && text[at] != b'\n' {
        at += if text[at] == b'\\' { 2 } else { 1 };
        if at <= text.len() && text[at - 1] == text[start] && !is_escaped(text, start, at - 1) {
            break;
        }
    }
    at.min(text.len())
}

fn is_escaped(text: &[u8], start: usize, at: usize) -> bool {
    text[start..at]
        .iter()
        .rev()
        .take_while(|byte| **byte == b'\\')
        .count()
        % 2
        == 1
}
