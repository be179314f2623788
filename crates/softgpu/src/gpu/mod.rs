//! The chips. They are told of channels by RM, and of work by memory writes alone.
//!
//! [`Hardware::step`] is the front end: it reads [`doorbell`]s, and runs each [`channel`]'s methods on
//! the [`host`], [`compute`] and [`copy`] engines. The [`scheduler`] tracks QMDs until they may run,
//! [`launch`] checks them, and [`grids`] deals their blocks to the workers. A [`latch`] orders two that
//! overlap. A [`fault`] ends a whole
//! channel group. [`unkind`] decides how much of its freedom the hardware uses.

mod channel;
mod compute;
mod copy;
mod doorbell;
mod fault;
mod grids;
mod host;
mod latch;
mod launch;
mod older_classes;
mod qmd_memory;
mod registers;
mod scheduler;
mod semaphore;
mod trap_handler;
mod unkind;
mod unstarted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use nv_abi::Handle;

pub use channel::ChannelSetup;
pub use copy::Piece;
pub use grids::{Outcome, Task};

use channel::Channel;
use doorbell::Doorbell;
use fault::{ErrorState, Fault};
use grids::{Ended, Grids, KernelFault, Progress};
use scheduler::{Context, Launch};
use trap_handler::TrapHandler;
use unkind::Unkind;

use crate::memory::Memory;
use crate::space::AddressSpace;
use crate::{board, machine, trace};

/// Identifies a channel group, and is never reused.
pub type GroupId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelId {
    pub group: GroupId,
    /// Unique on its GPU.
    pub number: u32,
}

/// What a GPU tells the kernel module.
#[derive(Clone, Copy)]
pub enum Signal {
    Interrupt { engine: u32 },
    Error(GroupId),
}

#[derive(Default)]
pub struct Counts {
    pub entries: u64,
    pub words: u64,
    pub doorbells: u64,
    pub grids: u64,
    pub copies: u64,
    pub acquires: u64,
    /// The acquires that give up the group's time slice while they wait.
    pub switches: u64,
    /// Barriers that wait for writes to reach system memory.
    pub flushes: u64,
    pub instructions: u64,
    pub faults: u64,
}

/// What all channel groups share.
pub struct Common {
    pub counts: Counts,
    /// The signals not yet delivered, each with its GPU.
    pub signals: Vec<(usize, Signal)>,
    pub grids: Grids,
    /// What the copy engines have handed out in this step, for the worker to move.
    pub pieces: Vec<Piece>,
    pub unkind: Unkind,
}

/// Channels that are scheduled together and fail together.
pub struct Group {
    pub engine: u32,
    pub channels: Vec<Channel>,
    pub context: Context,
    /// Whether its channels have no context share, and so use one subcontext made for them.
    pub has_legacy_subcontext: bool,
    pub error_state: ErrorState,
    scheduled: bool,
    failed: bool,
    /// An SM's fault that the notifiers do not show yet.
    late_fault: Option<(Instant, Fault)>,
    /// The debuggers that listen for fatal exceptions, each with its client.
    fatal_listeners: BTreeSet<(Handle, Handle)>,
    /// An SM's fault that halts the group, unreported, for as long as there is such a debugger.
    deferred_fault: Option<Fault>,
}

/// What a kernel's exception does at once.
enum Exception {
    StopsGroup,
    /// The module stops the group later, if at all.
    StopsWarp,
}

/// A semaphore that UVM releases when a migration ends.
struct Migration {
    ends: Option<Instant>,
    pool: Arc<Memory>,
    offset: usize,
    payload: u32,
}

pub struct Hardware {
    pub common: Common,
    groups: BTreeMap<GroupId, Group>,
    last_group: GroupId,
    doorbells: BTreeMap<usize, Doorbell>,
    migrations: std::collections::VecDeque<Migration>,
}

impl Group {
    pub fn schedule(&mut self, enable: bool) {
        // A new context starts with cold caches.
        self.context.subcontexts.iter().for_each(|subcontext| subcontext.space.code.invalidate());
        self.scheduled = enable;
    }

    fn step(&mut self, common: &mut Common) -> bool {
        if self.failed || !self.scheduled {
            return false;
        }
        if let Some(fault) = self.deferred_fault.take_if(|_| self.fatal_listeners.is_empty()) {
            self.fail(fault, common);
        }
        if self.failed || self.deferred_fault.is_some() {
            return false;
        }
        if let Some((_, fault)) =
            self.late_fault.take_if(|(when, _)| common.unkind.is_due(Some(*when)))
        {
            self.fail(fault, common);
            return true;
        }
        self.try_step(common).unwrap_or_else(|fault| {
            self.record(&fault, common);
            self.fail(fault, common);
            true
        })
    }

    fn try_step(&mut self, common: &mut Common) -> Result<bool, Fault> {
        let mut advanced = false;
        for channel in &mut self.channels {
            advanced |= channel.run(&mut self.context, common)?;
        }
        Ok(self.context.start_ready(common)? | advanced)
    }

