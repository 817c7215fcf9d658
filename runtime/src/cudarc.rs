//! Launching on cudarc's streams, with cudarc's slices. Both crates use a device's primary context.
//!
//! [`read`] and [`write()`] return a guard beside the pointer. Keep it until the launch has been made: dropping it
//! tells cudarc that the stream has used the slice.

use crate::{Device, Launch, MutPtr, Ptr, Result};
use ::cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

/// The device of a cudarc context, which must be a primary one, as those of `CudaContext::new` are.
pub fn device(context: &CudaContext) -> Result<Device> {
    Device::new(context.ordinal())
}

/// The pointer to a slice that a kernel on `stream` will read.
pub fn read<'a, T>(
    slice: &'a impl DevicePtr<T>,
    stream: &'a CudaStream,
) -> (Ptr<T>, SyncOnDrop<'a>) {
    let (address, guard) = slice.device_ptr(stream);
    (Ptr::from_raw(address), guard)
}

/// The pointer to a slice that a kernel on `stream` will write.
pub fn write<'a, T>(
    slice: &'a mut impl DevicePtrMut<T>,
    stream: &'a CudaStream,
) -> (MutPtr<T>, SyncOnDrop<'a>) {
    let (address, guard) = slice.device_ptr_mut(stream);
    (MutPtr::from_raw(address), guard)
}

impl<'stream> Launch<'stream> {
    /// Launches on a cudarc stream.
    pub fn cudarc_stream(self, stream: &'stream CudaStream) -> Self {
        self.raw_stream(stream.cu_stream().cast())
    }
}
