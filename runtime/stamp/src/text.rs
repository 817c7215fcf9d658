//! Small text helpers for formats and messages.

use std::fmt::{self, Display};
use toml_writer::{ToTomlValue, TomlStringBuilder};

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
        f.write_str(&printable(&self.0))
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

/// `text` as a TOML basic string, which is always one line.
pub fn quote(text: &str) -> String {
    TomlStringBuilder::new(text).as_basic().to_toml_value()
}

/// The candidate with the fewest edits from `word`, ignoring case.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .min_by_key(|candidate| edit_distance(word, candidate))
}

/// The Levenshtein distance of the words' first bytes. Its cost is the product of their lengths, hence the cut.
fn edit_distance(word: &str, other: &str) -> usize {
    const COMPARED: usize = 256;
    let word = &word.as_bytes()[..word.len().min(COMPARED)];
    let mut row: Vec<usize> = (0..=word.len()).collect();
    for theirs in other.bytes().take(COMPARED) {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, ours) in word.iter().enumerate() {
            let replace = diagonal + usize::from(!ours.eq_ignore_ascii_case(&theirs));
            diagonal = row[at + 1];
            row[at + 1] = replace.min(diagonal + 1).min(row[at] + 1);
        }
    }
    row[word.len()]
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
        .map_err(|error| toml_error(text, &error))
}

/// An error in the TOML document `text`, on one line that says where it is.
pub fn toml_error(text: &str, error: &toml::de::Error) -> ParseError {
    let line = line_at(text, error.span().map_or(0, |span| span.start));
    ParseError(format!("line {line}: {}", error.message()))
}

/// `text` with every control character but line breaks and tabs written as an escape, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            '\0'..='\x1f' => shown.extend(c.escape_default()),
            // JSON text may hold these raw, so they get JSON's own escape and it stays valid.
            '\x7f'..='\u{9f}' => shown += &format!("\\u{:04x}", u32::from(c)),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_text_has_no_control_character_but_line_breaks_and_tabs() {
        assert_eq!(
            printable("é\x1b[2J\r\u{9b}\x7f\t\r\n"),
            "é\\u{1b}[2J\\r\\u009b\\u007f\t\n"
        );
    }

    #[test]
    fn quoted_text_is_one_basic_string_that_reads_back() {
        for (text, quoted) in [
            ("", r#""""#),
            ("flag: -DX='é'", r#""flag: -DX='é'""#),
            (r#"a "b" c:\d"#, r#""a \"b\" c:\\d""#),
            ("two\nlines\x1b", r#""two\nlines\u001B""#),
        ] {
            assert_eq!(quote(text), quoted);
            let document = format!("key = {quoted}");
            let table = parse_toml(&document).unwrap();
            assert_eq!(crate::manifest::string(&table, "key"), Ok(text));
        }
    }
}
