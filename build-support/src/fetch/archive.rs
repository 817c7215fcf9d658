//! Reads `.tar.gz` and zip archives, and writes the first. Each error is a sentence about the archive.

/// The largest archive, and the most bytes that one unpacks to.
pub(crate) const MAX_SIZE: u64 = 4 << 30;

pub(super) const NEEDS_FEATURE: &str =
    "that needs `features = [\"download\"]` on the cukiln-build dependency";

#[cfg(feature = "archives")]
pub(crate) use with_libraries::*;

#[cfg(not(feature = "archives"))]
pub(crate) use without_libraries::*;

#[cfg(not(feature = "archives"))]
mod without_libraries {
    use super::NEEDS_FEATURE;
    use crate::fetch::tree::Tree;
    use std::path::Path;

    pub fn sha256(_: &Path) -> Result<String, String> {
        Err(NEEDS_FEATURE.into())
    }

    pub fn unpack(_: &Path, _: &mut Tree) -> Result<(), String> {
        Err(NEEDS_FEATURE.into())
    }
}

#[cfg(feature = "archives")]
mod with_libraries {
    use super::MAX_SIZE;
    use crate::fetch::tree::{MAX_LINK, Tree};
    use sha2::{Digest, Sha256};
    use std::fs::File;
    use std::io::{self, BufRead, BufReader, Read};
    use std::path::{Path, PathBuf};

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

    /// Unpacks `file` into `tree`. Its first bytes tell its kind.
    pub fn unpack(file: &Path, tree: &mut Tree) -> Result<(), String> {
        let mut unpack = || {
            let mut reader = BufReader::new(File::open(file)?);
            match reader.fill_buf()? {
                [0x1f, 0x8b, ..] => unpack_tar(flate2::bufread::MultiGzDecoder::new(reader), tree),
                [b'P', b'K', ..] => unpack_zip(reader, tree),
                _ => Err(io::Error::other("it is not a .tar.gz, .zip or .whl file")),
            }
        };
        unpack().map_err(|error| format!("the archive can't be unpacked: {error}"))
    }

    fn unpack_tar(reader: impl Read, tree: &mut Tree) -> io::Result<()> {
        for entry in tar::Archive::new(reader).entries()? {
            let entry = entry?;
            let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            match entry.link_name()?.map(|target| target.into_owned()) {
                Some(target) if kind.is_symlink() => tree.add_link(&path, target)?,
                Some(target) if kind.is_hard_link() => tree.add_copy(&path, &target)?,
                _ if kind.is_file() => tree.add_file(&path, entry.size(), entry)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn unpack_zip(reader: BufReader<File>, tree: &mut Tree) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(reader)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let path = PathBuf::from(entry.name().replace('\\', "/"));
            if entry.is_symlink() {
                tree.add_link(&path, io::read_to_string(entry.take(MAX_LINK))?.into())?;
            } else if !entry.is_dir() {
                tree.add_file(&path, entry.size(), entry)?;
            }
        }
        Ok(())
    }

    /// A `.tar.gz` of the files and links with these `names` below `dir`. The same files give the same bytes.
    pub fn pack(dir: &Path, names: &[String]) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
            Vec::new(),
            flate2::Compression::default(),
        ));
        for name in names {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            if let Ok(target) = dir.join(name).read_link() {
                header.set_size(0);
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, name, target)?;
            } else {
                let (file, size) = cukiln_stamp::files::open_limited(&dir.join(name), MAX_SIZE)?;
                header.set_size(size);
                archive.append_data(&mut header, name, file)?;
            }
        }
        archive.into_inner()?.finish()
    }
}
