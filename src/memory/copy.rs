//! Copies of one, two or three dimensions, between any two kinds of memory.

use std::fmt;
use std::sync::Arc;

use device_rt::transfer::Transfer as KernelTransfer;

use super::{Allocation, MemoryOwner, Row, covering, transfer};
use crate::MIB;
use crate::check::{self, Intent};
use crate::core::ContextCore;
use crate::device::attributes::MAX_PITCH_BYTES;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::{Access, Engine, Surface, Transfer, Window};
use crate::marker::WaitPolicy;
use crate::stream::{Stream, Work};
use crate::trace::{self, Interest, operation};

/// The most that one step of a copy engine moves.
pub(super) const MAX_STEP: u64 = 1024 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// In bytes.
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// A rectangle of one slice of an extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    pub origin: [u64; 3],
    pub width: u32,
    pub height: u32,
}

impl Tile {
    pub fn bytes(&self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}

impl Extent {
    pub fn linear(bytes: u64) -> Self {
        Self { width: bytes, height: 1, depth: 1 }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.width * self.height * self.depth
    }

    pub fn is_empty(&self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }

    /// Tiles of at most `max_bytes` each that cover the extent, which is not empty.
    pub(super) fn tiles(self, max_bytes: u64) -> impl Iterator<Item = Tile> {
        let (columns, rows) = (self.width.min(max_bytes), (max_bytes / self.width).max(1));
        let along = |length: u64, step: u64| {
            (0..length).step_by(step as usize).map(move |at| (at, step.min(length - at) as u32))
        };
        (0..self.depth).flat_map(move |z| {
            along(self.height, rows).flat_map(move |(y, height)| {
                along(self.width, columns).map(move |(x, width)| Tile {
                    origin: [x, y, z],
                    width,
                    height,
                })
            })
        })
    }
}

/// Where one side of a copy or fill lies.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub address: u64,
    /// The distances between rows, and between slices.
    pub pitch: u64,
    pub slice_pitch: u64,
    /// Whether it may be memory that the driver knows nothing of.
    pub may_be_pageable: bool,
    /// The place in an array, which stands for all of the above.
    pub window: Option<Window>,
    /// The context of that array.
    pub array_context: Handle,
}

impl Side {
    /// A pointer of any kind.
    pub fn any(address: u64) -> Self {
        Self {
            address,
            pitch: 0,
            slice_pitch: 0,
            may_be_pageable: true,
            window: None,
            array_context: Handle::NULL,
        }
    }

    /// A pointer that the GPU must be able to use.
    pub fn device(address: u64) -> Self {
        Self { may_be_pageable: false, ..Self::any(address) }
    }

    /// A place in an array, at which the copy is known to fit.
    pub fn image(window: Window, array_context: Handle) -> Self {
        Self { window: Some(window), array_context, ..Self::device(0) }
    }

    /// Checks that `extent`, which is not empty, fits. Returns the allocation unless it is pageable.
    #[inline]
    pub(super) fn locate(&self, extent: &Extent, access: Access) -> Result<Option<Allocation>> {
        let rows_fit =
            extent.height == 1 || (extent.width..=MAX_PITCH_BYTES.into()).contains(&self.pitch);
        let span = (|| {
            let slice = self.pitch.checked_mul(extent.height - 1)?.checked_add(extent.width)?;
            let span = self.slice_pitch.checked_mul(extent.depth - 1)?.checked_add(slice)?;
            self.address
                .checked_add(span)
                .filter(|_| extent.depth == 1 || slice <= self.slice_pitch)
                .and(Some(span))
        })();
        let span = span.filter(|_| rows_fit && self.address != 0).ok_or(Error::InvalidValue)?;
        let intent = if access == Access::ReadOnly { Intent::Read } else { Intent::Write };
        check::intend(intent, self.address, span);
        match covering(self.address, span)? {
            None if !self.may_be_pageable => Err(Error::InvalidValue
                .because(format_args!("{:#x} is no device pointer", self.address))),
            Some(found) if !found.rights.allow_anyone(access) => Err(Error::InvalidValue
                .because(format_args!("{:#x} is not mapped for {access:?} access", self.address))),
            found => Ok(found),
        }
    }

    pub(super) fn address_of(&self, [x, y, z]: [u64; 3]) -> u64 {
        self.address + x + y * self.pitch + z * self.slice_pitch
    }

    #[inline]
    pub(super) fn surface(&self, tile: &Tile) -> Surface {
        match self.window {
            Some(window) => Surface::Image(window.moved_by(tile.origin)),
            None => {
                Surface::Pitched { address: self.address_of(tile.origin), pitch: self.pitch as u32 }
            }
        }
    }

    /// Checks the side as `locate` does. Also tells whether a synchronous call must wait for it.
    #[inline]
    fn place(&self, extent: &Extent, access: Access) -> Result<(Place, Option<MemoryOwner>, bool)> {
        if self.window.is_some() {
            let owner = MemoryOwner::private(&*ContextCore::get(self.array_context)?);
            return Ok((Place::Video, Some(owner), false));
        }
        Ok(match self.locate(extent, access)? {
            Some(found) => (Place::of(&found, access), Some(found.owner()), found.is_watched()),
            None => (Place::Pageable, None, true),
        })
    }
}

