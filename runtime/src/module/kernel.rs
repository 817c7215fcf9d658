//! Launching a kernel by its name, without generated bindings.

use super::{Function, Module};
use crate::driver::Relaxed;
use crate::{DeviceValue, Error, ErrorKind, Launch, Result};
use cukiln_stamp::text::counted;
use std::{ffi::c_void, ptr};

/// The most arguments that a launch passes without allocating.
const ARGUMENTS_ON_STACK: usize = 64;

/// A kernel that was looked up by name.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(super) module: Module,
    pub(super) index: usize,
}

/// A value for [`Kernel::launch`]: any [`DeviceValue`]. Give a buffer as `&buffer.as_ptr()`.
pub trait Argument: sealed::Sealed {}

impl<T: DeviceValue> Argument for T {}

mod sealed {
    pub trait Sealed {}

    impl<T: crate::DeviceValue> Sealed for T {}
}

impl Kernel {
    pub(super) fn function(&self) -> &Function {
        &self.module.0.functions[self.index]
    }

    /// The size of each parameter in bytes, from the image's own table.
    pub fn param_sizes(&self) -> &[usize] {
        &self.function().sizes
    }

    /// Launches the kernel, after checking the number and sizes of `args`.
    ///
    /// # Safety
    /// Each argument must have its parameter's type, and the kernel must be sound with them: it stays within its
    /// buffers, writes only valid values, and races with nothing.
    pub unsafe fn launch(&self, launch: Launch<'_>, args: &[&dyn Argument]) -> Result<()> {
        self.check_sizes(args)?;
        let mut on_stack = [ptr::null_mut(); ARGUMENTS_ON_STACK];
        let mut on_heap;
        let pointers = if args.len() <= ARGUMENTS_ON_STACK {
            &mut on_stack[..args.len()]
        } else {
            on_heap = vec![ptr::null_mut(); args.len()];
            &mut on_heap[..]
        };
        for (pointer, value) in pointers.iter_mut().zip(args) {
            *pointer = arg(*value);
        }
        // SAFETY: the sizes match, and the caller vouches for the rest.
        unsafe { self.module.launch(self.index, &launch, pointers) }
    }

    fn check_sizes(&self, args: &[&dyn Argument]) -> Result<()> {
        let Function { name, sizes, .. } = self.function();
        let given = args.iter().map(|arg| size_of_val(*arg));
        if given.clone().eq(sizes.iter().copied()) {
            return Ok(());
        }
        let what = format!(
            "`{name}` takes {} of {sizes:?} bytes, but was given {} of {:?}",
            counted(sizes.len(), "argument"),
            args.len(),
            given.collect::<Vec<_>>()
        );
        let help = "match its signature, or use the generated method";
        Err(Error::new(ErrorKind::InvalidArgument, what, help))
    }

    /// Loads it now, and not at its first launch. That launch could otherwise wait for the kernels that are running,
    /// which is a deadlock if they wait for this one.
    pub fn preload(&self) -> Result<()> {
        let entered = self.module.device().enter()?;
        let driver = entered.driver;
        let _relaxed = Relaxed::new(driver);
        let handle = self.module.handle(self.function(), driver)?;
        // SAFETY: the handle is a function's. An older driver has loaded it already.
        match driver.cuFuncLoad.map_or(0, |load| unsafe { load(handle) }) {
            0 => Ok(()),
            code => Err(driver.error(code, "cuFuncLoad")),
        }
    }

    /// The `CUfunction`, valid while this kernel or its module lives.
    pub fn as_raw(&self) -> Result<*mut c_void> {
        self.function().check_built()?;
        let entered = self.module.device().enter()?;
        Ok(self.module.handle(self.function(), entered.driver)?.0)
    }
}

/// An entry of the driver's argument array, which it only reads.
#[inline]
pub fn arg<T: ?Sized>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}
