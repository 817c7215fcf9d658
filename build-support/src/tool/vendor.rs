//! `vendor`: copies the pinned headers into the crate.

use super::Request;
use crate::base::publish::update;
use crate::fetch::{archive, tree};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use std::path::PathBuf;

impl Request<'_> {
    /// Writes an archive of each pinned header library, and returns them with their sizes.
    pub fn vendor(&self) -> Result<Vec<(PathBuf, u64)>> {
        let session = self.session()?;
        if session.headers.is_empty() {
            return Ok(Vec::new());
        }
        let mut written = Vec::new();
        for pin in session.headers.clone() {
            // The copy stands for the pin, so it must come from the pin's source.
            let top = session.with_fetcher(&std::env::temp_dir(), |fetcher| {
                pin.fetch(&session.project, fetcher)
            })?;
            if !tree::is_as_fetched(&top) {
                let cause = format!("the headers in `{}` have been edited", top.display());
                return Err(Error::new(
                    ErrorKind::Fetch,
                    cause,
                    "delete that folder, and they are fetched again",
                ));
            }
            let dir = pin.base(top, "correct `include`")?;
            // Any text may be a header that those in `include` reach. Pictures and the like would only fill the crate.
            let is_wanted = |file: &String| {
                let path = dir.join(file);
                pin.include
                    .iter()
                    .any(|folder| tree::is_within(file, folder))
                    || path.is_symlink()
                    || !std::fs::read(path).is_ok_and(|bytes| bytes.contains(&0))
            };
            let files: Vec<_> = tree::files_below(&dir)
                .into_iter()
                .filter(is_wanted)
                .collect();
            let bytes = archive::pack(&dir, &files).map_err(Error::io("read", &dir))?;
            let path = pin.vendored(&session.project);
            update(&path, &bytes)?;
            written.push((path, bytes.len() as u64));
        }
        for path in written[0].0.parent().map(children).unwrap_or_default() {
            if written.iter().all(|(current, _)| *current != path) {
                session.note(&format!(
                    "`{}` belongs to no pin of this set",
                    path.display()
                ));
            }
        }
        Ok(written)
    }
}
