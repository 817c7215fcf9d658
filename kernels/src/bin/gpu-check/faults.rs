//! Kernels that fault. That leaves the GPU unusable for the rest of a process, so each check runs in one of its own.

use crate::{Result, Tally, TempDir, load_store, one_thread, refused};
use cukiln::{Buffer, Device, ErrorKind, MutPtr, Stream, tuning::Tuner};
use cukiln_kernels::checks;
use std::process::Command;

const ILLEGAL_ADDRESS: ErrorKind = ErrorKind::Driver(700);
const UNMAPPED: MutPtr<i32> = MutPtr::from_raw(16);

type Check = fn(&Device) -> Result<String>;

const CHECKS: [(&str, Check); 2] = [
    ("a fault is reported by every later call", sticky),
    ("a fault in the tuner's last variant", last_variant),
];

fn sticky(device: &Device) -> Result<String> {
    let (module, stream) = (load_store(device)?, Stream::non_blocking(device)?);
    let x = Buffer::<i32>::zeros(device, 1)?;
    // SAFETY: the GPU stops the kernel, and no memory is harmed.
    unsafe { module.store_after(one_thread().on(&stream), UNMAPPED, 0, 0)? };
    let first = refused(ILLEGAL_ADDRESS, x.to_vec())?;
    refused(ILLEGAL_ADDRESS, Buffer::<i32>::zeros(device, 1))?;
    refused(ILLEGAL_ADDRESS, device.synchronize())?;
    Ok(first)
}

fn last_variant(device: &Device) -> Result<String> {
    let dir = TempDir::new()?;
    let record = dir.0.join("tuning.toml");
    let mut tuner = Tuner::<checks::faulty::Variant>::open(record, &checks::embedded()?, device)?;
    let best = tuner.tune("any", |module, variant, stream| {
        let out = if variant.variant == 2 {
            UNMAPPED
        } else {
            MutPtr::null()
        };
        // SAFETY: as above.
        unsafe { module.store_after(one_thread().on(stream), out, 0, 0) }
    });
    match (tuner.top("any", 2).len(), tuner.failures("any").len()) {
        (1, 1) => refused(ILLEGAL_ADDRESS, best),
        (timed, failed) => Err(format!("{timed} variants were timed and {failed} failed").into()),
    }
}

/// Runs the check that is called `name`, in this process.
pub fn run_one(name: &str, device: &Device) -> Result<String> {
    let check = CHECKS.iter().find(|check| check.0 == name);
    check.ok_or("gpu-check takes no arguments")?.1(device)
}

pub fn run(device: &Device, tally: &mut Tally) {
    for (name, _) in CHECKS {
        tally.check(name, || {
            // So that a driver which is too old shows as that.
            checks::embedded()?.image("store", device.machine())?;
            let child = Command::new(std::env::current_exe()?).arg(name).output()?;
            let printed = String::from_utf8_lossy(&[child.stdout, child.stderr].concat())
                .trim()
                .to_owned();
            if child.status.success() {
                Ok(printed)
            } else {
                Err(printed.into())
            }
        });
    }
}
