//! Compiler messages: saying each once, and keeping their line numbers right when only the layout has changed.

use super::text::{Paths, Scanned};
use crate::base::roots::Roots;
use crate::config::cargo::starting_dir;
use std::collections::HashSet;
use std::path::Path;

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

    /// The offset of the token that is `within` bytes of tokens into a line.
    fn offset_of(&self, file: &str, line: u32, within: usize) -> Option<usize> {
        let is_it = |start: &Start| start.line == line && self.files[start.file as usize] == file;
        let index = self.starts.iter().position(is_it)?;
        let start = self.starts[index].offset;
        let last = self
            .starts
            .get(index + 1)
            .map_or(usize::MAX, |next| next.offset.saturating_sub(1));
        Some((start + within).min(last).max(start))
    }

    fn start_before(&self, offset: usize) -> Option<&Start> {
        let after = self.starts.partition_point(|start| start.offset <= offset);
        self.starts.get(after.checked_sub(1)?)
    }
}

/// `change` gets each line, and those that follow it.
fn map_lines(messages: &str, change: impl Fn(&str, &[&str]) -> Option<String>) -> String {
    let lines = Vec::from_iter(messages.lines());
    let changed =
        |at: usize| change(lines[at], &lines[at + 1..]).unwrap_or_else(|| lines[at].into()) + "\n";
    (0..lines.len()).map(changed).collect()
}

/// A compiler quotes the line after its message, and marks a place in it. This is how far into the line's tokens that is.
fn tokens_before_caret(following: &[&str]) -> Option<usize> {
    let (quoted, marks) = (following.first()?, following.get(1)?);
    // gcc has a margin with the line's number.
    let margin = marks.find('|').map_or(0, |at| at + 1);
    let mut scanned = Scanned::default();
    scanned.add(
        quoted.as_bytes().get(margin..=marks.find('^')?)?,
        &Roots::new("/".into()),
        Paths::Kept,
    );
    scanned
        .tokens
        .iter()
        .rposition(|byte| !b"\n\0".contains(byte))
}

/// `messages`, whose relative paths start at `project`, with paths that open from where the user started the build.
pub(crate) fn from_starting_dir(messages: &str, project: &Path) -> String {
    let project = project.join(".").canonicalize().unwrap_or_default();
    let start = starting_dir().canonicalize().unwrap_or_default();
    let prefix = project.strip_prefix(start).unwrap_or(&project);
    let changed = map_lines(messages, |message, _| {
        let place = message
            .trim_start()
            .trim_start_matches("In file included ")
            .trim_start_matches("from ");
        let Location { file, .. } = Location::parse(place)?;
        let lead = &message[..message.len() - place.len()];
        project.join(file).is_file().then(|| {
            format!(
                "{lead}{}{}",
                prefix.join(file).display(),
                &place[file.len()..]
            )
        })
    });
    changed.trim_end().into()
}

/// Replaces each message's file and line with a place in the tokens of one of `texts`. A cached
/// result serves every layout of the same tokens, so it keeps its messages in this form.
pub(crate) fn anchor(messages: &str, texts: &[&Lines]) -> String {
    map_lines(messages, |message, following| {
        let Location { file, line, rest } = Location::parse(message)?;
        let within = tokens_before_caret(following).unwrap_or(0);
        let mut offsets = texts
            .iter()
            .map(|text| text.offset_of(file, line, within))
            .enumerate();
        let (index, offset) = offsets.find_map(|(index, offset)| Some((index, offset?)))?;
        Some(format!("{ANCHOR}{index} {offset}{ANCHOR}{rest}"))
    })
}

/// The reverse of `anchor`, for today's layout of the same tokens.
pub(crate) fn locate(messages: &str, texts: &[&Lines]) -> String {
    map_lines(messages, |message, _| {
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
