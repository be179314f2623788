//! Copies as the program describes them, and how one is queued or becomes a node.

use std::sync::Arc;

use super::prelude::*;
use super::stream::Mode;
use crate::graph::{Action, Task};
use crate::memory::{Copy, Extent, Row, Side};
use crate::texture::Array;
use crate::trace::{self, Interest};

/// `describe` gives the same copy as a graph's node shows it.
fn copy(
    (to, from, extent): (Side, Side, Extent),
    mode: Mode,
    describe: impl FnOnce() -> Copy3d,
) -> Result<()> {
    let queue = mode.queue()?;
    // SAFETY: the caller of the entry point vouches for its host pointers.
    let Some(copy) = (unsafe { Copy::new(to, from, extent) })? else { return Ok(()) };
    let enqueue = || {
        copy.run(&queue.context, queue.stream())?;
        mode.finish(&queue, copy.is_visible)
    };
    queue.submit(enqueue, || Ok(copy_task(&queue.context, copy, describe())))
}

/// Each side is a memory type and an address.
#[inline]
pub fn copy_linear(to: (u32, u64), from: (u32, u64), bytes: u64, mode: Mode) -> Result<()> {
    if let Mode::Async(stream) = mode
        && !trace::wants(Interest::COPIES | Interest::CHECKER)
        && let queue = &stream.capturable()?
        && !queue.is_captured()
        && let Some(row) =
            Row::find(&queue.context, to.1, from.1, bytes, from.0 == CU_MEMORYTYPE_DEVICE)
    {
        // SAFETY: the caller of the entry point vouches for its host pointers.
        return unsafe { row.run(&queue.context, queue.stream()) };
    }
    let side =
        |(kind, at)| if kind == CU_MEMORYTYPE_DEVICE { Side::device(at) } else { Side::any(at) };
    copy((side(to), side(from), Extent::linear(bytes)), mode, || Copy3d::linear(to, from, bytes))
}

/// The memory of one side, as both `CUDA_MEMCPY2D` and `CUDA_MEMCPY3D` give it.
#[derive(Clone, Copy)]
pub struct Location {
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
}

/// The source or the destination of a copy.
#[derive(Clone, Copy)]
pub struct Side3d {
    pub origin: [u64; 3],
    pub level: u64,
    pub location: Location,
    /// Reserved, but a context in `CUDA_MEMCPY3D_PEER`.
    pub context: Handle,
    pub pitch: u64,
    pub rows_per_slice: u64,
}

/// A copy in the terms of `CUDA_MEMCPY3D`, which can express every other kind.
#[derive(Clone, Copy)]
pub struct Copy3d {
    pub from: Side3d,
    pub to: Side3d,
    pub extent: Extent,
}

impl Side3d {
    pub fn at(location: Location, origin: [u64; 3]) -> Self {
        Self { origin, level: 0, location, context: Handle::NULL, pitch: 0, rows_per_slice: 0 }
    }

    pub fn pointer(memory_type: u32, address: u64) -> Self {
        let (host, device) =
            if memory_type == CU_MEMORYTYPE_HOST { (address, 0) } else { (0, address) };
        Self::at(Location { memory_type, host, device, array: Handle::NULL }, [0; 3])
    }

    pub fn side(&self, extent: &Extent) -> Result<Side> {
        let base = match self.location.memory_type {
            CU_MEMORYTYPE_HOST => Side::any(self.location.host),
            CU_MEMORYTYPE_DEVICE => Side::device(self.location.device),
            CU_MEMORYTYPE_ARRAY => {
                let array = Array::get(self.location.array).ok().filter(|_| self.level == 0);
                return array.ok_or(Error::InvalidValue)?.side(self.origin, extent);
            }
            CU_MEMORYTYPE_UNIFIED => Side::any(self.location.device),
            _ => return Err(Error::InvalidValue),
        };
        // Zero means that the rows, or the slices, touch.
        let pitch = if self.pitch == 0 { extent.width } else { self.pitch };
        let rows = if self.rows_per_slice == 0 { extent.height } else { self.rows_per_slice };
        let [x, y, z] = self.origin;
        let side = (|| {
            let fits = (extent.height <= 1 || x.checked_add(extent.width)? <= pitch)
                && (extent.depth <= 1 || y.checked_add(extent.height)? <= rows);
            let offset = z.checked_mul(rows)?.checked_add(y)?.checked_mul(pitch)?.checked_add(x)?;
            let (address, slice_pitch) =
                (base.address.checked_add(offset)?, pitch.checked_mul(rows)?);
            (fits && base.address != 0 || extent.is_empty()).then_some(Side {
                address,
                pitch,
                slice_pitch,
                ..base
            })
        })();
        side.ok_or(Error::InvalidValue)
    }
}

impl Copy3d {
    /// Each side is a memory type and an address.
    pub fn linear(to: (u32, u64), from: (u32, u64), bytes: u64) -> Self {
        let [to, from] = [to, from].map(|(kind, address)| Side3d::pointer(kind, address));
        Self { from, to, extent: Extent::linear(bytes) }
    }

