//! How much of a multiprocessor a kernel can keep busy, from the limits in NVIDIA's programming guide.

use cukiln::Capability;
use cukiln_stamp::image::Kernel;

const WARP: usize = 32;
/// Registers are handed to a warp in these units, from one of four equal banks.
const REGISTER_UNIT: usize = 256;
const BANKS: usize = 4;
const REGISTERS_PER_BANK: usize = 16 << 10;

/// What one multiprocessor can hold.
struct Multiprocessor {
    warps: usize,
    blocks: usize,
    shared_kib: usize,
}

fn multiprocessor(gpu: Capability) -> Option<Multiprocessor> {
    let (warps, blocks, shared_kib) = match (gpu.major, gpu.minor) {
        (5, 0 | 3) | (6, 0 | 2) => (64, 32, 64),
        (5, 2) | (6, 1) | (7, 0 | 2) => (64, 32, 96),
        (7, 5) => (32, 16, 64),
        (8, 0) => (64, 32, 164),
        (8, 6) => (48, 16, 100),
        (8, 7) => (48, 16, 164),
        (8, 9) | (12, _) => (48, 24, 100),
        (9, 0) | (10, 0 | 3) => (64, 32, 228),
        (10, 1) | (11, 0) => (48, 24, 228),
        _ => return None,
    };
    Some(Multiprocessor {
        warps,
        blocks,
        shared_kib,
    })
}

/// With blocks of `block` threads and no dynamic shared memory. `None` for PTX, or for a GPU that we don't know.
pub fn percentage(gpu: Capability, kernel: &Kernel<'_>, block: usize) -> Option<usize> {
    let limits = multiprocessor(gpu)?;
    let warps = block.div_ceil(WARP).max(1);
    let registers_per_warp = (kernel.registers?.max(1) * WARP).next_multiple_of(REGISTER_UNIT);
    // From 8.0 on, the driver takes a KiB for each block.
    let (reserved, unit) = if gpu.major >= 8 {
        (1024, 128)
    } else {
        (0, 256)
    };
    let shared = (kernel.shared? as usize)
        .saturating_add(reserved)
        .checked_next_multiple_of(unit)?;
    let blocks = [
        limits.blocks,
        limits.warps / warps,
        REGISTERS_PER_BANK / registers_per_warp * BANKS / warps,
        (limits.shared_kib << 10)
            .checked_div(shared)
            .unwrap_or(usize::MAX),
    ];
    Some(blocks.into_iter().min()? * warps * 100 / limits.warps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_resource_decides() {
        for ((major, minor), registers, shared, block, expected) in [
            ((8, 0), 32, 0, 256, 100),
            ((8, 0), 33, 0, 256, 75),
            ((8, 0), 255, 0, 128, 12),
            ((8, 6), 32, 0, 1024, 66),
            ((8, 6), 16, 48 << 10, 128, 16),
            ((7, 5), 16, 0, 32, 50),
        ] {
            let kernel = Kernel {
                name: "k",
                params: Vec::new(),
                registers: Some(registers),
                shared: Some(shared),
                stack: None,
                spills: None,
                max_threads: None,
            };
            assert_eq!(
                percentage(Capability::new(major, minor), &kernel, block),
                Some(expected)
            );
        }
    }
}
