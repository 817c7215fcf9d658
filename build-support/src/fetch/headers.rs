//! Pinned header libraries: what a `[[headers]]` table says, and the three ways to get one.

use super::{Fetcher, Subject, archive, git};
use crate::base::names::identifier;
use crate::config::env::Env;
use crate::config::{Headers, Spanned};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::{children, read_limited};
use std::path::{Component, Path, PathBuf};

/// The folder, beside kernels.toml, that `cargo cukiln vendor` writes to.
const VENDORED: &str = "vendored-headers";
/// How the name of a header library's root starts.
pub(crate) const ROOT: &str = "$headers.";

#[derive(Clone, Debug)]
pub(crate) enum HeaderSource {
    Archive {
        url: String,
        sha256: String,
    },
    Git {
        url: String,
        rev: String,
        folders: Vec<String>,
    },
}

/// A header library, once its table has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Pin {
    pub name: String,
    pub source: HeaderSource,
    /// The folders inside it to search. An empty one is its top.
    pub include: Vec<String>,
    /// Whether one of those may be missing.
    pub is_lenient: bool,
    /// A copy that is known to be at hand.
    pub copy: Option<PathBuf>,
}

fn folder(Spanned { text, place }: &Spanned) -> Result<String> {
    let text = text.trim().replace('\\', "/");
    let mut parts = Vec::new();
    for part in Path::new(&text).components() {
        match part {
            Component::Normal(part) if !text.contains(char::is_control) => {
                parts.push(part.to_string_lossy())
            }
            Component::CurDir => {}
            _ => {
                return Err(Error::config(
                    place,
                    format!("`{text}` is not a folder inside the headers"),
                    "write one like \"include\"",
                ));
            }
        }
    }
    Ok(parts.join("/"))
}

impl Pin {
    /// The pins of all `tables`.
    pub fn all(tables: &[Headers]) -> Result<Vec<Self>> {
        let mut pins: Vec<Self> = Vec::new();
        for table in tables {
            let pin = Self::new(table)?;
            if pins.iter().any(|other| other.variable() == pin.variable()) {
                return Err(Error::config(
                    &table.name.place,
                    format!("two [[headers]] are named `{}`", pin.name),
                    "rename one",
                ));
            }
            pins.push(pin);
        }
        Ok(pins)
    }

