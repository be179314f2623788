//! All that happens within one launch.
//!
//! A warp of a cluster is an *agent*, and counts its own time in *epochs*: a new one begins whenever it
//! lets others see what it has done. An access is recorded with its agent, lane and epoch, and precedes
//! another if that one's warp has since heard of the epoch.
//!
//! | Module | Job |
//! |---|---|
//! | `observer` | takes the interpreter's events, and hands each to the others |
//! | `regions`, `shared` | where the cells and states of an address are |
//! | `undefined` | unwritten bytes on their way through loads and stores |
//! | `races` | compares an access with those in the cells |
//! | `past` | the same for the usual cases, which need no search |
//! | `deferred` | reads of shared memory that need not reach the cells |
//! | `clocks`, `releases` | happens-before within a cluster, and between clusters |
//! | `stamps` | numbers that stand for a launch, a cluster and an epoch in global memory's cells |
//! | `copies` | asynchronous copies that have not been waited for |
//! | `divergence` | barriers and masks that not all threads reach |

mod clocks;
mod copies;
mod deferred;
mod divergence;
mod observer;
mod past;
mod races;
mod regions;
mod releases;
mod shared;
mod stamps;
mod undefined;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use check_log::Check;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use sass::Grid;
use sass::lanes::LANES;

pub use self::observer::ClusterCheck;
use self::observer::Scratch;
use self::releases::Releases;
pub use self::stamps::Stamps;
use self::stamps::{Resolver, Stamp};
use crate::checker;
use crate::memory::{Block, Record, Use, UseKind, View};
use crate::order::{Moment, Operation};
use crate::report::{CodeView, Thread};

/// Calls a function that is generic in the width of an access.
macro_rules! by_width {
    ($bytes:expr, $receiver:ident.$method:ident($($argument:expr),*)) => {
        match $bytes {
            1 => $receiver.$method::<1>($($argument),*),
            2 => $receiver.$method::<2>($($argument),*),
            4 => $receiver.$method::<4>($($argument),*),
            8 => $receiver.$method::<8>($($argument),*),
            _ => $receiver.$method::<16>($($argument),*),
        }
    };
}
use by_width;

/// Counts the turns in which a kernel did more than wait.
static TURNS_WORKED: AtomicU64 = AtomicU64::new(0);

pub fn turns_worked() -> u64 {
    TURNS_WORKED.load(Ordering::Relaxed)
}

/// A launch as it was queued.
pub struct Request {
    pub entry: u64,
    /// Static and dynamic, without the reserved part.
    pub shared_bytes: u32,
    /// The step of the kernel that it may overlap, if it is a programmatic dependent.
    pub overlaps: Option<u64>,
    pub view: View,
    pub code: CodeView,
}

/// What reports need of a launch, for as long as records of its accesses matter.
pub struct Kernel {
    pub operation: Arc<Operation>,
    pub code: CodeView,
    entry: u64,
    /// Without its constant banks.
    grid: Grid,
    sites: Mutex<Sites>,
}

/// The instructions that have made accesses. A record has room for a number, but not for an address.
#[derive(Default)]
struct Sites {
    pcs: Vec<u64>,
    numbers: FxHashMap<u64, u16>,
}

impl Kernel {
    pub fn symbol(&self) -> &str {
        self.code.symbol(self.entry)
    }

    pub fn name(&self) -> String {
        image::demangle(self.symbol())
    }

    fn block_warps(&self) -> usize {
        (self.grid.block_threads() as usize).div_ceil(LANES)
    }

    /// One more agent than this stands for bulk copies.
    fn warps(&self) -> usize {
        self.block_warps() * self.grid.cluster_blocks() as usize
    }

    /// Instructions beyond the numbers that there are share the last, and show as the kernel's first.
    fn site(&self, pc: u64) -> u16 {
        let Sites { pcs, numbers } = &mut *self.sites.lock();
        *numbers.entry(pc).or_insert_with(|| {
            let number = pcs.len() as u16;
            pcs.extend((pcs.len() + 1 < Record::SITES).then_some(pc));
            number
        })
    }

    fn thread(self: &Arc<Self>, cluster: u64, agent: usize, lane: usize, pc: u64) -> Thread {
        let (is_warp, block_warps) = (agent < self.warps(), self.block_warps());
        let rank = if is_warp { agent / block_warps } else { 0 };
        let thread = is_warp.then(|| self.grid.thread_at((agent % block_warps) as u32, lane));
        Thread { kernel: self.clone(), block: self.grid.block_at(cluster, rank as u32), thread, pc }
    }

    fn thread_in(self: &Arc<Self>, cluster: u64, record: Record) -> Thread {
        let pc = self.sites.lock().pcs.get(usize::from(record.site())).copied();
        self.thread(cluster, record.agent(), record.lane(), pc.unwrap_or(self.entry))
    }

    /// For a record of its own in global memory.
    pub fn thread_of(self: &Arc<Self>, record: Record) -> Thread {
        let cluster = Resolver::default().resolve(record.stamp()).map_or(0, |stamp| stamp.cluster);
        self.thread_in(cluster, record)
    }

