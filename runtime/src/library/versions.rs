//! Whether this system's C and C++ libraries are as new as a library needs.

use crate::{Image, Reason, Refusal};
use cukiln_stamp::{elf, files, manifest::MAX_ARTIFACT_SIZE};
use std::path::PathBuf;

/// The libraries that come with a system, and can't simply be installed beside a program.
const SYSTEM: [(&str, &str); 4] = [
    ("libc.so.6", "glibc"),
    ("libm.so.6", "glibc"),
    ("libstdc++.so.6", "libstdc++"),
    ("libgcc_s.so.1", "libgcc"),
];

/// Refuses a library that needs a symbol version that the system's library lacks.
pub(crate) fn check(image: &Image) -> Result<(), Refusal> {
    let needed = elf::needed_versions(image.as_bytes()).unwrap_or_default();
    for (soname, package) in SYSTEM {
        let wanted: Vec<_> = needed
            .iter()
            .filter(|(of, _)| *of == soname)
            .map(|(_, version)| *version)
            .collect();
        let path = if wanted.is_empty() {
            None
        } else {
            path_of(soname)
        };
        let Some(system) = path.and_then(|path| files::read_limited(&path, MAX_ARTIFACT_SIZE).ok())
        else {
            continue;
        };
        let defined = elf::defined_versions(&system).unwrap_or_default();
        if let Some(missing) = wanted
            .iter()
            .find(|version| !defined.is_empty() && !defined.contains(version))
        {
            let family = missing.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let is_of_family = |version: &&&str| {
                version
                    .strip_prefix(family)
                    .is_some_and(|rest| rest.starts_with(char::is_numeric))
            };
            let newest = defined
                .iter()
                .rfind(is_of_family)
                .unwrap_or(&"an older version");
            let found = format!(
                "a library that needs a newer {package} than this system's: {missing} of {soname}"
            );
            let help = format!(
                "build it on a system as old as this one, or run it where {package} is newer"
            );
            return Err(Refusal::new(
                Reason::Host,
                image.file(),
                found,
                format!("at most {newest}"),
            )
            .with_help(help));
        }
    }
    Ok(())
}

/// The file that the system's loader gives this process for `soname`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn path_of(soname: &str) -> Option<PathBuf> {
    use std::ffi::{CStr, c_char};
    /// The start of glibc's `link_map`.
    #[repr(C)]
    struct LinkMap {
        address: usize,
        name: *const c_char,
    }
    // SAFETY: it is one of the system's own libraries. It is never closed, so its name stays valid, and the request
    // fills a pointer to its `link_map`.
    unsafe {
        let handle = libloading::os::unix::Library::new(soname).ok()?.into_raw();
        let mut map: *const LinkMap = std::ptr::null();
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        Some(CStr::from_ptr(map.as_ref()?.name).to_str().ok()?.into())
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn path_of(_: &str) -> Option<PathBuf> {
    None
}
