//! The part of a stream that waits on the host: host functions, and steps that no channel could
//! take. The dispatcher moves it along.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::channel::Submission;
use super::{HistoryEntry, State, Stream, Summary, Work, dispatcher, workers};
use crate::check::{self, Note};
use crate::error::{Error, Result};
use crate::hw::{Engine, Surface, Transfer, ValueWait};
use crate::marker::{Lease, Marker, Owner, Point};

/// A queue that has drained gives back the memory for steps beyond this many.
const KEPT_CAPACITY: usize = 64;

pub(super) struct Held {
    pub work: Work<'static>,
    pub waits: Marker,
    pub done: Point,
}

pub(super) struct Call {
    pub function: Box<dyn FnOnce(Result<()>) + Send>,
    /// What the call waits for, including the stream's previous step.
    pub waits: Marker,
    pub done: Point,
}

/// Fetches a word of video memory again and again, for a wait that has no channel to block.
pub(super) struct Probe {
    timeline: Lease,
    last_channels: [u8; 3],
    has_fetched: bool,
}

/// What one visit of the dispatcher achieved.
pub(super) struct Visit {
    pub has_moved: bool,
    pub has_more: bool,
    /// What the stream waits for, if its next step is still on the host.
    pub obstacle: Option<Point>,
}

impl Stream {
    /// Submits or starts whatever no longer has to wait.
    pub(super) fn advance(self: &Arc<Self>) -> Visit {
        let mut state = self.state.lock();
        let before = state.held.len() + state.calls.len();
        while !state.held.is_empty() && self.release_first(&mut state) {
            state.held.pop_front();
        }
        if let Some(call) = state.calls.pop_front_if(|call| call.waits.is_complete()) {
            state.last_call = Some(call.done);
            let stream = self.clone();
            workers::run(move || stream.run_call(call));
        }
        let after = state.held.len() + state.calls.len();
        state.is_watched = after > 0;
        if after == 0 {
            state.held.shrink_to(KEPT_CAPACITY);
            state.calls.shrink_to(KEPT_CAPACITY);
        }
        let held = state.held.front().map(|held| (held.done, &held.waits));
        let call = state.calls.front().map(|call| (call.done, &call.waits));
        let next = held.into_iter().chain(call).find(|(done, _)| done.is_current());
        let obstacle = next.and_then(|(_, waits)| waits.obstacle());
        Visit { has_moved: after < before, has_more: after > 0, obstacle }
    }

    fn run_call(&self, Call { function, done, .. }: Call) {
        let call = || crate::trace::sanitizer::in_order(|| function(self.scheduler.check()));
        check::tell(|| Note::HostFunction(done.into()));
        if panic::catch_unwind(AssertUnwindSafe(call)).is_err() {
            self.scheduler.stop(Error::Unknown);
        }
        let state = self.state.lock();
        done.reach();
        if state.is_abandoned {
            self.skip_to_next_call(&state);
        }
        drop(state);
        dispatcher::wake();
    }

    fn release_first(&self, state: &mut State) -> bool {
        let State { held, last_channels, probe, .. } = state;
        let Held { work, waits, done } = &mut held[0];
        waits.prune();
        let step = Submission { stream: self.id, work, waits, done: *done };
        if self.scheduler.submit(last_channels, &step) {
            *probe = None;
            return true;
        }
        let Work::Wait { condition, on_host } = step.work else { return false };
        if !step.is_ready() {
            return false;
        }
        let value = match on_host {
            // SAFETY: the word was pinned and aligned when the wait was queued, and freeing or
            // unregistering memory waits for the work that is queued.
            true => Some(unsafe { condition.word.read() }),
            false => self.fetch(probe, condition),
        };
        let is_met = value.is_some_and(|value| condition.is_met_by(value));
        if is_met {
            *probe = None;
            done.reach();
        }
        is_met
    }

    /// The value that the last fetch found, once it has ended. The next fetch starts then.
    fn fetch(&self, probe: &mut Option<Probe>, condition: &ValueWait) -> Option<u64> {
        if probe.is_none() {
            let timeline = Lease::new(self.scheduler.gpu, Owner::Driver).ok()?;
            *probe = Some(Probe { timeline, last_channels: [0; 3], has_fetched: false });
        }
        let probe = probe.as_mut().filter(|probe| probe.timeline.last().is_reached())?;
        let scratch = probe.timeline.scratch();
        let value = probe.has_fetched.then(|| scratch.load(Ordering::Acquire));
        let transfer = Transfer {
            from: Surface::linear(condition.word.address),
            to: Surface::linear(scratch.as_ptr() as u64),
            width: condition.word.bytes(),
            height: 1,
        };
        let (work, done) = (Work::Copy(Engine::Download, transfer), probe.timeline.last().next());
        let step = Submission { stream: self.id, work: &work, waits: &Marker::default(), done };
        if self.scheduler.submit(&mut probe.last_channels, &step) {
            done.issue();
            probe.has_fetched = true;
        }
        value
    }

    /// Ends every step without running it, since the context's channels are gone. Host functions are
    /// still called, in order, and learn of the fault.
    pub(super) fn abandon(&self) {
        let mut state = self.state.lock();
        state.held.clear();
        (state.probe, state.is_abandoned) = (None, true);
        for Call { waits, .. } in &mut state.calls {
            let is_work = |point: &Point| matches!(point.timeline.owner(), Owner::Stream(_));
            *waits = waits.points().iter().copied().filter(is_work).collect();
        }
        self.skip_to_next_call(&state);
    }

    fn skip_to_next_call(&self, state: &State) {
        if state.last_call.is_none_or(Point::is_reached) {
            state.calls.front().map_or(self.last(), |call| call.done.previous()).reach();
        }
    }

    /// The first step of each kind that waits on the host.
    pub(super) fn held_entries(&self) -> impl Iterator<Item = HistoryEntry> {
        let state = self.state.lock();
        let entry = |what, waits, done| HistoryEntry::new(self.id, what, done, waits);
        let held =
            state.held.front().map(|held| entry(held.work.summary(), &held.waits, held.done));
        let call =
            state.calls.front().map(|call| entry(Summary::HostFunction, &call.waits, call.done));
        held.into_iter().chain(call)
    }
}
