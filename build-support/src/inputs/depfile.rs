//! The list of files that a compiler writes for make, as in `unit.o: a.cu my\ header.h`.

use std::collections::HashSet;

/// A header that the preprocessor opened, by the path that it found it under.
#[derive(Clone, Debug)]
pub(crate) struct Opened {
    pub path: String,
    pub is_system: bool,
}

impl Opened {
    /// Each path once, where it first comes.
    pub fn encode<'a>(all: impl Iterator<Item = &'a Self>) -> String {
        let mut seen = HashSet::new();
        let line = |opened: &Self| format!("{}{}\0", u8::from(opened.is_system), opened.path);
        all.filter(|opened| seen.insert(&opened.path))
            .map(line)
            .collect()
    }

    pub fn decode(bytes: &[u8]) -> Vec<Self> {
        let read = |line: &str| {
            let (kind, path) = line.split_at_checked(1)?;
            Some(Self {
                path: path.into(),
                is_system: kind == "1",
            })
        };
        String::from_utf8_lossy(bytes)
            .split('\0')
            .filter_map(read)
            .collect()
    }
}

/// A rule as nvcc writes it. With `has_empty_rules`, each header is also a target.
pub(crate) fn write(target: &str, source: &str, headers: &[&str], has_empty_rules: bool) -> String {
    let escape = |path: &str| path.replace(' ', "\\ ");
    let mut text = format!("{target} : {}", escape(source));
    for header in headers {
        text += &format!(" \\\n    {}", escape(header));
    }
    text += "\n";
    for header in headers.iter().filter(|_| has_empty_rules) {
        text += &format!("\n{}:\n", escape(header));
    }
    text
}

/// The files after the first rule's colon, with `/` as their separator.
pub(crate) fn parse(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let rule = text.lines().next().unwrap_or_default();
    // The colon of a Windows drive has no space after it.
    let (_target, list) = rule.split_once(": ").unwrap_or_default();
    let mut files = vec![String::new()];
    let mut chars = list.chars().peekable();
    while let Some(c) = chars.next() {
        let literal = match (c, chars.peek()) {
            ('\\', Some(' ' | '#')) | ('$', Some('$')) => chars.next(),
            ('\\', _) => Some('/'),
            (' ' | '\t', _) => None,
            _ => Some(c),
        };
        match (literal, files.last_mut()) {
            (Some(c), Some(file)) => file.push(c),
            _ => files.push(String::new()),
        }
    }
    files.retain(|file| !file.is_empty());
    files
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn gccs_and_nvccs_lists_are_read() {
        let gcc = "unit.o: host/a.c /usr/include/stdc-predef.h \\\n my\\ \\#1$$.h\n\nother.h:\n";
        assert_eq!(
            parse(gcc),
            ["host/a.c", "/usr/include/stdc-predef.h", "my #1$.h"]
        );
        let windows = "C:/work/unit.obj : host/a.cu \\\r\n    C:/Program\\ Files/CUDA/cuda.h \\\r\n    c:\\app\\config.h\r\n";
        assert_eq!(
            parse(windows),
            [
                "host/a.cu",
                "C:/Program Files/CUDA/cuda.h",
                "c:/app/config.h"
            ]
        );
        assert_eq!(parse(""), [""; 0]);
    }
}
