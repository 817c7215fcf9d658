//! Loaded modules, and launching their kernels.

use crate::driver::{Handle, LaunchAttribute, LaunchConfig, NOT_FOUND, call};
use crate::{
    Arch, Bundle, Device, DeviceValue, Error, ErrorKind, Global, Image, Launch, Reason, Refusal,
    Result, lock,
};
use cukiln_stamp::{elf, image, text::counted};
use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fmt, ptr};

/// A module loaded on a device. Clones share it, and the last one unloads it after the device has finished.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    device: Device,
    handle: Handle,
    /// Sorted by name.
    functions: Vec<Function>,
    /// The driver documents no lifetime for an image, so it stays until the module is unloaded.
    image: Image,
}

struct Function {
    name: String,
    sizes: Vec<usize>,
    handle: OnceLock<Handle>,
    /// The dynamic shared memory that it is known to accept. It only grows, under `raising`.
    shared: AtomicU32,
    raising: Mutex<()>,
}

/// A kernel that was looked up by name.
#[derive(Clone, Debug)]
pub struct Kernel {
    module: Module,
    index: usize,
}

/// A value for [`Kernel::launch`]: any [`DeviceValue`]. Give a buffer as `&buffer.as_ptr()`.
pub trait Argument: sealed::Sealed {}

impl<T: DeviceValue> Argument for T {}

mod sealed {
    pub trait Sealed {}

    impl<T: crate::DeviceValue> Sealed for T {}
}

/// One combination of a module's `variants`. The generated `Variant` types implement it.
pub trait Variant: Copy + Send + Sync + 'static {
    /// The generated `Module` type.
    type Module;
    /// The module's name.
    const MODULE: &'static str;
    /// Every variant that was built.
    const ALL: &'static [Self];

    /// Its name, such as `TILE=8-UNROLL=1`.
    fn name(self) -> &'static str;

    /// Checks and loads this variant.
    fn load(self, bundle: &Bundle, device: &Device) -> Result<Self::Module>;
}

impl Module {
    pub(crate) fn load(image: Image, device: &Device) -> Result<Self> {
        const ERROR_LOG_BUFFER: c_int = 5;
        const ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
        let kernels = image::kernels(image.as_bytes());
        let kernels = kernels
            .map_err(|why| Refusal::new(Reason::Damaged, image.file(), why, "a cubin or PTX"))?;
        let function = |kernel: image::Kernel<'_>| Function {
            name: kernel.name.into(),
            sizes: kernel.params.iter().map(|param| param.size).collect(),
            handle: OnceLock::new(),
            shared: AtomicU32::new(0),
            raising: Mutex::new(()),
        };
        let functions = kernels.into_iter().map(function).collect();
        let (entered, mut handle, mut log) = (device.enter()?, Handle::NULL, vec![0u8; 16 << 10]);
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
        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            handle,
            functions,
            image,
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

    /// Looks up a `__device__` or `__constant__` variable, as an array of `T`. One in a namespace is named as `ns::table`.
    ///
    /// # Safety
    /// The variable must hold valid values of `T`, and kernels must be able to take those written to it.
    pub unsafe fn global<T: DeviceValue>(&self, name: &str) -> Result<Global<T>> {
        let (entered, mut address, mut size) = (self.device().enter()?, 0, 0);
        let scoped: String = name
            .split("::")
            .map(|part| format!("{}{part}", part.len()))
            .collect();
        let symbol = CString::new(if name.contains("::") {
            format!("_ZN{scoped}E")
        } else {
            name.into()
        })
        .unwrap_or_default();
        // SAFETY: the module is loaded and the pointers are valid.
        match unsafe {
            (entered.driver.cuModuleGetGlobal_v2)(
                &mut address,
                &mut size,
                self.0.handle,
                symbol.as_ptr(),
            )
        } {
            0 => Global::new(self, name, address, size),
            NOT_FOUND => {
                let symbols = elf::sections(self.image().as_bytes())
                    .and_then(|all| elf::symbols(&all, elf::SYMTAB));
                let objects = symbols
                    .iter()
                    .flatten()
                    .filter(|s| s.info & 0xf == 1 && !s.name.starts_with(['_', '.']));
                Err(
                    match cukiln_stamp::text::nearest(name, objects.map(|symbol| symbol.name)) {
                        Some(nearest) => {
                            Error::unknown("global", name, self.image().file(), [nearest])
                        }
                        None => {
                            let what = format!("no global `{name}` in `{}`", self.image().file());
                            Error::new(
                                ErrorKind::UnknownName,
                                what,
                                "give its name with its namespaces, or its symbol",
                            )
                        }
                    },
                )
            }
            code => Err(entered.driver.error(code, "cuModuleGetGlobal")),
        }
    }

