//! cukiln in nvcc's place: `cukiln-nvcc`, and the ways to put it there.
//!
//! It writes nothing and prints nothing until every source has been compiled. So after any failure, ours or the
//! compiler's, the real nvcc can get the same command, and the caller sees only what that does.

mod cached;
pub(super) mod exec;
pub(super) mod journal;
pub(super) mod mirror;
mod real;

use crate::Result;
use crate::config::env;
use journal::{Entry, Journal};
use real::RealNvcc;
use std::ffi::OsString;
use std::process::ExitCode;

/// Does what nvcc does with `arguments`, the first of which is the name that this program was started by.
///
/// # Safety
/// It changes the environment, so there must be no other thread.
pub unsafe fn act_as_nvcc(arguments: Vec<OsString>) -> Result<ExitCode> {
    // Before any file is opened, which could take the number of a descriptor that make has closed.
    env::jobserver();
    let journal = Journal::of_this_process();
    let (nvcc, arguments) = RealNvcc::find(arguments)?;
    // SAFETY: as the caller promises.
    unsafe { nvcc.guard_against_circles() };
    if nvcc.is_nested {
        return nvcc.take_over(&arguments);
    }
    match cached::compile(&nvcc.path, &arguments, &journal) {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(why) => {
            journal.add(&Entry::PassedThrough { why });
            nvcc.take_over(&arguments)
        }
    }
}
