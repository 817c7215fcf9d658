//! What a build is doing now: for its own display, for `cargo cukiln status`, and for other builds.
//!
//! A build that runs tools keeps a locked file in the cache's `running` folder, and rewrites it as
//! it goes. A file that nobody has locked was left by a build that was killed.

use super::tally::Tally;
use crate::base::publish::unique_name;
use crate::exec::schedule::limits::Others;
use crate::exec::schedule::scheduler::{Load, Running, Scheduler};
use crate::store::Fields;
use cukiln_stamp::files::{children, read_limited};
use cukiln_stamp::text::{list, printable};
use std::fmt;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant, UNIX_EPOCH};

const FOLDER: &str = "running";
/// How often memory is measured.
const TICK: Duration = Duration::from_millis(200);
/// A build that has not written its file for this long is taken to be suspended.
const SILENCE: Duration = Duration::from_secs(10);
/// How many running steps a line names.
const NAMED_STEPS: usize = 2;

/// Something to show while a build runs.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// How far it is. This comes several times a second.
    Progress(&'a Progress),
    /// What is being downloaded, and how far that is.
    Download(&'a str),
    /// A note of cukiln's own.
    Note(&'a str),
    /// A compiler's message.
    Warning(&'a str),
}

/// One moment of a build.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The set's name.
    pub set: String,
    /// The project's folder.
    pub project: String,
    /// How many units are done.
    pub done: usize,
    /// How many units there are.
    pub total: usize,
    /// The time since the start.
    pub elapsed: Duration,
    /// An estimate of the time until the end.
    pub remaining: Duration,
    /// How much of the work is done, by the same estimate.
    pub percent: u64,
    /// The steps that are running, the oldest first, each with its time and memory.
    pub running: Vec<String>,
    /// The memory that it uses, and what it is expected to take on top of that.
    resident: u64,
    growth: u64,
    /// If it yields to earlier builds, its start in nanoseconds since 1970.
    rank: u64,
}

/// The memory of the other `builds`, for one of this `rank`.
fn others(builds: &[Progress], rank: u64) -> Others {
    let mut others = Others::default();
    for build in builds {
        if rank == 0 {
            others.growth += build.growth;
        } else if build.rank < rank {
            others.growth += build.growth;
            others.ahead += build.resident;
        } else {
            others.behind += build.resident;
        }
    }
    others
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// `45s` or `12m05s`.
pub fn short_time(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

/// `310 MiB` or `2.5 GiB`.
pub fn short_size(bytes: u64) -> String {
    match bytes >> 20 {
        mebibytes @ ..1024 => format!("{mebibytes} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes as f64 / 1024.0),
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            set,
            done,
            total,
            percent,
            running,
            ..
        } = self;
        let remaining = short_time(self.remaining.max(Duration::from_secs(1)));
        let mut line =
            format!("{set}: {done}/{total} units, about {remaining} left, {percent}% done");
        if !running.is_empty() {
            line += &format!("; running {}", list(running.iter().take(NAMED_STEPS)));
        }
        if running.len() > NAMED_STEPS {
            line += &format!(" and {} more", running.len() - NAMED_STEPS);
        }
        f.write_str(&printable(&line).replace('\n', " "))
    }
}

impl Progress {
    fn encode(&self) -> Vec<u8> {
        let mut fields = Fields::default();
        fields
            .add("machine", machine())
            .add("set", &self.set)
            .add("project", &self.project)
            .add("done", self.done)
            .add("total", self.total)
            .add("elapsed", self.elapsed.as_secs())
            .add("remaining", self.remaining.as_secs())
            .add("percent", self.percent)
            .add_all("running", &self.running)
            .add("written", now().as_secs())
            .add("rank", self.rank)
            .add("resident", self.resident)
            .add("growth", self.growth);
        fields.encode()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = Fields::decode(bytes)?;
        let number = |label| fields.get(label)?.parse::<u64>().ok();
        // Machines may share a cache, but not their memory. And no one should wait for a build that was suspended.
        let is_fresh =
            number("written").is_none_or(|time| now().as_secs() < time + SILENCE.as_secs());
        let counts = is_fresh && fields.get("machine")? == machine();
        let memory = |label| number(label).filter(|_| counts).unwrap_or(0);
        Some(Self {
            set: fields.get("set")?.into(),
            project: fields.get("project")?.into(),
            done: number("done")? as usize,
            total: number("total")? as usize,
            elapsed: Duration::from_secs(number("elapsed")?),
            remaining: Duration::from_secs(number("remaining")?),
            percent: number("percent").unwrap_or(0),
            running: fields.all("running").map(String::from).collect(),
            resident: memory("resident"),
            growth: memory("growth"),
            rank: number("rank").unwrap_or(0),
        })
    }

    /// The builds that are running with the cache in `root`, apart from the one whose file is `own`.
    pub(crate) fn of_builds(root: &Path, own: Option<&Path>) -> Vec<Self> {
        let mut builds = Vec::new();
        for path in children(&root.join(FOLDER))
            .iter()
            .filter(|path| Some(path.as_path()) != own)
        {
            let Some(progress) = read_limited(path, 1 << 20)
                .ok()
                .and_then(|bytes| Self::decode(&bytes))
            else {
                continue;
            };
            if File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                let _ = fs::remove_file(path);
            } else {
                builds.push(progress);
            }
        }
        builds
    }
}

fn machine() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// This build's file. Any failure only hides the build from others.
struct Posted {
    path: PathBuf,
    file: File,
}

impl Posted {
    fn new(root: &Path) -> Option<Self> {
        let path = root.join(FOLDER).join(unique_name());
        fs::create_dir_all(root.join(FOLDER)).ok()?;
        let posted = Self {
            file: File::create_new(&path).ok()?,
            path,
        };
        posted.file.try_lock().ok().map(|()| posted)
    }

    fn write(&mut self, progress: &Progress) -> std::io::Result<()> {
        let bytes = progress.encode();
        self.file.rewind()?;
        self.file.write_all(&bytes)?;
        self.file.set_len(bytes.len() as u64)
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.path.parent().map(fs::remove_dir);
    }
}

/// Watches a build's memory and reports its progress.
pub(in crate::exec) struct Monitor<'a> {
    pub set: &'a str,
    pub project: &'a Path,
    pub cache_dir: Option<&'a Path>,
    pub scheduler: &'a Scheduler,
    pub tally: &'a Tally,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Monitor<'_> {
    fn snapshot(&self, load: Load, started: Instant, rank: u64) -> Progress {
        let Load {
            mut running,
            growth,
        } = load;
        running.sort_by_key(|step| step.started);
        let describe = |step: &Running| {
            let time = short_time(step.started.elapsed());
            format!(
                "{} ({}, {time}, {})",
                step.unit,
                step.step.name(),
                short_size(step.resident)
            )
        };
        let estimate = self.tally.estimate(&running, self.scheduler.jobs());
        Progress {
            set: self.set.into(),
            project: self.project.display().to_string(),
            done: estimate.done,
            total: estimate.total,
            elapsed: started.elapsed(),
            remaining: estimate.remaining,
            percent: estimate.percent,
            running: running.iter().map(describe).collect(),
            resident: running.iter().map(|step| step.resident).sum(),
            growth,
            rank,
        }
    }

    /// Does `work`, and watches it from another thread.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let (alive, ended) = mpsc::channel::<()>();
        let monitor = move || {
            let started = Instant::now();
            let rank = if self.scheduler.yields() {
                now().as_nanos() as u64
            } else {
                0
            };
            let root = self.cache_dir;
            let mut posted: Option<Posted> = None;
            while ended.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                posted = posted.or_else(|| Posted::new(root?));
                let own = posted.as_ref().map(|posted| posted.path.as_path());
                let builds = root
                    .map(|root| Progress::of_builds(root, own))
                    .unwrap_or_default();
                let load = self.scheduler.watch(others(&builds, rank));
                let progress = self.snapshot(load, started, rank);
                if let Some(posted) = &mut posted {
                    let _ = posted.write(&progress);
                }
                (self.on_event)(Event::Progress(&progress));
            }
        };
        std::thread::scope(|scope| {
            // Without the thread, the build only goes unwatched.
            let _ = std::thread::Builder::new().spawn_scoped(scope, monitor);
            let _alive = alive;
            work()
        })
    }
}

/// Spaces out the lines of a display that can't redraw one.
#[derive(Default)]
pub struct Pace {
    /// The time and the count of the last line.
    last: Option<(Duration, usize)>,
}

impl Pace {
    /// Whether to print `progress`: after a few seconds, and then now and again.
    pub fn is_due(&mut self, progress: &Progress) -> bool {
        const FIRST: Duration = Duration::from_secs(3);
        const WITH_NEWS: Duration = Duration::from_secs(10);
        const WITHOUT_NEWS: Duration = Duration::from_secs(30);
        let due = match self.last {
            None => FIRST,
            Some((time, done)) if done != progress.done => time + WITH_NEWS,
            Some((time, _)) => time + WITHOUT_NEWS,
        };
        if progress.elapsed >= due {
            self.last = Some((progress.elapsed, progress.done));
        }
        progress.elapsed >= due
    }
}
