//! Shared libraries, loaded from the very bytes that were checked.

mod exceptions;
mod functions;
pub(crate) mod siblings;
mod system;
pub(crate) mod versions;

pub use functions::{Call, DeclaredFunction, Functions, Linked, check_static};
pub(crate) use system::cause;

use crate::{Error, ErrorKind, Image, Reason, Refusal, Result, lock};
use cukiln_stamp::{Digest, Stamp, exports};
use std::collections::BTreeMap;
use std::{ops::Deref, sync::Mutex};

/// A loaded shared library. It is never unloaded, because the CUDA runtime inside it has registered exit handlers.
#[derive(Clone, Debug)]
pub struct Library(&'static Loaded);

#[derive(Debug)]
struct Loaded {
    file: String,
    library: libloading::Library,
    exports: Vec<String>,
}

impl Loaded {
    fn defines(&self, symbol: &str) -> bool {
        self.exports
            .binary_search_by(|export| export.as_str().cmp(symbol))
            .is_ok()
    }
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

/// Every library that any bundle has loaded into this process.
struct Registry {
    by_checksum: BTreeMap<Digest, Library>,
    /// The first that had each soname, which is the one that the system's loader gives to all that link it.
    by_soname: BTreeMap<String, Stamp>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    by_checksum: BTreeMap::new(),
    by_soname: BTreeMap::new(),
});

impl Registry {
    /// Checks that `library` would be connected with `sibling`, and not with another of its soname.
    fn check_soname(&self, library: &Image, sibling: &Image) -> Result<(), Refusal> {
        let holder = siblings::soname(sibling).and_then(|soname| self.by_soname.get(soname));
        let Some(holder) = holder.filter(|holder| holder.checksum != sibling.stamp.checksum) else {
            return Ok(());
        };
        let describe = |stamp: &Stamp| {
            let origin = &stamp.origin;
            format!(
                "the `{}` of {} {} (checksum {})",
                sibling.file(),
                origin.set,
                origin.version,
                stamp.checksum.short()
            )
        };
        let found = format!(
            "{}, which is already loaded and would be linked instead",
            describe(holder)
        );
        let help = "give the two libraries different names, or load only one of them in a process";
        Err(Refusal::new(
            Reason::Name,
            library.file(),
            found,
            describe(&sibling.stamp),
        )
        .with_help(help))
    }

    /// # Safety
    /// The library's constructors must be sound.
    unsafe fn load(&mut self, image: &Image) -> Result<Library> {
        if let Some(library) = self.by_checksum.get(&image.stamp.checksum) {
            return Ok(library.clone());
        }
        // SAFETY: the caller vouches for the constructors.
        let library = unsafe { system::load(image)? };
        let exports = exports(image.as_bytes()).unwrap_or_default();
        let library = Library(Box::leak(Box::new(Loaded {
            file: image.file().into(),
            library,
            exports: exports.into_iter().map(String::from).collect(),
        })));
        self.by_checksum
            .insert(image.stamp.checksum, library.clone());
        if let Some(soname) = siblings::soname(image) {
            self.by_soname
                .entry(soname.into())
                .or_insert_with(|| image.stamp.clone());
        }
        Ok(library)
    }
}

impl Library {
    /// Loads `siblings` in their order, and then `image`.
    ///
    /// # Safety
    /// The libraries' constructors must be sound.
    pub(crate) unsafe fn load(image: &Image, siblings: &[Image]) -> Result<Self> {
        let mut registry = lock(&REGISTRY);
        for sibling in siblings {
            registry.check_soname(image, sibling)?;
        }
        for sibling in siblings {
            // SAFETY: the caller vouches for the constructors.
            unsafe { registry.load(sibling)? };
        }
        // SAFETY: as above.
        unsafe { registry.load(image) }
    }

    /// Its name in the bundle.
    pub fn file(&self) -> &str {
        &self.0.file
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
        found
            .map(|symbol| Symbol(*symbol))
            .map_err(|_| self.unknown_symbol(name))
    }

    fn unknown_symbol(&self, name: &str) -> Error {
        let Loaded { file, exports, .. } = self.0;
        let mangled = format!("_Z{}{name}", name.len());
        let is_mangled = exports.iter().any(|export| export.starts_with(&mangled));
        if is_mangled || exports.is_empty() {
            let what = format!("no symbol `{name}` in `{file}`");
            return Error::new(
                ErrorKind::UnknownName,
                what,
                "export it, and declare it `extern \"C\"`",
            );
        }
        Error::unknown("symbol", name, file, exports.iter().map(String::as_str))
    }
}
