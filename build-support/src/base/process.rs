//! The only module that starts processes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// The variables that hold the team cache's secrets. No tool is given them.
pub(crate) const TOKEN_VARIABLE: &str = "CUKILN_REMOTE_TOKEN";
pub(crate) const PASSWORD_VARIABLE: &str = "CUKILN_REMOTE_PASSWORD";

/// While this names a log, `cargo cukiln exec` hands each start of nvcc to `cukiln-nvcc`.
pub(crate) const EXEC_VARIABLE: &str = "CUKILN_EXEC";

/// Variables that tools must not see: their contents are already among the arguments, or they
/// would make a tool write elsewhere or in another language.
const HIDDEN_VARIABLES: [&str; 10] = [
    EXEC_VARIABLE,
    "LANGUAGE",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    TOKEN_VARIABLE,
    PASSWORD_VARIABLE,
    "CUKILN_REMOTE",
];

/// The variables that name a folder for temporary files. A tool gets its own, unless its command sets them.
pub(crate) const TEMP_VARIABLES: [&str; 3] = ["TMPDIR", "TMP", "TEMP"];

/// The files in a tool's folder that its streams go to.
pub(crate) const STDOUT: &str = "tool.stdout";
pub(crate) const STDERR: &str = "tool.stderr";

/// How much of each of a tool's streams is read.
const MAX_OUTPUT: u64 = 16 << 20;

/// A process that has ended.
pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The peak memory of the process or of its largest descendant, in bytes. Zero if unknown.
    pub peak: u64,
}

/// How a process ended, before its streams are read.
pub(super) struct Exit {
    pub status: ExitStatus,
    pub peak: u64,
}

/// Lets another thread look at a tool while it runs, and stop it. Memory is seen on Linux alone.
#[derive(Default)]
pub(crate) struct Handle {
    /// The process's id, or zero before it starts and after it ends.
    pub(super) id: AtomicI32,
    stopped: AtomicBool,
}

impl Handle {
    /// The bytes of memory that each tool uses now, with its descendants.
    pub fn resident<'a>(handles: impl Iterator<Item = &'a Self>) -> Vec<u64> {
        resident(
            &handles
                .map(|handle| handle.id.load(Relaxed))
                .collect::<Vec<_>>(),
        )
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
        stop(self.id.load(Relaxed));
    }

    pub fn was_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}

/// Runs a tool that keeps its temporary files, and what it prints, in `dir`.
pub(crate) fn run(command: &mut Command, dir: &Path) -> io::Result<Finished> {
    run_reading(command, dir, &Handle::default(), Stdio::null(), utf8)
}

/// As [`run`], for a tool that reads `input`, and is stopped if `may_go_on` ever says no.
pub(crate) fn run_while(
    command: &mut Command,
    dir: &Path,
    input: &[u8],
    may_go_on: &(dyn Fn() -> bool + Sync),
) -> io::Result<Finished> {
    const PACE: Duration = Duration::from_millis(200);
    let (reader, mut writer) = io::pipe()?;
    let (running, ended) = mpsc::channel::<()>();
    let handle = &Handle::default();
    std::thread::scope(|scope| {
        scope.spawn(move || io::Write::write_all(&mut writer, input));
        scope.spawn(move || {
            while ended.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
                if !may_go_on() {
                    handle.stop();
                }
            }
        });
        let finished = run_reading(command, dir, handle, reader.into(), utf8);
        // Closes our end of the pipe, in case the tool has not read it all.
        command.stdin(Stdio::null());
        drop(running);
        finished
    })
}

/// As [`run`], for nvcc or a compiler, which `handle` watches.
pub(crate) fn run_compiler(
    command: &mut Command,
    dir: &Path,
    handle: &Handle,
) -> io::Result<Finished> {
    run_reading(
        command,
        dir,
        handle,
        Stdio::null(),
        super::code_page::decode,
    )
}

