//! A typed launch on cudarc's stream, with cudarc's memory.

use cudarc::driver::CudaContext;
use cukiln::Launch;
use cukiln_kernels::kernels;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // cudarc panics without a driver, where cukiln explains.
    cukiln::Device::count()?;
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let x = stream.clone_htod(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.clone_htod(&[10.0f32, 20.0, 30.0])?;

    let module = kernels::blas_axpy::Module::load(
        &kernels::embedded()?,
        &cukiln::cudarc::device(&context)?,
    )?;
    {
        let (x, _reading) = cukiln::cudarc::read(&x, &stream);
        let (y, _writing) = cukiln::cudarc::write(&mut y, &stream);
        // SAFETY: the kernel touches the first `n` elements of each slice, and each has three.
        unsafe { module.axpy_f32(Launch::linear(3).cudarc_stream(&stream), 3, 2.0, x, y)? };
    }
    println!("{:?}", stream.clone_dtoh(&y)?);
    Ok(())
}
