//! Products of a warpgroup: four warps multiply 64 rows of A, 16 each, by one B.
//!
//! B, and A unless it is in registers, lie in shared memory as a descriptor says. A row of either is
//! 32 bytes deep, whatever the type; if A is sparse, B is twice as deep. D has the layout of
//! [`matrix`](super::matrix), in tiles side by side. A product finishes at once, which is one of the
//! orders that hardware allows.

use super::dense::{
    ByteFloats, Bytes, CommonBits, Elements, Halves, Rows, ShortSingles, Sums, Tile, by_rows,
};
use super::integer::element;
use super::matrix::{MAX_ROWS, QUARTERS, TILE, sum_part};
use super::sparsity::{self, Layout, MAX_STORED, Sparsity};
use super::{Builder, Flow, Semantics, for_warp};
use crate::fault::FaultKind;
use crate::host::{HostVector, Portable, with_vectors};
use crate::inst::{Sign, Value};
use crate::lanes::{Lanes, first};
use crate::machine::{MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, Swizzle};
use crate::numeric::{Format, Rounding, canonical};
use crate::observer::Event;
use crate::registers::{Pred, Reg, Registers};
use crate::warp::{Status, WARPS_IN_GROUP, Warp};

/// The tiles of A that one warp has.
const HALVES: usize = 2;

const ROW_BYTES: u32 = 32;

/// A matrix in shared memory, from the descriptor that the PTX manual gives.
#[derive(Clone, Copy)]
struct Matrix {
    start: u32,
    leading: u32,
    stride: u32,
    swizzle: Swizzle,
}

impl Matrix {
    #[inline(always)]
    fn new(descriptor: u64) -> Self {
        const SWIZZLE_BYTES: [u32; 4] = [CHUNK_BYTES, 128, 64, 32];
        let field = |start: u32, width: u32| (descriptor >> start) as u32 % (1 << width);
        let [start, leading, stride] = [0, 16, 32].map(|at| field(at, 14) * CHUNK_BYTES);
        let swizzle = Swizzle {
            row_bytes: SWIZZLE_BYTES[field(62, 2) as usize],
            atom_bytes: CHUNK_BYTES,
            first_line: field(49, 3),
        };
        Self { start, leading, stride, swizzle }
    }

    /// The matrix that begins [`ROW_BYTES`] deeper.
    fn deeper(&self, transposed: bool) -> Result<Self, FaultKind> {
        let distance = match (self.swizzle.row_bytes, transposed) {
            (CHUNK_BYTES, _) => 2 * self.leading,
            (_, true) => 2 * self.stride,
            (ROW_BYTES, false) => {
                return Err(FaultKind::IllegalParameter(
                    "the rows of a sparse product's B are longer than their swizzle",
                ));
            }
            (_, false) => ROW_BYTES,
        };
        Ok(Self { start: self.start + distance, ..*self })
    }

    /// Reads tile `index`, as it lies there.
    #[inline(always)]
    fn read_tile<V: HostVector>(
        &self,
        machine: &mut Machine,
        index: u32,
        transposed: bool,
        tile: &mut Tile,
    ) -> Result<(), FaultKind> {
        let (leading, stride, width) = (self.leading, self.stride, self.swizzle.row_bytes);
        let is_plain = width == CHUNK_BYTES;
        let (across, deeper) = if is_plain { (stride, leading) } else { (leading, stride) };
        let (second, bytes) = (if is_plain { leading } else { CHUNK_BYTES }, index * CHUNK_BYTES);
        // Each address is the first one's, plus a step for each of two parts of the chunk's number.
        let (origin, split, [small, large]) = match transposed {
            false => (index * stride, 2, [second, width]),
            true => (
                (bytes >> width.ilog2()) * across + (bytes & (width - 1)),
                TILE as u32,
                [width, deeper],
            ),
        };
        let mut addresses = [0; 2 * TILE];
        for (chunk, address) in (0..).zip(&mut addresses) {
            let offset = origin + (chunk & (split - 1)) * small + (chunk >> split.ilog2()) * large;
            *address = self.swizzle.apply(self.start + offset);
        }
        machine.read_shared_chunks::<V>(&addresses, tile)
    }
}

/// What the kinds of product have in common.
#[derive(Clone, Copy)]
struct Product {
    /// Tiles across B and D.
    tiles: usize,
    /// The registers of D for each tile.
    tile_words: usize,

