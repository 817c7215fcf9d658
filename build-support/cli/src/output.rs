//! Everything that the command prints goes through here.
//!
//! Messages quote names and values from users' files, so control characters are shown escaped. And `println!` panics
//! when its reader has gone away, as `head` does.

use crate::Result;
use cukiln_stamp::text::printable;
use serde::Serialize;
use std::io::{self, Write};
use std::{fmt, sync::OnceLock};

/// Prints a line of the command's result to standard output.
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::output::say(format_args!($($argument)*))
    };
}

/// Prints a note, a warning or an error to standard error.
macro_rules! tell {
    ($($argument:tt)*) => {
        $crate::output::tell(format_args!($($argument)*))
    };
}

/// The first reason why a part of the result was lost.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

pub fn say(text: fmt::Arguments<'_>) {
    if let Err(error) = writeln!(io::stdout(), "{}", printable(&text.to_string()))
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        FAILURE.get_or_init(|| error);
    }
}

pub fn tell(text: fmt::Arguments<'_>) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Prints a command's result for `--json`, with its keys sorted.
pub fn say_json(result: &impl Serialize) {
    match serde_json::to_value(result) {
        Ok(value) => say!("{value:#}"),
        Err(error) => {
            FAILURE.get_or_init(|| error.into());
        }
    }
}

/// Fails if the result did not reach a reader that still wanted it, as on a full disk.
pub fn check_written() -> Result<()> {
    let Some(error) = FAILURE.get() else {
        return Ok(());
    };
    let help = "send standard output to a place that is writable and has room";
    Err(format!("cannot write the result: {error}\n  help: {help}").into())
}
