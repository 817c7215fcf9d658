//! Shared libraries, loaded from the very bytes that were checked.

use crate::{Error, ErrorKind, Image, Result, lock};
use cukiln_stamp::{Digest, elf};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, ops::Deref, sync::Mutex};

/// A loaded shared library. It is never unloaded, because the CUDA runtime inside it has registered exit handlers.
#[derive(Clone, Debug)]
pub struct Library(&'static Loaded);

#[derive(Debug)]
struct Loaded {
    file: String,
    library: libloading::Library,
    exports: Vec<String>,
}

/// A function or pointer from a [`Library`], valid until the process ends. It dereferences to `T`.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<T>(T);

impl<T> Deref for Symbol<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Library {
    /// # Safety
    /// The library's constructors must be sound.
    pub(crate) unsafe fn load(image: &Image) -> Result<Self> {
        static LOADED: Mutex<BTreeMap<Digest, Library>> = Mutex::new(BTreeMap::new());
        let mut loaded = lock(&LOADED);
        if let Some(library) = loaded.get(&image.stamp.checksum) {
            return Ok(library.clone());
        }
        // SAFETY: the caller vouches for the constructors.
        let open = |path: &Path| unsafe { open(path) };
        let opened = match in_memory(image.as_bytes()) {
            Some((file, path)) => open(&path).inspect(|_| {
                // The loader knows the library by this descriptor's path, so the number must never be reused.
                std::mem::forget(file);
            }),
            None => {
                let (dir, path) = on_disk(image)
                    .map_err(|error| Error::io("write to", &std::env::temp_dir(), &error))?;
                let opened = open(&path);
                // Windows keeps a loaded library's file; elsewhere the mapping outlives it.
                let _ = fs::remove_dir_all(dir);
                opened
            }
        };
        let library = opened.map_err(|error| {
            let cause = cause(&error);
            let what = format!(
                "the system cannot load `{}`: {}",
                image.file(),
                cause
                    .split_once(": ")
                    .filter(|(path, _)| path.starts_with("/proc/self/"))
                    .map_or(&*cause, |(_, why)| why)
            );
            Error::new(
                ErrorKind::Io,
                what,
                "put the libraries that it needs on the loader's path, or add them to `links`",
            )
        })?;
        let exports = elf::exports(image.as_bytes())
            .unwrap_or_default()
            .into_iter()
            .map(String::from)
            .collect();
        let library = Self(Box::leak(Box::new(Loaded {
            file: image.file().into(),
            library,
            exports,
        })));
        loaded.insert(image.stamp.checksum, library.clone());
        Ok(library)
    }

    /// Looks up an exported function, or the address of a variable.
    ///
    /// # Safety
    /// `T` must be the function's true type, or a pointer to the variable's.
    pub unsafe fn get<T: Copy>(&self, name: &str) -> Result<Symbol<T>> {
        if size_of::<T>() != size_of::<*const ()>() {
            let what = format!("`{name}` cannot be a `{}`", std::any::type_name::<T>());
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                what,
                "ask for an `extern \"C\" fn` or a raw pointer",
            ));
        }
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let found = unsafe { self.0.library.get::<T>(name) };
        found.map(|symbol| Symbol(*symbol)).map_err(|_| {
            let what = format!("no symbol `{name}` in `{}`", self.0.file);
            let mangled = format!("_Z{}{name}", name.len());
            match self
                .0
                .exports
                .iter()
                .any(|export| export.starts_with(&mangled))
                || self.0.exports.is_empty()
            {
                true => Error::new(
                    ErrorKind::UnknownName,
                    what,
                    "export it, and declare it `extern \"C\"`",
                ),
                false => Error::unknown(
                    "symbol",
                    name,
                    &self.0.file,
                    self.0.exports.iter().map(String::as_str),
                ),
            }
        })
    }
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

/// A file that exists only in this process, where the system allows one.
#[cfg(target_os = "linux")]
fn in_memory(bytes: &[u8]) -> Option<(fs::File, PathBuf)> {
    use std::os::fd::FromRawFd;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"cukiln".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new and ours alone.
    let mut file = (descriptor >= 0).then(|| unsafe { fs::File::from_raw_fd(descriptor) })?;
    file.write_all(bytes).ok()?;
    let path = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
    path.exists().then_some((file, path))
}

#[cfg(not(target_os = "linux"))]
fn in_memory(_: &[u8]) -> Option<(fs::File, PathBuf)> {
    None
}

/// A copy in a new private folder: the folder, and the file.
fn on_disk(image: &Image) -> io::Result<(PathBuf, PathBuf)> {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_nanos();
    let dir = std::env::temp_dir().join(format!("cukiln-{}-{now}", std::process::id()));
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(&dir)?;
    let path = dir.join(image.file());
    fs::File::create_new(&path)?.write_all(image.as_bytes())?;
    Ok((dir, path))
}
