//! The kinds of launch, template families, the order of copies, and a library for each arch.
//!
//! Every launch here is sound because its buffers are as long as the sizes that it passes.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::{Result, Tally, same};
use cukiln::types::F16;
use cukiln::{Buffer, Device, Launch, Stream};
use cukiln_kernels::kernels;

const N: u32 = 100_000;

fn counting(step: f32) -> Vec<f32> {
    (0..N).map(|i| i as f32 * step).collect()
}

fn scale(device: &Device) -> Result<kernels::scale::Module> {
    Ok(kernels::scale::Module::load(&kernels::embedded()?, device)?)
}

fn half_precision(device: &Device) -> Result<String> {
    let mut x = Buffer::from_slice(device, &[1.0, 2.5].map(F16::from_f32))?;
    unsafe { scale(device)?.scale_f16(Launch::linear(2), 2, F16::from_f32(2.0), &mut x)? };
    same(x.to_vec()?, [2.0, 5.0].map(F16::from_f32).into())
}

/// Two instances in a row on a non-blocking stream, which nothing but `to_vec` waits for.
fn family(device: &Device, is_dependent: bool) -> Result<String> {
    let (module, stream) = (scale(device)?, Stream::non_blocking(device)?);
    module.untyped().preload()?;
    let x = Buffer::from_slice(device, &counting(1.0))?;
    let (mut twice, mut fourfold) = (
        Buffer::zeros(device, x.len())?,
        Buffer::zeros(device, x.len())?,
    );
    let first = Launch::linear(x.len()).on(&stream);
    // The second doesn't read what the first writes, so it may start early.
    let second = if is_dependent {
        first.dependent()
    } else {
        first
    };
    unsafe {
        module.times::<f32>(first, 2, N, &x, &mut twice)?;
        module.times::<f32>(second, 4, N, &x, &mut fourfold)?;
    }
    same(
        [twice.to_vec()?, fourfold.to_vec()?].concat(),
        [counting(2.0), counting(4.0)].concat(),
    )
}

fn cooperative(device: &Device) -> Result<String> {
    let module = kernels::reverse::Module::load(&kernels::embedded()?, device)?;
    let occupancy = module.kernel("reverse_f32")?.best_occupancy(0)?;
    let mut x = Buffer::from_slice(device, &counting(1.0))?;
    let mut staged = Buffer::zeros(device, x.len())?;
    unsafe { module.reverse_f32(occupancy.launch().cooperative(), N, &mut staged, &mut x)? };
    let exact = same(x.to_vec()?, counting(1.0).into_iter().rev().collect())?;
    Ok(format!("{exact}, with {occupancy:?}"))
}

fn library_for_this_arch(device: &Device) -> Result<String> {
    let library = unsafe { kernels::level::Library::load(&kernels::embedded()?, device)? };
    let (stream, mut arch) = (Stream::non_blocking(device)?, Buffer::zeros(device, 1)?);
    let level = unsafe { library.level()? };
    crate::status(unsafe { library.launch_store_arch(&mut arch, &stream)? })?;
    // The host's code and the device's must be of one build.
    match (level, arch.to_vec()?[0]) {
        (1, 800..900) | (2, 900..) => Ok(library.untyped().file().into()),
        (level, arch) => Err(format!("level {level} came with code for {arch}").into()),
    }
}

pub fn run(device: &Device, tally: &mut Tally) {
    tally.check("half precision", || half_precision(device));
    tally.check("a template family, on a non-blocking stream", || {
        family(device, false)
    });
    tally.check("a dependent launch", || family(device, true));
    tally.check("a cooperative launch", || cooperative(device));
    tally.check("a library for each arch", || library_for_this_arch(device));
}
