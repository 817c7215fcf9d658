//! Finds the `__has_include` tests of a file. They leave no trace in the preprocessor's output.

use super::text::literal_end;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Probes {
    pub names: Vec<Probe>,
    /// Whether it has a test whose argument only the preprocessor knows.
    pub computed: bool,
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

fn without_comments(source: &str) -> String {
    let (bytes, mut kept, mut at) = (source.as_bytes(), Vec::new(), 0);
    let until = |from: usize, end: &str| {
        source[from..]
            .find(end)
            .map_or(source.len(), |length| from + length)
    };
    while at < bytes.len() {
        let end = match bytes[at..] {
            [b'/', b'/', ..] => until(at, "\n"),
            [b'/', b'*', ..] => (until(at + 2, "*/") + 2).min(bytes.len()),
            // A quote after a digit separates digits.
            [quote @ (b'"' | b'\''), ..]
                if quote == b'"' || !kept.last().is_some_and(u8::is_ascii_digit) =>
            {
                let end = literal_end(bytes, at);
                kept.extend_from_slice(&bytes[at..end]);
                at = end;
                continue;
            }
            _ => {
                kept.push(bytes[at]);
                at += 1;
                continue;
            }
        };
        kept.push(b' ');
        at = end;
    }
    String::from_utf8_lossy(&kept).into_owned()
}

impl Probes {
    /// Scans a file. The toolkit's own headers may wrap the test in a macro named like it, and are `trusted` to pass
    /// its argument straight on.
    pub fn scan(source: &str, trusted: bool) -> Self {
        let mut probes = Self::default();
        let source = source
            .trim_start_matches('\u{feff}')
            .replace("\\\r\n", "")
            .replace("\\\n", "");
        if !source.contains("__has_") && !source.contains("HAS_INCLUDE") {
            return probes;
        }
        let code = without_comments(&source);
        for line in code.lines().filter_map(|line| {
            line.trim_start()
                .strip_prefix('#')
                .or(line.trim_start().strip_prefix("%:"))
        }) {
            probes.scan_directive(line.trim(), trusted);
        }
        probes
    }

    fn scan_directive(&mut self, line: &str, trusted: bool) {
        let keyword = &line[..line.find(|c| !is_word(c)).unwrap_or(line.len())];
        let (in_macro, mut rest, mut takes_arguments) =
            (keyword == "define", &line[keyword.len()..], false);
        if in_macro {
            let body = rest.trim_start().trim_start_matches(is_word);
            if trusted && rest[..rest.len() - body.len()].contains("HAS_INCLUDE") {
                return;
            }
            (rest, takes_arguments) = (body, body.starts_with('('));
        } else if !matches!(keyword, "if" | "elif") {
            return;
        }
        let mut previous = "";
        while let Some(start) = rest.find(is_word) {
            let word;
            (word, rest) = rest[start..].split_at(
                rest[start..]
                    .find(|c| !is_word(c))
                    .unwrap_or(rest.len() - start),
            );
            let pasted =
                word == "__has_" && rest.trim_start_matches([' ', '#']).starts_with("include");
            let builtin = pasted
                || matches!(
                    word,
                    "__has_include" | "__has_include_next" | "__has_include__" | "__has_embed"
                );
            if std::mem::replace(&mut previous, word) == "defined"
                || !(builtin || word == "_CCCL_HAS_INCLUDE")
            {
                continue;
            }
            let argument = rest.trim_start().strip_prefix('(').map(str::trim_start);
            let name = argument.and_then(|text| {
                text.strip_prefix('"').map_or_else(
                    || text.strip_prefix('<')?.split_once('>'),
                    |text| text.split_once('"'),
                )
            });
            match name.filter(|_| trusted || !takes_arguments) {
                Some((name, _)) => self.names.push(Probe {
                    name: name.into(),
                    in_macro,
                }),
                None => self.computed = true,
            }
        }
    }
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
        assert_eq!(names("\u{feff}#if __has_include(<first>)"), ["first"]);
        for computed in [
            "#if __has_include(NAME)",
            "#define HAVE __has_include",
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