    /// The function's handle. The context must be current.
    #[inline]
    fn handle(&self, function: &Function, driver: &crate::driver::Driver) -> Result<Handle> {
        if let Some(handle) = function.handle.get() {
            return Ok(*handle);
        }
        let (name, mut handle) = (
            CString::new(function.name.as_str()).unwrap_or_default(),
            Handle::NULL,
        );
        // SAFETY: the module is loaded and the pointers are valid.
        unsafe {
            call!(
                driver,
                cuModuleGetFunction(&mut handle, self.0.handle, name.as_ptr())
            )?
        };
        Ok(*function.handle.get_or_init(|| handle))
    }

    #[cold]
    fn raise_shared(&self, function: &Function, bytes: u32) -> Result<()> {
        const SHARED_SIZE_BYTES: c_int = 1;
        const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
        let (_raising, entered) = (lock(&function.raising), self.device().enter()?);
        let (driver, mut fixed, mut allowed) = (entered.driver, 0, 0);
        let handle = self.handle(function, driver)?;
        // SAFETY: the function is loaded and the pointers are valid.
        unsafe {
            call!(
                driver,
                cuFuncGetAttribute(&mut fixed, SHARED_SIZE_BYTES, handle)
            )?;
            call!(
                driver,
                cuFuncGetAttribute(&mut allowed, MAX_DYNAMIC_SHARED_SIZE_BYTES, handle)
            )?;
        }
        if bytes > allowed as u32 {
            let limit = self
                .device()
                .max_shared_memory()
                .saturating_sub(fixed as u32);
            if bytes > limit {
                let what = format!(
                    "`{}` asks for {bytes} bytes of dynamic shared memory",
                    function.name
                );
                let help = format!(
                    "{} allows it {limit}, beside its {fixed} static bytes",
                    self.device().name()
                );
                return Err(Error::new(ErrorKind::InvalidArgument, what, help));
            }
            // SAFETY: the function is loaded.
            unsafe {
                call!(
                    driver,
                    cuFuncSetAttribute(handle, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes as c_int)
                )?
            };
        }
        function
            .shared
            .fetch_max(bytes.max(allowed as u32), Ordering::Release);
        Ok(())
    }

    /// # Safety
    /// `args` must point to one value of the right size for each parameter, and the kernel must be sound with them.
    #[inline]
    unsafe fn launch(
        &self,
        index: usize,
        launch: &Launch<'_>,
        args: &mut [*mut c_void],
    ) -> Result<()> {
        const CLUSTER_DIMENSION: u32 = 4;
        let function = &self.0.functions[index];
        let (grid, block) = (launch.grid.to_array(), launch.block.to_array());
        if grid.contains(&0) {
            return Ok(());
        }
        if launch.shared > function.shared.load(Ordering::Acquire) {
            self.raise_shared(function, launch.shared)?;
        }
        let entered = self.device().enter()?;
        let (driver, shared, stream, args) = (
            entered.driver,
            launch.shared,
            launch.stream,
            args.as_mut_ptr(),
        );
        let handle = self.handle(function, driver)?;
        let code = match (launch.cluster, driver.cuLaunchKernelEx) {
            (None, _) => {
                let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
                // SAFETY: the caller vouches for the arguments and the stream.
                unsafe {
                    (driver.cuLaunchKernel)(
                        handle,
                        gx,
                        gy,
                        gz,
                        bx,
                        by,
                        bz,
                        shared,
                        stream,
                        args,
                        ptr::null_mut(),
                    )
                }
            }
            (Some(cluster), Some(launch_ex)) if self.device().capability().major >= 9 => {
                let mut attribute = LaunchAttribute {
                    id: CLUSTER_DIMENSION,
                    padding: 0,
                    value: [0; 16],
                };
                attribute.value[..3].copy_from_slice(&cluster.to_array());
                let config = LaunchConfig {
                    grid,
                    block,
                    shared,
                    stream,
                    attributes: &attribute,
                    attribute_count: 1,
                };
                // SAFETY: as above, and the configuration outlives the call.
                unsafe { launch_ex(&config, handle, args, ptr::null_mut()) }
            }
            (Some(_), _) => {
                let what = format!(
                    "cannot launch `{}` in clusters on {:?}",
                    function.name,
                    self.device()
                );
                let help = "clusters need compute capability 9.0 and a driver for CUDA 11.8";
                return Err(Error::new(ErrorKind::Unsupported, what, help));
            }
        };
        match code {
            0 => Ok(()),
            _ => Err(driver.error(
                code,
                &format!(
                    "launching `{}` with grid {grid:?} and block {block:?}",
                    function.name
                ),
            )),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and none of its kernels runs once the context is idle.
        self.device.release(|driver| unsafe {
            (driver.cuCtxSynchronize)();
            (driver.cuModuleUnload)(self.handle)
        });
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({} on {:?})", self.image().file(), self.device())
    }
}

impl Kernel {
    /// The size of each parameter in bytes, from the image's own table.
    pub fn param_sizes(&self) -> &[usize] {
        &self.module.0.functions[self.index].sizes
    }

