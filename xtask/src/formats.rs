//! The layout of the formats that the cache version stands for, read off a bundle that was really built.
//!
//! `cargo xtask bump-cache-version` stores it, and a test fails when a build no longer has it. It works on the files'
//! raw text and not through their parsers, which would hide a change that reader and writer make together.

use cukiln_stamp::{Digest, Version, files, manifest, stamp};
use std::{io, path::Path};

/// The keys whose values depend on the toolchain, the host or the cache version.
const MASKED_KEYS: [&str; 5] = [
    "cache_version",
    "toolchain",
    "toolkit",
    "driver",
    "fingerprint",
];
const STAMP_START: &[u8] = b"CUKILN::";

/// The manifest and the stamps of the bundle in `dir`, as the layout of cache version `version`. Values that another
/// toolchain or host would change are masked.
pub fn format_sample(dir: &Path, version: Version) -> io::Result<String> {
    let mut sample = format!("The layout of cache version {version}.\n");
    for path in files::children(dir) {
        let bytes = files::read_limited(&path, manifest::MAX_ARTIFACT_SIZE)?;
        let layout = if path.ends_with(manifest::FILE) {
            manifest_layout(&String::from_utf8_lossy(&bytes))
        } else {
            stamp_layout(&bytes)
        };
        let name = path.file_name().unwrap_or_default().display();
        sample += &format!("\n== {name}\n{}", mask_words(&layout));
    }
    Ok(sample)
}

fn manifest_layout(text: &str) -> String {
    // Which files a compiler looks for in vain is its own affair, so one line stands for all of them.
    const ABSENT: &str = "  \"absent ";
    let mut layout = String::new();
    for line in text.lines().filter(|line| !line.starts_with(ABSENT)) {
        match line.split_once(" = \"") {
            Some((key, _)) if MASKED_KEYS.contains(&key) => layout += &format!("{key} = \"*\"\n"),
            _ => layout += &format!("{line}\n"),
        }
    }
    if text.contains(ABSENT) {
        layout += "# Some `files` are \"absent NAME\".\n";
    }
    layout
}

fn stamp_layout(file: &[u8]) -> String {
    let start = file
        .windows(STAMP_START.len())
        .position(|bytes| bytes == STAMP_START);
    let Some(start) = start else {
        return "no stamp\n".into();
    };
    let text = String::from_utf8_lossy(&file[start..file.len().min(start + stamp::SIZE)]);
    let mut layout = format!("at a multiple of 8: {}\n", start.is_multiple_of(8));
    for field in text.split(';') {
        if let Some((key, value)) = field.split_once('=') {
            let value = if MASKED_KEYS.contains(&key) {
                "*"
            } else {
                value
            };
            layout += &format!("{key}={value};\n");
        } else if let Some((prefix, _cache_version)) = field.rsplit_once(':') {
            layout += &format!("{prefix}:*;\n");
        } else if field.bytes().all(|byte| byte == b' ') {
            layout += "spaces to the end\n";
        } else {
            layout += &format!("{field:?}\n");
        }
    }
    layout
}

/// Masks digests and Rust targets, wherever they stand.
fn mask_words(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let mut masked = String::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if word.parse::<Digest>().is_ok() {
            masked += &piece.replace(word, "DIGEST");
        } else if word.starts_with(std::env::consts::ARCH) {
            masked += &piece.replace(word, "TARGET");
        } else {
            masked += piece;
        }
    }
    masked
}
