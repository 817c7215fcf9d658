//! Each kernel against the CPU, as a cubin, as PTX and through the shared library.
//!
//! Every launch here is sound because its buffers are as long as the sizes that it passes.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::{Result, Tally, status};
use cukiln::{Buffer, Capability, Device, Launch, MutPtr, Ptr, Stream, tuning::Tuner};
use cukiln_kernels::{jit, kernels};

const N: u32 = 100_003;
/// Rows and columns. A row takes 62.5 KiB of dynamic shared memory, which is above what needs no opting in.
const SOFTMAX: (u32, u32) = (5, 16_000);
/// m, n and k, none a multiple of a tile.
const MATMUL: (u32, u32, u32) = (67, 45, 131);
const ALPHA: f32 = 1.5;

fn random(count: u32, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

/// Gives `launch` two inputs and an output that starts as `start`, and compares the output with `expected`, to within
/// `tolerance` of its largest value.
fn compare(
    device: &Device,
    [a, b, start]: [&[f32]; 3],
    (expected, tolerance): (Vec<f64>, f64),
    launch: impl FnOnce(Ptr<f32>, Ptr<f32>, MutPtr<f32>) -> Result,
) -> Result<String> {
    let (a, b, mut output) = (
        Buffer::from_slice(device, a)?,
        Buffer::from_slice(device, b)?,
        Buffer::from_slice(device, start)?,
    );
    launch(a.as_ptr(), b.as_ptr(), output.as_mut_ptr())?;
    device.synchronize()?;
    let scale = expected
        .iter()
        .fold(0.0, |largest, value| value.abs().max(largest));
    let errors = output
        .to_vec()?
        .into_iter()
        .zip(expected)
        .map(|(found, expected)| (f64::from(found) - expected).abs() / scale);
    match errors.max_by(f64::total_cmp).unwrap_or(f64::NAN) {
        worst if worst <= tolerance => Ok(format!("relative error {worst:.1e}")),
        worst => Err(format!("differs from the CPU by {worst:.1e}").into()),
    }
}

fn axpy(device: &Device, launch: impl FnOnce(Ptr<f32>, MutPtr<f32>) -> Result) -> Result<String> {
    let (x, y) = (random(N, 1), random(N, 2));
    let expected = x
        .iter()
        .zip(&y)
        .map(|(x, y)| f64::from(ALPHA * x + y))
        .collect();
    compare(device, [&x, &[], &y], (expected, 1e-6), |x, _, y| {
        launch(x, y)
    })
}

fn sum(device: &Device, launch: impl FnOnce(Ptr<f32>, MutPtr<f32>) -> Result) -> Result<String> {
    let x: Vec<_> = random(N, 3).into_iter().map(f32::abs).collect();
    compare(
        device,
        [&x, &[], &[0.0]],
        (vec![x.iter().copied().map(f64::from).sum()], 1e-5),
        |x, _, total| launch(x, total),
    )
}

fn softmax(
    device: &Device,
    launch: impl FnOnce(Ptr<f32>, MutPtr<f32>) -> Result,
) -> Result<String> {
    let x = random(SOFTMAX.0 * SOFTMAX.1, 4);
    let row = |row: &[f32]| {
        let total: f64 = row.iter().map(|value| f64::from(*value).exp()).sum();
        row.iter()
            .map(|value| f64::from(*value).exp() / total)
            .collect::<Vec<_>>()
    };
    let expected = x.chunks(SOFTMAX.1 as usize).flat_map(row).collect();
    compare(
        device,
        [&x, &[], &vec![0.0; x.len()]],
        (expected, 1e-5),
        |x, _, y| launch(x, y),
    )
}

fn matmul(
    device: &Device,
    launch: impl FnOnce(Ptr<f32>, Ptr<f32>, MutPtr<f32>) -> Result,
) -> Result<String> {
    let (m, n, k) = MATMUL;
    let (a, b) = (random(m * k, 5), random(k * n, 6));
    let cell = |at: u32| {
        (0..k)
            .map(|i| {
                f64::from(a[(at / n * k + i) as usize]) * f64::from(b[(i * n + at % n) as usize])
            })
            .sum()
    };
    compare(
        device,
        [&a, &b, &vec![0.0; (m * n) as usize]],
        ((0..m * n).map(cell).collect(), 1e-5),
        launch,
    )
}

fn tiles(tile: u32) -> Launch<'static> {
    Launch::new(
        (MATMUL.1.div_ceil(tile), MATMUL.0.div_ceil(tile)),
        (tile, tile),
    )
}

