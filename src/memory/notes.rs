//! Allocations, copies and fills, as the checker hears of them.

use std::sync::Arc;

use super::{Allocation, Backing, Copy, Extent, Fill, Kind, Side, Traits};
use crate::check::{self, MemoryKind, Note};
use crate::error::Result;
use crate::hw::{self, BIG_PAGE_BYTES};
use crate::stream::Stream;

impl Allocation {
    /// Whoever loads a module tells of its variables.
    #[inline]
    pub fn tell(&self, backing: &Backing) {
        if check::is_on() && self.kind != Kind::Variable {
            check::tell(|| Note::Allocate(self.for_checker(backing)));
        }
    }

    #[cold]
    fn for_checker(&self, backing: &Backing) -> check::Allocation {
        let (addresses, (block, block_bytes)) = (self.base..self.end(), self.block);
        let pages = |page: u64, beyond: u64| {
            self.base / page * page..(self.end() + beyond).next_multiple_of(page)
        };
        let in_heap = |kind| (kind, block..block + block_bytes);
        let (kind, surroundings) = match (self.kind, backing) {
            (Kind::Device, _) => in_heap(MemoryKind::Device),
            // A `__managed__` variable has no context, and kernels use it without being passed it.
            (Kind::Managed, _) if self.context.is_null() => in_heap(MemoryKind::Registered),
            (Kind::Pinned { .. } | Kind::Managed, _) => in_heap(MemoryKind::Host),
            (Kind::Registered { .. }, _) => (MemoryKind::Registered, pages(hw::page_bytes(), 0)),
            (Kind::Pooled { traits, .. }, Backing::Pooled(_)) => {
                let kind = match traits {
                    Traits { is_managed: true, .. } => MemoryKind::Host,
                    // The program may change who has the host's pool mapped, and so its protection.
                    Traits { is_on_host: true, .. } => MemoryKind::Registered,
                    _ => MemoryKind::Device,
                };
                (kind, pages(BIG_PAGE_BYTES, check::red_zone_bytes()))
            }
            _ => in_heap(MemoryKind::Mapped),
        };
        check::Allocation { addresses, kind, surroundings }
    }
}

impl Side {
    fn for_checker(&self) -> Option<check::Side> {
        let &Self { address, pitch, slice_pitch, .. } = self;
        self.window.is_none().then_some(check::Side { address, pitch, slice_pitch })
    }
}

#[inline]
fn tell(stream: &Arc<Stream>, to: &Side, from: Option<&Side>, extent: Extent) -> Result<()> {
    if !check::is_on() {
        return Ok(());
    }
    let (to, from) = (to.for_checker(), from.and_then(Side::for_checker));
    stream.lock_now().tell_transfer(to, from, extent.into())
}

impl Copy {
    /// Comes just before the copy is queued on `stream`.
    #[inline]
    pub fn tell(&self, stream: &Arc<Stream>) -> Result<()> {
        tell(stream, &self.to, Some(&self.from), self.extent)
    }
}

impl Fill {
    /// Comes just before the fill is queued on `stream`.
    #[inline]
    pub fn tell(&self, stream: &Arc<Stream>) -> Result<()> {
        tell(stream, &self.to, None, self.extent)
    }
}
