//! Launching on cudarc's streams, with cudarc's slices. Both crates use a device's primary context.
//!
//! A typed method takes `&slice` and `&mut slice` as they are, and tells cudarc that the launch's stream has used them.
//! [`read`] and [`write()`] are for a pointer that goes elsewhere, as into a struct. They return a guard beside the
//! pointer: keep it until the launch has been made.

use crate::pointer::{Guard, Pointer};
use crate::{Device, Error, ErrorKind, Launch, MutPtr, Ptr, Result, StreamRef, Void};
use ::cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceRepr, DeviceSlice,
};
use ::cudarc::driver::{DevicePtr, DevicePtrMut, SyncOnDrop};
use std::sync::Arc;

/// The device of a cudarc context, which must be a primary one, as those of `CudaContext::new` are.
pub fn device(context: &CudaContext) -> Result<Device> {
    if !context.is_primary() {
        let what =
            "this cudarc context is not its device's primary one, where cukiln loads kernels";
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            what,
            "make it with `CudaContext::new`",
        ));
    }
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
    #[deprecated(note = "use `on`, which takes any kind of stream")]
    pub fn cudarc_stream(self, stream: &'stream CudaStream) -> Self {
        self.on(stream)
    }
}

impl<'a> From<&'a CudaStream> for StreamRef<'a> {
    fn from(stream: &'a CudaStream) -> Self {
        let mut converted = Self::from(stream.cu_stream().cast::<std::ffi::c_void>());
        converted.cudarc = Some(stream);
        converted
    }
}

impl<'a> From<&'a Arc<CudaStream>> for StreamRef<'a> {
    fn from(stream: &'a Arc<CudaStream>) -> Self {
        Self::from(&**stream)
    }
}

/// The element of a slice that may stand for a pointer to `T`: `T` itself, anything for `void`, and with the `half`
/// feature that crate's floats for CUDA's.
pub trait Element<T> {}

impl<T: DeviceRepr> Element<T> for T {}
impl<T: DeviceRepr> Element<Void> for T {}
#[cfg(feature = "half")]
impl Element<crate::types::F16> for half::f16 {}
#[cfg(feature = "half")]
impl Element<crate::types::Bf16> for half::bf16 {}

/// The stream that cudarc is told of. A launch that names none must be on the slice's `own`, or it would race with it.
fn stream_for<'a>(launch: StreamRef<'a>, own: &Arc<CudaStream>) -> Result<Option<&'a CudaStream>> {
    if launch.cudarc.is_none() && own.cu_stream().cast() != launch.as_raw() {
        let what =
            "a cudarc slice belongs to another stream than the one that the work is queued on";
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            what,
            "name a cudarc stream, as with `launch.on(&stream)`; in a tuner's closure too, in place of the one that it gives",
        ));
    }
    Ok(launch.cudarc)
}

macro_rules! slices {
    ($($slice:ty => $pointer:ident by $method:ident;)*) => {$(
        impl<T, E: Element<T>> Pointer<$pointer<T>> for $slice {
            #[inline]
            fn __pass<'a>(self, stream: StreamRef<'a>) -> Result<($pointer<T>, Guard<'a>)> where Self: 'a {
                let (address, guard) = match stream_for(stream, DeviceSlice::stream(self))? {
                    Some(stream) => {
                        let (address, guard) = self.$method(stream);
                        (address, Some(guard))
                    }
                    // The slice's own stream keeps its work in order.
                    None => {
                        let own = Arc::clone(DeviceSlice::stream(self));
                        (self.$method(&own).0, None)
                    }
                };
                Ok(($pointer::from_raw(address), Guard { _cudarc: guard, ..Guard::default() }))
            }
        }
    )*};
}

slices! {
    &CudaSlice<E> => Ptr by device_ptr;
    &CudaView<'_, E> => Ptr by device_ptr;
    &CudaViewMut<'_, E> => Ptr by device_ptr;
    &mut CudaSlice<E> => Ptr by device_ptr;
    &mut CudaViewMut<'_, E> => Ptr by device_ptr;
    &mut CudaSlice<E> => MutPtr by device_ptr_mut;
    &mut CudaViewMut<'_, E> => MutPtr by device_ptr_mut;
}

// SAFETY: each is a number, and zero is null.
unsafe impl<T> DeviceRepr for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T> DeviceRepr for MutPtr<T> {}
// SAFETY: as above.
unsafe impl<T> ::cudarc::driver::ValidAsZeroBits for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T> ::cudarc::driver::ValidAsZeroBits for MutPtr<T> {}
