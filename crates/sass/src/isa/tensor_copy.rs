//! Copies between a tensor in global memory and a box of it in shared memory, as a tensor map
//! describes them. Like [other bulk copies](super::asynchronous), they finish at once.

use nv_abi::tensor_map::{self as map, MOST_DIMENSIONS, corners, format, traversal};

use super::asynchronous::Signal;
use super::atomic::{Kind, Operation, Update};
use super::{Flow, Semantics, TENSOR_ADVICE, nothing};
use crate::decode::{Decoder, SLOT_A, SLOT_B, SLOT_C};
use crate::fault::FaultKind::{self, IllegalParameter, Unsupported};
use crate::lanes::{each, first, join};
use crate::machine::{MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, Swizzle};
use crate::memory::Access;
use crate::numeric::{Format, Rounding};
use crate::registers::{Reg, Registers};

/// What stands for elements beyond the tensor when the map asks for NaN. It is one in every format.
const NAN_FILL: u32 = 0x7ff7_7ff7;
const BOX_ALIGNMENT: u32 = 128;
const MOST_PIXELS: u32 = 1024;

type Chunk = [u32; CHUNK_BYTES as usize / 4];
type Position = [i64; MOST_DIMENSIONS];

struct TensorMap([u32; map::WORDS]);

impl TensorMap {
    fn read(machine: &mut Machine, address: u64) -> Result<Self, FaultKind> {
        let mut words = [0; map::WORDS];
        let addresses = (0..).map(|n| address.wrapping_add(n * u64::from(CHUNK_BYTES)));
        for (chunk, address) in words.as_chunks_mut().0.iter_mut().zip(addresses) {
            let pointer = machine.global(address, CHUNK_BYTES, Access::Read)?;
            // SAFETY: `global` checked the chunk.
            *chunk = unsafe { pointer.cast::<Chunk>().read() };
        }
        Ok(Self(words))
    }

    fn format(&self, field: nv_abi::Bits) -> u32 {
        field.get(self.0[map::FORMAT])
    }

    fn rank(&self) -> usize {
        self.format(format::RANK_MINUS_ONE) as usize + 1
    }

    /// How a reduction reads an element, and its bytes.
    fn element(&self) -> (Kind, u32) {
        match self.format(format::DATA_TYPE) {
            format::U8 => (Kind::Unsigned, 1),
            format::U16 => (Kind::Unsigned, 2),
            format::U32 => (Kind::Unsigned, 4),
            format::S32 => (Kind::Signed, 4),
            format::U64 => (Kind::Unsigned, 8),
            format::S64 => (Kind::Signed, 8),
            format::F16 => (Kind::Floats(Format::F16, false), 2),
            format::BF16 => (Kind::Floats(Format::BF16, false), 2),
            format::F64 => (Kind::Double, 8),
            other => (Kind::Floats(Format::F32, other == format::F32_FTZ), 4),
        }
    }

    fn size(&self, axis: usize) -> i64 {
        i64::from(self.0[map::SIZES_MINUS_ONE + axis]) + 1
    }

    /// Of an axis after the first.
    fn stride(&self, axis: usize) -> u64 {
        let high = packed(self.0[map::STRIDES_HIGH], map::STRIDE_HIGH_BITS, axis - 1);
        join(self.0[map::STRIDES + axis - 1], high) * map::ALIGNMENT
    }

    fn step(&self, axis: usize) -> i64 {
        let steps = traversal::STEPS_MINUS_ONE.get(self.0[map::TRAVERSAL]);
        i64::from(packed(steps, map::STEP_BITS, axis)) + 1
    }

    fn row_bytes(&self) -> u32 {
        (traversal::FIRST_BOX_SIZE_MINUS_ONE.get(self.0[map::TRAVERSAL]) + 1) * self.element().1
    }

    fn swizzle(&self) -> Swizzle {
        Swizzle { row_bytes: CHUNK_BYTES << self.format(format::SWIZZLE), first_line: 0 }
    }

    /// Where the row at `position` would have its element 0, unless it lies beyond the tensor.
    fn row_address(&self, position: &Position) -> Option<u64> {
        let origin = join(self.0[map::ADDRESS], self.0[map::ADDRESS + 1]);
        (1..self.rank()).try_fold(origin, |address, axis| {
            let offset = (position[axis] as u64).wrapping_mul(self.stride(axis));
            (0..self.size(axis)).contains(&position[axis]).then_some(address.wrapping_add(offset))
        })
    }

