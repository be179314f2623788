//! The program as the driver's notes show it.
//!
//! An operation is noted when it is queued, with a view of the allocations as they were then. What it does
//! to memory counts once its stream's semaphore has passed it. Everything that depends on that first
//! catches up: the start of a kernel, and the end of a wait.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use check_abi::{MemoryKind, Note, Point, Work};
use check_log::Check;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::checker;
use crate::kernel::{self, Launch, Request};
use crate::memory::{Allocations, Block, Footprint, Use, UseKind};
use crate::order::{Clock, Moment, Operation, Order, Stream, TimelineId};
use crate::report::{Code, Stack};
use crate::transfer::Transfer;
use crate::tripwire::{self, Tripwires};

/// At exit, queued work that gets nowhere for this long is given up.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);
/// So is a kernel that runs on for this long.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(10);

thread_local! {
    /// What the thread waits for. It has no destructor, since the runtime makes calls after those have run.
    static WATCHED: RefCell<ManuallyDrop<Option<Clock>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
}

enum Effect {
    Kernel(Box<Request>),
    Running(Arc<Launch>),
    Transfer(Box<Transfer>),
    /// A stream memory operation. The host may be polling the word.
    Write(Arc<Block>, Range<u64>),
    Free(Arc<Block>),
}

struct Queued {
    operation: Arc<Operation>,
    effect: Effect,
    /// Counts up through all streams.
    serial: u64,
}

#[derive(Default)]
pub struct Program {
    pub order: Order,
    pub allocations: Allocations,
    pub tripwires: Tripwires,
    code: Code,
    /// Only streams that have some.
    queued: BTreeMap<TimelineId, VecDeque<Queued>>,
    serial: u64,
    /// The step of each stream's latest kernel.
    last_kernels: FxHashMap<TimelineId, u64>,
    /// Their work ends without running.
    faulted_contexts: FxHashSet<u64>,
}

pub fn hear(note: &Note<'_>) {
    let is_anonymous = matches!(
        note,
        Note::Step(_, Work::WaitForValue { .. } | Work::HostFunction | Work::Other)
            | Note::Stream { .. }
            | Note::Wait { .. }
            | Note::Watch(_)
            | Note::HasEnded
            | Note::Intend(..)
            | Note::Forget { .. }
            | Note::Code { .. }
    );
    let stack = if is_anonymous { Stack::default() } else { Stack::capture() };
    match note {
        Note::Ending => return wait_for_queued_work(),
        // The lock would put the thread's mask back.
        Note::HostFunction(_) => tripwire::allow_signal(),
        _ => {}
    }
    checker().program.lock().take(note, stack);
}

