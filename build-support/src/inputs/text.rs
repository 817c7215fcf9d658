//! One pass over the output of `-E -dI`: line markers, the `#include` lines that were obeyed, and the tokens.

use super::depfile::Opened;
use super::diagnostics::Lines;
use super::markers::{Directive, Marker};
use super::tokens::{find, is_word, line_end, literal_end, needs_space, shows_time};
use crate::base::roots::{Roots, TOOLKIT};
use cukiln_stamp::{Digest, Hasher};
use std::collections::BTreeSet;

/// A file that the preprocessor was told to include, whether or not a guard then skipped it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Include {
    Directive {
        directive: Directive,
        /// The file that holds it.
        from: String,
        /// The file that it opened.
        entered: Option<String>,
    },
    /// A file that the command line brought in.
    Forced(String),
}

/// What the paths in a text's line markers become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Paths {
    /// Names, so that the text is the same wherever the project and the toolkit are.
    Named,
    /// They stay, because a debugger or a profiler will open them.
    Kept,
}

/// What the preprocessor wrote for one source.
#[derive(Default)]
pub(crate) struct Scanned {
    /// Whether the project's own files are as safe from edits as the system's.
    is_never_edited: bool,
    /// The text for the compiler: without the `#include` lines, and with names for paths unless they must stay.
    pub text: Vec<u8>,
    /// The tokens, without line markers and layout.
    pub tokens: Vec<u8>,
    /// The offsets in `tokens` at which system headers start and end. A compiler is more lenient in those.
    system_bounds: Vec<usize>,
    /// How many of the tokens' bytes come from the project's own files.
    pub own_size: u64,
    pub lines: Lines,
    pub includes: BTreeSet<Include>,
    /// Every header, in the order of opening.
    pub opened: Vec<Opened>,
    /// Whether the project's own code has a namespace without a name.
    pub has_unnamed_namespace: bool,
    /// Whether a builtin reads a source position.
    pub positional: bool,
    /// Whether assembly reads a file.
    pub embeds: bool,
    /// Whether the project's own code names a 128-bit integer.
    pub wide: bool,
    /// Whether the project's own code has an `extern "C"` that is not a kernel's.
    pub names_c_linkage: bool,
    /// Why the files alone don't determine this text.
    pub incomplete: Option<String>,
}

/// Where the scan of one output is.
struct ScanPosition {
    /// The files that are open, by their true paths. `#line` changes only what `shown` says.
    stack: Vec<String>,
    shown: String,
    line: u32,
    /// Whether the file is the system's or the toolkit's.
    system: bool,
    /// The last `#include`, until it is known whether it opened a file.
    pending: Option<Include>,
}

fn is_compilers_own(path: &str) -> bool {
    matches!(path, "<built-in>" | "<command-line>" | "<command line>")
}

impl Scanned {
    pub fn new(is_never_edited: bool) -> Self {
        Self {
            is_never_edited,
            ..Self::default()
        }
    }

    /// Stands for all that a compiler makes of the text, apart from positions.
    pub fn token_digest(&self) -> Digest {
        let bounds: Vec<_> = self
            .system_bounds
            .iter()
            .flat_map(|offset| (*offset as u64).to_le_bytes())
            .collect();
        Hasher::new("tokens")
            .field(&self.tokens)
            .field(bounds)
            .finish()
    }

