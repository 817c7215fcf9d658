//! The kernels of a cubin or of PTX, as the image itself lists them.
//!
//! A cubin is machine code for one family of GPUs, in an ELF file. PTX is assembly text that the driver compiles.

mod cubin;
mod fatbin;
mod ptx;

pub use fatbin::{Inner, images_in};
pub use ptx::{ptx_driver, ptx_target};

use crate::ParseError;

/// One kernel parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param<'a> {
    /// Its size in bytes.
    pub size: usize,
    /// Its alignment, which only PTX states.
    pub align: Option<usize>,
    /// Its PTX type, such as `f32`, or `ptr` where it is marked as a pointer. Empty for aggregates and in cubins.
    pub scalar: &'a str,
}

/// One kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its parameters, in order.
    pub params: Vec<Param<'a>>,
    /// Registers per thread, which only a cubin knows.
    pub registers: Option<usize>,
    /// Bytes of static shared memory, which only a cubin knows.
    pub shared: Option<u64>,
    /// Bytes of stack for each thread, which only a cubin knows.
    pub stack: Option<u64>,
    /// How many instructions save or restore a register that didn't fit. Before CUDA 12.8, a cubin tells only that there
    /// are none, by having no stack.
    pub spills: Option<usize>,
    /// The most threads in a block, if it has `__launch_bounds__`.
    pub max_threads: Option<usize>,
}

/// The kernels of a cubin or of PTX, sorted by name.
pub fn kernels(image: &[u8]) -> Result<Vec<Kernel<'_>>, ParseError> {
    let mut kernels = if image.starts_with(b"\x7fELF") {
        cubin::kernels(image)?
    } else {
        let text = str::from_utf8(image).map_err(|_| ParseError::new("neither a cubin nor PTX"))?;
        ptx::kernels(text)?
    };
    kernels.sort_by_key(|kernel| kernel.name);
    kernels.dedup_by_key(|kernel| kernel.name);
    Ok(kernels)
}