    fn pre_exit(&mut self, launch: &Launch, common: &mut Common) {
        if let Err(fault) = self.context.pre_exit(launch, common) {
            self.record(&fault, common);
            self.fail(fault, common);
        }
    }

    fn end_grid(&mut self, Ended { mut launch, fault, messages }: Ended, common: &mut Common) {
        if let Some(fault) = fault {
            let handler = TrapHandler::of(self.context.subcontext_of(&launch));
            match (self.take_exception(fault, &launch, handler, common), handler) {
                (Exception::StopsGroup, _) => return,
                (Exception::StopsWarp, TrapHandler::At(entry)) => {
                    let work =
                        trap_handler::work(entry, &launch, self.context.subcontext_of(&launch));
                    launch.is_in_trap_handler = true;
                    return common.grids.add(launch, work);
                }
                // The warp is killed, and the grid seems to finish.
                (Exception::StopsWarp, _) => {}
            }
        }
        let receive = |message| self.context.receive(message, launch.origin(), common);
        let received = messages.into_iter().try_for_each(receive);
        if let Err(fault) = received.and_then(|()| self.context.end(launch, common)) {
            self.record(&fault, common);
            self.fail(fault, common);
        }
    }

    fn take_exception(
        &mut self,
        fault: KernelFault,
        launch: &Launch,
        handler: TrapHandler,
        common: &mut Common,
    ) -> Exception {
        let sms = machine::profile(self.context.gpu).sms();
        if launch.is_in_trap_handler {
            let fault = Fault::of_kernel(fault, launch, sms, true).within("in the trap handler");
            self.record(&fault, common);
            self.fail(fault, common);
            return Exception::StopsGroup;
        }
        if fault.is_trap() && matches!(handler, TrapHandler::At(_)) && common.unkind.hides_trap() {
            common.counts.faults += 1;
            return Exception::StopsWarp;
        }
        let is_opaque = handler == TrapHandler::Opaque;
        let fault = Fault::of_kernel(fault, launch, sms, !is_opaque);
        if self.late_fault.is_none() {
            self.record(&fault, common);
        }
        if fault.is_warp_error() && !self.fatal_listeners.is_empty() {
            common.grids.cancel(|other| other.channel.group == launch.channel.group);
            self.deferred_fault = Some(fault);
            return Exception::StopsGroup;
        }
        match common.unkind.fault_delay().filter(|_| fault.is_warp_error() && !is_opaque) {
            Some(when) => {
                self.late_fault.get_or_insert((when, fault));
                Exception::StopsWarp
            }
            None => {
                self.fail(fault, common);
                Exception::StopsGroup
            }
        }
    }

    /// Tells the user, and leaves what a debugger object can read.
    fn record(&mut self, fault: &Fault, common: &mut Common) {
        let line = format!("GPU {}: {fault}", self.context.gpu);
        trace::line(|| format!("fault {line}"));
        trace::tell_user(&line);
        self.error_state = fault.state;
        common.counts.faults += 1;
    }

    fn fail(&mut self, fault: Fault, common: &mut Common) {
        // The first fault is the one that the module reports.
        let xid = self.late_fault.take().map_or(fault.xid, |(_, first)| first.xid);
        self.failed = true;
        let group = self.context.group;
        common.grids.cancel(|launch| launch.channel.group == group);
        self.channels.iter().for_each(|channel| channel.report_error(xid));
        common.signals.push((self.context.gpu, Signal::Error(group)));
    }
}

impl Hardware {
    pub fn new() -> Self {
        let common = Common {
            counts: Counts::default(),
            signals: Vec::new(),
            grids: Grids::default(),
            pieces: Vec::new(),
            unkind: Unkind::new(),
        };
        Self {
            common,
            groups: BTreeMap::new(),
            last_group: 0,
            doorbells: BTreeMap::new(),
            migrations: Default::default(),
        }
    }

    /// Does a bounded amount of the front end's work. Whether anything advanced.
    pub fn step(&mut self) -> bool {
        self.common.unkind.begin_step();
        for (&gpu, doorbell) in &self.doorbells {
            let Some(writes) = doorbell.poll() else { continue };
            self.common.counts.doorbells += writes.count;
            let groups = self.groups.values_mut().filter(|group| group.context.gpu == gpu);
            let channels = groups.flat_map(|group| &mut group.channels);
            channels.filter(|channel| writes.wakes(channel.token())).for_each(Channel::notice_put);
        }
        let mut advanced = false;
        while let Some(done) =
            self.migrations.pop_front_if(|next| self.common.unkind.is_due(next.ends))
        {
            done.pool.word(done.offset).store(done.payload, Ordering::Release);
            advanced = true;
        }
        for group in self.groups.values_mut() {
            advanced |= group.step(&mut self.common);
        }
        advanced
    }

