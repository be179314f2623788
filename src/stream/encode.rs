//! The methods that a step becomes, given what its channel did last.

use super::channel::Submission;
use super::history::History;
use super::relay::{RELAY_WORDS, RelayState};
use super::work::{Unit, Work};
use crate::gpfifo::Channel;
use crate::hw::{Acquire, Generation, Options, Pushbuffer, Relays, Slot};
use crate::marker::Point;
use crate::qmd::{Launch, Pool, Rotation};
use crate::settings::SETTINGS;

const WORDS_PER_WAIT: usize = 6;

/// What the channels of a context share.
pub(super) struct Target {
    pub generation: Generation,
    pub slots: Pool,
}

// Aligned so that threads on different channels share no cache line.
#[repr(align(128))]
pub(super) struct ChannelState {
    pub channel: Channel,
    /// The history is as long as the ring, so it holds every unfinished step.
    pub history: History,
    /// Names the channels that are scheduled together with it.
    group: u64,
    slots: Rotation,
    /// `None` for a channel that runs no kernels, or those of several streams.
    relays: Option<RelayState>,
    /// The end of the last step, and the unit that signals it.
    last: Option<(Point, Unit)>,
    /// The latest step of the stream that the channel will have waited for after its last entry.
    passed: Option<Point>,
}

/// The acquires that go before a step's own methods.
struct Waits<'a> {
    methods: Generation,
    group: u64,
    /// The stream's step before, unless the channel keeps that order by itself.
    previous: Option<Point>,
    others: &'a [Point],
}

impl Waits<'_> {
    #[inline]
    fn acquire(&self, push: &mut Pushbuffer<'_>, point: Point) {
        let is_own = point.timeline.channel_group() == self.group;
        let how = if is_own { Acquire::OwnGroup } else { Acquire::Foreign };
        self.methods.acquire(push, point.semaphore(), how);
    }

    #[inline(always)]
    fn push(&self, push: &mut Pushbuffer<'_>) {
        if let Some(previous) = self.previous.filter(|previous| !previous.is_reached()) {
            self.acquire(push, previous);
        }
        self.others.iter().for_each(|&point| self.acquire(push, point));
    }
}

impl ChannelState {
    pub fn new(channel: Channel, group: u64, slots: Rotation, relays: Option<RelayState>) -> Self {
        let history = History::new(SETTINGS.ring_entries as usize);
        Self { channel, history, group, slots, relays, last: None, passed: None }
    }

    #[inline]
    pub fn is_free_for(&self, step: &Submission<'_>) -> bool {
        self.last.is_none_or(|(last, _)| last.is_on(step.done.timeline) || last.is_reached())
    }

    /// Whether there was room for the step.
    #[inline]
    pub fn submit(&mut self, target: &Target, step: &Submission<'_>) -> bool {
        let words = step.work.words() + WORDS_PER_WAIT * (1 + step.waits.points().len());
        let entries = if let Work::Prebuilt { .. } = step.work { 3 } else { 1 };
        if !self.channel.has_room(entries, words + RELAY_WORDS) {
            return false;
        }
        let (methods, unit) = (target.generation, step.work.unit());
        let previous = Some(step.done.previous()).filter(|&own| !self.keeps_order(own, unit));
        let mut waits = Waits { methods, group: self.group, previous, others: step.waits.points() };
        match step.work {
            Work::Launch { launch, parameters, chain: None } => {
                let wants_relay = self.relays.as_mut().is_some_and(|own| own.admits(launch));
                if let Some(relays) = wants_relay.then(|| methods.relays()).flatten() {
                    self.push_relayed(relays, words, &mut waits, launch, parameters, step.done);
                } else if let Ok(slot) = self.slots.take(&target.slots, self.passed, step.done) {
                    self.channel.push(words, |push| {
                        push_launch(push, &waits, launch, parameters, slot, step.done)
                    });
                } else {
                    return false; // Held until a slot comes free.
                }
            }
            _ => self.push_other(words, &waits, step),
        }
        self.channel.flush();

        step.done.timeline.set_channel_group(self.group);
        self.last = Some((step.done, unit));
        self.passed = waits.previous.or(self.passed);
        self.history.add(step.entry());
        true
    }

