//! The builder's error.

use cukiln_stamp::text::printable;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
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
    /// Pinned headers could not be fetched, or are not what was pinned.
    Fetch,
    /// A kernel uses more than its `budget` allows.
    Budget,
    /// Work was given up because other work had failed. A build reports that other failure instead.
    Cancelled,
}

/// An error whose message names the cause and the remedy. `Debug` prints the same message.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    help: String,
    /// The wrappers keep this type `Clone` and `UnwindSafe`, as programs may rely on.
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display, help: impl fmt::Display) -> Self {
        // Messages quote names, values and compilers' output, which must not steer the terminal.
        let cause = printable(&cause.to_string());
        let help = printable(&help.to_string());
        Self {
            kind,
            cause,
            help,
            source: None,
        }
    }

    /// A mistake in the configuration at `place`, such as `kernels.toml:7`.
    pub(crate) fn config(place: &str, cause: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, format!("{place}: {cause}"), help)
    }

    /// For `map_err`: failing to `action` the file at `path`.
    pub(crate) fn io<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |error| {
            if is_disk_full(&error) {
                return Self::disk_full(path).caused_by(error);
            }
            let cause = format!("cannot {action} `{}`: {error}", path.display());
            Self::new(ErrorKind::Io, cause, "check the path and its permissions").caused_by(error)
        }
    }

    /// There was no room for a write at `path`.
    pub(crate) fn disk_full(path: &Path) -> Self {
        let cause = format!(
            "the disk is full: no space is left for `{}`",
            path.display()
        );
        let help =
            "free some space, or raise the quota, and build again; what finished stays cached";
        Self::new(ErrorKind::Io, cause, help)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the build was stopped", "build again")
    }

    pub(crate) fn caused_by(self, source: io::Error) -> Self {
        Self {
            source: Some(Arc::new(AssertUnwindSafe(source))),
            ..self
        }
    }

    pub(crate) fn with_cause(self, change: impl FnOnce(&str) -> String) -> Self {
        Self {
            cause: printable(&change(&self.cause)),
            ..self
        }
    }

    /// The same error, with a more likely remedy before its own.
    pub(crate) fn with_first_help(self, help: &str) -> Self {
        Self {
            help: format!("{}. Otherwise {}", printable(help), self.help),
            ..self
        }
    }

    /// The message without its remedy.
    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

pub(crate) fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.cause, self.help)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    /// The system's own error, if a file could not be used or a program could not be started.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.source.as_ref()?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::error::Error as _;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    #[test]
    fn the_systems_error_is_the_source() {
        fn as_released(_: impl Clone + Send + Sync + UnwindSafe + RefUnwindSafe) {}
        let error = Error::io("read", Path::new("a.cu"))(io::ErrorKind::PermissionDenied.into());
        let source = error.source().unwrap().downcast_ref::<io::Error>();
        assert_eq!(source.unwrap().kind(), io::ErrorKind::PermissionDenied);
        assert!(Error::config("here", "wrong", "mend it").source().is_none());
        as_released(error);
    }
}
