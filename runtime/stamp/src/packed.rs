//! Artifacts that are stored compressed, as `compress = true` asks: one zstd frame, in a file whose name ends in `.zst`.
//!
//! Stamps and checksums are those of the plain bytes, so the checks are the same either way.

use crate::{Reason, Refusal};
use std::io::{self, Read};

/// What a compressed artifact has after its plain name.
pub const ENDING: &str = ".zst";
/// The most bytes that an artifact is decompressed to.
pub const MAX_SIZE: u64 = 2 << 30;

/// The name of an artifact's plain bytes.
pub fn plain_name(file: &str) -> &str {
    file.strip_suffix(ENDING).unwrap_or(file)
}

/// Whether the artifact `file` is stored compressed.
pub fn is_packed(file: &str) -> bool {
    file.ends_with(ENDING)
}

/// The compressed form of `plain`.
#[cfg(feature = "compress")]
pub fn pack(plain: &[u8]) -> io::Result<Vec<u8>> {
    // Higher levels gain a tenth, and take ten times as long in a build script, which is not optimised.
    const LEVEL: i32 = 9;
    zstd::bulk::compress(plain, LEVEL)
}

/// Gives `read` the plain bytes of `packed` and their number, which is within [`MAX_SIZE`].
pub fn unpack_with<T>(
    file: &str,
    packed: &[u8],
    read: impl FnOnce(&mut dyn Read, usize) -> io::Result<T>,
) -> Result<T, Refusal> {
    #[cfg(feature = "compress")]
    {
        let damaged = |found: String| {
            Refusal::new(
                Reason::Damaged,
                file,
                found,
                format!("a zstd frame of at most {MAX_SIZE} bytes"),
            )
        };
        let size = match zstd::zstd_safe::get_frame_content_size(packed) {
            Ok(Some(size)) if size <= MAX_SIZE => size as usize,
            Ok(Some(size)) => return Err(damaged(format!("a frame of {size} bytes"))),
            _ => return Err(damaged("no frame that states its size".into())),
        };
        let unpacked =
            zstd::Decoder::with_buffer(packed).and_then(|mut decoder| read(&mut decoder, size));
        unpacked.map_err(|error| damaged(error.to_string()))
    }
    #[cfg(not(feature = "compress"))]
    {
        let _ = (packed, read);
        let refusal = Refusal::new(
            Reason::Compressed,
            file,
            "a compressed artifact",
            "a plain one",
        );
        Err(refusal.with_help(
            "add `features = [\"compress\"]` to the dependencies on cukiln and cukiln-build",
        ))
    }
}

/// The plain bytes of the artifact `file`, which holds `stored`.
pub fn unpack(file: &str, stored: Vec<u8>) -> Result<Vec<u8>, Refusal> {
    if !is_packed(file) {
        return Ok(stored);
    }
    unpack_with(file, &stored, |plain, size| {
        let mut bytes = vec![0; size];
        plain.read_exact(&mut bytes).map(|()| bytes)
    })
}
