//! Gets the files of one commit with the `git` program.
//!
//! Nothing is checked out. The files are read from git's objects, so no setting, attribute or filter can change their bytes.
//! Only commands are used that every git since 2.0 has.

use super::tree::{MAX_LINK, Tree, is_within};
use super::{Fetcher, Subject};
use crate::Result;
use crate::base::http::{Failure, Network, Outlook};
use crate::base::process;
use crate::base::publish::unique_name;
use crate::base::threads::lock;
use crate::config::cargo::network;
use cukiln_stamp::Digest;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

/// The modes of a tree's entries that are no plain files.
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
/// How many submodules may lie inside each other.
const MAX_DEPTH: usize = 8;
/// What git says when a connection breaks.
const BROKEN: [&str; 9] = [
    "early EOF",
    "RPC failed",
    "hung up",
    "unexpected disconnect",
    "reset by peer",
    "Empty reply",
    "Failed to connect",
    "error: 50",
    "error: 429",
];

pub(super) fn is_commit(rev: &str) -> bool {
    matches!(rev.len(), 40 | 64) && rev.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What is wanted of a repository.
pub(super) struct Commit<'a> {
    pub url: &'a str,
    pub rev: &'a str,
    /// These choose the submodules, as in [`HeaderSource::Git`](super::headers::HeaderSource::Git).
    pub folders: &'a [String],
    pub is_recursive: bool,
}

/// A bare repository of our own.
struct Repository<'a> {
    dir: PathBuf,
    network: &'a Network,
}

/// One line of `git ls-tree`.
struct Entry<'a> {
    mode: &'a str,
    object: &'a str,
    path: &'a str,
}

impl Fetcher<'_> {
    pub(super) fn commit(&self, commit: &Commit<'_>, subject: Subject<'_>) -> Result<PathBuf> {
        let Commit {
            url,
            rev,
            folders,
            is_recursive,
        } = *commit;
        // A tag or a short name means something only in its own repository.
        let source = if is_commit(rev) { "" } else { url };
        let key = Digest::of(format!("tree {source} {rev} {folders:?} {is_recursive}"));
        self.once(key, subject, |work, tree| {
            if !url.starts_with("file://") && !Path::new(url).is_dir() {
                subject.check_online()?;
            }
            self.say(&format!("fetching {} from {url}", subject.what));
            add_commit(commit, &[], work, tree).map_err(|failure| subject.error(failure.why))
        })
    }
}

/// Adds the files of `commit` to `tree`. If it is a submodule, `within` has the paths that lead to it.
fn add_commit(
    commit: &Commit<'_>,
    within: &[&str],
    work: &Path,
    tree: &mut Tree,
) -> Result<(), Failure> {
    if within.len() > MAX_DEPTH {
        return Err(Failure::lasting(format!(
            "its submodules are more than {MAX_DEPTH} deep"
        )));
    }
    let repository = Repository {
        dir: work.join(unique_name()),
        network: &network(),
    };
    let found = repository.fetch(commit.url, commit.rev)?;
    repository.git(&["ls-tree", "-r", "-z", &found], "")?;
    let listing = fs::read(repository.dir.join(process::STDOUT)).map_err(Failure::lasting)?;
    let listing = String::from_utf8_lossy(&listing);
    let entries = listing.split('\0').filter_map(Entry::parse);
    let (submodules, files): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.mode == SUBMODULE);
    let top = PathBuf::from_iter(within);
    repository.add_files(&files, &top, tree)?;
    for Entry { object, path, .. } in submodules {
        let whole_path = top.join(path).to_string_lossy().into_owned();
        let is_wanted = |folder: &String| {
            is_within(folder, &whole_path) || commit.is_recursive && is_within(&whole_path, folder)
        };
        if commit.folders.iter().any(is_wanted) {
            let url = &absolute_url(commit.url, &repository.submodule_url(&found, path)?);
            let submodule = Commit {
                url,
                rev: object,
                ..*commit
            };
            add_commit(&submodule, &[within, &[path]].concat(), work, tree).map_err(|failure| {
                Failure::lasting(format!("its submodule `{path}`: {}", failure.why))
            })?;
        }
    }
    Ok(())
}

