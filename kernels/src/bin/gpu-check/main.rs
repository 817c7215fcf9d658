//! Runs every kernel on a real GPU against a reference on the CPU, provokes the refusals, and times launches.
//! It carries all that it needs but the driver.

mod numerics;
mod overhead;
mod refusals;

use cukiln::Device;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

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
    refusals::run(&device, &mut tally);
    overhead::run(&device, &mut tally);
    println!(
        "gpu-check: {} passed, {} failed, {} skipped",
        tally.passed, tally.failed, tally.skipped
    );
    if tally.failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
