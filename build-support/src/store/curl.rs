//! HTTP through the `curl` program, for builds that should not wait for a TLS library to compile.

use super::transport::{Failure, HttpRequest, Reached};
use crate::base::process;
use crate::base::scratch::Scratch;
use std::process::Command;
use std::time::Duration;

/// curl's exit codes for a transfer that was cut short, and for an empty answer.
const PASSING_FAULTS: [i32; 4] = [18, 52, 55, 56];

/// Has the working folder of the requests.
pub(super) struct Client(Scratch);

/// `text` as a value in curl's file of options.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Client {
    pub fn new() -> Result<Self, String> {
        let scratch = Scratch::new([std::env::temp_dir()]);
        scratch.map(Self).map_err(|error| error.cause().into())
    }

    pub fn send(
        &self,
        url: &str,
        authorization: Option<&str>,
        request: HttpRequest<'_>,
        limit: Duration,
    ) -> Result<Reached, Failure> {
        let lasting = |why: String| Failure {
            why,
            may_pass: false,
        };
        let dir = self
            .0
            .dir("request")
            .map_err(|error| lasting(error.cause().into()))?;
        let mut options = format!("url = {}\n", quoted(url));
        options.extend(
            authorization
                .map(|value| format!("header = {}\n", quoted(&format!("authorization: {value}")))),
        );
        if options.lines().count() > 1 + usize::from(authorization.is_some()) {
            return Err(lasting("the URL or the token has a line break".into()));
        }
        let mut curl = Command::new("curl");
        // The secrets go through standard input, where no other user can see them.
        curl.args([
            "--disable",
            "--config",
            "-",
            "--silent",
            "--show-error",
            "--globoff",
        ])
        .args([
            "--write-out",
            "%{http_code}",
            "--output",
            "answer",
            "--max-time",
        ])
        .arg(limit.as_secs_f64().max(0.001).to_string())
        .current_dir(&*dir);
        match request {
            HttpRequest::Get => curl.arg("--location"),
            HttpRequest::Head => curl.args(["--location", "--head"]),
            // Following a redirect would turn the upload into a GET, whose success means nothing.
            HttpRequest::Put(body) => {
                std::fs::write(dir.join("body"), body)
                    .map_err(|error| lasting(error.to_string()))?;
                curl.args(["--upload-file", "body", "--header", "Expect:"])
            }
        };
        let finished = process::run_with_input(&mut curl, &dir, options.as_bytes()).map_err(|error| {
            lasting(format!("cannot run curl: {error}. Install it, or turn on the feature `remote` of cudaforge or cukiln-build"))
        })?;
        let Ok(status @ 100..) = finished.stdout.trim().parse() else {
            return Err(failure(&finished));
        };
        let body = match request {
            _ if !finished.status.success() => Err(failure(&finished)),
            HttpRequest::Get => Ok(std::fs::read(dir.join("answer")).unwrap_or_default()),
            _ => Ok(Vec::new()),
        };
        Ok(Reached { status, body })
    }
}

fn failure(curl: &process::Finished) -> Failure {
    Failure {
        why: curl.stderr.lines().next().unwrap_or("curl failed").into(),
        may_pass: curl
            .status
            .code()
            .is_some_and(|code| PASSING_FAULTS.contains(&code)),
    }
}
