//! A half-precision kernel on a cudarc stream, with cudarc's memory, captured in a graph and replayed.

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cukiln::Launch;
use cukiln_kernels::kernels;
use half::f16;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // cudarc panics without a driver, where cukiln explains.
    cukiln::Device::count()?;
    let context = CudaContext::new(0)?;
    // SAFETY: one stream does all the work, so no events are needed to order it. A capture can't wait for those anyway.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let device = cukiln::cudarc::device(&context)?;
    let module = kernels::scale::Module::load(&kernels::embedded()?, &device)?;
    let mut x = stream.clone_htod(&[1.0, 2.0, 3.0].map(f16::from_f32))?;

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    // SAFETY: the kernel touches the first `n` elements, and `x` has three and outlives the graph.
    unsafe { module.scale_f16(Launch::linear(3).on(&stream), 3, f16::from_f32(2.0), &mut x)? };
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.ok_or("nothing was captured")?;

    for _ in 0..3 {
        graph.launch()?;
    }
    println!("8x: {:?}", stream.clone_dtoh(&x)?);
    Ok(())
}
