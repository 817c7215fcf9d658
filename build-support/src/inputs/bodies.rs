//! Finds the kernels that a preprocessed text defines.
//!
//! It needs no grammar: `__global__` has become an attribute, and the next brace outside parentheses opens the body.

use super::tokens::{find, is_word, line_end, literal_end};
use std::ops::Range;

/// What `__global__` expands to.
const ATTRIBUTE: [&[u8]; 6] = [b"__attribute__", b"(", b"(", b"global", b")", b")"];
/// Words whose parentheses are not a function's parameters.
const NOT_NAMES: [&[u8]; 8] = [
    b"__attribute__",
    b"__declspec",
    b"alignas",
    b"decltype",
    b"noexcept",
    b"throw",
    b"requires",
    b"asm",
];

/// One definition. A template counts once.
#[derive(Debug, PartialEq)]
pub(crate) struct KernelBody {
    /// Without namespaces and template arguments.
    pub name: String,
    /// What stands between its braces.
    pub inside: Range<usize>,
}

/// The tokens from a place on, as ranges. Line markers and pragmas are passed over.
struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let text = self.text;
        loop {
            let (start, byte) = (self.at, *text.get(self.at)?);
            self.at += 1;
            if byte == b'#' && (start == 0 || text[start - 1] == b'\n') {
                self.at = line_end(text, start);
                continue;
            } else if byte == b'"' || byte == b'\'' {
                self.at = literal_end(text, start);
            } else if is_word(byte) {
                // A quote inside a number separates digits.
                while self.at < text.len()
                    && (is_word(text[self.at]) || byte.is_ascii_digit() && text[self.at] == b'\'')
                {
                    self.at += 1;
                }
            } else if byte.is_ascii_whitespace() {
                continue;
            }
            return Some(start..self.at);
        }
    }
}

impl<'a> Tokens<'a> {
    /// Goes past the `close` that belongs to an `open` which has been read, and gives its place.
    fn close(&mut self, open: u8, close: u8) -> Option<usize> {
        let text = self.text;
        let mut depth = 1;
        let closing = self.find(|token| {
            depth += i32::from(text[token.start] == open) - i32::from(text[token.start] == close);
            depth == 0
        });
        closing.map(|token| token.start)
    }

    /// Reads the rest of a declaration that has the attribute. `None` unless it defines a function whose name is clear.
    fn definition(&mut self) -> Option<KernelBody> {
        let text = self.text;
        // The tokens so far, without what stands in parentheses.
        let mut head: Vec<&[u8]> = Vec::new();
        let mut name = None;
        loop {
            let token = self.next()?;
            match &text[token.clone()] {
                b";" | b"}" | b"=" if is_outside_arguments(&head) => return None,
                b"(" => {
                    self.close(b'(', b')')?;
                    name = name_before_parentheses(&head).or(name);
                    head.push(b")");
                }
                b"{" if is_outside_arguments(&head) => {
                    let inside = token.end..self.close(b'{', b'}')?;
                    return Some(KernelBody {
                        name: String::from_utf8_lossy(name?).into(),
                        inside,
                    });
                }
                b";" => return None,
                other => head.push(other),
            }
        }
    }
}

/// Whether every `<` of a template's arguments has been closed.
fn is_outside_arguments(head: &[&[u8]]) -> bool {
    let count = |bracket: &[u8]| head.iter().filter(|token| **token == bracket).count();
    count(b"<") <= count(b">")
}

/// The `k` of `void k` or of `void k<float>`.
fn name_before_parentheses<'a>(head: &[&'a [u8]]) -> Option<&'a [u8]> {
    let mut depth = 0;
    let last = head.iter().rev().find(|token| {
        let was_inside = depth > 0;
        depth += i32::from(**token == b">") - i32::from(**token == b"<");
        depth == 0 && !was_inside
    })?;
    (is_word(last[0]) && !NOT_NAMES.contains(last)).then_some(last)
}

