//! Products that accumulate in tensor memory. One thread starts one, for its block or for a pair.
//!
//! B lies in shared memory, and A there or in tensor memory. Each block of a pair has half of the
//! rows of A and D, and half of the columns of B. Each lane of tensor memory computes one row of D,
//! or a part of one, as [`Layout`] says. A product finishes at once, which is one of the orders that
//! hardware allows.

mod arithmetic;
mod descriptors;
mod operands;
mod scaling;

use std::ops::Range;

use self::arithmetic::{Arithmetic, Floats, INVALID_TYPE, Integers};
use self::descriptors::instruction;
pub use self::descriptors::{ROW_BYTES, SharedMatrix};
use self::operands::{
    Line, MAX_COLUMNS, MAX_STORED, ROW_BITS, STRIP, gather, sparse_depths, tensor_row,
};
use self::scaling::{BlockScales, Scaling, Unscaled};
use super::{Builder, Flow, Semantics};
use crate::fault::FaultKind::{self, IllegalParameter, NotModelled};
use crate::fault::Space;
use crate::host::with_vectors;
use crate::inst::Value;
use crate::lanes::{first, has};
use crate::machine::{Machine, QUARTER_LANES, TENSOR_LANES, TensorPlace};
use crate::numeric::Format;
use crate::registers::{Pred, Reg, Registers};

const HALF_QUARTER: u32 = QUARTER_LANES / 2;
const INVALID_SHAPE: FaultKind =
    IllegalParameter("the instruction descriptor has a shape that this kind of product lacks");

/// Which lanes of a block's tensor memory hold which parts of D.
#[derive(Clone, Copy)]
enum Layout {
    /// The rows lie in consecutive lanes. If they are fewer than the lanes, D's columns are cut in
    /// equal parts, one beneath the other.
    Stacked { rows: u32 },
    /// 64 rows lie in 16 of every 32 lanes. The address says in which 16.
    HalfLanes,
}

impl Layout {
    /// The row and the columns that a lane computes, counting from D's first lane.
    #[inline(always)]
    fn share(self, lane: u32, columns: u32) -> Option<(u32, Range<u32>)> {
        match self {
            Self::Stacked { rows } => {
                let (part, width) = (lane / rows, columns * rows / TENSOR_LANES);
                Some((lane % rows, part * width..(part + 1) * width))
            }
            Self::HalfLanes => {
                let (half, row) = (lane / HALF_QUARTER, lane % HALF_QUARTER);
                (half % 2 == 0).then_some((half / 2 * HALF_QUARTER + row, 0..columns))
            }
        }
    }

    /// Where a matrix with this layout starts in a block's tensor memory.
    fn origin(self, rank: u32, address: u32) -> Result<TensorPlace, FaultKind> {
        let place = TensorPlace::new(rank, address);
        match (place.lane, self) {
            (0, _) | (HALF_QUARTER, Self::HalfLanes) => Ok(place),
            _ => Err(FaultKind::Misaligned { space: Space::Tensor, address: address.into() }),
        }
    }
}

/// The operands of a product, all in uniform registers.
#[derive(Clone, Copy)]
struct Product {
    is_pair: bool,
    is_weight_stationary: bool,
    /// An address in tensor memory, or else a descriptor.
    a: Reg,
    has_tensor_a: bool,
    b: Reg,
    d: Reg,
    metadata: Reg,
    descriptor: Reg,
    /// A bit for each lane of each block that is to stay as it is.
    disabled_lanes: Reg,
    /// The addresses of A's and B's scale factors, if it `is_scaled`.
    scales: [Reg; 2],
    is_scaled: bool,
    adds_d: Pred,
}

impl Product {
    fn take(op: &mut Builder) -> Self {
        // A comes first. The scale factors or the mask follow the instruction descriptor.
        let [has_tensor_a, is_scaled] =
            [0, 5].map(|at| matches!(op.inst.operands[at].value, Value::Tensor(_)));
        Self {
            is_pair: op.has("2CTA"),
            is_weight_stationary: op.has("WS"),
            a: if has_tensor_a { op.tensor_address().0 } else { op.matrix() },
            has_tensor_a,
            b: op.matrix(),
            d: op.tensor_address().0,
            metadata: op.tensor_address().0,
            descriptor: op.instruction_descriptor(),
            disabled_lanes: op.reg(),
            scales: {
                let pair = if is_scaled { op.tensor_address().0 } else { Reg::ZERO };
                [pair, pair.plus(1)]
            },
            is_scaled,
            adds_d: op.pred(),
        }
    }

    /// `run` is given the instruction descriptor.
    fn semantics(
        self,
        op: &mut Builder,
        run: impl Fn(u32, &Registers, &mut Machine) -> Result<(), FaultKind> + Send + Sync + 'static,
    ) -> Semantics {
        with_vectors!(op.simd, _V, |warp, machine| {
            let done = run(warp.registers.row(self.descriptor)[0], &warp.registers, machine);
            done.map(|()| Flow::Next).map_err(|kind| kind.in_lane(first(warp.flow.active)))
        })
    }