    /// Adds the output of one preprocessing pass.
    pub fn add(&mut self, output: &[u8], roots: &Roots, paths: Paths) {
        let mut cursor = ScanPosition {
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
                    let line = &output[at..line_end(output, at)];
                    self.hash_line(line, &mut cursor, roots, paths);
                    at + line.len()
                }
                _ => {
                    let mut end = line_end(output, at);
                    if !self.take_whole_line(&output[at..end], &mut cursor) {
                        end = self.code_line(output, at, &mut cursor);
                    }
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

    /// Takes a line that starts with `#`: a line marker, an `#include` or a pragma.
    fn hash_line(&mut self, line: &[u8], cursor: &mut ScanPosition, roots: &Roots, paths: Paths) {
        if let Some(marker) = Marker::parse(line) {
            let name = roots.name(&marker.path);
            if paths == Paths::Kept || name == marker.path {
                self.text.extend_from_slice(line);
            } else {
                self.text.extend(marker.with_path(&name));
            }
            self.follow(&marker, cursor);
            cursor.system = marker.is_system() || name.starts_with(TOOLKIT);
            cursor.shown = name;
            cursor.line = marker.line.wrapping_sub(1);
        } else if let Some(directive) = Directive::parse(line) {
            let from = cursor.stack.last().cloned().unwrap_or_default();
            let include = Include::Directive {
                directive,
                from,
                entered: None,
            };
            self.includes.extend(cursor.pending.replace(include));
        } else if line.starts_with(b"#__include_macros") {
            // This is how clang tells of `-imacros`. It is no directive that a compiler knows.
            self.incomplete = Some("it takes macros from a file on the command line".into());
        } else {
            // A pragma ends with its line, so the line breaks around it are part of its meaning.
            self.embeds |= line.starts_with(b"#embed") || find(line, b"pch_preprocess").is_some();
            self.lines
                .start(self.tokens.len(), &cursor.shown, cursor.line);
            self.tokens.extend([b"\n", line, b"\n"].concat());
            self.text.extend_from_slice(line);
        }
    }

    /// Keeps the stack of open files.
    fn follow(&mut self, marker: &Marker, cursor: &mut ScanPosition) {
        let is_explained = if marker.enters() {
            let is_explained = self.enter(&marker.path, cursor);
            cursor.stack.push(marker.path.clone());
            if !is_compilers_own(&marker.path) {
                self.opened.push(Opened {
                    path: marker.path.clone(),
                    is_system: marker.is_system(),
                });
            }
            is_explained
        } else if marker.returns() {
            self.includes.extend(cursor.pending.take());
            cursor.stack.len() > 1 && cursor.stack.pop().is_some()
        } else {
            // The first marker names the source. Others only move within a file.
            if cursor.stack.is_empty() {
                cursor.stack.push(marker.path.clone());
            }
            true
        };
        if !is_explained {
            self.incomplete = Some(format!(
                "a line marker for `{}` is part of the source",
                marker.path
            ));
        }
    }

    /// Records why the file at `path` was opened. False if nothing explains it.
    fn enter(&mut self, path: &str, cursor: &mut ScanPosition) -> bool {
        let include = match cursor.pending.take() {
            Some(Include::Directive {
                directive, from, ..
            }) => Include::Directive {
                directive,
                from,
                entered: Some(path.into()),
            },
            _ if is_compilers_own(path) => return true,
            _ if is_compilers_own(&cursor.shown) => Include::Forced(path.into()),
            _ => return false,
        };
        self.includes.insert(include);
        true
    }

    /// Nearly all of a text is from headers that nobody edits, so their layout needn't be told from their meaning. This
    /// takes such a line as one token, unless it has something that must be looked at.
    fn take_whole_line(&mut self, line: &[u8], cursor: &mut ScanPosition) -> bool {
        let has = |word: &[u8]| find(line, word).is_some();
        if !(cursor.system || self.is_never_edited) || has(b"\"") || has(b"__builtin_") {
            return false;
        }
        if !cursor.system
            && (has(b"int128") || has(b"namespace") || self.tokens.ends_with(b"namespace"))
        {
            return false;
        }
        let line = line.trim_ascii();
        if !line.is_empty() {
            self.start_line(cursor);
            self.tokens.push(b'\n');
            self.tokens.extend_from_slice(line);
            self.tokens.push(b'\n');
            self.own_size += if cursor.system { 0 } else { line.len() as u64 };
        }
        true
    }

    /// Notes that the next token is the first of its line.
    fn start_line(&mut self, cursor: &mut ScanPosition) {
        let was_system = self.system_bounds.len() % 2 == 1;
        if cursor.system != was_system {
            self.system_bounds.push(self.tokens.len());
        }
        if let Some(include) = cursor.pending.take() {
            self.includes.insert(include);
        }
        self.lines
            .start(self.tokens.len(), &cursor.shown, cursor.line);
    }

    /// Takes the tokens of the line at `start`, and returns its end. A raw string may carry it over several lines.
    fn code_line(&mut self, output: &[u8], start: usize, cursor: &mut ScanPosition) -> usize {
        let mut at = start;
        // Whether white space came before this token, and whether it is the line's first.
        let mut gap = true;
        let mut first = true;
        while at < output.len() && output[at] != b'\n' {
            let from = at;
            let byte = output[from];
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
            } else if byte == b'{' {
                self.has_unnamed_namespace |= !cursor.system && self.tokens.ends_with(b"namespace");
            } else if byte == b'"' || byte == b'\'' {
                at = literal_end(output, from);
                let literal = &output[from..at];
                self.embeds |=
                    find(literal, b".incbin").is_some() || find(literal, b".include ").is_some();
                if literal == b"\"C\"" && !cursor.system {
                    // The attribute comes from a macro, so line markers may stand before it.
                    let mut head = output[at..].split(|byte| matches!(byte, b';' | b'{'));
                    self.names_c_linkage |=
                        find(head.next().unwrap_or_default(), b"((global))").is_none();
                }
                if shows_time(literal) {
                    self.incomplete = Some("it may use the date or the time".into());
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
                self.start_line(cursor);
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
            gap = false;
            first = false;
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(text: impl AsRef<[u8]>) -> Scanned {
        let mut scanned = Scanned::default();
        scanned.add(text.as_ref(), &Roots::new("/".into()), Paths::Named);
        scanned
    }

    #[test]
    fn layout_is_dropped_and_meaning_is_kept() {
        let same = |a: &str, b: &str| scan(a).token_digest() == scan(b).token_digest();
        assert!(same(
            "# 1 \"a\"\nint f(int a){return a*2;}",
            "# 9 \"b\"\n\nint  f( int a )\n{\n  return a * 2 ;\n}\n"
        ));
        let different = [
            ("a+ +b", "a++b"),
            ("# 1 \"h\" 3\nint a;", "# 1 \"h\"\nint a;"),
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
            "# 1 \"a.cu\"\n# 7 \"<generated>\"\n#include \"h\"\n# 1 \"d\\303\\251/h\" 1\nR\"(\n#include <x>\n# 1 \"x\" 1\n)\"\n",
        );
        let real = Include::Directive {
            directive: Directive {
                name: "h".into(),
                quoted: true,
                next: false,
            },
            from: "a.cu".into(),
            entered: Some("dé/h".into()),
        };
        assert_eq!(
            (Vec::from_iter(scanned.includes), scanned.incomplete),
            (vec![real], None)
        );
        assert!(
            scan("# 1 \"a.cu\"\nint a;\n# 1 \"forged.h\" 1\n")
                .incomplete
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
