//! Products of a warpgroup: four warps multiply 64 rows of A, 16 each, by one B.
//!
//! B, and A unless it is in registers, lie in shared memory as a descriptor says. A row of either is
//! 32 bytes deep, whatever the type. D has the layout of [`matrix`](super::matrix), in tiles side by
//! side. A product finishes at once, which is one of the orders that hardware allows.

use std::ops::Range;

use super::integer::element;
use super::{Flow, Semantics, TENSOR_ADVICE, nothing};
use crate::decode::{Decoder, HAS_UNIFORM, PRED_IN, PRED_OUT, SLOT_A, SLOT_B, SLOT_C};
use crate::fault::FaultKind;
use crate::lanes::{LANES, first, per_lane};
use crate::machine::{MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, Swizzle};
use crate::numeric::{Format, Rounding, canonical};
use crate::registers::{Pred, Reg, Registers};
use crate::warp::{Status, WARPS_IN_GROUP};

/// Rows in a tile, and words in a row.
const TILE: usize = 8;
const QUARTERS: usize = 4;
/// The tiles of A that one warp has.
const HALVES: usize = 2;
/// Where the number of columns is encoded.
const COLUMNS: Range<u32> = 53..58;
const REGISTER_A_FORM: u32 = 6;

/// Eight rows of A or columns of B.
type Tile = [[u32; TILE]; TILE];

/// A matrix in shared memory, from the descriptor that the PTX manual gives.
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
        let swizzle =
            Swizzle { row_bytes: SWIZZLE_BYTES[field(62, 2) as usize], first_line: field(49, 3) };
        Self { start, leading, stride, swizzle }
    }

    #[inline(always)]
    fn chunk<T>(&self, machine: &mut Machine, offset: u32) -> Result<T, FaultKind> {
        const { assert!(size_of::<T>() == CHUNK_BYTES as usize) };
        let pointer = machine.own_shared(self.swizzle.apply(self.start + offset), CHUNK_BYTES)?;
        // SAFETY: `own_shared` checked the chunk, and `T` is an array of integers.
        Ok(unsafe { pointer.cast::<T>().read() })
    }

    /// Tile `index`. A transposed matrix has 16-bit elements, and a chunk holds one of each row.
    #[inline(always)]
    fn tile(&self, machine: &mut Machine, index: u32, transposed: bool) -> Result<Tile, FaultKind> {
        let (leading, stride, width) = (self.leading, self.stride, self.swizzle.row_bytes);
        let is_plain = width == CHUNK_BYTES;
        let mut tile = Tile::default();
        if !transposed {
            let second = if is_plain { leading } else { CHUNK_BYTES };
            for (row, words) in (0..).zip(&mut tile) {
                for (half, words) in (0..).zip(words.as_chunks_mut::<QUARTERS>().0) {
                    *words = self.chunk(machine, index * stride + row * width + half * second)?;
                }
            }
            return Ok(tile);
        }
        let (across, deeper) = if is_plain { (stride, leading) } else { (leading, stride) };
        let bytes = index * CHUNK_BYTES;
        let origin = bytes / width * across + bytes % width;
        for k in 0..2 * TILE as u32 {
            let offset = origin + k % TILE as u32 * width + k / TILE as u32 * deeper;
            for (row, element) in tile.iter_mut().zip(self.chunk::<[u16; TILE]>(machine, offset)?) {
                row[k as usize / 2] |= u32::from(element) << (u16::BITS * (k % 2));
            }
        }
        Ok(tile)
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
    c: Reg,
    adds_c: Pred,
    dst: Reg,
}

impl Product {
    fn decode(d: &mut Decoder, tiles: usize, tile_words: usize, transposed: [bool; 2]) -> Self {
        const SCOREBOARD: Range<u32> = 84..87;
        d.ignore(SCOREBOARD);
        d.ignore(HAS_UNIFORM..HAS_UNIFORM + 1);
        let a = (d.form() == REGISTER_A_FORM).then(|| d.general(SLOT_A, HALVES * 2));
        // The predicate's number is stored inverted.
        let (number, inverted) = (d.field(PRED_IN..PRED_IN + 3) ^ 0b111, d.flag(PRED_IN + 3));
        Self {
            tiles,
            tile_words,
            descriptors: d.uniform_reg(if a.is_some() { SLOT_B } else { SLOT_A }, 4),
            a,
            transposed,
            c: d.general(SLOT_C, tiles * tile_words),
            adds_c: d.named_pred(number, true, inverted),
            dst: d.dst_words(tiles * tile_words),
        }
    }