    /// Launches the kernel, after checking the number and sizes of `args`.
    ///
    /// # Safety
    /// Each argument must have its parameter's type, and the kernel must be sound with them: it stays within its
    /// buffers, writes only valid values, and races with nothing.
    pub unsafe fn launch(&self, launch: Launch<'_>, args: &[&dyn Argument]) -> Result<()> {
        let function = &self.module.0.functions[self.index];
        let sizes = || args.iter().map(|arg| size_of_val(*arg));
        if !sizes().eq(function.sizes.iter().copied()) {
            let (name, wanted, given) =
                (&function.name, &function.sizes, sizes().collect::<Vec<_>>());
            let what = format!(
                "`{name}` takes {} of {wanted:?} bytes, but was given {} of {given:?}",
                counted(wanted.len(), "argument"),
                given.len()
            );
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                what,
                "match its signature, or use the generated method",
            ));
        }
        let (mut few, mut many) = ([ptr::null_mut(); 64], Vec::new());
        let pointers = few.get_mut(..args.len()).unwrap_or_else(|| {
            many.resize(args.len(), ptr::null_mut());
            &mut many
        });
        pointers
            .iter_mut()
            .zip(args)
            .for_each(|(pointer, value)| *pointer = arg(*value));
        // SAFETY: the sizes match, and the caller vouches for the rest.
        unsafe { self.module.launch(self.index, &launch, pointers) }
    }

    /// The `CUfunction`, valid while this kernel or its module lives.
    pub fn as_raw(&self) -> Result<*mut c_void> {
        let entered = self.module.device().enter()?;
        Ok(self
            .module
            .handle(&self.module.0.functions[self.index], entered.driver)?
            .0)
    }
}

/// An entry of the driver's argument array, which it only reads.
#[inline]
pub fn arg<T: ?Sized>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

/// A kernel as generated code knows it: its symbols, of which an image has at most one, its parameters' sizes, and the
/// architectures that have it.
pub struct Declared(
    pub &'static [&'static str],
    pub &'static [usize],
    pub &'static str,
);

/// A module whose kernels have been matched with generated methods.
#[derive(Clone)]
pub struct Bindings {
    module: Module,
    declared: &'static [Declared],
    indices: Arc<[Option<usize>]>,
}

impl Bindings {
    /// Loads a module, and checks `declared` against the image's own parameter table.
    pub fn load(
        bundle: &Bundle,
        device: &Device,
        name: &str,
        declared: &'static [Declared],
    ) -> Result<Self> {
        let module = bundle.module(name, device)?;
        let index = |Declared(symbols, sizes, _): &Declared| match symbols
            .iter()
            .find_map(|name| module.position(name))
        {
            Some(index) if module.0.functions[index].sizes != *sizes => {
                let Function {
                    name, sizes: found, ..
                } = &module.0.functions[index];
                let found = format!("`{name}` with parameters of {found:?} bytes");
                Err(Refusal::new(
                    Reason::Interface,
                    module.image().file(),
                    found,
                    format!("{sizes:?}"),
                ))
            }
            index => Ok(index),
        };
        let indices = declared.iter().map(index).collect::<Result<_, _>>()?;
        Ok(Self {
            module,
            declared,
            indices,
        })
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Looks a kernel up by its symbol, knowing which other images have it.
    pub fn kernel(&self, symbol: &str) -> Result<Kernel> {
        let declared = self
            .declared
            .iter()
            .find(|declared| declared.0.contains(&symbol));
        self.module
            .kernel(symbol)
            .map_err(|error| declared.map_or(error, |declared| self.absent(declared)))
    }

    /// Launches declared kernel number `kernel`.
    ///
    /// # Safety
    /// `args` must point to values of the declared sizes, and the kernel must be sound with them.
    #[inline]
    pub unsafe fn launch(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        args: &mut [*mut c_void],
    ) -> Result<()> {
        match self.indices[kernel] {
            // SAFETY: `load` matched the sizes with the image's, and the caller vouches for the rest.
            Some(index) => unsafe { self.module.launch(index, launch, args) },
            None => Err(self.absent(&self.declared[kernel])),
        }
    }

    #[cold]
    fn absent(&self, Declared(symbols, _, archs): &Declared) -> Error {
        let symbol = symbols[0];
        let archs = if archs.is_empty() {
            "none of this build's archs"
        } else {
            archs
        };
        let what = format!(
            "the kernel `{symbol}` is not in `{}`: it is built for {archs}",
            self.module.image().file()
        );
        let native = Arch::from(self.module.device().capability());
        let help = format!(
            "run it on a GPU that has it, or make the source define it for {native} and build that"
        );
        Error::new(ErrorKind::KernelNotInImage, what, help)
    }
}

impl fmt::Debug for Bindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}
