//! Device memory: buffers, and a module's global variables.

use crate::driver::{Driver, Handle, OUT_OF_MEMORY, Relaxed, call};
use crate::order::Interest;
use crate::retired::Resource;
use crate::{Device, Error, ErrorKind, Module, MutPtr, Ptr, Result, Stream};
use std::{any::type_name, fmt, marker::PhantomData};

/// A type that can live in device memory. Generated structs and enums implement it.
///
/// # Safety
/// All-zero bytes must be a valid value, and the type must hold no reference to host memory.
pub unsafe trait DeviceValue: Copy + Send + Sync + 'static {}

macro_rules! device_values {
    ($($type:ty),*) => {$(
        // SAFETY: zero is a value of every primitive.
        unsafe impl DeviceValue for $type {}
    )*};
}
device_values!(
    bool, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64
);

// SAFETY: an array is only its elements.
unsafe impl<T: DeviceValue, const N: usize> DeviceValue for [T; N] {}

/// `len` values of `T` at a device address that its owner keeps valid.
struct Region<T> {
    device: Device,
    address: u64,
    len: usize,
    values: PhantomData<T>,
    _interest: Interest,
}

impl<T: DeviceValue> Region<T> {
    fn new(device: &Device, address: u64, len: usize) -> Self {
        Self {
            device: device.clone(),
            address,
            len,
            values: PhantomData,
            _interest: Interest::new(device),
        }
    }

    fn write(&self, values: &[T]) -> Result<()> {
        if values.len() != self.len {
            let what = format!(
                "cannot copy {} values to device memory that holds {}",
                values.len(),
                self.len
            );
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                what,
                "pass a slice of the same length",
            ));
        }
        if size_of_val(values) == 0 {
            return Ok(());
        }
        let _entered = self.device.enter()?;
        self.device.work().settle()?;
        self.fill(Some(values))
    }

    /// Writes `values`, or else zeros, where no kernel is reading. The context must be current.
    fn fill(&self, values: Option<&[T]>) -> Result<()> {
        let driver = self.device.driver();
        let _relaxed = Relaxed::new(driver);
        if driver.is_default_stream_barred() {
            let stream = Stream::non_blocking(&self.device)?;
            return self.fill_on(Handle(stream.as_raw()), values);
        }
        let size = self.len * size_of::<T>();
        let source = values.map(|values| values.as_ptr().cast());
        // SAFETY: both sides are this long, and the driver is done with the host's when the call returns.
        unsafe {
            match source {
                Some(source) => call!(driver, cuMemcpyHtoD_v2(self.address, source, size))?,
                None => call!(driver, cuMemsetD8_v2(self.address, 0, size))?,
            }
            // Either may still be under way, and a non-blocking stream would not wait for it.
            call!(driver, cuStreamSynchronize(Handle::NULL))
        }
    }

    /// As [`fill`](Self::fill), through a stream of ours.
    fn fill_on(&self, stream: Handle, values: Option<&[T]>) -> Result<()> {
        let driver = self.device.driver();
        let size = self.len * size_of::<T>();
        let source = values.map(|values| values.as_ptr().cast());
        // SAFETY: both sides are this long, and the stream is waited for before the host's can change.
        unsafe {
            let code = match (source, driver.cuMemcpyHtoDAsync_v2, driver.cuMemsetD8Async) {
                (Some(source), Some(copy), _) => copy(self.address, source, size, stream),
                (None, _, Some(set)) => set(self.address, 0, size, stream),
                _ => return Err(Driver::lacks("asynchronous copies")),
            };
            driver.check(code, "filling a buffer")?;
            call!(driver, cuStreamSynchronize(stream))
        }
    }

    fn read(&self) -> Result<Vec<T>> {
        let mut values = Vec::<T>::with_capacity(self.len);
        let size = self.len * size_of::<T>();
        if size > 0 {
            let entered = self.device.enter()?;
            self.device.work().settle()?;
            let _relaxed = Relaxed::new(entered.driver);
            // SAFETY: both sides are this long.
            unsafe {
                call!(
                    entered.driver,
                    cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), self.address, size)
                )?
            };
        }
        // SAFETY: the copy filled them, with zeros, with what was written, or with what an unsafe caller vouched for.
        unsafe { values.set_len(self.len) };
        Ok(values)
    }
}

/// An array in device memory. Pass `&buffer` for a `const T*` and `&mut buffer` for a `T*`.
///
/// A copy first waits for the kernels that cukiln has launched on the device, on whatever stream, and for the default
/// stream. A drop frees the memory only after them. Neither disturbs a graph capture. They don't know of a graph's
/// replays, or of other crates' launches on non-blocking streams, so wait for those yourself.
///
/// Prefer [`pooled_zeros`](Self::pooled_zeros) and [`pooled_from_slice`](Self::pooled_from_slice) for memory that is
/// made and dropped often.
pub struct Buffer<T>(Region<T>, Source);

/// Where a buffer's memory comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// `cuMemAlloc`.
    Plain,
    Pool,
}

