//! Bytes that have passed the checks.

use crate::{Arch, Policy, Result, bytes::Bytes};
use cukiln_stamp::{Stamp, Target, check, manifest::Artifact, packed};
use std::{ffi::c_void, fmt};

/// An artifact that has passed the loader's checks, ready for any loader. Only the checks make one.
pub struct Image {
    file: String,
    pub(crate) stamp: Stamp,
    bytes: Bytes,
}

impl Image {
    pub(crate) fn verify(artifact: &Artifact, bytes: Bytes, policy: Policy) -> Result<Self> {
        let stamp = check(&artifact.file, &bytes, &artifact.stamp, policy)?;
        let is_text = matches!(stamp.target, Target::Gpu(arch) if arch.is_ptx());
        Ok(Self {
            file: packed::plain_name(&artifact.file).into(),
            stamp,
            bytes: if is_text { bytes.terminated() } else { bytes },
        })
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
        &self.bytes
    }

    /// The text of an image that is PTX.
    pub fn as_ptx(&self) -> Option<&str> {
        str::from_utf8(&self.bytes)
            .ok()
            .filter(|_| self.arch().is_some_and(Arch::is_ptx))
    }

    /// A pointer for `cuModuleLoadData`: aligned to eight bytes and, for PTX, to text that ends in NUL. Keep the image
    /// until the module is unloaded.
    pub fn as_ptr(&self) -> *const c_void {
        self.bytes.as_ptr().cast()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("file", &self.file)
            .field("bytes", &self.bytes.len())
            .finish()
    }
}

/// Refuses `file` for generated methods, unless the digest in its stamp is one that they are `known` to fit.
pub(crate) fn check_interface(
    file: &str,
    found: cukiln_stamp::Digest,
    known: &[&str],
) -> Result<()> {
    if known.contains(&found.to_string().as_str()) {
        return Ok(());
    }
    let expected = "the kernels and types that this program was built with";
    let refusal = crate::Refusal::new(
        crate::Reason::Interface,
        file,
        format!("interface {}", found.short()),
        expected,
    );
    let help = "build the bundle and the program from the same sources, or look kernels and functions up by name";
    Err(refusal.with_help(help).into())
}
