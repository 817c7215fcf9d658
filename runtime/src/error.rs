//! The runtime's error.

use crate::{Reason, Refusal};
use cukiln_stamp::text::{nearest, printable};
use std::fmt;

/// A result with the runtime's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An artifact failed a check. [`Error::refusal`] has the details.
    Refused(Reason),
    /// The driver library could not be opened.
    NoDriver,
    /// The driver library is the toolkit's link-time stub.
    StubDriver,
    /// The driver sees no GPU, or not the one asked for.
    NoDevice,
    /// A driver call failed with this `CUresult`.
    Driver(u32),
    /// There is no module, variant, library, kernel, global or symbol of that name.
    UnknownName,
    /// The kernel exists, but not in the image for this device.
    KernelNotInImage,
    /// The arguments, a length or the launch's shape don't fit.
    InvalidArgument,
    /// The driver or the device lacks a feature.
    Unsupported,
    /// A file could not be read or written, or the system's loader failed.
    Io,
    /// No variant could be measured.
    NoVariant,
    /// A C++ exception left a library's function. The message has its `what()`.
    Exception,
    /// The kernel was left out of a partial build, by `CUKILN_ONLY`.
    LeftOut,
}

/// An error whose message names the cause and the remedy. `Debug` prints the same message, so it reads well when
/// `main` returns it.
#[derive(Clone)]
pub struct Error(Box<Detail>);

#[derive(Clone)]
enum Detail {
    Refused(Refusal),
    /// An [`ErrorKind::InvalidArgument`] that another build of the kernel might not give.
    Misfit(String),
    Other(ErrorKind, String),
}

fn message(what: impl fmt::Display, help: impl fmt::Display) -> String {
    // Messages quote names from bundles and files, which must not reach a terminal as escapes.
    printable(&format!("{what}\n      help: {help}"))
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, what: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self(Box::new(Detail::Other(kind, message(what, help))))
    }

    /// A launch's block or shared memory doesn't fit the kernel or the device.
    pub(crate) fn misfit(what: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self(Box::new(Detail::Misfit(message(what, help))))
    }

    /// Whether it comes from how the program called, so that every variant of a kernel would give it.
    #[cfg(feature = "tuning")]
    pub(crate) fn is_callers_mistake(&self) -> bool {
        use ErrorKind::{Driver, InvalidArgument, Io, UnknownName};
        // The driver's codes are for another context's stream, and for what a capture forbids.
        matches!(
            *self.0,
            Detail::Other(
                InvalidArgument | UnknownName | Io | Driver(201 | 400 | 900..=908),
                _
            )
        )
    }

    pub(crate) fn io(action: &str, path: &std::path::Path, error: &std::io::Error) -> Self {
        let what = format!("cannot {action} `{}`: {error}", path.display());
        Self::new(
            ErrorKind::Io,
            what,
            "check the path, its permissions and the free space",
        )
    }

    /// There is no `kind` called `name` in `place`, which has `names`.
    pub(crate) fn unknown<'a>(
        kind: &str,
        name: &str,
        place: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let help = match nearest(name, names) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("it has no {kind} at all: check kernels.toml and the sources"),
        };
        Self::new(
            ErrorKind::UnknownName,
            format!("no {kind} `{name}` in `{place}`"),
            help,
        )
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Detail::Refused(refusal) => ErrorKind::Refused(refusal.reason),
            Detail::Misfit(_) => ErrorKind::InvalidArgument,
            Detail::Other(kind, _) => *kind,
        }
    }

    /// The refusal, if an artifact failed a check.
    pub fn refusal(&self) -> Option<&Refusal> {
        match &*self.0 {
            Detail::Refused(refusal) => Some(refusal),
            Detail::Misfit(_) | Detail::Other(..) => None,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self(Box::new(Detail::Refused(refusal)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Detail::Refused(refusal) => refusal.fmt(f),
            Detail::Misfit(message) | Detail::Other(_, message) => f.write_str(message),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
