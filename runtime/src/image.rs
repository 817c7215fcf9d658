//! Bytes that have passed the checks.

use crate::{Arch, Policy, Result};
use cukiln_stamp::{Stamp, Target, check, manifest::Artifact};
use std::{borrow::Cow, ffi::c_void, fmt, ops::Range};

/// An artifact that has passed the loader's checks, ready for any loader. Only the checks make one.
pub struct Image {
    file: String,
    pub(crate) stamp: Stamp,
    storage: Cow<'static, [u8]>,
    range: Range<usize>,
}

impl Image {
    pub(crate) fn verify(artifact: &Artifact, mut storage: Cow<'static, [u8]>, policy: Policy) -> Result<Self> {
        let stamp = check(&artifact.file, &storage, &artifact.stamp, policy)?;
        let mut range = 0..storage.len();
        if matches!(stamp.target, Target::Gpu(arch) if arch.is_ptx()) {
            storage.to_mut().push(0);
        }
        if !storage.as_ptr().addr().is_multiple_of(8) {
            let mut aligned = Vec::<u8>::with_capacity(storage.len() + 8);
            let padding = aligned.as_ptr().addr().wrapping_neg() % 8;
            aligned.resize(padding, 0);
            aligned.extend_from_slice(&storage);
            (storage, range) = (aligned.into(), padding..padding + range.end);
        }
        Ok(Self { file: artifact.file.clone(), stamp, storage, range })
    }

    /// Its name in the bundle.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The architecture of a cubin or of PTX. A fatbin has none.
    pub fn arch(&self) -> Option<Arch> {
        match self.stamp.target {
            Target::Gpu(arch) => Some(arch),
            _ => None,
        }
    }

    /// The file's contents.
    pub fn as_bytes(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }

    /// A pointer for `cuModuleLoadData`: aligned to eight bytes and, for PTX, to text that ends in NUL. Keep the image
    /// until the module is unloaded.
    pub fn as_ptr(&self) -> *const c_void {
        self.storage[self.range.start..].as_ptr().cast()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("file", &self.file).field("bytes", &self.range.len()).finish()
    }
}
