//! The kinds of work that a unit's tools do.

use crate::nvcc::Role;

/// In the order in which a unit goes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    /// nvcc's dry run, and the preprocessor.
    Preprocess,
    /// cudafe++.
    Split,
    /// cicc, stopped before its optimiser.
    Parse,
    /// cicc.
    FrontEnd,
    Ptxas,
    /// fatbinary, for an object.
    Pack,
    /// The host compiler, or all of nvcc.
    Compile,
    /// The host compiler or cicc once more, to describe types.
    Signatures,
    /// Whatever puts units together: a linker, the archiver, or fatbinary for a module.
    Link,
}

impl Step {
    pub(super) const ALL: [Self; 9] = [
        Self::Preprocess,
        Self::Split,
        Self::Parse,
        Self::FrontEnd,
        Self::Ptxas,
        Self::Pack,
        Self::Compile,
        Self::Signatures,
        Self::Link,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::Split => "split",
            Self::Parse => "parse",
            Self::FrontEnd => "front end",
            Self::Ptxas => "ptxas",
            Self::Pack => "pack",
            Self::Compile => "compile",
            Self::Signatures => "signatures",
            Self::Link => "link",
        }
    }

    /// The parts of the toolchain that its result depends on, beside those of the fingerprint.
    pub(super) fn roles(self) -> &'static [Role] {
        match self {
            Self::Preprocess
            | Self::Split
            | Self::Parse
            | Self::FrontEnd
            | Self::Ptxas
            | Self::Pack => &[],
            Self::Compile | Self::Signatures => &[Role::Object],
            Self::Link => &[Role::Object, Role::Link],
        }
    }

    /// Whether it is work that a launcher, such as sccache, may take on.
    pub(super) fn is_compiling(self) -> bool {
        match self {
            Self::Split | Self::FrontEnd | Self::Ptxas | Self::Compile => true,
            Self::Preprocess | Self::Parse | Self::Pack | Self::Signatures | Self::Link => false,
        }
    }

    /// A guess at its milliseconds for `size` bytes of the project's own code, until it is timed.
    pub(super) fn guess(self, size: u64) -> u64 {
        match self {
            Self::Preprocess | Self::Split | Self::Parse => 300,
            Self::FrontEnd => 400 + size / 8,
            Self::Ptxas => 100 + size / 30,
            Self::Compile => 500 + size / 100,
            Self::Pack | Self::Signatures | Self::Link => 150,
        }
    }
}