    /// The position of each row of the box, in the order of shared memory.
    fn rows(&self, start: Position, filter_offsets: u32) -> impl Iterator<Item = Position> {
        let rank = self.rank();
        let (mut lower, mut upper, mut shift) =
            (start, [i64::MAX; MOST_DIMENSIONS], Position::default());
        let mut count = 1;
        if self.format(format::IM2COL) == 0 {
            for axis in 1..rank {
                let size = packed(self.0[map::BOX], u8::BITS, axis - 1) + 1;
                upper[axis] = start[axis] + i64::from(size);
                count *= size.div_ceil(self.step(axis) as u32) as usize;
            }
        } else {
            // The walk goes through the pixels of the bounding box, and on into the next image.
            count += (self.0[map::PIXELS_MINUS_ONE] % MOST_PIXELS) as usize;
            for axis in 1..rank - 1 {
                let bits = u16::BITS / (rank as u32 - 2);
                let corner = |half: nv_abi::Bits| {
                    let value = packed(half.get(self.0[map::BOX]), bits, axis - 1);
                    i64::from(nv_abi::Bits::new(bits - 1, 0).get_signed(value))
                };
                lower[axis] = corner(corners::LOWER);
                upper[axis] = self.size(axis) + corner(corners::UPPER);
                shift[axis] = packed(filter_offsets, bits, axis - 1).into();
            }
        }
        let next = move |&(mut position): &Position| {
            for axis in 1..rank {
                position[axis] += self.step(axis);
                if position[axis] < upper[axis] {
                    break;
                }
                position[axis] = lower[axis];
            }
            Some(position)
        };
        let shifted = move |position: Position| std::array::from_fn(|n| position[n] + shift[n]);
        std::iter::successors(Some(start), next).take(count).map(shifted)
    }
}

/// Value `index` of those that have `bits` each.
fn packed(word: u32, bits: u32, index: usize) -> u32 {
    (word >> (bits * index as u32)) % (1 << bits)
}

/// Sixteen bytes of the box, of which the first `inside` lie in the tensor at `global`.
struct Piece {
    shared: u32,
    global: u64,
    inside: u32,
}

/// The operands of a copy, all in uniform registers.
#[derive(Clone, Copy)]
struct BoxCopy {
    encoding: u128,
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
    fn decode(d: &mut Decoder, addresses: usize, takes_extras: bool) -> Self {
        let (rank, is_im2col) = (d.choose(79..82, &[1, 2, 3, 4, 5]), d.flag(82));
        let is_multicast = takes_extras && d.flag(75);
        // A cache-policy descriptor.
        if d.flag(76) {
            d.uniform_reg(40, 2);
        }
        let has_extras = takes_extras && (is_im2col || is_multicast);
        let extras = if has_extras { d.reg(SLOT_C, 1) } else { Reg::ZERO };
        let (map, shared) = (d.reg(SLOT_A, 2), d.reg(SLOT_B, addresses + rank));
        d.explain_refusal(TENSOR_ADVICE);
        let (encoding, coordinates) = (d.encoding(), shared.plus(addresses));
        Self { encoding, map, shared, coordinates, rank, is_im2col, is_multicast, extras }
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
        if tensor.format(format::INTERLEAVE) != 0
            || ![CHUNK_BYTES, row_bytes].contains(&swizzle.row_bytes)
        {
            return Err(Unsupported { encoding: self.encoding, reason: TENSOR_ADVICE });
        }
        let mut start = Position::default();
        for (axis, coordinate) in start.iter_mut().enumerate().take(self.rank) {
            *coordinate = (r.row(self.coordinates.plus(axis))[0] as i32).into();
        }
        let (origin, element_bytes) = (r.row(self.shared)[0], i64::from(tensor.element().1));
        let (left, right) = (start[0] * element_bytes, tensor.size(0) * element_bytes);
        if left % i64::from(CHUNK_BYTES) != 0 || !origin.is_multiple_of(BOX_ALIGNMENT) {
            return Err(IllegalParameter(
                "the box is misaligned in the tensor or in shared memory",
            ));
        }
        let mut done = 0;
        for position in tensor.rows(start, r.row(self.extras)[0]) {
            let row = tensor.row_address(&position);
            for x in (left..left + i64::from(row_bytes)).step_by(CHUNK_BYTES as usize) {
                let (global, inside) = match row.filter(|_| x >= 0) {
                    Some(row) => (row.wrapping_add_signed(x), right - x),
                    None => (0, 0),
                };
                let shared = swizzle.apply(origin.wrapping_add(done));
                let inside = inside.clamp(0, CHUNK_BYTES.into()) as u32;
                transfer(machine, &tensor, Piece { shared, global, inside })?;
                done += CHUNK_BYTES;
            }
        }
        Ok(done)
    }

