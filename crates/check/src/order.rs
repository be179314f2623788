//! Happens-before between operations, by vector clocks over the driver's timelines.
//!
//! The host is one more timeline. Its threads share a clock, since their own locks cannot be seen: what
//! one has waited for, all know.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use check_abi::{Awaited, Point, Role};
use rustc_hash::FxHashMap;

use crate::checker;
use crate::report::Stack;

/// A timeline's place in every clock.
pub type TimelineId = usize;
pub const HOST: TimelineId = 0;

/// For each timeline, the last step that is known to have ended.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub fn get(&self, timeline: TimelineId) -> u64 {
        self.0.get(timeline).copied().unwrap_or(0)
    }

    fn raise(&mut self, timeline: TimelineId, step: u64) {
        self.0.resize(self.0.len().max(timeline + 1), 0);
        self.0[timeline] = self.0[timeline].max(step);
    }

    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Keeps only what `other` knows too.
    pub fn meet(&mut self, other: &Moment) {
        (0..).zip(&mut self.0).for_each(|(timeline, own)| *own = other.knows(timeline).min(*own));
    }

    pub fn covers(&self, moment: &Moment) -> bool {
        self.get(moment.timeline) >= moment.step
    }

    fn learn(&mut self, moment: &Moment) {
        self.join(&moment.before);
        self.raise(moment.timeline, moment.step);
    }
}

/// Joins `other` into a clock that steps may share, which is copied only if that changes it.
fn join_shared(clock: &mut Arc<Clock>, other: &Clock) {
    if (0..).zip(&other.0).any(|(timeline, &step)| step > clock.get(timeline)) {
        Arc::make_mut(clock).join(other);
    }
}

/// A step, and all that it follows.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub timeline: TimelineId,
    pub step: u64,
    /// What it follows besides its own timeline's earlier steps.
    pub before: Arc<Clock>,
}

impl Moment {
    /// The last step of `timeline` that this is or follows.
    pub fn knows(&self, timeline: TimelineId) -> u64 {
        if timeline == self.timeline { self.step } else { self.before.get(timeline) }
    }

    pub fn follows(&self, other: &Self) -> bool {
        self.knows(other.timeline) >= other.step
    }

    /// Whether one of the two follows the other, or may through a gate.
    pub fn is_ordered_with(&self, other: &Self) -> bool {
        self.follows(other) || other.follows(self) || {
            let gates = checker().gates.read();
            gates.lie_between(self, other) || gates.lie_between(other, self)
        }
    }
}

/// The steps that wait for something that the checker cannot see, such as a value that the host is to
/// write. A gate may have waited for anything that does not follow it.
#[derive(Default)]
pub struct Gates(FxHashMap<TimelineId, BTreeSet<u64>>);

impl Gates {
    pub fn add(&mut self, timeline: TimelineId, step: u64) {
        self.0.entry(timeline).or_default().insert(step);
    }

    pub fn wants_pruning(&self) -> bool {
        self.0.values().any(|steps| steps.len() > 1)
    }

    /// Of a timeline's gates that every operation to come will follow, only the last matters.
    pub fn forget(&mut self, settled: &Clock) {
        for (&timeline, steps) in &mut self.0 {
            while steps.iter().nth(1).is_some_and(|&next| next <= settled.get(timeline)) {
                steps.pop_first();
            }
        }
    }

    fn lie_between(&self, earlier: &Moment, later: &Moment) -> bool {
        self.0.iter().any(|(&timeline, steps)| {
            let last = steps.range(..=later.knows(timeline)).next_back();
            last.is_some_and(|&gate| gate > earlier.knows(timeline))
        })
    }
}

/// Something that the program did, or asked for.
pub struct Operation {
    pub moment: Moment,
    /// `None` for an access by the host.
    pub stream: Option<Stream>,
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    /// As `cuStreamGetId` gives it.
    pub id: u64,
    pub role: Role,
    pub context: u64,
}

#[derive(Default)]
struct Timeline {
    semaphore: u64,
    stream: Stream,
    last: u64,
    /// What its next step follows.
    next: Arc<Clock>,
    /// The steps at which `before` changed, back to the last that the host knows of.
    history: VecDeque<(u64, Arc<Clock>)>,
}

/// What the streams of a context wait for without being told.
#[derive(Default)]
struct Context {
    barrier: Clock,
    legacy: Clock,
    blocking: Clock,
    all: Clock,
}

pub struct Order {
    pub host: Clock,
    ids: FxHashMap<u64, TimelineId>,
    timelines: Vec<Timeline>,
    contexts: FxHashMap<u64, Context>,
}

impl Default for Order {
    fn default() -> Self {
        let (host, ids, contexts) = Default::default();
        Self { host, ids, timelines: vec![Timeline::default()], contexts }
    }
}

impl Order {
    /// Timelines are reused, and go on counting. So a new stream follows the last owner of its own.
    pub fn add_stream(&mut self, semaphore: u64, stream: Stream) {
        let id = *self.ids.entry(semaphore).or_insert(self.timelines.len());
        self.timelines.resize_with(self.timelines.len().max(id + 1), Timeline::default);
        let last = reached(semaphore, self.timelines[id].last).max(self.timelines[id].last);
        let timeline = &mut self.timelines[id];
        (timeline.semaphore, timeline.stream, timeline.last) = (semaphore, stream, last);
    }

    pub fn id(&self, semaphore: u64) -> Option<TimelineId> {
        self.ids.get(&semaphore).copied()
    }

