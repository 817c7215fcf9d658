//! Speaks to Cargo, which reads each line that a build script prints.

use crate::{Error, Result};
use cukiln_stamp::text::printable;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

/// Directives that are printed together, once the build has succeeded.
#[derive(Default)]
pub(super) struct Directives(String);

fn print(text: &str) {
    // If Cargo has gone, there is nobody to tell.
    let _ = io::stdout().lock().write_all(text.as_bytes());
}

/// One colon and not two, which a crate whose `rust-version` is below 1.77 may not use.
fn line(name: &str, value: &str) -> String {
    format!("cargo:{name}={value}\n")
}

impl Directives {
    /// A line break in `value` would start another directive, so it is an error.
    pub fn add(&mut self, name: &str, value: impl Display) -> Result<()> {
        let value = value.to_string();
        if value.contains(['\n', '\r']) {
            let place = format!("`{}`", value.escape_debug());
            return Err(Error::config(
                &place,
                "Cargo can't be told text with a line break",
                "rename it",
            ));
        }
        self.0 += &line(name, &value);
        Ok(())
    }

    /// Asks Cargo to rerun the script when `path` changes.
    pub fn rerun_for(&mut self, path: &Path) {
        // A path that Cargo can't be told becomes one that doesn't exist, so it always reruns.
        self.0 += &line(
            "rerun-if-changed",
            &path.to_string_lossy().replace(['\n', '\r'], "\u{fffd}"),
        );
    }

    pub fn print(self) {
        print(&self.0);
    }
}

/// Shows `text` as warnings of Cargo's.
pub(super) fn warn(text: &str) {
    print(
        &printable(text)
            .lines()
            .map(|text| line("warning", text))
            .collect::<String>(),
    );
}
