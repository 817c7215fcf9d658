//! What demanding kernels use: launch bounds, tensor maps, dynamic parallelism, and Thrust in a library.
//!
//! Every launch here is sound because its buffers are as long as the sizes that it passes.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::{Result, Tally, load_store, refused, same};
use cudarc::driver::sys;
use cukiln::{Buffer, Device, ErrorKind, Launch, Stream};
use cukiln_kernels::checks;

fn launch_bounds(device: &Device) -> Result<String> {
    let (module, mut out) = (load_store(device)?, Buffer::zeros(device, 1000)?);
    unsafe { module.number(Launch::linear(1000), 1000, &mut out)? };
    same(out.to_vec()?, (0..1000).collect())?;
    let too_large = unsafe { module.number(Launch::new(1, 65), 0, &mut out) };
    refused(ErrorKind::InvalidArgument, too_large)
}

fn tensor_map(device: &Device) -> Result<String> {
    const SIDE: usize = 64;
    const TILE: usize = 16;
    let (column, row) = (16, 40);
    let module = checks::tile::Module::load(&checks::embedded()?, device)?;
    let values: Vec<f32> = (0..SIDE * SIDE).map(|i| i as f32).collect();
    let matrix = Buffer::from_slice(device, &values)?;
    let mut out = Buffer::zeros(device, TILE * TILE)?;
    device.make_current()?;
    unsafe {
        let mut map: sys::CUtensorMap = std::mem::zeroed();
        sys::cuTensorMapEncodeTiled(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
            2,
            matrix.as_ptr().as_raw() as *mut _,
            [SIDE as u64; 2].as_ptr(),
            [(SIDE * size_of::<f32>()) as u64].as_ptr(),
            [TILE as u32; 2].as_ptr(),
            [1; 2].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()?;
        // cudarc's type and the generated one are the same 128 bytes.
        let map = std::mem::transmute_copy(&map);
        module.copy_tile(
            Launch::new(1, 256),
            map,
            column as i32,
            row as i32,
            &mut out,
        )?;
    }
    let rows = values.chunks(SIDE).skip(row).take(TILE);
    let tile = rows.flat_map(|row| &row[column..column + TILE]);
    same(out.to_vec()?, tile.copied().collect())
}

fn dynamic_parallelism(device: &Device) -> Result<String> {
    let module = checks::nested::Module::load(&checks::embedded()?, device)?;
    let (stream, mut out) = (Stream::non_blocking(device)?, Buffer::zeros(device, 3)?);
    unsafe { module.count_down(Launch::new(1, 1).on(&stream), &mut out, 3, 7)? };
    same(out.to_vec()?, vec![-7, -8, -9])
}

fn algorithms(device: &Device) -> Result<checks::algorithms::Library> {
    Ok(unsafe { checks::algorithms::Library::load(&checks::embedded()?, device)? })
}

fn thrust(device: &Device) -> Result<String> {
    let (stream, values) = (
        Stream::non_blocking(device)?,
        Buffer::from_slice(device, &[3; 50_000])?,
    );
    let total = unsafe { algorithms(device)?.total(&values, 50_000, &stream)? };
    same(vec![total], vec![150_000])
}

pub fn run(device: &Device, tally: &mut Tally) {
    tally.check("launch bounds", || launch_bounds(device));
    tally.check("a tensor map", || tensor_map(device));
    tally.check("dynamic parallelism", || dynamic_parallelism(device));
    tally.check("Thrust in a library", || thrust(device));
    tally.check("an exception from Thrust", || {
        refused(ErrorKind::Exception, unsafe {
            algorithms(device)?.reserve(1 << 50)
        })
    });
}
