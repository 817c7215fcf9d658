//! Copies and drops under running kernels: on dropped streams, from many threads, and beside cudarc.
//!
//! Every launch here is sound because it writes one `int`, to a buffer that has one or to nowhere.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::bare::BareKernel;
use crate::{Result, Tally, TempDir, load_store, one_thread, same};
use cudarc::driver::CudaContext;
use cukiln::{Buffer, Device, MutPtr, Stream, StreamRef};
use cukiln_kernels::checks;
use std::time::{Duration, Instant};

/// Milliseconds that a kernel runs for: far longer than any call that doesn't wait for it.
const SLOW: u32 = 40;

/// A folder with this device's image of `store`. Only a module that is not embedded is ever unloaded.
fn store_on_disk(device: &Device) -> Result<TempDir> {
    let image = checks::embedded()?.image("store", device.machine())?;
    TempDir::with_bundle(image.file(), image.as_bytes())
}

fn load_from(dir: &TempDir, device: &Device) -> Result<checks::store::Module> {
    Ok(checks::store::Module::load(&checks::open(&dir.0)?, device)?)
}

/// The driver gives a destroyed stream's handle to the next one, while the old one's kernel still runs.
fn dropped_stream(device: &Device) -> Result<String> {
    let (module, mut x) = (load_store(device)?, Buffer::zeros(device, 1)?);
    let mut seen = Vec::new();
    for round in 1..=4 {
        let first = Stream::non_blocking(device)?;
        unsafe { module.store_after(one_thread().on(&first), &mut x, round, SLOW)? };
        drop(first);
        let second = Stream::non_blocking(device)?;
        unsafe { module.store_after(one_thread().on(&second), MutPtr::null(), 0, 0)? };
        seen.extend(x.to_vec()?);
    }
    same(seen, vec![1, 2, 3, 4])
}

/// If its memory were freed too early, the next buffer would get it, and the kernel's value with it.
fn dropped_pooled_buffer(device: &Device) -> Result<String> {
    let (module, mut seen) = (load_store(device)?, Vec::new());
    for stream in [Stream::new(device)?, Stream::non_blocking(device)?] {
        let mut x = Buffer::pooled_zeros(device, 1)?;
        unsafe { module.store_after(one_thread().on(&stream), &mut x, 1, SLOW)? };
        drop(x);
        seen.extend(Buffer::pooled_from_slice(device, &[2])?.to_vec()?);
    }
    same(seen, vec![2, 2])
}

fn beside_a_long_kernel(device: &Device) -> Result<String> {
    const LONG: u32 = 400;
    let (dir, module) = (store_on_disk(device)?, load_store(device)?);
    let (busy, bare) = (Stream::non_blocking(device)?, BareKernel::new(&module)?);
    let dropped = (
        load_from(&dir, device)?,
        Buffer::<i32>::zeros(device, 1 << 20)?,
        Buffer::<i32>::pooled_zeros(device, 1 << 20)?,
    );
    bare.launch(&busy, LONG)?;
    let start = Instant::now();
    dropped.1.to_vec()?;
    drop(dropped);
    let time = start.elapsed();
    busy.synchronize()?;
    if time > Duration::from_millis(LONG.into()) / 2 {
        return Err(
            format!("a copy and three drops waited {time:.0?} for another's kernel").into(),
        );
    }
    Ok(format!("a copy and three drops took {time:.1?}"))
}

fn threads(device: &Device) -> Result<String> {
    let module = load_store(device)?;
    let work = |id: i32| -> cukiln::Result<Vec<i32>> {
        let (own, mut x) = (Stream::non_blocking(device)?, Buffer::zeros(device, 1)?);
        let stream = if id % 2 == 0 {
            (&own).into()
        } else {
            StreamRef::per_thread()
        };
        for value in (id..id + 200).rev() {
            unsafe { module.store_after(one_thread().on(stream), &mut x, value, 0)? };
            drop(Buffer::<i32>::pooled_zeros(device, 16)?);
        }
        x.to_vec()
    };
    let mut seen = Vec::new();
    std::thread::scope(|scope| -> Result {
        let threads: Vec<_> = (1..=8).map(|id| scope.spawn(move || work(id))).collect();
        for thread in threads {
            seen.extend(thread.join().map_err(|_| "a thread panicked")??);
        }
        Ok(())
    })?;
    same(seen, (1..=8).collect())
}

/// A value passes through three of cudarc's streams, its slices and our buffer, with no wait by hand.
fn beside_cudarc(device: &Device) -> Result<String> {
    let (module, context) = (load_store(device)?, CudaContext::new(device.ordinal())?);
    let [a, b, c] = [
        context.new_stream()?,
        context.new_stream()?,
        context.new_stream()?,
    ];
    let (mut x, mut y) = (a.alloc_zeros::<i32>(1)?, b.alloc_zeros::<i32>(1)?);
    let mut buffer = Buffer::zeros(device, 1)?;
    unsafe {
        module.store_after(one_thread().on(&a), &mut x, 5, SLOW)?;
        module.copy(one_thread().on(&b), &x, &mut y)?;
        module.copy(one_thread().on(&c), &y, &mut buffer)?;
        module.store_after(one_thread().on(&c), &mut x, 6, SLOW)?;
    }
    same([b.clone_dtoh(&x)?, buffer.to_vec()?].concat(), vec![6, 5])
}

/// In KiB, on Linux.
fn resident_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status
        .split("VmRSS:")
        .nth(1)?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

/// With no `Buffer` alive. A module that is never unloaded keeps about 75 KiB.
fn reloads(device: &Device) -> Result<String> {
    let (dir, stream) = (
        store_on_disk(device)?,
        CudaContext::new(device.ordinal())?.new_stream()?,
    );
    let reload = |times| -> Result<u64> {
        for _ in 0..times {
            let module = load_from(&dir, device)?;
            unsafe { module.store_after(one_thread().on(&stream), MutPtr::null(), 0, 0)? };
        }
        Ok(resident_memory().ok_or("cannot read this process's memory use")?)
    };
    let before = reload(20)?;
    match reload(500)?.saturating_sub(before) {
        kept @ ..4096 => Ok(format!("500 keep {kept} KiB")),
        kept => Err(format!("500 keep {kept} KiB").into()),
    }
}

pub fn run(device: &Device, tally: &mut Tally) {
    tally.check("a stream dropped under its kernel", || {
        dropped_stream(device)
    });
    tally.check("a pooled buffer dropped under its kernel", || {
        dropped_pooled_buffer(device)
    });
    tally.check("beside a long kernel", || beside_a_long_kernel(device));
    tally.check("eight threads", || threads(device));
    tally.check("ordering beside cudarc", || beside_cudarc(device));
    if resident_memory().is_some() {
        tally.check("reloaded modules", || reloads(device));
    } else {
        tally.skip(
            "reloaded modules",
            "this system doesn't tell a process's memory use",
        );
    }
}
