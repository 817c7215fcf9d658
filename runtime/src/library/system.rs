//! Handing checked bytes to the system's loader, which only takes a path.

use crate::{Error, ErrorKind, Image, Result};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Loads a private copy of `image`, so that no other process can change it between the checks and the loading.
///
/// # Safety
/// The library's constructors must be sound.
pub(super) unsafe fn load(image: &Image) -> Result<libloading::Library> {
    let load_from = |path: &Path| {
        // SAFETY: the caller vouches for the constructors.
        unsafe { open(path) }.map_err(|error| not_loaded(image, path, &error))
    };
    if let Some(memory) = MemoryFile::new(image.as_bytes()) {
        let library = load_from(&memory.path)?;
        // The loader and debuggers know the library by this descriptor's path, so it must stay open for good.
        std::mem::forget(memory.file);
        return Ok(library);
    }
    let dir = copy_to_disk(image)
        .map_err(|error| Error::io("write to", &std::env::temp_dir(), &error))?;
    let library = load_from(&dir.join(image.file()));
    // Windows keeps a loaded library's file; elsewhere the mapping outlives it.
    let _ = fs::remove_dir_all(dir);
    library
}

fn not_loaded(image: &Image, path: &Path, error: &libloading::Error) -> Error {
    if let Err(refusal) = super::versions::check(image) {
        return refusal.into();
    }
    // The copy's path means nothing to the reader.
    let why = cause(error).replace(&format!("{}: ", path.display()), "");
    let what = format!("the system cannot load `{}`: {why}", image.file());
    let help = "put the libraries that it needs on the loader's path, or add them to `links`";
    Error::new(ErrorKind::Io, what, help)
}

/// The system loader's own words.
pub(crate) fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// Binds every symbol now, so that a missing one is an error here and not an abort at its first call.
unsafe fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
    #[cfg(unix)]
    {
        use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
        // SAFETY: the caller vouches for the constructors.
        unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).map(Into::into) }
    }
    #[cfg(not(unix))]
    // SAFETY: the caller vouches for the constructors.
    unsafe {
        libloading::Library::new(path)
    }
}

/// A file that exists only in this process's memory.
struct MemoryFile {
    file: fs::File,
    path: PathBuf,
}

impl MemoryFile {
    /// `None` where the system allows no such file.
    #[cfg(target_os = "linux")]
    fn new(bytes: &[u8]) -> Option<Self> {
        use std::os::fd::FromRawFd;
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"cukiln".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return None;
        }
        // SAFETY: the descriptor is new and ours alone.
        let mut file = unsafe { fs::File::from_raw_fd(descriptor) };
        file.write_all(bytes).ok()?;
        // A debugger opens this path too, and to it `/proc/self` is its own process. The link gives our number as
        // `/proc` knows it, which in a container may not be `process::id`.
        let process = Path::new("/proc").join(fs::read_link("/proc/self").ok()?);
        let path = process.join(format!("fd/{descriptor}"));
        path.exists().then_some(Self { file, path })
    }

    #[cfg(not(target_os = "linux"))]
    fn new(_: &[u8]) -> Option<Self> {
        None
    }
}

/// Windows can't delete a DLL that is loaded, so a process removes the copies of those that have ended. Beside each
/// folder is a mark, which the system deletes when its process ends.
#[cfg(windows)]
fn claim_folder(name: &str) -> io::Result<PathBuf> {
    use std::os::windows::fs::OpenOptionsExt;
    const DELETE_ON_CLOSE: u32 = 0x0400_0000;
    let parent = std::env::temp_dir().join("cukiln-libraries");
    fs::create_dir_all(&parent)?;
    let mark = |dir: &Path| dir.with_extension("in-use");
    for dir in cukiln_stamp::files::children(&parent) {
        if matches!(mark(&dir).try_exists(), Ok(false)) {
            let _ = fs::remove_dir_all(dir);
        }
    }
    let dir = parent.join(name);
    let mut options = fs::File::options();
    options
        .write(true)
        .create_new(true)
        .custom_flags(DELETE_ON_CLOSE);
    std::mem::forget(options.open(mark(&dir))?);
    Ok(dir)
}

/// Copies `image` into a new private folder, and gives that folder.
fn copy_to_disk(image: &Image) -> io::Result<PathBuf> {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_nanos();
    let name = format!("cukiln-{}-{now}", std::process::id());
    #[cfg(windows)]
    let dir = claim_folder(&name)?;
    #[cfg(not(windows))]
    let dir = std::env::temp_dir().join(name);
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(&dir)?;
    fs::File::create_new(dir.join(image.file()))?.write_all(image.as_bytes())?;
    Ok(dir)
}