/// The URL of a submodule, which may start at that of its `parent`.
fn absolute_url(parent: &str, url: &str) -> String {
    let parent = parent.trim_end_matches('/');
    if let Some(rest) = url.strip_prefix("../") {
        // As in `host:name`, a colon may stand for the last slash.
        let start = &parent[..parent.rfind(['/', ':']).map_or(0, |at| at + 1)];
        return if rest.starts_with("../") {
            absolute_url(start, rest)
        } else {
            format!("{start}{rest}")
        };
    }
    url.strip_prefix("./")
        .map_or_else(|| url.into(), |rest| format!("{parent}/{rest}"))
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (about, path) = line.split_once('\t')?;
        let [mode, _kind, object] = Vec::from_iter(about.split(' '))[..] else {
            return None;
        };
        Some(Self { mode, object, path })
    }
}

impl Repository<'_> {
    fn command(&self) -> Command {
        let mut command = Command::new("git");
        // No hook may run. With a pack kept whole, git reports its progress as bytes arrive.
        for setting in [
            "core.hooksPath=",
            "protocol.ext.allow=never",
            "fetch.unpackLimit=1",
            "gc.auto=0",
        ] {
            command.args(["-c", setting]);
        }
        // These are set inside a git hook, and would turn git to that repository.
        for name in [
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_OBJECT_DIRECTORY",
            "GIT_COMMON_DIR",
        ] {
            command.env_remove(name);
        }
        if let Some(proxy) = &self.network.proxy {
            command.envs(["http_proxy", "https_proxy"].map(|name| (name, proxy)));
        }
        command.envs(
            self.network
                .cainfo
                .iter()
                .map(|file| ("GIT_SSL_CAINFO", file)),
        );
        command
            .current_dir(&self.dir)
            .env("GIT_DIR", ".")
            .env("GIT_TERMINAL_PROMPT", "0");
        command
    }

    /// Runs git, and returns the start of what it printed. A fetch is stopped if it reports no progress for too long.
    fn git(&self, arguments: &[&str], input: &str) -> Result<String, Failure> {
        let last_news = Mutex::new((0, Instant::now()));
        let is_alive = || {
            let said = self
                .dir
                .join(process::STDERR)
                .metadata()
                .map_or(0, |metadata| metadata.len());
            let mut last = lock(&last_news);
            if last.0 != said {
                *last = (said, Instant::now());
            }
            arguments[0] != "fetch" || last.1.elapsed() < self.network.timeout
        };
        let finished = process::run_while(
            self.command().args(arguments),
            &self.dir,
            input.as_bytes(),
            &is_alive,
        )
        .map_err(|error| Failure::lasting(format!("cannot run `git`: {error}; install git")))?;
        if finished.status.success() {
            return Ok(finished.stdout.trim().into());
        }
        if !is_alive() {
            let why = format!(
                "the server has sent nothing for {} s",
                self.network.timeout.as_secs()
            );
            return Err(Failure {
                why,
                outlook: Outlook::Stalled,
            });
        }
        // Progress overwrites its own line.
        let said = finished
            .stderr
            .lines()
            .filter_map(|line| line.trim().rsplit('\r').next());
        let why = format!(
            "`git {}` failed: {}",
            arguments[0],
            Vec::from_iter(said).join("\n")
        );
        let is_broken = BROKEN.iter().any(|sign| why.contains(sign));
        let outlook = if is_broken {
            Outlook::Passing
        } else {
            Outlook::Lasting
        };
        Err(Failure { why, outlook })
    }

    /// Makes the repository, fetches `rev` into it, and returns its commit.
    fn fetch(&self, url: &str, rev: &str) -> Result<String, Failure> {
        fs::create_dir(&self.dir).map_err(Failure::lasting)?;
        let mut init = vec!["init", "--quiet", "--bare", "--template="];
        init.extend((is_commit(rev) && rev.len() == 64).then_some("--object-format=sha256"));
        self.git(&init, "")?;
        let fetch = |arguments: &[&str]| {
            let arguments = [&["fetch", "--progress"], arguments].concat();
            self.network.retrying(|| {
                // A git that was stopped leaves this behind.
                let _ = fs::remove_file(self.dir.join("shallow.lock"));
                self.git(&arguments, "")
            })
        };
        let name = match fetch(&["--depth=1", "--", url, rev]) {
            Ok(_) if !is_commit(rev) => "FETCH_HEAD",
            Ok(_) => rev,
            Err(failure) if failure.outlook == Outlook::Stalled || rev.starts_with('-') => {
                return Err(failure);
            }
            // Not every server hands out a commit by its name.
            Err(_) => fetch(&["--tags", "--", url, "+refs/heads/*:refs/heads/*"]).map(|_| rev)?,
        };
        // The hash of an annotated tag pins its commit just as well.
        self.git(
            &["rev-parse", "--verify", &format!("{name}^{{commit}}")],
            "",
        )
        .map_err(|_| Failure::lasting(format!("`{url}` has no commit {rev}")))
    }

    fn add_files(&self, files: &[Entry<'_>], top: &Path, tree: &mut Tree) -> Result<(), Failure> {
        let objects = String::from_iter(files.iter().flat_map(|file| [file.object, "\n"]));
        self.git(&["cat-file", "--batch"], &objects)?;
        let mut add_all = || {
            // For each object there is a line that ends with its size, then its bytes and a line break.
            let mut batch = BufReader::new(File::open(self.dir.join(process::STDOUT))?);
            for Entry { mode, path, .. } in files {
                let mut line = String::new();
                batch.read_line(&mut line)?;
                let size = line
                    .split_whitespace()
                    .nth(2)
                    .and_then(|size| size.parse().ok());
                let size = size
                    .ok_or_else(|| io::Error::other(format!("git has no contents for `{path}`")))?;
                let contents = batch.by_ref().take(size);
                if *mode == LINK && size <= MAX_LINK {
                    tree.add_link(&top.join(path), io::read_to_string(contents)?.into())?;
                } else {
                    tree.add_file(&top.join(path), size, contents)?;
                }
                batch.read_exact(&mut [0])?;
            }
            io::Result::Ok(())
        };
        add_all().map_err(Failure::lasting)
    }

    fn submodule_url(&self, commit: &str, path: &str) -> Result<String, Failure> {
        let declared = self.git(
            &[
                "config",
                "--null",
                "--list",
                "--blob",
                &format!("{commit}:.gitmodules"),
            ],
            "",
        );
        let declared = declared.unwrap_or_default();
        let settings = || {
            declared
                .split('\0')
                .filter_map(|setting| setting.split_once('\n'))
        };
        let url = || {
            let mut with_path = settings().filter(|(_, value)| *value == path);
            let submodule = with_path.find_map(|(key, _)| key.strip_suffix(".path"))?;
            settings().find(|(key, _)| key.strip_suffix(".url") == Some(submodule))
        };
        let missing =
            || Failure::lasting(format!(".gitmodules has no URL for the submodule `{path}`"));
        Ok(url().ok_or_else(missing)?.1.into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_submodules_url_may_be_relative() {
        let cases = [
            ("https://host/a/b.git", "../c.git", "https://host/a/c.git"),
            ("https://host/a/b/", "../../d/c", "https://host/d/c"),
            ("git@host:b.git", "../c.git", "git@host:c.git"),
            ("/repos/b", "./c", "/repos/b/c"),
            ("/repos/b", "https://host/c", "https://host/c"),
        ];
        for (parent, url, whole) in cases {
            assert_eq!(super::absolute_url(parent, url), whole);
        }
    }
}
