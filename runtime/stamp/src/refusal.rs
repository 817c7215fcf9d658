//! Why an artifact may not be loaded.

use crate::text::printable;
use std::fmt::{self, Display};

/// The check that an artifact failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The file or the bundle is not there.
    Missing,
    /// The file has no stamp.
    Unstamped,
    /// The stamp's cache version is not one that this runtime reads.
    CacheVersion,
    /// The file is not what was stamped.
    Damaged,
    /// It belongs to another kernel set, or is another member of this one.
    Name,
    /// The kernel set's version is not one that this program reads.
    SetVersion,
    /// Its kernels, their parameters or its exported symbols differ.
    Interface,
    /// Another toolchain compiled it.
    Toolchain,
    /// It was compiled from other code or with other flags.
    Inputs,
    /// No image suits the device.
    Arch,
    /// The driver is too old for every image that suits the device.
    Driver,
    /// The library is for another processor or operating system.
    Host,
    /// The program was built with declarations only.
    NotBuilt,
    /// It is compressed, and the `compress` feature is off.
    Compressed,
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "not found",
            Self::Unstamped => "no cukiln stamp",
            Self::CacheVersion => "cache version mismatch",
            Self::Damaged => "damaged file",
            Self::Name => "name mismatch",
            Self::SetVersion => "kernel set version mismatch",
            Self::Interface => "kernel interface mismatch",
            Self::Toolchain => "toolchain fingerprint mismatch",
            Self::Inputs => "input digest mismatch",
            Self::Arch => "no image for this GPU",
            Self::Driver => "the CUDA driver is too old",
            Self::Host => "library for another host",
            Self::NotBuilt => "the kernels were not compiled",
            Self::Compressed => "the `compress` feature is off",
        })
    }
}

/// A refusal to load: the artifact, what was found, what was expected and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The check that failed.
    pub reason: Reason,
    /// The file, module or bundle.
    pub artifact: String,
    /// What it is.
    pub found: String,
    /// What it should be.
    pub expected: String,
    /// The remedy.
    pub help: String,
}

impl Refusal {
    /// A refusal whose remedy is the usual one: matching kernels.
    #[doc(hidden)]
    pub fn new(
        reason: Reason,
        artifact: impl Display,
        found: impl Display,
        expected: impl Display,
    ) -> Self {
        Self {
            reason,
            // These come from files, and a program may print them by themselves.
            artifact: printable(&artifact.to_string()),
            found: printable(&found.to_string()),
            expected: printable(&expected.to_string()),
            help: "rebuild with `cargo build`, or deploy the kernels that were built with this program".into(),
        }
    }

    #[doc(hidden)]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self {
            help: help.into(),
            ..self
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            reason,
            artifact,
            found,
            expected,
            help,
        } = self;
        let message = format!(
            "cannot load `{artifact}`: {reason}\n     found: {found}\n  expected: {expected}\n      help: {help}"
        );
        f.write_str(&printable(&message))
    }
}

impl std::error::Error for Refusal {}
