//! The team cache: GET and PUT of `<base>/<key>`, or the same names in a shared folder.
//!
//! A body is the entry with its digest, as one LZ4 block after its length. The first failure is reported and ends the
//! team cache's part in this build.

use super::{Kind, Notify, Source, merge_lists, seal, unseal};
use crate::{base::scratch::publish, config::env, lock, parallel};
use cukiln_stamp::Digest;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, path::PathBuf};

/// The largest entry that is sent or accepted.
const MAX_SIZE: usize = 1 << 30;
/// A server earns waiting time by answering: this much for each answer, and a second for each MiB.
const CREDIT: Duration = Duration::from_millis(50);

enum Transport {
    Http {
        agent: ureq::Agent,
        base: String,
        token: Option<String>,
    },
    Folder(PathBuf),
}

/// The time for which at least one request was open.
#[derive(Default)]
struct Waiting {
    open: usize,
    since: Option<Instant>,
    past: Duration,
    earned: Duration,
}

pub(super) struct Remote<'a> {
    transport: Transport,
    writable: bool,
    patience: Duration,
    waiting: Mutex<Waiting>,
    /// Keys that it is known to lack.
    missing: Mutex<HashSet<Digest>>,
    stopped: AtomicBool,
    warned: AtomicBool,
    notify: Notify<'a>,
}

