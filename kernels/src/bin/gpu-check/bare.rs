//! Launches that cukiln knows nothing of, as another crate's are.

use crate::Result;
use cudarc::driver::sys;
use cukiln::Stream;
use cukiln_kernels::checks;
use std::ptr::null_mut;

/// The kernel `store_after`, of the embedded module.
pub struct BareKernel(sys::CUfunction);

impl BareKernel {
    /// It makes the module's device current.
    pub fn new(module: &checks::store::Module) -> Result<Self> {
        module.untyped().device().make_current()?;
        let kernel = module.kernel("store_after")?;
        kernel.preload()?;
        Ok(Self(kernel.as_raw()?.cast()))
    }

    #[inline]
    pub fn launch(&self, stream: &Stream, mut milliseconds: u32) -> Result {
        let (mut nowhere, mut value) = (0u64, 0i32);
        let mut args = [
            (&raw mut nowhere).cast(),
            (&raw mut value).cast(),
            (&raw mut milliseconds).cast(),
        ];
        let (stream, args) = (stream.as_raw().cast(), args.as_mut_ptr());
        // SAFETY: those are its parameters, and with a null pointer it touches no memory.
        let code =
            unsafe { sys::cuLaunchKernel(self.0, 1, 1, 1, 1, 1, 1, 0, stream, args, null_mut()) };
        Ok(code.result()?)
    }
}
