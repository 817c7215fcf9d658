//! One kernel of a loaded module as the driver knows it, and the calls that launch it.

use super::Module;
use crate::driver::{Driver, Handle, LaunchAttribute, LaunchConfig, call};
use crate::{Dim3, Error, ErrorKind, Launch, Result, lock};
use cukiln_stamp::image;
use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

pub(super) struct Function {
    /// Its symbol.
    pub name: String,
    /// The size of each parameter.
    pub sizes: Vec<usize>,
    handle: OnceLock<Handle>,
    /// The dynamic shared memory that it is known to accept. It only grows, under `raising`.
    shared: AtomicU32,
    raising: Mutex<()>,
}

impl Function {
    pub fn new(kernel: &image::Kernel<'_>) -> Self {
        Self {
            name: kernel.name.into(),
            sizes: kernel.params.iter().map(|param| param.size).collect(),
            handle: OnceLock::new(),
            shared: AtomicU32::new(0),
            raising: Mutex::new(()),
        }
    }
}

fn cluster_attribute(cluster: Dim3) -> LaunchAttribute {
    const CLUSTER_DIMENSION: u32 = 4;
    let mut value = [0; 16];
    value[..3].copy_from_slice(&cluster.to_array());
    LaunchAttribute {
        id: CLUSTER_DIMENSION,
        padding: 0,
        value,
    }
}

impl Module {
    /// The function's handle. The context must be current.
    #[inline]
    pub(super) fn handle(&self, function: &Function, driver: &Driver) -> Result<Handle> {
        if let Some(handle) = function.handle.get() {
            return Ok(*handle);
        }
        let name = CString::new(function.name.as_str()).unwrap_or_default();
        let mut handle = Handle::NULL;
        // SAFETY: the module is loaded and the pointers are valid.
        unsafe {
            call!(
                driver,
                cuModuleGetFunction(&mut handle, self.0.handle, name.as_ptr())
            )?
        };
        Ok(*function.handle.get_or_init(|| handle))
    }

    /// Lets `function` have this much dynamic shared memory. Above 48 KiB, the driver must be asked first.
    #[cold]
    fn raise_shared(&self, function: &Function, bytes: u32) -> Result<()> {
        const SHARED_SIZE_BYTES: c_int = 1;
        const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
        let _raising = lock(&function.raising);
        let entered = self.device().enter()?;
        let driver = entered.driver;
        let mut fixed = 0;
        let mut allowed = 0;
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

    /// Launches the module's function number `index`.
    ///
    /// # Safety
    /// `args` must point to one value of the right size for each parameter, and the kernel must be sound with them.
    #[inline]
    pub(super) unsafe fn launch(
        &self,
        index: usize,
        launch: &Launch<'_>,
        args: &mut [*mut c_void],
    ) -> Result<()> {
        let function = &self.0.functions[index];
        let &Launch {
            grid,
            block,
            shared,
            stream,
            cluster,
            ..
        } = launch;
        if grid.to_array().contains(&0) {
            return Ok(());
        }
        if shared > function.shared.load(Ordering::Acquire) {
            self.raise_shared(function, shared)?;
        }
        let entered = self.device().enter()?;
        let driver = entered.driver;
        let handle = self.handle(function, driver)?;
        let args = args.as_mut_ptr();
        let code = match (cluster, driver.cuLaunchKernelEx) {
            // SAFETY: the caller vouches for the arguments and the stream.
            (None, _) => unsafe {
                (driver.cuLaunchKernel)(
                    handle,
                    grid.x,
                    grid.y,
                    grid.z,
                    block.x,
                    block.y,
                    block.z,
                    shared,
                    stream,
                    args,
                    ptr::null_mut(),
                )
            },
            (Some(cluster), Some(launch_ex)) if self.device().capability().major >= 9 => {
                let attribute = cluster_attribute(cluster);
                let config = LaunchConfig {
                    grid: grid.to_array(),
                    block: block.to_array(),
                    shared,
                    stream,
                    attributes: &attribute,
                    attribute_count: 1,
                };
                // SAFETY: as above, and the configuration outlives the call.
                unsafe { launch_ex(&config, handle, args, ptr::null_mut()) }
            }
            (Some(_), _) => return Err(self.no_clusters(function)),
        };
        if code == 0 {
            return Ok(());
        }
        let action = format!(
            "launching `{}` with grid {:?} and block {:?}",
            function.name,
            grid.to_array(),
            block.to_array()
        );
        Err(driver.error(code, &action))
    }

    #[cold]
    fn no_clusters(&self, function: &Function) -> Error {
        let what = format!(
            "cannot launch `{}` in clusters on {:?}",
            function.name,
            self.device()
        );
        let help = "clusters need compute capability 9.0 and a driver for CUDA 11.8";
        Error::new(ErrorKind::Unsupported, what, help)
    }
}