    /// Whether work for `unit` follows the step that ends at `previous` with no acquire.
    #[inline]
    fn keeps_order(&self, previous: Point, unit: Unit) -> bool {
        match self.last.filter(|&(last, _)| last == previous) {
            None | Some((_, Unit::GridScheduler)) => false,
            // The front end hands a QMD on only after the uploads and reports before it.
            Some((_, Unit::ComputeFrontEnd)) if unit == Unit::GridScheduler => {
                !Options::ACQUIRE_EACH_STEP.is_on()
            }
            Some((_, last_unit)) => last_unit == unit,
        }
    }

    fn push_relayed(
        &mut self,
        relays: &dyn Relays,
        words: usize,
        waits: &mut Waits<'_>,
        launch: &Launch,
        parameters: &[u8],
        done: Point,
    ) {
        let slot = self.slots.take_relayed(self.passed, done);
        let state = self.relays.as_mut().expect("it admitted the launch");
        let (links, leader) = state.link(launch, &slot, done);
        let mut launch = launch.clone();
        relays.link_to_relay(&mut launch.descriptor, &links);
        waits.previous.take_if(|_| links.is_follower);
        self.passed = slot.free_at.or(self.passed);
        self.channel.push(words + RELAY_WORDS, |push| {
            slot.free_at.inspect(|&end| waits.acquire(push, end));
            slot.unwritten_next.inspect(|&next| relays.upload_relay(push, slot.relay, next));
            relays.arm_relay(push, slot.relay);
            push_launch(push, waits, &launch, parameters, slot.launch, done);
            leader.inspect(|&relay| relays.release_relay(push, relay));
        });
    }

    /// Any step but a launch that needs a slot.
    #[inline]
    fn push_other(&mut self, words: usize, waits: &Waits<'_>, step: &Submission<'_>) {
        let (methods, done) = (waits.methods, step.done.semaphore());
        if let &Work::Prebuilt { address, words: length } = step.work {
            self.channel.push(words, |push| {
                // The GPU treats an empty GPFIFO entry as a control entry, so always push one acquire.
                waits.acquire(push, step.done.previous());
                waits.others.iter().for_each(|&point| waits.acquire(push, point));
            });
            self.channel.splice(address, length as usize);
            return self.channel.push(words, |push| methods.report(push, done));
        }
        self.channel.push(words, |push| {
            waits.push(push);
            match step.work {
                Work::Upload { address, data } => methods.upload(push, *address, data),
                Work::Copy(_, transfer) => methods.copy(push, transfer),
                &Work::Clear { address, bytes } => methods.clear(push, address, bytes),
                Work::Wait { condition, .. } => methods.wait_for_value(push, condition),
                Work::Write(word) => methods.write_value(push, word),
                Work::Reduce(word, reduction) => methods.reduce_value(push, word, *reduction),
                Work::Timestamp(point) => {
                    methods.report_time(push, point.semaphore());
                    return methods.report_time(push, done);
                }
                Work::Invalidate(caches) => methods.invalidate(push, *caches),
                Work::SetLocalMemory(memory) => methods.set_local_memory(push, memory),
                Work::SetAside(ways) => methods.set_aside(push, *ways),
                Work::SetTrapHandler(address) => methods.set_trap_handler(push, *address),
                Work::SetTexturePools(pools) => methods.set_texture_pools(push, pools),
                Work::Launch { launch, parameters, chain: Some(ends) } => {
                    methods.upload_launch(push, &launch.descriptor, parameters, ends.last, done);
                    methods.start_launch(push, ends.last);
                    return methods.start_launch(push, ends.first);
                }
                Work::Launch { .. } | Work::Prebuilt { .. } | Work::Interrupt | Work::Nothing => {}
            }
            match step.work.unit() {
                Unit::Host => methods.release(push, done),
                Unit::CopyEngine => methods.report_copies(push, done),
                Unit::ComputeFrontEnd | Unit::GridScheduler => methods.report(push, done),
            }
            if let Work::Interrupt = step.work {
                methods.interrupt(push, done);
            }
        });
    }
}

#[inline(always)]
fn push_launch(
    push: &mut Pushbuffer<'_>,
    waits: &Waits<'_>,
    launch: &Launch,
    parameters: &[u8],
    slot: Slot,
    done: Point,
) {
    // Uploading before the wait overlaps the kernel before.
    waits.methods.upload_launch(push, &launch.descriptor, parameters, slot, done.semaphore());
    waits.push(push);
    waits.methods.start_launch(push, slot);
}
