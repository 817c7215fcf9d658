//! The CUDA driver, opened at run time: its functions as `cuda.h` declares them, and its errors in words.

use crate::remedy::remedy;
use crate::{CudaVersion, Error, ErrorKind, Result, library::cause};
use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

/// A driver object: a context, module, function, stream or event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: the driver's objects may be used from any thread, and we never dereference them.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
    /// The legacy default stream and the calling thread's own, by the names that mean the same in all code.
    pub const LEGACY: Self = Self(std::ptr::without_provenance_mut(1));
    pub const PER_THREAD: Self = Self(std::ptr::without_provenance_mut(2));
}

/// `CUlaunchAttribute`, whose value is a 64-byte union at offset 8.
#[derive(Default)]
#[repr(C, align(8))]
pub(crate) struct LaunchAttribute {
    pub id: c_uint,
    pub padding: c_uint,
    pub value: [c_uint; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

// The values of `CUresult` that mean more to us than a failed call.
pub(crate) const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
pub(crate) const NO_DEVICE: u32 = 100;
pub(crate) const NOT_FOUND: u32 = 500;
pub(crate) const CAPTURE_IMPLICIT: u32 = 906;

/// Defines `Driver`, with a field for each function. An older driver may lack the optional ones.
macro_rules! functions {
    (required { $($name:ident($($arg:ty),*);)* } optional { $($new:ident($($new_arg:ty),*);)* }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(crate) struct Driver {
            $(pub $name: unsafe extern "system" fn($($arg),*) -> u32,)*
            $(pub $new: Option<unsafe extern "system" fn($($new_arg),*) -> u32>,)*
            /// Keeps the functions above alive.
            _library: libloading::Library,
        }

        impl Driver {
            /// Finds the functions, or names one that is missing.
            fn resolve(library: libloading::Library) -> Result<Self, &'static str> {
                // SAFETY: each type is the one that cuda.h gives the symbol of that exact name.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)*
                        $($new: library.get(stringify!($new)).ok().map(|symbol| *symbol),)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    required {
        cuInit(c_uint);
        cuDriverGetVersion(*mut c_int);
        cuGetErrorName(u32, *mut *const c_char);
        cuGetErrorString(u32, *mut *const c_char);
        cuDeviceGetCount(*mut c_int);
        cuDeviceGet(*mut c_int, c_int);
        cuDeviceGetName(*mut c_char, c_int, c_int);
        cuDeviceGetAttribute(*mut c_int, c_int, c_int);
        cuDevicePrimaryCtxRetain(*mut Handle, c_int);
        cuDevicePrimaryCtxRelease_v2(c_int);
        cuCtxGetCurrent(*mut Handle);
        cuCtxSetCurrent(Handle);
        cuCtxPushCurrent_v2(Handle);
        cuCtxPopCurrent_v2(*mut Handle);
        cuCtxSynchronize();
        cuModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
        cuModuleUnload(Handle);
        cuModuleGetFunction(*mut Handle, Handle, *const c_char);
        cuModuleGetGlobal_v2(*mut u64, *mut usize, Handle, *const c_char);
        cuFuncGetAttribute(*mut c_int, c_int, Handle);
        cuFuncSetAttribute(Handle, c_int, c_int);
        cuLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void);
        cuMemAlloc_v2(*mut u64, usize);
        cuMemFree_v2(u64);
        cuMemcpyHtoD_v2(u64, *const c_void, usize);
        cuMemcpyDtoH_v2(*mut c_void, u64, usize);
        cuMemsetD8_v2(u64, u8, usize);
        cuStreamCreate(*mut Handle, c_uint);
        cuStreamSynchronize(Handle);
        cuStreamWaitEvent(Handle, Handle, c_uint);
        cuStreamDestroy_v2(Handle);
        cuEventCreate(*mut Handle, c_uint);
        cuEventRecord(Handle, Handle);
        cuEventSynchronize(Handle);
        cuEventElapsedTime(*mut f32, Handle, Handle);
        cuEventDestroy_v2(Handle);
    }
    optional {
        cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void);
        cuFuncLoad(Handle);
        cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);
        cuOccupancyMaxPotentialBlockSize(*mut c_int, *mut c_int, Handle, *const c_void, usize, c_int);
        cuStreamIsCapturing(Handle, *mut c_int);
        cuThreadExchangeStreamCaptureMode(*mut c_int);
        cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle);
        cuMemsetD8Async(u64, u8, usize, Handle);
        cuMemAllocAsync(*mut u64, usize, Handle);
        cuMemFreeAsync(u64, Handle);
        cuStreamGetId(Handle, *mut u64);
        cuOccupancyMaxActiveClusters(*mut c_int, Handle, *const LaunchConfig);
    }
}

/// Calls a driver function and turns its result into a `Result<()>`. It is as unsafe as that function.
macro_rules! call {
    ($driver:expr, $name:ident($($arg:expr),*)) => {
        $driver.check(($driver.$name)($($arg),*), stringify!($name))
    };
}
pub(crate) use call;