    /// A's descriptor, and then B's.
    descriptors: Reg,
    a: Option<Reg>,
    /// Of A and of B.
    transposed: [bool; 2],
    is_negated: bool,
    c: Reg,
    adds_c: Pred,
    ends_group: bool,
    dst: Reg,
}

impl Product {
    fn take(op: &mut Builder, tile_words: usize) -> Self {
        // The operands' sizes give the shape.
        op.modifier(|name| name.starts_with("64x").then_some(()));
        let (dst, words) = op.dst_words();
        let a = matches!(op.inst.operands[1].value, Value::Register(_))
            .then(|| op.register())
            .flatten();
        let matrices = op.operand(|it| match it.value {
            Value::Matrices(registers) => Some((registers, &it.suffixes)),
            _ => None,
        });
        let (descriptors, suffixes) = matrices.expect("a warpgroup's product has descriptors");
        let negates_a =
            suffixes.contains(&"negA") || a.is_some_and(|(_, it)| it.sign == Sign::Negated);
        Self {
            tiles: words / tile_words,
            tile_words,
            descriptors: descriptors.into(),
            a: a.map(|(a, _)| a.into()),
            transposed: ["tnspA", "tnspB"].map(|name| suffixes.contains(&name)),
            is_negated: negates_a != suffixes.contains(&"negB"),
            c: op.reg(),
            adds_c: op.pred(),
            // A product that ends a group names the group's scoreboard.
            ends_group: op.keyword().is_some(),
            dst,
        }
    }

    #[inline(always)]
    fn commit(self, machine: &mut Machine) {
        if self.ends_group {
            machine.report(|| Event::CommitGroup);
        }
    }

    /// A row of C, if it is to be added.
    #[inline(always)]
    fn c(self, r: &Registers, index: usize) -> Reg {
        if r.test(self.adds_c) != 0 { self.c.plus(index) } else { Reg::ZERO }
    }

    /// A's tiles for this warp, and B.
    #[inline(always)]
    fn operands<V: HostVector>(
        self,
        warp: &Warp,
        machine: &mut Machine,
    ) -> Result<([Tile; HALVES], Matrix), FaultKind> {
        let r = &warp.registers;
        let [left, right] = [0, 2].map(|at| Matrix::new(r.pair(self.descriptors.plus(at), 0)));
        let mut tiles = [Tile::default(); HALVES];
        for (half, tile) in tiles.iter_mut().enumerate() {
            let index = (warp.index % WARPS_IN_GROUP) * HALVES as u32 + half as u32;
            if let Some(a) = self.a {
                *tile = register_tile(r, a.plus(half));
            } else {
                left.read_tile::<V>(machine, index, self.transposed[0], tile)?;
                *tile = by_rows::<V>(*tile, self.transposed[0]);
            }
        }
        Ok((tiles, right))
    }

    /// `finish` is given the place of each tile in C and D, and its sums. A sparse product takes its
    /// elements one by one: `unpack(word, index, is_b)` gives one of the `PER_WORD` in a word.
    fn semantics<E: Elements, const PER_WORD: usize>(
        self,
        op: &mut Builder,
        elements: E,
        unpack: impl Fn(u32, u32, bool) -> u32 + Send + Sync + 'static,
        multiply_add: impl Fn(u32, u32, u32) -> u32 + Send + Sync + 'static,
        finish: impl Fn(&mut Registers, usize, &Sums) + Send + Sync + 'static,
    ) -> Semantics {
        if op.has("SP") {
            let layout = op.select("- REGOFFSET", &[Layout::ByLane, Layout::ByOffset]);
            let sparsity = Sparsity::take(op, layout, PER_WORD, TILE / QUARTERS);
            return for_warp(move |warp, machine| {
                self.sparse::<PER_WORD>(warp, machine, sparsity, (&unpack, &multiply_add, &finish))
            });
        }
        with_vectors!(op.simd, V, |warp, machine| {
            warp.products += 1;
            let lane = first(warp.registers.enabled);
            let (left, right) =
                self.operands::<V>(warp, machine).map_err(|kind| kind.in_lane(lane))?;
            let (mut a, mut tile) = (Rows::new::<E, V>(elements, &left), Tile::default());
            for index in 0..self.tiles {
                let read =
                    right.read_tile::<V>(machine, index as u32, self.transposed[1], &mut tile);
                read.map_err(|kind| kind.in_lane(lane))?;
                let sums = match self.transposed[1] {
                    true => a.times::<E, V, true>(elements, &tile),
                    false => a.times::<E, V, false>(elements, &tile),
                };
                finish(&mut warp.registers, index * self.tile_words, &sums);
            }
            self.commit(machine);
            Ok(Flow::Next)
        })
    }

