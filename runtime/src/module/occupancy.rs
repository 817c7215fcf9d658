//! How many of a kernel's blocks run at once.

use super::Kernel;
use crate::driver::Driver;
use crate::{Dim3, Error, Launch, Result};
use std::{ffi::c_int, ptr};

/// How a kernel fills a device, with blocks of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The threads in a block.
    pub block: u32,
    /// The bytes of dynamic shared memory for a block.
    pub shared_memory: u32,
    /// The most blocks that one multiprocessor runs at once.
    pub blocks_per_multiprocessor: u32,
    /// The most that the device runs at once, which is the largest cooperative grid. In clusters fewer fit:
    /// see [`Kernel::cluster_occupancy`].
    pub blocks: u32,
}

impl Occupancy {
    /// A launch that just fills the device, for a kernel that loops over its work.
    pub fn launch<'stream>(self) -> Launch<'stream> {
        Launch::new(self.blocks, self.block).shared_memory(self.shared_memory)
    }
}

impl Kernel {
    /// Its occupancy with `block` threads and `shared_memory` dynamic bytes in each block. It is an error if no block fits.
    pub fn occupancy(&self, block: u32, shared_memory: u32) -> Result<Occupancy> {
        let device = self.module.device();
        // The driver's answer takes no notice of them.
        self.function().check_bounds(block.into())?;
        if block == 0 {
            return Err(self.none_fits(block, shared_memory));
        }
        // Until the kernel is opted in to this much, the driver says that no block fits.
        self.module.allow_shared(self.function(), shared_memory)?;
        let entered = device.enter()?;
        let driver = entered.driver;
        let query = driver
            .cuOccupancyMaxActiveBlocksPerMultiprocessor
            .ok_or_else(|| Driver::lacks("occupancy queries"))?;
        let handle = self.module.handle(self.function(), driver)?;
        let mut count = 0;
        // SAFETY: the function is loaded and the pointer is valid.
        let code = unsafe {
            query(
                &mut count,
                handle,
                block.min(c_int::MAX as u32) as c_int,
                shared_memory as usize,
            )
        };
        driver.check(code, "cuOccupancyMaxActiveBlocksPerMultiprocessor")?;
        if count <= 0 {
            return Err(self.none_fits(block, shared_memory));
        }
        let blocks_per_multiprocessor = count as u32;
        Ok(Occupancy {
            block,
            shared_memory,
            blocks_per_multiprocessor,
            blocks: blocks_per_multiprocessor * device.multiprocessors()?,
        })
    }

    /// As [`occupancy`](Self::occupancy), for a launch in clusters of this size. `blocks` is a whole number of them.
    pub fn cluster_occupancy(
        &self,
        block: u32,
        shared_memory: u32,
        cluster: impl Into<Dim3>,
    ) -> Result<Occupancy> {
        let cluster = cluster.into();
        let unclustered = self.occupancy(block, shared_memory)?;
        let entered = self.module.device().enter()?;
        let driver = entered.driver;
        let handle = self.module.handle(self.function(), driver)?;
        let launch = Launch::new(cluster, block)
            .shared_memory(shared_memory)
            .cluster(cluster);
        let mut clusters = 0;
        self.module
            .with_config(self.function(), &launch, |config| {
                let query = driver
                    .cuOccupancyMaxActiveClusters
                    .ok_or_else(|| Driver::lacks("occupancy queries"))?;
                // SAFETY: the function is loaded and the pointers are valid.
                let code = unsafe { query(&mut clusters, handle, config) };
                driver.check(code, "cuOccupancyMaxActiveClusters")
            })?;
        if clusters <= 0 {
            return Err(self.none_fits(block, shared_memory));
        }
        Ok(Occupancy {
            blocks: clusters as u32 * cluster.count() as u32,
            ..unclustered
        })
    }

    fn none_fits(&self, block: u32, shared_memory: u32) -> Error {
        let what = format!(
            "no block of `{}` with {block} threads and {shared_memory} bytes of shared memory fits on {}",
            self.function().name,
            self.module.device().name()
        );
        Error::misfit(what, "use another block size, or less shared memory")
    }

    /// Its occupancy with the block size that fills the device best.
    pub fn best_occupancy(&self, shared_memory: u32) -> Result<Occupancy> {
        self.module.allow_shared(self.function(), shared_memory)?;
        let entered = self.module.device().enter()?;
        let driver = entered.driver;
        let query = driver
            .cuOccupancyMaxPotentialBlockSize
            .ok_or_else(|| Driver::lacks("occupancy queries"))?;
        let handle = self.module.handle(self.function(), driver)?;
        let (mut grid, mut block) = (0, 0);
        // SAFETY: the function is loaded and the pointers are valid. Null and zero ask for no callback and no limit.
        match unsafe {
            query(
                &mut grid,
                &mut block,
                handle,
                ptr::null(),
                shared_memory as usize,
                0,
            )
        } {
            0 => self.occupancy(block as u32, shared_memory),
            code => Err(driver.error(code, "cuOccupancyMaxPotentialBlockSize")),
        }
    }
}
