//! What a bundle's libraries need of the system's C and C++ libraries.

use super::Bundle;
use crate::inputs::tokens::find;
use cukiln_stamp::manifest::Artifact;
use cukiln_stamp::{Target, elf, packed, system};
use std::path::PathBuf;

const LIBC: &str = "libc.so.6";
const LIBSTDCXX: &str = "libstdc++.so.6";

/// A static library names no versions. These are the newer symbols that headers bring into ordinary code unasked.
const TELLING_SYMBOLS: [(&str, &str, &str); 6] = [
    ("__libc_single_threaded", LIBC, "GLIBC_2.32"),
    ("__isoc23_", LIBC, "GLIBC_2.38"),
    (
        "_ZSt28__throw_bad_array_new_lengthv",
        LIBSTDCXX,
        "GLIBCXX_3.4.29",
    ),
    ("_ZSt21__glibcxx_assert_fail", LIBSTDCXX, "GLIBCXX_3.4.30"),
    ("_ZSt21ios_base_library_initv", LIBSTDCXX, "GLIBCXX_3.4.32"),
    ("__cxa_call_terminate", LIBSTDCXX, "CXXABI_1.3.15"),
];

/// The system's library `soname`, which lies beside the C library of this process.
fn path_of(soname: &str) -> Option<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let libc = maps
        .lines()
        .find(|line| line.contains("/libc.so") || line.contains("/libc-2."))?;
    Some(PathBuf::from(&libc[libc.find('/')?..]).with_file_name(soname))
}

/// The symbol versions that a library needs, each after its soname.
fn needed_versions<'a>(artifact: &Artifact, bytes: &'a [u8]) -> Vec<(&'a str, &'a str)> {
    if let Target::Shared(_) = artifact.stamp.target {
        return elf::needed_versions(bytes).unwrap_or_default();
    }
    let used = TELLING_SYMBOLS
        .iter()
        .filter(|(symbol, ..)| find(bytes, symbol.as_bytes()).is_some());
    used.map(|&(_, soname, version)| (soname, version))
        .collect()
}

impl Bundle {
    /// Each library's file, with its plain bytes.
    fn libraries(&self) -> impl Iterator<Item = (&Artifact, Vec<u8>)> {
        let files = self.manifest.artifacts.iter().zip(&self.contents);
        let libraries = files.filter(|(artifact, _)| artifact.is_library());
        libraries.filter_map(|(artifact, stored)| {
            Some((
                artifact,
                packed::unpack(&artifact.file, stored.clone()).ok()?,
            ))
        })
    }

    /// Why one of its libraries would not load or link on this machine.
    pub fn unmet_by_this_system(&self) -> Option<String> {
        self.libraries().find_map(|(artifact, bytes)| {
            let lack = system::lack(&needed_versions(artifact, &bytes), path_of)?;
            Some(format!(
                "`{}` needs {}, and this system's {} has {}",
                artifact.file, lack.missing, lack.package, lack.newest
            ))
        })
    }

    /// The oldest glibc that has all that its libraries need, such as `2.34`.
    pub fn glibc(&self) -> Option<String> {
        let mut numbers = Vec::new();
        for (artifact, bytes) in self.libraries() {
            let needed = needed_versions(artifact, &bytes).into_iter();
            numbers.extend(
                needed.filter_map(|(_, version)| Some(version.strip_prefix("GLIBC_")?.to_owned())),
            );
        }
        let parts = |number: &String| {
            Vec::from_iter(number.split('.').map(|part| part.parse::<u32>().ok()))
        };
        numbers.into_iter().max_by_key(parts)
    }
}
