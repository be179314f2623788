//! The accesses of instructions that are no plain loads or stores: copies, matrix loads and textures. They
//! come a piece at a time.

use std::ops::Range;

use sass::inst::Opcode;
use sass::lanes::first;
use sass::{Access, Matrix, MemoryOrder, Origin, Space, StoredData, Undefined};

use super::accesses::{mapped, strength};
use super::{Scratch, Watcher};
use crate::kernel::copies::Piece;
use crate::kernel::shared::SHARED_OFFSETS;
use crate::kernel::undefined::{Mapped, StateStore};
use crate::memory::{State, Strength, WORD_BYTES};

/// What a piece is about to write.
pub(super) struct Written<'a> {
    pub range: Range<u64>,
    /// As in [`sass::Observer::writing`].
    pub keeps: &'a dyn Fn(usize) -> bool,
}

impl StoredData for Written<'_> {
    fn undefined(&self) -> Option<&Undefined> {
        None
    }

    fn changes_nothing(&mut self, _: usize, address: u64) -> bool {
        let word = address..self.range.end.min((address + 1).next_multiple_of(WORD_BYTES));
        word.map(|byte| (byte - self.range.start) as usize).all(self.keeps)
    }
}

impl Watcher<'_> {
    pub(super) fn piece(
        &mut self,
        agent: usize,
        origin: &Origin,
        (space, access): (Space, Access),
        range: Range<u64>,
        (lane, data): (Option<usize>, Option<&mut dyn StoredData>),
    ) {
        let (own_lane, is_write) = (lane.unwrap_or(first(origin.lanes)), access != Access::Read);
        self.scratch.has_advanced = true;
        let strength = match access {
            Access::Atomic => Strength::Gpu,
            _ => strength(origin.ordering),
        };
        let (what, is_asynchronous) =
            ((is_write, strength), origin.ordering == MemoryOrder::Asynchronous);
        let is_copy = matches!(
            origin.opcode,
            Opcode::LDGSTS
                | Opcode::UBLKCP
                | Opcode::UBLKRED
                | Opcode::UTMALDG
                | Opcode::UTMASTG
                | Opcode::UTMAREDG
        );
        let is_defining = access == Access::Write || origin.opcode == Opcode::STAS;
        let wants_states = self.launch.wanted.states && (is_defining || is_copy && !is_write);
        match space {
            _ if range.is_empty() => self.scratch.carried.clear(),
            Space::Global => {
                let found = self.region_holding(origin.pc, &range);
                let found = found.or_else(|| self.region(origin, access, range.clone(), own_lane));
                let Some(place) = found else { return };
                self.scratch.regions.all[place].touch(&range, is_write);
                if is_write {
                    self.scratch.copies.go_to_global(agent);
                }
                if let Some((mut global, cells, base)) =
                    self.comparison::<true>((agent, origin, found), what, false)
                {
                    (global.is_of_whole_warp, global.data) = (lane.is_none(), data);
                    global.check_range(
                        cells,
                        range.start - base..range.end - base,
                        own_lane,
                        range.start,
                    );
                }
                let Scratch { regions, carried, .. } = &mut *self.scratch;
                let block = regions.all[place].block.as_ref().filter(|_| wants_states);
                block
                    .filter(|_| is_defining && !carried.is_empty())
                    .inspect(|it| it.will_be_undefined());
                match block.filter(|block| !block.is_all_defined()).and_then(|block| mapped(block))
                {
                    Some(states) => carry(states, range, is_defining, carried),
                    None => carried.clear(),
                }
            }
            Space::Shared if !self.launch.holds_shared(range.start, range.end - range.start) => {
                self.report_shared_bounds(origin, access, range, own_lane)
            }
            Space::Shared => {
                let start = self.scratch.shared.offset_of()(range.start);
                let offsets = start..start + (range.end - range.start);
                // What a matrix product reads is checked, but stays unrecorded: one warp waits for four.
                let is_recorded = is_write || is_copy || !is_asynchronous;
                if is_write {
                    self.prepare_shared_write(&offsets);
                }
                let compared = self.comparison::<false>(
                    (agent, origin, None),
                    what,
                    is_asynchronous && is_recorded,
                );
                if let Some((mut shared, cells, _)) = compared {
                    (shared.is_of_whole_warp, shared.is_recorded) = (lane.is_none(), is_recorded);
                    shared.data = data;
                    shared.check_range(cells, offsets.clone(), own_lane, range.start);
                    let piece = Piece {
                        offsets,
                        record: shared.record.in_lane(own_lane),
                        block: (range.start / SHARED_OFFSETS) as u32,
                        is_of_whole_warp: lane.is_none(),
                    };
                    if is_asynchronous && is_recorded {
                        let is_for_group = matches!(
                            origin.opcode,
                            Opcode::LDGSTS | Opcode::UTMASTG | Opcode::UTMAREDG
                        );
                        self.scratch.copies.add(agent, is_for_group, piece);
                    }
                }
                if wants_states {
                    let Scratch { shared, carried, .. } = &mut *self.scratch;
                    carry(shared.states(is_defining), range, is_defining, carried);
                }
            }
            Space::Local | Space::Tensor => {}
        }
    }

    /// As [`Self::piece`], for all the chunks of an asynchronous product's operand that is within bounds.
    pub(super) fn check_operand(&mut self, agent: usize, origin: &Origin, matrix: &Matrix) {
        self.scratch.has_advanced = true;
        let (whose, offset_of) = ((agent, origin, None), self.scratch.shared.offset_of());
        if let Some((mut shared, cells, _)) =
            self.comparison::<false>(whose, (false, Strength::Weak), false)
        {
            (shared.is_of_whole_warp, shared.is_recorded) = (true, false);
            let places = matrix.addresses().map(|address| (first(origin.lanes), address));
            shared.check_each::<{ Matrix::CHUNK_BYTES as u64 }>(cells, places, offset_of);
        }
    }
}

/// A copy reads a piece and then writes it. `carried` has the states in between, unless all are defined.
fn carry(
    mut states: Mapped<'_, impl Fn(u64) -> u64>,
    range: Range<u64>,
    is_write: bool,
    carried: &mut Vec<State>,
) {
    let offsets = states.offsets(&range);
    if is_write {
        states.0.fill(offsets, State::DEFINED);
        range.zip(carried.drain(..)).for_each(|(address, state)| states.set(0, address, state));
    } else {
        carried.clear();
        if !states.0.is_all(offsets, State::DEFINED) {
            carried.extend(range.map(|address| states.get(0, address)));
        }
    }
}
