//! Copies and fills. They are checked as wholes, from the driver's note, and not as the kernels or engines
//! that carry them out.

use std::sync::Arc;

use check_abi::{MemoryKind, Side};
use check_log::Kind;

use crate::checker;
use crate::memory::{Block, Footprint, State, Use, UseKind, View};
use crate::order::Operation;
use crate::report::{Party, Report};

pub struct Transfer {
    /// `None` for memory that is no allocation of the driver's.
    to: Option<(Arc<Block>, Footprint)>,
    from: Option<(Arc<Block>, Footprint)>,
    is_fill: bool,
    /// Whether the destination is memory that the host reads.
    is_to_host: bool,
}

impl Transfer {
    pub fn new(view: &View, to: Option<Side>, from: Option<Side>, extent: [u64; 3]) -> Self {
        let locate = |side: Option<Side>| {
            let side = side?;
            Some((view.live(side.address)?.clone(), Footprint { side, extent }))
        };
        let is_on_host = |side: Side| {
            view.live(side.address).is_none_or(|block| {
                matches!(block.storage.kind, MemoryKind::Host | MemoryKind::Registered)
            })
        };
        let (is_fill, is_to_host) = (from.is_none(), to.is_some_and(is_on_host));
        Self { to: locate(to), from: locate(from), is_fill, is_to_host }
    }

    pub fn sides(&self) -> impl Iterator<Item = &(Arc<Block>, Footprint)> {
        self.from.iter().chain(&self.to)
    }

    /// It has run.
    pub fn end(self, operation: &Arc<Operation>) {
        let noun = if self.is_fill { "fill" } else { "copy" };
        let mut is_racy = false;
        for (side, is_write) in [(&self.from, false), (&self.to, true)] {
            let Some((block, footprint)) = side else { continue };
            let (operation, kind) = (operation.clone(), UseKind::Transfer { noun, is_write });
            is_racy |= block.add_use(Use { operation, kind, footprint: *footprint });
        }
        match (&self.to, &self.from) {
            (_, Some((block, footprint))) if self.is_to_host => {
                // What a race leaves unwritten has been reported as that.
                if !is_racy {
                    check_result(operation, block, footprint);
                }
            }
            (Some((to, target)), Some((from, source))) if from.is_tracked() => {
                target.rows().zip(source.rows()).for_each(|(t, s)| to.copy_states(t, from, s.start))
            }
            (Some((to, target)), _) => target.rows().for_each(|row| to.define(row)),
            (None, _) => {}
        }
    }
}

/// Some unwritten bytes are padding, or the spare end of a buffer. So only those count that a kernel
/// has made of others, unless nothing at all was written.
fn check_result(operation: &Arc<Operation>, block: &Block, footprint: &Footprint) {
    let Some(states) = block.states().filter(|_| !block.is_all_defined()) else { return };
    let copy = Party::Operation(operation.clone());
    let mut is_unwritten = true;
    for row in footprint.rows().map(|row| block.offsets(row)) {
        if let Some(state) = states.find_tainted(row.clone()) {
            let read = checker().causes.lock().of_state(state);
            return read.report("data that is copied to the host", ("copied".into(), copy));
        }
        is_unwritten &= states.is_all(row, State::UNWRITTEN);
    }
    if is_unwritten && block.storage.kind == MemoryKind::Device {
        let place = block.identity.locate(footprint.side.address);
        let message = format!("a copy to the host reads only unwritten memory, {place}");
        Report::new(Kind::Uninitialised, message)
            .party("copied", copy)
            .memory(&block.identity)
            .send();
    }
}
