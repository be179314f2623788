//! Watches one cluster run, and hands each of the interpreter's events to the part that checks it.

mod accesses;
mod comparing;
mod pieces;
mod sites;
mod vouching;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use check_log::Kind;
use rustc_hash::FxHashSet;
use sass::inst::Opcode;
use sass::lanes::first;
use sass::{
    Access, Caches, Cause, Cluster, Decision, Event, Fault, FaultKind, Matrix, MemoryOrder,
    Observer, Origin, Series, Space, StoredData, Turn, Undefined, WarpAccess,
};

use self::pieces::Written;
use self::sites::Sites;
use super::clocks::Clocks;
use super::copies::{self, Copies};
use super::divergence::{Complaint, Divergence, Place};
use super::races::Memo;
use super::regions::Regions;
use super::shared::Shared;
use super::stamps::Stamper;
use super::undefined::{CauseCache, Local};
use super::{Launch, TURNS_WORKED};
use crate::checker;
use crate::memory::{State, UndefinedRead};
use crate::report::{Report, Thread};

/// A cluster whose warps only poll each other for this long, and for this many turns, is deadlocked.
const MAX_STANDSTILL: (Duration, u32) = (Duration::from_secs(2), 1000);

/// All that is kept for a cluster. The launch's next cluster takes it over.
pub struct Scratch {
    pub regions: Regions,
    sites: Sites,
    shared: Shared,
    local: Vec<Local>,
    clocks: Clocks,
    copies: Copies,
    divergence: Divergence,
    stamper: Stamper,
    memo: Memo,
    causes: CauseCache,
    /// The states of what a copy has just read, for its write.
    carried: Vec<State>,
    reported: FxHashSet<(Kind, u64)>,
    /// Whether a warp has done anything but poll within the cluster.
    has_advanced: bool,
}

/// Checks one cluster of a launch.
pub struct ClusterCheck {
    launch: Arc<Launch>,
    cluster: u64,
    /// `None` once the cluster has finished.
    scratch: Option<Box<Scratch>>,
    /// Since when it has only polled, and for how many turns.
    standstill: Option<(Instant, u32)>,
}

impl ClusterCheck {
    pub fn new(launch: &Arc<Launch>, cluster: u64) -> Self {
        let kernel = &launch.kernel;
        let idle = launch.idle.lock().pop();
        let mut scratch = idle.unwrap_or_else(|| Box::new(Scratch::new(launch)));
        if scratch.clocks.is_running_out() {
            (scratch.clocks, scratch.shared) = (Clocks::default(), Shared::new(launch));
        }
        let (blocks, block_warps) = (kernel.grid.cluster_blocks() as usize, kernel.block_warps());
        let first_epoch = scratch.clocks.start(blocks, block_warps);
        copies::end(scratch.copies.take_all(), &scratch.shared.cells, 0, 0);
        scratch.stamper.start(cluster, first_epoch);
        scratch.divergence.start(blocks, block_warps);
        scratch.shared.start();
        scratch.local.iter_mut().for_each(|local| local.0.clear());
        scratch.memo.knowledge.clear();
        Self { launch: launch.clone(), cluster, scratch: Some(scratch), standstill: None }
    }

    /// As [`Cluster::run`].
    pub fn run(
        &mut self,
        cluster: &mut Cluster,
        caches: &mut Caches,
        budget: u64,
    ) -> Result<Turn, Box<Fault>> {
        let Some(scratch) = &mut self.scratch else { return Ok(Turn::Finished) };
        let mut watcher = Watcher { launch: &self.launch, cluster: self.cluster, scratch };
        let mut turn = cluster.run_observed(caches, budget, &mut watcher);
        let is_waiting = matches!(turn, Ok(Turn::Waiting));
        if !is_waiting {
            TURNS_WORKED.fetch_add(1, Ordering::Relaxed);
        }
        if std::mem::take(&mut watcher.scratch.has_advanced) || !is_waiting {
            watcher.scratch.divergence.forget_polls();
            self.standstill = None;
        } else {
            let (since, turns) = self.standstill.get_or_insert_with(|| (Instant::now(), 0));
            *turns += 1;
            if *turns > MAX_STANDSTILL.1 && since.elapsed() > MAX_STANDSTILL.0 {
                turn = watcher.find_deadlock().map_or(turn, Err);
            }
        }
        match &turn {
            Err(fault) => {
                watcher.explain(fault);
                checker().program.lock().note_fault(&self.launch.kernel.operation);
            }
            Ok(Turn::Finished) => self.launch.idle.lock().extend(self.scratch.take()),
            Ok(_) => {}
        }
        turn
    }
}

