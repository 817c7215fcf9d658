//! One kernel of a loaded module as the driver knows it, and the calls that launch it.

use super::Module;
use crate::driver::{Driver, Handle, LaunchAttribute, LaunchConfig, Relaxed, call};
use crate::{Dim3, Error, ErrorKind, Launch, Result, lock};
use cukiln_stamp::{image, left_out::Notice};
use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

pub(super) struct Function {
    /// Its symbol.
    pub name: String,
    /// The size of each parameter.
    pub sizes: Vec<usize>,
    /// The most threads in a block, if it has `__launch_bounds__`.
    max_threads: Option<u32>,
    /// Set if a partial build has left it out.
    left_out: Option<Box<Notice>>,
    handle: OnceLock<Handle>,
    /// The dynamic shared memory that it is known to accept. It only grows, under `raising`.
    shared: AtomicU32,
    raising: Mutex<()>,
    has_large_clusters: AtomicBool,
}

impl Function {
    pub fn new(kernel: &image::Kernel<'_>, left_out: &[Notice]) -> Self {
        let notice = left_out.iter().find(|notice| notice.symbol == kernel.name);
        Self {
            name: kernel.name.into(),
            sizes: kernel.params.iter().map(|param| param.size).collect(),
            max_threads: kernel.max_threads.and_then(|most| most.try_into().ok()),
            left_out: notice.cloned().map(Box::new),
            handle: OnceLock::new(),
            shared: AtomicU32::new(0),
            raising: Mutex::new(()),
            has_large_clusters: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn check_built(&self) -> Result<()> {
        match self.left_out.as_deref() {
            Some(notice) => Err(left_out(notice)),
            None => Ok(()),
        }
    }

    /// Refuses a block above its `__launch_bounds__`, for which the driver says no more than "invalid argument".
    #[inline]
    pub fn check_bounds(&self, block: Dim3) -> Result<()> {
        match self.max_threads {
            Some(most) if block.count() > u64::from(most) => Err(self.over_bounds(block, most)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn over_bounds(&self, block: Dim3, most: u32) -> Error {
        let what = format!(
            "`{}` has `__launch_bounds__({most})`, and was given a block of {} threads",
            self.name,
            block.count()
        );
        Error::misfit(what, format!("use at most {most}, or raise the bounds"))
    }
}

/// What a launch asks for beyond `<<<` and `>>>`.
struct Attributes {
    list: [LaunchAttribute; 3],
    count: usize,
}

impl Attributes {
    fn of(launch: &Launch<'_>, is_hopper_or_later: bool) -> Self {
        const COOPERATIVE: u32 = 2;
        const CLUSTER_DIMENSION: u32 = 4;
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        let wanted = [
            (CLUSTER_DIMENSION, launch.cluster.map(Dim3::to_array)),
            (COOPERATIVE, launch.is_cooperative.then_some([1, 0, 0])),
            (
                PROGRAMMATIC_STREAM_SERIALIZATION,
                (launch.is_dependent && is_hopper_or_later).then_some([1, 0, 0]),
            ),
        ];
        let mut attributes = Self {
            list: Default::default(),
            count: 0,
        };
        for (id, value) in wanted {
            if let Some(value) = value {
                let attribute = &mut attributes.list[attributes.count];
                attribute.id = id;
                attribute.value[..3].copy_from_slice(&value);
                attributes.count += 1;
            }
        }
        attributes
    }
}

impl Module {
    /// The function's handle. The context must be current.
    #[inline]
    pub(super) fn handle(&self, function: &Function, driver: &Driver) -> Result<Handle> {
        if let Some(handle) = function.handle.get() {
            return Ok(*handle);
        }
        let _relaxed = Relaxed::new(self.device().driver());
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
    #[inline]
    pub(super) fn allow_shared(&self, function: &Function, bytes: u32) -> Result<()> {
        if bytes > function.shared.load(Ordering::Acquire) {
            self.raise_shared(function, bytes)
        } else {
            Ok(())
        }
    }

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
                return Err(Error::misfit(what, help));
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
        let launch = &launch.within(function.max_threads);
        let &Launch {
            grid,
            block,
            shared,
            stream,
            ..
        } = launch;
        if grid.to_array().contains(&0) {
            return Ok(());
        }
        function.check_built()?;
        function.check_bounds(block)?;
        self.allow_shared(function, shared)?;
        let device = self.device();
        let entered = device.enter()?;
        let driver = entered.driver;
        let handle = self.handle(function, driver)?;
        // Asking first also keeps a launch on the default stream from ruining another stream's capture.
        let is_captured = driver
            .is_capturing(stream.handle)
            .map_err(|code| failure(driver, code, function, launch))?;
        let code = if launch.cluster.is_some() || launch.is_cooperative || launch.is_dependent {
            // SAFETY: the caller vouches for the arguments and the stream.
            unsafe { self.launch_with_attributes(function, launch, args)? }
        } else {
            // SAFETY: as above.
            unsafe {
                (driver.cuLaunchKernel)(
                    handle,
                    grid.x,
                    grid.y,
                    grid.z,
                    block.x,
                    block.y,
                    block.z,
                    shared,
                    stream.handle,
                    args.as_mut_ptr(),
                    ptr::null_mut(),
                )
            }
        };
        if code != 0 {
            return Err(failure(driver, code, function, launch));
        }
        let is_permanent = &self.0.is_permanent;
        if is_captured {
            is_permanent.store(true, Ordering::Relaxed);
        } else if device.work().is_of_interest() || !is_permanent.load(Ordering::Relaxed) {
            device.work().note(stream)?;
        }
        Ok(())
    }

    /// It returns the driver's code.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), and the context must be current.
    unsafe fn launch_with_attributes(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        args: &mut [*mut c_void],
    ) -> Result<u32> {
        let driver = self.device().driver();
        let handle = self.handle(function, driver)?;
        self.with_config(function, launch, |config| {
            let launch_ex = driver
                .cuLaunchKernelEx
                .ok_or_else(|| Driver::lacks("cuLaunchKernelEx"))?;
            // SAFETY: the caller vouches for the arguments and the stream.
            Ok(unsafe { launch_ex(config, handle, args.as_mut_ptr(), ptr::null_mut()) })
        })
    }

    /// Opts `function` in to the clusters of `launch`, and gives `call` the launch as the driver takes it. The context
    /// must be current.
    pub(super) fn with_config<T>(
        &self,
        function: &Function,
        launch: &Launch<'_>,
        call: impl FnOnce(&LaunchConfig) -> Result<T>,
    ) -> Result<T> {
        const PORTABLE_CLUSTER_SIZE: u64 = 8;
        const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;
        let driver = self.device().driver();
        let is_hopper_or_later = self.device().capability().major >= 9;
        if launch.cluster.is_some() && !(is_hopper_or_later && driver.cuLaunchKernelEx.is_some()) {
            return Err(self.no_clusters(function));
        }
        let blocks = launch.cluster.map_or(1, Dim3::count);
        if blocks > PORTABLE_CLUSTER_SIZE && !function.has_large_clusters.load(Ordering::Acquire) {
            let handle = self.handle(function, driver)?;
            // SAFETY: the function is loaded.
            unsafe {
                call!(
                    driver,
                    cuFuncSetAttribute(handle, NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
                )?
            };
            function.has_large_clusters.store(true, Ordering::Release);
        }
        let attributes = Attributes::of(launch, is_hopper_or_later);
        call(&LaunchConfig {
            grid: launch.grid.to_array(),
            block: launch.block.to_array(),
            shared: launch.shared,
            stream: launch.stream.handle,
            attributes: attributes.list.as_ptr(),
            attribute_count: attributes.count as u32,
        })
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

#[cold]
fn left_out(Notice { what, help, .. }: &Notice) -> Error {
    Error::new(ErrorKind::LeftOut, what, help)
}

#[cold]
fn failure(driver: &Driver, code: u32, function: &Function, launch: &Launch<'_>) -> Error {
    let (grid, block) = (launch.grid.to_array(), launch.block.to_array());
    driver.error(
        code,
        &format!(
            "launching `{}` with grid {grid:?} and block {block:?}",
            function.name
        ),
    )
}