/// The memory on one side, as far as it decides how a copy is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Pageable,
    /// Both the CPU and the GPU can use it.
    Shared,
    Video,
    /// As video memory, but no upload may touch it: UVM serves no fault of the front end.
    Managed,
}

impl Place {
    #[inline]
    pub(super) fn of(allocation: &Allocation, access: Access) -> Self {
        match allocation.kind {
            kind if kind.is_managed() => Self::Managed,
            _ if allocation.is_open_to_cpu(access) => Self::Shared,
            _ => Self::Video,
        }
    }
}

/// Whether a kernel copies between two places that one GPU has mapped as its own.
#[inline]
pub(super) fn is_for_kernel(places: (Place, Place)) -> bool {
    match places {
        (Place::Pageable, _) | (_, Place::Pageable) => false,
        (Place::Managed, _) | (_, Place::Managed) => true,
        places => places == (Place::Video, Place::Video),
    }
}

/// The copy engine for a source and a destination. `None` if one is pageable.
#[inline]
pub(super) fn engine_for(places: (Place, Place)) -> Option<Engine> {
    match places {
        (Place::Pageable, _) | (_, Place::Pageable) => None,
        (Place::Video | Place::Managed, Place::Shared) => Some(Engine::Download),
        _ => Some(Engine::Upload),
    }
}

/// A copy that has been validated.
#[derive(Clone, Copy, Debug)]
pub struct Copy {
    pub(super) to: Side,
    pub(super) from: Side,
    pub(super) extent: Extent,
    /// The kinds of memory of the source and the destination.
    pub(super) places: (Place, Place),
    pub(super) memory_owners: [Option<MemoryOwner>; 2],
    /// Whether a synchronous call has to wait for the copy.
    pub is_visible: bool,
}

impl Copy {
    /// `None` if there is nothing to copy.
    ///
    /// # Safety
    /// A side that the driver does not know must be the program's memory whenever the copy is run.
    #[inline]
    pub unsafe fn new(mut to: Side, mut from: Side, mut extent: Extent) -> Result<Option<Self>> {
        if extent.is_empty() {
            return Ok(None);
        }
        let (source, reader, sees_source) = from.place(&extent, Access::ReadOnly)?;
        let (destination, writer, sees_destination) = to.place(&extent, Access::ReadWrite)?;
        let (places, is_visible) = ((source, destination), sees_source || sees_destination);
        let memory_owners = [reader, writer];
        if to.window.is_some() || from.window.is_some() {
            return Ok(Some(Self { to, from, extent, places, memory_owners, is_visible }));
        }
        // Slices and rows that touch on both sides are copied as one.
        let slices_touch = |side: &Side| side.slice_pitch == side.pitch * extent.height;
        if extent.height > 1 && slices_touch(&to) && slices_touch(&from) {
            extent = Extent { height: extent.height * extent.depth, depth: 1, ..extent };
        }
        if extent.height == 1 || (to.pitch, from.pitch) == (extent.width, extent.width) {
            extent = Extent { width: extent.width * extent.height, height: 1, ..extent };
            (to.pitch, from.pitch) = (0, 0);
        }
        Ok(Some(Self { to, from, extent, places, memory_owners, is_visible }))
    }

    /// The source and the destination, and what the copy does to each.
    #[inline]
    pub(super) fn sides(&self) -> impl Iterator<Item = (Option<MemoryOwner>, Access)> {
        self.memory_owners.into_iter().zip([Access::ReadOnly, Access::ReadWrite])
    }

    #[inline]
    pub fn note_user(&self, context: &ContextCore) {
        self.memory_owners.iter().flatten().for_each(|owner| owner.note_user(context));
    }

    /// Whether the context's GPU has both sides mapped, pageable memory aside.
    #[inline]
    pub fn is_within_reach(&self, context: &ContextCore) -> bool {
        self.sides().all(|(owner, access)| owner.is_none_or(|own| own.admits(context, access)))
    }

    /// Host memory that the context's GPU has not mapped is copied as if it were pageable.
    pub(super) fn leave_unmapped_host_memory_to_cpu(&mut self, context: &ContextCore) {
        let places =
            [(&mut self.places.0, Access::ReadOnly), (&mut self.places.1, Access::ReadWrite)];
        for ((place, access), owner) in places.into_iter().zip(&mut self.memory_owners) {
            if *place == Place::Shared && owner.is_some_and(|own| !own.admits(context, access)) {
                (*place, *owner) = (Place::Pageable, None);
            }
        }
    }

    /// Whether it touches no memory but the host's and that of the context's own device.
    #[inline]
    fn is_local_to(&self, context: &ContextCore) -> bool {
        let is_near = |place, owner: Option<MemoryOwner>| {
            place != Place::Video || owner.is_none_or(|own| own.device == context.device)
        };
        is_near(self.places.0, self.memory_owners[0])
            && is_near(self.places.1, self.memory_owners[1])
            && self.is_within_reach(context)
    }

