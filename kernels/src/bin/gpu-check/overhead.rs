//! Times typed launches against bare calls of `cuLaunchKernel`, and counts their allocations.

use crate::{Result, Tally};
use cukiln::{Device, Launch, MutPtr, Ptr, Stream};
use cukiln_kernels::kernels;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{ffi::c_void, ptr, time::Instant};

const TARGET: f64 = 1.05;
const ROUNDS: usize = 101;
/// Few enough that the driver's queue never fills.
const LAUNCHES: usize = 500;

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps the contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

type Handle = *mut c_void;
type RawLaunch = unsafe extern "system" fn(
    Handle,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    Handle,
    *mut Handle,
    *mut Handle,
) -> u32;

/// The median seconds of a typed and of a bare launch, and the allocations of all typed ones.
fn measure(device: &Device) -> Result<(f64, f64, usize)> {
    // A bare launch needs that.
    device.make_current()?;
    let (module, stream) = (
        kernels::blas_axpy::Module::load(&kernels::embedded()?, device)?,
        Stream::new(device)?,
    );
    let name = std::env::var("CUKILN_DRIVER")
        .ok()
        .filter(|path| !path.is_empty())
        .unwrap_or(
            if cfg!(windows) {
                "nvcuda.dll"
            } else {
                "libcuda.so.1"
            }
            .into(),
        );
    // SAFETY: this is the driver that is already loaded, and the type is that of cuda.h.
    let raw = unsafe { *libloading::Library::new(name)?.get::<RawLaunch>("cuLaunchKernel")? };
    let (function, launch) = (
        module.kernel("axpy_f32")?.as_raw()?,
        Launch::new(1, 32).on(&stream),
    );
    let (mut n, mut alpha, mut x, mut y) = (0u32, 0f32, 0u64, 0u64);
    let mut args: [Handle; 4] = [
        (&raw mut n).cast(),
        (&raw mut alpha).cast(),
        (&raw mut x).cast(),
        (&raw mut y).cast(),
    ];
    let (mut times, mut allocations) = ([Vec::new(), Vec::new()], 0);
    for round in 0..2 * ROUNDS {
        let (typed, before, start) = (round % 2 == 0, ALLOCATIONS.load(Relaxed), Instant::now());
        for _ in 0..LAUNCHES {
            // SAFETY: with no elements, the kernel touches no memory.
            unsafe {
                if typed {
                    module.axpy_f32(launch, 0, 0.0, Ptr::null(), MutPtr::null())?;
                } else if raw(
                    function,
                    1,
                    1,
                    1,
                    32,
                    1,
                    1,
                    0,
                    stream.as_raw(),
                    args.as_mut_ptr(),
                    ptr::null_mut(),
                ) != 0
                {
                    return Err("cuLaunchKernel failed".into());
                }
            }
        }
        let elapsed = start.elapsed();
        allocations += ALLOCATIONS.load(Relaxed) - before;
        times[round % 2].push(elapsed);
        stream.synchronize()?;
    }
    let [typed, bare] = times
        .map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() / LAUNCHES as f64);
    Ok((typed, bare, allocations))
}

pub fn run(device: &Device, tally: &mut Tally) {
    tally.check("allocations in launches", || {
        let (typed, bare, allocations) = measure(device)?;
        // A busy or virtual machine can miss the target, so the time is shown and decides nothing.
        println!(
            "time    a launch: {:.3}x cuLaunchKernel ({:.0} ns against {:.0} ns); the target is {TARGET}x",
            typed / bare, typed * 1e9, bare * 1e9
        );
        match allocations {
            0 => Ok("none".into()),
            count => Err(format!("{count}").into()),
        }
    });
}
