//! Stream-ordered memory, from the device's pool. Neither making nor freeing it waits for a kernel.

use crate::driver::{CAPTURE_IMPLICIT, Driver, Handle, Relaxed, call};
use crate::order::Work;
use crate::{Result, lock};
use std::sync::Mutex;

/// Its methods need the device's context to be current.
pub(crate) struct Pool {
    driver: &'static Driver,
    allocate: unsafe extern "system" fn(*mut u64, usize, Handle) -> u32,
    free: unsafe extern "system" fn(u64, Handle) -> u32,
    /// Made on first use.
    queues: Mutex<Option<Queues>>,
}

#[derive(Clone, Copy)]
struct Queues {
    /// For allocating and filling, which the caller waits for. So it must never follow a kernel.
    filling: Handle,
    /// For freeing, which follows kernels.
    freeing: Handle,
    /// Makes `freeing` follow the default stream.
    event: Handle,
}

impl Pool {
    /// `None` if the driver is too old.
    pub fn new(driver: &'static Driver) -> Option<Self> {
        Some(Self {
            driver,
            allocate: driver.cuMemAllocAsync?,
            free: driver.cuMemFreeAsync?,
            queues: Mutex::default(),
        })
    }

    fn queues(&self) -> Result<Queues> {
        let mut queues = lock(&self.queues);
        match *queues {
            Some(queues) => Ok(queues),
            None => Ok(*queues.insert(Queues {
                filling: self.driver.stream(false)?,
                freeing: self.driver.stream(false)?,
                event: self.driver.untimed_event()?,
            })),
        }
    }

    /// New memory, and a stream. No other stream may use the memory before that one has been waited for.
    pub fn allocate(&self, size: usize) -> Result<(u64, Handle)> {
        let stream = self.queues()?.filling;
        let mut address = 0;
        // SAFETY: the pointer is valid and the stream is ours.
        let code = unsafe { (self.allocate)(&mut address, size, stream) };
        self.driver.check(code, "cuMemAllocAsync")?;
        Ok((address, stream))
    }

    /// Has the device free the memory after the work that [`Work::settle`] would wait for.
    pub fn free(&self, address: u64, work: &Work) -> Result<()> {
        let driver = self.driver;
        if driver.is_default_stream_barred() {
            return Err(driver.error(CAPTURE_IMPLICIT, "following the default stream"));
        }
        let _relaxed = Relaxed::new(driver);
        let Queues { freeing, event, .. } = self.queues()?;
        work.follow_marks(freeing)?;
        // SAFETY: the stream, the event and the memory are ours. If another thread records the event in between, the
        // stream only waits for more.
        unsafe {
            call!(driver, cuEventRecord(event, Handle::NULL))?;
            call!(driver, cuStreamWaitEvent(freeing, event, 0))?;
            driver.check((self.free)(address, freeing), "cuMemFreeAsync")
        }
    }

    pub fn wait_for_frees(&self) {
        let queues = *lock(&self.queues);
        if let Some(Queues { freeing, .. }) = queues {
            let _relaxed = Relaxed::new(self.driver);
            // SAFETY: the stream is ours.
            unsafe { (self.driver.cuStreamSynchronize)(freeing) };
        }
    }

    pub fn close(&mut self) {
        if let Some(queues) = lock(&self.queues).take() {
            // SAFETY: they are ours, and the driver lets queued work finish.
            unsafe {
                (self.driver.cuStreamDestroy_v2)(queues.filling);
                (self.driver.cuStreamDestroy_v2)(queues.freeing);
                (self.driver.cuEventDestroy_v2)(queues.event);
            }
        }
    }
}
