//! Three-part versions, and the cache version itself.

use crate::{ParseError, text::join};
use std::{fmt, str::FromStr};

/// The version of the stamp's and the bundle manifest's formats. Its only source is the file `CACHE_VERSION`.
pub const CACHE_VERSION: Version = {
    // semver can't parse in a constant.
    let (major, rest) = leading_number(include_str!("../CACHE_VERSION"));
    let (minor, rest) = leading_number(rest);
    let (patch, rest) = leading_number(rest);
    assert!(
        rest.is_empty(),
        "the file CACHE_VERSION must hold MAJOR.MINOR.PATCH"
    );
    Version::new(major, minor, patch)
};

/// The largest part of a version. It leaves room in a `u32` for a bump.
const MAX_PART: u64 = 999_999_999;

/// The number before the first `.` of `text`, and the text after that `.`.
const fn leading_number(text: &str) -> (u32, &str) {
    let mut end = 0;
    while end < text.len() && text.as_bytes()[end] != b'.' {
        end += 1;
    }
    let (digits, rest) = text.split_at(end);
    match (
        u32::from_str_radix(digits.trim_ascii(), 10),
        rest.split_at_checked(1),
    ) {
        (Ok(number), Some((_dot, rest))) => (number, rest),
        (Ok(number), None) => (number, ""),
        (Err(_), _) => panic!("the file CACHE_VERSION must hold MAJOR.MINOR.PATCH"),
    }
}

/// A `MAJOR.MINOR.PATCH` version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Version {
    /// Differs between versions that can't read each other's artifacts.
    pub major: u32,
    /// Grows with additions that an older reader lacks.
    pub minor: u32,
    /// Never affects compatibility.
    pub patch: u32,
}

impl Version {
    /// The version with these parts.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// Reads three numbers. Unlike strict semantic versions, they may have leading zeros and surrounding space.
    fn parse(text: &str) -> Option<Self> {
        let strict = join(text.trim_ascii().split('.').map(without_leading_zeros), ".");
        let version = semver::Version::parse(&strict).ok()?;
        if !version.pre.is_empty() || !version.build.is_empty() {
            return None;
        }
        let part = |number: u64| (number <= MAX_PART).then_some(number as u32);
        Some(Self::new(
            part(version.major)?,
            part(version.minor)?,
            part(version.patch)?,
        ))
    }

    /// Whether a reader of this version accepts what `found` wrote: the same major, and a minor that is not newer.
    pub fn reads(self, found: Self) -> bool {
        self.major == found.major && found.minor <= self.minor
    }
}

fn without_leading_zeros(number: &str) -> &str {
    match number.trim_start_matches('0') {
        "" if !number.is_empty() => "0",
        rest => rest,
    }
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).ok_or_else(|| {
            ParseError::new(format!("`{text}` is not a version: write one like 1.0.0"))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_numbers_are_a_version_however_they_are_padded() {
        for (text, version) in [
            ("1.2.3", Version::new(1, 2, 3)),
            ("0.0.0", Version::new(0, 0, 0)),
            (" \t01.000.030\r\n", Version::new(1, 0, 30)),
            ("999999999.0.0", Version::new(999_999_999, 0, 0)),
            (include_str!("../CACHE_VERSION"), CACHE_VERSION),
        ] {
            assert_eq!(text.parse(), Ok(version), "{text:?}");
        }
    }

    #[test]
    fn nothing_else_is_a_version() {
        let wrong =
            "|1|1.2|1.2.3.4|1..3|v1.2.3|1. 2.3|+1.2.3|1.2.3-rc|1.2.3+build|1.2.0-|1000000000.0.0";
        for text in wrong.split('|') {
            assert!(text.parse::<Version>().is_err(), "{text:?}");
        }
    }
}
