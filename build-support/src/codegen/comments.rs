//! The doc comments of kernels and launchers, for their methods.
//!
//! They are read from the files as they are, so an edit to one compiles nothing and changes no interface.

use crate::base::names::is_identifier;
use cukiln_stamp::files::read_text_limited;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// What may stand before a function's name, with parentheses of its own.
const ATTRIBUTES: [&str; 7] = [
    "__launch_bounds__",
    "__cluster_dims__",
    "__maxnreg__",
    "__attribute__",
    "__declspec",
    "decltype",
    "requires",
];

/// Each comment's lines of Markdown, by its function's bare name and its file.
#[derive(Default)]
pub(crate) struct Comments(HashMap<String, Vec<(PathBuf, Vec<String>)>>);

impl Comments {
    pub fn read(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut comments = Self::default();
        for file in files {
            for (name, lines) in in_source(&read_text_limited(&file, 16 << 20).unwrap_or_default())
            {
                comments
                    .0
                    .entry(name)
                    .or_default()
                    .push((file.clone(), lines));
            }
        }
        comments
    }

    /// The start of the docs for the function `name`, which is defined in one of `sources` or in a header. It is empty if
    /// namesakes leave any doubt.
    pub(super) fn docs(&self, name: &str, sources: &[PathBuf]) -> String {
        let all = || self.0.get(name).into_iter().flatten();
        let is_header = |file: &Path| {
            file.extension()
                .is_some_and(|ending| ending.to_string_lossy().contains('h'))
        };
        let mut found = Vec::from_iter(all().filter(|(file, _)| sources.contains(file)));
        if found.is_empty() {
            found.extend(all().filter(|(file, _)| is_header(file)));
        }
        match found.first() {
            Some((_, lines)) if found.iter().all(|(_, other)| other == lines) => lines
                .iter()
                .map(|line| format!("/// {line}\n"))
                .chain(["///\n".into()])
                .collect(),
            _ => String::new(),
        }
    }
}

/// Each `///` or `/** */` comment that starts a line before a function, with that function's name.
fn in_source(source: &str) -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    if !rest.contains("///") && !rest.contains("/**") {
        return found;
    }
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let block = rest
            .trim_start_matches([' ', '\t'])
            .strip_prefix("/**")
            .filter(|block| !block.starts_with(['*', '/']));
        if let Some((inside, after)) = block.and_then(|block| block.split_once("*/")) {
            lines = Vec::from_iter(
                inside
                    .trim()
                    .lines()
                    .map(|line| as_markdown(line.trim().trim_start_matches('*'))),
            );
            rest = after.trim_start();
            continue;
        }
        match line.trim().strip_prefix("///") {
            Some(text) if !text.starts_with('/') => lines.push(as_markdown(text)),
            _ if lines.is_empty() => {}
            _ => {
                let lines = std::mem::take(&mut lines);
                found.extend(
                    function_name(rest)
                        .filter(|_| !line.trim().is_empty())
                        .map(|name| (name.into(), lines)),
                );
            }
        }
        rest = after;
    }
    found
}

/// The name of the function whose declaration starts `code`.
fn function_name(code: &str) -> Option<&str> {
    let head = code.split([';', '{', '#']).next()?;
    let mut depth = 0usize;
    for (at, bracket) in head.match_indices(['(', ')']) {
        let before = head[..at].trim_end();
        let word = before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
            .next()?;
        // A macro such as `BOUNDS(128)` stands before the result's type, and the name after it.
        let is_name =
            depth == 0 && bracket == "(" && is_identifier(word) && !ATTRIBUTES.contains(&word);
        if is_name && word.contains(char::is_lowercase) {
            return Some(word);
        }
        depth = if bracket == "(" {
            depth + 1
        } else {
            depth.saturating_sub(1)
        };
    }
    None
}

/// One line of a user's, which must stay text: rustdoc would run a block of code as a test, and follow a link.
fn as_markdown(line: &str) -> String {
    let has_code_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let mut is_in_span = false;
    let mut text = String::new();
    for c in Vec::from_iter(line.split_whitespace()).join(" ").chars() {
        match c {
            '`' if has_code_spans => is_in_span = !is_in_span,
            '`' | '[' | ']' | '<' | '>' | '\\' | '~' | '*' | '#' if !is_in_span => text.push('\\'),
            // rustc refuses the characters that turn text around.
            _ if c.is_control()
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                continue;
            }
            _ => {}
        }
        text.push(c);
    }
    text.replace("://", "\\://")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_comment_belongs_to_the_function_right_after_it() {
        let source = "\u{feff}/// Adds `x[i]`.\r\n///   ```[a]\r\ntemplate <int N>\r\n__global__ void __launch_bounds__((N)) add(int* x) {}\n\
                      /// Of nothing.\n\nvoid loose();\n/// A type.\nstruct S { void member(); };\n\
                      /**\n * Two\n * lines.\n */ extern \"C\" BOUNDS(1) int run (int);\n//////\nvoid ruled();";
        let found = super::in_source(source);
        let found = Vec::from_iter(
            found
                .iter()
                .map(|(name, lines)| format!("{name}: {}", lines.join("|"))),
        );
        assert_eq!(found, [r"add: Adds `x[i]`.|\`\`\`\[a\]", "run: Two|lines."]);
    }
}
