//! Times launches against bare calls of `cuLaunchKernel`, and buffers against cudarc's. A busy or virtual machine can be
//! slow, so the times are shown and decide nothing.

use crate::bare::BareKernel;
use crate::{Result, Tally, load_store, one_thread};
use cudarc::driver::CudaContext;
use cukiln::{Buffer, Device, MutPtr, Stream};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

const ROUNDS: usize = 51;
/// Few enough that the driver's queue never fills.
const CALLS: u32 = 300;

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

/// Runs the two in turns, and prints the median time of each. It returns how often `ours` allocated.
fn compare(
    device: &Device,
    title: &str,
    mut ours: impl FnMut() -> Result,
    mut theirs: impl FnMut() -> Result,
) -> Result<usize> {
    let (mut our_times, mut their_times, mut allocations) = (Vec::new(), Vec::new(), 0);
    for _ in 0..ROUNDS {
        let (before, start) = (ALLOCATIONS.load(Relaxed), Instant::now());
        (0..CALLS).try_for_each(|_| ours())?;
        let time = start.elapsed();
        allocations += ALLOCATIONS.load(Relaxed) - before;
        our_times.push(time / CALLS);
        device.synchronize()?;

        let start = Instant::now();
        (0..CALLS).try_for_each(|_| theirs())?;
        their_times.push(start.elapsed() / CALLS);
        device.synchronize()?;
    }
    let [ours, theirs] =
        [our_times, their_times].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    let ratio = ours.div_duration_f64(theirs);
    println!("time    {title}: {ratio:.2}x ({ours:.1?} against {theirs:.1?})");
    Ok(allocations)
}

fn launches(device: &Device) -> Result<String> {
    let module = load_store(device)?;
    let bare = BareKernel::new(&module)?;
    let compare_on = |stream: Stream, kind: &str| {
        let typed = || {
            // SAFETY: with a null pointer, the kernel touches no memory.
            unsafe { module.store_after(one_thread().on(&stream), MutPtr::null(), 0, 0) }
                .map_err(Into::into)
        };
        let title = format!("a launch on {kind}, beside cuLaunchKernel");
        compare(device, &title, typed, || bare.launch(&stream, 0))
    };
    let mut allocations = compare_on(Stream::new(device)?, "a blocking stream")?;
    allocations += compare_on(Stream::non_blocking(device)?, "a non-blocking stream")?;
    let _buffer = Buffer::<i32>::zeros(device, 1)?;
    allocations += compare_on(
        Stream::non_blocking(device)?,
        "a non-blocking stream with a Buffer alive",
    )?;
    match allocations {
        0 => Ok("none".into()),
        count => Err(count.to_string().into()),
    }
}

fn buffers(device: &Device) -> Result {
    const LEN: usize = 1024;
    let stream = CudaContext::new(device.ordinal())?.default_stream();
    let theirs = || Ok(stream.alloc_zeros::<i32>(LEN).map(drop)?);
    let plain = || Ok(Buffer::<i32>::zeros(device, LEN).map(drop)?);
    let pooled = || Ok(Buffer::<i32>::pooled_zeros(device, LEN).map(drop)?);
    compare(
        device,
        "making and dropping 4 KiB, beside cudarc",
        plain,
        theirs,
    )?;
    compare(device, "the same from the pool", pooled, theirs)?;
    Ok(())
}

pub fn run(device: &Device, tally: &mut Tally) {
    tally.check("allocations in launches", || launches(device));
    tally.check("short-lived buffers", || {
        buffers(device).map(|()| "made and dropped".into())
    });
}
