//! Loads the kernels as far as this machine allows, and then provokes a refusal. `cargo xtask demo` runs it.

use cukiln::{Buffer, Device, Launch};
use cukiln_kernels::{BUNDLE_DIR, kernels};
use std::{fs, path::Path};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bundle = kernels::embedded()?;
    println!(
        "== The embedded bundle\n{} artifacts pass the loader's checks",
        bundle.verify()?
    );

    // SAFETY: the library is ours, and `twice` has this type.
    let twice = unsafe {
        bundle
            .library("launchers")?
            .get::<extern "C" fn(i32) -> i32>("twice")?
    };
    println!(
        "\n== A call into the shared library\ntwice(21) = {}",
        twice(21)
    );

    println!("\n== A cubin");
    match Device::new(0) {
        Err(error) => println!("This machine can't load one: {error}"),
        Ok(device) => {
            let module = kernels::blas_axpy::Module::load(&bundle, &device)?;
            let (x, mut y) = (
                Buffer::from_slice(&device, &[1.0, 2.0])?,
                Buffer::from_slice(&device, &[10.0, 20.0])?,
            );
            // SAFETY: both buffers have two elements.
            unsafe { module.axpy_f32(Launch::linear(2), 2, 2.0, &x, &mut y)? };
            println!(
                "{} on {}: 2x + y = {:?}",
                module.untyped().image().file(),
                device.name(),
                y.to_vec()?
            );
        }
    }

    println!("\n== A refusal: a copy of the bundle, with one bit of the library flipped");
    let copy = Path::new(BUNDLE_DIR).with_file_name("damaged");
    fs::create_dir_all(&copy)?;
    fs::copy(
        Path::new(BUNDLE_DIR).join("bundle.toml"),
        copy.join("bundle.toml"),
    )?;
    let mut bytes = fs::read(Path::new(BUNDLE_DIR).join("liblaunchers.so"))?;
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(copy.join("liblaunchers.so"), bytes)?;
    // SAFETY: it is refused before any of it runs.
    let refusal = unsafe { kernels::open(&copy)?.library("launchers") }
        .err()
        .ok_or("the damaged library was loaded")?;
    println!("{refusal}");
    Ok(())
}
