cukiln::include_kernels!();

use cukiln::{Buffer, Device, ErrorKind, Launch};

fn main() -> cukiln::Result<()> {
    let bundle = kernels::embedded()?;
    println!("{} images for {:?} are embedded and intact", bundle.verify()?, kernels::ARCHS);

    let device = match Device::new(0) {
        Err(error) if matches!(error.kind(), ErrorKind::NoDriver | ErrorKind::StubDriver | ErrorKind::NoDevice) => {
            println!("this machine can't run them: {error}");
            return Ok(());
        }
        device => device?,
    };
    let module = kernels::axpy::Module::load(&bundle, &device)?;
    let x = Buffer::from_slice(&device, &[1.0, 2.0, 3.0])?;
    let mut y = Buffer::from_slice(&device, &[10.0, 20.0, 30.0])?;
    // SAFETY: the kernel touches the first `n` elements of each buffer, and each has three.
    unsafe { module.axpy_f32(Launch::linear(3), 3, 2.0, &x, &mut y)? };
    println!("2x + y on {}: {:?}", device.name(), y.to_vec()?);
    Ok(())
}
