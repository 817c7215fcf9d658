//! Provokes the loader's refusals with copies of the embedded kernels.

use crate::{Result, Tally, TempDir, refused};
use cukiln::{Capability, CudaVersion, Device, ErrorKind, Launch, Machine, Reason};
use cukiln_kernels::kernels;

/// Loads `blas_axpy` from a folder in which its file holds what `spoil` makes of it.
fn load_spoiled(
    device: &Device,
    reason: Reason,
    spoil: impl FnOnce(&mut Vec<u8>) -> Result,
) -> Result<String> {
    let image = kernels::embedded()?.image("blas_axpy", device.machine())?;
    let mut bytes = image.as_bytes().to_vec();
    spoil(&mut bytes)?;
    let dir = TempDir::with_bundle(image.file(), &bytes)?;
    let loaded =
        kernels::open(&dir.0).and_then(|bundle| kernels::blas_axpy::Module::load(&bundle, device));
    refused(ErrorKind::Refused(reason), loaded)
}

/// Gives the bytes a valid stamp that `change` has edited.
fn restamp(bytes: &mut [u8], change: fn(&mut cukiln_stamp::Stamp)) -> Result {
    let mut stamp = cukiln_stamp::Stamp::read(bytes).map_err(|why| format!("{why:?}"))?;
    let text = stamp.to_string();
    let offset = bytes
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .ok_or("no stamp")?;
    change(&mut stamp);
    Ok(stamp.apply(bytes, offset)?)
}

pub fn run(device: &Device, tally: &mut Tally) {
    type Change = fn(&mut cukiln_stamp::Stamp);
    let changes: [(Reason, Change); _] = [
        (Reason::CacheVersion, |stamp| {
            stamp.origin.cache_version.major += 1
        }),
        (Reason::Name, |stamp| stamp.origin.set.push('2')),
        (Reason::SetVersion, |stamp| stamp.origin.version.major += 1),
        (Reason::Interface, |stamp| stamp.interface.0[0] ^= 1),
        (Reason::Toolchain, |stamp| {
            stamp.origin.fingerprint.0[0] ^= 1
        }),
        (Reason::Inputs, |stamp| stamp.inputs.0[0] ^= 1),
    ];
    for (reason, change) in changes {
        tally.check(&format!("refusal {reason:?}"), || {
            load_spoiled(device, reason, |bytes| restamp(bytes, change))
        });
    }
    for (reason, cut) in [(Reason::Unstamped, usize::MAX), (Reason::Damaged, 1)] {
        let truncate = |bytes: &mut Vec<u8>| {
            bytes.truncate(bytes.len().saturating_sub(cut));
            Ok(())
        };
        tally.check(&format!("refusal {reason:?}"), || {
            load_spoiled(device, reason, truncate)
        });
    }
    let described = [
        (Reason::Arch, Machine::new(Capability::new(8, 6), None)),
        (
            Reason::Driver,
            Machine::new(Capability::new(9, 0), Some(CudaVersion::new(10, 2))),
        ),
    ];
    for (reason, machine) in described {
        tally.check(&format!("refusal {reason:?}"), || {
            refused(
                ErrorKind::Refused(reason),
                kernels::embedded()?.image("hopper", machine),
            )
        });
    }
    tally.check("refusal Missing", || {
        refused(
            ErrorKind::Refused(Reason::Missing),
            kernels::open("no such folder"),
        )
    });
    tally.check("no such device", || {
        refused(ErrorKind::NoDevice, Device::new(Device::count()?))
    });
    let axpy = || kernels::blas_axpy::Module::load(&kernels::embedded()?, device);
    tally.check("unknown kernel", || {
        refused(ErrorKind::UnknownName, axpy()?.kernel("axpy_f23"))
    });
    tally.check("wrong arguments", || {
        // SAFETY: it is refused before the launch.
        refused(ErrorKind::InvalidArgument, unsafe {
            axpy()?
                .kernel("axpy_f32")?
                .launch(Launch::linear(1), &[&0u64])
        })
    });
    let launch = |launch| {
        // SAFETY: with no elements, it touches no memory.
        unsafe { axpy()?.axpy_f32(launch, 0, 0.0, cukiln::Ptr::null(), cukiln::MutPtr::null()) }
    };
    tally.check("too much shared memory", || {
        refused(
            ErrorKind::InvalidArgument,
            launch(Launch::linear(1).shared_memory(1 << 30)),
        )
    });
    tally.check("too large a block", || {
        refused(ErrorKind::Driver(1), launch(Launch::new(1, 2048)))
    });
}
