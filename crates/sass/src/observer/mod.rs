//! What a tool such as a race checker can watch: every access to memory, everything that orders
//! accesses, and where undefined values go. [`Cluster::run_observed`](crate::Cluster::run_observed)
//! takes an [`Observer`].

mod dataflow;
mod locate;
mod screen;
mod step;
mod undefined;

use std::ops::Range;

pub(crate) use self::dataflow::Dataflow;
use self::dataflow::MemoryOperation;
pub(crate) use self::screen::Screen;
pub use self::screen::{Member, Series};
pub(crate) use self::step::step;
pub(crate) use self::undefined::UndefinedRegisters;
use crate::fault::Space;
use crate::inst::{MemoryOrder, Opcode, Scope};
use crate::lanes::{ALL, LANES, Mask, each, has, mask_of, per_lane};
use crate::machine::{Chunk, Machine};
use crate::memory::Access;
use crate::warp::Warp;

/// Sees a cluster's events in the order in which they happen.
///
/// Loads, stores and atomics come a warp at a time, and by default are passed on lane by lane. Other
/// instructions, such as bulk copies and matrix loads, report each piece as an [`Event::Access`].
pub trait Observer {
    fn observe(&mut self, origin: &Origin, event: Event);

    /// Follows a load, or an atomic that has a result. Returns what is undefined in the result.
    fn loaded(&mut self, origin: &Origin, access: &WarpAccess) -> Option<Box<Undefined>> {
        if access.access == Access::Read {
            access.events().for_each(|event| self.observe(origin, event));
        }
        None
    }

    /// Offers weak, aligned accesses to global or shared memory that compiled code is about to make: loads,
    /// or stores of defined values. `true` says that they bring nothing undefined, and takes the place of
    /// [`Self::loaded`] or [`Self::storing`]. They may come there even so, if others beside them are declined.
    fn vouches_for(&mut self, _: &Origin, _: &Series) -> bool {
        false
    }

    /// Unless it may, [`Self::vouches_for`] is offered only loads, and stores are not compiled.
    fn may_vouch_for_stores(&self) -> bool {
        false
    }

    /// Precedes a store or an atomic, whose addresses have therefore not been checked.
    fn storing(&mut self, origin: &Origin, access: &WarpAccess, _: &mut dyn StoredData) {
        access.events().for_each(|event| self.observe(origin, event));
    }

    /// Precedes a piece's write. `keeps` says whether the byte at an offset in it will stay as it is.
    fn writing(&mut self, origin: &Origin, piece: Event, _keeps: &dyn Fn(usize) -> bool) {
        self.observe(origin, piece);
    }

    /// Follows a copy that each lane makes from global to shared memory. A lane that reads nothing writes zeros.
    fn copied(&mut self, origin: &Origin, from: Option<&WarpAccess>, to: &WarpAccess) {
        to.copy_events(from).for_each(|event| self.observe(origin, event));
    }

    /// A tensor core reads an operand in its block's shared memory.
    fn read_matrix(&mut self, origin: &Origin, matrix: &Matrix) {
        matrix.events().for_each(|event| self.observe(origin, event));
    }

    /// A shuffle has read a lane that takes no part. With a cause, the result counts as undefined.
    fn shuffled_from_absent(&mut self, _: &Origin) -> Option<Cause> {
        None
    }
}

/// What a warp is about to store.
pub trait StoredData {
    fn undefined(&self) -> Option<&Undefined>;

    /// Whether a lane stores what memory holds when its turn comes, in the word at `address` or as
    /// much of that as it reaches. This is slow.
    fn changes_nothing(&mut self, lane: usize, address: u64) -> bool;
}

/// The instruction that caused an event.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// The block's place in its cluster.
    pub rank: u32,
    /// The warp's place in its block.
    pub warp: u32,
    /// A bit for each lane that executes the instruction.
    pub lanes: Mask,
    /// A bit for each lane that has not exited.
    pub alive: Mask,
    pub pc: u64,
    pub opcode: Opcode,
    pub ordering: MemoryOrder,
}

