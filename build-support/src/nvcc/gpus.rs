//! Asks this machine's driver about itself and its GPUs.

use crate::config::env::{self, Env};
use cukiln_stamp::{Capability, CudaVersion};
use libloading::Library;
use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;

/// The driver's functions return this for success.
const SUCCESS: c_int = 0;
/// The device attributes that hold a capability's two numbers.
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

/// The driver's library. It is never unloaded, because initialising it starts threads.
fn open() -> Option<ManuallyDrop<Library>> {
    let names = match env::setting("CUKILN_DRIVER") {
        Some(path) => vec![path],
        None => [
            "libcuda.so.1",
            "/usr/lib/wsl/lib/libcuda.so.1",
            "nvcuda.dll",
        ]
        .map(String::from)
        .to_vec(),
    };
    // SAFETY: the driver's constructors are sound.
    let library = names
        .iter()
        .find_map(|name| unsafe { Library::new(name) }.ok());
    library.map(ManuallyDrop::new)
}

/// The newest CUDA release that the driver supports, if there is a driver.
pub(crate) fn driver_version() -> Option<CudaVersion> {
    let driver = open()?;
    let mut number = 0;
    // SAFETY: the type is the one in cuda.h, and the pointer is valid.
    let status = unsafe {
        driver
            .get::<unsafe extern "system" fn(*mut c_int) -> c_int>("cuDriverGetVersion")
            .ok()?(&mut number)
    };
    (status == SUCCESS).then(|| CudaVersion::new(number as u32 / 1000, number as u32 % 1000 / 10))
}

/// The capability of every GPU. Without a driver or a GPU there are none.
pub(crate) fn capabilities(env: &Env) -> Vec<Capability> {
    env.depend_on("CUDA_VISIBLE_DEVICES");
    env.depend_on("CUKILN_DRIVER");
    open()
        .and_then(|driver| ask_capabilities(&driver))
        .unwrap_or_default()
}

fn ask_capabilities(driver: &Library) -> Option<Vec<Capability>> {
    type Init = unsafe extern "system" fn(c_uint) -> c_int;
    type GetCount = unsafe extern "system" fn(*mut c_int) -> c_int;
    type GetDevice = unsafe extern "system" fn(*mut c_int, c_int) -> c_int;
    type GetAttribute = unsafe extern "system" fn(*mut c_int, c_int, c_int) -> c_int;
    // Calls a function that writes its answer through a pointer.
    let answer = |call: &dyn Fn(*mut c_int) -> c_int| {
        let mut value = 0;
        (call(&mut value) == SUCCESS).then_some(value)
    };
    // SAFETY: each type is the one in cuda.h, and every pointer is valid.
    unsafe {
        let get_count = driver.get::<GetCount>("cuDeviceGetCount").ok()?;
        let get_device = driver.get::<GetDevice>("cuDeviceGet").ok()?;
        let get_attribute = driver.get::<GetAttribute>("cuDeviceGetAttribute").ok()?;
        if driver.get::<Init>("cuInit").ok()?(0) != SUCCESS {
            return None;
        }
        let capability = |ordinal| {
            let device = answer(&|out| get_device(out, ordinal))?;
            let major = answer(&|out| get_attribute(out, CAPABILITY_MAJOR, device))?;
            let minor = answer(&|out| get_attribute(out, CAPABILITY_MINOR, device))?;
            Some(Capability::new(major as u32, minor as u32))
        };
        (0..answer(&|out| get_count(out))?)
            .map(capability)
            .collect()
    }
}
