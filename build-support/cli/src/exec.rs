//! `exec`.

use crate::Result;
use crate::output::say_json;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitStatus;

#[derive(Serialize)]
struct Summary<'a> {
    compiled: usize,
    hits: usize,
    partial: usize,
    passed_through: &'a BTreeMap<String, usize>,
    saved_seconds: f64,
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(1)
}

pub fn run(command: &[OsString], json: bool) -> Result {
    let (program, arguments) = command.split_first().ok_or("there is no command to run")?;
    let (status, totals) = cukiln_build::tool::exec(program, arguments)?;
    for note in &totals.notes {
        tell!("note: {note}");
    }
    if json {
        say_json(&Summary {
            compiled: totals.compiled,
            hits: totals.hits,
            partial: totals.partial,
            passed_through: &totals.passed_through,
            saved_seconds: totals.saved.as_secs_f64(),
        });
    } else {
        tell!("cukiln: {totals}");
    }
    Ok(exit_code(status).into())
}
