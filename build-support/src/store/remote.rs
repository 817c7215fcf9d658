//! A team's cache, as one build uses it.
//!
//! A body is the entry with its seal, as one LZ4 block after its length. The first failure that lasts is
//! reported and ends the team cache's part in this build, and so does being too slow.

use super::folder::{SEAL_SIZE, seal, unseal};
use super::team::Login;
use super::transport::{MAX_SIZE, Reply, Transport};
use super::{Bucket, Fields, Key, Provenance, TeamSettings, list};
use crate::base::Notify;
use crate::base::http::Method;
use crate::base::threads::{lock, parallel};
use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A server earns waiting time by answering: this much for each answer.
const CREDIT: Duration = Duration::from_millis(50);
/// An entry of this many bytes earns all the time that it took. It spares a long compile, however slow the link.
const LARGE: usize = 64 << 10;
const UPLOADS_AT_ONCE: usize = 8;

/// The time for which at least one request was open, against the time that answers have earned.
#[derive(Default)]
struct Waiting {
    open: usize,
    since: Option<Instant>,
    past: Duration,
    earned: Duration,
}

impl Waiting {
    fn open(&mut self) {
        self.open += 1;
        self.since.get_or_insert_with(Instant::now);
    }

    /// Ends a request that moved `bytes` and `took` so long, and gives the time waited beyond what was earned.
    fn close(&mut self, bytes: usize, took: Duration) -> Duration {
        self.earned += if bytes < LARGE { CREDIT } else { took };
        self.open -= 1;
        let total = self.past + self.since.map_or(Duration::ZERO, |since| since.elapsed());
        if self.open == 0 {
            self.past = total;
            self.since = None;
        }
        total.saturating_sub(self.earned)
    }
}

pub(super) struct Remote<'a> {
    transport: Transport,
    writable: bool,
    patience: Duration,
    waiting: Mutex<Waiting>,
    /// Keys that it is known to lack.
    missing: Mutex<HashSet<Key>>,
    stopped: AtomicBool,
    warned: AtomicBool,
    said_forbidden: AtomicBool,
    notify: Notify<'a>,
}

fn pack(key: Key, mut payload: Vec<u8>) -> Vec<u8> {
    payload.extend(seal(key, &payload));
    lz4_flex::compress_prepend_size(&payload)
}

fn unpack(key: Key, body: &[u8]) -> Option<Vec<u8>> {
    let (size, block) = body.split_first_chunk()?;
    let size = u32::from_le_bytes(*size) as usize;
    // LZ4 can't expand further than this, so a false length never becomes a large allocation.
    if size > MAX_SIZE.min(block.len() * 255) {
        return None;
    }
    unseal(key, lz4_flex::decompress(block, size).ok()?)
}

impl<'a> Remote<'a> {
    pub fn new(team: TeamSettings, notify: Notify<'a>) -> Result<Self, String> {
        if matches!(&team.login, Login::S3(s3) if s3.has_profile && s3.keys.is_none()) {
            notify(
                "the team cache (CUKILN_REMOTE) doesn't read AWS_PROFILE, so its requests are unsigned: \
                 run `eval \"$(aws configure export-credentials --format env)\"` first",
            );
        }
        Ok(Self {
            transport: Transport::new(&team)?,
            writable: team.writable,
            patience: team.patience,
            waiting: Mutex::default(),
            missing: Mutex::default(),
            stopped: AtomicBool::new(false),
            warned: AtomicBool::new(false),
            said_forbidden: AtomicBool::new(false),
            notify,
        })
    }

    /// Tries what a build will: a download and, if it may write, an upload that is read back.
    pub fn check(&self) -> Result<(), String> {
        let key = Bucket::Blob.key(&Fields::default());
        if self.writable {
            self.transport
                .request(key, Method::Put(&pack(key, Vec::new())))?;
        }
        match self.transport.request(key, Method::Get)? {
            Reply::Forbidden(why) => Err(format!(
                "{why}. If that is only its answer for a missing key, builds can still use it"
            )),
            Reply::Body(body) if unpack(key, &body).is_some() => Ok(()),
            _ if self.writable => Err("it accepted an entry, and did not give it back".into()),
            _ => Ok(()),
        }
    }

    fn warn_once(&self, text: &str) {
        if !self.warned.swap(true, Relaxed) {
            (self.notify)(&format!("the team cache (CUKILN_REMOTE) {text}"));
        }
    }

    fn stop(&self, why: &str) {
        self.stopped.store(true, Relaxed);
        self.warn_once(&format!("is left out of the rest of this build: {why}"));
    }

    /// Makes a request, unless the team cache has been stopped. `None` is a miss or a failure.
    fn request(&self, key: Key, request: Method<'_>) -> Option<Vec<u8>> {
        if self.stopped.load(Relaxed) {
            return None;
        }
        lock(&self.waiting).open();
        let start = Instant::now();
        let body = match self.transport.request(key, request) {
            Ok(Reply::Body(body)) => Some(body),
            Ok(Reply::Missing) => None,
            Ok(Reply::Forbidden(why)) => {
                if !self.said_forbidden.swap(true, Relaxed) {
                    (self.notify)(&format!(
                        "the team cache (CUKILN_REMOTE) may only lack an entry, so this counts as a miss: {why}"
                    ));
                }
                None
            }
            Err(why) => {
                self.stop(&why);
                None
            }
        };
        let moved = match request {
            Method::Put(sent) => sent.len(),
            _ => body.as_ref().map_or(0, Vec::len),
        };
        if lock(&self.waiting).close(moved, start.elapsed()) > self.patience {
            self.stop("it is too slow");
        }
        body
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        if lock(&self.missing).contains(&key) {
            return None;
        }
        if let Some(body) = self.request(key, Method::Get) {
            match unpack(key, &body) {
                Some(payload) => return Some(payload),
                None => self.warn_once("holds damaged data, which is being rebuilt here"),
            }
        }
        lock(&self.missing).insert(key);
        None
    }

    /// Uploads those of the `used` entries that it lacks, one bucket after another.
    pub fn send(
        &self,
        used: &BTreeMap<Key, Provenance>,
        read: &(dyn Fn(Key) -> Option<Vec<u8>> + Sync),
    ) {
        if !self.writable {
            return;
        }
        for bucket in Bucket::SHARED {
            let is_due = |(key, provenance): &(&Key, &Provenance)| {
                key.bucket == bucket && **provenance != Provenance::Remote
            };
            let due = used.iter().filter(is_due).collect();
            parallel(due, UPLOADS_AT_ONCE, |(&key, &provenance)| {
                if let Some(payload) = self.what_it_lacks(key, provenance, read) {
                    self.request(key, Method::Put(&pack(key, payload)));
                }
            });
        }
    }

    /// The payload to upload under `key`, if any.
    fn what_it_lacks(
        &self,
        key: Key,
        provenance: Provenance,
        read: &dyn Fn(Key) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let is_new = provenance == Provenance::Made;
        let is_list = key.bucket == Bucket::Manifests;
        if !is_new && !is_list && self.request(key, Method::Head).is_some() {
            return None;
        }
        let ours = read(key).filter(|payload| payload.len() + SEAL_SIZE < MAX_SIZE)?;
        if !is_list {
            return Some(ours);
        }
        let theirs = self.get(key).unwrap_or_default();
        let has_all_of_ours = list::merge(&theirs, &ours) == theirs;
        (is_new || !has_all_of_ours).then(|| list::merge(&ours, &theirs))
    }
}
