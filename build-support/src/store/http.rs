//! HTTP within this process.

use super::transport::{Failure, HttpRequest, MAX_SIZE, Reached};
use crate::base::process::TOKEN_VARIABLE;
use std::io::{self, Read};
use std::time::Duration;

pub(super) struct Client(ureq::Agent);

impl Client {
    pub fn new() -> Result<Self, String> {
        let tls =
            ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_idle_connections(16)
            .max_idle_connections_per_host(16);
        Ok(Self(config.build().into()))
    }

    pub fn send(
        &self,
        url: &str,
        authorization: Option<&str>,
        request: HttpRequest<'_>,
        limit: Duration,
    ) -> Result<Reached, Failure> {
        let agent = &self.0;
        let mut builder = ureq::http::Request::builder()
            .method(request.method())
            .uri(url);
        if let Some(value) = authorization {
            builder = builder.header("authorization", value);
        }
        let malformed = |_| Failure {
            why: format!("the URL or {TOKEN_VARIABLE} is malformed"),
            may_pass: false,
        };
        let response = match request {
            // Following a redirect would turn the upload into a GET, whose success means nothing.
            HttpRequest::Put(body) => {
                let upload = agent.configure_request(builder.body(body).map_err(malformed)?);
                agent.run(upload.timeout_global(Some(limit)).max_redirects(0).build())
            }
            _ => {
                let query = agent.configure_request(builder.body(()).map_err(malformed)?);
                agent.run(query.timeout_global(Some(limit)).build())
            }
        };
        let mut response = response.map_err(|error| failure(&error.into_io()))?;
        // Reading the body of a refusal too lets the connection be used again.
        let mut body = Vec::new();
        let read = response
            .body_mut()
            .as_reader()
            .take(MAX_SIZE as u64)
            .read_to_end(&mut body);
        Ok(Reached {
            status: response.status().as_u16(),
            body: read.map(|_| body).map_err(|error| failure(&error)),
        })
    }
}

fn failure(error: &io::Error) -> Failure {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    Failure {
        why: error.to_string(),
        may_pass: matches!(
            error.kind(),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
        ),
    }
}