impl<T: DeviceValue> Buffer<T> {
    /// A buffer with `values`, or else with zeros.
    fn new(device: &Device, wanted: Source, len: usize, values: Option<&[T]>) -> Result<Self> {
        let size = len.checked_mul(size_of::<T>()).ok_or_else(|| {
            let what = format!(
                "{len} values of `{}` exceed the address space",
                type_name::<T>()
            );
            Error::new(ErrorKind::InvalidArgument, what, "allocate fewer")
        })?;
        if size == 0 {
            return Ok(Self(Region::new(device, 0, len), Source::Plain));
        }
        let entered = device.enter()?;
        let _relaxed = Relaxed::new(entered.driver);
        let allocate = || match (wanted, device.pool()) {
            (Source::Pool, Some(pool)) => {
                let (address, stream) = pool.allocate(size)?;
                let buffer = Self(Region::new(device, address, len), Source::Pool);
                buffer.0.fill_on(stream, values).map(|()| buffer)
            }
            _ => {
                let mut address = 0;
                // SAFETY: the context is current and the pointer is valid.
                unsafe { call!(entered.driver, cuMemAlloc_v2(&mut address, size))? };
                let buffer = Self(Region::new(device, address, len), Source::Plain);
                buffer.0.fill(values).map(|()| buffer)
            }
        };
        match allocate() {
            Err(error) if error.kind() == ErrorKind::Driver(OUT_OF_MEMORY) => {
                device.reclaim_memory();
                allocate()
            }
            result => result,
        }
    }

    /// A buffer of `len` zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        Self::new(device, Source::Plain, len, None)
    }

    /// A buffer with a copy of `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        Self::new(device, Source::Plain, values.len(), Some(values))
    }

    /// A buffer of `len` zeros in stream-ordered memory, as cudarc's slices are. Making it and dropping it wait for no
    /// kernel. Its pointer doesn't work with `cuIpcGetMemHandle`, and other GPUs see it only after `cuMemPoolSetAccess`.
    ///
    /// Where the driver or the GPU has no memory pool, it is [`zeros`](Self::zeros).
    pub fn pooled_zeros(device: &Device, len: usize) -> Result<Self> {
        Self::new(device, Source::Pool, len, None)
    }

    /// As [`pooled_zeros`](Self::pooled_zeros), with a copy of `values`.
    pub fn pooled_from_slice(device: &Device, values: &[T]) -> Result<Self> {
        Self::new(device, Source::Pool, values.len(), Some(values))
    }

    /// Overwrites the buffer with `values`, which must be as many.
    pub fn copy_from(&mut self, values: &[T]) -> Result<()> {
        self.0.write(values)
    }

    /// Copies the buffer to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.0.read()
    }
}

impl<T> Buffer<T> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no values. Its pointer is then null.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Its device address, for reading.
    pub fn as_ptr(&self) -> Ptr<T> {
        Ptr::from_raw(self.0.address)
    }

    /// Its device address, for writing.
    pub fn as_mut_ptr(&mut self) -> MutPtr<T> {
        MutPtr::from_raw(self.0.address)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let (device, address) = (&self.0.device, self.0.address);
        if address == 0 {
            return;
        }
        if let (Source::Pool, Some(pool)) = (self.1, device.pool())
            && let Ok(_entered) = device.enter()
            && pool.free(address, device.work()).is_ok()
        {
            return;
        }
        // `cuMemFree` takes the pool's memory too.
        let size = self.0.len * size_of::<T>();
        device.retire(Resource::Memory { address, size });
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Buffer<{}>({} at {:#x})",
            type_name::<T>(),
            self.0.len,
            self.0.address
        )
    }
}

/// A `__device__` or `__constant__` variable, as an array of `T`. It keeps its module loaded.
pub struct Global<T> {
    region: Region<T>,
    _module: Module,
}

impl<T: DeviceValue> Global<T> {
    pub(crate) fn new(module: &Module, name: &str, address: u64, size: usize) -> Result<Self> {
        if size.checked_rem(size_of::<T>()) != Some(0) {
            let what = format!(
                "the global `{name}` has {size} bytes, which is no whole number of `{}`",
                type_name::<T>()
            );
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                what,
                "ask for the variable's own element type",
            ));
        }
        let region = Region::new(module.device(), address, size / size_of::<T>());
        Ok(Self {
            region,
            _module: module.clone(),
        })
    }

    /// Overwrites the variable with `values`, which must fill it.
    pub fn copy_from(&mut self, values: &[T]) -> Result<()> {
        self.region.write(values)
    }

    /// Copies the variable to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.region.read()
    }

    /// Its device address.
    pub fn as_mut_ptr(&mut self) -> MutPtr<T> {
        MutPtr::from_raw(self.region.address)
    }
}

impl<T> fmt::Debug for Global<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Global<{}>({} at {:#x})",
            type_name::<T>(),
            self.region.len,
            self.region.address
        )
    }
}