    /// Each block's rows, the columns, and where they lie.
    fn shape(self, descriptor: u32) -> Result<(u32, u32, Layout), FaultKind> {
        let m = instruction::M_IN_SIXTEENS.get(descriptor) * 16;
        let n = instruction::N_IN_EIGHTS.get(descriptor) * 8;
        let is_sparse = instruction::IS_SPARSE.get(descriptor) != 0;
        let rows = m >> u32::from(self.is_pair);
        let layout = match rows {
            TENSOR_LANES => Some(Layout::Stacked { rows }),
            32 | 64 if self.is_weight_stationary => Some(Layout::Stacked { rows }),
            64 if self.is_pair && !is_sparse => Some(Layout::Stacked { rows }),
            64 => Some(Layout::HalfLanes),
            _ => None,
        };
        let has_valid_columns = match (self.is_weight_stationary, self.is_pair) {
            (true, _) => matches!(n, 64 | 128 | 256),
            (_, is_pair) => {
                (1..=MAX_COLUMNS as u32).contains(&n) && (!is_pair || n.is_multiple_of(16))
            }
        };
        let shape = layout.filter(|_| has_valid_columns).map(|layout| (rows, n, layout));
        shape.ok_or(INVALID_SHAPE)
    }

    fn block_scales(self, r: &Registers, blocks: usize) -> Result<BlockScales, FaultKind> {
        let (descriptor, addresses) =
            (r.row(self.descriptor)[0], self.scales.map(|it| r.row(it)[0]));
        if matches!(self.shape(descriptor)?, (.., Layout::HalfLanes)) {
            return Err(INVALID_SHAPE);
        }
        BlockScales::new(descriptor, blocks, addresses)
    }

    /// Whether a lane of the `nth` block of the product is to stay as it is.
    #[inline(always)]
    fn is_disabled(self, r: &Registers, nth: u32, lane: u32) -> bool {
        let bit = nth * TENSOR_LANES + lane;
        let mask = r.row(self.disabled_lanes.plus((bit / u32::BITS) as usize))[0];
        has(mask, (bit % u32::BITS) as usize)
    }

    /// Runs the product, on elements of `BITS` each.
    #[inline(always)]
    fn run<const BITS: usize, A: Arithmetic>(
        self,
        arithmetic: A,
        mut scaling: impl Scaling<A::Number>,
        r: &Registers,
        machine: &mut Machine,
    ) -> Result<(), FaultKind> {
        let descriptor = r.row(self.descriptor)[0];
        let (rows, columns, layout) = self.shape(descriptor)?;
        let (ranks, stored) = (machine.block_group(self.is_pair)?, ROW_BITS / BITS);
        let is_sparse = instruction::IS_SPARSE.get(descriptor) != 0;
        let is_transposed = instruction::IS_TRANSPOSED.map(|field| field.get(descriptor) != 0);
        if self.has_tensor_a && is_transposed[0] {
            return Err(IllegalParameter("a matrix in tensor memory cannot be transposed"));
        }
        let blank = |depth| vec![[A::Number::default(); _]; depth];
        let (mut a, mut b) = (blank(stored), blank(stored << usize::from(is_sparse)));
        let own_columns = columns / ranks.len() as u32;
        for (nth, rank) in (0..).zip(ranks.clone()) {
            let matrix = SharedMatrix::new(rank, r.pair(self.b, 0))?;
            let part = nth * own_columns..(nth + 1) * own_columns;
            let decode = inlined!(|bits| arithmetic.element(1, bits));
            gather::<BITS, _>(machine, matrix, is_transposed[1], decode, &mut b, part)?;
        }

        let decode = inlined!(|bits| arithmetic.element(0, bits));
        let (mut factors, mut words) = ([A::Number::default(); MAX_STORED], [0; MAX_COLUMNS]);
        let (factors, mut depths) = (&mut factors[..stored], std::array::from_fn(|k| k as u8));
        for (nth, rank) in (0..).zip(ranks) {
            let origin = |reg| layout.origin(rank, r.row(reg)[0]);
            if !self.has_tensor_a {
                let matrix = SharedMatrix::new(rank, r.pair(self.a, 0))?;
                gather::<BITS, _>(machine, matrix, is_transposed[0], decode, &mut a, 0..rows)?;
            }
            let d = origin(self.d)?;
            for lane in 0..TENSOR_LANES {
                let Some((row, part)) = layout.share(lane, columns) else { continue };
                if self.is_disabled(r, nth, d.lane + lane) {
                    continue;
                }
                if self.has_tensor_a {
                    tensor_row::<BITS, _>(machine, origin(self.a)?.plus(lane, 0), decode, factors)?;
                } else {
                    factors.iter_mut().zip(&a).for_each(|(factor, a)| *factor = a[row as usize]);
                }
                if is_sparse {
                    let selector = instruction::SPARSITY_SELECTOR.get(descriptor);
                    let metadata = origin(self.metadata)?.plus(0, selector);
                    depths = sparse_depths::<BITS>(machine, metadata, lane)?;
                }
                scaling.start_lane(machine, rank, lane, (row, part.clone()))?;
                let (place, width) = (d.plus(lane, 0), part.len());
                if r.test(self.adds_d) != 0 {
                    machine.read_tensor(place, &mut words[..width])?;
                } else {
                    words.fill(0);
                }
                accumulate(arithmetic, &scaling, (factors, &depths), (&b, part), &mut words);
                machine.write_tensor(place, &words[..width])?;
            }
        }
        Ok(())
    }
}

