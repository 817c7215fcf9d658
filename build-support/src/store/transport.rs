//! Single requests to a team's cache: `<base>/<key>` over HTTP, or the same names in a folder.

use super::{Key, TeamSettings};
use crate::base::process::TOKEN_VARIABLE;
use crate::base::publish::publish;
use cukiln_stamp::files::read_limited;
use percent_encoding::percent_decode_str;
use std::io::Read;
use std::path::{Path, PathBuf};
use ureq::http::Method;

/// The largest entry that is sent or accepted.
pub(super) const MAX_SIZE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Get,
    /// Whether the key is there.
    Head,
    Put(&'a [u8]),
}

/// The body of the answer, `None` for a key that is not there, or why the request failed.
pub(super) type Answer = Result<Option<Vec<u8>>, String>;

pub(super) enum Transport {
    Http(Server),
    Folder(PathBuf),
}

pub(super) struct Server {
    agent: ureq::Agent,
    base: String,
    token: Option<String>,
}

impl Transport {
    pub fn new(team: &TeamSettings) -> Result<Self, String> {
        let Some(path) = team.url.strip_prefix("file://") else {
            return Server::new(team).map(Self::Http);
        };
        // `file:///C:/cache` has a slash before its drive.
        let path = path
            .strip_prefix('/')
            .filter(|_| cfg!(windows))
            .unwrap_or(path);
        let dir = PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy());
        if !team.writable && !dir.is_dir() {
            return Err(format!("`{}` is not a folder", dir.display()));
        }
        Ok(Self::Folder(dir))
    }

    pub fn request(&self, key: Key, request: Request<'_>) -> Answer {
        match self {
            Self::Http(server) => server.request(key, request),
            Self::Folder(dir) => request_file(&dir.join(key.digest.to_string()), request),
        }
    }
}

fn request_file(path: &Path, request: Request<'_>) -> Answer {
    let body = match request {
        Request::Put(body) => publish(path, &[body]).map(|()| Vec::new()),
        _ if !path.is_file() => return Ok(None),
        Request::Head => Ok(Vec::new()),
        Request::Get => read_limited(path, MAX_SIZE as u64),
    };
    body.map(Some).map_err(|error| error.to_string())
}

impl Server {
    fn new(team: &TeamSettings) -> Result<Self, String> {
        let url = &team.url;
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        let rest = rest.ok_or("CUKILN_REMOTE must start with https://, http:// or file://")?;
        let authority = rest.split('/').next().unwrap_or_default();
        if authority.contains('@') || rest.contains(['?', '#']) {
            return Err(format!(
                "CUKILN_REMOTE can't hold credentials or a query; put a token in {TOKEN_VARIABLE}"
            ));
        }
        let tls =
            ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_idle_connections(16)
            .max_idle_connections_per_host(16)
            .timeout_global(Some(team.patience));
        Ok(Self {
            agent: config.build().into(),
            base: url.trim_end_matches('/').into(),
            token: team.token.clone(),
        })
    }

    fn request(&self, key: Key, request: Request<'_>) -> Answer {
        let method = match request {
            Request::Get => Method::GET,
            Request::Head => Method::HEAD,
            Request::Put(_) => Method::PUT,
        };
        let url = format!("{}/{}", self.base, key.digest);
        let mut builder = ureq::http::Request::builder().method(&method).uri(url);
        if let Some(token) = &self.token {
            builder = builder.header("authorization", format!("Bearer {token}"));
        }
        let malformed = |_| format!("the URL or {TOKEN_VARIABLE} is malformed");
        let response = match request {
            Request::Put(body) => self.agent.run(builder.body(body).map_err(malformed)?),
            _ => self.agent.run(builder.body(()).map_err(malformed)?),
        };
        let mut response = response.map_err(|error| self.without_token(&error))?;
        // Reading the body of a refusal too lets the connection be used again.
        let mut body = Vec::new();
        let read = response
            .body_mut()
            .as_reader()
            .take(MAX_SIZE as u64)
            .read_to_end(&mut body);
        match (response.status().as_u16(), request) {
            (200..300, _) => read
                .map(|_| Some(body))
                .map_err(|error| self.without_token(&error)),
            (404 | 410, Request::Get | Request::Head) | (405 | 501, Request::Head) => Ok(None),
            (status @ (401 | 403), _) => Err(format!(
                "{method} was refused with status {status}; check {TOKEN_VARIABLE}"
            )),
            (status, _) => Err(format!("{method} was answered with status {status}")),
        }
    }

    fn without_token(&self, error: &dyn std::error::Error) -> String {
        match &self.token {
            Some(token) => error.to_string().replace(token, "***"),
            None => error.to_string(),
        }
    }
}
