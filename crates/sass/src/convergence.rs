//! Which lanes of a warp run together, and where.
//!
//! One group of lanes runs; the others are parked, each with its own program counter, either ready
//! or waiting for other lanes. The running group changes only when it waits, exits or yields. The
//! compiler relies on that, since all groups share the uniform registers.

use crate::host::{HostVector, Portable, is_clear};
use crate::lanes::{LANES, Lanes, Mask, each, fill, first, has, partition, union};

/// Convergence barriers of a warp: B0 to B15.
pub const CONVERGENCE_BARRIERS: usize = 16;

/// How often lanes may yield before those that wait for them at a BSYNC go on alone.
const PATIENCE: u32 = 8;

/// What a parked group waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    /// Only its turn.
    Turn,
    /// BSYNC: the other `members` of a convergence barrier.
    Reconverge { barrier: usize, members: Mask },
    /// WARPSYNC: the other `members`, at any WARPSYNC with the same mask.
    Sync { members: Mask, mode: SyncMode },
    /// BAR: the rest of the warp, and then the block.
    BlockBarrier,
}

/// How lanes leave a WARPSYNC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncMode {
    /// Together with all others that leave from the same place.
    Plain,
    /// Apart from lanes that gave another mask.
    Exclusive,
    /// As one group, wherever they came from, until ENDCOLLECTIVE sends them back.
    Collective,
}

#[derive(Clone, Copy, Debug)]
struct Group {
    pc: u64,
    lanes: Mask,
    wait: Wait,
}

/// Why no lane of a warp can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    Exited,
    /// Every lane that is left has reached a BAR.
    BlockBarrier,
    /// Lanes wait for each other in different places.
    Deadlock,
}

/// The control state of one warp.
#[derive(Default)]
pub struct Convergence {
    /// The next instruction of the running group.
    pub pc: u64,
    /// The running group.
    pub active: Mask,
    /// The lanes that have not exited.
    pub alive: Mask,
    /// Each lane's view of each convergence barrier. Groups use the same barrier independently, in
    /// recursion for instance, so one mask a warp would not do.
    pub barriers: [Lanes; CONVERGENCE_BARRIERS],
    /// Where each lane goes at ENDCOLLECTIVE. RPCMOV borrows it as scratch space.
    pub resume: [u64; LANES],
    /// The words that describe divergence to the hardware's scheduler. Code saves, clears and restores
    /// them with BMOV. Here the groups hold that state, so nothing else reads the words.
    pub saved: [u32; 16],
    /// Groups whose lanes count as exited for a while.
    suspended: Vec<Group>,
    parked: Vec<Group>,
    /// The lanes that have yielded since a group last reached a BSYNC, and how many times.
    yielded: Mask,
    yields: u32,
}

impl Convergence {
    pub fn reset(&mut self, entry: u64, lanes: Mask) {
        (self.pc, self.active, self.alive) = (entry, lanes, lanes);
        (self.yielded, self.yields) = (0, 0);
        self.saved = Default::default();
        self.parked.clear();
        self.suspended.clear();
    }

    #[inline(always)]
    fn park(&mut self, lanes: Mask, pc: u64, wait: Wait) {
        self.active &= !lanes;
        self.parked.push(Group { pc, lanes, wait });
    }

    /// Sends some of the running lanes to `target`. If any stay, they run first.
    #[inline(always)]
    pub fn branch(&mut self, lanes: Mask, target: u64) {
        if lanes == self.active {
            self.pc = target;
        } else if lanes != 0 {
            self.park(lanes, target, Wait::Turn);
        }
    }

    /// Sends each of `lanes` to a target of its own.
    pub fn scatter(&mut self, lanes: Mask, targets: &[u64; LANES]) {
        for (target, lanes) in partition(lanes, |lane| targets[lane]) {
            self.branch(lanes, target);
        }
    }

    pub fn exit(&mut self, lanes: Mask) {
        self.active &= !lanes;
        self.alive &= !lanes;
    }

