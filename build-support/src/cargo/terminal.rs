//! Shows a long build's progress, although Cargo hides what a build script prints.

use super::directives::warn;
use crate::Result;
use crate::base::threads::lock;
use crate::config::env::setting;
use crate::config::variables;
use crate::exec::Event;
use crate::exec::report::progress::Pace;
use cukiln_stamp::text::printable;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

/// Cargo keeps its own bar on the cursor's line. This makes sure that there is a line below that
/// one, goes back up, and pushes the bar down to open an empty line.
const OPEN_LINE_ABOVE: &str = "\n\x1b[A\r\x1b[L";

/// The terminal that Cargo writes to.
pub(super) struct Terminal(Mutex<Option<(File, Pace)>>);

impl Terminal {
    /// It shows nothing if there is no terminal, or progress is turned off.
    pub fn open() -> Result<Self> {
        let is = |name, value: &str| setting(name).is_some_and(|set| set == value);
        let is_quiet = is("CARGO_TERM_QUIET", "true")
            || is("CARGO_TERM_PROGRESS_WHEN", "never")
            || is("TERM", "dumb");
        let is_on = variables::switch("CUKILN_PROGRESS")?.unwrap_or(!is_quiet);
        let file = if is_on { cargos_terminal() } else { None };
        Ok(Self(Mutex::new(file.map(|file| (file, Pace::default())))))
    }

    /// Shows what happens in a build: progress here, and the rest as Cargo's warnings.
    pub fn show(&self, event: Event<'_>) {
        match (event, &mut *lock(&self.0)) {
            (Event::Note(text) | Event::Warning(text), _) => warn(text),
            (Event::Progress(progress), Some((file, pace))) => {
                if pace.is_due(progress) {
                    add_line(file, &progress.to_string());
                }
            }
            (Event::Download(text), Some((file, _))) => add_line(file, &printable(text)),
            (_, None) => {}
        }
    }
}

fn add_line(terminal: &mut File, text: &str) {
    // A line that wrapped would overwrite the bar.
    let line: String = format!("{:>12} {text}", "Kernels")
        .chars()
        .take(width(terminal).saturating_sub(1))
        .collect();
    let _ = terminal.write_all(format!("{OPEN_LINE_ABOVE}{line}\r\n").as_bytes());
}

/// Cargo's standard error, if that is a terminal. An editor's Cargo has a pipe there.
#[cfg(target_os = "linux")]
fn cargos_terminal() -> Option<File> {
    use std::io::IsTerminal;
    use std::os::unix::fs::OpenOptionsExt;
    let path = std::fs::read_link(format!(
        "/proc/{}/fd/2",
        std::os::unix::process::parent_id()
    ))
    .ok()?;
    let is_device = path.starts_with("/dev");
    let file = is_device
        .then(|| {
            File::options()
                .write(true)
                .custom_flags(libc::O_NOCTTY)
                .open(path)
        })?
        .ok()?;
    file.is_terminal().then_some(file)
}

#[cfg(target_os = "linux")]
fn width(terminal: &File) -> usize {
    use std::os::fd::AsRawFd;
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the descriptor is open, and the pointer is to the type that this request fills.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
    if size.ws_col == 0 {
        usize::MAX
    } else {
        size.ws_col.into()
    }
}

#[cfg(not(target_os = "linux"))]
fn cargos_terminal() -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn width(_: &File) -> usize {
    usize::MAX
}