    /// Runs a product whose A is sparse. The closures are those of [`Self::semantics`].
    fn sparse<const PER_WORD: usize>(
        self,
        warp: &mut Warp,
        machine: &mut Machine,
        sparsity: Sparsity,
        (unpack, multiply_add, finish): (
            impl Fn(u32, u32, bool) -> u32,
            impl Fn(u32, u32, u32) -> u32,
            impl Fn(&mut Registers, usize, &Sums),
        ),
    ) -> Result<(), FaultKind> {
        warp.products += 1;
        let (left, right) = self.operands::<Portable>(warp, machine)?;
        let right = [right, right.deeper(self.transposed[1])?];
        let (positions, stored) = (sparsity.positions(&warp.registers), TILE * PER_WORD);
        let element = |words: &[u32; TILE], k: usize, is_b| {
            unpack(words[k / PER_WORD], (k % PER_WORD) as u32, is_b)
        };
        let mut a = [[0; MAX_STORED]; MAX_ROWS];
        for (a, words) in a.iter_mut().zip(left.as_flattened().as_flattened().as_chunks().0) {
            (0..stored).for_each(|k| a[k] = element(words, k, false));
        }
        for index in 0..self.tiles {
            let mut b = [[0; TILE]; 2 * MAX_STORED];
            for (matrix, rows) in right.iter().zip(b.chunks_exact_mut(stored)) {
                let mut tile = Tile::default();
                matrix.read_tile::<Portable>(
                    machine,
                    index as u32,
                    self.transposed[1],
                    &mut tile,
                )?;
                let tile = by_rows::<Portable>(tile, self.transposed[1]);
                let columns = tile.as_flattened().as_chunks().0;
                for (k, row) in rows.iter_mut().enumerate() {
                    *row = std::array::from_fn(|column| element(&columns[column], k, true));
                }
            }
            let mut sums = [[0; TILE]; MAX_ROWS];
            sparsity::accumulate(&mut sums, (&a, &positions, stored), &b, &multiply_add);
            let parts = std::array::from_fn(|part| Lanes(sum_part(&sums, part)));
            finish(&mut warp.registers, index * self.tile_words, &parts);
        }
        self.commit(machine);
        Ok(())
    }
}

/// The tile of A whose first 16 bytes of depth are in `first`.
#[inline(always)]
fn register_tile(r: &Registers, first: Reg) -> Tile {
    let rows = [r.row(first), r.row(first.plus(HALVES))];
    std::array::from_fn(|chunk| rows[chunk % 2].as_chunks().0[chunk / 2])
}

/// A product of floating-point elements, which `decode(word, index, is_b)` gives. Sums are rounded
/// to nearest, so their last bits can differ from hardware's.
fn floats<E: Elements, const PER_WORD: usize>(
    op: &mut Builder,
    elements: E,
    decode: impl Fn(u32, u32, bool) -> f32 + Send + Sync + 'static,
) -> Semantics {
    let single = op.select("F16 F32", &[false, true]);
    let product = Product::take(op, if single { 4 } else { 2 });
    let sign = if product.is_negated { -1.0 } else { 1.0 };
    let finish = inlined!(move |r: &mut Registers, at: usize, sums: &Sums| {
        for index in 0..product.tile_words {
            let c = r.row(product.c(r, at + index));
            let result = if single {
                lanes!(|l| canonical(sign * f32::from_bits(sums[index][l]) + f32::from_bits(c[l])))
            } else {
                let half = inlined!(|l: usize, odd: usize| {
                    let shift = u16::BITS * odd as u32;
                    let sum = f64::from(sign * f32::from_bits(sums[2 * index + odd][l]));
                    let sum = sum + Format::F16.decode(c[l] >> shift);
                    Format::F16.encode(sum, Rounding::Nearest) << shift
                });
                lanes!(|l| half(l, 0) | half(l, 1))
            };
            r.set(product.dst.plus(at + index), result);
        }
    });
    let multiply_add =
        |a, b, sum| (f32::from_bits(a) * f32::from_bits(b) + f32::from_bits(sum)).to_bits();
    let unpack = move |word, index, is_b| decode(word, index, is_b).to_bits();
    product.semantics::<E, PER_WORD>(op, elements, unpack, multiply_add, finish)
}

