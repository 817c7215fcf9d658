//! Runs every kernel on a real GPU against a reference on the CPU, provokes the refusals, and times launches.
//! It carries all that it needs but the driver.

mod launches;
mod numerics;
mod overhead;
mod refusals;

use cukiln::{Device, ErrorKind, Reason};
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Whether the loader has rightly refused an image that needs a newer driver or another GPU.
fn is_beyond_this_machine(error: &(dyn std::error::Error + 'static)) -> bool {
    let kind = error.downcast_ref().map(cukiln::Error::kind);
    matches!(
        kind,
        Some(ErrorKind::Refused(Reason::Driver | Reason::Arch))
    )
}

/// The result of a launcher, which returns a `cudaError_t`.
fn status(code: i32) -> Result {
    match code {
        0 => Ok(()),
        _ => Err(format!("the CUDA runtime reported error {code}").into()),
    }
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Tally {
    fn check(&mut self, name: &str, check: impl FnOnce() -> Result<String>) {
        match check() {
            Ok(detail) => {
                self.passed += 1;
                println!("ok      {name}: {detail}");
            }
            Err(error) if is_beyond_this_machine(&*error) => {
                let why: Vec<_> = error
                    .to_string()
                    .lines()
                    .map(|line| line.trim().to_owned())
                    .collect();
                self.skip(name, &why.join("; "));
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED  {name}: {error}");
            }
        }
    }

    fn skip(&mut self, name: &str, why: &str) {
        self.skipped += 1;
        println!("skipped {name}: {why}");
    }
}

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
    let driver = device.machine().driver.unwrap_or_default();
    println!(
        "{}, compute capability {}, driver for CUDA {driver}",
        device.name(),
        device.capability()
    );
    let mut tally = Tally::default();
    numerics::run(&device, &mut tally);
    launches::run(&device, &mut tally);
    refusals::run(&device, &mut tally);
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
