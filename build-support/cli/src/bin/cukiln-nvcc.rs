//! `cukiln-nvcc`: nvcc, through cukiln's cache.

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    // SAFETY: no other thread has been started.
    let ended = unsafe { cukiln_build::tool::act_as_nvcc(std::env::args_os().collect()) };
    ended.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "cukiln-nvcc: error: {error}");
        ExitCode::FAILURE
    })
}
