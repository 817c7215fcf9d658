//! Compiler messages: saying each once, and keeping their line numbers right when only the layout has changed.

use std::collections::HashSet;

const ANCHOR: char = '\u{1}';

/// Which file and line each stretch of a unit's tokens came from.
#[derive(Default)]
pub(crate) struct Lines {
    files: Vec<String>,
    /// An offset in the tokens, an index in `files`, and a line.
    starts: Vec<(usize, usize, u32)>,
}

/// Splits `file(12): …` or `file:12:…` into the file, the line, and what follows the number.
fn location(text: &str) -> Option<(&str, u32, &str)> {
    text.match_indices(['(', ':']).find_map(|(at, _)| {
        let rest = text[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit());
        let line = text[at + 1..text.len() - rest.len()].parse().ok()?;
        (rest.starts_with("):") || rest.starts_with(':')).then(|| (&text[..at], line, rest))
    })
}

impl Lines {
    pub fn start(&mut self, offset: usize, file: &str, line: u32) {
        if self.files.last().is_none_or(|last| last != file) {
            self.files.push(file.into());
        }
        self.starts.push((offset, self.files.len() - 1, line));
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// Replaces each message's file and line with its offset in the tokens.
    pub fn anchor(&self, messages: &str) -> String {
        let anchor = |text: &str| {
            let (file, line, rest) = location(text)?;
            let (offset, ..) = self
                .starts
                .iter()
                .find(|start| start.2 == line && self.files[start.1] == file)?;
            Some(format!("{ANCHOR}{offset}{ANCHOR}{rest}"))
        };
        messages
            .lines()
            .map(|text| anchor(text).unwrap_or_else(|| text.into()) + "\n")
            .collect()
    }

    /// The reverse of `anchor`, for any layout of the same tokens.
    pub fn locate(&self, messages: &str) -> String {
        let locate = |text: &str| {
            let (offset, rest) = text.strip_prefix(ANCHOR)?.split_once(ANCHOR)?;
            let offset: usize = offset.parse().ok()?;
            let (_, file, line) = self.starts[self
                .starts
                .partition_point(|start| start.0 <= offset)
                .checked_sub(1)?];
            Some(format!(
                "{}{}{line}{rest}",
                self.files[file],
                if rest.starts_with(')') { '(' } else { ':' }
            ))
        };
        messages
            .lines()
            .map(|text| locate(text).unwrap_or_else(|| text.into()) + "\n")
            .collect()
    }
}

/// The messages in a compiler's output, each with the lines that lead up to it and those that illustrate it.
pub(crate) fn split(output: &str) -> Vec<String> {
    let (mut messages, mut leading) = (Vec::<String>::new(), false);
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        match messages.last_mut() {
            Some(last) if leading || line.starts_with(' ') => last.extend(["\n", line]),
            _ => messages.push(line.into()),
        }
        leading = line.starts_with("In file included from")
            || line.trim_start().starts_with("from ") && leading;
    }
    messages
}

/// The distinct messages of `outputs`, in order.
pub(crate) fn distinct<'a>(outputs: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    // A header's message is the same whichever file included it.
    let core = |message: &str| {
        let chain = |line: &&str| {
            line.starts_with("In file included from") || line.trim_start().starts_with("from ")
        };
        message.lines().skip_while(chain).collect::<String>()
    };
    let mut seen = HashSet::new();
    outputs
        .into_iter()
        .flat_map(split)
        .filter(|message| seen.insert(core(message)))
        .collect()
}
