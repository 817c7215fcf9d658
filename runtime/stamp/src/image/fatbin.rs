//! The images inside a *fatbin*, NVIDIA's container for one source's code for several archs.
//!
//! A fatbin has a header of 16 bytes, and then entries. Each entry has a header of its own and an image.

use super::{cubin, ptx_target};
use crate::elf::{is_cubin, number};
use crate::{Arch, Stamp, Target};
use std::borrow::Cow;

/// The magic number, version 1, and the header's size.
const START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;

/// A cubin or PTX in a file.
pub struct Inner<'a> {
    /// What it was compiled for.
    pub arch: Arch,
    /// `None` if it is compressed, and can't be decompressed.
    pub bytes: Option<Cow<'a, [u8]>>,
}

/// The images in `file`: itself if it is one, or else those of each fatbin in it. That serves for an object, a library
/// and a program.
pub fn images_in(file: &[u8]) -> Vec<Inner<'_>> {
    if let Some(arch) = own_arch(file) {
        return vec![Inner {
            arch,
            bytes: Some(file.into()),
        }];
    }
    let mut images = Vec::new();
    let mut at = 0;
    // A plain loop, because build scripts run this without optimisation.
    while at < file.len() {
        if file[at] == START[0]
            && file[at..].starts_with(&START)
            && let Some(mut entries) = number(file, at + 8, 8)
                .ok()
                .and_then(|size| file.get(at + 16..)?.get(..size))
        {
            at += entries.len();
            while let Some((image, rest)) = entry(entries) {
                images.extend(image);
                entries = rest;
            }
        }
        at += 1;
    }
    images
}

fn own_arch(file: &[u8]) -> Option<Arch> {
    if !is_cubin(file) {
        return file
            .first()
            .filter(|byte| b"/. \n".contains(byte))
            .and_then(|_| ptx_target(file));
    }
    // Only the stamp always has the suffix.
    match Stamp::read(file).map(|stamp| stamp.target) {
        Ok(Target::Gpu(arch)) => Some(arch),
        _ => cubin::sm_number(file).ok()?.to_string().parse().ok(),
    }
}

/// The image of the first of `entries`, if it is a cubin or PTX, and the other entries.
fn entry(entries: &[u8]) -> Option<(Option<Inner<'_>>, &[u8])> {
    let field = |at, size| number(entries, at, size).ok();
    let (payload, rest) = entries
        .get(field(4, 4)?.max(48)..)?
        .split_at_checked(field(8, 8)?)?;
    let flags = field(40, 8)?;
    let kind = match field(0, 2)? {
        1 => "compute",
        2 => "sm",
        _ => return Some((None, rest)),
    };
    let suffix = [(0x10_0000, "a"), (0x20_0000, "f")]
        .into_iter()
        .find(|(flag, _)| flags & flag != 0)
        .map_or("", |(_, suffix)| suffix);
    let arch = format!("{kind}_{}{suffix}", field(28, 4)?).parse().ok()?;
    let bytes = match flags & (LZ4 | ZSTD) {
        0 => Some(payload.into()),
        method => decompress(method, payload.get(..field(16, 4)?)?, field(56, 8)?).map(Cow::from),
    };
    Some((Some(Inner { arch, bytes }), rest))
}

#[cfg(feature = "compress")]
fn decompress(method: usize, packed: &[u8], size: usize) -> Option<Vec<u8>> {
    match method {
        _ if size as u64 > crate::packed::MAX_SIZE => None,
        LZ4 => lz4_flex::decompress(packed, size).ok(),
        _ => zstd::bulk::decompress(packed, size).ok(),
    }
}

#[cfg(not(feature = "compress"))]
fn decompress(_: usize, _: &[u8], _: usize) -> Option<Vec<u8>> {
    None
}
