//! nvcc's flags as people type them: turning a list of items into words, and reading an option's
//! value in any of its spellings. What the flags mean is for `plan`.

use super::Spanned;
use crate::base::words;
use crate::{Error, Result};

/// One of nvcc's options, by its two names.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub short: &'static str,
    pub long: &'static str,
}

pub(crate) const fn names(short: &'static str, long: &'static str) -> Names {
    Names { short, long }
}

pub(crate) const HOST_COMPILER: Names = names("-ccbin", "--compiler-bindir");
pub(crate) const FOR_HOST_COMPILER: Names = names("-Xcompiler", "--compiler-options");
pub(crate) const FOR_PTXAS: Names = names("-Xptxas", "--ptxas-options");
pub(crate) const FOR_LINKER: Names = names("-Xlinker", "--linker-options");
pub(crate) const FOR_FATBINARY: Names = names("-Xfatbin", "--fatbin-options");
pub(crate) const FOR_ARCHIVER: Names = names("-Xarchive", "--archive-options");

/// Options whose value is another tool's arguments, and so may itself look like an option.
const PASS_THROUGH: [Names; 8] = [
    FOR_HOST_COMPILER,
    FOR_PTXAS,
    FOR_LINKER,
    FOR_FATBINARY,
    FOR_ARCHIVER,
    names("-Xnvlink", "--nvlink-options"),
    names("-Xcicc", "-Xcicc"),
    names("-Xcudafe", "-Xcudafe"),
];

impl Names {
    /// Whether `word` is this option, alone or with `=` and a value.
    pub fn matches(self, word: &str) -> bool {
        let name = word.split('=').next().unwrap_or_default();
        name == self.short || name == self.long
    }

    /// The value that `word` gives this option: attached to a one-letter name, after `=`, or as the
    /// next of `rest`. `None` if it is another option.
    pub fn value(
        self,
        word: &Spanned,
        rest: &mut impl Iterator<Item = Spanned>,
    ) -> Result<Option<String>> {
        let text = word.text.as_str();
        if text == self.short || text == self.long {
            let cause = format!("`{text}` has no value");
            let missing = || Error::config(&word.place, cause, "put its value after it");
            return rest
                .next()
                .map(|value| Some(value.text))
                .ok_or_else(missing);
        }
        let value = match text.split_once('=') {
            Some((_, value)) if self.matches(text) => Some(value),
            _ if self.short.len() == 2 => text.strip_prefix(self.short),
            _ => None,
        };
        Ok(value.map(|value| value.trim_start().into()))
    }
}

/// Whether the word after `word` is another tool's arguments.
pub(crate) fn passes_next_word(word: &str) -> bool {
    PASS_THROUGH
        .iter()
        .any(|option| word == option.short || word == option.long)
}

/// The words of a variable or an options file.
pub(crate) fn split(text: &Spanned) -> Vec<Spanned> {
    let words = words::split(&text.text).into_iter();
    words.map(|word| Spanned::new(word, &text.place)).collect()
}

/// One word for each item of `flags`, and several where people have typed several in one item.
pub(crate) fn words(flags: &[Spanned]) -> Vec<Spanned> {
    let mut words: Vec<Spanned> = Vec::new();
    for flag in flags {
        let text = flag.text.trim();
        let is_passed_on = words
            .last()
            .is_some_and(|last| passes_next_word(&last.text));
        if !is_passed_on && holds_several(text) {
            words.extend(split(flag));
        } else if !text.is_empty() {
            words.push(Spanned::new(text, &flag.place));
        }
    }
    words
}

/// Whether the spaces in an item separate flags, and are not part of a value.
fn holds_several(item: &str) -> bool {
    let passes_on = PASS_THROUGH.iter().any(|option| option.matches(item));
    let is_unquoted_list = passes_on && !item.contains(['"', '\'']);
    let is_path_or_macro =
        (item.starts_with("-D") || item.starts_with("-I")) && !item.contains(" -");
    item.starts_with('-')
        && item.contains(char::is_whitespace)
        && !is_unquoted_list
        && !is_path_or_macro
}

/// The host compiler that some words ask for. As for nvcc, the last one wins.
pub(crate) fn host_compiler(words: Vec<Spanned>) -> Result<Option<Spanned>> {
    let mut words = words.into_iter();
    let mut found = None;
    while let Some(word) = words.next() {
        if let Some(path) = HOST_COMPILER.value(&word, &mut words)? {
            found = Some(Spanned::new(path, &word.place));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spanned(items: &[&str]) -> Vec<Spanned> {
        items
            .iter()
            .map(|item| Spanned::new(*item, "here"))
            .collect()
    }

    #[test]
    fn items_become_words() {
        let cases: [(&[&str], &[&str]); 6] = [
            (&["-O3 -std=c++17", " "], &["-O3", "-std=c++17"]),
            (&["-Xcompiler", "-O1 -Wall"], &["-Xcompiler", "-O1 -Wall"]),
            (&["-Xcompiler=-O1 -Wall"], &["-Xcompiler=-O1 -Wall"]),
            (
                &["-Xcompiler=\"-O1 -Wall\" -g"],
                &["-Xcompiler=-O1 -Wall", "-g"],
            ),
            (&["-Imy headers", "-DA=b c"], &["-Imy headers", "-DA=b c"]),
            (&["-Ia -Ib"], &["-Ia", "-Ib"]),
        ];
        for (items, expected) in cases {
            let found: Vec<_> = words(&spanned(items))
                .into_iter()
                .map(|word| word.text)
                .collect();
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_value_is_read_in_each_spelling() {
        let define = names("-D", "--define-macro");
        let spellings: [&[&str]; 5] = [
            &["-DA=1"],
            &["-D", "A=1"],
            &["-D=A=1"],
            &["--define-macro=A=1"],
            &["--define-macro", "A=1"],
        ];
        for spelling in spellings {
            let mut words = spanned(spelling).into_iter();
            let value = define.value(&words.next().unwrap(), &mut words).unwrap();
            assert_eq!(value.as_deref(), Some("A=1"), "{spelling:?}");
        }
        assert!(host_compiler(spanned(&["-ccbin"])).is_err());
        assert!(host_compiler(spanned(&["-ccbinary"])).unwrap().is_none());
    }
}
