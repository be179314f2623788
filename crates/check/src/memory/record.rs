//! What is remembered of one access, and the cell that holds a few of those for one place.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use zerocopy::FromZeros;

/// With what else an access may overlap in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Weak,
    /// A weak write of what another lane of the warp had just written. That warp may read it.
    RepeatedInWarp,
    /// A weak write of what another warp had just written. Anyone may read it.
    Repeated,
    /// Volatile or atomic, for threads that far apart.
    Block,
    Gpu,
    System,
    /// A strong write that weak reads may race with: a compare-and-swap, whose loop begins with such a
    /// read, or a flag in shared memory, where a volatile read looks like any other.
    Flag,
}

/// One access. From the top: when (a stamp), by whom (a warp of the cluster and a lane), at which of
/// the kernel's instructions (a site), and of what kind. 0 is no access, and precedes every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record(u64);

impl Record {
    const STRENGTH_BITS: u32 = 3;
    const WRITE: u64 = 1 << Self::STRENGTH_BITS;
    const SITE: u32 = Self::STRENGTH_BITS + 1;
    const LANE: u32 = Self::SITE + 12;
    const AGENT: u32 = Self::LANE + 5;
    const STAMP: u32 = Self::AGENT + 10;

    pub const NONE: Self = Self(0);
    pub const SITES: usize = 1 << (Self::LANE - Self::SITE);
    pub const STAMPS: u64 = 1 << (u64::BITS - Self::STAMP);
    /// Stands in a cell whose parts have cells of their own.
    const SPLIT: Self = Self(u64::MAX);

    /// For lane 0.
    #[inline(always)]
    pub fn new(stamp: u64, agent: usize, site: u16, is_write: bool, strength: Strength) -> Self {
        let kind = if is_write { Self::WRITE } else { 0 } | strength as u64;
        let whose = (agent as u64) << Self::AGENT | u64::from(site) << Self::SITE;
        Self(stamp << Self::STAMP | whose | kind)
    }

    /// Precedes all records with that stamp or a later one.
    pub fn first_at(stamp: u64) -> Self {
        Self(stamp << Self::STAMP)
    }

    #[inline(always)]
    fn field(self, start: u32, end: u32) -> u64 {
        self.0 >> start & ((1 << (end - start)) - 1)
    }

    #[inline(always)]
    pub fn in_lane(self, lane: usize) -> Self {
        Self(self.0 | (lane as u64) << Self::LANE)
    }

    /// For a quad that the lanes from `first` on fill, each with `width` bytes. The access must be weak,
    /// for the width takes the place of the strength.
    #[inline(always)]
    pub fn in_quad(self, first: usize, width: u64) -> Self {
        Self(self.in_lane(first).0 | u64::from(width.ilog2()))
    }

    /// Of a quad's record.
    #[inline(always)]
    pub fn width(self) -> u64 {
        1 << self.field(0, Self::STRENGTH_BITS)
    }

    /// Turns a quad's record into that of one of its bytes.
    #[inline(always)]
    pub(super) fn at_byte(self, offset: u64) -> Self {
        let lanes_before = if self == Self::NONE { 0 } else { offset / self.width() };
        Self(self.with_strength(Strength::Weak).0 + (lanes_before << Self::LANE))
    }

    pub fn with_strength(self, strength: Strength) -> Self {
        Self(self.0 >> Self::STRENGTH_BITS << Self::STRENGTH_BITS | strength as u64)
    }

    #[inline(always)]
    pub fn stamp(self) -> u64 {
        self.0 >> Self::STAMP
    }

    #[inline(always)]
    pub fn agent(self) -> usize {
        self.field(Self::AGENT, Self::STAMP) as usize
    }

    #[inline(always)]
    pub fn lane(self) -> usize {
        self.field(Self::LANE, Self::AGENT) as usize
    }

    pub fn site(self) -> u16 {
        self.field(Self::SITE, Self::LANE) as u16
    }

    #[inline(always)]
    pub fn is_write(self) -> bool {
        self.0 & Self::WRITE != 0
    }

    #[inline(always)]
    pub fn strength(self) -> Strength {
        use Strength::*;
        [Weak, RepeatedInWarp, Repeated, Block, Gpu, System, Flag, Flag]
            [self.field(0, Self::STRENGTH_BITS) as usize]
    }

    /// Whether the two are one thread's, given that stamps which agree in the bits of `cluster` are one
    /// cluster's.
    #[inline(always)]
    pub fn is_same_thread(self, other: Self, cluster: u64) -> bool {
        self.agrees(other, cluster, Self::LANE)
    }

    #[inline(always)]
    pub fn is_same_warp(self, other: Self, cluster: u64) -> bool {
        self.agrees(other, cluster, Self::AGENT)
    }

    #[inline(always)]
    fn agrees(self, other: Self, cluster: u64, from_bit: u32) -> bool {
        let whose = (1 << Self::STAMP) - (1 << from_bit);
        (self.0 ^ other.0) & (cluster << Self::STAMP | whose) == 0
    }
}

#[derive(FromZeros)]
pub struct Slot(AtomicU64);

impl Slot {
    #[inline(always)]
    pub fn get(&self) -> Record {
        Record(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, record: Record) {
        self.0.store(record.0, Relaxed);
    }
}

#[derive(FromZeros)]
pub struct Cell {
    /// The last weak write.
    pub exclusive: Slot,
    /// Reads and strong accesses since, which may overlap with each other: the latest, and an earlier
    /// one by another thread. So whoever writes next meets at least one that is not its own.
    pub latest: Slot,
    pub earlier: Slot,
}

impl Cell {
    pub fn slots(&self) -> [&Slot; 3] {
        [&self.exclusive, &self.latest, &self.earlier]
    }

    #[inline(always)]
    pub fn records(&self) -> [Record; 3] {
        [self.exclusive.get(), self.latest.get(), self.earlier.get()]
    }

    #[inline(always)]
    pub fn set(&self, [exclusive, latest, earlier]: [Record; 3]) {
        self.exclusive.set(exclusive);
        self.latest.set(latest);
        self.earlier.set(earlier);
    }

    /// Records a weak write.
    #[inline(always)]
    pub fn replace(&self, write: Record) {
        self.set([write, Record::NONE, Record::NONE]);
    }

    #[inline(always)]
    pub(super) fn is_split(&self) -> bool {
        self.exclusive.get() == Record::SPLIT
    }

    /// Undoes a split, if the two parts have come to agree.
    #[inline(always)]
    pub(super) fn merge(&self, [low, high]: &[Cell; 2]) {
        let records @ [exclusive, latest, earlier] = low.records();
        if records == high.records() && exclusive != Record::SPLIT {
            self.latest.set(latest);
            self.earlier.set(earlier);
            self.exclusive.0.store(exclusive.0, Release);
        }
    }

    pub(super) fn split_into(&self, parts: &[Cell; 2]) {
        let records = self.records();
        if records[0] != Record::SPLIT {
            parts.iter().for_each(|part| part.set(records));
            self.exclusive.0.store(Record::SPLIT.0, Release);
        }
    }
}
