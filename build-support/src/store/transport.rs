//! Single requests to a team's cache: `<base>/<key>` over HTTP, or the same names in a folder.

#[cfg(not(feature = "remote"))]
use super::curl::Client;
#[cfg(feature = "remote")]
use super::http::Client;
use super::team::Login;
use super::{Key, TeamSettings};
use crate::base::process::{PASSWORD_VARIABLE, TOKEN_VARIABLE};
use crate::base::publish::publish;
use crate::base::roots;
use base64::prelude::{BASE64_STANDARD, Engine};
use cukiln_stamp::files::read_limited;
use percent_encoding::percent_decode_str;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The waits before a request that met a passing fault is made again.
const RETRIES: [Duration; 3] = [
    Duration::from_millis(50),
    Duration::from_millis(200),
    Duration::from_millis(800),
];

/// The largest entry that is sent or accepted.
pub(super) const MAX_SIZE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) enum HttpRequest<'a> {
    Get,
    /// Whether the key is there.
    Head,
    Put(&'a [u8]),
}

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
type Locator = Box<dyn Fn(&str, HttpRequest<'_>) -> String + Send + Sync>;

pub(super) struct Server {
    client: Client,
    locate: Locator,
    /// The value of the `authorization` header.
    authorization: Option<String>,
    /// What must never be shown, and the variables that it came from.
    secrets: Vec<String>,
    login_help: String,
    patience: Duration,
}

/// Why one attempt failed.
pub(super) struct Failure {
    pub why: String,
    pub may_pass: bool,
}

/// A server's answer, which may have broken off after its status.
pub(super) struct Reached {
    pub status: u16,
    pub body: Result<Vec<u8>, Failure>,
}

impl HttpRequest<'_> {
    pub fn method(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Put(_) => "PUT",
        }
    }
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

    pub fn request(&self, key: Key, request: HttpRequest<'_>) -> Response {
        match self {
            Self::Http(server) => server.request(key, request),
            Self::Folder(dir) => request_file(&dir.join(key.digest.to_string()), request),
        }
    }
}

fn request_file(path: &Path, request: HttpRequest<'_>) -> Response {
    let body = match request {
        HttpRequest::Put(body) => publish(path, &[body]).map(|()| Vec::new()),
        _ if !path.is_file() => return Ok(Reply::Missing),
        HttpRequest::Head => Ok(Vec::new()),
        HttpRequest::Get => read_limited(path, MAX_SIZE as u64),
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
            Login::S3(_) => (
                None,
                Vec::new(),
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION".into(),
            ),
        };
        Ok(Self {
            client: Client::new()?,
            locate: locator(team)?,
            authorization,
            secrets,
            login_help,
            patience: team.patience,
        })
    }

    fn request(&self, key: Key, request: HttpRequest<'_>) -> Response {
        let start = Instant::now();
        let mut waits = RETRIES.into_iter();
        loop {
            let failure =
                match self.attempt(key, request, self.patience.saturating_sub(start.elapsed())) {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                };
            match waits
                .next()
                .filter(|wait| failure.may_pass && start.elapsed() + *wait < self.patience)
            {
                Some(wait) => std::thread::sleep(wait),
                None => return Err(failure.why),
            }
        }
    }

    fn attempt(
        &self,
        key: Key,
        request: HttpRequest<'_>,
        time_left: Duration,
    ) -> Result<Reply, Failure> {
        let lasting = |why| Failure {
            why,
            may_pass: false,
        };
        let (method, url) = (
            request.method(),
            (self.locate)(&key.digest.to_string(), request),
        );
        let hide = |failure: Failure| Failure {
            why: self.without_secrets(&failure.why),
            ..failure
        };
        let sent = self
            .client
            .send(&url, self.authorization.as_deref(), request, time_left);
        let Reached { status, body } = sent.map_err(hide)?;
        let refused = || {
            format!(
                "{method} was refused with status {status}; check {}",
                self.login_help
            )
        };
        match (status, request) {
            (200..300, _) => body.map(Reply::Body).map_err(hide),
            (404 | 410, HttpRequest::Get | HttpRequest::Head) | (405 | 501, HttpRequest::Head) => {
                Ok(Reply::Missing)
            }
            (403, HttpRequest::Get | HttpRequest::Head) => Ok(Reply::Forbidden(refused())),
            (401 | 403, _) => Err(lasting(refused())),
            (300..=399, _) => Err(lasting(format!(
                "{method} was redirected with status {status}, so nothing was stored; name the final URL or region"
            ))),
            _ => Err(Failure {
                why: format!("{method} was answered with status {status}"),
                may_pass: matches!(status, 408 | 429 | 500 | 502..=504),
            }),
        }
    }

    fn without_secrets(&self, why: &str) -> String {
        // A signed URL's query is as good as a password.
        let why = why.split("?X-Amz").next().unwrap_or_default().to_owned();
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        secrets.fold(why, |why, secret| why.replace(secret, "***"))
    }
}
