//! Streams and events.

use crate::driver::{Handle, call};
use crate::{Device, Result};
use std::{ffi::c_void, time::Duration};

/// A queue of work on a device. It is ordered with the default stream, so a [`Buffer`](crate::Buffer)'s copies wait for
/// it.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    handle: Handle,
}

impl Stream {
    /// Makes a stream.
    pub fn new(device: &Device) -> Result<Self> {
        let entered = device.enter()?;
        let mut handle = Handle::NULL;
        // SAFETY: the context is current and the pointer is valid.
        unsafe { call!(entered.driver, cuStreamCreate(&mut handle, 0))? };
        Ok(Self {
            device: device.clone(),
            handle,
        })
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        let entered = self.device.enter()?;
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
    fn record(device: &Device, stream: Handle) -> Result<Self> {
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
