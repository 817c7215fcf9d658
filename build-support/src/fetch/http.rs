//! Copies what a URL names into a file.

use super::Subject;
use super::archive::MAX_SIZE;
use crate::{Error, Result};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// How often progress is shown.
const PACE: Duration = Duration::from_secs(2);

/// The bytes at a URL, and their number if it is known.
type Body = (Box<dyn Read>, Option<u64>);

pub(super) fn download(
    url: &str,
    file: &Path,
    subject: Subject<'_>,
    show: &dyn Fn(&str),
) -> Result<()> {
    let failed = |why: &dyn std::fmt::Display| subject.error(format!("`{url}`: {why}"));
    let (mut body, length) = match url.strip_prefix("file://") {
        Some(path) => open_file(path).map_err(|error| failed(&error))?,
        None => {
            subject.check_online()?;
            open_http(url).map_err(|why| failed(&why))?
        }
    };
    let total = length
        .map(|length| format!(" of {:.1}", length as f64 / 1e6))
        .unwrap_or_default();
    show(&format!("downloading {} from {url}", subject.what));
    let mut out = File::create(file).map_err(Error::io("create", file))?;
    let mut chunk = vec![0; 1 << 16];
    let (mut done, mut shown) = (0, Instant::now());
    loop {
        if done.max(length.unwrap_or(0)) > MAX_SIZE {
            return Err(failed(&format!(
                "it is larger than the limit of {MAX_SIZE} bytes"
            )));
        }
        let count = body.read(&mut chunk).map_err(|error| failed(&error))?;
        if count == 0 {
            return Ok(());
        }
        out.write_all(&chunk[..count])
            .map_err(Error::io("write", file))?;
        done += count as u64;
        if shown.elapsed() > PACE {
            shown = Instant::now();
            show(&format!(
                "downloading {}: {:.1}{total} MB",
                subject.what,
                done as f64 / 1e6
            ));
        }
    }
}

fn open_file(path: &str) -> io::Result<Body> {
    let (file, length) =
        cukiln_stamp::files::open_limited(&crate::base::roots::of_file_url(path), MAX_SIZE)?;
    Ok((Box::new(file), Some(length)))
}

#[cfg(feature = "download")]
fn open_http(url: &str) -> Result<Body, String> {
    const PATIENCE: Duration = Duration::from_secs(30);
    const LONGEST_DOWNLOAD: Duration = Duration::from_secs(3600);
    const ATTEMPTS: u32 = 3;
    let tls = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(PATIENCE))
        .timeout_recv_response(Some(PATIENCE))
        .timeout_recv_body(Some(LONGEST_DOWNLOAD))
        .build()
        .into();
    let mut attempt = 1;
    loop {
        match agent.get(url).call() {
            Ok(response) => {
                let length = response.body().content_length();
                return Ok((Box::new(response.into_body().into_reader()), length));
            }
            Err(ureq::Error::StatusCode(429 | 500..)) if attempt < ATTEMPTS => {
                std::thread::sleep(Duration::from_millis(300) * attempt)
            }
            Err(error) => return Err(error.to_string()),
        }
        attempt += 1;
    }
}

#[cfg(not(feature = "download"))]
fn open_http(_: &str) -> Result<Body, String> {
    Err("that needs `features = [\"download\"]` on the cukiln-build dependency".into())
}