fn percent_decoded(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, tail @ ..] = rest {
        let hex = tail
            .get(..2)
            .filter(|_| *first == b'%')
            .and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        bytes.push(hex.unwrap_or(*first));
        rest = if hex.is_some() { &tail[2..] } else { tail };
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Transport {
    fn new(url: &str, patience: Duration) -> Result<Self, String> {
        let url = url.trim();
        if let Some(path) = url.strip_prefix("file://") {
            let path = path
                .strip_prefix('/')
                .filter(|_| cfg!(windows))
                .unwrap_or(path);
            return Ok(Self::Folder(percent_decoded(path).into()));
        }
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        let rest = rest.ok_or("CUKILN_REMOTE must start with https://, http:// or file://")?;
        if rest
            .split('/')
            .next()
            .is_some_and(|authority| authority.contains('@'))
            || rest.contains(['?', '#'])
        {
            return Err(format!(
                "CUKILN_REMOTE can't hold credentials or a query; put a token in {}",
                env::TOKEN
            ));
        }
        let tls = ureq::tls::TlsConfig::builder()
            .root_certs(ureq::tls::RootCerts::PlatformVerifier)
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            .max_idle_connections(16)
            .max_idle_connections_per_host(16)
            .timeout_global(Some(patience))
            .build();
        let token = env::setting(env::TOKEN).map(|token| token.trim().into());
        Ok(Self::Http {
            agent: config.into(),
            base: url.trim_end_matches('/').into(),
            token,
        })
    }

    /// Makes one request. `None` means that the key is not there.
    fn request(&self, method: &str, key: Digest, body: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let read = |reader: &mut dyn Read| {
            let mut bytes = Vec::new();
            reader
                .take(MAX_SIZE as u64)
                .read_to_end(&mut bytes)
                .map(|_| Some(bytes))
        };
        match self {
            Self::Folder(dir) => {
                let path = dir.join(key.to_string());
                let result = match method {
                    "PUT" => publish(&path, &[body]).map(|()| Some(Vec::new())),
                    _ if !path.is_file() => Ok(None),
                    "HEAD" => Ok(Some(Vec::new())),
                    _ => fs::File::open(&path).and_then(|mut file| read(&mut file)),
                };
                result.map_err(|error| error.to_string())
            }
            Self::Http { agent, base, token } => {
                let mut request = ureq::http::Request::builder()
                    .method(method)
                    .uri(format!("{base}/{key}"));
                if let Some(token) = token {
                    request = request.header("authorization", format!("Bearer {token}"));
                }
                let malformed = |_| format!("the URL or {} is malformed", env::TOKEN);
                let response = match method {
                    "PUT" => agent.run(request.body(body).map_err(malformed)?),
                    _ => agent.run(request.body(()).map_err(malformed)?),
                };
                let mut response = response.map_err(|error| error.to_string())?;
                let body = read(&mut response.body_mut().as_reader());
                match (response.status().as_u16(), method) {
                    (200..300, _) => body.map_err(|error: io::Error| error.to_string()),
                    (404 | 410, "GET" | "HEAD") | (405 | 501, "HEAD") => Ok(None),
                    (status @ (401 | 403), _) => Err(format!(
                        "{method} was refused with status {status}; check {}",
                        env::TOKEN
                    )),
                    (status, _) => Err(format!("{method} was answered with status {status}")),
                }
            }
        }
    }
}

impl<'a> Remote<'a> {
    pub fn new(url: &str, notify: Notify<'a>) -> Option<Self> {
        let open = || {
            let seconds = env::setting("CUKILN_REMOTE_TIMEOUT")
                .map_or(Ok(5.0), |text| text.trim().trim_end_matches('s').parse());
            let patience = seconds
                .ok()
                .filter(|seconds| *seconds < 1e6)
                .and_then(|s| Duration::try_from_secs_f64(s).ok());
            let patience = patience.ok_or("CUKILN_REMOTE_TIMEOUT must be a number of seconds")?;
            let writable =
                env::parse_switch("CUKILN_REMOTE_WRITE", env::setting("CUKILN_REMOTE_WRITE"));
            let writable = writable.map_err(|_| "CUKILN_REMOTE_WRITE must be 1 or 0")?;
            let transport = Transport::new(url, patience)?;
            if let Transport::Folder(dir) = &transport
                && !(writable || dir.is_dir())
            {
                return Err(format!("`{}` is not a folder", dir.display()));
            }
            let (waiting, missing, stopped, warned) = Default::default();
            Ok(Self {
                transport,
                writable,
                patience,
                waiting,
                missing,
                stopped,
                warned,
                notify,
            })
        };
        open()
            .inspect_err(|why: &String| notify(&format!("the team cache is not used: {why}")))
            .ok()
    }

    fn warn(&self, text: &str) {
        if !self.warned.swap(true, Relaxed) {
            (self.notify)(
                &env::setting(env::TOKEN)
                    .map_or(text.into(), |token| text.replace(token.trim(), "***")),
            );
        }
    }

    /// Makes a request unless the team cache has failed, or has cost more time than it has earned.
    fn request(&self, method: &str, key: Digest, body: &[u8]) -> Option<Vec<u8>> {
        if self.stopped.load(Relaxed) {
            return None;
        }
        {
            let mut waiting = lock(&self.waiting);
            waiting.open += 1;
            waiting.since.get_or_insert_with(Instant::now);
        }
        let result = self.transport.request(method, key, body);
        let mut waiting = lock(&self.waiting);
        let bytes = body.len() + result.iter().flatten().map(Vec::len).sum::<usize>();
        waiting.earned += CREDIT + Duration::from_micros(bytes as u64);
        waiting.open -= 1;
        let total = waiting.past
            + waiting
                .since
                .map_or(Duration::ZERO, |since| since.elapsed());
        if waiting.open == 0 {
            (waiting.past, waiting.since) = (total, None);
        }
        let slow = (total > self.patience + waiting.earned).then(|| "it is too slow".to_owned());
        if let Some(why) = result.as_ref().err().or(slow.as_ref()) {
            self.stopped.store(true, Relaxed);
            self.warn(&format!(
                "the team cache (CUKILN_REMOTE) is left out of the rest of this build: {why}"
            ));
        }
        result.ok().flatten()
    }

    pub fn get(&self, key: Digest) -> Option<Vec<u8>> {
        if lock(&self.missing).contains(&key) {
            return None;
        }
        let payload = self.request("GET", key, &[]).and_then(|body| {
            let payload = body.split_first_chunk().and_then(|(size, block)| {
                // LZ4 can't expand further than this, so a false length never becomes a large allocation.
                let size =
                    Some(u32::from_le_bytes(*size) as usize).filter(|size| *size <= MAX_SIZE.min(block.len() * 255))?;
                unseal(key, lz4_flex::decompress(block, size).ok()?)
            });
            if payload.is_none() {
                self.warn("the team cache (CUKILN_REMOTE) holds damaged data, which is being rebuilt here");
            }
            payload
        });
        if payload.is_none() {
            lock(&self.missing).insert(key);
        }
        payload
    }

    /// Uploads those of the `used` entries that it lacks, one kind after another.
    pub fn send(
        &self,
        used: &BTreeMap<Digest, (Kind, Source)>,
        read: &(dyn Fn(Digest) -> Option<Vec<u8>> + Sync),
    ) {
        if !self.writable {
            return;
        }
        for kind in Kind::ALL {
            let due = used
                .iter()
                .filter(|(_, entry)| entry.0 == kind && entry.1 != Source::Remote);
            parallel(
                due.map(|(key, entry)| (*key, entry.1)).collect(),
                8,
                |(key, source)| {
                    let there = source == Source::Local
                        && kind != Kind::List
                        && self.request("HEAD", key, &[]).is_some();
                    let mut payload =
                        read(key).filter(|payload| !there && payload.len() + 32 < MAX_SIZE)?;
                    if kind == Kind::List {
                        let theirs = self.get(key).unwrap_or_default();
                        if merge_lists(&theirs, &payload) == theirs && source == Source::Local {
                            return None;
                        }
                        payload = merge_lists(&payload, &theirs);
                    }
                    payload.extend(seal(key, &payload));
                    self.request("PUT", key, &lz4_flex::compress_prepend_size(&payload))
                },
            );
        }
    }
}