    /// A row of C, if it is to be added.
    #[inline(always)]
    fn c(self, r: &Registers, index: usize) -> Reg {
        if r.test(self.adds_c) != 0 { self.c.plus(index) } else { Reg::ZERO }
    }

    /// `unpack(word, index, is_b)` gives one of the `PER_WORD` elements of a word. `finish` is given
    /// the place of each tile in C and D, and its sums as its four registers would hold them.
    fn semantics<T, const PER_WORD: usize>(
        self,
        d: &mut Decoder,
        unpack: impl Fn(u32, u32, bool) -> T + Send + Sync + 'static,
        finish: impl Fn(&mut Registers, usize, [[T; LANES]; 4]) + Send + Sync + 'static,
    ) -> Semantics
    where
        T: Copy + Default + std::ops::Mul<Output = T> + std::ops::Add<Output = T>,
    {
        d.explain_refusal(TENSOR_ADVICE);
        vectorised!(d, |warp, machine| {
            warp.products += 1;
            let r = &mut warp.registers;
            let lane = first(r.enabled);
            let [left, right] = [0, 2].map(|at| Matrix::new(r.pair(self.descriptors.plus(at), 0)));
            // For each element along k, that of each lane's row.
            let mut a = [[[[T::default(); LANES]; TILE]; PER_WORD]; HALVES];
            for (half, a) in a.iter_mut().enumerate() {
                let index = (warp.index % WARPS_IN_GROUP) * HALVES as u32 + half as u32;
                let tile = match self.a {
                    Some(a) => register_tile(r, a.plus(half)),
                    None => left
                        .tile(machine, index, self.transposed[0])
                        .map_err(|kind| kind.in_lane(lane))?,
                };
                for (part, a) in (0..).zip(a) {
                    for (word, a) in a.iter_mut().enumerate() {
                        *a = per_lane(inlined!(|l: usize| {
                            unpack(tile[l / QUARTERS][word], part, false)
                        }));
                    }
                }
            }
            for index in 0..self.tiles {
                let tile = right.tile(machine, index as u32, self.transposed[1]);
                let tile = tile.map_err(|kind| kind.in_lane(lane))?;
                let mut sums = [[T::default(); LANES]; 4];
                for odd in 0..2 {
                    let words: [u32; LANES] =
                        per_lane(|l| tile[2 * (l % QUARTERS) + odd][l / QUARTERS]);
                    let mut pair = [[T::default(); LANES]; HALVES];
                    for part in 0..PER_WORD {
                        let b = per_lane(inlined!(|l: usize| unpack(words[l], part as u32, true)));
                        for (word, b) in b.as_chunks::<QUARTERS>().0.iter().enumerate() {
                            for (sums, a) in pair.iter_mut().zip(&a) {
                                let a = &a[part][word];
                                *sums = per_lane(|l| a[l] * b[l % QUARTERS] + sums[l]);
                            }
                        }
                    }
                    [sums[odd], sums[2 + odd]] = pair;
                }
                finish(r, index * self.tile_words, sums);
            }
            Ok(Flow::Next)
        })
    }
}

/// The tile of A whose first 16 bytes of depth are in `first`.
#[inline(always)]
fn register_tile(r: &Registers, first: Reg) -> Tile {
    let rows = [r.row(first), r.row(first.plus(HALVES))];
    std::array::from_fn(|row| {
        std::array::from_fn(|word| rows[word / QUARTERS][row * QUARTERS + word % QUARTERS])
    })
}

