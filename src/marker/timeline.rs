//! Semaphores that only count up.
//!
//! The GPU reads and writes 32 bits, the only width that has been seen to work on every engine. The
//! host widens them by the number of steps issued, which is never 2^31 ahead. Timelines are never
//! freed and go on counting for their next owner, so a [`Point`] is plain data that stays true for
//! ever, whatever became of its stream or context.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::count;
use crate::KIB;
use crate::check;
use crate::error::Result;
use crate::hw::{Gpu, Memory, Semaphore};
use crate::lock::{Mutex, rank};
use crate::settings::SETTINGS;

/// A timeline's cache line of pinned memory, which every GPU sees at the CPU's address.
#[derive(Default)]
#[repr(C, align(64))]
struct Line {
    payload: AtomicU32,
    _zero: AtomicU32,
    /// Nanoseconds, written by a release with a timestamp.
    time: AtomicU64,
    scratch: AtomicU64,
}

/// Who uses a timeline, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Stream(u64),
    UserEvent(u64),
    Driver,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(id) => write!(f, "stream {id}"),
            Self::UserEvent(handle) => write!(f, "user event {handle:#x}"),
            Self::Driver => f.write_str("the driver"),
        }
    }
}

// Aligned so that threads with streams of their own share no pair of cache lines.
#[repr(align(128))]
pub struct Timeline {
    line: &'static Line,
    issued: AtomicU64,
    channel_group: AtomicU64,
    owner: Mutex<Owner, rank::Leaf>,
}

impl Timeline {
    fn new(line: &'static Line, count: u64) -> &'static Self {
        line.payload.store(count as u32, Ordering::Release);
        let (issued, owner) = (count.into(), Mutex::new(Owner::Driver));
        Box::leak(Box::new(Self { line, issued, channel_group: 0.into(), owner }))
    }

    #[cfg(test)]
    pub fn on_heap(count: u64) -> &'static Self {
        Self::new(Box::leak(Box::default()), count)
    }

    pub fn address(&self) -> u64 {
        self.line.payload.as_ptr() as u64
    }

    pub fn owner(&self) -> Owner {
        *self.owner.lock()
    }

    /// How many steps have finished.
    #[inline]
    pub fn reached(&self) -> u64 {
        count::reached(&self.line.payload, &self.issued)
    }

    /// The last step issued.
    #[inline]
    pub fn last(&'static self) -> Point {
        Point { timeline: self, step: self.issued.load(Ordering::Acquire) }
    }

    /// Names the group of channels that has the latest step, or is 0. It is only a hint, for
    /// whether a channel that waits here should give up its time slice.
    #[inline]
    pub fn channel_group(&self) -> u64 {
        self.channel_group.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set_channel_group(&self, group: u64) {
        self.channel_group.store(group, Ordering::Relaxed);
    }

    /// When the last release with a timestamp happened, in the GPU's nanoseconds.
    pub fn time(&self) -> u64 {
        self.line.time.load(Ordering::Acquire)
    }

    /// Eight pinned bytes that the owner may use as it likes.
    pub fn scratch(&self) -> &AtomicU64 {
        &self.line.scratch
    }
}

/// One step of a timeline.
#[derive(Clone, Copy)]
pub struct Point {
    pub timeline: &'static Timeline,
    pub step: u64,
}

impl Point {
    #[inline]
    pub fn is_reached(self) -> bool {
        self.timeline.reached() >= self.step
    }

    pub fn next(self) -> Self {
        Self { step: self.step + 1, ..self }
    }

    pub fn previous(self) -> Self {
        Self { step: self.step - 1, ..self }
    }

    /// Whether this step is the next on its timeline to end.
    pub fn is_current(self) -> bool {
        self.timeline.reached() + 1 == self.step
    }

    pub fn is_on(self, timeline: &Timeline) -> bool {
        std::ptr::eq(self.timeline, timeline)
    }

    /// Makes this the timeline's last step. Only its owner may, one thread at a time. The step may
    /// have been reached already.
    #[inline]
    pub fn issue(self) {
        self.timeline.issued.store(self.step, Ordering::Release);
    }

