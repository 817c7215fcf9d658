//! The one HTTP client, for downloads and for the team cache.
//!
//! It is the `curl` program. So proxies, certificates and redirects mean just what they mean to curl and to Cargo, and no
//! build waits for a TLS library to compile.
#![cfg_attr(not(feature = "remote"), allow(dead_code))]

use super::process::{self, Finished};
use super::secrets;
use cukiln_stamp::files::read_text_limited;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// curl's exit codes for a connection that is refused, cut short or empty, and for faults of HTTP/2.
const BROKEN: [i32; 8] = [7, 16, 18, 35, 52, 55, 56, 92];
const TIMED_OUT: i32 = 28;
/// Its codes for a certificate that it doesn't trust, and for a file of roots that it can't read.
const UNTRUSTED: [i32; 2] = [60, 77];

/// Cargo's `http.*` settings and `net.retry`. It can't be printed, since a proxy's name may hold a password.
#[derive(Clone)]
pub(crate) struct Network {
    /// Without it curl reads the usual variables. An empty one turns them off.
    pub proxy: Option<String>,
    /// Files of trusted roots, for servers and for the proxy.
    pub cainfo: Option<PathBuf>,
    pub proxy_cainfo: Option<PathBuf>,
    pub checks_revocation: bool,
    pub user_agent: Option<String>,
    /// A transfer has stalled if it moves fewer bytes a second than `low_speed` for this long.
    pub timeout: Duration,
    pub low_speed: u64,
    pub retries: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Method<'a> {
    Get,
    Head,
    Put(&'a [u8]),
}

/// Whether a failure may pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlook {
    Lasting,
    Passing,
    /// It may pass too, but finding out takes the whole timeout.
    Stalled,
}

/// Why one attempt failed.
pub(crate) struct Failure {
    pub why: String,
    pub outlook: Outlook,
}

/// One request.
pub(crate) struct Request<'a> {
    pub url: &'a str,
    pub method: Method<'a>,
    /// The value of the `authorization` header. It follows a redirect only within its server.
    pub authorization: Option<&'a str>,
    pub max_size: u64,
}

/// A server's whole answer.
pub(crate) struct Answer {
    pub status: u16,
    pub headers: String,
    /// The file with its body.
    pub body: PathBuf,
}

impl Method<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Put(_) => "PUT",
        }
    }
}

impl Failure {
    pub fn lasting(why: impl ToString) -> Self {
        Self {
            why: why.to_string(),
            outlook: Outlook::Lasting,
        }
    }

    /// For an answer with a `status` that is no success.
    pub fn of_status(status: u16, why: String) -> Self {
        let outlook = match status {
            408 | 429 | 500 | 502..=504 => Outlook::Passing,
            _ => Outlook::Lasting,
        };
        Self { why, outlook }
    }
}

/// A line of curl's file of options.
fn option(name: &str, value: impl ToString) -> String {
    let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\r", "\\r")];
    let escape = |text: String, (raw, escaped)| text.replace(raw, escaped);
    let value = escapes.into_iter().fold(value.to_string(), escape);
    format!("{name} = \"{value}\"\n")
}

impl Network {
    /// Repeats `attempt` while its failure may pass. A second stall ends it, which by default takes a minute.
    pub fn retrying<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (mut retries, mut has_stalled) = (0, false);
        loop {
            let failure = match attempt() {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let is_hopeless = match failure.outlook {
                Outlook::Lasting => true,
                Outlook::Passing => false,
                Outlook::Stalled => std::mem::replace(&mut has_stalled, true),
            };
            if is_hopeless || retries >= self.retries {
                return Err(failure);
            }
            std::thread::sleep(Duration::from_millis(100) * 3u32.pow(retries.min(4)));
            retries += 1;
        }
    }

    fn options(&self) -> String {
        // curl counts a stall in whole seconds.
        let stall = self.timeout.as_secs_f64().ceil().max(1.0);
        let mut options = option("connect-timeout", stall)
            + &option("speed-time", stall)
            + &option("speed-limit", self.low_speed.max(1));
        options.extend(self.proxy.iter().map(|proxy| option("proxy", proxy)));
        options.extend(
            self.user_agent
                .iter()
                .map(|name| option("user-agent", name)),
        );
        // To curl, this variable counts only if none of its own is set.
        let usual = std::env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty());
        let cainfo = self.cainfo.clone().or(usual.map(PathBuf::from));
        for (name, file) in [("cacert", &cainfo), ("proxy-cacert", &self.proxy_cainfo)] {
            options.extend(file.iter().map(|file| option(name, file.display())));
        }
        if !self.checks_revocation {
            options += "ssl-no-revoke\n";
        }
        options
    }

    /// Makes one attempt, working in the folder `dir`. `progress` is told now and then how many bytes have come.
    pub fn send(
        &self,
        request: &Request<'_>,
        dir: &Path,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Answer, Failure> {
        let [body, headers, upload] = ["body", "headers", "upload"].map(|name| dir.join(name));
        fs::write(&body, "").map_err(Failure::lasting)?;
        let mut options = self.options()
            + &option("url", request.url)
            + &option("output", body.display())
            + &option("dump-header", headers.display())
            + &option("max-filesize", request.max_size);
        if let Some(value) = request.authorization {
            if value.contains(char::is_control) {
                return Err(Failure::lasting("the token has a line break"));
            }
            options += &option("header", format!("authorization: {value}"));
        }
        match request.method {
            Method::Get => options += "location\n",
            Method::Head => options += "location\nhead\n",
            // Following a redirect could turn the upload into a GET, whose success means nothing.
            Method::Put(bytes) => {
                fs::write(&upload, bytes).map_err(Failure::lasting)?;
                options +=
                    &(option("upload-file", upload.display()) + &option("header", "Expect:"));
            }
        }
        let size = || body.metadata().map_or(0, |metadata| metadata.len());
        // A server needn't say beforehand how much it will send.
        let is_within_limit = || {
            progress(size());
            size() <= request.max_size
        };
        // The options go through standard input, where no other user can see their secrets.
        let mut curl = Command::new("curl");
        curl.args(
            "--disable --config - --silent --show-error --globoff --proto =http,https".split(' '),
        )
        .args(["--write-out", "%{http_code}"]);
        let finished = process::run_while(&mut curl, dir, options.as_bytes(), &is_within_limit)
            .map_err(|error| {
                Failure::lasting(format!("cannot run `curl`: {error}; install curl"))
            })?;
        if size() > request.max_size {
            let limit = request.max_size;
            return Err(Failure::lasting(format!(
                "it is larger than the limit of {limit} bytes"
            )));
        }
        match finished.stdout.trim().parse() {
            Ok(status) if finished.status.success() => Ok(Answer {
                status,
                headers: read_text_limited(&headers, 1 << 20).unwrap_or_default(),
                body,
            }),
            _ => Err(failure(&finished)),
        }
    }
}

fn failure(curl: &Finished) -> Failure {
    let code = curl.status.code().unwrap_or_default();
    let mut why = secrets::hidden(curl.stderr.lines().next().unwrap_or("curl failed"));
    if UNTRUSTED.contains(&code) {
        why += "; name the root to trust in CARGO_HTTP_CAINFO or SSL_CERT_FILE";
    }
    let outlook = match code {
        TIMED_OUT => Outlook::Stalled,
        _ if BROKEN.contains(&code) => Outlook::Passing,
        _ => Outlook::Lasting,
    };
    Failure { why, outlook }
}