    pub fn stream(&self, timeline: TimelineId) -> Stream {
        self.timelines[timeline].stream
    }

    /// Whether the GPU has ended the step.
    pub fn has_run(&self, &Moment { timeline, step, .. }: &Moment) -> bool {
        reached(self.timelines[timeline].semaphore, step) >= step
    }

    /// Notes a stream's next step.
    pub fn step(&mut self, Point { timeline, step }: Point) -> Option<Moment> {
        let id = self.id(timeline)?;
        self.add_implicit_waits(id);
        let Timeline { last, next, history, .. } = &mut self.timelines[id];
        *last = step;
        if history.back().is_none_or(|(_, before)| !Arc::ptr_eq(before, next)) {
            history.push_back((step, next.clone()));
        }
        while history.get(1).is_some_and(|&(first, _)| first <= self.host.get(id)) {
            history.pop_front();
        }
        Some(self.publish(id))
    }

    /// A new moment of the host's own.
    pub fn host_step(&mut self) -> Moment {
        let (step, before) = (self.host.get(HOST) + 1, Arc::new(self.host.clone()));
        self.host.raise(HOST, step);
        Moment { timeline: HOST, step, before }
    }

    fn add_implicit_waits(&mut self, id: TimelineId) {
        let Timeline { stream, next, .. } = &mut self.timelines[id];
        let Context { barrier, legacy, blocking, .. } =
            self.contexts.entry(stream.context).or_default();
        let leaders: &[&Clock] = match stream.role {
            Role::Legacy => &[barrier, blocking],
            Role::Blocking => &[barrier, legacy],
            Role::NonBlocking => &[barrier],
            Role::Barrier | Role::Internal => &[],
        };
        leaders.iter().chain([&&self.host]).for_each(|leader| join_shared(next, leader));
    }

    /// Lets those who wait for a stream without being told see how far it has been queued.
    fn publish(&mut self, id: TimelineId) -> Moment {
        let Timeline { stream, last, next, .. } = &self.timelines[id];
        let moment = Moment { timeline: id, step: *last, before: next.clone() };
        let context = self.contexts.entry(stream.context).or_default();
        context.all.learn(&moment);
        match stream.role {
            Role::Legacy => context.legacy.learn(&moment),
            Role::Blocking => context.blocking.learn(&moment),
            Role::Barrier => context.barrier.learn(&moment),
            Role::NonBlocking | Role::Internal => {}
        }
        moment
    }

    /// `None` for a point that is no step of a stream, such as a user event's.
    pub fn moment(&self, Point { timeline, step }: Point) -> Option<Moment> {
        let id = self.id(timeline).filter(|&id| step <= self.timelines[id].last)?;
        let history = &self.timelines[id].history;
        let place = history.partition_point(|&(first, _)| first <= step).checked_sub(1);
        let before = place.map(|place| history[place].1.clone()).unwrap_or_default();
        Some(Moment { timeline: id, step, before })
    }

    pub fn resolve(&mut self, awaited: Awaited) -> Option<Clock> {
        let mut clock = Clock::default();
        match awaited {
            Awaited::Point(point) => clock.learn(&self.moment(point)?),
            Awaited::Stream(timeline) => {
                let id = self.id(timeline)?;
                if self.timelines[id].stream.role == Role::Legacy {
                    self.add_implicit_waits(id);
                }
                clock.learn(&self.publish(id));
            }
            Awaited::Context(context) => clock.join(&self.contexts.entry(context).or_default().all),
        }
        Some(clock)
    }

    pub fn wait(&mut self, timeline: u64, awaited: Awaited) {
        match (self.id(timeline), self.resolve(awaited)) {
            (Some(id), Some(clock)) => {
                join_shared(&mut self.timelines[id].next, &clock);
                self.publish(id);
            }
            _ => self.gate(timeline),
        }
    }

    /// Makes a stream's next step a gate.
    pub fn gate(&self, timeline: u64) {
        if let Some(id) = self.id(timeline) {
            checker().gates.write().add(id, self.timelines[id].last + 1);
        }
    }

    pub fn host_learns(&mut self, clock: &Clock) {
        self.host.join(clock);
    }

    pub fn host_learns_of(&mut self, moment: &Moment) {
        self.host.learn(moment);
    }
}

/// The 32 bits of a semaphore, widened to the count that is nearest to `near`.
fn reached(semaphore: u64, near: u64) -> u64 {
    // SAFETY: whoever passes the checker a note vouches for the timelines in it.
    let payload = unsafe { AtomicU32::from_ptr(semaphore as *mut u32) }.load(Ordering::Acquire);
    let ahead = payload.wrapping_sub(near as u32).cast_signed();
    near.checked_add_signed(ahead.into()).unwrap_or(payload.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgetting_gates_changes_no_answer_for_later_steps() {
        let at = |step| Moment { timeline: 1, step, ..Moment::default() };
        let answers = |gates: &Gates| {
            let pairs = (0..12).flat_map(|old| (7..12).map(move |new| (at(old), at(new))));
            Vec::from_iter(
                pairs.map(|(a, b)| [gates.lie_between(&a, &b), gates.lie_between(&b, &a)]),
            )
        };
        let mut gates = Gates::default();
        [2, 4, 6, 9].into_iter().for_each(|step| gates.add(1, step));
        let before = answers(&gates);
        gates.forget(&Clock(vec![0, 7]));
        assert_eq!(gates.0[&1], [6, 9].into());
        assert_eq!(answers(&gates), before);
    }
}
