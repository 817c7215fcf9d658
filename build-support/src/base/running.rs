//! The processes that are running, so that a signal to this one ends them too.
//!
//! They stay in our process group, where Ctrl-C and a CI runner's kill of the group reach them. A
//! signal to this process alone wakes a thread that kills each of them with its descendants.

use super::process::{Exit, Handle};
use super::threads::lock;
use cukiln_stamp::files::children;
use libc::{c_int, pid_t};
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, Once};

static RUNNING: Mutex<Vec<pid_t>> = Mutex::new(Vec::new());
/// The descriptor that the signal handler writes to.
static WAKER: AtomicI32 = AtomicI32::new(-1);

pub(super) fn spawn_and_wait(command: &mut Command, handle: &Handle) -> io::Result<Exit> {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // Without the handlers, a signal still ends the tools that we started ourselves.
        let _ = handle_signals();
    });
    // SAFETY: the closure makes one system call. It covers SIGKILL, which no handler sees.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let id = {
        let mut running = lock(&RUNNING);
        let id = command.spawn()?.id() as pid_t;
        running.push(id);
        id
    };
    handle.id.store(id, Ordering::Relaxed);
    // The id leaves the list while it is still ours, so no other process is ever killed by it.
    wait_without_reaping(id);
    handle.id.store(0, Ordering::Relaxed);
    lock(&RUNNING).retain(|other| *other != id);
    wait(id)
}

fn wait_without_reaping(id: pid_t) {
    // SAFETY: `siginfo_t` is plain numbers.
    let mut info = unsafe { std::mem::zeroed() };
    let options = libc::WEXITED | libc::WNOWAIT;
    // SAFETY: the pointer is valid.
    while unsafe { libc::waitid(libc::P_PID, id as libc::id_t, &mut info, options) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

/// Kills the tool `id`, if it is still running.
pub(super) fn stop(id: pid_t) {
    let running = lock(&RUNNING);
    if running.contains(&id) {
        kill_with_descendants(id);
    }
}

/// The bytes of memory that each of the processes `ids` uses, with its descendants.
pub(super) fn resident(ids: &[pid_t]) -> Vec<u64> {
    fn pages(id: pid_t, table: &[Process]) -> u64 {
        let own = table
            .iter()
            .filter(|process| process.id == id)
            .map(|process| process.pages);
        let below = table
            .iter()
            .filter(|process| process.parent == id)
            .map(|child| pages(child.id, table));
        own.chain(below).sum()
    }
    // SAFETY: it takes no pointer.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let table = processes();
    ids.iter()
        .map(|&id| {
            if id == 0 {
                0
            } else {
                pages(id, &table) * page_size
            }
        })
        .collect()
}

/// Waits with `wait4`, which also tells the peak memory.
fn wait(id: pid_t) -> io::Result<Exit> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers.
    let mut usage = unsafe { std::mem::zeroed::<libc::rusage>() };
    // SAFETY: the child is ours and not yet reaped, and the pointers are valid.
    while unsafe { libc::wait4(id, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(Exit {
        status: ExitStatus::from_raw(status),
        peak: usage.ru_maxrss as u64 * 1024,
    })
}

fn handle_signals() -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    WAKER.store(writer.into_raw_fd(), Ordering::Relaxed);
    std::thread::Builder::new().spawn(move || {
        let mut signal = [0];
        if reader.read_exact(&mut signal).is_ok() {
            end_everything(signal[0].into());
        }
    })?;
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: the handler only calls `write`, which a handler may.
        unsafe {
            let previous = libc::signal(signal, on_signal as *const () as libc::sighandler_t);
            // A build script's own handler stays, and so does `nohup`'s choice to ignore.
            if previous != libc::SIG_DFL {
                libc::signal(signal, previous);
            }
        }
    }
    Ok(())
}

extern "C" fn on_signal(signal: c_int) {
    let byte = signal as u8;
    // SAFETY: the descriptor stays open for good, and the pointer is to one byte.
    unsafe { libc::write(WAKER.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
}

/// Kills every tool, and then lets `signal` end this process as it would have.
fn end_everything(signal: c_int) {
    // The lock is kept to the end, so that no other tool starts.
    let running = lock(&RUNNING);
    for &id in running.iter() {
        kill_with_descendants(id);
    }
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // A container's first process is not ended by a signal that it has no handler for.
    std::process::exit(128 + signal);
}

fn kill_with_descendants(id: pid_t) {
    // SAFETY: it takes no pointer. A stopped process can't start a child that we would miss.
    unsafe { libc::kill(id, libc::SIGSTOP) };
    for child in processes().iter().filter(|process| process.parent == id) {
        kill_with_descendants(child.id);
    }
    // SAFETY: as above.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

struct Process {
    id: pid_t,
    parent: pid_t,
    /// How many pages of memory it uses.
    pages: u64,
}

fn processes() -> Vec<Process> {
    let process = |dir: &Path| {
        let id = dir.file_name()?.to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(dir.join("stat")).ok()?;
        // The line is `id (name) state parent …`, and the name may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Process {
            id,
            parent: fields.get(1)?.parse().ok()?,
            pages: fields.get(21)?.parse().ok()?,
        })
    };
    children(Path::new("/proc"))
        .iter()
        .filter_map(|dir| process(dir))
        .collect()
}