/// Lets work that nobody waited for run, since it may race with what the host did meanwhile.
pub fn wait_for_queued_work() {
    let (began, mut last_progress, mut progress) = (Instant::now(), Instant::now(), 0);
    while last_progress.elapsed() < EXIT_PATIENCE && began.elapsed() < MAX_EXIT_WAIT {
        let mut program = checker().program.lock();
        program.catch_up();
        let Some(first) = program.queued.values().flatten().next() else { return };
        let now = first.serial + kernel::turns_worked();
        drop(program);
        if std::mem::replace(&mut progress, now) != now {
            last_progress = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Program {
    fn take(&mut self, note: &Note<'_>, stack: Stack) {
        match *note {
            Note::Stream { timeline, id, context, role } => {
                self.order.add_stream(timeline, Stream { id, role, context })
            }
            Note::Step(point, work) => self.step(point, work, stack),
            Note::Transfer { point, to, from, extent } => {
                let Some(operation) = self.operation(point, stack) else { return };
                let transfer = Transfer::new(&self.allocations.view, to, from, extent);
                for (block, footprint) in transfer.sides() {
                    self.tripwires.set(&block.storage, footprint.hull(), &operation.moment);
                }
                self.queue(operation, Effect::Transfer(Box::new(transfer)));
            }
            Note::Wait { timeline, awaited } => self.order.wait(timeline, awaited),
            Note::Gate { timeline } => self.order.gate(timeline),
            Note::Watch(awaited) => {
                WATCHED.with_borrow_mut(|watched| **watched = self.order.resolve(awaited))
            }
            Note::HasEnded => {
                let watched = WATCHED.with_borrow_mut(|watched| watched.take());
                watched.inspect(|clock| self.order.host_learns(clock));
                self.after_host_learned();
            }
            Note::HostFunction(point) => {
                let before = self.order.moment(point).map(|it| Moment { step: it.step - 1, ..it });
                before.inspect(|moment| self.order.host_learns_of(moment));
                self.after_host_learned();
            }
            Note::Ending => {}

            Note::Allocate(ref allocation) => self.allocations.allocate(allocation, stack),
            Note::AllocatedAt { base, point } => {
                if let Some((block, operation)) =
                    self.allocations.view.live(base).zip(self.operation(point, stack))
                {
                    block.allocated_at.get_or_init(|| operation);
                }
            }
            Note::Export { address } => {
                self.allocations.view.live(address).inspect(|block| block.export());
            }
            Note::Free { base, point } => {
                self.catch_up();
                self.tripwires.lift(base);
                let freed = self.allocations.free(base, stack.clone());
                let operation = point.and_then(|point| self.operation(point, stack));
                if let Some((block, operation)) = freed.zip(operation) {
                    self.queue(operation, Effect::Free(block));
                }
            }
            Note::Forget { base } => {
                self.tripwires.lift(base);
                self.allocations.forget(base);
            }
            Note::Declare(ref addresses) => self.allocations.declare(addresses.clone(), stack),
            Note::Undeclare { base } => self.allocations.undeclare(base, stack),
            Note::Intend(intent, ref addresses) => {
                self.allocations.view.check_call(intent, addresses)
            }
            Note::Code { ref addresses, symbol, binary, cubin, section } => {
                self.code.add(addresses.clone(), symbol, binary, cubin, section)
            }
        }
    }

    fn operation(&self, point: Point, stack: Stack) -> Option<Arc<Operation>> {
        let moment = self.order.moment(point)?;
        Some(Arc::new(Operation {
            stream: Some(self.order.stream(moment.timeline)),
            moment,
            stack,
        }))
    }

    fn queue(&mut self, operation: Arc<Operation>, effect: Effect) {
        self.serial += 1;
        let queue = self.queued.entry(operation.moment.timeline).or_default();
        queue.push_back(Queued { operation, effect, serial: self.serial });
    }

    fn step(&mut self, point: Point, work: Work<'_>, stack: Stack) {
        if let Work::WaitForValue { .. } | Work::HostFunction = work {
            self.order.gate(point.timeline);
        }
        let Some(moment) = self.order.step(point) else { return };
        let view = &self.allocations.view;
        let effect = match work {
            Work::Kernel { entry, parameters, shared_bytes, is_programmatic } => {
                let (words, _) = parameters.as_chunks();
                for block in words.iter().filter_map(|&word| view.live(u64::from_le_bytes(word))) {
                    self.tripwires.set(&block.storage, block.identity.addresses.clone(), &moment);
                }
                let previous = self.last_kernels.insert(moment.timeline, moment.step);
                let is_unknown = |&step: &u64| step > moment.before.get(moment.timeline);
                Effect::Kernel(Box::new(Request {
                    entry,
                    shared_bytes,
                    overlaps: previous
                        .filter(|&step| is_programmatic && step + 1 == moment.step)
                        .filter(is_unknown),
                    view: view.clone(),
                    code: self.code.view.clone(),
                }))
            }
            Work::WaitForValue { address } => {
                // The driver may poll the word itself.
                view.live(address).inspect(|block| self.tripwires.exempt(&block.storage));
                return;
            }
            Work::WriteValue { address, bytes } => {
                let Some(block) = view.live(address) else { return };
                self.tripwires.exempt(&block.storage);
                Effect::Write(block.clone(), address..address + bytes)
            }
            Work::HostFunction | Work::Other => return,
        };
        let stream = Some(self.order.stream(moment.timeline));
        self.queue(Arc::new(Operation { moment, stream, stack }), effect);
    }

    pub fn start_kernel(
        &mut self,
        semaphore: u64,
        payload: u32,
        grid: &sass::Grid,
    ) -> Option<Arc<Launch>> {
        self.catch_up();
        let queue = self.queued.get_mut(&self.order.id(semaphore)?)?;
        let Queued { operation, effect, .. } =
            queue.front_mut().filter(|first| first.operation.moment.step as u32 == payload)?;
        let Effect::Kernel(request) = effect else { return None };
        let launch = Arc::new(Launch::new(operation.clone(), request, grid));
        *effect = Effect::Running(launch.clone());
        Some(launch)
    }

    /// Ends the operations that have run, in the order in which they were queued.
    pub fn catch_up(&mut self) {
        let mut ended = Vec::new();
        self.queued.retain(|_, queue| {
            while let Some(next) = queue.pop_front_if(|it| self.order.has_run(&it.operation.moment))
            {
                ended.push(next);
            }
            !queue.is_empty()
        });
        ended.sort_unstable_by_key(|queued| queued.serial);
        ended.into_iter().for_each(|queued| self.end(queued));
    }

    fn end(&mut self, Queued { operation, effect, .. }: Queued) {
        if operation.stream.is_some_and(|stream| self.faulted_contexts.contains(&stream.context)) {
            return;
        }
        match effect {
            Effect::Kernel(_) => {}
            Effect::Running(launch) => launch.end(),
            Effect::Transfer(transfer) => transfer.end(&operation),
            Effect::Write(block, word) => {
                if block.storage.kind != MemoryKind::Device {
                    self.order.host_learns_of(&operation.moment);
                }
                block.define(word.clone());
                block.add_use(Use { operation, kind: UseKind::Flag, footprint: word.into() });
            }
            Effect::Free(block) => {
                let footprint = Footprint::from(block.identity.addresses.clone());
                block.add_use(Use { operation, kind: UseKind::Free, footprint });
            }
        }
    }

    pub fn note_fault(&mut self, operation: &Operation) {
        self.catch_up();
        self.faulted_contexts.extend(operation.stream.map(|stream| stream.context));
    }

    /// A kernel has set a flag that the host can poll.
    pub fn host_may_know_of(&mut self, moment: &Moment) {
        self.order.host_learns_of(moment);
    }

    fn after_host_learned(&mut self) {
        self.catch_up();
        self.tripwires.lift_known(&self.order.host);
        if checker().stamps.read().wants_pruning() {
            checker().stamps.write().forget(&self.settled());
        }
        if checker().gates.read().wants_pruning() {
            checker().gates.write().forget(&self.settled());
        }
    }

    /// What every operation that has not ended follows, and every one to come.
    fn settled(&self) -> Clock {
        let mut settled = self.order.host.clone();
        for first in self.queued.values().filter_map(|queue| queue.front()) {
            // A programmatic dependent follows less than its moment says.
            let moment = &first.operation.moment;
            settled.meet(&Moment { step: moment.step.saturating_sub(2), ..moment.clone() })
        }
        settled
    }

    pub fn report_leaks(&self) {
        if checker().is_on(Check::Leaks) {
            self.allocations.report_leaks();
        }
    }
}
