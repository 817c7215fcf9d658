//! Gets the files of one commit with the `git` program.

use super::{Fetcher, Subject};
use crate::Result;
use crate::base::process;
use cukiln_stamp::Digest;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) fn is_commit(rev: &str) -> bool {
    matches!(rev.len(), 40 | 64) && rev.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Runs git in `dir`, and returns what it printed.
fn git(dir: &Path, work: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    // The files must be the commit's own bytes, whatever the user's settings, and no hook may run.
    for setting in [
        "core.autocrlf=false",
        "core.hooksPath=",
        "protocol.ext.allow=never",
    ] {
        command.args(["-c", setting]);
    }
    // These are set inside a git hook, and would turn git to that repository.
    for name in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
    ] {
        command.env_remove(name);
    }
    command
        .args(arguments)
        .current_dir(dir)
        .env("GIT_TERMINAL_PROMPT", "0");
    let finished =
        process::run(&mut command, work).map_err(|error| format!("cannot run `git`: {error}"))?;
    if !finished.status.success() {
        return Err(format!(
            "`git {}` failed: {}",
            arguments[0],
            finished.stderr.trim()
        ));
    }
    Ok(finished.stdout.trim().into())
}

impl Fetcher<'_> {
    /// The `folders` of the repository at `url` as they are at `rev`, and the files at its top. No folders means all.
    pub fn commit(
        &self,
        url: &str,
        rev: &str,
        folders: &[String],
        subject: Subject<'_>,
    ) -> Result<PathBuf> {
        // A tag or a short name means something only in its own repository.
        let source = if is_commit(rev) { "" } else { url };
        self.once(
            Digest::of(format!("commit {source} {rev} {folders:?}")),
            subject,
            |work, contents| {
                if !url.starts_with("file://") && !Path::new(url).is_dir() {
                    subject.check_online()?;
                }
                (self.show)(&format!("fetching {} from {url}", subject.what));
                check_out(url, rev, folders, contents, work).map_err(|why| subject.error(why))
            },
        )
    }
}

fn check_out(
    url: &str,
    rev: &str,
    folders: &[String],
    dir: &Path,
    work: &Path,
) -> Result<(), String> {
    let git = |arguments: &[&str]| git(dir, work, arguments);
    git(&["init", "--quiet", "--template="])?;
    git(&["remote", "add", "--", "origin", url])?;
    if !folders.is_empty() {
        let command = ["sparse-checkout", "set", "--cone", "--"];
        git(&command
            .into_iter()
            .chain(folders.iter().map(String::as_str))
            .collect::<Vec<_>>())?;
    }
    let fetch = [
        "fetch",
        "--quiet",
        "--no-recurse-submodules",
        "--filter=blob:none",
    ];
    let mut commit = "FETCH_HEAD";
    if git(&[&fetch[..], &["--depth=1", "--", "origin", rev]].concat()).is_err() {
        // Not every server hands out a commit by its name.
        git(&[&fetch[..], &["--tags", "origin"]].concat())?;
        commit = rev;
    }
    let found = git(&[
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{commit}^{{commit}}"),
    ])
    .map_err(|_| format!("`{url}` has no commit {rev}"))?;
    if is_commit(rev) && !found.eq_ignore_ascii_case(rev) {
        return Err(format!(
            "{rev} is not a commit of `{url}`, but leads to {found}"
        ));
    }
    git(&["checkout", "--quiet", "--detach", &found])?;
    std::fs::remove_dir_all(dir.join(".git")).map_err(|error| error.to_string())
}
