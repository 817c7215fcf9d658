//! Moving entries between machines as one file.
//!
//! The file is a line that names it, and then one frame that holds a frame for the layout's name and
//! one for each entry: its key, its payload and its seal.

use super::folder::{seal, unseal};
use super::limit::Usage;
use super::{Cache, Key};
use crate::base::frames;
use crate::base::publish::publish;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{open_limited, read_limited};
use std::io::Read;
use std::path::Path;

const MAGIC: &[u8] = b"cukiln cache export\n";
const LAYOUT: &[u8] = b"1.0.0";
const MAX_SIZE: u64 = 16 << 30;

/// Whether the file at `path` starts as an export does.
fn is_export(path: &Path) -> std::io::Result<bool> {
    let (file, _) = open_limited(path, MAX_SIZE)?;
    let mut start = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == MAGIC)
}

/// Writes those of `keys` that the cache holds to `file`.
pub(crate) fn export(cache: &Cache<'_>, keys: &[Key], file: &Path) -> Result<Usage> {
    let holds_something = file
        .metadata()
        .is_ok_and(|found| !found.is_file() || found.len() > 0);
    if holds_something && !is_export(file).unwrap_or(false) {
        let cause = format!(
            "`{}` is not a cache export, and would be overwritten",
            file.display()
        );
        return Err(Error::new(
            ErrorKind::Io,
            cause,
            "move it, or name another file",
        ));
    }
    let mut parts = vec![LAYOUT.to_vec()];
    let mut usage = Usage::default();
    for &key in keys {
        if let Some(payload) = cache.get_local(key) {
            usage.add(payload.len() as u64);
            parts.push([&key.to_bytes()[..], &payload, &seal(key, &payload)].concat());
        }
    }
    let body = frames::encode([frames::encode(parts)]);
    publish(file, &[MAGIC, &body]).map_err(Error::io("write", file))?;
    Ok(usage)
}

/// Adds the entries of an exported `file`: all of them, or none if it is damaged.
pub(crate) fn import(cache: &Cache<'_>, file: &Path) -> Result<Usage> {
    let unusable = |why: &str| {
        let cause = format!("`{}` {why}", file.display());
        Error::new(
            ErrorKind::Io,
            cause,
            "make it again with `cargo cukiln cache export`",
        )
    };
    if !is_export(file).map_err(Error::io("read", file))? {
        return Err(unusable("is not a cache export"));
    }
    let bytes = read_limited(file, MAX_SIZE).map_err(Error::io("read", file))?;
    let body = bytes.strip_prefix(MAGIC).and_then(frames::split);
    let parts = body
        .and_then(|[all]| frames::decode(all))
        .unwrap_or_default();
    let (layout, parts) = parts
        .split_first()
        .ok_or_else(|| unusable("is cut short"))?;
    if *layout != LAYOUT {
        return Err(unusable("was written by another release of cukiln"));
    }
    let entry = |part: &&[u8]| {
        let (key, sealed) = part.split_first_chunk()?;
        let key = Key::from_bytes(key)?;
        Some((key, unseal(key, sealed.to_vec())?))
    };
    let entries: Option<Vec<_>> = parts.iter().map(entry).collect();
    let mut usage = Usage::default();
    for (key, payload) in entries.ok_or_else(|| unusable("is damaged"))? {
        usage.add(payload.len() as u64);
        cache.adopt(key, payload);
    }
    cache.finish();
    Ok(usage)
}