    /// Takes back a task that a worker has run.
    pub fn end_turn(&mut self, task: Task, outcome: Outcome) {
        self.common.counts.instructions += task.instructions;
        let Some(progress) = self.common.grids.give_back(task, outcome) else { return };
        let (Progress::Triggered(launch) | Progress::Ended(Ended { launch, .. })) = &progress;
        let group = self.groups.get_mut(&launch.channel.group).expect("its grids go with a group");
        match progress {
            Progress::Triggered(launch) => group.pre_exit(&launch, &mut self.common),
            Progress::Ended(ended) => group.end_grid(ended, &mut self.common),
        }
    }

    /// Stops every channel group, as an error of the hardware does.
    pub fn raise_error(&mut self, xid: u32, warp_error: u32, why: &str) {
        for group in self.groups.values_mut().filter(|group| !group.failed) {
            let mut fault = Fault::new(xid, why);
            fault.state.registers.hww_warp_esr = warp_error;
            group.record(&fault, &mut self.common);
            group.fail(fault, &mut self.common);
        }
    }

    pub fn has_channels(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn usermode_page(&self, gpu: usize) -> Option<&Arc<Memory>> {
        self.doorbells.get(&gpu).map(|doorbell| &doorbell.page)
    }

    pub fn add_doorbell(&mut self, gpu: usize, page: Arc<Memory>) {
        self.doorbells.insert(gpu, Doorbell::new(gpu, page));
    }

    /// The process has mapped the start of `memory` at `address`.
    pub fn note_mapping(&self, memory: &Arc<Memory>, address: u64) {
        let doorbell = self.doorbells.values().find(|doorbell| Arc::ptr_eq(&doorbell.page, memory));
        doorbell.inspect(|doorbell| doorbell.watch(address));
    }

    pub fn release_for_uvm(&mut self, pool: Arc<Memory>, offset: usize, payload: u32) {
        match self.common.unkind.delay() {
            None if self.migrations.is_empty() => {
                pool.word(offset).store(payload, Ordering::Release)
            }
            ends => self.migrations.push_back(Migration { ends, pool, offset, payload }),
        }
    }

    pub fn add_group(&mut self, gpu: usize, engine: u32) -> GroupId {
        self.last_group += 1;
        let group = Group {
            engine,
            channels: Vec::new(),
            context: Context::new(gpu, self.last_group),
            has_legacy_subcontext: false,
            error_state: ErrorState::default(),
            scheduled: false,
            failed: false,
            late_fault: None,
            fatal_listeners: BTreeSet::new(),
            deferred_fault: None,
        };
        self.groups.insert(self.last_group, group);
        self.last_group
    }

    /// The group's channels must have been removed.
    pub fn remove_group(&mut self, id: GroupId) {
        self.groups.remove(&id);
    }

    /// Notes whether a debugger listens for a group's fatal exceptions. The group may have gone.
    pub fn defer_recovery(&mut self, id: GroupId, debugger: (Handle, Handle), defers: bool) {
        match self.groups.get_mut(&id) {
            Some(group) if defers => _ = group.fatal_listeners.insert(debugger),
            Some(group) => _ = group.fatal_listeners.remove(&debugger),
            None => {}
        }
    }

    pub fn find_group(&self, id: GroupId) -> Option<&Group> {
        self.groups.get(&id)
    }

    pub fn group(&mut self, id: GroupId) -> &mut Group {
        self.groups.get_mut(&id).expect("an RM object names it")
    }

    pub fn free_channel_number(&self, gpu: usize) -> Option<u32> {
        let groups = self.groups.values().filter(|group| group.context.gpu == gpu);
        let mut taken = vec![false; board::CHANNELS as usize];
        groups
            .flat_map(|group| &group.channels)
            .for_each(|channel| taken[channel.id.number as usize] = true);
        (1..board::CHANNELS).find(|&number| !taken[number as usize])
    }

    pub fn add_channel(&mut self, group_id: GroupId, setup: ChannelSetup) -> ChannelId {
        let id = ChannelId { group: group_id, number: setup.number };
        let group = self.group(group_id);
        group.channels.push(Channel::new(id, group.engine, setup));
        id
    }

    pub fn channel(&mut self, id: ChannelId) -> &mut Channel {
        let mut channels = self.group(id.group).channels.iter_mut();
        channels.find(|channel| channel.id == id).expect("an RM object names it")
    }

    pub fn space_of(&mut self, id: ChannelId) -> &Arc<AddressSpace> {
        let subcontext = self.channel(id).subcontext();
        &self.group(id.group).context.subcontexts[subcontext].space
    }

    /// Stops a channel, and abandons the grids that it launched.
    pub fn unbind_channel(&mut self, id: ChannelId) {
        self.channel(id).unbind();
        self.common.grids.cancel(|launch| launch.channel == id);
        self.group(id.group).context.abandon(id);
    }

    pub fn remove_channel(&mut self, id: ChannelId) {
        self.unbind_channel(id);
        self.group(id.group).channels.retain(|channel| channel.id != id);
    }
}
