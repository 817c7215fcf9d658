//! `CUKILN_ONLY`: the kernels that are wanted, of a build that leaves the others out.

use crate::base::roots::file_name;
use crate::config::env::Env;
use crate::{Error, Result};
use cukiln_stamp::text::{list, nearest};
use std::collections::BTreeSet;

pub(crate) const VARIABLE: &str = "CUKILN_ONLY";
/// The item that matches nothing, on purpose.
const NONE: &str = "none";
/// How many names an error suggests.
const SUGGESTIONS: usize = 5;

/// The items that apply to one package.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    package: Option<String>,
    patterns: Vec<glob::Pattern>,
}

/// The names that a build's patterns were tried on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offered {
    pub sources: BTreeSet<String>,
    pub kernels: BTreeSet<String>,
    /// Whether a source's kernels could not be listed, so that any pattern may be for one of those.
    pub has_unknown: bool,
}

impl Offered {
    pub fn extend(&mut self, other: &Self) {
        self.sources.extend(other.sources.iter().cloned());
        self.kernels.extend(other.kernels.iter().cloned());
        self.has_unknown |= other.has_unknown;
    }
}

/// An item's package, if it names one, and its glob. Of `ns::kernel`, that is the kernel's own name.
fn parse_item(item: &str) -> (Option<&str>, &str) {
    let (package, glob) = match item.split_once(':') {
        Some((package, glob)) if !glob.starts_with(':') => (Some(package.trim()), glob.trim()),
        _ => (None, item),
    };
    (package, glob.rsplit("::").next().unwrap_or(glob))
}

fn fits(pattern: &glob::Pattern, name: &str) -> bool {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..Default::default()
    };
    pattern.matches_with(name, options)
}

/// By its file's name, with or without the ending, or by the end of its path.
fn fits_source(pattern: &glob::Pattern, source: &str) -> bool {
    let name = file_name(source);
    if pattern.as_str().contains('/') {
        let ends = source.match_indices('/').map(|(at, _)| &source[at + 1..]);
        return ends.chain([source]).any(|end| fits(pattern, end));
    }
    fits(pattern, name)
        || name
            .rsplit_once('.')
            .is_some_and(|(stem, _)| fits(pattern, stem))
}

impl Selection {
    /// `None` if `package` is to be built whole.
    pub fn read(env: &Env, package: Option<&str>) -> Result<Option<Self>> {
        let value = env.var(VARIABLE).unwrap_or_default().replace('\\', "/");
        let plain = |name: &str| name.replace('_', "-").to_lowercase();
        let items = value
            .split([',', ';', '\n'])
            .map(str::trim)
            .filter(|item| !item.is_empty());
        let applies = |(named, _): &(Option<&str>, &str)| {
            named.is_none() || named.map(plain) == package.map(plain)
        };
        let globs: Vec<_> = items
            .map(parse_item)
            .filter(applies)
            .map(|(_, glob)| glob)
            .collect();
        let pattern = |glob: &&str| {
            glob::Pattern::new(glob).map_err(|error| {
                let help = "write items like `PACKAGE:*hdim128*`, with commas between them";
                Error::config(
                    VARIABLE,
                    format!("`{glob}` is not a glob: {}", error.msg),
                    help,
                )
            })
        };
        let patterns = globs
            .iter()
            .filter(|glob| !glob.eq_ignore_ascii_case(NONE))
            .map(pattern);
        let selection = Self {
            package: package.map(String::from),
            patterns: patterns.collect::<Result<_>>()?,
        };
        Ok((!globs.is_empty()).then_some(selection))
    }

    pub fn is_none(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn keeps_source(&self, source: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| fits_source(pattern, source))
    }

    pub fn keeps_kernel(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| fits(pattern, name))
    }

    /// The item that keeps all of `source`.
    pub fn item_for(&self, source: &str) -> String {
        let package = self.package.as_ref().map(|name| format!("{name}:"));
        package.unwrap_or_default() + &glob::Pattern::escape(file_name(source))
    }

    /// Fails if a pattern matches none of the `offered` names.
    pub fn check_matched(&self, offered: &Offered) -> Result<()> {
        let is_matched = |pattern: &&glob::Pattern| {
            offered
                .sources
                .iter()
                .any(|source| fits_source(pattern, source))
                || offered.kernels.iter().any(|name| fits(pattern, name))
        };
        let unmatched = self.patterns.iter().find(|pattern| !is_matched(pattern));
        let Some(pattern) = unmatched.filter(|_| !offered.has_unknown) else {
            return Ok(());
        };
        let files = offered.sources.iter().map(|source| file_name(source));
        let names: BTreeSet<_> = files
            .chain(offered.kernels.iter().map(String::as_str))
            .collect();
        let package = self.package.as_ref().map(|name| format!(" of `{name}`"));
        let cause = format!(
            "`{pattern}` matches no source and no kernel{}",
            package.unwrap_or_default()
        );
        let help = format!(
            "the nearest names are {}. Write `PACKAGE:GLOB` for an item that is meant for one package",
            list(nearest_names(pattern.as_str(), names))
        );
        Err(Error::config(VARIABLE, cause, help))
    }
}

/// Those that share the most runs of three characters with `glob`, since a glob may stand for only a part of a name.
fn nearest_names<'a>(glob: &str, names: BTreeSet<&'a str>) -> Vec<&'a str> {
    let runs: Vec<_> = glob.as_bytes().windows(3).collect();
    let closest = nearest(glob, names.iter().copied());
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| {
        let shared = runs
            .iter()
            .filter(|run| name.as_bytes().windows(3).any(|own| own == **run));
        (std::cmp::Reverse(shared.count()), Some(*name) != closest)
    });
    names.truncate(SUGGESTIONS);
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: &str) -> Option<Selection> {
        Selection::read(&Env::of(&[(VARIABLE, value)]), Some("flash-attn")).unwrap()
    }

    #[test]
    fn only_the_items_for_a_package_count() {
        assert!(read("").is_none() && read("other:*, other:none").is_none());
        assert!(
            read("None").unwrap().is_none()
                && read("other:a.cu,flash_attn:none").unwrap().is_none()
        );
        for value in [
            "flash-attn:*hdim128*",
            " other:x ; FWD_hdim128 ",
            r"kernels\fwd_hdim128.cu",
        ] {
            let selection = read(value).unwrap();
            assert!(
                selection.keeps_source("src/kernels/fwd_hdim128.cu"),
                "{value}"
            );
            assert!(!selection.keeps_source("hdim128/fwd_hdim64.cu"), "{value}");
        }
        assert!(read("ns::scale").unwrap().keeps_kernel("scale"));
        assert!(read("flash-attn:ns::scale").unwrap().keeps_kernel("scale"));
    }
}
