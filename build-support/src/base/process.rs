//! The only module that starts processes.

use crate::config::env;
use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{io, path::Path};

pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The peak memory of the process or of its largest descendant, in bytes. Zero if unknown.
    pub peak: u64,
}

/// Whether `text` is harmless and unchanged inside the double quotes that nvcc puts around paths for its shell.
pub(crate) fn survives_shell(text: &str) -> bool {
    !text.chars().any(|c| {
        c.is_control()
            || matches!(c, '$' | '`' | '"')
            || c == if cfg!(windows) { '%' } else { '\\' }
    })
}

/// Whether `text` can also be the value of an nvcc option, where commas and quotes have meanings.
pub(crate) fn survives_option(text: &str) -> bool {
    survives_shell(text) && !text.contains([',', '\''])
}

/// Runs a tool that keeps its temporary files and its output in `dir`.
pub(crate) fn run(command: &mut Command, dir: &Path) -> io::Result<Finished> {
    let (out, err) = (dir.join("tool.stdout"), dir.join("tool.stderr"));
    // These are already among the arguments, or would make the tool write elsewhere.
    let unset = [
        "NVCC_PREPEND_FLAGS",
        "NVCC_APPEND_FLAGS",
        "NVCC_CCBIN",
        "DEPENDENCIES_OUTPUT",
        "SUNPRO_DEPENDENCIES",
    ];
    for name in unset.into_iter().chain([env::TOKEN]) {
        command.env_remove(name);
    }
    // The search path that the preprocessor prints is read in English.
    command
        .env("LC_ALL", "C")
        .envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, dir)));
    let child = command
        .stdin(Stdio::null())
        .stdout(File::create(&out)?)
        .stderr(File::create(&err)?)
        .spawn()?;
    let (status, peak) = wait(child)?;
    let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Finished {
        status,
        stdout: read(&out)?,
        stderr: read(&err)?,
        peak,
    })
}

/// Runs a program whose progress the user should see.
pub(crate) fn run_visibly(command: &mut Command) -> io::Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(io::stderr()).status()
}

#[cfg(unix)]
fn wait(child: Child) -> io::Result<(ExitStatus, u64)> {
    use std::os::unix::process::ExitStatusExt;
    // SAFETY: `rusage` is plain numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the child is ours and not yet reaped, and the pointers are valid.
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))
}

#[cfg(not(unix))]
fn wait(mut child: Child) -> io::Result<(ExitStatus, u64)> {
    Ok((child.wait()?, 0))
}

impl Finished {
    /// Both streams.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Whether it, or a step of it, met the end that running out of memory brings.
    pub fn was_killed(&self) -> bool {
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(libc::SIGKILL) {
            return true;
        }
        let signs = [
            "Killed",
            "signal 9",
            "bad_alloc",
            "out of memory",
            "Out of memory",
            "Memory allocation failure",
        ];
        // Indented lines quote the source.
        let said =
            |line: &str| !line.starts_with(' ') && signs.iter().any(|sign| line.contains(sign));
        self.status.code() == Some(137) || self.stderr.lines().any(said)
    }
}