pub(crate) fn kernel_bodies(text: &[u8]) -> Vec<KernelBody> {
    let mut bodies = Vec::new();
    let mut tokens = Tokens { text, at: 0 };
    // How much of the attribute has just been read.
    let mut matched = 0;
    while tokens.at < text.len() {
        // Most lines have neither the attribute nor the start of a raw string, which could hide one.
        let end = line_end(text, tokens.at);
        let line = &text[tokens.at..end];
        if line.starts_with(b"#") || find(line, b"global").is_none() && find(line, b"\"").is_none()
        {
            tokens.at = end + 1;
            continue;
        }
        // Each turn ends at the end of a line, so that the next starts outside any token.
        while !text[tokens.at..line_end(text, tokens.at)]
            .trim_ascii_start()
            .is_empty()
        {
            let Some(token) = tokens.next() else { break };
            matched = if text[token] == *ATTRIBUTE[matched] {
                matched + 1
            } else {
                0
            };
            if matched == ATTRIBUTE.len() {
                matched = 0;
                bodies.extend(tokens.definition());
            }
        }
    }
    bodies
}

/// `text`, with what `replace` gives in place of some bodies. Every other line keeps its file and its number.
pub(crate) fn replace_bodies(text: &[u8], replace: impl Fn(&str) -> Option<String>) -> Vec<u8> {
    let mut changed = Vec::with_capacity(text.len());
    let mut copied = 0;
    for KernelBody { name, inside } in kernel_bodies(text) {
        let Some(code) = replace(&name) else { continue };
        changed.extend_from_slice(&text[copied..inside.start]);
        changed.extend_from_slice(code.as_bytes());
        for line in text[inside.clone()].split(|byte| *byte == b'\n').skip(1) {
            changed.push(b'\n');
            if super::markers::Marker::parse(line).is_some() {
                changed.extend_from_slice(line);
            }
        }
        copied = inside.end;
    }
    changed.extend_from_slice(&text[copied..]);
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn emptied(text: &str) -> String {
        let text = text.replace("GLOBAL", "__attribute__((global))");
        let changed = replace_bodies(text.as_bytes(), |name| Some(name.into()));
        String::from_utf8(changed)
            .unwrap()
            .replace("__attribute__((global))", "GLOBAL")
    }

    #[test]
    fn a_body_ends_at_its_own_brace() {
        for (head, body) in [
            (
                "GLOBAL void k(int n = int{1})",
                "if (n) { f('}', \"}\\\"\", 1'0); }",
            ),
            (
                "void GLOBAL __attribute__((launch_bounds(N))) k(A<(1 > 2)> a)",
                "R\"x(\"})x\";",
            ),
            (
                "template <> GLOBAL void ns::k<Int<1>{}, sizeof(int)>(int) noexcept(true)",
                "",
            ),
            ("GLOBAL enable_if_t<f(N)> k(T) __attribute__((used))", ""),
            ("GLOBAL auto k() -> decltype(void())", ""),
            ("GLOBAL\n# 3 \"{.cu\"\nvoid\nk()", ""),
        ] {
            assert_eq!(
                emptied(&format!("{head} {{{body}}} int f() {{ g(); }}")),
                format!("{head} {{k}} int f() {{ g(); }}")
            );
        }
    }

    #[test]
    fn declarations_and_strings_stay_and_so_do_lines() {
        let kept = "GLOBAL void k();\nint f() { g(); }\nauto s = R\"(\nGLOBAL void k() { x }\n)\";\n\"GLOBAL void k() { x }\"\nGLOBAL void k() { {";
        assert_eq!(emptied(kept), kept);
        assert_eq!(
            emptied(
                "GLOBAL void a() {\n#pragma unroll\nx;\n# 9 \"}\"\ny; } GLOBAL void b() { z; }"
            ),
            "GLOBAL void a() {a\n\n\n# 9 \"}\"\n} GLOBAL void b() {b}"
        );
    }
}
