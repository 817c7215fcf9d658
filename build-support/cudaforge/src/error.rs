//! The errors that build scripts may match on.

use cukiln_build::ErrorKind;
use std::{fmt, io, path::PathBuf};

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. `Debug` prints the message too, so that it reads well when `main` returns it.
pub enum Error {
    /// There is no nvcc.
    NvccNotFound(String),
    /// There is no toolkit around this nvcc.
    CudaToolkitNotFound(PathBuf),
    /// The GPU's compute capability is not known.
    ComputeCapDetectionFailed(String),
    /// A source did not compile.
    CompilationFailed {
        /// The source.
        path: PathBuf,
        /// What the compiler said.
        message: String,
    },
    /// The library could not be put together.
    LinkingFailed(String),
    /// A source or a folder of them is missing.
    SourcePathNotFound(PathBuf),
    /// A repository could not be fetched.
    GitOperationFailed(String),
    /// A file could not be read or written.
    Io(io::Error),
    /// A [`BuildCache`](crate::BuildCache) could not be kept.
    CacheError(String),
    /// A setting is wrong.
    InvalidConfig(String),
}

impl Error {
    /// The nearest kind to cukiln's `error`, from a build of `sources`.
    pub(crate) fn from_cukiln(error: &cukiln_build::Error, sources: &[PathBuf]) -> Self {
        let message = error.to_string();
        let is_named = |source: &&PathBuf| {
            message
                .lines()
                .next()
                .is_some_and(|line| line.contains(&*source.to_string_lossy()))
        };
        match error.kind() {
            ErrorKind::NoToolkit => Self::NvccNotFound(message),
            ErrorKind::Fetch => Self::GitOperationFailed(message),
            ErrorKind::Io => Self::Io(io::Error::other(message)),
            ErrorKind::Config => Self::InvalidConfig(message),
            _ => Self::CompilationFailed {
                path: sources.iter().find(is_named).cloned().unwrap_or_default(),
                message,
            },
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CudaToolkitNotFound(nvcc) => write!(
                f,
                "`{}` is not in a CUDA toolkit's `bin` folder",
                nvcc.display()
            ),
            Self::SourcePathNotFound(path) => {
                write!(f, "the source path `{}` does not exist", path.display())
            }
            Self::Io(error) => error.fmt(f),
            Self::NvccNotFound(message)
            | Self::ComputeCapDetectionFailed(message)
            | Self::CompilationFailed { message, .. }
            | Self::LinkingFailed(message)
            | Self::GitOperationFailed(message)
            | Self::CacheError(message)
            | Self::InvalidConfig(message) => f.write_str(message),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
