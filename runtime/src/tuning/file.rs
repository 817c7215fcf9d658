//! The tuning record on disk.
//!
//! A writer holds `<file>.lock`, reads what others have appended since it last looked, and appends its own result. So a
//! result costs the same in a record of any size. A whole new file is published by rename, and readers take no lock.

use super::format::{self, Contents};
use super::record::{Entry, Record};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::{files, text::printable};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The largest record that is read or written: over a million results.
const MAX_SIZE: u64 = 256 << 20;
/// Waiting for the disk can take longer than a measurement, so results that come faster than this share one wait.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    ReadOnly,
    Writable,
}

#[derive(Debug)]
pub(super) struct RecordFile {
    path: PathBuf,
    access: Access,
    /// How far the file has been read. `None` if it must be read anew before anything is appended.
    bookmark: Option<Bookmark>,
    last_sync: Option<Instant>,
    warnings: Vec<String>,
}

/// A place in a file, with enough of the bytes before it to tell a file that has grown from one that was replaced.
#[derive(Debug, PartialEq, Eq)]
struct Bookmark {
    offset: u64,
    first_bytes: Vec<u8>,
    last_bytes: Vec<u8>,
}

impl Bookmark {
    fn at(file: &mut (impl Read + Seek), offset: u64) -> io::Result<Self> {
        const SAMPLE: u64 = 512;
        let length = SAMPLE.min(offset);
        Ok(Self {
            offset,
            first_bytes: read_at(file, 0, length)?,
            last_bytes: read_at(file, offset - length, length)?,
        })
    }

    fn at_end_of(bytes: &[u8]) -> Option<Self> {
        Self::at(&mut io::Cursor::new(bytes), bytes.len() as u64).ok()
    }
}

