//! Copies between a tensor in global memory and a box of it in shared memory, as a tensor map
//! describes them. Like [other bulk copies](super::asynchronous), they finish at once.

use nv_abi::tensor_map::format;
use zerocopy::IntoBytes;

use super::atomic::{Kind, Operation, Update};
use super::half::OUT_OF_BOUNDS_NAN;
use super::mbarrier::Signal;
use super::tensor_map::{Position, TensorMap};
use super::{Builder, Semantics, for_warp};
use crate::fault::FaultKind::{self, IllegalParameter, NotModelled};
use crate::lanes::each;
use crate::machine::{Chunk, MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, Place, Via};
use crate::numeric::{Format, Rounding};

use crate::registers::{Reg, Registers};

/// What stands for elements beyond the tensor when the map asks for NaN. It is one in every format.
const NAN_FILL: u32 = OUT_OF_BOUNDS_NAN << u16::BITS | OUT_OF_BOUNDS_NAN;
const BOX_ALIGNMENT: u32 = 128;

/// Sixteen bytes of the box, of which the first `inside` lie in the tensor at `global`.
struct Piece {
    shared: u32,
    global: u64,
    inside: u32,
}

/// The operands of a copy, all in uniform registers.
#[derive(Clone, Copy)]
struct BoxCopy {
    map: Reg,
    /// The box's shared address; for a load, its mbarrier's follows.
    shared: Reg,
    coordinates: Reg,
    rank: usize,
    is_im2col: bool,
    is_multicast: bool,
    /// Im2col's offsets within the filter and, in the upper half, the blocks of a multicast.
    extras: Reg,
}

impl BoxCopy {
    /// `addresses` registers come before the coordinates.
    fn take(op: &mut Builder, addresses: usize) -> Self {
        let rank = op.select("1D 2D 3D 4D 5D", &[1, 2, 3, 4, 5]);
        let (is_im2col, is_multicast) = (op.has("IM2COL"), op.has("MULTICAST"));
        let (shared, map, extras) = (op.address_reg(), op.address_reg(), op.reg());
        op.skip_cache_policy();
        Self {
            map,
            shared,
            coordinates: shared.plus(addresses),
            rank,
            is_im2col,
            is_multicast,
            extras,
        }
    }

    /// Calls `transfer` with each piece of the box. Returns the box's bytes.
    fn walk(
        self,
        r: &Registers,
        machine: &mut Machine,
        mut transfer: impl FnMut(&mut Machine, &TensorMap, Piece) -> Result<(), FaultKind>,
    ) -> Result<u32, FaultKind> {
        let tensor = TensorMap::read(machine, r.pair(self.map, 0))?;
        if tensor.rank() != self.rank || (tensor.format(format::IM2COL) != 0) != self.is_im2col {
            return Err(IllegalParameter("the tensor map is for another kind of copy"));
        }
        let (row_bytes, swizzle) = (tensor.row_bytes(), tensor.swizzle());
        if tensor.slice_bytes().is_some() && swizzle.row_bytes > row_bytes {
            let reason = "where an interleaved box lies under a wider swizzle is not documented";
            return Err(NotModelled(reason));
        }
        let mut start = Position::default();
        for (axis, coordinate) in start.iter_mut().enumerate().take(self.rank) {
            *coordinate = (r.row(self.coordinates.plus(axis))[0] as i32).into();
        }
        let (origin, unit_bits) = (r.row(self.shared)[0], i64::from(tensor.unit_bits()));
        if start[0] * unit_bits % i64::from(CHUNK_BYTES * u8::BITS) != 0
            || !origin.is_multiple_of(BOX_ALIGNMENT)
        {
            return Err(IllegalParameter(
                "the box is misaligned in the tensor or in shared memory",
            ));
        }
        let (right, pitch, mut done) = (tensor.width_bytes(), tensor.row_pitch(), 0);
        for (index, position) in (0..).zip(tensor.rows(start, r.row(self.extras)[0])) {
            let row = tensor.row_address(&position);
            for offset in (0..row_bytes).step_by(CHUNK_BYTES as usize) {
                let x = position[0] * unit_bits / i64::from(u8::BITS) + i64::from(offset);
                let (global, inside) = match row.filter(|_| x >= 0) {
                    Some(row) => (row.wrapping_add_signed(x), right - x),
                    None => (0, 0),
                };
                let shared = swizzle.apply(origin.wrapping_add(index * pitch + offset));
                let inside = inside.clamp(0, CHUNK_BYTES.into()) as u32;
                transfer(machine, &tensor, Piece { shared, global, inside })?;
                done += CHUNK_BYTES;
            }
        }
        Ok(done)
    }

