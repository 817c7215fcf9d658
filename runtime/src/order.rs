//! Keeps our copies and frees in order with kernels, without waiting for the whole device.
//!
//! Such a wait would ruin any graph capture on the device, in any thread. So we wait for two things only: the legacy
//! default stream, which itself waits for all blocking streams; and a *mark*, an event that follows our last launch on
//! each other stream. The mark is recorded with the launch: later the stream may be gone, or capturing.

use crate::driver::{CAPTURE_IMPLICIT, Driver, Handle, Relaxed, call};
use crate::{Device, Result, StreamRef, lock};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// With more streams than this in use, a launch waits for the oldest mark. The table never grows, so that a launch
/// allocates nothing.
const MAX_MARKS: usize = 64;

/// What a device knows of the work that is queued on it. Its methods need the device's context to be current.
pub(crate) struct Work {
    driver: &'static Driver,
    /// How many of [`Interest`] there are.
    interests: AtomicUsize,
    marks: Mutex<Marks>,
}

struct Marks {
    /// The oldest first.
    list: Vec<Mark>,
    /// The number of the newest mark, and of the newest that has been waited for with all before it.
    newest: u64,
    settled: u64,
}

struct Mark {
    stream: StreamKey,
    event: Handle,
    number: u64,
}

/// What tells streams apart.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamKey {
    /// No other stream of the process will have it. Drivers for CUDA 12 give one.
    Id(u64),
    /// A new stream may get the handle of a destroyed one whose kernels still run.
    Handle(Handle),
}

/// Has all launches marked for as long as it lives.
pub(crate) struct Interest(Device);

impl Interest {
    pub fn new(device: &Device) -> Self {
        device.work().interests.fetch_add(1, Ordering::Relaxed);
        Self(device.clone())
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.work().interests.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Marks {
    fn unsettled(&self) -> impl Iterator<Item = Handle> {
        let marks = self.list.iter().filter(|mark| mark.number > self.settled);
        marks.map(|mark| mark.event)
    }
}

impl Work {
    pub fn new(driver: &'static Driver) -> Self {
        Self {
            driver,
            interests: AtomicUsize::new(0),
            marks: Mutex::new(Marks {
                list: Vec::with_capacity(MAX_MARKS),
                newest: 0,
                settled: 0,
            }),
        }
    }

    /// Whether some buffer or global could need to know of a launch.
    #[inline]
    pub fn is_of_interest(&self) -> bool {
        self.interests.load(Ordering::Relaxed) > 0
    }

    /// Has [`settle`](Self::settle) wait for what has just been queued on `stream`, which is not capturing.
    #[inline]
    pub fn note(&self, stream: StreamRef<'_>) -> Result<()> {
        if stream.is_blocking {
            Ok(())
        } else {
            self.mark(stream.handle)
        }
    }

    fn key(&self, stream: Handle) -> StreamKey {
        let mut id = 0;
        match self.driver.cuStreamGetId {
            // SAFETY: the pointer is valid, and the stream has just been used.
            Some(get_id) if unsafe { get_id(stream, &mut id) } == 0 => StreamKey::Id(id),
            _ => StreamKey::Handle(stream),
        }
    }

    fn mark(&self, stream: Handle) -> Result<()> {
        let driver = self.driver;
        let key = self.key(stream);
        let mut marks = lock(&self.marks);
        // SAFETY: the events are ours, and the stream has just been used.
        unsafe {
            let event = if let Some(at) = marks.list.iter().position(|mark| mark.stream == key) {
                if let StreamKey::Handle(_) = key {
                    // The old mark may be another stream's, so the new one must cover it.
                    call!(driver, cuStreamWaitEvent(stream, marks.list[at].event, 0))?;
                }
                marks.list.remove(at).event
            } else if marks.list.len() == MAX_MARKS {
                let _relaxed = Relaxed::new(driver);
                call!(driver, cuEventSynchronize(marks.list[0].event))?;
                marks.list.remove(0).event
            } else {
                driver.untimed_event()?
            };
            marks.newest += 1;
            let number = marks.newest;
            marks.list.push(Mark {
                stream: key,
                event,
                number,
            });
            call!(driver, cuEventRecord(event, stream))
        }
    }

    /// Waits for the work that we have queued, and for all on blocking streams.
    pub fn settle(&self) -> Result<()> {
        let driver = self.driver;
        if driver.is_default_stream_barred() {
            return Err(driver.error(CAPTURE_IMPLICIT, "waiting for the default stream"));
        }
        let _relaxed = Relaxed::new(driver);
        // The events are destroyed only with the device, so other threads can launch meanwhile.
        let (events, newest): (Vec<_>, _) = {
            let marks = lock(&self.marks);
            (marks.unsettled().collect(), marks.newest)
        };
        for event in events {
            // SAFETY: the event is ours.
            unsafe { call!(driver, cuEventSynchronize(event))? };
        }
        {
            let mut marks = lock(&self.marks);
            marks.settled = marks.settled.max(newest);
        }
        // SAFETY: the null stream is the context's default one.
        unsafe { call!(driver, cuStreamSynchronize(Handle::NULL)) }
    }

    /// Makes later work on `stream` wait for the marks.
    pub fn follow_marks(&self, stream: Handle) -> Result<()> {
        for event in lock(&self.marks).unsettled() {
            // SAFETY: the event is ours, and the caller's stream is alive.
            unsafe { call!(self.driver, cuStreamWaitEvent(stream, event, 0))? };
        }
        Ok(())
    }

    pub fn close(&mut self) {
        for mark in lock(&self.marks).list.drain(..) {
            // SAFETY: the event is ours, and nothing else can use it now.
            unsafe { (self.driver.cuEventDestroy_v2)(mark.event) };
        }
    }
}
