//! Pinned header libraries: what a `[[headers]]` table says, and the three ways to get one.

use super::{Fetcher, Layout, Subject, archive, git, tree};
use crate::base::names::identifier;
use crate::config::env::Env;
use crate::config::{Headers, Spanned};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::read_limited;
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
        /// A submodule is fetched if one of these lies in it.
        folders: Vec<String>,
        /// Whether those that lie in one of the folders are too.
        is_recursive: bool,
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
                        "`git ls-remote URL NAME` prints one that will do",
                    );
                }
                HeaderSource::Git {
                    url: url.text.clone(),
                    rev: rev.text.to_ascii_lowercase(),
                    folders: include.clone(),
                    is_recursive: false,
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
        if let Some(dir) = env.var(&variable) {
            let help = format!("point {variable} at the top of a copy, or unset it");
            return self.base(project.join(dir), &help);
        }
        let vendored = self.vendored(project);
        let top = match &self.copy {
            Some(copy) => copy.clone(),
            None if vendored.exists() => self.unpack(&vendored, fetcher)?,
            None => self.fetch(project, fetcher)?,
        };
        self.base(top, "correct `include`")
    }

    fn what(&self) -> String {
        format!("the headers `{}`", self.name)
    }

    fn unpack(&self, vendored: &Path, fetcher: &Fetcher<'_>) -> Result<PathBuf> {
        let bytes =
            read_limited(vendored, archive::MAX_SIZE).map_err(Error::io("read", vendored))?;
        let subject = Subject {
            what: &self.what(),
            remedy: "remove the crate's copy, and run `cargo cukiln vendor` again",
        };
        fetcher.once(Digest::of(bytes), subject, |_, tree| {
            archive::unpack(vendored, tree).map_err(|why| subject.error(why))
        })
    }

    /// The top of the tree from its source.
    pub fn fetch(&self, project: &Path, fetcher: &Fetcher<'_>) -> Result<PathBuf> {
        let remedy = format!(
            "build once with the network, set {} to a folder with a copy, or put one in the crate with `cargo cukiln vendor`",
            self.variable()
        );
        let subject = Subject {
            what: &self.what(),
            remedy: &remedy,
        };
        match &self.source {
            HeaderSource::Archive { url, sha256 } if self.include == [""] => {
                fetcher.archive(url, sha256, Layout::HeadersAtTop, subject)
            }
            HeaderSource::Archive { url, sha256 } => {
                fetcher.archive(url, sha256, Layout::HeadersInFolders, subject)
            }
            HeaderSource::Git {
                url,
                rev,
                folders,
                is_recursive,
            } => {
                let local = project.join(url).canonicalize().ok();
                let local = local.as_ref().filter(|path| path.is_dir());
                let commit = git::Commit {
                    url: local.and_then(|path| path.to_str()).unwrap_or(url),
                    rev,
                    folders,
                    is_recursive: *is_recursive,
                };
                fetcher.commit(&commit, subject)
            }
        }
    }

    /// Warnings for what the tree at `base` lacks in the folders that are searched. The compiler would quietly take a header
    /// of the same name from elsewhere.
    pub fn gaps(&self, base: &Path) -> Vec<String> {
        if self.is_lenient {
            return Vec::new();
        }
        let is_searched = |path: &str| {
            self.include
                .iter()
                .any(|folder| tree::is_within(path, folder))
        };
        let submodules = tree::empty_submodules(base).into_iter().map(|path| {
            (
                path,
                "a submodule, which a pin by `git` fetches if `include` names it",
            )
        });
        let links = self
            .include
            .iter()
            .flat_map(|folder| tree::left_out_links(base, folder))
            .map(|path| (path, "a link that leads out of them"));
        let gaps = submodules
            .chain(links)
            .filter(|(path, _)| is_searched(path));
        gaps.map(|(path, why)| format!("{} lack `{path}`: it is {why}", self.what()))
            .collect()
    }

    /// `top`, or the one folder in it, which is how archives of a repository come.
    pub fn base(&self, top: PathBuf, help: &str) -> Result<PathBuf> {
        let missing = |base: &Path| {
            self.include
                .iter()
                .find(|folder| !base.join(folder).is_dir())
        };
        if self.is_lenient && top.is_dir() {
            return Ok(top);
        }
        let candidates = [Some(top.clone()), tree::only_folder(&top)];
        for base in candidates.into_iter().flatten() {
            for submodule in tree::empty_submodules(&base) {
                if self
                    .include
                    .iter()
                    .any(|folder| tree::is_within(folder, &submodule))
                {
                    let cause = format!("{} lack their submodule `{submodule}`", self.what());
                    let help = "pin them by `git` and `rev`, or give the submodule a [[headers]] table of its own";
                    return Err(Error::new(ErrorKind::Fetch, cause, help));
                }
            }
            if missing(&base).is_none() {
                return Ok(base);
            }
        }
        let folder = top.join(missing(&top).map_or("", String::as_str));
        let cause = format!("{} have no folder `{}`", self.what(), folder.display());
        Err(Error::new(ErrorKind::Fetch, cause, help))
    }
}
