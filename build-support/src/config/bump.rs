//! Bumping a version, in kernels.toml or on its own.

use super::parse::{parse, read_text};
use crate::Result;
use crate::base::publish::update;
use cukiln_stamp::{ParseError, Version, text::parse_toml};
use std::{path::Path, str::FromStr};

/// The part of a version to bump.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    /// Older bundles are refused.
    Major,
    /// Older programs refuse newer bundles.
    Minor,
    /// Nothing is refused.
    Patch,
}

impl FromStr for Part {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "major" => Ok(Self::Major),
            "minor" => Ok(Self::Minor),
            "patch" => Ok(Self::Patch),
            _ => Err(ParseError::new("write major, minor or patch")),
        }
    }
}

impl Part {
    /// The version after `old`.
    pub fn bump(self, old: Version) -> Version {
        match self {
            Self::Major => Version::new(old.major + 1, 0, 0),
            Self::Minor => Version::new(old.major, old.minor + 1, 0),
            Self::Patch => Version::new(old.major, old.minor, old.patch + 1),
        }
    }
}

/// Bumps `version` in a kernels.toml, changing nothing else. Returns the old and the new version.
pub fn bump_version(path: &Path, part: Part) -> Result<(Version, Version)> {
    let mut text = read_text(path)?;
    let old = parse(&path.display().to_string(), &text)?.version()?;
    let new = part.bump(old);
    match parse_toml(&text)
        .ok()
        .and_then(|table| Some(table.get("version")?.span()))
    {
        Some(span) => text.replace_range(span, &format!("\"{new}\"")),
        None => {
            // Below the file's opening comment, and above any table.
            let start = if text.starts_with('\u{feff}') { 3 } else { 0 };
            let comment: usize = text[start..]
                .split_inclusive('\n')
                .take_while(|line| line.starts_with('#'))
                .map(str::len)
                .sum();
            let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
            text.insert_str(start + comment, &format!("version = \"{new}\"{end}"));
        }
    }
    update(
        &path.canonicalize().unwrap_or_else(|_| path.into()),
        text.as_bytes(),
    )?;
    Ok((old, new))
}
