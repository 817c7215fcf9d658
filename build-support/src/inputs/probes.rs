//! Finds the `__has_include` tests of a file. They leave no trace in the preprocessor's output.

use super::tokens::literal_end;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Probes {
    pub names: Vec<Probe>,
    /// Whether it has a test whose argument only the preprocessor knows.
    pub computed: bool,
    /// Whether a macro holds a test of a `<name>`. The words of that name are expanded, if they are macros too.
    pub has_expandable_name: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Probe {
    pub name: String,
    /// Whether it stands in a macro, and so looks beside whichever file uses that.
    pub in_macro: bool,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// `source` with a space for each comment.
fn without_comments(source: &str) -> String {
    let bytes = source.as_bytes();
    let until = |from: usize, end: &str| {
        source[from..]
            .find(end)
            .map_or(source.len(), |length| from + length)
    };
    let mut kept = Vec::with_capacity(bytes.len());
    let mut at = 0;
    while at < bytes.len() {
        // A quote after a digit separates digits.
        let after_digit = kept.last().is_some_and(u8::is_ascii_digit);
        at = match bytes[at..] {
            [b'/', b'/', ..] => {
                kept.push(b' ');
                until(at, "\n")
            }
            [b'/', b'*', ..] => {
                kept.push(b' ');
                until(at + 2, "*/") + 2
            }
            [quote @ (b'"' | b'\''), ..] if quote == b'"' || !after_digit => {
                let end = literal_end(bytes, at);
                kept.extend_from_slice(&bytes[at..end]);
                end
            }
            _ => {
                kept.push(bytes[at]);
                at + 1
            }
        };
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// The names under which the preprocessor tests for a file.
const TESTS: [&str; 5] = [
    "__has_include",
    "__has_include_next",
    "__has_include__",
    "__has_embed",
    "_CCCL_HAS_INCLUDE",
];

/// Whether `##` could paste `word` together with another to make one of the tests. Pieces as short
/// as `__h` or `include` are everywhere, but one of any two is longer.
fn is_piece_of_a_test(word: &str) -> bool {
    let is_start = word.len() >= "__ha".len() && "__has_include".starts_with(word);
    let is_end = word.len() >= "s_include".len() && "__has_include".ends_with(word);
    (is_start || is_end) && word != "__has_include"
}

/// The name in `("name")` or `(<name>)` at the start of `text`.
fn literal_argument(text: &str) -> Option<&str> {
    let argument = text.trim_start().strip_prefix('(')?.trim_start();
    let (name, _) = match argument.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => argument.strip_prefix('<')?.split_once('>')?,
    };
    Some(name)
}

/// `source` as the preprocessor sees its lines: any line end, and none after a backslash.
fn logical_lines(source: &str) -> String {
    let source = source.trim_start_matches('\u{feff}');
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    // gcc allows spaces between the backslash and the line's end.
    let mut joined = String::with_capacity(source.len());
    for line in source.split('\n') {
        match line.trim_end().strip_suffix('\\') {
            Some(start) => joined += start,
            None => joined.extend([line, "\n"]),
        }
    }
    joined
}

impl Probes {
    /// Scans a file. The toolkit's own headers may wrap the test in a macro named like it, and are
    /// `trusted` to pass its argument straight on.
    pub fn scan(source: &str, trusted: bool) -> Self {
        let mut probes = Self::default();
        let source = logical_lines(source);
        if !["__ha", "s_include", "HAS_INCLUDE"]
            .iter()
            .any(|sign| source.contains(sign))
        {
            return probes;
        }
        for line in without_comments(&source).lines().map(str::trim) {
            // `%:` and `??=` are old spellings of `#`.
            if let Some(directive) = ["#", "%:", "??="]
                .iter()
                .find_map(|hash| line.strip_prefix(hash))
            {
                probes.scan_directive(directive.trim_start(), trusted);
            }
        }
        probes
    }

    fn scan_directive(&mut self, directive: &str, trusted: bool) {
        let (keyword, mut rest) = split_word(directive);
        let in_macro = keyword == "define";
        // A macro's parameter can stand inside what looks like a literal name.
        let mut has_parameters = false;
        if in_macro {
            let (name, body) = split_word(rest.trim_start());
            if trusted && name.contains("HAS_INCLUDE") {
                return;
            }
            has_parameters = body.starts_with('(');
            rest = body;
        } else if !matches!(keyword, "if" | "elif") {
            return;
        }
        let mut previous = "";
        while let Some(start) = rest.find(is_word) {
            let (word, after) = split_word(&rest[start..]);
            if TESTS.contains(&word) && previous != "defined" {
                self.has_expandable_name |=
                    in_macro && after.trim_start_matches([' ', '\t', '(']).starts_with('<');
                match literal_argument(after) {
                    Some(name) if trusted || !has_parameters => self.names.push(Probe {
                        name: name.into(),
                        in_macro,
                    }),
                    _ => self.computed = true,
                }
            }
            let may_be_pasted = after.trim_start().starts_with(['#', ',', ')']) || after.is_empty();
            // The C++ library pastes names such as `struct __has_##member`, which no `#if` can hold.
            let names_a_type = matches!(previous, "struct" | "class");
            self.computed |= is_piece_of_a_test(word) && may_be_pasted && !names_a_type && !trusted;
            previous = word;
            rest = after;
        }
    }
}

/// The word at the start of `text`, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literal_tests_are_listed_and_computed_ones_are_flagged() {
        let names = |source| {
            Probes::scan(source, false)
                .names
                .into_iter()
                .map(|probe| probe.name)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            names(
                "#if defined(__has_include) && __has_include /* x */ ( \"a.h\") || __has_\\\ninclude(<b/c>)"
            ),
            ["a.h", "b/c"]
        );
        assert_eq!(
            names("// #if __has_include(<a>)\n#ifdef __has_include\n#define __has_include(x) 0"),
            [""; 0]
        );
        assert!(!Probes::scan("#define HAS(T) struct __has_##T {};", false).computed);
        assert_eq!(names("\u{feff}#if __has_include(<first>)"), ["first"]);
        assert_eq!(
            names("// Old line ends.\r#if __has_include(<a>)\r#endif\r"),
            ["a"]
        );
        for computed in [
            "#if __has_include(NAME)",
            "#define HAVE __has_include",
            "#if CAT(__has_, include)(<a>)",
            "#if CAT(_, _has_include)(NAME)",
            "#define HAVE __has_ ## include(<a>)",
            "#define HAVE(x) __has_include(<dir/x>)",
        ] {
            assert!(Probes::scan(computed, false).computed, "{computed}");
        }
        assert_eq!(
            Probes::scan("#define _CCCL_HAS_INCLUDE(_X) __has_include(_X)", true),
            Probes::default()
        );
    }
}