    /// BMOV to MEXITED: a device function hides the warp's other groups, and later brings them back.
    pub fn set_alive(&mut self, lanes: Mask) {
        self.alive = lanes;
        self.active &= lanes;
        self.parked.append(&mut self.suspended);
        self.suspended.extend(self.parked.extract_if(.., |group| group.lanes & lanes == 0));
    }

    /// BSSY: `lanes` will meet again at `barrier`.
    #[inline(always)]
    pub fn open_barrier<V: HostVector>(&mut self, barrier: usize, lanes: Mask) {
        let views = &mut self.barriers[barrier];
        for at in 0..LANES / V::WORDS {
            let own = lanes >> (at * V::WORDS);
            V::load(&views.0, at).keep(!own).or(V::splat(lanes).keep(own)).store(&mut views.0, at);
        }
    }

    /// BREAK: nobody waits for `lanes` at `barrier` any more.
    pub fn leave_barrier(&mut self, barrier: usize, lanes: Mask) {
        let views = &mut self.barriers[barrier];
        let fellows = union(|lane| views[lane] & fill(has(lanes, lane)));
        for lane in each(fellows) {
            views[lane] &= !lanes;
        }
        for group in self.parked.iter_mut().filter(|group| group.lanes & fellows != 0) {
            if let Wait::Reconverge { barrier: awaited, members } = &mut group.wait
                && *awaited == barrier
            {
                *members &= !lanes;
            }
        }
    }

    /// Whether `lanes` are the whole running group, and include everyone whom their `masks` name.
    #[inline(always)]
    fn all_present<V: HostVector>(&self, lanes: Mask, masks: &Lanes) -> bool {
        let absent = V::splat(self.alive & !lanes);
        lanes == self.alive
            || lanes == self.active
                && is_clear(lanes, inlined!(|at| V::load(&masks.0, at).and(absent)))
    }

    /// BSYNC: `lanes` wait for the other members of `barrier`.
    #[inline(always)]
    pub fn reconverge<V: HostVector>(&mut self, barrier: usize, lanes: Mask) {
        let views = &self.barriers[barrier];
        if self.all_present::<V>(lanes, views) {
            return;
        }
        let members = views[first(lanes)];
        if lanes != 0
            && is_clear(lanes, inlined!(|at| V::load(&views.0, at).minus(V::splat(members))))
        {
            self.park(lanes, self.pc, Wait::Reconverge { barrier, members });
        } else {
            let views = *views;
            for (members, lanes) in partition(lanes, |lane| views[lane]) {
                self.park(lanes, self.pc, Wait::Reconverge { barrier, members });
            }
        }
        (self.yielded, self.yields) = (0, 0);
    }

    /// WARPSYNC: each of `lanes` waits for the lanes in its mask.
    pub fn synchronise(&mut self, lanes: Mask, masks: &Lanes, mode: SyncMode) {
        let one_mask = || union(|l| (masks[l] ^ masks[first(lanes)]) & fill(has(lanes, l))) == 0;
        if self.all_present::<Portable>(lanes, masks) && (mode == SyncMode::Plain || one_mask()) {
            return;
        }
        for (members, lanes) in partition(lanes, |lane| masks[lane]) {
            self.park(lanes, self.pc, Wait::Sync { members, mode });
        }
    }

    /// BAR: `lanes` wait until [`Self::pass_block_barrier`]. Returns whether they are the whole warp,
    /// which then stays the running group.
    #[inline(always)]
    pub fn wait_for_block(&mut self, lanes: Mask) -> bool {
        if lanes != self.alive {
            self.park(lanes, self.pc, Wait::BlockBarrier);
        }
        lanes == self.alive
    }

    #[inline(always)]
    pub fn pass_block_barrier(&mut self) {
        if !self.parked.is_empty() {
            self.wake(Wait::BlockBarrier);
        }
    }

