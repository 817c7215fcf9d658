//! What generated `Library` types, and the checks of static libraries, stand on.

use super::Library;
use super::exceptions::Catcher;
use crate::catalog::Expected;
use crate::device::Entered;
use crate::driver::Handle;
use crate::image::check_interface;
use crate::{Arch, Bundle, Device, Error, ErrorKind, Result, StreamRef};
use cukiln_stamp::select_library;
use std::{ffi::c_void, fmt, sync::Arc};

/// A library's function as generated code knows it.
pub struct DeclaredFunction {
    /// Its symbol.
    pub symbol: &'static str,
    /// The architectures whose builds have it, for messages.
    pub archs: &'static str,
}

/// The build of a library for one device, whose functions have been matched with generated methods.
#[derive(Clone)]
pub struct Functions {
    library: Library,
    device: Device,
    declared: &'static [DeclaredFunction],
    addresses: Arc<[Option<Handle>]>,
    catcher: Option<Catcher>,
}

/// A function that is about to be called. Its device's context is current while this lives.
pub struct Call<'a> {
    symbol: &'static str,
    address: Handle,
    catcher: Option<Catcher>,
    device: &'a Device,
    _entered: Entered,
}

impl Functions {
    /// Loads the build of the library `name` that suits `device`, if its signatures have one of these `digests`.
    ///
    /// # Safety
    /// The library's constructors must be sound.
    pub unsafe fn load(
        bundle: &Bundle,
        device: &Device,
        name: &str,
        declared: &'static [DeclaredFunction],
        digests: &[&str],
    ) -> Result<Self> {
        let build = bundle.choose_library(name, device.machine())?;
        // A stamp of cache version 1.0 has none, and neither has one from a set without bindings.
        if let Some(signatures) = build.stamp.signatures {
            check_interface(&build.file, signatures, digests)?;
        }
        // SAFETY: the caller vouches for the constructors.
        let library = unsafe { bundle.library_for(name, device.machine())? };
        let address = |function: &DeclaredFunction| {
            // The system's loader would also search the libraries that this one links.
            let is_own = library.0.defines(function.symbol);
            // SAFETY: it is only an address so far.
            let symbol = is_own
                .then(|| unsafe { library.get::<*mut c_void>(function.symbol) })?
                .ok()?;
            Some(Handle(*symbol))
        };
        let addresses = declared.iter().map(address).collect();
        Ok(Self {
            catcher: Catcher::of(&library),
            library,
            device: device.clone(),
            declared,
            addresses,
        })
    }

    /// The library.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Prepares a call of declared function number `index`.
    #[inline]
    pub fn enter(&self, index: usize) -> Result<Call<'_>> {
        let address = self.addresses[index].ok_or_else(|| self.absent(&self.declared[index]))?;
        Ok(Call {
            symbol: self.declared[index].symbol,
            address,
            catcher: self.catcher,
            device: &self.device,
            _entered: self.device.enter()?,
        })
    }

    #[cold]
    fn absent(&self, DeclaredFunction { symbol, archs }: &DeclaredFunction) -> Error {
        let archs = if archs.is_empty() {
            "none of this build's archs"
        } else {
            archs
        };
        let what = format!(
            "the function `{symbol}` is not in `{}`: it is built for {archs}",
            self.library.file()
        );
        let native = Arch::from(self.device.capability());
        let help = format!(
            "call it on a GPU that has it, or make the source define it for {native} and build that"
        );
        Error::new(ErrorKind::KernelNotInImage, what, help)
    }
}

impl Call<'_> {
    /// The function.
    ///
    /// # Safety
    /// `F` must be a pointer to its true type.
    #[inline]
    pub unsafe fn function<F: Copy>(&self) -> F {
        // SAFETY: the caller vouches for the type, which is an address.
        unsafe { std::mem::transmute_copy(&self.address) }
    }

    /// Runs `call`, which calls the function. A C++ exception that leaves it becomes the error.
    #[inline]
    pub fn catching<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        match self.catcher {
            Some(catcher) => catcher.run(self.symbol, call),
            None => Ok(call()),
        }
    }

    /// Notes that the function has queued work on `stream`.
    #[inline]
    pub fn used(&self, stream: StreamRef<'_>) -> Result<()> {
        let (driver, work) = (self.device.driver(), self.device.work());
        if work.is_of_interest() && driver.is_capturing(stream.handle) != Ok(true) {
            work.note(stream)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library({} on {:?})", self.library.file(), self.device)
    }
}

/// A static library, which is linked into the program, on one device.
#[derive(Clone)]
pub struct Linked {
    device: Device,
    catcher: Option<Catcher>,
}

impl Linked {
    /// # Safety
    /// `catcher` must be null, or the library's function for catching exceptions.
    pub unsafe fn new(device: &Device, catcher: *mut c_void) -> Self {
        Self {
            device: device.clone(),
            // SAFETY: the caller vouches for it.
            catcher: unsafe { Catcher::at(catcher) },
        }
    }

    /// Prepares a call of the function at `address`.
    #[inline]
    pub fn enter(&self, symbol: &'static str, address: *mut c_void) -> Result<Call<'_>> {
        Ok(Call {
            symbol,
            address: Handle(address),
            catcher: self.catcher,
            device: &self.device,
            _entered: self.device.enter()?,
        })
    }
}

impl fmt::Debug for Linked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library(static, on {:?})", self.device)
    }
}

/// Checks that the static library `name`, which is linked into the program, can run on `device`.
pub fn check_static(expected: &Expected, name: &str, device: &Device) -> Result<()> {
    let artifacts = expected.named(name)?;
    for library in artifacts.iter().filter(|artifact| artifact.is_library()) {
        select_library(name, &[&library.stamp], device.machine())?;
    }
    Ok(())
}