    /// Reaches this step from the CPU. A timeline that is further on stays where it is.
    pub fn reach(self) {
        count::advance(&self.timeline.line.payload, self.step);
    }

    /// What the GPU releases or acquires for this step.
    pub fn semaphore(self) -> Semaphore {
        Semaphore { address: self.timeline.address(), payload: self.step as u32 }
    }
}

impl From<Point> for check::Point {
    fn from(Point { timeline, step }: Point) -> Self {
        Self { timeline: timeline.address(), step }
    }
}

impl PartialEq for Point {
    fn eq(&self, other: &Self) -> bool {
        self.is_on(other.timeline) && self.step == other.step
    }
}

impl Eq for Point {}

impl fmt::Debug for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at step {}", self.timeline.owner(), self.step)
    }
}

/// The sole right to issue steps on a timeline. It may be dropped with steps outstanding.
pub struct Lease(&'static Timeline);

struct Pool {
    /// Never freed. Leak checkers must still find a pointer to each.
    pages: Vec<Memory>,
    unused: &'static [Line],
    idle: Vec<&'static Timeline>,
    /// The timelines that were released while they still had unfinished steps.
    draining: Vec<&'static Timeline>,
}

static POOL: Mutex<Pool, rank::TimelinePool> =
    Mutex::new(Pool { pages: Vec::new(), unused: &[], idle: Vec::new(), draining: Vec::new() });

const PAGE_BYTES: u64 = 256 * KIB;

impl Lease {
    /// `gpu` pins more memory when the pool runs out; the timeline works on every GPU.
    pub fn new(gpu: &'static Gpu, owner: Owner) -> Result<Self> {
        let timeline = POOL.lock().take(gpu)?;
        *timeline.owner.lock() = owner;
        timeline.set_channel_group(0);
        Ok(Self(timeline))
    }

    pub fn timeline(&self) -> &'static Timeline {
        self.0
    }

    pub fn last(&self) -> Point {
        self.0.last()
    }
}

impl Deref for Lease {
    type Target = Timeline;

    fn deref(&self) -> &Timeline {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        if self.last().is_reached() { &mut pool.idle } else { &mut pool.draining }.push(self.0);
    }
}

impl Pool {
    fn take(&mut self, gpu: &'static Gpu) -> Result<&'static Timeline> {
        if self.idle.is_empty() && self.unused.is_empty() {
            let drained = self.draining.extract_if(.., |timeline| timeline.last().is_reached());
            self.idle.extend(drained);
            // Growing when a sweep recovers little keeps the sweeps' cost constant for each lease.
            if self.idle.len() <= self.draining.len() {
                let page = self.pages.push_mut(Memory::semaphores(gpu, PAGE_BYTES)?);
                let lines = PAGE_BYTES as usize / size_of::<Line>();
                // SAFETY: the page is kept for ever, aligned and zeroed, and a line is made of atomics.
                self.unused =
                    unsafe { std::slice::from_raw_parts(page.address() as *const Line, lines) };
            }
        }
        Ok(self.idle.pop().unwrap_or_else(|| {
            let line = self.unused.split_off_first().expect("the pool has just grown");
            Timeline::new(line, SETTINGS.first_count)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_stay_ordered_across_the_wrap() {
        let timeline = Timeline::on_heap(u64::from(u32::MAX) - 2);
        let points: Vec<_> = (0..6)
            .map(|_| {
                timeline.last().next().issue();
                timeline.last()
            })
            .collect();
        for (done, point) in points.iter().enumerate() {
            point.reach();
            assert!(points.iter().enumerate().all(|(n, point)| point.is_reached() == (n <= done)));
        }
        points[0].reach();
        assert_eq!(timeline.reached(), u64::from(u32::MAX) + 4, "a late signal moved it back");
    }

    #[test]
    fn a_step_may_finish_before_it_is_issued() {
        let timeline = Timeline::on_heap(u64::from(u32::MAX));
        let point = timeline.last().next();
        point.reach();
        assert!(point.is_reached() && !point.next().is_reached());
    }
}
