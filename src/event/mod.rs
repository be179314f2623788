//! Events, which remember a stream's marker, and user events, which the program signals itself.

mod ipc;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cuda_abi::*;

pub use self::ipc::EventTicket;
use self::ipc::SharedEvent;
use crate::check;
use crate::error::{Error, Result, ensure};
use crate::handle::{Handle, Kind, Table};
use crate::hw::Gpu;
use crate::lock::{Mutex, rank};
use crate::marker::{Lease, Marker, Owner, Point, WaitPolicy};
use crate::stream::{self, Scheduler, Stream, StreamGuard, Work};
use crate::trace;

pub static EVENTS: Table<Event> = Table::new(Kind::Event);
pub static USER_EVENTS: Table<UserEvent> = Table::new(Kind::UserEvent);

bitflags::bitflags! {
    /// `CUevent_flags`.
    #[derive(Clone, Copy, Debug)]
    pub struct Flags: u32 {
        const BLOCKING_SYNC = CU_EVENT_BLOCKING_SYNC;
        const DISABLE_TIMING = CU_EVENT_DISABLE_TIMING;
        const INTERPROCESS = CU_EVENT_INTERPROCESS;
    }
}

pub struct Event {
    pub scheduler: Arc<Scheduler>,
    pub flags: Flags,
    /// Set by stream capture while the last record is one in a captured stream, and otherwise 0.
    pub capture_mark: AtomicU64,
    record: Mutex<Record, rank::EventRecord>,
    /// Takes the place of `record` in an event for several processes.
    shared: Option<Box<SharedEvent>>,
}

#[derive(Default)]
struct Record {
    /// Empty, and so complete, until the event is recorded.
    marker: Marker,
    /// Where the last record leaves its time.
    stamp: Option<Lease>,
    /// The previous record's timestamp, which the next record can reuse.
    spare_stamp: Option<Lease>,
}

impl Record {
    /// For a question that the program gets the answer to.
    fn is_seen_complete(&self) -> bool {
        self.marker.is_complete() && {
            stream::tell_complete(&self.marker);
            true
        }
    }
}

impl Event {
    pub fn new(scheduler: &Arc<Scheduler>, flags: u32) -> Result<Self> {
        let flags = Flags::from_bits(flags).ok_or(Error::InvalidValue)?;
        ensure!(
            !flags.contains(Flags::INTERPROCESS) || flags.contains(Flags::DISABLE_TIMING),
            Error::InvalidValue
        );
        let shared = flags.contains(Flags::INTERPROCESS).then(|| SharedEvent::new(scheduler.gpu));
        Ok(Self::with(scheduler, flags, shared.transpose()?))
    }

    fn with(scheduler: &Arc<Scheduler>, flags: Flags, shared: Option<SharedEvent>) -> Self {
        let (capture_mark, record) = Default::default();
        Self {
            scheduler: scheduler.clone(),
            flags,
            capture_mark,
            record,
            shared: shared.map(Box::new),
        }
    }

    #[inline]
    pub fn mark(&self) -> Option<u64> {
        Some(self.capture_mark.load(Ordering::Relaxed)).filter(|&mark| mark != 0)
    }

    /// The handle with which another process opens the event.
    pub fn export(&self) -> Result<EventTicket> {
        self.shared.as_ref().ok_or(Error::InvalidHandle)?.ticket()
    }

    pub fn open(scheduler: &Arc<Scheduler>, ticket: EventTicket) -> Result<Self> {
        let shared = SharedEvent::open(ticket)?;
        Ok(Self::with(scheduler, Flags::INTERPROCESS | Flags::DISABLE_TIMING, Some(shared)))
    }

    pub fn record(&self, stream: &Arc<Stream>) -> Result<()> {
        ensure!(Arc::ptr_eq(&self.scheduler, &stream.scheduler), Error::InvalidHandle);
        self.capture_mark.store(0, Ordering::Relaxed);
        if let Some(shared) = &self.shared {
            if check::is_on() {
                // The checker cannot follow the shared page, so a record of this process is also kept here.
                let marker = stream.lock()?.snapshot()?;
                self.record.lock().marker = marker;
            }
            return shared.record(stream);
        }
        let is_timed = !self.flags.contains(Flags::DISABLE_TIMING);
        let is_blocking = self.flags.contains(Flags::BLOCKING_SYNC);
        let mut guard = if is_timed || is_blocking { stream.lock()? } else { stream.lock_now() };
        // The record's lock is not held while queueing, since the legacy stream locks other streams.
        let stamp = is_timed.then(|| self.queue_timestamp(&mut guard)).transpose()?;
        let marker = guard.snapshot()?;
        if is_blocking && !marker.is_complete() {
            guard.push(&Work::Interrupt)?;
        }
        let mut record = self.record.lock();
        record.marker = marker;
        record.spare_stamp = mem::replace(&mut record.stamp, stamp);
        Ok(())
    }

