//! Copies that touch another device's memory.
//!
//! A side that the stream's device has not mapped is read or written by a context that has, on a
//! stream made for this one copy, so that it waits for nothing but the copy's own stream. If no one
//! context reaches both sides, the data goes through two pinned buffers in turn.

use std::sync::{Arc, LazyLock};

use dashmap::DashMap;

use super::copy::{Copy, transfer};
use super::{Location, MemoryOwner};
use crate::MIB;
use crate::core::{ContextCore, Flags};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::{Access, Engine, Surface};
use crate::marker::Marker;
use crate::stream::{Role, Stream, Work};

/// A copy through the host has about this many pieces, so that many such copies fit in a queue.
const PIECES: u64 = 16;
const BUFFER_BYTES: std::ops::RangeInclusive<u64> = MIB..=32 * MIB;

/// By device: a core of the driver's own, for memory on a device where the program has no context.
static COPIERS: LazyLock<DashMap<usize, Arc<ContextCore>>> = LazyLock::new(DashMap::new);

/// Runs `work`, which queues on `stream`, in order with the legacy streams of other contexts.
pub fn in_order_with(
    others: &[&ContextCore],
    stream: &Arc<Stream>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let others = others.iter().filter(|other| !Arc::ptr_eq(&other.scheduler, &stream.scheduler));
    others.clone().try_for_each(|other| stream.follow(&other.legacy))?;
    work()?;
    others.into_iter().try_for_each(|other| other.legacy.follow(stream))
}

/// A stream of `context` that follows `stream`'s work so far: `stream` itself if it is that context's.
fn fork(context: &ContextCore, stream: &Arc<Stream>) -> Result<Arc<Stream>> {
    if Arc::ptr_eq(&context.scheduler, &stream.scheduler) {
        return Ok(stream.clone());
    }
    let helper = Stream::new(&context.scheduler, Role::Branch, 0)?;
    helper.follow(stream).map(|()| helper)
}

impl MemoryOwner {
    /// A context that has the memory mapped. If the program has none, the driver makes one.
    fn find_user(&self, access: Access) -> Result<Arc<ContextCore>> {
        let is_user = |device| self.rights.allow(Location::Device(device), access);
        let owner = ContextCore::get(self.context).ok().map(|owner| owner.clone());
        let found =
            owner.or_else(|| ContextCore::all().into_iter().find(|any| is_user(any.device)));
        found.map(Ok).unwrap_or_else(|| {
            let device = Device::all().iter().find(|&any| is_user(any));
            let device = device.ok_or(Error::InvalidValue)?;
            let make = || ContextCore::new(Handle::NULL, device, Flags::default());
            Ok(COPIERS.entry(device.ordinal).or_try_insert_with(make)?.clone())
        })
    }
}

impl Copy {
    pub(super) fn run_across(mut self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        self.leave_unmapped_host_memory_to_cpu(context);
        // As in CUDA, a copy on the legacy stream keeps order with those of the memory's contexts.
        let memory_owners = self.sides().filter_map(|(owner, _)| owner);
        let owners: Vec<_> = memory_owners
            .filter(|owner| stream.role == Role::Legacy && owner.device != context.device)
            .filter_map(|owner| ContextCore::get(owner.context).ok())
            .collect();
        let owners: Vec<&ContextCore> = owners.iter().map(|owner| &***owner).collect();
        in_order_with(&owners, stream, || self.run_by_users(context, stream))
    }

    fn run_by_users(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        self.tell(stream)?;
        let stand_in = |(owner, access): (Option<MemoryOwner>, Access)| {
            let unmapped = owner.filter(|owner| !owner.admits(context, access));
            unmapped.map(|owner| owner.find_user(access)).transpose()
        };
        let stand_ins = self.sides().map(stand_in).collect::<Result<Vec<_>>>()?;
        let [reader, writer] = [0, 1].map(|side| stand_ins[side].as_deref().unwrap_or(context));
        let Some(sole) = [reader, writer].into_iter().find(|user| self.is_within_reach(user))
        else {
            return self.bounce(reader, writer, stream);
        };
        let helper = fork(sole, stream)?;
        self.run_in_steps(sole, &helper)?;
        stream.follow(&helper)
    }

    fn bounce(
        &self,
        reader: &ContextCore,
        writer: &ContextCore,
        stream: &Arc<Stream>,
    ) -> Result<()> {
        let total = self.extent.bytes();
        let bytes = (total / PIECES).clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end()).min(total);
        let buffers = [writer.pinned_heap.allocate(bytes)?, writer.pinned_heap.allocate(bytes)?];
        let (down, up) = (fork(reader, stream)?, fork(writer, stream)?);
        let push_after = |on: &Arc<Stream>, marker: &Marker, work| {
            let mut guard = on.lock()?;
            guard.wait_for(marker)?;
            guard.push(&work).map(Marker::from)
        };
        let mut emptied = [Marker::default(), Marker::default()];
        let outcome =
            self.extent.tiles(bytes).zip([0, 1].into_iter().cycle()).try_for_each(|(tile, n)| {
                let buffer = Surface::Pitched { address: buffers[n].address(), pitch: tile.width };
                let fill = transfer(buffer, self.from.surface(&tile), &tile);
                let filled = push_after(&down, &emptied[n], Work::Copy(Engine::Download, fill))?;
                let empty = transfer(self.to.surface(&tile), buffer, &tile);
                emptied[n] = push_after(&up, &filled, Work::Copy(Engine::Upload, empty))?;
                Ok(())
            });
        writer.retire_after([down.last(), up.last()].into_iter().collect(), buffers);
        outcome.and_then(|()| stream.follow(&up))
    }
}