fn utf8(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn run_reading(
    command: &mut Command,
    dir: &Path,
    handle: &Handle,
    stdin: Stdio,
    decode: fn(&[u8]) -> String,
) -> io::Result<Finished> {
    for name in HIDDEN_VARIABLES {
        command.env_remove(name);
    }
    for name in TEMP_VARIABLES {
        if command.get_envs().all(|(set, _)| set != name) {
            command.env(name, dir);
        }
    }
    // The search path that the preprocessor prints is read in English.
    if command.get_envs().all(|(name, _)| name != "LC_ALL") {
        command.env("LC_ALL", "C");
    }
    let stdout = dir.join(STDOUT);
    let stderr = dir.join(STDERR);
    command
        .stdin(stdin)
        .stdout(File::create(&stdout)?)
        .stderr(File::create(&stderr)?);
    let Exit { status, peak } = spawn_and_wait(command, handle)?;
    Ok(Finished {
        status,
        stdout: decode(&read_start(&stdout)?),
        stderr: decode(&read_start(&stderr)?),
        peak,
    })
}

/// Runs a program whose progress the user should see.
pub(crate) fn run_visibly(command: &mut Command) -> io::Result<ExitStatus> {
    let exit = spawn_and_wait(
        command.stdin(Stdio::null()).stdout(io::stderr()),
        &Handle::default(),
    )?;
    Ok(exit.status)
}

/// Runs the user's own command. Ctrl-C reaches it too, and we wait for it to end in its own way.
pub(crate) fn run_in_front(command: &mut Command) -> io::Result<ExitStatus> {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, so that a signal which ends us also ends the command.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    #[cfg(unix)]
    // SAFETY: it takes no pointer.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_IGN)
    };
    child.wait()
}

#[cfg(target_os = "linux")]
use super::running::{resident, spawn_and_wait, stop};

#[cfg(not(target_os = "linux"))]
fn resident(ids: &[i32]) -> Vec<u64> {
    vec![0; ids.len()]
}

#[cfg(not(target_os = "linux"))]
fn stop(_: i32) {}

#[cfg(not(target_os = "linux"))]
fn spawn_and_wait(command: &mut Command, handle: &Handle) -> io::Result<Exit> {
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Exit { status, peak: 0 });
        }
        if handle.was_stopped() {
            let _ = child.kill();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Finished {
    /// Both streams.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Its own lines on standard error. Indented ones quote the source.
    fn own_lines(&self) -> impl Iterator<Item = &str> {
        self.stderr.lines().filter(|line| !line.starts_with(' '))
    }

    /// Whether it failed, and said that the disk is full.
    pub fn lacked_space(&self) -> bool {
        !self.status.success()
            && self
                .own_lines()
                .any(|line| line.contains("No space left on device"))
    }

    /// Whether it, or a step of it, met the end that running out of memory brings.
    pub fn was_killed(&self) -> bool {
        const SIGNS: [&str; 8] = [
            "Cannot allocate memory",
            "memory exhausted",
            "Killed",
            "signal 9",
            "bad_alloc",
            "out of memory",
            "Out of memory",
            "Memory allocation failure",
        ];
        const SIGKILL: i32 = 9;
        self.ended_by(SIGKILL)
            || self
                .own_lines()
                .any(|line| SIGNS.iter().any(|sign| line.contains(sign)))
    }

    /// Whether it, or a step of it, ended with a segmentation fault.
    pub fn has_crashed(&self) -> bool {
        const SIGSEGV: i32 = 11;
        self.ended_by(SIGSEGV)
    }

    /// Whether `signal` ended it or its child. For a child, a shell or nvcc exits with 128 plus the signal's number.
    fn ended_by(&self, signal: i32) -> bool {
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(signal) {
            return true;
        }
        self.status.code() == Some(128 + signal)
    }
}

/// Whether the process `id` is stopped, as by Ctrl-Z. That is known on Linux alone.
pub(crate) fn is_suspended(id: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status
        .lines()
        .any(|line| line.starts_with("State:") && line.contains("stop"))
}
