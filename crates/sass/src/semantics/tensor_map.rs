//! Tensor maps: which parts of a tensor a box holds, and where they lie in shared memory.
//!
//! A box is a series of rows. In a plain tensor a row is the box's extent along the first dimension.
//! In an interleaved one (NC/8HWC8 and its kin) it is one slice of 16 or 32 bytes of channels: the
//! first dimensions count pixels, the last but one picks a single slice, and the last counts images.

use nv_abi::tensor_map::{self as map, MAX_RANK, corners, format, traversal};

use super::atomic::Kind;
use crate::fault::FaultKind;
use crate::lanes::join;
use crate::machine::{Chunk, MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, Place, Swizzle, Via};
use crate::numeric::Format;

const MAX_PIXELS: u32 = 1024;

pub type Position = [i64; MAX_RANK];

pub struct TensorMap([u32; map::WORDS]);

impl TensorMap {
    pub fn read(machine: &mut Machine, address: u64) -> Result<Self, FaultKind> {
        let mut words = [0; map::WORDS];
        for (index, chunk) in (0..).zip(words.as_chunks_mut().0) {
            *chunk = machine
                .read::<Chunk>(Place::new(Via::Global, address).plus(index * CHUNK_BYTES))?;
        }
        let map = Self(words);
        // The later types are of 4 and 6 bits, and have gaps in shared memory.
        if map.format(format::DATA_TYPE) > format::PACKED_U4 {
            return Err(FaultKind::NotModelled("a tensor map that pads elements of 4 or 6 bits"));
        } else if map.format(format::SWIZZLE_ATOM) == format::ATOM_32B_FLIP_8B {
            return Err(FaultKind::NotModelled("a swizzle that flips 8-byte halves"));
        }
        Ok(map)
    }

    pub fn format(&self, field: nv_abi::Bits) -> u32 {
        field.get(self.0[map::FORMAT])
    }

    pub fn rank(&self) -> usize {
        self.format(format::RANK_MINUS_ONE) as usize + 1
    }

    /// How a reduction reads an element, and its bytes.
    pub fn element(&self) -> (Kind, u32) {
        match self.format(format::DATA_TYPE) {
            format::U8 | format::PACKED_U4 => (Kind::Unsigned, 1),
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

    fn box_size(&self, axis: usize) -> u32 {
        1 + match axis {
            0 => traversal::FIRST_BOX_SIZE_MINUS_ONE.get(self.0[map::TRAVERSAL]),
            _ => packed(self.0[map::BOX], u8::BITS, axis - 1),
        }
    }

    /// The bytes of a slice of channels, if the tensor is interleaved.
    pub fn slice_bytes(&self) -> Option<u32> {
        let interleave = self.format(format::INTERLEAVE);
        (interleave != 0).then(|| CHUNK_BYTES << (interleave - 1))
    }

    /// The bits from one coordinate of the first dimension to the next.
    pub fn unit_bits(&self) -> u32 {
        match self.slice_bytes() {
            None if self.format(format::DATA_TYPE) == format::PACKED_U4 => u8::BITS / 2,
            slice => slice.unwrap_or(self.element().1) * u8::BITS,
        }
    }

    /// The bytes of the tensor along its first dimension.
    pub fn width_bytes(&self) -> i64 {
        self.size(0) * i64::from(self.unit_bits()) / i64::from(u8::BITS)
    }

    pub fn row_bytes(&self) -> u32 {
        self.slice_bytes().unwrap_or(self.box_size(0) * self.unit_bits() / u8::BITS)
    }

    /// The bytes from row to row in shared memory. A short row is padded to its swizzle's width.
    pub fn row_pitch(&self) -> u32 {
        self.row_bytes().max(self.swizzle().row_bytes)
    }

    pub fn swizzle(&self) -> Swizzle {
        let atom_bytes = match self.format(format::SWIZZLE_ATOM) {
            format::ATOM_16B => CHUNK_BYTES,
            format::ATOM_64B => 4 * CHUNK_BYTES,
            _ => 2 * CHUNK_BYTES,
        };
        Swizzle {
            row_bytes: CHUNK_BYTES << self.format(format::SWIZZLE),
            atom_bytes,
            first_line: 0,
        }
    }

    /// Where the row at `position` would have its element 0, unless it lies beyond the tensor.
    pub fn row_address(&self, position: &Position) -> Option<u64> {
        let origin = join(self.0[map::ADDRESS], self.0[map::ADDRESS + 1]);
        (1..self.rank()).try_fold(origin, |address, axis| {
            let offset = (position[axis] as u64).wrapping_mul(self.stride(axis));
            (0..self.size(axis)).contains(&position[axis]).then_some(address.wrapping_add(offset))
        })
    }

    /// The position of each row of the box, in the order of shared memory.
    pub fn rows(&self, start: Position, filter_offsets: u32) -> impl Iterator<Item = Position> {
        let rank = self.rank();
        let (mut lower, mut upper, mut shift) = (start, [i64::MAX; MAX_RANK], Position::default());
        let channel_axis = if self.slice_bytes().is_some() { rank.saturating_sub(2) } else { 0 };
        let axes = (0..rank).filter(move |&axis| axis != channel_axis);
        let mut count = 1;
        if self.format(format::IM2COL) == 0 {
            for axis in axes.clone() {
                upper[axis] = start[axis] + i64::from(self.box_size(axis));
                count *= self.box_size(axis).div_ceil(self.step(axis) as u32) as usize;
            }
        } else {
            // The walk goes through the pixels of the bounding box, and on into the next image.
            count += (self.0[map::PIXELS_MINUS_ONE] % MAX_PIXELS) as usize;
            for (index, axis) in axes.clone().take(rank.saturating_sub(2)).enumerate() {
                let bits = u16::BITS / (rank as u32 - 2);
                let corner = |half: nv_abi::Bits| {
                    let value = packed(half.get(self.0[map::BOX]), bits, index);
                    i64::from(nv_abi::Bits::new(bits - 1, 0).get_signed(value))
                };
                lower[axis] = corner(corners::LOWER);
                upper[axis] = self.size(axis) + corner(corners::UPPER);
                shift[axis] = packed(filter_offsets, bits, index).into();
            }
        }
        let next = move |&(mut position): &Position| {
            for axis in axes.clone() {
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
