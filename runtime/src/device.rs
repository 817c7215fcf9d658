//! A GPU and its primary context.

use crate::driver::{Driver, Handle, NO_DEVICE, call};
use crate::order::Work;
use crate::pool::Pool;
use crate::retired::{Resource, Retired};
use crate::{Capability, CudaVersion, Error, ErrorKind, Machine, Result, lock};
use std::ffi::{CStr, c_int};
use std::sync::{Arc, Mutex, Weak};
use std::{cell::Cell, collections::BTreeMap, fmt};

/// The newest CUDA version that the installed driver supports. It needs no GPU.
pub fn driver_version() -> Result<CudaVersion> {
    Driver::open()?.version()
}

/// A GPU with its primary context, the one that the CUDA runtime and most libraries use.
///
/// It works from any thread, and each call leaves the thread's current context as it was. Buffers, streams and
/// modules keep their device alive. If nothing else in the process uses the context, dropping the last handle waits for
/// all kernels and destroys it, and the next [`new`](Self::new) takes about a tenth of a second.
#[derive(Clone)]
pub struct Device(Arc<Primary>);

/// A retained primary context, and what never changes about its GPU.
struct Primary {
    driver: &'static Driver,
    ordinal: usize,
    device: c_int,
    context: Handle,
    name: String,
    machine: Machine,
    shared_limit: u32,
    work: Work,
    retired: Retired,
    /// If the driver and the GPU have one.
    pool: Option<Pool>,
}

/// Keeps a device's context current.
pub(crate) struct Entered {
    pub driver: &'static Driver,
    /// Whether it was not current, and what was must be put back.
    pushed: bool,
}