impl Scratch {
    fn new(launch: &Launch) -> Self {
        Self {
            regions: Regions::default(),
            sites: Sites::default(),
            shared: Shared::new(launch),
            local: (0..launch.kernel.warps()).map(|_| Local::default()).collect(),
            clocks: Clocks::default(),
            copies: Copies::default(),
            divergence: Divergence::default(),
            stamper: Stamper::default(),
            memo: Memo::default(),
            causes: CauseCache::default(),
            carried: Vec::new(),
            reported: FxHashSet::default(),
            has_advanced: false,
        }
    }
}

struct Watcher<'a> {
    launch: &'a Launch,
    cluster: u64,
    scratch: &'a mut Scratch,
}

fn verb(access: Access) -> &'static str {
    if access == Access::Read { "read" } else { "written" }
}

fn noun(access: Access) -> &'static str {
    match access {
        Access::Read => "a read",
        Access::Write => "a write",
        Access::Atomic => "an atomic",
    }
}

impl Watcher<'_> {
    /// The agent that an event comes from.
    #[inline(always)]
    fn resume(&mut self, origin: &Origin) -> usize {
        let agent = origin.rank as usize * self.scratch.clocks.block_warps + origin.warp as usize;
        self.scratch.clocks.resume(agent, &self.launch.releases);
        agent
    }

    fn thread(&self, origin: &Origin, lane: usize) -> Thread {
        let kernel = self.launch.kernel.clone();
        let thread = Some(kernel.grid.thread_at(origin.warp, lane));
        Thread { kernel, block: origin.block, thread, pc: origin.pc }
    }

    /// Whether this is the first such finding at an instruction that this thread of the model has seen.
    fn is_new(&mut self, kind: Kind, pc: u64) -> bool {
        self.scratch.reported.insert((kind, pc))
    }

    #[inline]
    fn report_complaints(&mut self) {
        while let Some(Complaint { kind, message, parties }) =
            self.scratch.divergence.complaints.pop()
        {
            if self.is_new(kind, parties[0].1.pc) {
                let report = Report::new(kind, message.into());
                let add = |all: Report, (verb, place)| all.party(verb, self.thread_at(place));
                parties.into_iter().fold(report, add).folded_by_first().send();
            }
        }
    }

    fn thread_at(&self, Place { agent, lane, pc }: Place) -> Thread {
        self.launch.kernel.thread(self.cluster, agent, lane, pc)
    }

    fn report_use(&mut self, cause: Cause, what: &str, thread: Thread) {
        // No instruction lies at so low an address, so this key is the cause's own.
        if self.is_new(Kind::Uninitialised, cause.0.into()) {
            let read = checker().causes.lock().get(cause);
            read.report(what, ("used".into(), thread.into()));
        }
    }

    fn find_deadlock(&self) -> Option<Box<Fault>> {
        let divergence = &self.scratch.divergence;
        let poll = divergence.last_poll.filter(|_| divergence.is_stuck())?;
        let Thread { block, thread, pc, .. } = self.thread_at(poll);
        let (kind, thread) = (FaultKind::Deadlock, thread?);
        checker()
            .is_on(Kind::Deadlock.check())
            .then(|| Box::new(Fault { kind, pc, instruction: "a poll", block, thread }))
    }

    /// Makes a finding of a fault that is one of the checker's kinds.
    fn explain(&mut self, fault: &Fault) {
        let &Fault { pc, block, thread, .. } = fault;
        let (view, mut owner) = (&self.launch.view, None);
        let mut locate = |space, address: u64| match space {
            Space::Global => {
                owner = view.plausible_owner(address);
                owner.map_or(format!("at {address:#x}, in no allocation"), |it| it.locate(address))
            }
            Space::Shared => {
                format!("at byte {} of shared memory", self.launch.shared_offset(address))
            }
            Space::Local => format!("at {address:#x} in local memory"),
            Space::Tensor => format!("at {address:#x} in tensor memory"),
        };
        let (kind, message) = match fault.kind {
            FaultKind::Mmu { address, access, .. } => (
                Kind::OutOfBounds,
                format!("{} faults {}", noun(access), locate(Space::Global, address)),
            ),
            FaultKind::OutOfRange { space, address } => {
                (Kind::OutOfBounds, format!("an access faults {}", locate(space, address)))
            }
            FaultKind::Misaligned { space, address } => {
                (Kind::Misaligned, format!("an access is misaligned {}", locate(space, address)))
            }
            FaultKind::InvalidAddressSpace { .. }
            | FaultKind::InvalidConstant { .. }
            | FaultKind::OutsideSurface => (Kind::OutOfBounds, fault.kind.to_string()),
            FaultKind::Deadlock => {
                (Kind::Deadlock, "the threads of a block all wait for each other".into())
            }
            _ => return,
        };
        if !self.scratch.reported.contains(&(Kind::UseAfterFree, pc)) && self.is_new(kind, pc) {
            let thread =
                Thread { kernel: self.launch.kernel.clone(), block, thread: Some(thread), pc };
            let verb = if kind == Kind::Deadlock { "awaited" } else { "made" };
            owner
                .into_iter()
                .fold(Report::new(kind, message).party(verb, thread), Report::memory)
                .send();
        }
    }

    fn synchronise(&mut self, agent: usize, origin: &Origin, event: Event) {
        if matches!(event, Event::MbarrierSignalled { .. }) {
            self.record_deferred();
            self.scratch.shared.deferred = None;
        }
        let (Scratch { clocks, copies, divergence, shared, .. }, releases) =
            (&mut *self.scratch, &self.launch.releases);
        match event {
            Event::Fence { scope, .. } => clocks.fence(agent, scope, self.cluster, releases),
            Event::Converged => clocks.synchronise_lanes(agent, origin.lanes, origin.alive),
            Event::WarpBarrier { lanes, members } => {
                if let Some(met) = divergence.meet(agent, origin, lanes, members) {
                    clocks.synchronise_lanes(agent, met, origin.alive);
                }
            }
            Event::Exited { lanes } => {
                let alive = origin.alive & !lanes;
                divergence.exit(agent, lanes, alive == 0);
                while let Some(met) = divergence.end_meeting(agent, alive) {
                    clocks.synchronise_lanes(agent, met, alive);
                }
                if alive == 0 {
                    clocks.exit(agent, releases);
                }
            }
            Event::BlockBarrier { barrier, threads, waits } => {
                divergence.arrive(agent, origin, threads == 0 && waits, waits);
                clocks.arrive(agent, barrier as usize, releases);
            }
            Event::BarrierOpened { barrier, warps } => {
                divergence.open(origin.rank as usize, warps);
                clocks.open(origin.rank as usize, barrier as usize, warps, releases);
                if let Some(deferred) = &mut shared.deferred
                    && divergence.are_all(warps)
                {
                    deferred.pass_barrier(copies.pending_writes());
                }
            }
            Event::ClusterArrive => clocks.arrive_at_cluster(agent, releases),
            Event::ClusterWait => clocks.wait_for_cluster(agent),
            Event::WarpgroupArrive => clocks.arrive_at_warpgroup(agent, releases),
            Event::WarpgroupWait => clocks.wait_for_warpgroup(agent),
            Event::GridDependencyWait => clocks.warps[agent].clock.has_prerequisites_ended = true,
            Event::MbarrierSignalled { mbarrier } => {
                let earlier = (origin.opcode == Opcode::ARRIVES).then_some(agent);
                copies.report(mbarrier, earlier);
                clocks.signal(agent, mbarrier, releases);
            }
            Event::PhaseCompleted { mbarrier } => {
                let pieces = copies.take_reported(mbarrier);
                let (copier, epoch) = clocks.complete(mbarrier, pieces.is_some());
                copies::end(pieces.into_iter().flatten(), &shared.cells, copier, epoch);
                shared.mark_mbarrier(mbarrier);
            }
            // The lanes nearly always share the mbarrier, and the first acquires for all.
            Event::PhaseChecked { mbarrier, is_complete: true, lane }
                if lane == first(origin.lanes) || clocks.warps[agent].last_mbarrier != mbarrier =>
            {
                clocks.see_phase(agent, mbarrier, releases)
            }
            // A warpgroup's products have groups of their own, and leave no records.
            Event::CommitGroup
                if matches!(origin.opcode, Opcode::LDGDEPBAR | Opcode::UTMACMDFLUSH) =>
            {
                copies.commit(agent)
            }
            Event::WaitForGroups { pending } if origin.opcode == Opcode::DEPBAR => {
                let epoch = clocks.warps[agent].use_epoch();
                let mut has_warps_copy = false;
                let ended = copies.wait(agent, pending as usize);
                let ended = ended.inspect(|piece| has_warps_copy |= piece.is_of_whole_warp);
                copies::end(ended, &shared.cells, agent, epoch);
                // A bulk copy is no one lane's, so all that have waited know of its end.
                if has_warps_copy {
                    clocks.synchronise_lanes(agent, origin.lanes, origin.alive);
                }
            }
            _ => {}
        }
        self.report_complaints();
    }
}

