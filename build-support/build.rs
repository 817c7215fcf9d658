//! Hashes this crate's source, and that of the stamp crate if it is in the same checkout. The digest is part of
//! every cache key, so there is no version to raise when the code changes what an entry means.

use std::path::Path;
use std::{fs, io};

/// FNV-1a. It only has to tell our own revisions apart, and must give the same digest with any compiler.
struct Hasher(u64);

impl Hasher {
    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        for path in paths {
            if path.is_dir() {
                self.add_folder(&path)?;
            } else if path.extension().is_some_and(|ending| ending == "rs") {
                for byte in fs::read(&path)? {
                    self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
                }
            }
        }
        Ok(())
    }
}

fn main() -> io::Result<()> {
    let mut hasher = Hasher(0xcbf2_9ce4_8422_2325);
    for folder in ["src", "../runtime/stamp/src"] {
        if Path::new(folder).is_dir() {
            hasher.add_folder(Path::new(folder))?;
            println!("cargo::rerun-if-changed={folder}");
        }
    }
    let version = env!("CARGO_PKG_VERSION");
    println!(
        "cargo::rustc-env=CUKILN_SOURCE_DIGEST={version}-{:x}",
        hasher.0
    );
    Ok(())
}
