//! Modules that are loaded on a device, and their globals.

mod bindings;
mod function;
mod kernel;
mod occupancy;

pub use bindings::{Bindings, Declared, Variant, is};
pub use kernel::{Argument, Kernel, arg};
pub use occupancy::Occupancy;

use crate::driver::{Handle, NOT_FOUND, Relaxed};
use crate::order::Interest;
use crate::retired::Resource;
use crate::{Device, DeviceValue, Error, ErrorKind, Global, Image, Reason, Refusal, Result};
use cukiln_stamp::{elf, image, left_out::Notice, text::nearest};
use function::Function;
use std::ffi::{CStr, CString, c_int};
use std::sync::atomic::AtomicBool;
use std::{fmt, ptr, sync::Arc};

/// A module loaded on a device. Clones share it.
///
/// Loading waits for all kernels on the device, and so does unloading. So dropping the last clone only waits for
/// cukiln's own kernels, and the module is unloaded with the next load or [`Device::synchronize`]. It stays for good if
/// a graph may hold one of its kernels.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    device: Device,
    handle: Handle,
    /// Sorted by name.
    functions: Vec<Function>,
    /// The driver documents no lifetime for an image, so it stays until the module is unloaded.
    image: Arc<Image>,
    /// Whether it must never be unloaded: it is embedded, or one of its kernels went into a graph.
    is_permanent: AtomicBool,
    /// A global may be looked up and read after the launch that wrote it.
    _interest: Option<Interest>,
}

/// Gives `image` to the driver, which compiles it if it is PTX.
fn load_image(image: &Image, device: &Device) -> Result<Handle> {
    const ERROR_LOG_BUFFER: c_int = 5;
    const ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
    let entered = device.enter()?;
    let _relaxed = Relaxed::new(entered.driver);
    device.give_back_retired();
    let mut handle = Handle::NULL;
    let mut log = vec![0u8; 16 << 10];
    let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [
        log.as_mut_ptr().cast(),
        ptr::without_provenance_mut(log.len() - 1),
    ];
    // SAFETY: the image is whole, aligned and terminated; the two options have their two values.
    let code = unsafe {
        (entered.driver.cuModuleLoadDataEx)(
            &mut handle,
            image.as_ptr(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    if code != 0 {
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        let action = format!("loading `{}` on {}", image.file(), device.name());
        return Err(entered.driver.error_with_log(code, &action, &log));
    }
    Ok(handle)
}

/// The symbol of a variable. That of `ns::table` is `_ZN2ns5tableE`, and one outside all namespaces keeps its name.
fn variable_symbol(name: &str) -> String {
    if !name.contains("::") {
        return name.into();
    }
    let parts: String = name
        .split("::")
        .map(|part| format!("{}{part}", part.len()))
        .collect();
    format!("_ZN{parts}E")
}

/// Whether `image` has a variable that a program could read.
fn has_globals(image: &Image) -> bool {
    let is_users = |name: &str| {
        !name.starts_with(['$', '.']) && !name.starts_with("__") && !name.contains("_INTERNAL_")
    };
    match image.as_ptx() {
        Some(ptx) => {
            let variables = ptx
                .lines()
                .filter(|line| line.starts_with('.') && line.contains(".global "));
            variables
                .filter_map(|line| {
                    line.split(['[', '=', ';'])
                        .next()?
                        .split_whitespace()
                        .last()
                })
                .any(is_users)
        }
        None => variables(image).into_iter().any(is_users),
    }
}

/// The symbols of a cubin's variables. PTX has no such table.
fn variables(image: &Image) -> Vec<&str> {
    const STT_OBJECT: u8 = 1;
    let symbols =
        elf::sections(image.as_bytes()).and_then(|sections| elf::symbols(&sections, elf::SYMTAB));
    let objects = symbols
        .unwrap_or_default()
        .into_iter()
        .filter(|symbol| symbol.info & 0xf == STT_OBJECT);
    objects.map(|symbol| symbol.name).collect()
}

impl Module {
    pub(crate) fn load(image: Image, device: &Device, is_permanent: bool) -> Result<Self> {
        let kernels = image::kernels(image.as_bytes())
            .map_err(|why| Refusal::new(Reason::Damaged, image.file(), why, "a cubin or PTX"))?;
        let left_out = if image.stamp.is_partial() {
            Notice::all_in(image.as_bytes())
        } else {
            Vec::new()
        };
        let functions = kernels
            .iter()
            .map(|kernel| Function::new(kernel, &left_out))
            .collect();
        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            handle: load_image(&image, device)?,
            functions,
            _interest: has_globals(&image).then(|| Interest::new(device)),
            image: Arc::new(image),
            is_permanent: AtomicBool::new(is_permanent),
        })))
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The image that was chosen.
    pub fn image(&self) -> &Image {
        &self.0.image
    }

    fn position(&self, symbol: &str) -> Option<usize> {
        self.0
            .functions
            .binary_search_by(|function| function.name.as_str().cmp(symbol))
            .ok()
    }

    /// Looks a kernel up by its symbol, which is its name if it is `extern "C"`.
    pub fn kernel(&self, symbol: &str) -> Result<Kernel> {
        let names = self
            .0
            .functions
            .iter()
            .map(|function| function.name.as_str());
        let index = self
            .position(symbol)
            .ok_or_else(|| Error::unknown("kernel", symbol, self.image().file(), names))?;
        Ok(Kernel {
            module: self.clone(),
            index,
        })
    }

    /// Loads all its kernels now. See [`Kernel::preload`].
    pub fn preload(&self) -> Result<()> {
        (0..self.0.functions.len()).try_for_each(|index| {
            Kernel {
                module: self.clone(),
                index,
            }
            .preload()
        })
    }

    /// Looks up a `__device__` or `__constant__` variable, as an array of `T`. One in a namespace is named as `ns::table`.
    ///
    /// # Safety
    /// The variable must hold valid values of `T`, and kernels must be able to take those written to it.
    pub unsafe fn global<T: DeviceValue>(&self, name: &str) -> Result<Global<T>> {
        let symbol = CString::new(variable_symbol(name)).unwrap_or_default();
        if symbol.is_empty() {
            return Err(self.unknown_global(name));
        }
        let entered = self.device().enter()?;
        let mut address = 0;
        let mut size = 0;
        // SAFETY: the module is loaded and the pointers are valid.
        let code = unsafe {
            (entered.driver.cuModuleGetGlobal_v2)(
                &mut address,
                &mut size,
                self.0.handle,
                symbol.as_ptr(),
            )
        };
        match code {
            0 => Global::new(self, name, address, size),
            NOT_FOUND => Err(self.unknown_global(name)),
            _ => Err(entered.driver.error(code, "cuModuleGetGlobal")),
        }
    }

    fn unknown_global(&self, name: &str) -> Error {
        let file = self.image().file();
        let mut variables = variables(self.image());
        variables.retain(|name| !name.starts_with(['_', '.']));
        match nearest(name, variables) {
            Some(nearest) => Error::unknown("global", name, file, [nearest]),
            None => {
                let what = format!("no global `{name}` in `{file}`");
                let help = "give its name with its namespaces, or its symbol";
                Error::new(ErrorKind::UnknownName, what, help)
            }
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if *self.is_permanent.get_mut() {
            std::mem::forget(Arc::clone(&self.image));
        } else {
            self.device
                .retire(Resource::Module(self.handle, Arc::clone(&self.image)));
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({} on {:?})", self.image().file(), self.device())
    }
}
