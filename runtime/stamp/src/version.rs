//! Three-part versions, and the cache version itself.

use crate::ParseError;
use std::{fmt, str::FromStr};

/// The version of cukiln's stamp, bundle and key formats. Its only source is the file `CACHE_VERSION`.
pub const CACHE_VERSION: Version = match Version::parse(include_str!("../CACHE_VERSION")) {
    Some(version) => version,
    None => panic!("the file CACHE_VERSION must hold MAJOR.MINOR.PATCH"),
};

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

    const fn parse(text: &str) -> Option<Self> {
        let bytes = text.as_bytes().trim_ascii();
        let (mut parts, mut part, mut digits, mut at) = ([0u32; 3], 0, 0, 0);
        while at < bytes.len() {
            match bytes[at] {
                digit @ b'0'..=b'9' if digits < 9 => {
                    parts[part] = parts[part] * 10 + (digit - b'0') as u32;
                    digits += 1;
                }
                b'.' if digits > 0 && part < 2 => (part, digits) = (part + 1, 0),
                _ => return None,
            }
            at += 1;
        }
        if part == 2 && digits > 0 {
            Some(Self::new(parts[0], parts[1], parts[2]))
        } else {
            None
        }
    }

    /// Whether a reader of this version accepts what `found` wrote: the same major, and a minor that is not newer.
    pub fn reads(self, found: Self) -> bool {
        self.major == found.major && found.minor <= self.minor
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
