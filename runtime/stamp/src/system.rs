//! Compares the symbol versions that a library needs with those of the system's C and C++ libraries.

use crate::{elf, files, manifest::MAX_ARTIFACT_SIZE};
use std::path::PathBuf;

/// The libraries that come with a system, and can't simply be installed beside a program.
const SYSTEM: [(&str, &str); 4] = [
    ("libc.so.6", "glibc"),
    ("libm.so.6", "glibc"),
    ("libstdc++.so.6", "libstdc++"),
    ("libgcc_s.so.1", "libgcc"),
];

/// A version that the system lacks.
pub struct Lack {
    /// What users call the system's library.
    pub package: &'static str,
    /// Its file.
    pub soname: &'static str,
    /// The version, such as `GLIBC_2.38`.
    pub missing: String,
    /// The newest of that kind that the system has.
    pub newest: String,
}

/// The first of the `needed` pairs of soname and version that is lacking. `path_of` finds a system's library.
pub fn lack(needed: &[(&str, &str)], path_of: impl Fn(&str) -> Option<PathBuf>) -> Option<Lack> {
    SYSTEM.into_iter().find_map(|(soname, package)| {
        let mut wanted = needed.iter().filter(|(of, _)| *of == soname).peekable();
        wanted.peek()?;
        let library = files::read_limited(&path_of(soname)?, MAX_ARTIFACT_SIZE).ok()?;
        let defined = elf::defined_versions(&library).ok()?;
        let (_, missing) =
            wanted.find(|(_, version)| !defined.is_empty() && !defined.contains(version))?;
        let family = missing.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let is_of_family = |version: &&&str| {
            version
                .strip_prefix(family)
                .is_some_and(|rest| rest.starts_with(char::is_numeric))
        };
        let newest = defined.iter().rfind(is_of_family);
        Some(Lack {
            package,
            soname,
            missing: missing.to_string(),
            newest: newest.unwrap_or(&"an older version").to_string(),
        })
    })
}
