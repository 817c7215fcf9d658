//! Streams and events.

use crate::driver::{Handle, Relaxed, call};
use crate::{Device, Result};
use std::{ffi::c_void, marker::PhantomData, time::Duration};

/// A queue of work on a device. A [`Buffer`](crate::Buffer)'s copies wait for the kernels that were launched on it.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    handle: Handle,
    is_blocking: bool,
}

/// Any stream, as a launch or a library's function takes it. The default is the legacy default stream.
///
/// It converts from a [`&Stream`](Stream), from a raw `CUstream` or `cudaStream_t`, and from a cudarc stream.
#[derive(Clone, Copy, Debug)]
pub struct StreamRef<'a> {
    pub(crate) handle: Handle,
    /// Whether it is known to be ordered with the legacy default stream.
    pub(crate) is_blocking: bool,
    #[cfg(feature = "cudarc")]
    pub(crate) cudarc: Option<&'a ::cudarc::driver::CudaStream>,
    lifetime: PhantomData<&'a ()>,
}

impl StreamRef<'_> {
    /// The calling thread's own default stream, which is what a null stream means in code that is compiled with
    /// `--default-stream per-thread`.
    pub fn per_thread() -> Self {
        Handle::PER_THREAD.0.into()
    }

    /// The `CUstream`, which is also a `cudaStream_t`.
    pub fn as_raw(self) -> *mut c_void {
        self.handle.0
    }
}

impl Default for StreamRef<'_> {
    fn default() -> Self {
        Handle::NULL.0.into()
    }
}

impl From<*mut c_void> for StreamRef<'_> {
    fn from(stream: *mut c_void) -> Self {
        let handle = Handle(stream);
        Self {
            handle,
            is_blocking: [Handle::NULL, Handle::LEGACY, Handle::PER_THREAD].contains(&handle),
            #[cfg(feature = "cudarc")]
            cudarc: None,
            lifetime: PhantomData,
        }
    }
}

impl<'a> From<&'a Stream> for StreamRef<'a> {
    fn from(stream: &'a Stream) -> Self {
        Self {
            is_blocking: stream.is_blocking,
            ..stream.as_raw().into()
        }
    }
}

impl Stream {
    /// Makes a stream that is ordered with the default stream.
    pub fn new(device: &Device) -> Result<Self> {
        Self::create(device, true)
    }

    /// Makes a stream that is not ordered with the default stream. While such a one captures a graph, other work can
    /// still use the default stream.
    pub fn non_blocking(device: &Device) -> Result<Self> {
        Self::create(device, false)
    }

    fn create(device: &Device, is_blocking: bool) -> Result<Self> {
        let handle = device.enter()?.driver.stream(is_blocking)?;
        Ok(Self {
            device: device.clone(),
            handle,
            is_blocking,
        })
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        let entered = self.device.enter()?;
        let _relaxed = Relaxed::new(entered.driver);
        // SAFETY: the stream is alive.
        unsafe { call!(entered.driver, cuStreamSynchronize(self.handle)) }
    }

    /// Makes later work on this stream wait for `event`.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let entered = self.device.enter()?;
        // SAFETY: the stream and the event are alive.
        unsafe {
            call!(
                entered.driver,
                cuStreamWaitEvent(self.handle, event.handle, 0)
            )
        }
    }

    /// An event that completes after the work queued so far.
    pub fn record(&self) -> Result<Event> {
        Event::record(&self.device, self.handle)
    }

    /// The `CUstream`, which is also a `cudaStream_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle.0
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and the driver lets its queued work finish.
        self.device
            .release(|driver| unsafe { (driver.cuStreamDestroy_v2)(self.handle) });
    }
}

/// A point in a stream's work, made by [`Stream::record`].
#[derive(Debug)]
pub struct Event {
    device: Device,
    handle: Handle,
}

impl Event {
    pub(crate) fn record(device: &Device, stream: Handle) -> Result<Self> {
        let entered = device.enter()?;
        let mut handle = Handle::NULL;
        // SAFETY: the context is current and the pointer is valid.
        unsafe { call!(entered.driver, cuEventCreate(&mut handle, 0))? };
        let event = Self {
            device: device.clone(),
            handle,
        };
        // SAFETY: the event and the stream are alive.
        unsafe { call!(entered.driver, cuEventRecord(handle, stream))? };
        Ok(event)
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        let entered = self.device.enter()?;
        let _relaxed = Relaxed::new(entered.driver);
        // SAFETY: the event is alive.
        unsafe { call!(entered.driver, cuEventSynchronize(self.handle)) }
    }

    /// Waits for both events, and gives the device's time from `start` to this one.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        start.synchronize()?;
        self.synchronize()?;
        let entered = self.device.enter()?;
        let mut milliseconds = 0f32;
        // SAFETY: both events are alive and the pointer is valid.
        unsafe {
            call!(
                entered.driver,
                cuEventElapsedTime(&mut milliseconds, start.handle, self.handle)
            )?
        };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver frees it once it has completed.
        self.device
            .release(|driver| unsafe { (driver.cuEventDestroy_v2)(self.handle) });
    }
}