    fn load(self, r: &Registers, machine: &mut Machine) -> Result<(), FaultKind> {
        let (origin, mbarrier) = (r.row(self.shared)[0], r.row(self.shared.plus(1))[0]);
        let blocks = match self.is_multicast {
            true => r.row(self.extras)[0] >> u16::BITS,
            false => 1 << (Machine::owner(origin.into()) % u32::BITS),
        };
        let bytes = self.walk(r, machine, |machine, tensor, piece| {
            let mut chunk: Chunk = [tensor.format(format::NAN_FILL) * NAN_FILL; _];
            if piece.inside != 0 {
                let source = machine.global(piece.global, CHUNK_BYTES, Access::Read)?;
                // SAFETY: `global` checked a whole chunk there.
                unsafe { source.copy_to(chunk.as_mut_ptr().cast(), piece.inside as usize) };
            }
            if tensor.format(format::TF32) != 0 {
                chunk[..piece.inside as usize / 4].iter_mut().for_each(round_to_tf32);
            }
            each(blocks).try_for_each(|rank| {
                let address = Machine::in_block(piece.shared, rank as u32);
                // SAFETY: `shared` checks the chunk.
                machine
                    .shared(address, CHUNK_BYTES)
                    .map(|to| unsafe { to.cast::<Chunk>().write(chunk) })
            })
        })?;
        each(blocks).try_for_each(|rank| {
            let mbarrier = Machine::in_block(mbarrier, rank as u32);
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
            let source = machine.own_shared(piece.shared, CHUNK_BYTES)?;
            if piece.inside == 0 {
                return Ok(());
            }
            let target = machine.global(piece.global, CHUNK_BYTES, Access::Write)?;
            let update = operation.map(|operation| reduction(tensor, operation)).transpose()?;
            // SAFETY: a whole chunk has been checked at both pointers.
            unsafe {
                match update {
                    None => target.copy_from(source, piece.inside as usize),
                    Some(update) => update.apply_to_each(target, source, piece.inside),
                }
            }
            Ok(())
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

fn semantics(
    run: impl Fn(&Registers, &mut Machine) -> Result<(), FaultKind> + Send + Sync + 'static,
) -> Semantics {
    Box::new(move |warp, machine| {
        let done = run(&warp.registers, machine);
        done.map(|()| Flow::Next).map_err(|kind| kind.in_lane(first(warp.flow.active)))
    })
}

pub fn utmaldg(d: &mut Decoder) -> Semantics {
    let copy = BoxCopy::decode(d, 2, true);
    semantics(move |r, machine| copy.load(r, machine))
}

pub fn utmastg(d: &mut Decoder) -> Semantics {
    let copy = BoxCopy::decode(d, 1, false);
    semantics(move |r, machine| copy.store(r, machine, None))
}

pub fn utmaredg(d: &mut Decoder) -> Semantics {
    let operation = d.choose(Operation::FIELD, &Operation::REDUCTIONS);
    let copy = BoxCopy::decode(d, 1, false);
    semantics(move |r, machine| copy.store(r, machine, Some(operation)))
}

/// Prefetches a box into a cache that we do not have.
pub fn utmapf(d: &mut Decoder) -> Semantics {
    BoxCopy::decode(d, 0, true);
    nothing()
}

/// Prefetches or invalidates a tensor map, which here is read afresh each time.
pub fn utmacctl(d: &mut Decoder) -> Semantics {
    d.reg(SLOT_A, 2);
    d.ignore(82..84);
    nothing()
}
