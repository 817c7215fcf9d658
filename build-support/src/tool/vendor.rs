//! `vendor`: copies the pinned headers into the crate.

use super::Request;
use super::package::files_below;
use crate::base::publish::update;
use crate::fetch::archive;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use std::path::PathBuf;

/// How the names of files start that must go wherever the headers do.
const LICENCES: [&str; 4] = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];

impl Request<'_> {
    /// Writes an archive of each pinned header library, and returns them with their sizes.
    pub fn vendor(&self) -> Result<Vec<(PathBuf, u64)>> {
        let mut session = self.session()?;
        if session.headers.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                "there is nothing to vendor",
                "pin a header library with a [[headers]] table",
            ));
        }
        let mut written = Vec::new();
        for pin in session.headers.clone() {
            // The copy stands for the pin, so it must come from the pin's source.
            session.env.replace(&pin.variable(), "");
            let dir = session.with_fetcher(&std::env::temp_dir(), |fetcher| {
                pin.locate(&session.project, &session.env, fetcher)
            })?;
            let is_wanted = |file: &String| {
                let name = crate::base::roots::file_name(file).to_ascii_uppercase();
                let is_included = pin
                    .include
                    .iter()
                    .any(|folder| folder.is_empty() || file.starts_with(&format!("{folder}/")));
                is_included || LICENCES.iter().any(|start| name.starts_with(start))
            };
            let files: Vec<_> = files_below(&dir).into_iter().filter(is_wanted).collect();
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
