//! Memory and modules that have been dropped, and not yet given back to the driver.
//!
//! `cuMemFree` and `cuModuleUnload` wait for every kernel on the device, other crates' too. So they are put off until
//! we must wait for the device anyway, or until too much is held.

use crate::driver::{Driver, Handle, Relaxed};
use crate::order::Work;
use crate::{Image, lock};
use std::sync::{Arc, Mutex};

const MAX_BYTES: usize = 64 << 20;
const MAX_COUNT: usize = 256;

pub(crate) enum Resource {
    Memory {
        address: u64,
        size: usize,
    },
    /// With its image, which must stay until it is unloaded.
    Module(Handle, Arc<Image>),
}

impl Resource {
    fn size(&self) -> usize {
        match self {
            Self::Memory { size, .. } => *size,
            Self::Module(_, image) => image.as_bytes().len(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Retired(Mutex<Vec<Resource>>);

impl Retired {
    pub fn add(&self, resource: Resource) {
        lock(&self.0).push(resource);
    }

    pub fn is_too_much(&self) -> bool {
        let list = lock(&self.0);
        list.len() > MAX_COUNT || list.iter().map(Resource::size).sum::<usize>() > MAX_BYTES
    }

    /// Gives everything back, unless a capture keeps us from waiting for our kernels. The context must be current.
    pub fn give_back(&self, driver: &'static Driver, work: &Work) {
        if lock(&self.0).is_empty() || driver.is_default_stream_barred() {
            return;
        }
        // Taken first, so that all their work is among that which is waited for.
        let resources = std::mem::take(&mut *lock(&self.0));
        // A wait fails only once the context is lost, and then nothing runs.
        let _ = work.settle();
        let _relaxed = Relaxed::new(driver);
        for resource in resources {
            // SAFETY: the resource is ours, and our kernels are done with it.
            unsafe {
                match resource {
                    Resource::Memory { address, .. } => (driver.cuMemFree_v2)(address),
                    Resource::Module(module, _) => (driver.cuModuleUnload)(module),
                }
            };
        }
    }
}