pub fn hgmma(op: &mut Builder) -> Semantics {
    let half = |word: u32, index: u32| word >> (u16::BITS * index);
    match op.select("- BF16 TF32", &[Format::F16, Format::BF16, Format::TF32]) {
        Format::TF32 => floats::<_, 1>(op, ShortSingles::<1>, |word, _, _| Format::tf32_of(word)),
        Format::BF16 => floats::<_, 2>(op, ShortSingles::<2>, move |word, index, _| {
            f32::from_bits(half(word, index) << u16::BITS)
        }),
        _ => floats::<_, 2>(op, Halves, move |word, index, _| {
            Format::F16.decode_single(half(word, index))
        }),
    }
}

pub fn qgmma(op: &mut Builder) -> Semantics {
    let formats = [(); 2].map(|()| op.select("E4M3 E5M2", &[Format::E4M3, Format::E5M2]));
    floats::<_, 4>(op, ByteFloats(formats), move |word, index, is_b| {
        formats[usize::from(is_b)].decode_single(word >> (u8::BITS * index))
    })
}

/// A product of integers.
fn integers<E: Elements, const PER_WORD: usize>(
    op: &mut Builder,
    elements: E,
    unpack: impl Fn(u32, u32, bool) -> u32 + Send + Sync + 'static,
    multiply: impl Fn(u32, u32) -> u32 + Send + Sync + 'static,
) -> Semantics {
    let (product, saturate) = (Product::take(op, 4), op.has("SAT"));
    let finish = inlined!(move |r: &mut Registers, at: usize, sums: &Sums| {
        let add = |a: i32, b| if saturate { a.saturating_add(b) } else { a.wrapping_add(b) };
        for (index, sums) in (at..).zip(sums) {
            let c = r.row(product.c(r, index));
            r.set(product.dst.plus(index), lanes!(|l| add(c[l] as i32, sums[l] as i32) as u32));
        }
    });
    let multiply_add = move |a, b, sum| multiply(a, b).wrapping_add(sum);
    product.semantics::<E, PER_WORD>(op, elements, unpack, multiply_add, finish)
}

pub fn igmma(op: &mut Builder) -> Semantics {
    let signed = [(); 2].map(|()| op.select("U8 S8", &[false, true]));
    let unpack = move |word, index, is_b: bool| {
        element(word, u8::BITS, index, signed[usize::from(is_b)]) as u32
    };
    integers::<_, 4>(op, Bytes(signed), unpack, u32::wrapping_mul)
}

/// Counts the bits that A's rows and B's columns share.
pub fn bgmma(op: &mut Builder) -> Semantics {
    op.given("AND POPC");
    integers::<_, 1>(op, CommonBits, |word, _, _| word, |a, b| (a & b).count_ones())
}

/// Begins products (`ARRIVE`), or waits for the warpgroup (`WAIT`) or for groups of products
/// (`DEPBAR`). On hardware the four warps compute a product together, so once one has its result,
/// none is still reading the operands. Programs rely on that to reuse them.
pub fn warpgroup(op: &mut Builder) -> Semantics {
    #[derive(Clone, Copy)]
    enum Action {
        Arrive,
        Wait,
        WaitForGroups,
    }

    let event = match op
        .select("ARRIVE WAIT DEPBAR", &[Action::Arrive, Action::Wait, Action::WaitForGroups])
    {
        // An arrival counts like a product, so that a wait is for the others' arrivals too.
        Action::Arrive => {
            return Box::new(|warp, machine| {
                warp.products += 1;
                machine.report(|| Event::WarpgroupArrive);
                Ok(Flow::Next)
            });
        }
        Action::Wait => None,
        Action::WaitForGroups => {
            op.keyword();
            Some(Event::WaitForGroups { pending: op.number() })
        }
    };
    Box::new(move |warp, machine| {
        event.into_iter().chain([Event::WarpgroupWait]).for_each(|event| machine.report(|| event));
        warp.status = Status::AtWarpgroup;
        Ok(Flow::Pause)
    })
}
