//! Keeps our copies and frees in order with kernels, without ever waiting for the whole device.
//!
//! Such a wait would ruin any graph capture on the device, in any thread. So we wait for two things only: the legacy
//! default stream, which itself waits for all blocking streams; and a *mark*, an event that follows our last launch on
//! each other stream. Marks are only made while some buffer or global could need them.

use crate::driver::{CAPTURE_IMPLICIT, Driver, Handle, call};
use crate::{Device, Image, Result, StreamRef, lock};
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// With more streams than this in use, a launch waits for the oldest mark. The table never grows, so that a launch
/// allocates nothing.
const MAX_MARKS: usize = 64;

/// What a device knows of the work that is queued on it.
#[derive(Default)]
pub(crate) struct Work {
    /// How many of [`Interest`] there are.
    interests: AtomicUsize,
    /// The oldest first.
    marks: Mutex<Vec<Mark>>,
    /// What was dropped while it could not be waited for.
    deferred: Mutex<Vec<Resource>>,
}

struct Mark {
    /// It may have been destroyed since, so it is only compared.
    stream: Handle,
    event: Handle,
}

/// Has launches marked for as long as it lives.
pub(crate) struct Interest(Device);

impl Interest {
    pub fn new(device: &Device) -> Self {
        device.work().interests.fetch_add(1, Ordering::Relaxed);
        Self(device.clone())
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.work().interests.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Something that kernels may still be using when its owner is dropped.
pub(crate) enum Resource {
    Memory(u64),
    /// With its image, which must stay until it is unloaded.
    Module(Handle, #[expect(dead_code)] Arc<Image>),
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

impl Work {
    pub fn new() -> Self {
        Self {
            marks: Mutex::new(Vec::with_capacity(MAX_MARKS)),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.marks).is_empty() && lock(&self.deferred).is_empty()
    }
}

/// In all of these, the device's context must be current.
impl Device {
    /// Whether work on `stream` goes into a graph. The error is the driver's code.
    #[inline]
    pub(crate) fn is_capturing(&self, stream: Handle) -> Result<bool, u32> {
        let Some(query) = self.driver().cuStreamIsCapturing else {
            return Ok(false);
        };
        let mut status = 0;
        // SAFETY: the pointer is valid, and whoever gave the stream vouches for it.
        match unsafe { query(stream, &mut status) } {
            0 => Ok(status != 0),
            code => Err(code),
        }
    }

    /// Whether using the legacy default stream would ruin a capture.
    pub(crate) fn is_default_stream_barred(&self) -> bool {
        self.is_capturing(Handle::NULL) == Err(CAPTURE_IMPLICIT)
    }

    /// Notes that work has been queued on `stream`, which is not capturing. It returns whether [`settle`](Self::settle)
    /// will wait for that work.
    #[inline]
    pub(crate) fn note_work(&self, stream: StreamRef<'_>) -> Result<bool> {
        if stream.is_blocking {
            return Ok(true);
        }
        if self.work().interests.load(Ordering::Relaxed) == 0 {
            return Ok(false);
        }
        self.mark(stream.handle).map(|()| true)
    }

    fn mark(&self, stream: Handle) -> Result<()> {
        const WITHOUT_TIMING: u32 = 2;
        let driver = self.driver();
        let mut marks = lock(&self.work().marks);
        let mut event = Handle::NULL;
        // SAFETY: the events are ours, the pointer is valid, and the stream has just been used.
        unsafe {
            if let Some(at) = marks.iter().position(|mark| mark.stream == stream) {
                event = marks.remove(at).event;
            } else if marks.len() == MAX_MARKS {
                let _relaxed = Relaxed::new(driver);
                call!(driver, cuEventSynchronize(marks[0].event))?;
                event = marks.remove(0).event;
            } else {
                call!(driver, cuEventCreate(&mut event, WITHOUT_TIMING))?;
            }
            marks.push(Mark { stream, event });
            call!(driver, cuEventRecord(event, stream))
        }
    }

    /// Waits for the work that we have queued, and for all on blocking streams.
    pub(crate) fn settle(&self) -> Result<()> {
        let driver = self.driver();
        if self.is_default_stream_barred() {
            return Err(driver.error(CAPTURE_IMPLICIT, "waiting for the default stream"));
        }
        let _relaxed = Relaxed::new(driver);
        // Taken first, so that all their work is among that which is waited for.
        let deferred = std::mem::take(&mut *lock(&self.work().deferred));
        // The events are destroyed only with the device, so other threads can launch meanwhile.
        let events: Vec<_> = lock(&self.work().marks)
            .iter()
            .map(|mark| mark.event)
            .collect();
        // SAFETY: the events and the resources are ours, and the null stream is the context's default one.
        unsafe {
            let waited = events
                .into_iter()
                .try_for_each(|event| call!(driver, cuEventSynchronize(event)))
                .and_then(|()| call!(driver, cuStreamSynchronize(Handle::NULL)));
            // A wait fails only once the context is lost, and then nothing runs.
            for resource in deferred {
                match resource {
                    Resource::Memory(address) => (driver.cuMemFree_v2)(address),
                    Resource::Module(module, _) => (driver.cuModuleUnload)(module),
                };
            }
            waited
        }
    }

    /// Makes later work on `stream` wait for the marks.
    #[cfg(feature = "tuning")]
    pub(crate) fn follow_marks(&self, stream: Handle) -> Result<()> {
        for mark in lock(&self.work().marks).iter() {
            // SAFETY: the event is ours, and the caller's stream is alive.
            unsafe { call!(self.driver(), cuStreamWaitEvent(stream, mark.event, 0))? };
        }
        Ok(())
    }

    /// Frees `resource` once our kernels have finished: now, or else at the next wait. This one enters the context itself.
    pub(crate) fn retire(&self, resource: Resource) {
        lock(&self.work().deferred).push(resource);
        if let Ok(_entered) = self.enter() {
            let _ = self.settle();
        }
    }

    /// Frees all that [`Work`] holds.
    pub(crate) fn forget_work(&self) {
        let _ = self.settle();
        for mark in lock(&self.work().marks).drain(..) {
            // SAFETY: the event is ours, and only the device's last handle comes here.
            unsafe { (self.driver().cuEventDestroy_v2)(mark.event) };
        }
    }
}