    fn queue_timestamp(&self, guard: &mut StreamGuard<'_>) -> Result<Lease> {
        // An earlier record that is still to run keeps its own place for the time.
        let spare = self.record.lock().spare_stamp.take().filter(|stamp| stamp.last().is_reached());
        let stamp = spare.map_or_else(|| Lease::new(self.scheduler.gpu, Owner::Driver), Ok)?;
        guard.push(&Work::Timestamp(stamp.last().next()))?;
        stamp.last().next().issue();
        Ok(stamp)
    }

    /// Records some of the work of the event's context, through `helper`, a stream that has none.
    pub fn record_work(&self, work: &Marker, helper: &Arc<Stream>) -> Result<()> {
        helper.lock()?.wait_for(work)?;
        self.record(helper)
    }

    pub fn marker(&self) -> Marker {
        self.record.lock().marker.clone()
    }

    /// Makes a stream wait for the last record. A later record does not change what it waits for.
    pub fn hold(&self, stream: &Arc<Stream>) -> Result<()> {
        if let Some(shared) = &self.shared {
            stream.tell_gate();
            return shared.hold(stream);
        }
        let marker = self.marker();
        match Arc::ptr_eq(&self.scheduler, &stream.scheduler) {
            true => stream.lock_now().wait_for(&marker),
            false => stream.lock()?.wait_for_outside(&marker),
        }
    }

    pub fn is_complete(&self) -> Result<bool> {
        let is_complete = match &self.shared {
            Some(shared) => shared.is_complete() && self.record.lock().is_seen_complete(),
            None => self.record.lock().is_seen_complete(),
        };
        self.scheduler.check().map(|()| is_complete)
    }

    pub fn synchronize(&self) -> Result<()> {
        if let Some(shared) = &self.shared {
            let outcome = shared.synchronize(&self.scheduler);
            return outcome.inspect(|()| stream::tell_complete(&self.marker()));
        }
        let policy = match self.scheduler.wait_policy() {
            _ if self.flags.contains(Flags::BLOCKING_SYNC) => WaitPolicy::Block,
            // No interrupt follows this event's record.
            WaitPolicy::Block => WaitPolicy::Auto,
            policy => policy,
        };
        self.scheduler.wait(self.marker(), policy)
    }

    /// The GPU's time at the last record, if that has run.
    fn time(&self) -> Result<Option<u64>> {
        let record = self.record.lock();
        let stamp = record.stamp.as_ref().ok_or(Error::InvalidHandle)?;
        Ok(record.is_seen_complete().then(|| stamp.time()))
    }

    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        ensure!(Arc::ptr_eq(&self.scheduler, &start.scheduler), Error::InvalidHandle);
        let (start, end) = (start.time()?, self.time()?);
        self.scheduler.check()?;
        let (start, end) = start.zip(end).ok_or(Error::NotReady)?;
        Ok((end.wrapping_sub(start).cast_signed() as f64 / 1e6) as f32)
    }
}

/// A timeline that the CPU advances. It is signalled when its last step has been reached, and a
/// reset issues one more step, so streams that waited for an earlier signal stay released.
pub struct UserEvent {
    timeline: Lease,
    resetting: Mutex<(), rank::UserEvent>,
}

impl UserEvent {
    /// A new event is unsignalled.
    pub fn new(gpu: &'static Gpu, handle: Handle) -> Result<Self> {
        let event = Self {
            timeline: Lease::new(gpu, Owner::UserEvent(handle.0))?,
            resetting: Mutex::new(()),
        };
        event.reset();
        Ok(event)
    }

    /// The point that the next signal reaches, or that the last one has.
    pub fn point(&self) -> Point {
        self.timeline.last()
    }

    pub fn signal(&self) {
        if trace::wants(trace::Interest::FILE) && !self.point().is_reached() {
            stream::trace_signal(self.point());
        }
        self.point().reach();
    }

    pub fn reset(&self) {
        let _resetting = self.resetting.lock();
        if self.point().is_reached() {
            self.point().next().issue();
        }
    }
}

impl Drop for UserEvent {
    /// A destroyed event can never be signalled, so this releases the streams that wait for it.
    fn drop(&mut self) {
        self.signal();
    }
}