    /// Each block that gets the box has its own mbarrier told. For pairs of blocks, the mbarrier's
    /// address instead picks the even or the odd block of that block's pair.
    fn load(self, r: &Registers, machine: &mut Machine, is_pair: bool) -> Result<(), FaultKind> {
        machine.block_group(is_pair)?;
        let (origin, mbarrier) = (r.row(self.shared)[0], r.row(self.shared.plus(1))[0]);
        let blocks = match self.is_multicast {
            true => r.row(self.extras)[0] >> u16::BITS,
            false => 1 << (Machine::owner(origin.into()) % u32::BITS),
        };
        let bytes = self.walk(r, machine, |machine, tensor, piece| {
            let mut chunk: Chunk = [tensor.format(format::NAN_FILL) * NAN_FILL; _];
            if piece.inside == CHUNK_BYTES {
                chunk = machine.read(Place::new(Via::Global, piece.global))?;
            } else if piece.inside != 0 {
                let data = machine.read_part(
                    Place::new(Via::Global, piece.global),
                    CHUNK_BYTES,
                    piece.inside,
                )?;
                let inside = ..piece.inside as usize;
                chunk.as_mut_bytes()[inside].copy_from_slice(&data.as_bytes()[inside]);
            }
            if tensor.format(format::TF32) != 0 {
                chunk[..piece.inside as usize / 4].iter_mut().for_each(round_to_tf32);
            }
            for rank in each(blocks) {
                let address = Machine::in_block(piece.shared, rank as u32);
                machine.write(Place::new(Via::Cluster, address), chunk)?;
            }
            Ok(())
        })?;
        each(blocks).try_for_each(|rank| {
            let (rank, parity) = (rank as u32, Machine::owner(mbarrier.into()) % 2);
            let told = if is_pair { rank - rank % 2 + parity } else { rank };
            let mbarrier = Machine::in_block(mbarrier, told);
            Signal::completed(bytes).send(machine, mbarrier).map(drop)
        })
    }

    /// A store, or with an operation a reduction. What lies beyond the tensor is dropped.
    fn store(
        self,
        r: &Registers,
        machine: &mut Machine,
        operation: Option<Operation>,
    ) -> Result<(), FaultKind> {
        let transfer = |machine: &mut Machine, tensor: &TensorMap, piece: Piece| {
            let data = machine.read(Place::new(Via::Shared, piece.shared))?;
            if piece.inside == 0 {
                return Ok(());
            }
            let target = Place::new(Via::Global, piece.global);
            match operation {
                None if piece.inside == CHUNK_BYTES => machine.write(target, data),
                None => machine.write_part(target, CHUNK_BYTES, piece.inside, data),
                Some(operation) => reduction(tensor, operation)?.apply_to_chunk(
                    machine,
                    target,
                    data,
                    piece.inside,
                ),
            }
        };
        self.walk(r, machine, transfer).map(drop)
    }
}

fn reduction(tensor: &TensorMap, operation: Operation) -> Result<Update, FaultKind> {
    match tensor.element() {
        (Kind::Unsigned, ..4) => Err(IllegalParameter("a reduction of narrow integers")),
        (kind, bytes) => Ok(Update { operation, kind, bytes }),
    }
}

fn round_to_tf32(word: &mut u32) {
    let rounded = Format::TF32.encode(f32::from_bits(*word).into(), Rounding::Nearest);
    *word = rounded << (Format::F32.bits() - Format::TF32.bits());
}

pub fn utmaldg(op: &mut Builder) -> Semantics {
    let (copy, is_pair) = (BoxCopy::take(op, 2), op.has("2CTA"));
    for_warp(move |warp, machine| copy.load(&warp.registers, machine, is_pair))
}

fn store(op: &mut Builder, operation: Option<Operation>) -> Semantics {
    let copy = BoxCopy::take(op, 1);
    for_warp(move |warp, machine| copy.store(&warp.registers, machine, operation))
}

pub fn utmastg(op: &mut Builder) -> Semantics {
    store(op, None)
}

pub fn utmaredg(op: &mut Builder) -> Semantics {
    let operation = Operation::take(op);
    store(op, Some(operation))
}