    /// The destination, the source and the extent.
    pub fn sides(&self) -> Result<(Side, Side, Extent)> {
        Ok((self.to.side(&self.extent)?, self.from.side(&self.extent)?, self.extent))
    }
}

pub fn copy_3d(request: &Copy3d, mode: Mode) -> Result<()> {
    copy(request.sides()?, mode, || *request)
}

pub fn array(array: Handle, origin: [u64; 3]) -> Side3d {
    Side3d::at(Location { memory_type: CU_MEMORYTYPE_ARRAY, host: 0, device: 0, array }, origin)
}

pub fn copy_task(context: &Arc<Context>, copy: Copy, given: Copy3d) -> Task {
    let Copy3d { from, to, extent } = given;
    let memory_types = [from, to].map(|side| side.location.memory_type.into());
    // Only a copy of one row can be updated.
    let geometry = ((extent.height, extent.depth) != (1, 1)).then(|| {
        let sides = [from, to].into_iter().flat_map(|side| side.geometry());
        sides.chain([extent.width, extent.height, extent.depth])
    });
    let task = Task::from(Action::Copy(Box::new(copy)))
        .in_context(&context.core)
        .with_params(CUDA_MEMCPY3D::from(given));
    task.with_fixed(memory_types.into_iter().chain(geometry.into_iter().flatten()))
}

impl Side3d {
    fn geometry(&self) -> [u64; 6] {
        let Location { memory_type, host, device, array } = self.location;
        let base = match memory_type {
            CU_MEMORYTYPE_HOST => host,
            CU_MEMORYTYPE_ARRAY => array.0,
            _ => device,
        };
        let [x, y, z] = self.origin;
        [base, x, y, z, self.pitch, self.rows_per_slice]
    }
}

impl Location {
    fn new(memory_type: CUmemorytype, host: u64, device: u64, array: CUarray) -> Self {
        Self { memory_type, host, device, array: Handle(array) }
    }
}

impl From<&CUDA_MEMCPY2D> for Copy3d {
    fn from(c: &CUDA_MEMCPY2D) -> Self {
        let from = Location::new(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray);
        let to = Location::new(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray);
        Self {
            from: Side3d { pitch: c.srcPitch, ..Side3d::at(from, [c.srcXInBytes, c.srcY, 0]) },
            to: Side3d { pitch: c.dstPitch, ..Side3d::at(to, [c.dstXInBytes, c.dstY, 0]) },
            extent: Extent { width: c.WidthInBytes, height: c.Height, depth: 1 },
        }
    }
}

/// The two 3D structs differ only in the names of the fields for contexts.
macro_rules! from_3d {
    ($type:ty, $source_context:ident, $destination_context:ident) => {
        impl From<&$type> for Copy3d {
            fn from(c: &$type) -> Self {
                let from = Side3d {
                    origin: [c.srcXInBytes, c.srcY, c.srcZ],
                    level: c.srcLOD,
                    location: Location::new(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray),
                    context: Handle(c.$source_context),
                    pitch: c.srcPitch,
                    rows_per_slice: c.srcHeight,
                };
                let to = Side3d {
                    origin: [c.dstXInBytes, c.dstY, c.dstZ],
                    level: c.dstLOD,
                    location: Location::new(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray),
                    context: Handle(c.$destination_context),
                    pitch: c.dstPitch,
                    rows_per_slice: c.dstHeight,
                };
                let extent = Extent { width: c.WidthInBytes, height: c.Height, depth: c.Depth };
                Self { from, to, extent }
            }
        }
    };
}

from_3d!(CUDA_MEMCPY3D, reserved0, reserved1);
from_3d!(CUDA_MEMCPY3D_PEER, srcContext, dstContext);

impl From<Copy3d> for CUDA_MEMCPY3D {
    fn from(Copy3d { from, to, extent }: Copy3d) -> Self {
        Self {
            srcXInBytes: from.origin[0],
            srcY: from.origin[1],
            srcZ: from.origin[2],
            srcLOD: from.level,
            srcMemoryType: from.location.memory_type,
            srcHost: from.location.host,
            srcDevice: from.location.device,
            srcArray: from.location.array.0,
            reserved0: from.context.0,
            srcPitch: from.pitch,
            srcHeight: from.rows_per_slice,
            dstXInBytes: to.origin[0],
            dstY: to.origin[1],
            dstZ: to.origin[2],
            dstLOD: to.level,
            dstMemoryType: to.location.memory_type,
            dstHost: to.location.host,
            dstDevice: to.location.device,
            dstArray: to.location.array.0,
            reserved1: to.context.0,
            dstPitch: to.pitch,
            dstHeight: to.rows_per_slice,
            WidthInBytes: extent.width,
            Height: extent.height,
            Depth: extent.depth,
        }
    }
}