/// A product of floating-point elements, which `decode(word, index, is_b)` gives. Sums are rounded
/// to nearest, so their last bits can differ from hardware's.
fn floats<const PER_WORD: usize>(
    d: &mut Decoder,
    transposed: [bool; 2],
    decode: impl Fn(u32, u32, bool) -> f32 + Send + Sync + 'static,
) -> Semantics {
    let (tiles, single) = (d.field(COLUMNS) as usize + 1, d.flag(75));
    let sign = if d.flag(72) != d.flag(63) { -1.0 } else { 1.0 };
    let product = Product::decode(d, tiles, if single { 4 } else { 2 }, transposed);
    let finish = inlined!(move |r: &mut Registers, at: usize, sums: [[f32; LANES]; 4]| {
        for index in 0..product.tile_words {
            let c = r.row(product.c(r, at + index));
            let result = if single {
                lanes!(|l| canonical(sign * sums[index][l] + f32::from_bits(c[l])))
            } else {
                let half = inlined!(|l: usize, odd: usize| {
                    let shift = u16::BITS * odd as u32;
                    let sum = f64::from(sign * sums[2 * index + odd][l]);
                    let sum = sum + Format::F16.decode(c[l] >> shift);
                    Format::F16.encode(sum, Rounding::Nearest) << shift
                });
                lanes!(|l| half(l, 0) | half(l, 1))
            };
            r.set(product.dst.plus(at + index), result);
        }
    });
    product.semantics::<f32, PER_WORD>(d, decode, finish)
}

pub fn hgmma(d: &mut Decoder) -> Semantics {
    let format = d.choose(76..78, &[Format::F16, Format::BF16, Format::TF32]);
    let is_shallow = d.flag(COLUMNS.end);
    d.require(is_shallow == (format == Format::TF32));
    if format == Format::TF32 {
        return floats::<1>(d, [false; 2], inlined!(|word, _, _| Format::tf32_of(word)));
    }
    let transposed = [d.flag(61), d.flag(62)];
    floats::<2>(
        d,
        transposed,
        inlined!(move |word: u32, index: u32, _| {
            let bits = word >> (u16::BITS * index);
            match format {
                Format::F16 => Format::F16.decode_single(bits),
                _ => f32::from_bits(bits << u16::BITS),
            }
        }),
    )
}

pub fn qgmma(d: &mut Decoder) -> Semantics {
    let formats = [76, 77].map(|bit| d.choose(bit..bit + 1, &[Format::E4M3, Format::E5M2]));
    floats::<4>(
        d,
        [false; 2],
        inlined!(move |word: u32, index: u32, is_b: bool| {
            formats[usize::from(is_b)].decode_single(word >> (u8::BITS * index))
        }),
    )
}

pub fn igmma(d: &mut Decoder) -> Semantics {
    /// Each size has this many codes, of which the first is the dense product.
    const CODES: u32 = 3;
    let code = d.field(COLUMNS.start..COLUMNS.end + 1);
    d.require(code.is_multiple_of(CODES));
    // One tile more each time up to four, and then two.
    let size = (code / CODES) as usize;
    let tiles = if size < 4 { size + 1 } else { 2 * (size - 1) };
    let (signed, saturate) = ([d.flag(76), d.flag(82)], d.flag(75));
    let product = Product::decode(d, tiles, 4, [false; 2]);
    product.semantics::<i32, 4>(
        d,
        inlined!(move |word, index, is_b: bool| {
            element(word, u8::BITS, index, signed[usize::from(is_b)])
        }),
        inlined!(move |r: &mut Registers, at: usize, sums: [[i32; LANES]; 4]| {
            let add = |a: i32, b| if saturate { a.saturating_add(b) } else { a.wrapping_add(b) };
            for (index, sums) in (at..).zip(sums) {
                let c = r.row(product.c(r, index));
                r.set(product.dst.plus(index), lanes!(|l| add(c[l] as i32, sums[l]) as u32));
            }
        }),
    )
}

/// Begins products, or waits for them. On hardware the four warps compute a product together, so once
/// one has its result, none is still reading the operands. Programs rely on that to reuse them.
pub fn warpgroup(d: &mut Decoder) -> Semantics {
    const GROUPS_LEFT_PENDING: Range<u32> = 72..75;
    if !d.flag(80) {
        return nothing();
    }
    d.ignore(47..48);
    d.ignore(GROUPS_LEFT_PENDING);
    Box::new(|warp, _| {
        warp.status = Status::AtWarpgroup;
        Ok(Flow::Pause)
    })
}

/// Gives registers back to the block, or takes more. The block's pool is not counted, so taking
/// always succeeds.
pub fn usetmaxreg(d: &mut Decoder) -> Semantics {
    let (count, succeeded) = (d.field(32..41), d.pred_dst(PRED_OUT));
    d.ignore(72..75);
    Box::new(move |warp, _| {
        warp.registers.resize(count);
        warp.registers.set_uniform_pred(succeeded, true);
        Ok(Flow::Jump)
    })
}
