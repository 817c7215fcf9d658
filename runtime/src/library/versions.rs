//! Whether this system's C and C++ libraries are as new as a library needs.

use crate::{Image, Reason, Refusal};
use cukiln_stamp::elf;
use cukiln_stamp::system::{self, Lack};
use std::path::PathBuf;

/// Refuses a library that needs a symbol version that the system's library lacks.
pub(crate) fn check(image: &Image) -> Result<(), Refusal> {
    let needed = elf::needed_versions(image.as_bytes()).unwrap_or_default();
    let Some(Lack {
        package,
        soname,
        missing,
        newest,
    }) = system::lack(&needed, path_of)
    else {
        return Ok(());
    };
    let found =
        format!("a library that needs a newer {package} than this system's: {missing} of {soname}");
    let help =
        format!("build it on a system as old as this one, or run it where {package} is newer");
    Err(Refusal::new(
        Reason::Host,
        image.file(),
        found,
        format!("at most {newest}"),
    )
    .with_help(help))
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
