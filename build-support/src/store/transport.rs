//! Single requests to a team's cache: `<base>/<key>` over HTTP, or the same names in a folder.

use super::reason::Reason;
use super::team::Login;
use super::{Key, TeamSettings};
use crate::base::http::{Failure, Method, Network, Outlook, Request};
use crate::base::process::{PASSWORD_VARIABLE, TOKEN_VARIABLE};
use crate::base::publish::publish;
use crate::base::roots;
use crate::base::scratch::Scratch;
use base64::prelude::{BASE64_STANDARD, Engine};
use cukiln_stamp::files::read_limited;
use percent_encoding::percent_decode_str;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A transfer that is slower than this many bytes a second has stalled.
const LOW_SPEED: u64 = 4096;

const NO_KEYS: &str =
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, without which requests are unsigned";

/// The largest entry that is sent or accepted.
pub(super) const MAX_SIZE: usize = 1 << 30;

pub(super) enum Reply {
    Body(Vec<u8>),
    Missing,
    /// What S3 says of a key that it lacks, to one who may not list the bucket. It may also be what it says. The text
    /// tells what to check.
    Forbidden(String),
}

/// A reply, or why the request failed.
pub(super) type Response = Result<Reply, String>;

pub(super) enum Transport {
    Http(Box<Server>),
    Folder(PathBuf),
}

/// Gives the URL for a request about the entry with a name.
type Locator = Box<dyn Fn(&str, Method<'_>) -> String + Send + Sync>;

pub(super) struct Server {
    network: Network,
    scratch: Scratch,
    locate: Locator,
    /// The value of the `authorization` header.
    authorization: Option<String>,
    /// What must never be shown, and the variables that it came from.
    secrets: Vec<String>,
    login_help: String,
}

impl Transport {
    pub fn new(team: &TeamSettings) -> Result<Self, String> {
        let Some(path) = team.url.strip_prefix("file://") else {
            return Server::new(team).map(Box::new).map(Self::Http);
        };
        let dir = roots::of_file_url(path);
        if !team.writable && !dir.is_dir() {
            return Err(format!("`{}` is not a folder", dir.display()));
        }
        Ok(Self::Folder(dir))
    }

    pub fn request(&self, key: Key, request: Method<'_>) -> Response {
        match self {
            Self::Http(server) => server.request(key, request),
            Self::Folder(dir) => request_file(&dir.join(key.digest.to_string()), request),
        }
    }
}

fn request_file(path: &Path, request: Method<'_>) -> Response {
    let body = match request {
        Method::Put(body) => publish(path, &[body]).map(|()| Vec::new()),
        _ if !path.is_file() => return Ok(Reply::Missing),
        Method::Head => Ok(Vec::new()),
        Method::Get => read_limited(path, MAX_SIZE as u64),
    };
    body.map(Reply::Body).map_err(|error| error.to_string())
}

fn locator(team: &TeamSettings) -> Result<Locator, String> {
    let url = team.url.trim_end_matches('/').to_owned();
    match (&team.login, url.split_once("://")) {
        _ if url.contains(['?', '#']) => Err(format!(
            "CUKILN_REMOTE can't hold a query; put a token in {TOKEN_VARIABLE}"
        )),
        #[cfg(feature = "s3")]
        (Login::S3(settings), Some((_, place))) => {
            let signer = super::s3::Signer::new(place, settings)?;
            Ok(Box::new(move |name, request| signer.url(name, request)))
        }
        (Login::S3(_), _) => {
            Err("an s3:// URL needs `features = [\"s3\"]` on the cukiln-build dependency".into())
        }
        (_, Some(("http" | "https", _))) => Ok(Box::new(move |name, _| format!("{url}/{name}"))),
        _ => Err("CUKILN_REMOTE must start with https://, http://, s3:// or file://".into()),
    }
}

impl Server {
    fn new(team: &TeamSettings) -> Result<Self, String> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let basic = |user: &str, password: String| {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            (
                Some(format!("Basic {encoded}")),
                vec![encoded, password],
                "the user and the password".to_owned(),
            )
        };
        let (authorization, secrets, login_help) = match &team.login {
            Login::None => (
                None,
                Vec::new(),
                format!("{TOKEN_VARIABLE}, or CUKILN_REMOTE_USER and {PASSWORD_VARIABLE}"),
            ),
            Login::Token(token) => (
                Some(format!("Bearer {token}")),
                vec![token.clone()],
                TOKEN_VARIABLE.into(),
            ),
            Login::Basic { user, password } => basic(user, password.clone()),
            Login::InUrl { user, password } => basic(&decoded(user), decoded(password)),
            Login::S3(settings) if settings.keys.is_none() => (None, Vec::new(), NO_KEYS.into()),
            Login::S3(settings) => (
                None,
                Vec::from_iter(settings.session_token.clone()),
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION".into(),
            ),
        };
        Ok(Self {
            network: Network {
                timeout: team.patience,
                low_speed: LOW_SPEED,
                ..team.network.clone()
            },
            scratch: Scratch::new([std::env::temp_dir()])
                .map_err(|error| error.cause().to_owned())?,
            locate: locator(team)?,
            authorization,
            secrets,
            login_help,
        })
    }

    fn request(&self, key: Key, method: Method<'_>) -> Response {
        let attempt = || {
            self.attempt(key, method)
                .map_err(|failure| match failure.outlook {
                    // Compiling is a better use of the time than a second wait.
                    Outlook::Stalled => Failure::lasting(format!(
                        "{}; CUKILN_REMOTE_TIMEOUT allows more",
                        failure.why
                    )),
                    _ => failure,
                })
        };
        let reply = self.network.retrying(attempt);
        reply.map_err(|failure| self.without_secrets(failure.why))
    }

    fn attempt(&self, key: Key, method: Method<'_>) -> Result<Reply, Failure> {
        let request = Request {
            url: &(self.locate)(&key.digest.to_string(), method),
            method,
            authorization: self.authorization.as_deref(),
            max_size: MAX_SIZE as u64,
        };
        let mut network = self.network.clone();
        if let Method::Put(body) = method {
            // What the system has buffered, up to a few MiB, leaves unseen by curl. On a slow link that looks like a stall.
            network.timeout += Duration::from_secs((body.len() as u64 >> 17).min(30));
        }
        let dir = self.scratch.dir("request");
        let dir = dir.map_err(|error| Failure::lasting(error.cause()))?;
        let answer = network.send(&request, &dir, &|_| ())?;
        let body = read_limited(&answer.body, request.max_size).map_err(Failure::lasting)?;
        let status = answer.status;
        if (200..300).contains(&status) {
            return Ok(Reply::Body(body));
        }
        let reason = Reason::of(&answer.headers, &body);
        let why = |what: &str| format!("{} was {what} with status {status}{reason}", method.name());
        let refused = format!("{}; check {}", why("refused"), self.login_help);
        let is_look_up = !matches!(method, Method::Put(_)) && reason.may_be_a_miss();
        match status {
            404 | 410 if is_look_up => Ok(Reply::Missing),
            405 | 501 if matches!(method, Method::Head) => Ok(Reply::Missing),
            403 if is_look_up => Ok(Reply::Forbidden(self.without_secrets(refused))),
            401 | 403 => Err(Failure::lasting(refused)),
            300..=399 => Err(Failure::lasting(
                why("redirected") + "; name the final URL or region",
            )),
            _ => Err(Failure::of_status(status, why("answered"))),
        }
    }

    fn without_secrets(&self, why: String) -> String {
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        secrets.fold(why, |why, secret| why.replace(secret, "***"))
    }
}