/// Adds to `words` the products of one row of A with some `columns` of B. Each of the row's `factors`
/// meets the line of B at its depth.
#[inline(always)]
fn accumulate<A: Arithmetic>(
    arithmetic: A,
    scaling: &impl Scaling<A::Number>,
    (factors, depths): (&[A::Number], &[u8]),
    (b, columns): (&[Line<A::Number>], Range<u32>),
    words: &mut [u32; MAX_COLUMNS],
) {
    let block_depth = factors.len() / scaling.blocks();
    for (start, strip) in (0..columns.len()).step_by(STRIP).zip(words.as_chunks_mut::<STRIP>().0) {
        let mut totals = [A::Number::default(); STRIP];
        for block in 0..scaling.blocks() {
            let mut sums = [A::Number::default(); STRIP];
            for k in block * block_depth..(block + 1) * block_depth {
                let b = &b[usize::from(depths[k])][columns.start as usize + start..][..STRIP];
                for at in 0..STRIP {
                    sums[at] = factors[k] * b[at] + sums[at];
                }
            }
            scaling.add(block, start, sums, &mut totals);
        }
        for at in 0..STRIP {
            strip[at] = arithmetic.accumulate(strip[at], totals[at]);
        }
    }
}

/// Halves, bfloats or TF32. An immediate scales D down by a power of two.
pub fn utchmma(op: &mut Builder) -> Semantics {
    let (product, scale) = (Product::take(op), ((1 << op.number()) as f32).recip());
    let run = inlined!(move |descriptor: u32, r: &Registers, machine: &mut Machine| {
        let format = match instruction::types(descriptor) {
            [instruction::F16, instruction::F16] => Format::F16,
            [instruction::BF16, instruction::BF16] => Format::BF16,
            [instruction::TF32, instruction::TF32] => Format::TF32,
            _ => return Err(INVALID_TYPE),
        };
        let floats = Floats::new(descriptor, [format; 2], scale)?;
        match format {
            Format::TF32 => product.run::<32, _>(floats, Unscaled, r, machine),
            _ => product.run::<16, _>(floats, Unscaled, r, machine),
        }
    });
    product.semantics(op, run)
}

/// Floats of 8 bits. If they are scaled, a row is one block.
pub fn utcqmma(op: &mut Builder) -> Semantics {
    let product = Product::take(op);
    let run = inlined!(move |descriptor: u32, r: &Registers, machine: &mut Machine| {
        let [a, b] = instruction::types(descriptor).map(|code| match code {
            instruction::E4M3 => Ok(Format::E4M3),
            instruction::E5M2 => Ok(Format::E5M2),
            _ if instruction::PADDED.contains(&code) => {
                Err(NotModelled("floats of 4 and 6 bits that are padded to bytes"))
            }
            _ => Err(INVALID_TYPE),
        });
        let formats = [a?, b?];
        if product.is_scaled {
            let floats = Floats::with_single_sums(descriptor, formats);
            return product.run::<8, _>(floats, product.block_scales(r, 1)?, r, machine);
        }
        product.run::<8, _>(Floats::new(descriptor, formats, 1.0)?, Unscaled, r, machine)
    });
    product.semantics(op, run)
}

/// Floats of 4 bits, scaled in two or four blocks a row.
pub fn utcomma(op: &mut Builder) -> Semantics {
    let (product, blocks) = (Product::take(op), op.select("- 4X", &[2, 4]));
    let run = inlined!(move |descriptor: u32, r: &Registers, machine: &mut Machine| {
        if instruction::types(descriptor) != [instruction::PACKED_E2M1; 2] {
            return Err(INVALID_TYPE);
        }
        let floats = Floats::with_single_sums(descriptor, [Format::E2M1; 2]);
        product.run::<4, _>(floats, product.block_scales(r, blocks)?, r, machine)
    });
    product.semantics(op, run)
}

/// Integers of 8 bits.
pub fn utcimma(op: &mut Builder) -> Semantics {
    let product = Product::take(op);
    let run = inlined!(move |descriptor: u32, r: &Registers, machine: &mut Machine| {
        product.run::<8, _>(Integers::new(descriptor)?, Unscaled, r, machine)
    });
    product.semantics(op, run)
}
