//! The builder's error.

use std::{fmt, io, path::Path};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a build script to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// kernels.toml, the builder's settings or a variable is wrong.
    Config,
    /// No CUDA toolkit was found.
    NoToolkit,
    /// The toolkit or the host compiler is there but unusable.
    Toolchain,
    /// A compiler or the linker failed.
    Compile,
    /// Kernel signatures disagree with each other or with the committed interface file.
    Interface,
    /// The prebuilt bundle doesn't fit.
    Prebuilt,
    /// With `CUKILN_VERIFY`, a cached result differed from a fresh one.
    Verify,
    /// A file could not be read or written.
    Io,
}

/// An error whose message names the cause and the remedy. `Debug` prints the same message.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    /// Empty for work that was given up because other work failed.
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, what: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self {
            kind,
            message: format!("{what}\n  help: {help}"),
        }
    }

    /// A mistake in the configuration at `place`, such as `kernels.toml:7`.
    pub(crate) fn config(place: &str, what: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, format!("{place}: {what}"), help)
    }

    /// For `map_err`: failing to `action` the file at `path`.
    pub(crate) fn io<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |error| {
            let what = format!("cannot {action} `{}`: {error}", path.display());
            Self::new(
                ErrorKind::Io,
                what,
                "check the path, its permissions and the free space",
            )
        }
    }

    /// The message without its remedy.
    pub(crate) fn cause(&self) -> &str {
        self.message
            .rsplit_once("\n  help: ")
            .map_or(&self.message, |(cause, _)| cause)
    }

    pub(crate) fn cancelled() -> Self {
        Self {
            kind: ErrorKind::Compile,
            message: String::new(),
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.message.is_empty()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
