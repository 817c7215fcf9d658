//! The shape of a launch.

use crate::{DeviceValue, Stream, StreamRef};
use std::ffi::c_void;

/// CUDA's `dim3`. It converts from `x`, `(x, y)` and `(x, y, z)`, with 1 for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Dim3 {
    /// The first dimension.
    pub x: u32,
    /// The second.
    pub y: u32,
    /// The third.
    pub z: u32,
}

// SAFETY: it is three numbers.
unsafe impl DeviceValue for Dim3 {}

impl Dim3 {
    pub(crate) fn to_array(self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }

    /// How many threads or blocks that is.
    pub(crate) fn count(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }
}

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        (x, 1, 1).into()
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        (x, y, 1).into()
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self { x, y, z }
    }
}

/// What CUDA C++ writes between `<<<` and `>>>`. A grid without blocks launches nothing and succeeds.
///
/// ```
/// let launch = cukiln::Launch::new((64, 64), (16, 16)).shared_memory(96 << 10).cluster(2);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch<'stream> {
    pub(crate) grid: Dim3,
    pub(crate) block: Dim3,
    /// The threads that are wanted, if the block's size is ours to choose.
    linear: Option<usize>,
    pub(crate) shared: u32,
    pub(crate) cluster: Option<Dim3>,
    pub(crate) is_cooperative: bool,
    pub(crate) is_dependent: bool,
    pub(crate) stream: StreamRef<'stream>,
}

fn blocks_for(threads: usize, block: u32) -> u32 {
    // The driver refuses a grid this large, where truncating would silently skip work.
    u32::try_from(threads.div_ceil(block as usize)).unwrap_or(u32::MAX)
}

impl<'stream> Launch<'stream> {
    /// `grid` blocks of `block` threads, on the default stream.
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let grid = grid.into();
        let block = block.into();
        Self {
            grid,
            block,
            linear: None,
            shared: 0,
            cluster: None,
            is_cooperative: false,
            is_dependent: false,
            stream: StreamRef::default(),
        }
    }

    /// At least `threads` threads, in blocks of 256, or of the kernel's `__launch_bounds__` if those are lower.
    pub fn linear(threads: usize) -> Self {
        const BLOCK: u32 = 256;
        Self {
            linear: Some(threads),
            ..Self::new(blocks_for(threads, BLOCK), BLOCK)
        }
    }

    /// The same for a kernel with these `__launch_bounds__`.
    #[inline]
    pub(crate) fn within(self, max_threads: Option<u32>) -> Self {
        match (self.linear, max_threads) {
            (Some(threads), Some(most)) if (1..self.block.x).contains(&most) => Self {
                grid: blocks_for(threads, most).into(),
                block: most.into(),
                ..self
            },
            _ => self,
        }
    }

    /// Dynamic shared memory for each block. The kernel is opted in to more than 48 KiB as needed.
    pub fn shared_memory(self, bytes: u32) -> Self {
        Self {
            shared: bytes,
            ..self
        }
    }

    /// Groups the blocks into clusters of this size, on compute capability 9.0 and later. The kernel is opted in to
    /// more than the portable 8 blocks as needed.
    pub fn cluster(self, blocks: impl Into<Dim3>) -> Self {
        Self {
            cluster: Some(blocks.into()),
            ..self
        }
    }

    /// Runs all blocks at once, as a kernel needs that synchronises its grid. [`Kernel::occupancy`](crate::Kernel::occupancy)
    /// says how many fit.
    pub fn cooperative(self) -> Self {
        Self {
            is_cooperative: true,
            ..self
        }
    }

    /// Lets the kernel start before the one before it on its stream has ended: CUDA's *programmatic dependent launch*.
    /// The kernel must call `cudaGridDependencySynchronize` before it reads that one's results. Below compute capability
    /// 9.0, it is an ordinary launch.
    pub fn dependent(self) -> Self {
        Self {
            is_dependent: true,
            ..self
        }
    }

    /// Launches on any kind of stream.
    pub fn on(self, stream: impl Into<StreamRef<'stream>>) -> Self {
        Self {
            stream: stream.into(),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn __stream(&self) -> StreamRef<'stream> {
        self.stream
    }

    /// Launches on `stream`.
    #[deprecated(note = "use `on`, which takes any kind of stream")]
    pub fn stream(self, stream: &'stream Stream) -> Self {
        self.on(stream)
    }

    /// Launches on a `CUstream` or `cudaStream_t` from elsewhere. Whoever launches vouches that it is alive and belongs
    /// to the device's primary context. Null is the legacy default stream, and not [`StreamRef::per_thread`].
    #[deprecated(note = "use `on`, which takes any kind of stream")]
    pub fn raw_stream(self, stream: *mut c_void) -> Self {
        self.on(stream)
    }
}
