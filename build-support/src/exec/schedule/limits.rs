//! What a scheduler has to share out.

use crate::Result;
use crate::base::memory;
use crate::config::{env, variables};

/// How much may run at once.
pub(crate) struct Limits {
    pub jobs: usize,
    pub jobserver: Option<jobserver::Client>,
    /// How many steps may be with a launcher that sends them to other machines. Those take none of
    /// this machine's jobs or memory.
    pub remote_jobs: Option<usize>,
    /// `CUKILN_MEMORY`.
    pub memory: Option<u64>,
    /// Whether this build leaves the memory to those that started before it, even if it can then run nothing. That is
    /// for `cukiln-nvcc`, where many small builds are really one.
    pub yields: bool,
    /// Asks the system what is free.
    pub free_memory: fn() -> Option<u64>,
}

impl Limits {
    /// At most `jobs`, within the jobserver and the memory that there are.
    pub fn of_this_machine(jobs: usize) -> Result<Self> {
        Ok(Self {
            jobs,
            jobserver: env::jobserver(),
            remote_jobs: None,
            memory: variables::size("CUKILN_MEMORY")?,
            yields: false,
            free_memory: memory::available,
        })
    }
}

/// The memory of the other builds on this machine.
#[derive(Clone, Copy, Default)]
pub(in crate::exec) struct Others {
    /// What the builds that we make room for expect to take on top of what they use now.
    pub growth: u64,
    /// If we yield: what is used by the builds that go before us, and by those that yield to us.
    pub ahead: u64,
    pub behind: u64,
}
