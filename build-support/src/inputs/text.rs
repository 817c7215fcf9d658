//! One pass over the output of `-E -dI`: line markers, the `#include` lines that were obeyed, and the tokens.

use super::diagnostics::Lines;
use crate::base::roots::{Roots, TOOLKIT};
use std::collections::BTreeSet;

/// An `#include` that the preprocessor obeyed, whether or not a guard then skipped the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Include {
    Directive {
        /// The file that holds it.
        from: String,
        name: String,
        quoted: bool,
        /// Whether it is an `#include_next`.
        next: bool,
        /// The file that it opened.
        entered: Option<String>,
    },
    /// A file that the command line brought in.
    Forced(String),
}

#[derive(Default)]
pub(crate) struct Scanned {
    /// The text for the compiler: without the `#include` lines, and with names for paths unless they must stay.
    pub text: Vec<u8>,
    /// The tokens, without line markers and layout.
    pub tokens: Vec<u8>,
    /// How many of those bytes come from the project's own files.
    pub own_size: u64,
    pub lines: Lines,
    pub includes: BTreeSet<Include>,
    /// Whether a builtin reads a source position.
    pub positional: bool,
    /// Whether assembly reads a file.
    pub embeds: bool,
    /// Whether the project's own code names a 128-bit integer.
    pub wide: bool,
    /// Why the files alone don't determine this text.
    pub doubt: Option<String>,
}

struct Marker {
    line: u32,
    path: String,
    flags: Vec<u8>,
}

fn is_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

/// Reads `# 12 "path" 1 3`, or MSVC's `#line 12 "path"`.
fn marker(line: &[u8]) -> Option<Marker> {
    let rest = line.strip_prefix(b"# ").or(line.strip_prefix(b"#line "))?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
    let (mut rest, mut path) = (rest[digits..].strip_prefix(b" \"")?, Vec::new());
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'"', flags @ ..] => {
                let flags = flags.iter().copied().filter(u8::is_ascii_digit).collect();
                return Some(Marker {
                    line: number,
                    path: String::from_utf8_lossy(&path).into_owned(),
                    flags,
                });
            }
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        path.push(byte);
    }
}

/// Reads `#include <name>` and its kin, as the name, whether it is quoted, and whether it is `#include_next`.
fn directive(line: &[u8]) -> Option<(String, bool, bool)> {
    let line = String::from_utf8_lossy(line);
    let (keyword, rest) = line
        .split_once(' ')
        .filter(|(keyword, _)| matches!(*keyword, "#include" | "#include_next" | "#import"))?;
    let quoted = rest.starts_with('"');
    let (name, _) = rest.get(1..)?.split_once(if quoted { '"' } else { '>' })?;
    Some((name.into(), quoted, keyword == "#include_next"))
}