/// With a scale of `ALPHA`, a shift of 0.25 and ReLU.
fn affine(device: &Device, launch: impl FnOnce(Ptr<f32>, MutPtr<f32>) -> Result) -> Result<String> {
    let x = random(N, 7);
    let expected = x
        .iter()
        .map(|x| f64::from((ALPHA * x + 0.25).max(0.0)))
        .collect();
    compare(
        device,
        [&x, &[], &vec![0.0; x.len()]],
        (expected, 1e-6),
        |x, _, y| launch(x, y),
    )
}

/// With 8 blocks in clusters of 4.
fn rotate(device: &Device, launch: impl FnOnce(Ptr<f32>, MutPtr<f32>) -> Result) -> Result<String> {
    let x = random(1024, 8);
    let expected = (0..1024)
        .map(|i| f64::from(x[i / 512 * 512 + (i + 128) % 512]))
        .collect();
    compare(
        device,
        [&x, &[], &[0.0; 1024]],
        (expected, 0.0),
        |x, _, y| launch(x, y),
    )
}

/// The two sets have the same API in different types.
macro_rules! check_modules {
    ($set:ident, $way:literal, $device:ident, $tally:ident) => {{
        let name = |kernel: &str| format!("{kernel} ({})", $way);
        let linear = Launch::linear(N as usize);
        $tally.check(&name("axpy"), || {
            let (module, stream) = (
                $set::blas_axpy::Module::load(&$set::embedded()?, $device)?,
                Stream::new($device)?,
            );
            let error = axpy($device, |x, y| {
                Ok(unsafe { module.axpy_f32(linear.on(&stream), N, ALPHA, x, y) }?)
            })?;
            Ok(format!("{error}, from {}", module.untyped().image().file()))
        });
        $tally.check(&name("sum"), || {
            let module = $set::reduce::Module::load(&$set::embedded()?, $device)?;
            sum($device, |x, total| {
                Ok(unsafe { module.sum_f32(Launch::new(64, 256), N, x, total) }?)
            })
        });
        $tally.check(&name("softmax"), || {
            let module = $set::softmax::Module::load(&$set::embedded()?, $device)?;
            let launch = Launch::new(SOFTMAX.0, 256).shared_memory(4 * SOFTMAX.1);
            softmax($device, |x, y| {
                Ok(unsafe { module.softmax_f32(launch, SOFTMAX.1, x, y) }?)
            })
        });
        for &variant in $set::matmul::Variant::ALL {
            $tally.check(&name(&format!("matmul {}", variant.name())), || {
                let (module, (m, n, k)) = (
                    $set::matmul::Module::load_variant(&$set::embedded()?, $device, variant)?,
                    MATMUL,
                );
                matmul($device, |a, b, c| {
                    Ok(unsafe { module.matmul_f32(tiles(variant.tile), m, n, k, a, b, c) }?)
                })
            });
        }
        $tally.check(&name("affine, with a struct and a global"), || {
            let module = $set::affine::Module::load(&$set::embedded()?, $device)?;
            let with = |input| $set::affine::Affine {
                activation: $set::affine::Activation::Relu,
                scale: ALPHA,
                shift: 0.25,
                input,
            };
            let error = affine($device, |x, y| {
                Ok(unsafe { module.affine_f32(linear, N, with(x), y) }?)
            })?;
            match unsafe { module.untyped().global::<u32>("written") }?.to_vec()?[..] {
                [N] => Ok(error),
                ref other => Err(format!("the global holds {other:?}").into()),
            }
        });
        match $device.capability() == Capability::new(9, 0) {
            false => $tally.skip(&name("rotate"), "it needs compute capability 9.0"),
            true => $tally.check(&name("rotate, in clusters"), || {
                let module = $set::hopper::Module::load(&$set::embedded()?, $device)?;
                rotate($device, |x, y| {
                    Ok(unsafe { module.rotate_f32(Launch::new(8, 128).cluster(4), x, y) }?)
                })
            }),
        }
    }};
}

