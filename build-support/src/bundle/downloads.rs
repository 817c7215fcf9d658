//! `downloads.toml`: where a prebuilt bundle's files are, when the crate ships only its manifest.
//!
//! ```toml
//! format = "1"
//! bundle = "…"
//!
//! [[archive]]
//! url = "https://example.com/kernels/demo-1.0.0-cuda13-sm_80-1a2b3c4d.tar.gz"
//! sha256 = "…"
//! files = ["axpy.sm_80.cubin"]
//! ```

use cukiln_stamp::manifest::{Manifest, array, string};
use cukiln_stamp::text::{list, parse_toml, quote};
use cukiln_stamp::{Digest, ParseError};
use std::fmt;
use toml::de::DeValue;

pub(crate) const FILE: &str = "downloads.toml";
pub(crate) const HEADER: &str =
    "# Where this bundle's files are downloaded from, written by cukiln.";

#[derive(Default)]
pub(crate) struct Downloads {
    /// Tells which manifest it belongs to. Older indexes lack it.
    pub bundle: Option<Digest>,
    pub archives: Vec<Archive>,
}

pub(crate) struct Archive {
    pub url: String,
    pub sha256: String,
    pub files: Vec<String>,
}

impl Downloads {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let table = parse_toml(text)?;
        if string(&table, "format")? != "1" {
            return Err(ParseError::new("it is of a later format: update cukiln"));
        }
        let archive = |table| {
            Ok(Archive {
                url: string(table, "url")?.into(),
                sha256: string(table, "sha256")?.parse::<Digest>()?.to_string(),
                files: array(table, "files", |file| file.as_str().map(String::from))?,
            })
        };
        let archives = array(&table, "archive", DeValue::as_table)?
            .into_iter()
            .map(archive);
        Ok(Self {
            bundle: string(&table, "bundle").ok().map(str::parse).transpose()?,
            archives: archives.collect::<Result<_, _>>()?,
        })
    }

    /// An index for `manifest`, with no archives yet.
    pub fn of(manifest: &Manifest) -> Self {
        let checksums = manifest
            .artifacts
            .iter()
            .flat_map(|artifact| artifact.stamp.checksum.0);
        Self {
            bundle: Some(Digest::of(Vec::from_iter(checksums))),
            archives: Vec::new(),
        }
    }
}

impl fmt::Display for Downloads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\nformat = \"1\"")?;
        if let Some(bundle) = self.bundle {
            writeln!(f, "bundle = \"{bundle}\"")?;
        }
        for Archive { url, sha256, files } in &self.archives {
            let files = list(files.iter().map(|file| quote(file)));
            writeln!(
                f,
                "\n[[archive]]\nurl = {}\nsha256 = \"{sha256}\"\nfiles = [{files}]",
                quote(url)
            )?;
        }
        Ok(())
    }
}
