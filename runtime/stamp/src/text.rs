//! Small text helpers for formats and messages.

use std::fmt::{self, Display, Write};

/// Text or bytes that are not what they should be. The message says what is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(String);

impl ParseError {
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}

/// The items, separated by commas.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, ", ")
}

/// The items, separated by `separator`.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// `1 file`, or `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `text` as a TOML basic string.
pub fn quote(text: &str) -> String {
    if !text
        .bytes()
        .any(|byte| matches!(byte, b'"' | b'\\' | 0..0x20 | 0x7f))
    {
        return format!("\"{text}\"");
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            c if c.is_ascii_control() => drop(write!(quoted, "\\u{:04x}", c as u32)),
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The candidate with the fewest edits from `word`, ignoring case.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: Vec<u8> = word.bytes().take(256).collect();
    candidates.into_iter().min_by_key(|candidate| {
        let mut row: Vec<usize> = (0..=word.len()).collect();
        for theirs in candidate.bytes().take(256) {
            let mut diagonal = row[0];
            row[0] += 1;
            for (at, ours) in word.iter().enumerate() {
                let replace = diagonal + usize::from(!ours.eq_ignore_ascii_case(&theirs));
                diagonal = row[at + 1];
                row[at + 1] = replace.min(diagonal + 1).min(row[at] + 1);
            }
        }
        row[word.len()]
    })
}

/// The line, counted from 1, that holds byte `offset` of `text`.
fn line_at(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

/// Parses a TOML document, with or without a byte order mark. An error names its line.
pub fn parse_toml(text: &str) -> Result<toml::de::DeTable<'_>, ParseError> {
    toml::de::DeTable::parse(text)
        .map(toml::Spanned::into_inner)
        .map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            ParseError(format!("line {line}: {}", error.message()))
        })
}

/// `text` with every control character but line breaks and tabs written as an escape, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if c.is_control() && c != '\n' && c != '\t' {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
