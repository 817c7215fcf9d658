//! The cases for `CUKILN_ONLY`.

use super::corpus::MODULES;
use super::heavy::{FLASH_FLAGS, flash};
use super::timing::{Timing, row, time};
use super::{Bench, JOBS, novel, patch, write};
use crate::Result;
use std::fs;

/// Two files of flash-attention, with all of their kernels.
const KEPT: [&str; JOBS] = [
    "kernels/flash_fwd_hdim128_bf16_sm80.cu",
    "kernels/flash_fwd_hdim128_bf16_causal_sm80.cu",
];
const FLASH_FILES: f64 = 53.0;

/// Each build is timed once. A whole flash-attention would take hours, so its time is worked out from the kept files'.
pub(super) fn flash_attention(bench: &Bench) -> Result {
    let mut library = flash(bench, &KEPT, &[80])?;
    let turns_kernels_off = |flag: &str| flag.starts_with("-D") && FLASH_FLAGS.contains(flag);
    library.flags.retain(|flag| !turns_kernels_off(flag));
    library.configure("")?;
    let bare = library.bare(bench)?;
    bench.empty("library-cache")?;
    let mut build = bench.cukiln(&library.project, "library-cache")?;
    let left_out = time(build.env("CUKILN_ONLY", "none"))?;
    let case = "Two real flash-attention files, left out";
    row(case, left_out, "bare nvcc", bare, Some(0.05));

    let ours = patch::flash_with_only(bench, "flash_fwd_hdim128_bf16*")?;
    let times = FLASH_FILES / KEPT.len() as f64;
    let whole = Timing {
        wall: bare.wall * times,
        cpu: bare.cpu.map(|cpu| cpu * times),
    };
    let case = "candle-flash-attn's own script, 2 of 53 files kept";
    row(case, ours, "53 such files", whole, Some(0.1));
    Ok(())
}

pub(super) fn one_kernel(bench: &Bench) -> Result {
    const KERNEL: &str = "quantize_q8_1";
    const ITS_CODE: &str = "amax / 127;";
    let project = bench.whole_corpus("corpus")?;
    bench.empty("only-cache")?;
    let build = || {
        let mut build = bench.cukiln(&project, "only-cache")?;
        time(build.env("CUKILN_ONLY", KERNEL))
    };
    build()?;
    let source = project.join("cuda/quantized.cu");
    let original = fs::read_to_string(&source)?;
    if !original.contains(ITS_CODE) {
        return Err("the line to edit is not there".into());
    }
    let ours = |run| {
        let edited = format!("amax / {}.f;", novel(run));
        write(&source, original.replacen(ITS_CODE, &edited, 1))?;
        build()
    };
    let [ours, bare] = bench.medians([&ours, &|_| bench.bare(&project, &MODULES[..1], &[90])])?;
    let case = "One kernel of `quantized.cu` edited, and kept alone";
    row(case, ours, "bare nvcc", bare, Some(0.07));
    Ok(())
}
