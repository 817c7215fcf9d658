//! The names of sets, modules and libraries.

use crate::base::names::identifier;
use crate::config::Spanned;
use crate::{Error, Result};

const MAX_LENGTH: usize = 128;

/// A set's or a library's name, which becomes part of file names and stamps.
pub(crate) fn checked(name: &Spanned) -> Result<String> {
    let text = &name.text;
    let valid = text
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
        && !text.starts_with(['.', '-']);
    if valid && (1..=MAX_LENGTH).contains(&text.len()) {
        return Ok(text.clone());
    }
    let help = format!("use 1 to {MAX_LENGTH} ASCII letters, digits, `_`, `-` and `.`");
    Err(Error::config(
        &name.place,
        format!("`{text}` can't be a name"),
        help,
    ))
}

/// A set's name from its package's or its folder's, which can be anything.
pub(crate) fn default_set_name(text: &str) -> String {
    checked(&Spanned::new(text, ""))
        .unwrap_or_else(|_| identifier(text).chars().take(MAX_LENGTH).collect())
}

/// A module's source, and the part of its path that names it.
pub(crate) struct Candidate<'a> {
    pub source: &'a str,
    pub stem: &'a str,
    pub chosen: Option<&'a Spanned>,
    pub place: &'a str,
}

fn from_path(path: &str) -> String {
    identifier(
        path.rsplit_once('.')
            .map_or(path, |(stem, _)| stem)
            .trim_start_matches(['$', '.', '/']),
    )
}

/// Each module's name: its path below its glob's fixed folder. Names that clash take in the folders that differ.
pub(crate) fn modules(candidates: &[Candidate<'_>]) -> Result<Vec<String>> {
    let own = |candidate: &Candidate<'_>| {
        candidate.chosen.map_or_else(
            || Ok(from_path(candidate.stem)),
            |n| Ok(identifier(&checked(n)?)),
        )
    };
    let mut names = candidates.iter().map(own).collect::<Result<Vec<_>>>()?;
    for group in clashes(&names) {
        let first = candidates[group[0]].source;
        let shared = |at: &usize| {
            group.iter().all(|&other| {
                candidates[other]
                    .source
                    .as_bytes()
                    .starts_with(&first.as_bytes()[..*at])
            })
        };
        let common = first
            .match_indices('/')
            .map(|(at, _)| at + 1)
            .rfind(shared)
            .unwrap_or(0);
        for index in group
            .into_iter()
            .filter(|&index| candidates[index].chosen.is_none())
        {
            let Candidate { source, stem, .. } = candidates[index];
            names[index] = from_path(&source[common.min(source.len() - stem.len())..]);
        }
    }
    let help = "rename one file, or give it an entry of its own with a `name`";
    if let Some(group) = clashes(&names).first() {
        let (first, second) = (&candidates[group[0]], &candidates[group[1]]);
        let what = format!(
            "`{}` and `{}` would both be module `{}`",
            first.source, second.source, names[group[0]]
        );
        return Err(Error::config(second.place, what, help));
    }
    match names.iter().position(|name| name.len() > MAX_LENGTH) {
        Some(at) => Err(Error::config(
            candidates[at].place,
            format!("the name `{}` is over {MAX_LENGTH} characters", names[at]),
            help,
        )),
        None => Ok(names),
    }
}

/// The groups of indices whose names are equal, as a file system that ignores case would see them.
fn clashes(names: &[String]) -> Vec<Vec<usize>> {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (index, name) in names.iter().enumerate() {
        groups
            .entry(name.to_ascii_lowercase())
            .or_default()
            .push(index);
    }
    groups
        .into_values()
        .filter(|group| group.len() > 1)
        .collect()
}
