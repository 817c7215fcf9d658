//! Gets the archive that has a digest: from the user's mirror, or else from its URL.

use super::archive::{MAX_SIZE, sha256};
use super::{Fetcher, Subject};
use crate::base::http::{Failure, Method, Request};
use crate::base::roots::{file_name, of_file_url};
use crate::base::secrets;
use crate::base::threads::lock;
use crate::config::cargo::{network, starting_dir};
use crate::config::env::setting;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{children, open_limited};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const MIRROR: &str = "CUKILN_MIRROR";
/// How often progress is shown.
const PACE: Duration = Duration::from_secs(2);

/// Whether `error` only says that an archive could not be reached.
pub(crate) fn is_unreachable(error: &Error) -> bool {
    error.kind() == ErrorKind::Fetch && error.to_string().contains(MIRROR)
}

/// The file in `dir` that has the `digest`. A browser may have given it any name, so `name` is only tried first.
fn find_in_folder(dir: &Path, name: &str, digest: &str) -> Option<PathBuf> {
    let mut files = [dir.join(name)].into_iter().chain(children(dir));
    files.find(|file| open_limited(file, MAX_SIZE).is_ok() && sha256(file).as_deref() == Ok(digest))
}

impl Fetcher<'_> {
    /// A file that has the `digest`. If it has to be downloaded, it is put in the folder `work`.
    pub(super) fn download(
        &self,
        url: &str,
        digest: &str,
        work: &Path,
        subject: Subject<'_>,
    ) -> Result<PathBuf> {
        if cfg!(not(feature = "archives")) {
            return Err(subject.error(super::archive::NEEDS_FEATURE));
        }
        let name = file_name(url.split(['?', '#']).next().unwrap_or(url));
        if let Some(mirror) = setting(MIRROR) {
            match self.ask_mirror(mirror.trim(), name, digest, work, subject) {
                Ok(file) => return Ok(file),
                Err(error) => self.say(&format!("{MIRROR} is passed over: {}", error.cause())),
            }
        }
        let remedy = format!(
            "{}. If you have `{name}` from elsewhere, set {MIRROR} to its folder or to that folder's URL",
            subject.remedy
        );
        let file = self.get(
            url,
            work,
            Subject {
                remedy: &remedy,
                ..subject
            },
        )?;
        checked(file, url, digest, subject)
    }

    fn ask_mirror(
        &self,
        mirror: &str,
        name: &str,
        digest: &str,
        work: &Path,
        subject: Subject<'_>,
    ) -> Result<PathBuf> {
        let dir = match mirror.split_once("://") {
            Some(("file", path)) => of_file_url(path),
            None => starting_dir().join(mirror),
            Some(_) => {
                let url = format!("{}/{name}", mirror.trim_end_matches('/'));
                return checked(self.get(&url, work, subject)?, &url, digest, subject);
            }
        };
        find_in_folder(&dir, name, digest)
            .ok_or_else(|| subject.error(format!("no file in `{}` has its SHA-256", dir.display())))
    }

    fn get(&self, url: &str, work: &Path, subject: Subject<'_>) -> Result<PathBuf> {
        let failed = |why: String| subject.error(format!("`{url}`: {why}"));
        if let Some(path) = url.strip_prefix("file://") {
            let file = of_file_url(path);
            open_limited(&file, MAX_SIZE).map_err(|error| failed(error.to_string()))?;
            return Ok(file);
        }
        subject.check_online()?;
        self.say(&format!("downloading {} from {url}", subject.what));
        let shown = Mutex::new(Instant::now());
        let progress = |bytes: u64| {
            if lock(&shown).elapsed() > PACE {
                *lock(&shown) = Instant::now();
                self.say(&format!(
                    "downloading {}: {:.1} MB",
                    subject.what,
                    bytes as f64 / 1e6
                ));
            }
        };
        let request = Request {
            url,
            method: Method::Get,
            authorization: None,
            max_size: MAX_SIZE,
        };
        let network = network();
        let attempt = || match network.send(&request, work, &progress)? {
            answer if answer.status == 200 => Ok(answer.body),
            answer => Err(Failure::of_status(
                answer.status,
                format!("the server answered with status {}", answer.status),
            )),
        };
        network
            .retrying(attempt)
            .map_err(|failure| failed(failure.why))
    }
}

fn checked(file: PathBuf, url: &str, digest: &str, subject: Subject<'_>) -> Result<PathBuf> {
    let found = sha256(&file).map_err(|why| subject.error(why))?;
    if found == digest {
        return Ok(file);
    }
    let cause = format!(
        "cannot get {}: `{url}` has the SHA-256 {found}, but {digest} is pinned",
        subject.what
    );
    let help = "check the URL. If the file was meant to change, pin its new digest";
    Err(Error::new(ErrorKind::Fetch, secrets::hidden(&cause), help))
}
