//! An artifact's bytes, in memory that no other process can change.

use std::io::{self, Read};
use std::{borrow::Cow, ops::Deref, ops::Range};

/// What the driver's images are aligned to.
const ALIGNMENT: usize = 8;
const HUGE_PAGE: usize = 2 << 20;

/// Aligned bytes. They dereference to the artifact, without any padding or terminator.
pub(crate) struct Bytes {
    storage: Cow<'static, [u8]>,
    range: Range<usize>,
}

impl Bytes {
    /// Bytes of the program's own, which generated code has aligned.
    pub fn embedded(bytes: &'static [u8]) -> Self {
        Self {
            storage: bytes.into(),
            range: 0..bytes.len(),
        }
    }

    /// The first `length` bytes of `source`, followed by a NUL.
    pub fn read(mut source: impl Read, length: usize) -> io::Result<Self> {
        // Faulting small pages in costs several times as much as copying and hashing their contents.
        let huge = cfg!(target_os = "linux") && length >= HUGE_PAGE / 2;
        let unit = if huge { HUGE_PAGE } else { ALIGNMENT };
        let room = (length + 1).next_multiple_of(unit);
        let mut storage = vec![0; room + unit];
        let start = storage.as_ptr().addr().wrapping_neg() % unit;
        #[cfg(target_os = "linux")]
        if huge {
            // SAFETY: the pages are inside `storage`, and this advice changes none of their contents.
            unsafe {
                libc::madvise(
                    storage[start..].as_mut_ptr().cast(),
                    room,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        source.read_exact(&mut storage[start..][..length])?;
        Ok(Self {
            storage: storage.into(),
            range: start..start + length,
        })
    }

    /// The same bytes, followed by a NUL.
    pub fn terminated(self) -> Self {
        match self.storage {
            Cow::Borrowed(bytes) => Self::read(bytes, bytes.len()).unwrap_or(self),
            Cow::Owned(_) => self,
        }
    }

    /// A pointer that may also be used to read the terminator.
    pub fn as_ptr(&self) -> *const u8 {
        self.storage[self.range.start..].as_ptr()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_length_are_whole_aligned_and_terminated() {
        let source: &[u8] = (0..=HUGE_PAGE)
            .map(|at| (at % 255 + 1) as u8)
            .collect::<Vec<_>>()
            .leak();
        for length in [
            0,
            1,
            8,
            HUGE_PAGE / 2 - 1,
            HUGE_PAGE / 2,
            HUGE_PAGE - 1,
            HUGE_PAGE,
            HUGE_PAGE + 1,
        ] {
            for bytes in [
                Bytes::read(source, length).unwrap(),
                Bytes::embedded(&source[..length]).terminated(),
            ] {
                assert!(
                    *bytes == source[..length] && bytes.as_ptr().addr().is_multiple_of(ALIGNMENT),
                    "{length}"
                );
                assert_eq!(bytes.storage[bytes.range.end], 0, "{length}");
            }
        }
        assert!(Bytes::read(source, source.len() + 1).is_err());
    }
}
