//! Compresses a bundle's files, as `compress = true` asks.

use super::Bundle;
use crate::Result;
use crate::base::threads::parallel;
use crate::store::{Bucket, Cache, Fields};
use cukiln_stamp::manifest::Artifact;
use cukiln_stamp::{Target, packed};

impl Bundle {
    /// Compresses each file but the static libraries, which a linker must read.
    pub fn compress(&mut self, cache: &Cache<'_>, jobs: usize) -> Result<()> {
        let files: Vec<_> = self
            .manifest
            .artifacts
            .iter_mut()
            .zip(&mut self.contents)
            .collect();
        let compress = |(artifact, bytes): (&mut Artifact, &mut Vec<u8>)| {
            if matches!(artifact.stamp.target, Target::Static(_))
                || bytes.len() as u64 > packed::MAX_SIZE
            {
                return Ok(());
            }
            let key =
                Bucket::Packed.key(&Fields::default().with("checksum", artifact.stamp.checksum));
            *bytes = match cache.get_local(key) {
                Some(known) => known,
                None => {
                    let packed = pack(bytes)?;
                    cache.put(key, &packed);
                    packed
                }
            };
            artifact.file += packed::ENDING;
            Ok(())
        };
        parallel(files, jobs, compress).into_iter().collect()
    }
}

#[cfg(feature = "compress")]
fn pack(bytes: &[u8]) -> Result<Vec<u8>> {
    packed::pack(bytes).map_err(crate::Error::io("compress", "an image".as_ref()))
}

#[cfg(not(feature = "compress"))]
fn pack(_: &[u8]) -> Result<Vec<u8>> {
    check_feature().map(|()| Vec::new())
}

/// An error if this program can't compress.
pub(crate) fn check_feature() -> Result<()> {
    if cfg!(feature = "compress") {
        return Ok(());
    }
    let help = "add `features = [\"compress\"]` to the dependencies on cukiln and cukiln-build";
    Err(crate::Error::config(
        "`compress = true`",
        "the `compress` feature is off",
        help,
    ))
}