impl Observer for Watcher<'_> {
    fn observe(&mut self, origin: &Origin, event: Event) {
        let agent = self.resume(origin);
        match event {
            Event::Access { space, access, address, bytes, lane } => self.piece(
                agent,
                origin,
                (space, access),
                address..address + u64::from(bytes),
                (lane, None),
            ),
            Event::PhaseChecked { is_complete: false, .. } => {
                self.scratch.divergence.poll(agent, origin)
            }
            Event::OutsideStack { access, address, bytes, lane } => {
                if self.is_new(Kind::OutOfBounds, origin.pc) {
                    let what = noun(access);
                    let message = format!(
                        "{what} of {bytes} bytes at {address:#x}, outside the thread's stack"
                    );
                    Report::new(Kind::OutOfBounds, message)
                        .party(verb(access), self.thread(origin, lane))
                        .send();
                }
            }
            Event::UndefinedDecides { what, lane, cause } => {
                let what = if what == Decision::Address { "an address" } else { "a branch" };
                self.report_use(cause, what, self.thread(origin, lane));
            }
            _ => {
                // A loop that polls may have these in it.
                self.scratch.has_advanced |= !matches!(
                    event,
                    Event::Converged | Event::WarpBarrier { .. } | Event::Fence { .. }
                );
                self.synchronise(agent, origin, event);
            }
        }
    }

    fn loaded(&mut self, origin: &Origin, access: &WarpAccess) -> Option<Box<Undefined>> {
        let agent = self.resume(origin);
        self.load(agent, origin, access)
    }

    fn vouches_for(&mut self, origin: &Origin, series: &Series) -> bool {
        let agent = self.resume(origin);
        match (series.lowest.access, series.lowest.space) {
            (Access::Read, Space::Shared) => self.vouch_for_shared_loads(agent, origin, series),
            (Access::Read, _) => self.vouch_for_global_loads(agent, origin, series),
            _ => self.vouch_for_stores(agent, origin, series),
        }
    }

    /// Whether two stores race depends on their values, which are not known beforehand.
    fn may_vouch_for_stores(&self) -> bool {
        !self.launch.wanted.cells
    }

    fn storing(&mut self, origin: &Origin, access: &WarpAccess, data: &mut dyn StoredData) {
        let agent = self.resume(origin);
        self.store(agent, origin, access, data);
    }

    fn writing(&mut self, origin: &Origin, piece: Event, keeps: &dyn Fn(usize) -> bool) {
        match piece {
            // What an asynchronous copy will find in memory cannot be told.
            Event::Access { space, access, address, bytes, lane }
                if origin.ordering != MemoryOrder::Asynchronous =>
            {
                let (agent, range) = (self.resume(origin), address..address + u64::from(bytes));
                let data = &mut Written { range: range.clone(), keeps };
                self.piece(agent, origin, (space, access), range, (lane, Some(data)));
            }
            _ => self.observe(origin, piece),
        }
    }

    fn copied(&mut self, origin: &Origin, from: Option<&WarpAccess>, to: &WarpAccess) {
        let agent = self.resume(origin);
        // Unwritten bytes are carried over one by one.
        match from.and_then(|from| self.load(agent, origin, from)) {
            Some(_) => to.copy_events(from).for_each(|event| self.observe(origin, event)),
            None => self.store_copy(agent, origin, to),
        }
    }

    fn read_matrix(&mut self, origin: &Origin, matrix: &Matrix) {
        let agent = self.resume(origin);
        let is_inside = self.launch.holds_all_shared(&matrix.hull());
        match is_inside && origin.ordering == MemoryOrder::Asynchronous {
            true => self.check_operand(agent, origin, matrix),
            false => matrix.events().for_each(|event| self.observe(origin, event)),
        }
    }

    fn shuffled_from_absent(&mut self, origin: &Origin) -> Option<Cause> {
        let thread = checker()
            .is_on(Kind::Mask.check())
            .then(|| self.thread(origin, first(origin.lanes)))?;
        Some(self.scratch.causes.of_read(origin.pc, || UndefinedRead::Lane(thread)))
    }
}