impl Origin {
    #[inline(always)]
    fn new(
        warp: &Warp,
        Machine { block, .. }: &Machine,
        lanes: Mask,
        (pc, opcode, ordering): (u64, Opcode, MemoryOrder),
    ) -> Self {
        let (rank, alive) = (block.rank, warp.flow.alive);
        Self { block: block.index, rank, warp: warp.index, lanes, alive, pc, opcode, ordering }
    }
}

impl Default for Origin {
    fn default() -> Self {
        let (block, ordering) = Default::default();
        Self { block, rank: 0, warp: 0, lanes: 0, alive: 0, pc: 0, opcode: Opcode::NOP, ordering }
    }
}

/// The accesses of one load, store or atomic to one space.
#[derive(Clone, Debug)]
pub struct WarpAccess {
    pub space: Space,
    pub access: Access,
    pub update: Update,
    /// Of each lane: a power of two, up to 16.
    pub bytes: u32,
    pub lanes: Mask,
    /// As in [`Event::Access`]. A lane that takes no part has the address of the first that does.
    pub addresses: [u64; LANES],
    /// From the first byte that a lane touches to the last.
    pub hull: Range<u64>,
    /// Whether all lanes take part, each just after the one before.
    pub is_consecutive: bool,
    pub is_aligned: bool,
    /// `lanes`, less some whose two neighbours have their address.
    pub distinct: Mask,
}

/// How what an access leaves in memory depends on what was there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// A load.
    None,
    /// A store or an exchange.
    Replace,
    CompareAndSwap,
    /// Any other atomic.
    Combine,
}

impl WarpAccess {
    /// `None` if there are no lanes.
    #[inline(always)]
    fn new(
        &MemoryOperation { access, update, bytes, .. }: &MemoryOperation,
        space: Space,
        lanes: Mask,
        mut addresses: [u64; LANES],
    ) -> Option<Self> {
        let head = addresses[each(lanes).next()?];
        let mut distinct = lanes;
        if lanes == ALL {
            // Lanes of one access hardly ever differ by a multiple of 4 GiB, and `hull` tells.
            let low = per_lane(|lane| addresses[lane] as u32);
            let mut before = low;
            before[1..].copy_from_slice(&low[..LANES - 1]);
            let starts = mask_of(|lane| low[lane] != before[lane]) | 1;
            distinct = starts | starts.rotate_right(1);
        } else {
            addresses = per_lane(|lane| if has(lanes, lane) { addresses[lane] } else { head });
        }
        let (mut least, mut greatest, mut strays, mut all) = (head, head, 0, 0);
        for (lane, address) in (0..).zip(addresses) {
            (least, greatest, all) = (least.min(address), greatest.max(address), all | address);
            strays |= address ^ head.wrapping_add(lane << bytes.trailing_zeros());
        }
        if greatest - least > u32::MAX.into() {
            distinct = lanes;
        }
        let (hull, is_consecutive) = (least..greatest.saturating_add(bytes.into()), strays == 0);
        Some(Self {
            space,
            access,
            update,
            bytes,
            lanes,
            addresses,
            hull,
            is_consecutive,
            is_aligned: all & u64::from(bytes - 1) == 0,
            distinct,
        })
    }

    fn event(&self, lane: usize) -> Event {
        let &Self { space, access, bytes, .. } = self;
        Event::Access { space, access, address: self.addresses[lane], bytes, lane: Some(lane) }
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        each(self.lanes).map(|lane| self.event(lane))
    }

    /// Each lane's write, after its read.
    pub fn copy_events<'a>(&'a self, from: Option<&'a Self>) -> impl Iterator<Item = Event> + 'a {
        each(self.lanes).flat_map(move |lane| {
            let sides = from.filter(|from| has(from.lanes, lane)).into_iter().chain([self]);
            sides.map(move |side| side.event(lane))
        })
    }
}

