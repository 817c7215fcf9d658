//! Compiler messages: saying each once, and keeping their line numbers right when only the layout has changed.

use std::collections::HashSet;

const ANCHOR: char = '\u{1}';

/// Which file and line each stretch of a text's tokens came from.
#[derive(Default)]
pub(crate) struct Lines {
    files: Vec<String>,
    starts: Vec<Start>,
}

/// The first token of a line.
struct Start {
    /// Its offset in the tokens.
    offset: usize,
    /// An index in `files`.
    file: u32,
    line: u32,
}

/// The start of a message: `file(12): …` from NVIDIA's tools, or `file:12:…` from gcc.
struct Location<'a> {
    file: &'a str,
    line: u32,
    /// What follows the number.
    rest: &'a str,
}

impl<'a> Location<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        text.match_indices(['(', ':']).find_map(|(at, _)| {
            let rest = text[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit());
            let line = text[at + 1..text.len() - rest.len()].parse().ok()?;
            let file = &text[..at];
            (rest.starts_with("):") || rest.starts_with(':')).then_some(Self { file, line, rest })
        })
    }
}

impl Lines {
    pub fn start(&mut self, offset: usize, file: &str, line: u32) {
        if self.files.last().is_none_or(|last| last != file) {
            self.files.push(file.into());
        }
        let file = self.files.len() as u32 - 1;
        self.starts.push(Start { offset, file, line });
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    fn offset_of(&self, file: &str, line: u32) -> Option<usize> {
        let is_it = |start: &&Start| start.line == line && self.files[start.file as usize] == file;
        Some(self.starts.iter().find(is_it)?.offset)
    }

    fn start_before(&self, offset: usize) -> Option<&Start> {
        let after = self.starts.partition_point(|start| start.offset <= offset);
        self.starts.get(after.checked_sub(1)?)
    }
}

fn map_lines(messages: &str, change: impl Fn(&str) -> Option<String>) -> String {
    messages
        .lines()
        .map(|line| change(line).unwrap_or_else(|| line.into()) + "\n")
        .collect()
}

/// Replaces each message's file and line with a place in the tokens of one of `texts`. A cached
/// result serves every layout of the same tokens, so it keeps its messages in this form.
pub(crate) fn anchor(messages: &str, texts: &[&Lines]) -> String {
    map_lines(messages, |message| {
        let Location { file, line, rest } = Location::parse(message)?;
        let mut offsets = texts
            .iter()
            .map(|text| text.offset_of(file, line))
            .enumerate();
        let (index, offset) = offsets.find_map(|(index, offset)| Some((index, offset?)))?;
        Some(format!("{ANCHOR}{index} {offset}{ANCHOR}{rest}"))
    })
}

/// The reverse of `anchor`, for today's layout of the same tokens.
pub(crate) fn locate(messages: &str, texts: &[&Lines]) -> String {
    map_lines(messages, |message| {
        let (place, rest) = message.strip_prefix(ANCHOR)?.split_once(ANCHOR)?;
        let (index, offset) = place.split_once(' ')?;
        let text = texts.get(index.parse::<usize>().ok()?)?;
        let Start { file, line, .. } = text.start_before(offset.parse().ok()?)?;
        let opener = if rest.starts_with(')') { '(' } else { ':' };
        Some(format!(
            "{}{opener}{line}{rest}",
            text.files[*file as usize]
        ))
    })
}

/// The messages in a compiler's output, each with the lines that lead up to it and those that illustrate it.
fn split(output: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    let mut leading = false;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(starts: &[(usize, u32)]) -> Lines {
        let mut lines = Lines::default();
        for &(offset, line) in starts {
            lines.start(offset, "a.cu", line);
        }
        lines
    }

    #[test]
    fn a_message_follows_its_tokens_to_their_new_line() {
        let messages = "a.cu(2): warning: one\na.cu:7:3: warning: two\nb.h(2): other\n";
        let anchored = anchor(messages, &[&lines(&[(0, 1), (9, 2)]), &lines(&[(4, 7)])]);
        let located = locate(&anchored, &[&lines(&[(0, 1), (9, 5)]), &lines(&[(4, 8)])]);
        assert_eq!(
            located,
            "a.cu(5): warning: one\na.cu:8:3: warning: two\nb.h(2): other\n"
        );
    }
}