fn check_library(device: &Device, tally: &mut Tally) {
    use kernels::launchers::{Activation, Affine, Library};
    let load = || unsafe { Library::load(&kernels::embedded()?, device) };
    tally.check("axpy (library)", || {
        axpy(device, |x, y| {
            status(unsafe { load()?.launch_axpy(N, ALPHA, x, y) }?)
        })
    });
    tally.check("sum (library)", || {
        sum(device, |x, total| {
            status(unsafe { load()?.launch_sum(N, x, total) }?)
        })
    });
    tally.check("softmax (library)", || {
        softmax(device, |x, y| {
            status(unsafe { load()?.launch_softmax(SOFTMAX.0, SOFTMAX.1, x, y) }?)
        })
    });
    tally.check("matmul (library)", || {
        let (m, n, k) = MATMUL;
        matmul(device, |a, b, c| {
            status(unsafe { load()?.launch_matmul(m, n, k, a, b, c) }?)
        })
    });
    tally.check("affine (library)", || {
        affine(device, |input, y| {
            let on_host = Affine {
                activation: Activation::Relu,
                scale: ALPHA,
                shift: 0.25,
                input,
            };
            status(unsafe { load()?.launch_affine(N, &raw const on_host, y) }?)
        })
    });
}

fn check_tuning(device: &Device) -> Result<String> {
    const SIZE: u32 = 512;
    // The tuner would report a refusal as a failure of every variant.
    kernels::matmul::Module::load(&kernels::embedded()?, device)?;
    let dir = std::env::temp_dir().join(format!("gpu-check-tuning-{}", std::process::id()));
    let (a, mut c) = (
        Buffer::from_slice(device, &random(SIZE * SIZE, 9))?,
        Buffer::zeros(device, (SIZE * SIZE) as usize)?,
    );
    let mut tune = || {
        let (mut tuner, mut runs) = (
            Tuner::<kernels::matmul::Variant>::open(
                dir.join("tuning.toml"),
                &kernels::embedded()?,
                device,
            )?,
            0,
        );
        let best = tuner.tune("512x512x512", |module, variant, stream| {
            runs += 1;
            let launch = Launch::new(
                (SIZE / variant.tile, SIZE / variant.tile),
                (variant.tile, variant.tile),
            )
            .on(stream);
            unsafe { module.matmul_f32(launch, SIZE, SIZE, SIZE, &a, &a, &mut c) }
        })?;
        Ok::<_, cukiln::Error>((best, runs, tuner.top("512x512x512", usize::MAX)))
    };
    let (first, second) = (tune(), tune());
    // There is no folder if tuning failed early, and then that failure is the one to show.
    let _ = std::fs::remove_dir_all(&dir);
    let ((best, _, ranking), (again, runs, _)) = (first?, second?);
    if again != best || runs > 0 || ranking.len() != kernels::matmul::Variant::ALL.len() {
        return Err(format!("first {ranking:?}, then {again:?} after {runs} more runs").into());
    }
    Ok(ranking
        .iter()
        .map(|(variant, time)| format!("{} {time:.1?}", variant.name()))
        .collect::<Vec<_>>()
        .join(", "))
}

pub fn run(device: &Device, tally: &mut Tally) {
    check_modules!(kernels, "best image", device, tally);
    check_modules!(jit, "PTX", device, tally);
    check_library(device, tally);
    tally.check("tuning the matmul", || check_tuning(device));
}