    /// Tells whether a record in global memory is its own.
    pub fn ownership(&self) -> impl FnMut(Record) -> bool {
        let mut resolver = Resolver::default();
        move |record| {
            let is_own = |stamp: Stamp| std::ptr::eq(&**stamp.kernel, self);
            record != Record::NONE && resolver.resolve(record.stamp()).is_some_and(is_own)
        }
    }

    /// It has polled for something that comes from outside, and so may follow anything.
    pub fn become_gate(&self) {
        let Moment { timeline, step, .. } = self.operation.moment;
        checker().gates.write().add(timeline, step);
    }
}

/// Which checks are on, for the inner loops.
#[derive(Clone, Copy)]
struct Wanted {
    cells: bool,
    shared_cells: bool,
    states: bool,
}

/// A launch that is running.
pub struct Launch {
    kernel: Arc<Kernel>,
    view: View,
    wanted: Wanted,
    overlaps: Option<u64>,
    /// `__syncwarp` keeps the compiler from reordering accesses, and leaves a mark in its code. Code that no
    /// compiler has made needs no such mark, and hardware makes a warp's accesses in their order.
    are_lanes_ordered: bool,
    /// Records below this are of launches that it follows.
    floor: Record,
    /// The part of a block's shared memory that is the program's, and the part for cooperative groups.
    shared: [Range<u64>; 2],
    releases: Releases,
    is_gate: AtomicBool,
    has_signalled_host: AtomicBool,
    /// Whether it has made a strong read, and so may hear of work that ends while it runs.
    may_poll: AtomicBool,
    /// What finished clusters have left for the next.
    #[expect(clippy::vec_box, reason = "they are large, and move in and out for each cluster")]
    idle: Mutex<Vec<Box<Scratch>>>,
}

impl Launch {
    pub(crate) fn new(operation: Arc<Operation>, request: &Request, grid: &Grid) -> Self {
        let &Request { entry, shared_bytes, overlaps, ref view, ref code } = request;
        let floor = checker().stamps.write().begin(&operation.moment, overlaps);
        let chip = grid.profile.chip;
        let (own, reserved) =
            (u64::from(shared_bytes), u64::from(chip.limits.reserved_shared_bytes));
        // The far end of the reserved part is unused, and is where a small negative index lands.
        let shared = match chip.family.reserves_start_of_shared_memory() {
            true => [reserved..reserved + own, 0..reserved / 2],
            false => [0..own, u64::from(grid.shared_bytes).saturating_sub(reserved)..u64::MAX],
        };
        let (code, grid) = (code.clone(), Grid { banks: Default::default(), ..grid.clone() });
        let is_on = |check| checker().is_on(check);
        Self {
            kernel: Arc::new(Kernel { operation, code, entry, grid, sites: Mutex::default() }),
            view: view.clone(),
            wanted: Wanted {
                cells: is_on(Check::Races) || is_on(Check::Streams),
                shared_cells: is_on(Check::Races),
                states: checker().follows_undefined_values(),
            },
            overlaps,
            are_lanes_ordered: request.code.is_assembled(entry),
            floor: Record::first_at(floor),
            shared,
            releases: Releases::default(),
            is_gate: AtomicBool::new(false),
            has_signalled_host: AtomicBool::new(false),
            may_poll: AtomicBool::new(false),
            idle: Mutex::default(),
        }
    }

    fn become_gate(&self) {
        if !self.is_gate.load(Ordering::Relaxed) {
            self.kernel.become_gate();
            self.is_gate.store(true, Ordering::Relaxed);
        }
    }

    /// It is about to set a flag that the host may be polling.
    fn signal_host(&self) {
        if !self.has_signalled_host.load(Ordering::Relaxed) {
            checker().program.lock().host_may_know_of(&self.kernel.operation.moment);
            self.has_signalled_host.store(true, Ordering::Relaxed);
        }
    }

    /// All of its clusters have finished.
    pub(crate) fn end(&self) {
        let mut touched = FxHashMap::<_, (Arc<Block>, Range<u64>)>::default();
        for scratch in std::mem::take(&mut *self.idle.lock()) {
            for (block, is_write, addresses) in scratch.regions.into_touched() {
                let entry = touched.entry((Arc::as_ptr(&block), is_write));
                let (_, all) = entry.or_insert((block, addresses.clone()));
                *all = all.start.min(addresses.start)..all.end.max(addresses.end);
            }
        }
        let uses =
            Vec::from_iter(touched.into_iter().map(|((_, is_write), (block, addresses))| {
                let (operation, kernel) = (self.kernel.operation.clone(), self.kernel.clone());
                let kind = UseKind::Kernel { kernel, is_write };
                (block, Use { operation, kind, footprint: addresses.into() })
            }));
        if uses.iter().any(|(block, its_use)| block.has_polled(&self.kernel, its_use)) {
            self.become_gate();
        }
        uses.into_iter().for_each(|(block, its_use)| _ = block.add_use(its_use));
    }
}
