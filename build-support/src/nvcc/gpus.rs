//! Asks the driver which GPUs this machine has.

use crate::config::env::Env;
use cukiln_stamp::Capability;
use std::ffi::{c_int, c_uint};

/// The capability of every GPU. Without a driver or a GPU there are none.
pub(crate) fn capabilities(env: &Env) -> Vec<Capability> {
    // The driver reads it.
    env.var("CUDA_VISIBLE_DEVICES");
    let usual = [
        "libcuda.so.1",
        "/usr/lib/wsl/lib/libcuda.so.1",
        "nvcuda.dll",
    ]
    .map(String::from)
    .to_vec();
    env.var("CUKILN_DRIVER")
        .map_or(usual, |path| vec![path])
        .iter()
        .find_map(|name| ask(name))
        .unwrap_or_default()
}

fn ask(name: &str) -> Option<Vec<Capability>> {
    // SAFETY: the driver's constructors are sound, each type is the one in cuda.h, and every pointer is valid. The
    // library is never unloaded, because initialising it starts threads.
    unsafe {
        let driver = std::mem::ManuallyDrop::new(libloading::Library::new(name).ok()?);
        let init = driver
            .get::<unsafe extern "system" fn(c_uint) -> c_int>("cuInit")
            .ok()?;
        let get_count = driver
            .get::<unsafe extern "system" fn(*mut c_int) -> c_int>("cuDeviceGetCount")
            .ok()?;
        let get = driver
            .get::<unsafe extern "system" fn(*mut c_int, c_int) -> c_int>("cuDeviceGet")
            .ok()?;
        let attribute = driver
            .get::<unsafe extern "system" fn(*mut c_int, c_int, c_int) -> c_int>(
                "cuDeviceGetAttribute",
            )
            .ok()?;
        let mut count = 0;
        (init(0) == 0 && get_count(&mut count) == 0).then_some(())?;
        let capability = |ordinal| {
            let (mut device, mut major, mut minor) = (0, 0, 0);
            let known = get(&mut device, ordinal) == 0
                && attribute(&mut major, 75, device) == 0
                && attribute(&mut minor, 76, device) == 0;
            known.then(|| Capability::new(major as u32, minor as u32))
        };
        (0..count).map(capability).collect()
    }
}
