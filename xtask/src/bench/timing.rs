//! Measuring time, and printing the table's rows.

use super::results::add_row;
use crate::{Result, shell};
use std::{fmt, process::Command, time::Instant};

pub const HEADER: &str = "| Case | cukiln | Beside | Ratio | Target |\n|---|---|---|---|---|";

/// How long something took, in seconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub wall: f64,
    /// User and system time, of all threads and child processes. `None` where it was not measured.
    pub cpu: Option<f64>,
}

impl Timing {
    /// Times `work`, and the processes that it waits for.
    pub fn of(work: impl FnOnce() -> Result) -> Result<Self> {
        let cpu_before = cpu_so_far();
        let start = Instant::now();
        work()?;
        Ok(Self {
            wall: start.elapsed().as_secs_f64(),
            cpu: cpu_so_far().zip(cpu_before).map(|(now, then)| now - then),
        })
    }

    /// The median of the wall times, with the median of the CPU times.
    pub fn median(timings: &[Self]) -> Self {
        let middle = |mut times: Vec<f64>| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        };
        let cpu: Option<Vec<_>> = timings.iter().map(|timing| timing.cpu).collect();
        Self {
            wall: middle(timings.iter().map(|timing| timing.wall).collect()),
            cpu: cpu.map(middle),
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |seconds: f64| {
            if seconds < 1.0 {
                format!("{:.2} ms", seconds * 1e3)
            } else {
                format!("{seconds:.2} s")
            }
        };
        match self.cpu {
            Some(cpu) => write!(f, "{} (CPU {})", show(self.wall), show(cpu)),
            None => f.write_str(&show(self.wall)),
        }
    }
}

/// The CPU seconds of this process and of the children that it has waited for.
#[cfg(unix)]
fn cpu_so_far() -> Option<f64> {
    let mut total = 0.0;
    for whose in [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN] {
        // SAFETY: `rusage` is plain numbers, and the pointer is valid.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::getrusage(whose, &mut usage) == 0).then_some(usage)?
        };
        for time in [usage.ru_utime, usage.ru_stime] {
            total += time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        }
    }
    Some(total)
}

#[cfg(not(unix))]
fn cpu_so_far() -> Option<f64> {
    None
}

/// Times a command that must succeed.
pub fn time(command: &mut Command) -> Result<Timing> {
    Timing::of(|| shell::read(command).map(drop))
}

/// The last cell of a row.
pub fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "MISSED" })
}

/// Prints one row: cukiln's time beside a peer's, and whether the ratio of their wall times is within `target`.
pub fn row(case: &str, ours: Timing, peer: &str, theirs: Timing, target: Option<f64>) {
    let ratio = ours.wall / theirs.wall;
    let cpu_ratio = match (ours.cpu, theirs.cpu) {
        (Some(ours), Some(theirs)) => format!(" (CPU {:.3}x)", ours / theirs),
        _ => String::new(),
    };
    let verdict = match target {
        Some(target) => verdict(&format!("{target}x"), ratio <= target),
        None => String::new(),
    };
    add_row(format!(
        "| {case} | {ours} | {peer}: {theirs} | {ratio:.3}x{cpu_ratio} | {verdict} |"
    ));
}