    /// YIELD: lets other groups run, and returns whether there is one. Lanes that keep yielding may
    /// be waiting for a lock whose holder waits for them at a BSYNC, so in the end the holder is
    /// let through.
    pub fn give_way(&mut self) -> bool {
        if self.parked.is_empty() {
            return false;
        }
        self.yielded |= self.active;
        self.yields += 1;
        self.wake_complete(if self.yields > PATIENCE { self.yielded } else { 0 });
        let others = self.parked.iter().any(|group| group.wait == Wait::Turn);
        if others {
            self.park(self.active, self.pc, Wait::Turn);
        }
        others
    }

    /// Picks a group to run, when none is running.
    #[inline(always)]
    pub fn schedule(&mut self) -> Result<(), Stall> {
        match self.parked[..] {
            _ if self.alive == 0 => Err(Stall::Exited),
            // The two sides of a branch meet again.
            [Group { pc, lanes, wait: wait @ Wait::Reconverge { members, .. } }, other]
                if (other.pc, other.wait) == (pc, wait) && members == lanes | other.lanes =>
            {
                self.parked.clear();
                (self.pc, self.active) = (pc, members);
                Ok(())
            }
            _ => self.schedule_any(),
        }
    }

    fn schedule_any(&mut self) -> Result<(), Stall> {
        self.wake_complete(0);
        loop {
            if let Some(index) = self.parked.iter().position(|group| group.wait == Wait::Turn) {
                let group = self.parked[index];
                self.remove(index);
                (self.pc, self.active) = (group.pc, group.lanes);
                return Ok(());
            }
            if self.waiting(Wait::BlockBarrier) == self.alive {
                return Err(Stall::BlockBarrier);
            }
            // Reconvergence is only a preference: it gives way to explicit synchronisation.
            let mut waits = self.parked.iter().map(|group| group.wait);
            let wait = waits.rfind(|wait| matches!(wait, Wait::Reconverge { .. }));
            self.wake(wait.ok_or(Stall::Deadlock)?);
        }
    }

    /// Keeps the order of the others. There are too few to be worth a call of `memmove`.
    #[inline(always)]
    fn remove(&mut self, index: usize) {
        (index + 1..self.parked.len()).for_each(|later| self.parked.swap(later - 1, later));
        self.parked.pop();
    }

    #[inline(always)]
    fn waiting(&self, wait: Wait) -> Mask {
        self.parked.iter().filter(|group| group.wait == wait).fold(0, |all, g| all | g.lanes)
    }

    /// Wakes the groups whose members have all come. A BSYNC does not wait for `excused` lanes.
    fn wake_complete(&mut self, excused: Mask) {
        let mut index = 0;
        while let Some(&Group { wait, .. }) = self.parked.get(index) {
            index += 1;
            let needed = match wait {
                Wait::Reconverge { members, .. } => members & !excused,
                Wait::Sync { members, .. } => members,
                Wait::Turn | Wait::BlockBarrier => continue,
            };
            if needed & self.alive & !self.waiting(wait) == 0 {
                self.wake(wait);
                index = 0;
            }
        }
    }

    /// Makes the groups that wait for `wait` ready, and merges those that will run together.
    fn wake(&mut self, wait: Wait) {
        let collective = matches!(wait, Wait::Sync { mode: SyncMode::Collective, .. });
        let woken = self.waiting(wait);
        while let Some(pc) = self.parked.iter().find(|g| g.wait == wait).map(|group| group.pc) {
            let mut lanes = 0;
            self.parked.retain(|group| {
                let joins = group.wait == wait && (collective || group.pc == pc);
                lanes |= group.lanes & fill(joins);
                !joins
            });
            self.parked.push(Group { pc, lanes, wait: Wait::Turn });
        }
        if let Wait::Reconverge { barrier, members } = wait {
            for straggler in each(members & !woken) {
                self.barriers[barrier][straggler] &= !woken;
            }
        }
    }
}