/// Aligned chunks of shared memory, which belong to no one lane.
pub struct Matrix<'a> {
    /// The shared address of their block's first byte.
    pub base: u64,
    pub offsets: &'a [u32],
}

impl Matrix<'_> {
    pub const CHUNK_BYTES: u32 = size_of::<Chunk>() as u32;

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.offsets.iter().map(|&offset| self.base + u64::from(offset))
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<u64> {
        let widened = |(low, high): (u32, u32), &it: &u32| (low.min(it), high.max(it));
        let (low, high) = self.offsets.iter().fold((u32::MAX, 0), widened);
        self.base + u64::from(low.min(high))..self.base + u64::from(high + Self::CHUNK_BYTES)
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        let (space, access, bytes) = (Space::Shared, Access::Read, Self::CHUNK_BYTES);
        self.addresses().map(move |address| Event::Access {
            space,
            access,
            address,
            bytes,
            lane: None,
        })
    }
}

/// The observer's own number for where an undefined value came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cause(pub u32);

/// What is undefined in the values that a warp loads or stores.
#[derive(Clone, Debug, Default)]
pub struct Undefined {
    /// The undefined bits of each word of each lane.
    pub bits: [[u32; LANES]; 4],
    /// The lanes whose value matters. The others may be moving the padding of a struct.
    pub significant: Mask,
    pub cause: Cause,
}

/// What an undefined value has decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Address,
    Branch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// An access that has passed its checks. Those to constants, code and mbarriers are not reported.
    Access {
        space: Space,
        access: Access,
        /// Within the space. A shared address has its block's rank in its top byte. So has one in
        /// tensor memory, which counts bytes, lane after lane.
        address: u64,
        bytes: u32,
        /// `None` if the access belongs to no one lane, as with a bulk copy.
        lane: Option<usize>,
    },
    Fence {
        scope: Scope,
        is_sequential: bool,
    },
    /// Orders ordinary accesses with asynchronous ones.
    ProxyFence,
    /// Some `lanes` wait for the `members` of their warp.
    WarpBarrier {
        lanes: Mask,
        members: Mask,
    },
    /// The lanes execute something together. Where they are known to, `__syncwarp` is only a NOP.
    Converged,
    /// Lanes reach a named barrier. `threads` is 0 for the whole block.
    BlockBarrier {
        barrier: u32,
        threads: u32,
        waits: bool,
    },
    /// A named barrier of the origin's block opens. `warps` has a bit for each that waited there.
    BarrierOpened {
        barrier: u32,
        warps: u32,
    },
    ClusterArrive,
    /// The warp's next event comes after the barrier has opened.
    ClusterWait,
    WarpgroupArrive,
    /// The warp's next event comes after the other warps of its warpgroup have arrived as often.
    WarpgroupWait,
    /// The warp's next event comes after the grids that this one depends on have ended.
    GridDependencyWait,
    /// A thread arrives at an mbarrier, or a copy reports to it.
    MbarrierSignalled {
        mbarrier: u32,
    },
    /// An mbarrier's arrivals and transactions are complete.
    PhaseCompleted {
        mbarrier: u32,
    },
    /// A lane looks whether the phase that it waits for is complete.
    PhaseChecked {
        mbarrier: u32,
        lane: usize,
        is_complete: bool,
    },
    /// The asynchronous work that was issued since the last commit becomes a group.
    CommitGroup,
    /// Waits until at most `pending` groups are incomplete.
    WaitForGroups {
        pending: u32,
    },
    Exited {
        lanes: Mask,
    },
    /// A lane's access to local memory lies outside the frames of its stack.
    OutsideStack {
        access: Access,
        address: u64,
        bytes: u32,
        lane: usize,
    },
    UndefinedDecides {
        what: Decision,
        lane: usize,
        cause: Cause,
    },
}