impl Device {
    /// The number of GPUs. Having none is an error.
    pub fn count() -> Result<usize> {
        let driver = Driver::get()?;
        let mut count = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(driver, cuDeviceGetCount(&mut count))? };
        if count > 0 {
            Ok(count as usize)
        } else {
            Err(driver.error(NO_DEVICE, "cuDeviceGetCount"))
        }
    }

    /// Opens the GPU with this ordinal, counted from 0.
    pub fn new(ordinal: usize) -> Result<Self> {
        // All handles of a GPU share what is known of its work, since any may launch on another's buffers.
        static OPEN: Mutex<BTreeMap<usize, Weak<Primary>>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        if let Some(primary) = open.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(Self(primary));
        }
        let device = Self::retain(ordinal)?;
        open.insert(ordinal, Arc::downgrade(&device.0));
        Ok(device)
    }

    fn retain(ordinal: usize) -> Result<Self> {
        const CAPABILITY_MAJOR: c_int = 75;
        const CAPABILITY_MINOR: c_int = 76;
        const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
        const MEMORY_POOLS_SUPPORTED: c_int = 115;
        let count = Self::count()?;
        let driver = Driver::open()?;
        if ordinal >= count {
            let what = format!("no CUDA device {ordinal}: the driver sees {count}");
            return Err(Error::new(
                ErrorKind::NoDevice,
                what,
                "ordinals start at 0; check CUDA_VISIBLE_DEVICES",
            ));
        }
        let mut device = 0;
        let mut name = [0u8; 256];
        let mut context = Handle::NULL;
        // SAFETY: the pointers are valid, and the name's buffer is longer than the length given.
        unsafe {
            call!(driver, cuDeviceGet(&mut device, ordinal as c_int))?;
            call!(
                driver,
                cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)
            )?;
        }
        let attribute = |id| {
            let mut value = 0;
            // SAFETY: the pointer is valid.
            unsafe {
                call!(driver, cuDeviceGetAttribute(&mut value, id, device)).map(|()| value as u32)
            }
        };
        let capability =
            Capability::new(attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?);
        let machine = Machine::new(capability, Some(driver.version()?));
        let shared_limit = attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let pool = match attribute(MEMORY_POOLS_SUPPORTED) {
            Ok(1) => Pool::new(driver),
            _ => None,
        };
        let name = CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        // SAFETY: the pointer is valid, and `Primary` releases the context.
        unsafe { call!(driver, cuDevicePrimaryCtxRetain(&mut context, device))? };
        Ok(Self(Arc::new(Primary {
            driver,
            ordinal,
            device,
            context,
            name,
            machine,
            shared_limit,
            work: Work::new(driver),
            retired: Retired::default(),
            pool,
        })))
    }

    /// Its ordinal.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// Its model, such as `NVIDIA H100 PCIe`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its compute capability.
    pub fn capability(&self) -> Capability {
        self.0.machine.capability
    }

    /// Its capability and its driver's version, for [`Bundle::image`](crate::Bundle::image).
    pub fn machine(&self) -> Machine {
        self.0.machine
    }

    /// The most shared memory, static and dynamic together, that one block can have, in bytes.
    pub fn max_shared_memory(&self) -> u32 {
        self.0.shared_limit
    }

    /// Makes this the calling thread's device, for host launchers that use the CUDA runtime.
    ///
    /// The thread keeps the device alive until it makes another current, or ends.
    pub fn make_current(&self) -> Result<()> {
        thread_local! {
            // Releasing the last handle would reset the context, and leave it current.
            static CURRENT: Cell<Option<Device>> = const { Cell::new(None) };
        }
        // SAFETY: the context is retained.
        unsafe { call!(self.0.driver, cuCtxSetCurrent(self.0.context))? };
        let _ = CURRENT.try_with(|current| current.set(Some(self.clone())));
        Ok(())
    }

    /// The number of its multiprocessors.
    pub fn multiprocessors(&self) -> Result<u32> {
        const MULTIPROCESSOR_COUNT: c_int = 16;
        let mut count = 0;
        // SAFETY: the pointer is valid.
        unsafe {
            call!(
                self.0.driver,
                cuDeviceGetAttribute(&mut count, MULTIPROCESSOR_COUNT, self.0.device)
            )?
        };
        Ok(count as u32)
    }

    pub(crate) fn driver(&self) -> &'static Driver {
        self.0.driver
    }

    pub(crate) fn work(&self) -> &Work {
        &self.0.work
    }

    pub(crate) fn pool(&self) -> Option<&Pool> {
        self.0.pool.as_ref()
    }

    /// Waits for all work on the device, and reports a kernel's fault. Like CUDA's own, it fails any graph capture there.
    /// It also gives the driver back what dropped buffers and modules still hold.
    pub fn synchronize(&self) -> Result<()> {
        let entered = self.enter()?;
        // SAFETY: the context is current.
        unsafe { call!(entered.driver, cuCtxSynchronize())? };
        self.give_back_retired();
        Ok(())
    }

    /// Makes its context current, for as long as the result lives.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Entered> {
        self.0.enter()
    }

    /// Waits for our kernels, and takes over a resource whose owner has been dropped.
    pub(crate) fn retire(&self, resource: Resource) {
        self.0.retired.add(resource);
        if let Ok(_entered) = self.enter() {
            // A drop has nobody to tell. A kernel's fault is reported by the next call.
            let _ = self.0.work.settle();
            if self.0.retired.is_too_much() {
                self.give_back_retired();
            }
        }
    }

    /// It may wait for the whole device. The context must be current.
    pub(crate) fn give_back_retired(&self) {
        self.0.retired.give_back(self.0.driver, &self.0.work);
    }

    /// Waits until all dropped memory is free. The context must be current.
    pub(crate) fn reclaim_memory(&self) {
        self.give_back_retired();
        if let Some(pool) = self.pool() {
            pool.wait_for_frees();
        }
    }

    /// Runs a destructor's driver calls. They can only fail if the context is lost, and its resources with it.
    pub(crate) fn release(&self, calls: impl FnOnce(&Driver) -> u32) {
        if let Ok(entered) = self.enter() {
            calls(entered.driver);
        }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            let mut popped = Handle::NULL;
            // SAFETY: this pops what `enter` pushed on the same thread.
            unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut popped) };
        }
    }
}

impl Primary {
    #[inline]
    fn enter(&self) -> Result<Entered> {
        let driver = self.driver;
        let mut current = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe { call!(driver, cuCtxGetCurrent(&mut current))? };
        let pushed = current != self.context;
        if pushed {
            // SAFETY: the context is retained, and `Entered` pops it.
            unsafe { call!(driver, cuCtxPushCurrent_v2(self.context))? };
        }
        Ok(Entered { driver, pushed })
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        if let Ok(_entered) = self.enter() {
            self.retired.give_back(self.driver, &self.work);
            self.work.close();
            if let Some(pool) = &mut self.pool {
                pool.close();
            }
        }
        // SAFETY: this balances the retain in `Device::new`, and everything that we made in the context is gone.
        unsafe { (self.driver.cuDevicePrimaryCtxRelease_v2)(self.device) };
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Device({}: {}, {})",
            self.ordinal(),
            self.name(),
            self.capability()
        )
    }
}
