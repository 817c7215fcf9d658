//! Reads `.tar.gz` and zip archives, and writes the first. Each error is a sentence about the archive.

/// The largest archive, and the most bytes that one unpacks to.
pub(crate) const MAX_SIZE: u64 = 4 << 30;

#[cfg(feature = "archives")]
pub(crate) use with_libraries::*;

#[cfg(not(feature = "archives"))]
pub(crate) use without_libraries::*;

#[cfg(not(feature = "archives"))]
mod without_libraries {
    use std::path::Path;

    const NEEDS_FEATURE: &str =
        "that needs `features = [\"download\"]` on the cukiln-build dependency";

    pub fn sha256(_: &Path) -> Result<String, String> {
        Err(NEEDS_FEATURE.into())
    }

    pub fn unpack(_: &Path, _: &Path) -> Result<(), String> {
        Err(NEEDS_FEATURE.into())
    }
}

#[cfg(feature = "archives")]
mod with_libraries {
    use super::MAX_SIZE;
    use sha2::{Digest, Sha256};
    use std::fs::{self, File};
    use std::io::{self, BufRead, BufReader, Read};
    use std::path::{Component, Path};

    const MAX_ENTRIES: usize = 200_000;

    pub fn sha256(file: &Path) -> Result<String, String> {
        let mut hasher = Sha256::new();
        File::open(file)
            .and_then(|mut file| io::copy(&mut file, &mut hasher))
            .map_err(|error| error.to_string())?;
        Ok(format!("{:x}", hasher.finalize()))
    }

    pub fn sha256_of(bytes: &[u8]) -> String {
        format!("{:x}", Sha256::digest(bytes))
    }

    /// Unpacks `file` into the empty folder `dir`. Its first bytes tell its kind.
    pub fn unpack(file: &Path, dir: &Path) -> Result<(), String> {
        let unpack = || {
            let mut reader = BufReader::new(File::open(file)?);
            match reader.fill_buf()? {
                [0x1f, 0x8b, ..] => unpack_tar(flate2::bufread::MultiGzDecoder::new(reader), dir),
                [b'P', b'K', ..] => unpack_zip(reader, dir),
                _ => Err(io::Error::other("it is not a .tar.gz, .zip or .whl file")),
            }
        };
        unpack().map_err(|error| format!("the archive can't be unpacked: {error}"))
    }

    /// What has been unpacked so far.
    #[derive(Default)]
    struct Limits {
        entries: usize,
        bytes: u64,
    }

    impl Limits {
        fn admit(&mut self, path: &Path, size: u64) -> io::Result<()> {
            self.entries += 1;
            self.bytes = self.bytes.saturating_add(size);
            if self.entries > MAX_ENTRIES || self.bytes > MAX_SIZE {
                return Err(io::Error::other(format!(
                    "it is over the limit of {MAX_ENTRIES} files and {MAX_SIZE} bytes"
                )));
            }
            if !path
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                return Err(io::Error::other(format!(
                    "its path `{}` leads out of its folder",
                    path.display()
                )));
            }
            Ok(())
        }
    }

    fn unpack_tar(reader: impl Read, dir: &Path) -> io::Result<()> {
        let mut limits = Limits::default();
        let mut archive = tar::Archive::new(reader);
        for entry in archive.entries()? {
            let mut entry = entry?;
            limits.admit(&entry.path()?, entry.size())?;
            let kind = entry.header().entry_type();
            if kind.is_dir() {
                // Folders are made as files need them, so that none is read-only.
                continue;
            }
            if kind.is_file() || kind.is_symlink() || kind.is_hard_link() {
                // This refuses to write through a link that leads outside.
                entry.unpack_in(dir)?;
            }
        }
        Ok(())
    }

    fn unpack_zip(reader: BufReader<File>, dir: &Path) -> io::Result<()> {
        let mut limits = Limits::default();
        let mut archive = zip::ZipArchive::new(reader)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let (name, size) = (entry.name().replace('\\', "/"), entry.size());
            limits.admit(Path::new(&name), size)?;
            if !entry.is_dir() {
                let path = dir.join(name);
                fs::create_dir_all(path.parent().unwrap_or(dir))?;
                // An entry may hold more than it states.
                if io::copy(&mut entry.take(size + 1), &mut File::create(path)?)? > size {
                    return Err(io::Error::other("a file in it is larger than it says"));
                }
            }
        }
        Ok(())
    }

    /// A `.tar.gz` of the files with these `names` below `dir`. The same files give the same bytes.
    pub fn pack(dir: &Path, names: &[String]) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
            Vec::new(),
            flate2::Compression::default(),
        ));
        for name in names {
            let (file, size) = cukiln_stamp::files::open_limited(&dir.join(name), MAX_SIZE)?;
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, file)?;
        }
        archive.into_inner()?.finish()
    }
}