/// Whether a string holds what `__TIME__`, `__DATE__` or `__TIMESTAMP__` expands to, however the macro was spelt.
fn shows_time(string: &[u8]) -> bool {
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
fn needs_space(left: u8, right: u8) -> bool {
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

/// Where the scan of one output is.
struct Cursor {
    /// The files that are open, by their true paths. `#line` changes only what `shown` says.
    stack: Vec<String>,
    shown: String,
    line: u32,
    system: bool,
    pending: Option<Include>,
}

impl Scanned {
    /// Adds the output of one preprocessing pass. With `keep_paths`, line markers keep the paths that they have.
    pub fn add(&mut self, output: &[u8], roots: &Roots, keep_paths: bool) {
        let mut cursor = Cursor {
            stack: Vec::new(),
            shown: String::new(),
            line: 1,
            system: false,
            pending: None,
        };
        let mut at = 0;
        self.text.reserve(output.len());
        while at < output.len() {
            let end = match output[at] {
                b'\n' => at,
                b'#' => {
                    let end = output[at..]
                        .iter()
                        .position(|byte| *byte == b'\n')
                        .map_or(output.len(), |length| at + length);
                    self.hash_line(&output[at..end], &mut cursor, roots, keep_paths);
                    end
                }
                _ => {
                    let end = self.code_line(output, at, &mut cursor);
                    self.text.extend_from_slice(&output[at..end]);
                    end
                }
            };
            self.text.push(b'\n');
            cursor.line = cursor.line.wrapping_add(1);
            at = end + 1;
        }
        self.includes.extend(cursor.pending);
        self.tokens.extend_from_slice(b"\n\0\n");
    }

    fn hash_line(&mut self, line: &[u8], cursor: &mut Cursor, roots: &Roots, keep_paths: bool) {
        if let Some(marker) = marker(line) {
            let name = roots.name(&marker.path);
            if keep_paths || name == marker.path {
                self.text.extend_from_slice(line);
            } else {
                let escaped = name
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n");
                self.text
                    .extend_from_slice(format!("# {} \"{escaped}\"", marker.line).as_bytes());
                self.text
                    .extend(marker.flags.iter().flat_map(|flag| [b' ', *flag]));
            }
            self.follow(&marker, cursor);
            cursor.system = marker.flags.contains(&b'3') || name.starts_with(TOOLKIT);
            (cursor.shown, cursor.line) = (name, marker.line.wrapping_sub(1));
        } else if let Some((name, quoted, next)) = directive(line) {
            let from = cursor.stack.last().cloned().unwrap_or_default();
            self.includes
                .extend(cursor.pending.replace(Include::Directive {
                    from,
                    name,
                    quoted,
                    next,
                    entered: None,
                }));
        } else {
            // A pragma, whose line is part of its meaning.
            self.embeds |= line.starts_with(b"#embed") || find(line, b"pch_preprocess").is_some();
            self.lines
                .start(self.tokens.len(), &cursor.shown, cursor.line);
            self.tokens.extend([b"\n", line, b"\n"].concat());
            self.text.extend_from_slice(line);
        }
    }

    /// Keeps the stack of open files.
    fn follow(&mut self, marker: &Marker, cursor: &mut Cursor) {
        let virtual_file = |path: &str| path.starts_with('<') && path.ends_with('>');
        let forged = || {
            Some(format!(
                "a line marker for `{}` is part of the source",
                marker.path
            ))
        };
        match marker.flags.first() {
            Some(b'1') => {
                match cursor.pending.take() {
                    _ if virtual_file(&marker.path) => {}
                    _ if virtual_file(&cursor.shown) => {
                        self.includes.insert(Include::Forced(marker.path.clone()));
                    }
                    Some(Include::Directive {
                        from,
                        name,
                        quoted,
                        next,
                        ..
                    }) => {
                        self.includes.insert(Include::Directive {
                            from,
                            name,
                            quoted,
                            next,
                            entered: Some(marker.path.clone()),
                        });
                    }
                    _ => self.doubt = forged(),
                }
                cursor.stack.push(marker.path.clone());
            }
            Some(b'2') if cursor.stack.len() > 1 => {
                self.includes.extend(cursor.pending.take());
                cursor.stack.pop();
            }
            Some(b'2') => self.doubt = forged(),
            _ if cursor.stack.is_empty() => cursor.stack.push(marker.path.clone()),
            _ => {}
        }
    }

    /// Takes the tokens of the line at `start`, and returns its end. A raw string may carry it over several lines.
    fn code_line(&mut self, output: &[u8], start: usize, cursor: &mut Cursor) -> usize {
        let (mut at, mut gap, mut first) = (start, true, true);
        while at < output.len() && output[at] != b'\n' {
            let (byte, from) = (output[at], at);
            at += 1;
            if matches!(byte, b' ' | b'\t' | b'\r' | 0x0b | 0x0c) {
                gap = true;
                continue;
            }
            if is_word(byte) {
                // A quote inside a number separates digits.
                while at < output.len()
                    && (is_word(output[at]) || byte.is_ascii_digit() && output[at] == b'\'')
                {
                    at += 1;
                }
                if byte == b'_' {
                    let word = &output[from..at];
                    self.positional |= matches!(
                        word,
                        b"__builtin_LINE"
                            | b"__builtin_COLUMN"
                            | b"__builtin_FILE"
                            | b"__builtin_source_location"
                    );
                    self.wide |= !cursor.system
                        && matches!(word, b"__int128" | b"__int128_t" | b"__uint128_t");
                }
            } else if byte == b'"' || byte == b'\'' {
                at = literal_end(output, from);
                let literal = &output[from..at];
                self.embeds |=
                    find(literal, b".incbin").is_some() || find(literal, b".include ").is_some();
                if shows_time(literal) {
                    self.doubt = Some("it may use the date or the time".into());
                }
            }
            if gap
                && self
                    .tokens
                    .last()
                    .is_some_and(|last| needs_space(*last, byte))
            {
                self.tokens.push(b' ');
            }
            if first {
                self.includes.extend(cursor.pending.take());
                self.lines
                    .start(self.tokens.len(), &cursor.shown, cursor.line);
            }
            if byte == b'"' {
                cursor.line = cursor.line.wrapping_add(
                    output[from..at]
                        .iter()
                        .filter(|byte| **byte == b'\n')
                        .count() as u32,
                );
            }
            self.tokens.extend_from_slice(&output[from..at]);
            self.own_size += if cursor.system { 0 } else { (at - from) as u64 };
            (gap, first) = (false, false);
        }
        at
    }
}

/// The end of the string or character literal whose opening quote is at `start`.
pub(super) fn literal_end(text: &[u8], start: usize) -> usize {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(text: impl AsRef<[u8]>) -> Scanned {
        let mut scanned = Scanned::default();
        scanned.add(text.as_ref(), &Roots::new("/".into()), false);
        scanned
    }

    #[test]
    fn layout_is_dropped_and_meaning_is_kept() {
        let same = |a: &str, b: &str| scan(a).tokens == scan(b).tokens;
        assert!(same(
            "# 1 \"a\"\nint f(int a){return a*2;}",
            "# 9 \"b\"\n\nint  f( int a )\n{\n  return a * 2 ;\n}\n"
        ));
        let different = [
            ("a+ +b", "a++b"),
            ("\"a b\"", "\"a  b\""),
            ("\"\\\" a\"", "\"\\\"  a\""),
            ("L \"x\"", "L\"x\""),
            ("1e +5", "1e+5"),
            ("1'0;\"' a\"", "1'0;\"'  a\""),
            ("#pragma unroll\n4", "#pragma unroll 4\n"),
            ("R\"x(\n# 1 \"a\"\n)x\"", "R\"x(\n# 2 \"a\"\n)x\""),
        ];
        for (a, b) in different {
            assert!(!same(a, b), "{a} and {b}");
        }
    }

    #[test]
    fn only_real_markers_name_files() {
        let scanned = scan(
            "# 1 \"a.cu\"\n# 7 \"elsewhere/z\"\n#include \"h\"\n# 1 \"d\\303\\251/h\" 1\nR\"(\n#include <x>\n# 1 \"x\" 1\n)\"\n",
        );
        let real = Include::Directive {
            from: "a.cu".into(),
            name: "h".into(),
            quoted: true,
            next: false,
            entered: Some("dé/h".into()),
        };
        assert_eq!(
            (Vec::from_iter(scanned.includes), scanned.doubt),
            (vec![real], None)
        );
        assert!(
            scan("# 1 \"a.cu\"\nint a;\n# 1 \"forged.h\" 1\n")
                .doubt
                .is_some()
        );
    }

    #[test]
    fn mutated_output_never_panics_or_grows() {
        let sample = b"# 1 \"a\\\\.cu\"\n#include <b>\n# 4294967295 \"b\" 1 3\nu8R\"x(a\n)x\" '\\'' 1'0 \"12:00:00\"\n#pragma x\n# 2 \"a\" 2\n";
        let rng = &mut fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let mut bytes = sample.to_vec();
            for _ in 0..rng.usize(1..6) {
                let at = rng.usize(..bytes.len());
                bytes[at] = if rng.bool() {
                    rng.u8(..)
                } else {
                    sample[rng.usize(..sample.len())]
                };
            }
            bytes.truncate(rng.usize(..=bytes.len()));
            assert!(scan(&bytes).tokens.len() <= 2 * bytes.len() + 8);
        }
    }
}
