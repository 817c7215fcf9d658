//! The tuning record on disk. Readers take no lock, because writers publish by rename.

use super::record::{Record, Unreadable};
use crate::{Error, ErrorKind, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The record at `path`, or why it is damaged. A missing file is an empty record.
fn read(path: &Path) -> Result<Result<Record, String>> {
    match fs::read(path).map(|bytes| Record::parse(&bytes)) {
        Ok(Ok(record)) => Ok(Ok(record)),
        Ok(Err(Unreadable::Damaged(why))) => Ok(Err(format!(
            "the tuning record `{}` is unreadable: {why}",
            path.display()
        ))),
        Ok(Err(Unreadable::Newer(format))) => {
            let what = format!(
                "the tuning record `{}` has format {format}, which this release lacks",
                path.display()
            );
            Err(Error::new(
                ErrorKind::Unsupported,
                what,
                "update cukiln, or tune into another file",
            ))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Ok(Record::default())),
        Err(error) => Err(Error::io("read", path, &error)),
    }
}

/// Reads a record that may not be changed.
pub(super) fn load_read_only(path: &Path) -> Result<Record> {
    read(path)?.map_err(|why| {
        Error::new(
            ErrorKind::Io,
            why,
            "restore it, or delete it and tune again",
        )
    })
}

/// Reads the record, setting a damaged one aside.
pub(super) fn load(path: &Path, warnings: &mut Vec<String>) -> Result<Record> {
    match read(path)? {
        Ok(record) => Ok(record),
        Err(_) => load_locked(path, warnings).map(|(record, _)| record),
    }
}

fn load_locked(path: &Path, warnings: &mut Vec<String>) -> Result<(Record, File)> {
    let lock_path = sibling(path, ".lock");
    let lock = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| File::create(&lock_path));
    let lock = lock
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|error| Error::io("lock", &lock_path, &error))?;
    let record = read(path)?.or_else(|why| {
        let mut names = (1..).map(|number| sibling(path, &format!(".unreadable-{number}")));
        let aside = names.find(|name| !name.exists()).unwrap_or_default();
        fs::rename(path, &aside)
            .map_err(|error| Error::io("set aside the unreadable record", path, &error))?;
        let warning = format!("{why}; it was moved to `{}`", aside.display());
        eprintln!("cukiln: {warning}");
        warnings.push(warning);
        Ok::<_, Error>(Record::default())
    })?;
    Ok((record, lock))
}

/// Merges `new` into the file under its lock, and returns all that the file then holds.
pub(super) fn publish(path: &Path, new: Record, warnings: &mut Vec<String>) -> Result<Record> {
    let (mut record, _lock) = load_locked(path, warnings)?;
    record.merge(new);
    let staged = sibling(path, ".new");
    let write = || {
        let mut file = File::create(&staged)?;
        file.write_all(record.to_string().as_bytes())?;
        file.sync_all()?;
        fs::rename(&staged, path)
    };
    write().map_err(|error| Error::io("write", path, &error))?;
    Ok(record)
}
