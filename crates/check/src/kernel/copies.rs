//! Asynchronous copies. The model makes them at once, so their accesses to shared memory are recorded as
//! pending, which precedes nothing, and recorded anew when a wait or an mbarrier says that they have ended.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sass::SHARED_OFFSET_BITS;

use crate::memory::{Cells, Record};

pub const PENDING: u32 = u32::MAX;

/// Some cells of shared memory, and the record that stands in them meanwhile.
pub struct Piece {
    pub offsets: Range<u64>,
    pub record: Record,
    /// The rank of the block that has the cells.
    pub block: u32,
    pub is_of_whole_warp: bool,
}

#[derive(Default)]
struct Groups {
    committed: VecDeque<Vec<Piece>>,
    open: Vec<Piece>,
}

#[derive(Default)]
pub struct Copies {
    /// By agent.
    groups: FxHashMap<usize, Groups>,
    /// Those of the running instruction, which is about to tell an mbarrier.
    unreported: Vec<Piece>,
    by_mbarrier: FxHashMap<u32, Vec<Piece>>,
}

fn push(pieces: &mut Vec<Piece>, piece: Piece) {
    match pieces.last_mut() {
        Some(last)
            if (last.record, last.block, last.offsets.end)
                == (piece.record, piece.block, piece.offsets.start) =>
        {
            last.offsets.end = piece.offsets.end
        }
        _ => pieces.push(piece),
    }
}

/// Records that the pieces have ended, in an epoch of `agent`.
pub fn end(pieces: impl IntoIterator<Item = Piece>, cells: &Cells, agent: usize, epoch: u32) {
    for Piece { offsets, record, .. } in pieces {
        let (site, is_write, strength) = (record.site(), record.is_write(), record.strength());
        let ended = Record::new(epoch.into(), agent, site, is_write, strength);
        cells.visit(offsets, |cell, _| {
            let slots = cell.slots().into_iter().filter(|slot| slot.get() == record);
            slots.for_each(|slot| slot.set(ended.in_lane(record.lane())));
        });
    }
}

impl Copies {
    pub fn open_group(&mut self, agent: usize) -> &mut Vec<Piece> {
        &mut self.groups.entry(agent).or_default().open
    }

    /// A bulk copy's piece ends with an mbarrier's phase, unless it turns out to go to global memory.
    pub fn add(&mut self, agent: usize, is_for_group: bool, piece: Piece) {
        match is_for_group {
            true => push(self.open_group(agent), piece),
            false => push(&mut self.unreported, piece),
        }
    }

    /// The running instruction writes to global memory, so what it has read ends with its group.
    pub fn go_to_global(&mut self, agent: usize) {
        while let Some(piece) = self.unreported.pop() {
            self.add(agent, true, piece);
        }
    }

    pub fn commit(&mut self, agent: usize) {
        let Groups { committed, open } = self.groups.entry(agent).or_default();
        // An empty group counts, but only behind one that is not.
        if !open.is_empty() || !committed.is_empty() {
            committed.push_back(std::mem::take(open));
        }
    }

    /// Takes all but the latest `pending` groups.
    pub fn wait(&mut self, agent: usize, pending: usize) -> impl Iterator<Item = Piece> {
        let committed = self.groups.get_mut(&agent).map(|groups| &mut groups.committed);
        committed
            .into_iter()
            .flat_map(move |all| all.drain(..all.len().saturating_sub(pending)))
            .flatten()
    }

    /// An mbarrier hears of the running instruction's copy, or of all earlier ones of `agent`.
    pub fn report(&mut self, mbarrier: u32, agent: Option<usize>) {
        let earlier = agent.and_then(|agent| self.groups.remove(&agent));
        let earlier = earlier.into_iter().flat_map(|it| it.committed.into_iter().chain([it.open]));
        // A multicast tells each block's mbarrier, or its neighbour's, of that block's part.
        let distance = |piece: &Piece| piece.block ^ mbarrier >> SHARED_OFFSET_BITS;
        let nearest = self.unreported.iter().filter(|it| it.record.is_write()).map(distance).min();
        let is_told = |it: &mut Piece| !it.record.is_write() || Some(distance(it)) == nearest;
        let mut pieces =
            self.unreported.extract_if(.., is_told).chain(earlier.flatten()).peekable();
        if pieces.peek().is_some() {
            self.by_mbarrier.entry(mbarrier).or_default().extend(pieces);
        }
    }

    /// The writes that end with a group, and have not yet.
    pub fn pending_writes(&self) -> impl Iterator<Item = &Range<u64>> {
        let groups = self.groups.values().flat_map(|it| it.committed.iter().chain([&it.open]));
        groups.flatten().filter(|piece| piece.record.is_write()).map(|piece| &piece.offsets)
    }

    pub fn take_reported(&mut self, mbarrier: u32) -> Option<Vec<Piece>> {
        self.by_mbarrier.remove(&mbarrier)
    }

    /// What a cluster has ended without waiting for.
    pub fn take_all(&mut self) -> impl Iterator<Item = Piece> {
        let groups =
            self.groups.drain().flat_map(|(_, it)| it.committed.into_iter().chain([it.open]));
        let reported = self.by_mbarrier.drain().map(|(_, pieces)| pieces);
        groups.chain(reported).flatten().chain(self.unreported.drain(..))
    }
}