    fn new(table: &Headers) -> Result<Self> {
        let Spanned { text: name, place } = &table.name;
        let wrong = |place, cause: &str, help: &str| Err(Error::config(place, cause, help));
        if !(1..=64).contains(&name.len())
            || !name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            return wrong(
                place,
                "these headers need a `name` of letters, digits, `_` and `-`",
                "add name = \"cutlass\"",
            );
        }
        let mut include = table
            .include
            .iter()
            .map(folder)
            .collect::<Result<Vec<_>>>()?;
        if include.is_empty() {
            include.push(String::new());
        }
        let is_url = |url: &Spanned| {
            ["https://", "http://", "file://"]
                .iter()
                .any(|start| url.text.starts_with(start))
        };
        let source = match table {
            Headers {
                url: Some(url),
                git: None,
                rev: None,
                ..
            } if !is_url(url) => {
                return wrong(
                    &url.place,
                    "`url` must start with https://, http:// or file://",
                    "for a folder, use `include` at the top of the file",
                );
            }
            Headers {
                url: Some(url),
                sha256: Some(sha256),
                git: None,
                rev: None,
                ..
            } => {
                let digits = sha256.text.to_ascii_lowercase().replace("sha256:", "");
                if digits.parse::<Digest>().is_err() {
                    return wrong(
                        &sha256.place,
                        "`sha256` must be 64 hexadecimal digits",
                        "`sha256sum FILE` prints them",
                    );
                }
                HeaderSource::Archive {
                    url: url.text.clone(),
                    sha256: digits,
                }
            }
            Headers {
                git: Some(url),
                rev: Some(rev),
                url: None,
                sha256: None,
                ..
            } => {
                if !git::is_commit(&rev.text) {
                    return wrong(
                        &rev.place,
                        "`rev` must be a whole commit hash, because a tag or a branch can move",
                        "`git ls-remote URL NAME` prints it",
                    );
                }
                let folders = if include.contains(&String::new()) {
                    Vec::new()
                } else {
                    include.clone()
                };
                HeaderSource::Git {
                    url: url.text.clone(),
                    rev: rev.text.to_ascii_lowercase(),
                    folders,
                }
            }
            _ => {
                return wrong(
                    place,
                    &format!("the headers `{name}` are not pinned"),
                    "give them `url` and `sha256`, or `git` and `rev`",
                );
            }
        };
        Ok(Self {
            name: name.clone(),
            source,
            include,
            is_lenient: false,
            copy: None,
        })
    }

    /// The digest or the commit that it is pinned to.
    pub fn version(&self) -> &str {
        match &self.source {
            HeaderSource::Archive { sha256, .. } => sha256,
            HeaderSource::Git { rev, .. } => rev,
        }
    }

    /// The variable that can name a local copy.
    pub fn variable(&self) -> String {
        format!(
            "CUKILN_HEADERS_{}",
            identifier(&self.name)
                .trim_start_matches('_')
                .to_ascii_uppercase()
        )
    }

    /// The name of its folder in keys, which is the same however it was got.
    pub fn root(&self) -> String {
        format!("{ROOT}{}", self.name)
    }

    /// The names of the folders to search.
    pub fn include_names(&self) -> impl Iterator<Item = String> {
        self.include.iter().map(|folder| {
            format!("{}/{folder}", self.root())
                .trim_end_matches('/')
                .into()
        })
    }

    /// Its copy in the crate. Another pin or other folders have another name, so an old copy is never used.
    pub fn vendored(&self, project: &Path) -> PathBuf {
        let digest = Digest::of(format!("{} {:?}", self.version(), self.include));
        project
            .join(VENDORED)
            .join(format!("{}-{}.tar.gz", self.name, digest.short()))
    }

    /// The folder that its `include` starts at: from the variable, the crate, or its source.
    pub fn locate(&self, project: &Path, env: &Env, fetcher: &Fetcher<'_>) -> Result<PathBuf> {
        let variable = self.variable();
        let what = format!("the headers `{}`", self.name);
        let remedy = format!(
            "build once with the network, set {variable} to a folder with a copy, or put one in the crate with `cargo cukiln vendor`"
        );
        let subject = Subject {
            what: &what,
            remedy: &remedy,
        };
        if let Some(dir) = env.var(&variable) {
            return self.base(
                project.join(dir),
                &format!("point {variable} at the top of a copy, or unset it"),
            );
        }
        let vendored = self.vendored(project);
        let top = match (&self.copy, &self.source) {
            (Some(copy), _) => copy.clone(),
            _ if vendored.exists() => {
                let bytes = read_limited(&vendored, archive::MAX_SIZE)
                    .map_err(Error::io("read", &vendored))?;
                let subject = Subject {
                    remedy: "remove the crate's copy, and run `cargo cukiln vendor` again",
                    ..subject
                };
                fetcher.once(Digest::of(bytes), subject, |_, contents| {
                    archive::unpack(&vendored, contents).map_err(|why| subject.error(why))
                })?
            }
            (_, HeaderSource::Archive { url, sha256 }) => fetcher.archive(url, sha256, subject)?,
            (_, HeaderSource::Git { url, rev, folders }) => {
                let local = project
                    .join(url)
                    .canonicalize()
                    .ok()
                    .filter(|path| path.is_dir());
                fetcher.commit(
                    local.as_ref().and_then(|path| path.to_str()).unwrap_or(url),
                    rev,
                    folders,
                    subject,
                )?
            }
        };
        self.base(top, "correct `include`")
    }

    /// `top`, or the one folder in it, which is how archives of a repository come.
    fn base(&self, top: PathBuf, help: &str) -> Result<PathBuf> {
        let missing = |base: &Path| {
            self.include
                .iter()
                .find(|folder| !base.join(folder).is_dir())
        };
        let will_do = self.is_lenient && top.is_dir();
        let (Some(folder), false) = (missing(&top), will_do) else {
            return Ok(top);
        };
        match &children(&top)[..] {
            [only] if missing(only).is_none() => Ok(only.clone()),
            _ => {
                let cause = format!(
                    "the headers `{}` have no folder `{}`",
                    self.name,
                    top.join(folder).display()
                );
                Err(Error::new(ErrorKind::Fetch, cause, help))
            }
        }
    }
}