impl Driver {
    /// The driver, opened but perhaps without a device. A failure is not remembered.
    pub fn open() -> Result<&'static Self> {
        static DRIVER: OnceLock<Driver> = OnceLock::new();
        if let Some(driver) = DRIVER.get() {
            return Ok(driver);
        }
        let names: Vec<OsString> =
            match std::env::var_os("CUKILN_DRIVER").filter(|path| !path.is_empty()) {
                Some(path) => vec![path],
                None if cfg!(windows) => vec!["nvcuda.dll".into()],
                None => vec![
                    "libcuda.so.1".into(),
                    "/usr/lib/wsl/lib/libcuda.so.1".into(),
                ],
            };
        let missing = |why: String| {
            let help = "install the NVIDIA driver (in a container, pass the GPU in), or set CUKILN_DRIVER to its library";
            Error::new(ErrorKind::NoDriver, format!("no CUDA driver: {why}"), help)
        };
        // SAFETY: the driver's constructors are sound; CUKILN_DRIVER is the user's word that this is one.
        let open = |name: &OsString| unsafe { libloading::Library::new(name) };
        let library = open(&names[0]).or_else(|first| {
            names[1..]
                .iter()
                .find_map(|name| open(name).ok())
                .ok_or(first)
        });
        let library = library.map_err(|error| {
            missing(format!(
                "cannot open `{}`: {}",
                names[0].display(),
                cause(&error)
            ))
        })?;
        let driver = Self::resolve(library)
            .map_err(|name| missing(format!("`{}` lacks {name}", names[0].display())))?;
        Ok(DRIVER.get_or_init(|| driver))
    }

    /// The driver, initialised.
    pub fn get() -> Result<&'static Self> {
        let driver = Self::open()?;
        // SAFETY: the flags must be zero, and it may be called any number of times.
        unsafe { call!(driver, cuInit(0))? };
        Ok(driver)
    }

    pub fn version(&self) -> Result<CudaVersion> {
        let mut version = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, cuDriverGetVersion(&mut version))? };
        Ok(CudaVersion::new(
            version as u32 / 1000,
            version as u32 % 1000 / 10,
        ))
    }

    /// A new stream in the current context.
    pub fn stream(&self, is_blocking: bool) -> Result<Handle> {
        let mut stream = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, cuStreamCreate(&mut stream, u32::from(!is_blocking)))? };
        Ok(stream)
    }

    /// A new event in the current context, of the cheap kind that only keeps order.
    pub fn untimed_event(&self) -> Result<Handle> {
        const WITHOUT_TIMING: u32 = 2;
        let mut event = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, cuEventCreate(&mut event, WITHOUT_TIMING))? };
        Ok(event)
    }

    /// Whether work on `stream` goes into a graph. The error is the driver's code.
    #[inline]
    pub fn is_capturing(&self, stream: Handle) -> Result<bool, u32> {
        let Some(query) = self.cuStreamIsCapturing else {
            return Ok(false);
        };
        let mut status = 0;
        // SAFETY: the pointer is valid, and whoever gave the stream vouches for it.
        match unsafe { query(stream, &mut status) } {
            0 => Ok(status != 0),
            code => Err(code),
        }
    }

    /// Whether using the current context's legacy default stream would ruin a capture.
    pub fn is_default_stream_barred(&self) -> bool {
        self.is_capturing(Handle::NULL) == Err(CAPTURE_IMPLICIT)
    }

    /// The result of doing `action`.
    #[inline]
    pub fn check(&self, code: u32, action: &str) -> Result<()> {
        match code {
            0 => Ok(()),
            _ => Err(self.error(code, action)),
        }
    }

    /// The error for an optional function that this driver lacks.
    #[cold]
    pub fn lacks(name: &str) -> Error {
        Error::new(
            ErrorKind::Unsupported,
            format!("the CUDA driver lacks {name}"),
            "update the NVIDIA driver",
        )
    }

    /// The error for `code`, which came from doing `action`.
    #[cold]
    pub fn error(&self, code: u32, action: &str) -> Error {
        self.error_with_log(code, action, "")
    }

    /// As [`error`](Self::error), with what the driver's PTX compiler wrote.
    pub fn error_with_log(&self, code: u32, action: &str, log: &str) -> Error {
        match code {
            STUB_LIBRARY => Error::new(
                ErrorKind::StubDriver,
                "the CUDA driver library is the toolkit's stub, which is only for linking",
                "take the `stubs` folder out of LD_LIBRARY_PATH or CUKILN_DRIVER, and install the NVIDIA driver",
            ),
            NO_DEVICE => Error::new(
                ErrorKind::NoDevice,
                "no CUDA device: the driver is installed but sees no GPU",
                "check that the machine has a GPU, that the container is given it, and CUDA_VISIBLE_DEVICES",
            ),
            _ => {
                let mut what = format!("{action} failed with {}", self.describe(code));
                if !log.is_empty() {
                    what += &format!("\n       log: {}", log.trim_end());
                }
                Error::new(ErrorKind::Driver(code), what, remedy(code))
            }
        }
    }

    /// The driver's own name and words for `code`.
    fn describe(&self, code: u32) -> String {
        let text = |lookup: unsafe extern "system" fn(u32, *mut *const c_char) -> u32| {
            let mut text = std::ptr::null();
            // SAFETY: the pointer is valid, and on success it is set to a static C string.
            unsafe {
                (lookup(code, &mut text) == 0 && !text.is_null())
                    .then(|| CStr::from_ptr(text).to_string_lossy())
            }
        };
        let name = text(self.cuGetErrorName).unwrap_or("an unknown error".into());
        match text(self.cuGetErrorString) {
            Some(words) => format!("{name} ({code}): {words}"),
            None => format!("{name} ({code})"),
        }
    }
}

/// Lets this thread allocate, free and wait while another stream is being captured. By default the driver forbids those
/// calls, and fails the capture.
pub(crate) struct Relaxed {
    driver: &'static Driver,
    previous: c_int,
}

impl Relaxed {
    pub fn new(driver: &'static Driver) -> Self {
        const RELAXED: c_int = 2;
        let mut relaxed = Self {
            driver,
            previous: RELAXED,
        };
        relaxed.exchange();
        relaxed
    }

    fn exchange(&mut self) {
        if let Some(exchange) = self.driver.cuThreadExchangeStreamCaptureMode {
            // SAFETY: the pointer is valid.
            unsafe { exchange(&mut self.previous) };
        }
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        self.exchange();
    }
}
