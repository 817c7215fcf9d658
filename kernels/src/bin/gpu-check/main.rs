//! Runs every kernel on a real GPU against a reference on the CPU, provokes refusals and faults, and times launches.
//! It carries all that it needs but the driver.

mod bare;
mod faults;
mod features;
mod launches;
mod numerics;
mod ordering;
mod overhead;
mod refusals;
mod support;

use cukiln::Device;
use std::process::ExitCode;
use support::{Result, Tally, TempDir, load_store, one_thread, refused, same, status};

fn is_any_kernel_checked(device: &Device) -> bool {
    let image = cukiln_kernels::kernels::embedded()
        .and_then(|bundle| bundle.image("blas_axpy", device.machine()));
    image.is_ok()
}

fn main() -> ExitCode {
    let device = match Device::new(0) {
        Ok(device) => device,
        Err(error) => {
            eprintln!("gpu-check needs a GPU, and checked nothing: {error}");
            return ExitCode::from(2);
        }
    };
    if let Some(name) = std::env::args().nth(1) {
        let (text, code) = match faults::run_one(&name, &device) {
            Ok(detail) => (detail, ExitCode::SUCCESS),
            Err(error) => (error.to_string(), ExitCode::FAILURE),
        };
        println!("{text}");
        return code;
    }
    let driver = device.machine().driver.unwrap_or_default();
    println!(
        "{}, compute capability {}, driver for CUDA {driver}",
        device.name(),
        device.capability()
    );
    let mut tally = Tally::default();
    numerics::run(&device, &mut tally);
    launches::run(&device, &mut tally);
    features::run(&device, &mut tally);
    ordering::run(&device, &mut tally);
    refusals::run(&device, &mut tally);
    faults::run(&device, &mut tally);
    overhead::run(&device, &mut tally);
    println!(
        "gpu-check: {} passed, {} failed, {} skipped",
        tally.passed, tally.failed, tally.skipped
    );
    if !is_any_kernel_checked(&device) {
        println!(
            "No kernel was run: build with a toolkit that this driver takes, and for this GPU."
        );
    }
    if tally.failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