fn read_at(file: &mut (impl Read + Seek), offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl RecordFile {
    pub fn new(path: &Path, access: Access) -> Result<Self> {
        // Renaming over a symbolic link would replace the link and not the record.
        let resolved = path.canonicalize().or_else(|_| std::path::absolute(path));
        Ok(Self {
            path: resolved.map_err(|error| Error::io("open", path, &error))?,
            access,
            bookmark: None,
            last_sync: None,
            warnings: Vec::new(),
        })
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Reads the record. A missing file is an empty record, and a damaged one is set aside if it may be changed.
    pub fn load(&mut self) -> Result<Record> {
        match (self.read()?, self.access) {
            (Contents::Extensible(record) | Contents::Closed(record), _) => Ok(record),
            (Contents::Newer { format }, _) => Err(self.too_new(&format)),
            (Contents::CutShort(record), Access::ReadOnly) => {
                let warning = self.unreadable("its last result is cut short, and was left out");
                self.warnings.push(warning);
                Ok(record)
            }
            (Contents::Damaged(why), Access::ReadOnly) => {
                let help = "restore it, or delete it and tune again";
                Err(Error::new(ErrorKind::Io, self.unreadable(why), help))
            }
            // It may only look damaged because another writer is at work, so it is read again under the lock.
            (_, Access::Writable) => {
                let _lock = self.lock()?;
                self.read_and_repair()
            }
        }
    }

    /// Stores `entry` if the file may be changed. Returns it together with what others have stored meanwhile.
    pub fn add(&mut self, entry: Entry<'_>) -> Result<Record> {
        if self.access == Access::ReadOnly {
            let mut news = Record::default();
            news.insert(entry);
            return Ok(news);
        }
        let _lock = self.lock()?;
        let mut news = match self.read_appended() {
            Some(appended) => appended,
            None => self.read_and_repair()?,
        };
        if !news.would_take(entry) {
            return Ok(news);
        }
        news.insert(entry);
        // The bookmark is taken, so that after a failure the file is read anew.
        let written = match self.bookmark.take() {
            Some(end) => self.append(end.offset, &entry.to_string()),
            None => self.replace(&news),
        };
        written.map_err(|error| Error::io("write", &self.path, &error))?;
        Ok(news)
    }

    fn read(&mut self) -> Result<Contents> {
        self.bookmark = None;
        let bytes = match files::read_limited(&self.path, MAX_SIZE) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Contents::Closed(Record::default()));
            }
            Err(error) => return Err(Error::io("read", &self.path, &error)),
        };
        let contents = format::parse(&bytes);
        if let Contents::Extensible(_) = contents {
            self.bookmark = Bookmark::at_end_of(&bytes);
        }
        Ok(contents)
    }

    /// The results after the bookmark. `None` if the file has changed in any other way.
    fn read_appended(&mut self) -> Option<Record> {
        let bookmark = self.bookmark.take()?;
        let (mut file, length) = files::open_limited(&self.path, MAX_SIZE).ok()?;
        if Bookmark::at(&mut file, bookmark.offset).ok()? != bookmark {
            return None;
        }
        let appended = match length.checked_sub(bookmark.offset)? {
            0 => Record::default(),
            more => format::parse_addition(&read_at(&mut file, bookmark.offset, more).ok()?)?,
        };
        self.bookmark = Some(Bookmark::at(&mut file, length).ok()?);
        Some(appended)
    }

    /// Reads the whole file, keeping a damaged one under another name. The lock must be held.
    fn read_and_repair(&mut self) -> Result<Record> {
        match self.read()? {
            Contents::Extensible(record) | Contents::Closed(record) => Ok(record),
            Contents::Newer { format } => Err(self.too_new(&format)),
            Contents::CutShort(record) => {
                // A copy, so that the whole results are under the record's name at every moment.
                let aside = self.free_name();
                let repaired = fs::copy(&self.path, &aside).and_then(|_| self.replace(&record));
                repaired.map_err(|error| Error::io("repair", &self.path, &error))?;
                self.warn(
                    "its last result is cut short, so only the others are kept",
                    &aside,
                );
                Ok(record)
            }
            Contents::Damaged(why) => {
                let aside = self.free_name();
                fs::rename(&self.path, &aside).map_err(|error| {
                    Error::io("set aside the unreadable record", &self.path, &error)
                })?;
                self.warn(why, &aside);
                Ok(Record::default())
            }
        }
    }

    /// Adds `text` to the file, which is `length` bytes long.
    fn append(&mut self, length: u64, text: &str) -> io::Result<()> {
        let new_length = length + text.len() as u64;
        if new_length > MAX_SIZE {
            return Err(io::Error::other(format!(
                "it would pass the limit of {MAX_SIZE} bytes, so delete the results for old code"
            )));
        }
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        file.seek(SeekFrom::Start(length))?;
        if let Err(error) = file.write_all(text.as_bytes()) {
            // A full disk may have taken a part of it.
            let _ = file.set_len(length);
            return Err(error);
        }
        if self
            .last_sync
            .is_none_or(|time| time.elapsed() >= SYNC_INTERVAL)
        {
            file.sync_data()?;
            self.last_sync = Some(Instant::now());
        }
        self.bookmark = Some(Bookmark::at(&mut file, new_length)?);
        Ok(())
    }

    fn replace(&mut self, record: &Record) -> io::Result<()> {
        let staged = self.beside(".new");
        let text = record.to_string();
        let mut file = File::create(&staged)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&staged, &self.path)?;
        self.bookmark = Bookmark::at_end_of(text.as_bytes());
        Ok(())
    }

    /// Keeps other writers out until the file that it returns is dropped.
    fn lock(&self) -> Result<File> {
        let path = self.beside(".lock");
        let lock = || {
            if let Some(dir) = path.parent() {
                fs::create_dir_all(dir)?;
            }
            let file = File::create(&path)?;
            file.lock()?;
            Ok(file)
        };
        lock().map_err(|error| Error::io("lock", &path, &error))
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.path.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    }

    /// A name for an unreadable record that no earlier one has.
    fn free_name(&self) -> PathBuf {
        let mut names = (1..).map(|number| self.beside(&format!(".unreadable-{number}")));
        names.find(|name| !name.exists()).unwrap_or_default()
    }

    fn unreadable(&self, why: impl std::fmt::Display) -> String {
        printable(&format!(
            "the tuning record `{}` is unreadable: {why}",
            self.path.display()
        ))
    }

    fn warn(&mut self, why: impl std::fmt::Display, aside: &Path) {
        let warning = self.unreadable(format!("{why}; it was moved to `{}`", aside.display()));
        // Not `eprintln!`, which panics on a closed pipe.
        let _ = writeln!(io::stderr(), "cukiln: {warning}");
        self.warnings.push(warning);
    }

    fn too_new(&self, format: &str) -> Error {
        let what = format!(
            "the tuning record `{}` has format {format}, which this release lacks",
            self.path.display()
        );
        Error::new(
            ErrorKind::Unsupported,
            what,
            "update cukiln, or tune into another file",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::record::{Outcome, tests::key};

    fn open(path: &Path) -> RecordFile {
        let mut file = RecordFile::new(path, Access::Writable).unwrap();
        file.load().unwrap();
        file
    }

    /// Adds a result for `problem`, and gives the problems that were news to `file`.
    fn add(file: &mut RecordFile, problem: &str) -> Vec<String> {
        let entry = Entry {
            key: &key(problem),
            variant: "T=1",
            outcome: &Outcome::Median(5),
        };
        problems(&file.add(entry).unwrap())
    }

    fn problems(record: &Record) -> Vec<String> {
        record.keys().map(|key| key.problem.clone()).collect()
    }

    fn stored(path: &Path) -> Vec<String> {
        let mut file = RecordFile::new(path, Access::ReadOnly).unwrap();
        problems(&file.load().unwrap())
    }

    #[test]
    fn writers_read_only_what_is_new_and_rewrite_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("tuning.toml");
        let mut writers = [open(&path), open(&path)];
        assert_eq!(add(&mut writers[0], "000"), ["000"]);
        let mut text = fs::read_to_string(&path).unwrap();
        for number in 1..200 {
            let last_two = [number - 1, number].map(|number| format!("{number:03}"));
            assert_eq!(add(&mut writers[number % 2], &last_two[1]), last_two);
            let longer = fs::read_to_string(&path).unwrap();
            assert!(longer.starts_with(&text));
            text = longer;
        }
        assert_eq!(stored(&path).len(), 200);
    }

    #[test]
    fn a_file_that_was_replaced_meanwhile_is_read_anew() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("tuning.toml");
        let mut writer = open(&path);
        add(&mut writer, "a");
        fs::write(
            &path,
            fs::read_to_string(&path).unwrap().replace("\"a\"", "\"b\""),
        )
        .unwrap();
        assert_eq!(add(&mut writer, "c"), ["b", "c"]);
        fs::remove_file(&path).unwrap();
        add(&mut writer, "d");
        assert_eq!(stored(&path), ["d"]);
        for edited in ["format = '1'\nresult = []", "format = '1' # No line end."] {
            fs::write(&path, edited).unwrap();
            add(&mut writer, "e");
            assert_eq!(stored(&path), ["e"]);
        }
        assert_eq!(writer.warnings(), [""; 0]);
    }

    #[test]
    fn a_writer_that_died_costs_the_others_only_its_last_result() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("tuning.toml");
        let mut survivor = open(&path);
        add(&mut survivor, "a");
        let cut = fs::read_to_string(&path).unwrap() + "\n[[result]]\nmodule = \"";
        fs::write(&path, &cut).unwrap();
        assert_eq!(stored(&path), ["a"]);
        add(&mut survivor, "b");
        assert_eq!(stored(&path), ["a", "b"]);
        assert!(survivor.warnings()[0].contains("cut short"));
        assert_eq!(
            fs::read_to_string(survivor.beside(".unreadable-1")).unwrap(),
            cut
        );
    }

    #[test]
    fn a_file_over_the_limit_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("tuning.toml");
        File::create(&path).unwrap().set_len(MAX_SIZE + 1).unwrap();
        let error = RecordFile::new(&path, Access::Writable)
            .unwrap()
            .load()
            .unwrap_err();
        assert!(error.to_string().contains("the limit is"), "{error}");
        assert!(path.exists());
    }
}
