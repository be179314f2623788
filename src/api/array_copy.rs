//! The copies that name an array in their arguments, and batches of three-dimensional copies. Each
//! becomes a `CUDA_MEMCPY3D`.

use super::copy::{Copy3d, Location, Mode, Side3d, copy_3d};
use super::pointer::memory_type;
use super::prelude::*;
use crate::memory::Extent;
use crate::texture::Array;

fn side(location: Location, origin: [u64; 3]) -> Side3d {
    Side3d { origin, level: 0, location, context: Handle::NULL, pitch: 0, rows_per_slice: 0 }
}

fn pointer(memory_type: u32, address: u64) -> Side3d {
    side(Location { memory_type, host: address, device: address, array: Handle::NULL }, [0; 3])
}

fn host(address: u64) -> Side3d {
    pointer(memory_type::HOST, address)
}

fn device(address: u64) -> Side3d {
    pointer(memory_type::DEVICE, address)
}

fn array(array: Handle, origin: [u64; 3]) -> Side3d {
    side(Location { memory_type: memory_type::ARRAY, host: 0, device: 0, array }, origin)
}

/// Only an array's first row can be reached this way.
fn row(handle: Handle, offset: u64) -> Side3d {
    array(handle, [offset, 0, 0])
}

fn copy_row(to: Side3d, from: Side3d, bytes: u64, mode: Mode) -> Result<()> {
    copy_3d(&Copy3d { from, to, extent: Extent::linear(bytes) }, mode)
}

#[entry(cuMemcpyHtoA_v2_ptds)]
fn cuMemcpyHtoA_v2(
    to: Handle,
    at: u64,
    from: u64,
    bytes: u64,
    default: DefaultStream,
) -> Result<()> {
    copy_row(row(to, at), host(from), bytes, Mode::Sync(default))
}

#[entry(cuMemcpyHtoAAsync_v2_ptsz)]
fn cuMemcpyHtoAAsync_v2(
    to: Handle,
    at: u64,
    from: u64,
    bytes: u64,
    stream: StreamArg,
) -> Result<()> {
    copy_row(row(to, at), host(from), bytes, Mode::Async(stream))
}

#[entry(cuMemcpyAtoH_v2_ptds)]
fn cuMemcpyAtoH_v2(
    to: u64,
    from: Handle,
    at: u64,
    bytes: u64,
    default: DefaultStream,
) -> Result<()> {
    copy_row(host(to), row(from, at), bytes, Mode::Sync(default))
}

#[entry(cuMemcpyAtoHAsync_v2_ptsz)]
fn cuMemcpyAtoHAsync_v2(
    to: u64,
    from: Handle,
    at: u64,
    bytes: u64,
    stream: StreamArg,
) -> Result<()> {
    copy_row(host(to), row(from, at), bytes, Mode::Async(stream))
}

#[entry(cuMemcpyDtoA_v2_ptds)]
fn cuMemcpyDtoA_v2(
    to: Handle,
    at: u64,
    from: u64,
    bytes: u64,
    default: DefaultStream,
) -> Result<()> {
    copy_row(row(to, at), device(from), bytes, Mode::Sync(default))
}

#[entry(cuMemcpyAtoD_v2_ptds)]
fn cuMemcpyAtoD_v2(
    to: u64,
    from: Handle,
    at: u64,
    bytes: u64,
    default: DefaultStream,
) -> Result<()> {
    copy_row(device(to), row(from, at), bytes, Mode::Sync(default))
}

#[entry(cuMemcpyAtoA_v2_ptds)]
fn cuMemcpyAtoA_v2(
    to: Handle,
    to_at: u64,
    from: Handle,
    from_at: u64,
    bytes: u64,
    default: DefaultStream,
) -> Result<()> {
    copy_row(row(to, to_at), row(from, from_at), bytes, Mode::Sync(default))
}

/// `CUmemcpy3DOperand`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    kind: u32,
    /// An address or a handle.
    source: u64,
    /// In elements. An array's offset; or a pointer's row length and layer height, and a hint.
    numbers: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
struct BatchedCopy {
    from: Operand,
    to: Operand,
    /// In elements.
    extent: [u64; 3],
    source_order: u32,
    _hints: u32,
}

impl Operand {
    const POINTER: u32 = 1;
    const ARRAY: u32 = 2;

    /// `None` for a pointer, which takes its elements from the other side.
    fn element_bytes(&self) -> Result<Option<u64>> {
        match self.kind {
            Self::POINTER => Ok(None),
            Self::ARRAY => {
                let array = Array::get(Handle(self.source)).or(Err(Error::InvalidValue))?;
                Ok(Some(array.format.encoding.element_bytes().into()))
            }
            _ => Err(Error::InvalidValue),
        }
    }

    fn side(&self, element_bytes: u64) -> Side3d {
        let [x, y, z] = self.numbers;
        let x = x.saturating_mul(element_bytes);
        match self.kind {
            Self::ARRAY => array(Handle(self.source), [x, y, z]),
            _ => {
                Side3d { pitch: x, rows_per_slice: y, ..pointer(memory_type::UNIFIED, self.source) }
            }
        }
    }
}

impl BatchedCopy {
    /// `CUmemcpySrcAccessOrder`. Pageable memory is always read during the call.
    const ORDERS: std::ops::RangeInclusive<u32> = 1..=3;

    fn request(&self) -> Result<Copy3d> {
        let (from, to) = (self.from.element_bytes()?, self.to.element_bytes()?);
        let [width, height, depth] = self.extent;
        let unit = from.or(to).unwrap_or(1);
        let extent = Extent { width: width.saturating_mul(unit), height, depth };
        let is_valid = to.is_none_or(|to| to == unit) && Self::ORDERS.contains(&self.source_order);
        Error::InvalidValue.unless(is_valid && !extent.is_empty())?;
        let (from, to) = (self.from.side(unit), self.to.side(unit));
        from.side(&extent).and(to.side(&extent)).map(|_| Copy3d { from, to, extent })
    }
}

#[entry(cuMemcpy3DBatchAsync_v2_ptsz)]
fn cuMemcpy3DBatchAsync_v2(
    count: usize,
    copies: In<BatchedCopy>,
    flags: u64,
    stream: StreamArg,
) -> Result<()> {
    Error::InvalidValue.unless(count > 0 && flags == 0 && stream.0 > StreamArg::LEGACY.0)?;
    let requests: Vec<_> =
        copies.slice(count)?.iter().map(BatchedCopy::request).collect::<Result<_>>()?;
    requests.iter().try_for_each(|request| copy_3d(request, Mode::Async(stream)))
}

#[entry(cuMemcpy3DBatchAsync_ptsz)]
fn cuMemcpy3DBatchAsync(
    count: usize,
    copies: In<BatchedCopy>,
    failed: Out<usize>,
    flags: u64,
    stream: StreamArg,
) -> Result<()> {
    let invalid = copies.slice(count)?.iter().position(|copy| copy.request().is_err());
    failed.offer(invalid.unwrap_or(usize::MAX));
    cuMemcpy3DBatchAsync_v2(count, copies, flags, stream)
}
