//! Works out where the lanes of a load, a store or an atomic go.

use super::WarpAccess;
use super::dataflow::MemoryOperation;
use crate::fault::Space;
use crate::lanes::{Mask, join, mask_of, per_lane};
use crate::machine::{Machine, Via};
use crate::registers::Registers;

/// Fills in an access for each space that a lane reaches. Only a generic address can reach several.
#[inline(always)]
pub(super) fn locate(
    operation: &MemoryOperation,
    registers: &Registers,
    machine: &Machine,
    enabled: Mask,
    accesses: &mut [Option<WarpAccess>; 3],
) {
    let &MemoryOperation { address, scale, condition, .. } = operation;
    let lanes = enabled & registers.test(condition);
    let (low, high) = (registers.row(address.low), registers.row(address.high));
    let offset = registers.pair(address.uniform, 0).wrapping_add_signed(address.offset);
    let sums = per_lane(|l| join(low[l].wrapping_mul(scale), high[l]).wrapping_add(offset));
    let within =
        inlined!(|space, lanes, addresses| WarpAccess::new(operation, space, lanes, addresses));
    match address.via {
        Via::Global => accesses[0] = within(Space::Global, lanes, sums),
        Via::Local => {
            accesses[0] = within(Space::Local, lanes, sums.map(|sum| (sum as u32).into()))
        }
        Via::Shared | Via::Cluster => {
            let own = Machine::in_block(0, machine.block.rank);
            accesses[0] = within(Space::Shared, lanes, per_lane(|l| (sums[l] as u32 | own).into()));
        }
        Via::Generic => {
            let places: [_; 32] = std::array::from_fn(|lane| machine.classify(sums[lane]));
            let addresses = per_lane(|lane| places[lane].1);
            for (found, space) in
                accesses.iter_mut().zip([Space::Global, Space::Shared, Space::Local])
            {
                *found = within(space, lanes & mask_of(|lane| places[lane].0 == space), addresses);
            }
        }
    }
}