    #[inline]
    pub fn prefers_kernel(&self) -> bool {
        is_for_kernel(self.places)
    }

    /// Whether neither side is an array or pageable memory.
    #[inline]
    pub fn is_between_mapped_pointers(&self) -> bool {
        let is_linear = self.to.window.is_none() && self.from.window.is_none();
        is_linear && self.places.0 != Place::Pageable && self.places.1 != Place::Pageable
    }

    /// The copy as a kernel of the context, if one can make it.
    #[inline]
    pub fn as_kernel(&self, context: &ContextCore) -> Option<KernelTransfer> {
        let Self { to, from, extent, .. } = self;
        (self.is_between_mapped_pointers() && self.is_local_to(context)).then(|| {
            KernelTransfer::copy(to.for_kernel(extent), from.for_kernel(extent), (*extent).into())
        })
    }

    /// The copy engine's steps, for a GPU that has the copy within reach. `None` if a side is pageable.
    pub(super) fn steps(&self) -> Option<impl Iterator<Item = Work<'static>> + use<>> {
        let Self { to, from, extent, places, .. } = *self;
        let engine = engine_for(places)?;
        let step =
            move |tile| Work::Copy(engine, transfer(to.surface(&tile), from.surface(&tile), &tile));
        Some(extent.tiles(MAX_STEP).map(step))
    }

    /// Queues the copy. On return a pageable source has been read, and a pageable destination
    /// written.
    #[inline]
    pub fn run(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        let _operation =
            operation::begin(Interest::COPIES, || context.describe(stream, self.describe()));
        self.note_user(context);
        if !self.is_local_to(context) {
            return self.run_across(context, stream);
        }
        self.tell(stream)?;
        let Self { to, from, extent: Extent { width, height, depth }, places, .. } = *self;
        let is_one_row = (height, depth) == (1, 1) && to.window.is_none() && from.window.is_none();
        let row = is_one_row.then(|| Row::new(to.address, from.address, width, places)).flatten();
        // SAFETY: the caller of `new` vouches for a pageable source.
        row.map_or_else(
            || self.run_in_steps(context, stream),
            |row| unsafe { row.run(context, stream) },
        )
    }

    pub(super) fn run_in_steps(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        if self.prefers_kernel()
            && let Some(kernel) = self.as_kernel(context)
        {
            return transfer::run(context, &kernel, stream);
        }
        if let Some(mut steps) = self.steps() {
            return steps.try_for_each(|step| stream.push(&step).map(drop));
        }
        match self.places {
            (_, Place::Video | Place::Managed) => self.stage_up(context, stream),
            (Place::Video | Place::Managed, _) => self.stage_down(context, stream),
            _ => {
                let before = stream.lock_now().snapshot()?;
                stream.scheduler.wait(before, WaitPolicy::Auto)?;
                let start = trace::now();
                self.run_on_host();
                operation::current().inspect(|copy| copy.include(start..trace::now()));
                Ok(())
            }
        }
    }

    /// Both sides are host memory.
    pub(super) fn run_on_host(&self) {
        for tile in self.extent.tiles(MAX_STEP) {
            copy_rows(self.to.rows(&tile), self.from.rows(&tile), &tile);
        }
    }
}

impl fmt::Display for Copy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} from {:#x} to {:#x}", self.extent, self.from.address, self.to.address)
    }
}

impl Side {
    /// The address and pitch of a tile, for the CPU.
    pub(super) fn rows(&self, tile: &Tile) -> (u64, u64) {
        (self.address_of(tile.origin), self.pitch)
    }
}

pub(super) fn transfer(to: Surface, from: Surface, tile: &Tile) -> Transfer {
    Transfer { from, to, width: tile.width, height: tile.height }
}

pub(super) fn copy_rows((to, to_pitch): (u64, u64), (from, from_pitch): (u64, u64), tile: &Tile) {
    for row in 0..u64::from(tile.height) {
        let (to, from) = ((to + row * to_pitch) as *mut u8, (from + row * from_pitch) as *const u8);
        // SAFETY: each side is a staging buffer, which holds a tile, or a host side of a `Copy`,
        // which the registry or the caller of `Copy::new` vouches for.
        unsafe { to.copy_from(from, tile.width as usize) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_each_byte_once() {
        for (width, height, depth) in [(1, 1, 1), (25, 3, 2), (3, 10, 2), (10, 2, 1)] {
            let mut covered = Vec::new();
            for Tile { origin: [x, y, z], width, height } in
                (Extent { width, height, depth }).tiles(10)
            {
                assert!(width * height <= 10);
                covered.extend(
                    (0..width * height)
                        .map(|n| (z, y + u64::from(n / width), x + u64::from(n % width))),
                );
            }
            let all = (0..width * height * depth)
                .map(|n| (n / width / height, n / width % height, n % width));
            assert_eq!(covered, all.collect::<Vec<_>>());
        }
    }
}
