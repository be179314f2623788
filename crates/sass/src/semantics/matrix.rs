//! Tensor core products, and the moves of their 8 x 8 tiles.
//!
//! A register holds a tile: lane `4 * row + quarter` has a quarter of that row, or of that column of
//! B. A's registers go down the rows first and then along k, and B's along k. A lane holds two
//! neighbouring columns of C and D for each tile of eight rows.

use super::dense::{ByteFloats, Bytes, Elements, Halves, ShortSingles, Sums, add_register_product};
use super::double::{fused, settle_nan};
use super::float::{Signs, rounding};
use super::integer::element;
use super::sparsity::{self, Layout, MAX_STORED, Sparsity};
use super::{Builder, Flow, Semantics};
use crate::host::{HostVector, with_vectors};
use crate::inst::Sign;
use crate::lanes::{LANES, Lanes, join, per_lane};
use crate::machine::Via;
use crate::numeric::{Format, Rounding, SIGN_F32, canonical};
use crate::operations::Primitives;
use crate::registers::{Pred, Reg, Registers};

/// Rows and columns of a tile, and columns of every product.
pub const TILE: usize = 8;
pub const QUARTERS: usize = 4;
pub const MAX_ROWS: usize = 16;

/// The size of a product and the registers of its operands.
#[derive(Clone, Copy)]
struct Product {
    /// Tiles down A, C and D.
    row_tiles: usize,
    /// Tiles of A along k. If A is sparse, B has twice as many.
    depth_tiles: usize,
    sparsity: Option<Sparsity>,
    a: Reg,
    b: Reg,
    c: Reg,
    dst: Reg,
    /// Of A, B and C.
    signs: [Signs; 3],
    /// Where it is false, C counts as zero. Only libraries use that, to restart their sums.
    adds_c: Pred,
}

impl Product {
    /// The operands' sizes give the shape. A tile of A takes `words` registers, each with `per_word`
    /// elements, and a tile of C takes `sum_words`.
    fn take(op: &mut Builder, words: usize, per_word: usize, sum_words: usize) -> Self {
        op.modifier(|name| name.starts_with(|first: char| first.is_ascii_digit()).then_some(()));
        let (dst, dst_words) = op.dst_words();
        let [a, b, c] = [(); 3].map(|()| op.register().expect("a product has three operands"));
        let signs =
            [a, b, c].map(|(_, it)| Signs::new(SIGN_F32, it.is_absolute, it.sign == Sign::Negated));
        let row_tiles = dst_words / sum_words;
        let depth_tiles = a.0.words as usize / (row_tiles * words);
        let sparsity =
            op.has("SP").then(|| Sparsity::take(op, Layout::ByLane, per_word, depth_tiles));
        let [a, b, c] = [a, b, c].map(|(register, _)| register.into());
        Self { row_tiles, depth_tiles, sparsity, a, b, c, dst, signs, adds_c: op.pred() }
    }

    /// The product as its predicate makes it now.
    #[inline(always)]
    fn current(self, r: &Registers) -> Self {
        if r.test(self.adds_c) != 0 { self } else { Self { c: Reg::ZERO, ..self } }
    }

    /// Adds A times B to `sums`. `unpack(register, is_b, index)` gives one of the `per_register`
    /// elements of an operand's register, for all lanes.
    #[inline(always)]
    fn accumulate<T: Copy + Default, S: Copy>(
        self,
        r: &Registers,
        sums: &mut [[S; TILE]; MAX_ROWS],
        per_register: usize,
        unpack: impl Fn(usize, bool, usize) -> [T; LANES],
        multiply_add: impl Fn(T, T, S) -> S,
    ) {
        if let Some(sparsity) = self.sparsity {
            let (a, b) = self.sparse_operands(per_register, &unpack);
            let stored = self.depth_tiles * QUARTERS * per_register;
            return sparsity::accumulate(
                sums,
                (&a, &sparsity.positions(r), stored),
                &b,
                multiply_add,
            );
        }
        for depth in 0..self.depth_tiles {
            for index in 0..per_register {
                let b = unpack(depth, true, index);
                let b: [[T; TILE]; QUARTERS] =
                    std::array::from_fn(|k| std::array::from_fn(|column| b[column * QUARTERS + k]));
                for (tile, sums) in sums.chunks_exact_mut(TILE).enumerate().take(self.row_tiles) {
                    let a = unpack(depth * self.row_tiles + tile, false, index);
                    for (a, sums) in a.chunks_exact(QUARTERS).zip(sums) {
                        let mut row = *sums;
                        for (&a, b) in a.iter().zip(&b) {
                            for column in 0..TILE {
                                row[column] = multiply_add(a, b[column], row[column]);
                            }
                        }
                        *sums = row;
                    }
                }
            }
        }
    }

    /// The same, far quicker, if A is dense. With one tile of rows, the later sums are of no use.
    #[inline(always)]
    fn accumulate_dense<E: Elements, V: HostVector>(
        self,
        r: &Registers,
        elements: E,
        negation: u32,
        sums: &mut Sums,
    ) {
        for depth in 0..self.depth_tiles {
            let first = self.a.plus(depth * self.row_tiles);
            let a = [r.row(first), r.row(first.plus(self.row_tiles - 1))];
            add_register_product::<E, V>(elements, (a, r.row(self.b.plus(depth))), negation, sums);
        }
    }

    /// The stored elements of each row of A, and the rows of B.
    fn sparse_operands<T: Copy + Default>(
        self,
        per_register: usize,
        unpack: &dyn Fn(usize, bool, usize) -> [T; LANES],
    ) -> ([[T; MAX_STORED]; MAX_ROWS], [[T; TILE]; 2 * MAX_STORED]) {
        let mut a = [[T::default(); MAX_STORED]; MAX_ROWS];
        let mut b = [[T::default(); TILE]; 2 * MAX_STORED];
        // A has two tiles of rows and B is twice as deep, so both have as many registers.
        for register in 0..2 * self.depth_tiles {
            for index in 0..per_register {
                let (left, right) = (unpack(register, false, index), unpack(register, true, index));
                for lane in 0..LANES {
                    let k = |depth| (depth * QUARTERS + lane % QUARTERS) * per_register + index;
                    a[register % 2 * TILE + lane / QUARTERS][k(register / 2)] = left[lane];
                    b[k(register)][lane / QUARTERS] = right[lane];
                }
            }
        }
        (a, b)
    }

    #[inline(always)]
    fn operand(self, index: usize, is_b: bool) -> Reg {
        if is_b { self.b.plus(index) } else { self.a.plus(index) }
    }

    /// C as a matrix. `part(2 * tile + column % 2)` gives those elements for all lanes.
    #[inline(always)]
    fn read_sums<S: Copy + Default>(
        self,
        part: impl Fn(usize) -> [S; LANES],
    ) -> [[S; TILE]; MAX_ROWS] {
        let mut sums = [[S::default(); TILE]; MAX_ROWS];
        for (tile, sums) in sums.chunks_exact_mut(TILE).enumerate().take(self.row_tiles) {
            let (even, odd) = (part(2 * tile), part(2 * tile + 1));
            for (lane, pair) in sums.as_flattened_mut().chunks_exact_mut(2).enumerate() {
                (pair[0], pair[1]) = (even[lane], odd[lane]);
            }
        }
        sums
    }
}

/// The inverse of [`Product::read_sums`].
#[inline(always)]
pub fn sum_part<S: Copy + Default>(sums: &[[S; TILE]; MAX_ROWS], part: usize) -> [S; LANES] {
    let tile = &sums.as_flattened()[part / 2 * TILE * TILE..][..TILE * TILE];
    per_lane(|lane| tile[2 * lane + part % 2])
}

#[inline(always)]
fn halves(words: &Lanes, index: usize) -> [f32; LANES] {
    per_lane(inlined!(|l: usize| Format::F16.decode_single(words[l] >> (16 * index))))
}

/// Products are exact in single precision. Hardware sums several at once and truncates; we round
/// each sum to nearest, so the last bits can differ.
pub fn hmma(op: &mut Builder) -> Semantics {
    if op.has("884") {
        return hmma_step(op);
    }
    let single = op.select("F16 F32", &[false, true]);
    let format = op.select(
        "- BF16 TF32 E4M3 E5M2",
        &[Format::F16, Format::BF16, Format::TF32, Format::E4M3, Format::E5M2],
    );
    let formats = [format, op.select("- E4M3 E5M2", &[format, Format::E4M3, Format::E5M2])];
    let per_register = u32::BITS as usize / format.bits().next_power_of_two() as usize;
    let product = Product::take(op, 1, per_register, if single { 2 } else { 1 });
    let b_signs = Signs::new(SIGN_F32, false, product.signs[0] != product.signs[1]);
    if product.sparsity.is_none() {
        let negation = b_signs.apply(0);
        return match format {
            Format::F16 => dense_floats(op, product, Halves, negation, single),
            Format::BF16 => dense_floats(op, product, ShortSingles::<2>, negation, single),
            Format::TF32 => dense_floats(op, product, ShortSingles::<1>, negation, single),
            _ => dense_floats(op, product, ByteFloats(formats), negation, single),
        };
    }
    compute!(op, |r| {
        let product = product.current(r);
        let mut sums = product.read_sums(inlined!(|part: usize| match single {
            true => r.row(product.c.plus(part)).map(f32::from_bits),
            false => halves(r.row(product.c.plus(part / 2)), part % 2),
        }));
        let unpack = inlined!(|register: usize, is_b: bool, index: usize| {
            let words = r.row(product.operand(register, is_b));
            let values = match formats[usize::from(is_b)] {
                Format::F16 => halves(words, index),
                Format::BF16 => per_lane(|l| f32::from_bits(words[l] >> (16 * index) << 16)),
                Format::TF32 => per_lane(|l| Format::tf32_of(words[l])),
                format => per_lane(|l| format.decode_single(words[l] >> (8 * index))),
            };
            let signs = if is_b { b_signs } else { Signs::UNCHANGED };
            per_lane(|l| f32::from_bits(signs.apply(values[l].to_bits())))
        });
        product.accumulate(r, &mut sums, per_register, unpack, |a, b, sum| a * b + sum);
        for tile in 0..product.row_tiles {
            let (even, odd) = (sum_part(&sums, 2 * tile), sum_part(&sums, 2 * tile + 1));
            if single {
                r.set(product.dst.plus(2 * tile), lanes!(|l| canonical(even[l])));
                r.set(product.dst.plus(2 * tile + 1), lanes!(|l| canonical(odd[l])));
            } else {
                let half = inlined!(|x: f32| Format::F16.encode_single(x));
                r.set(product.dst.plus(tile), lanes!(|l| half(even[l]) | half(odd[l]) << 16));
            }
        }
    })
}

/// With `single` sums, or with halves.
fn dense_floats<E: Elements>(
    op: &mut Builder,
    product: Product,
    elements: E,
    negation: u32,
    single: bool,
) -> Semantics {
    with_vectors!(op.simd, V, |warp, _| {
        let r = &mut warp.registers;
        let (product, parts, mut sums) =
            (product.current(r), 2 * product.row_tiles, Sums::default());
        for (part, sum) in sums.iter_mut().enumerate().take(parts) {
            let words = r.row(product.c.plus(if single { part } else { part / 2 }));
            for index in 0..LANES / V::WORDS {
                let words = V::load(&words.0, index);
                (if single { words } else { Halves.unpack(words, part % 2, false) })
                    .store(&mut sum.0, index);
            }
        }
        product.accumulate_dense::<E, V>(r, elements, negation, &mut sums);
        for (part, sum) in sums.iter().enumerate().take(parts) {
            if single {
                r.set(product.dst.plus(part), lanes!(|l| canonical(f32::from_bits(sum[l]))));
            } else if part % 2 == 1 {
                r.set(
                    product.dst.plus(part / 2),
                    sums[part - 1].half_of_single() | sum.half_of_single() << u16::BITS,
                );
            }
        }
        Ok(Flow::Next)
    })
}

/// One step of Volta's product. Each four lanes and the four 16 lanes on multiply 8 x 4 by 4 x 8, with
/// the layouts that the PTX manual gives for `m8n8k4`. A step gives two of a lane's registers.
fn hmma_step(op: &mut Builder) -> Semantics {
    const DEPTH: usize = 4;
    const UPPER_LANES: usize = 16;
    let [single, _] = [(); 2].map(|()| op.select("F16 F32", &[false, true]));
    let (step, dst) = (op.index("STEP0 STEP1 STEP2 STEP3"), op.dst());
    // The second layout of each gives a lane a run along k.
    let factors = ["COL ROW", "ROW COL"].map(|layouts| op.source(layouts));
    let (c, sign) =
        (op.reg(), if factors[0].is_negated == factors[1].is_negated { 1.0 } else { -1.0 });
    compute!(op, |r| {
        // Element k of a row of A or a column of B.
        let factor = |which: usize, lane: usize, line: usize, k: usize| {
            let source = &factors[which];
            let (holder, index) =
                if source.part == 1 { (line % DEPTH, k) } else { (k, line % DEPTH) };
            let holder = lane % UPPER_LANES / DEPTH * DEPTH + line / DEPTH * UPPER_LANES + holder;
            let word = r.get(if index < 2 { &source.wide.low } else { &source.wide.high })[holder];
            Format::F16.decode_single(word >> (16 * (index % 2)))
        };
        let sum = |lane: usize, part: usize, start: f32| {
            let (row, column) = match single {
                true => ((lane & 1) + (part & 2), (part & 4) + (lane & 2) + (part & 1)),
                false => (lane % DEPTH, part),
            };
            let row = row + lane / UPPER_LANES * DEPTH;
            (0..DEPTH).fold(start, |sum, k| {
                sign * factor(0, lane, row, k) * factor(1, lane, column, k) + sum
            })
        };
        let results = [0, 1].map(|word| {
            let (c, register) = (r.row(c.plus(word)), 2 * step + word);
            let half = |l: usize, odd: usize| {
                let start = Format::F16.decode_single(c[l] >> (16 * odd));
                Format::F16.encode_single(sum(l, 2 * register + odd, start)) << (16 * odd)
            };
            lanes!(|l| if single {
                canonical(sum(l, register, f32::from_bits(c[l])))
            } else {
                half(l, 0) | half(l, 1)
            })
        });
        r.set(dst, results[0]);
        r.set(dst.plus(1), results[1]);
    })
}

/// Adds a product that cannot overflow to C, wrapping or saturating.
#[inline(always)]
fn finish_integers(
    r: &mut Registers,
    product: Product,
    sums: impl Fn(usize) -> [i32; LANES],
    saturate: bool,
) {
    let mut results = [Lanes::default(); 4];
    for (part, result) in results.iter_mut().enumerate().take(2 * product.row_tiles) {
        let (c, sums) = (r.row(product.c.plus(part)), sums(part));
        let add = |a: i32, b| if saturate { a.saturating_add(b) } else { a.wrapping_add(b) };
        *result = lanes!(|l| add(c[l] as i32, sums[l]) as u32);
    }
    for (part, result) in results.into_iter().enumerate().take(2 * product.row_tiles) {
        r.set(product.dst.plus(part), result);
    }
}

pub fn imma(op: &mut Builder) -> Semantics {
    if op.inst.has("U4") || op.inst.has("S4") {
        integer_product::<4>(op)
    } else {
        integer_product::<8>(op)
    }
}

fn integer_product<const WIDTH: u32>(op: &mut Builder) -> Semantics {
    let signed = [(); 2].map(|()| op.select("U8 S8 U4 S4", &[false, true, false, true]));
    let per_register = (u32::BITS / WIDTH) as usize;
    let (saturate, product) = (op.has("SAT"), Product::take(op, 1, per_register, 2));
    if WIDTH == u8::BITS && product.sparsity.is_none() {
        return with_vectors!(op.simd, V, |warp, _| {
            let (r, mut sums) = (&mut warp.registers, Sums::default());
            let product = product.current(r);
            product.accumulate_dense::<_, V>(r, Bytes(signed), 0, &mut sums);
            finish_integers(
                r,
                product,
                inlined!(|part: usize| per_lane(|l| sums[part][l] as i32)),
                saturate,
            );
            Ok(Flow::Next)
        });
    }
    compute!(op, |r| {
        let product = product.current(r);
        let mut sums = [[0; TILE]; MAX_ROWS];
        let unpack = inlined!(|register: usize, is_b: bool, index: usize| {
            let words = r.row(product.operand(register, is_b));
            per_lane(|l| element(words[l], WIDTH, index as u32, signed[usize::from(is_b)]))
        });
        product.accumulate(r, &mut sums, (u32::BITS / WIDTH) as usize, unpack, |a, b, sum| {
            a * b + sum
        });
        finish_integers(r, product, inlined!(|part| sum_part(&sums, part)), saturate);
    })
}

/// Counts the bits that A's rows and B's columns share, or in which they differ.
pub fn bmma(op: &mut Builder) -> Semantics {
    op.given("POPC");
    let differing = op.select("AND XOR", &[false, true]);
    let product = Product::take(op, 1, 1, 2);
    compute!(op, |r| {
        let product = product.current(r);
        let mut sums = [[0; TILE]; MAX_ROWS];
        let unpack = |register, is_b, _| r.row(product.operand(register, is_b)).0;
        product.accumulate(r, &mut sums, 1, unpack, |a, b, sum| {
            (if differing { a ^ b } else { a & b }).count_ones() as i32 + sum
        });
        finish_integers(r, product, inlined!(|part| sum_part(&sums, part)), false);
    })
}

pub fn dmma(op: &mut Builder) -> Semantics {
    let (product, rounding) = (Product::take(op, 2, 1, 4), rounding(op));
    let [a_signs, b_signs, c_signs] = product.signs;
    compute!(op, |r| {
        let product = product.current(r);
        let doubles = inlined!(|pair: Reg, signs: Signs| {
            let (low, high) = (r.row(pair), r.row(pair.plus(1)));
            per_lane(|l| f64::from_bits(join(low[l], signs.apply(high[l]))))
        });
        let mut sums = product.read_sums(|part| doubles(product.c.plus(2 * part), c_signs));
        let unpack = |index: usize, is_b, _| {
            doubles(product.operand(2 * index, is_b), if is_b { b_signs } else { a_signs })
        };
        if rounding == Rounding::Nearest {
            product.accumulate(r, &mut sums, 1, unpack, f64::mul_add);
        } else {
            product.accumulate(r, &mut sums, 1, unpack, |a, b, sum| fused(a, b, sum, rounding));
        }
        for part in 0..2 * product.row_tiles {
            r.set_wide(
                product.dst.plus(2 * part),
                &sum_part(&sums, part).map(|x| settle_nan(x, [])),
            );
        }
    })
}

/// Transposes a tile of 16-bit elements.
#[inline(always)]
fn transpose(tile: &Lanes) -> Lanes {
    let at = |row: usize, column: usize| {
        tile[row * QUARTERS + column / 2] >> (16 * (column % 2)) & 0xffff
    };
    lanes!(|l| {
        let (row, column) = (l / QUARTERS, l % QUARTERS * 2);
        at(column, row) | at(column + 1, row) << 16
    })
}

/// One half of each row of a tile of 4-bit elements, as a tile of bytes.
#[inline(always)]
fn widen_nibbles(tile: &Lanes, half: usize) -> Lanes {
    lanes!(|l| {
        let (row, quarter) = (l / QUARTERS, l % QUARTERS);
        let nibbles = tile[row * QUARTERS + 2 * half + quarter / 2] >> (16 * (quarter % 2));
        (0..4).fold(0, |bytes, index| bytes | (nibbles >> (4 * index) & 0xf) << (8 * index))
    })
}

pub fn movm(op: &mut Builder) -> Semantics {
    op.given("16 MT88 M832");
    let (dst, src) = (op.dst(), op.src());
    if op.has("U4TO8") {
        return compute!(op, |r| {
            let tile = *r.get(&src);
            (0..2).for_each(|half| r.set(dst.plus(half), widen_nibbles(&tile, half)));
        });
    }
    compute!(op, |r| r.set(dst, transpose(r.get(&src))))
}

/// How many tiles LDSM or STSM moves, and whether it transposes them. Lane `8 * tile + row` gives the
/// address of a row.
fn tile_move(op: &mut Builder) -> (usize, bool) {
    op.given("16");
    let transposed = op.select("M88 MT88", &[false, true]);
    (op.select("- 2 4", &[1, 2, 4]), transposed)
}

pub fn ldsm(op: &mut Builder) -> Semantics {
    let (count, transposed) = tile_move(op);
    let (dst, address) = (op.dst(), op.address(Via::Shared));
    with_vectors!(op.simd, V, |warp, machine| {
        let mut tiles = [Lanes::default(); 4];
        if address.read_chunks::<V>((warp, machine), &mut tiles[..count]).is_none() {
            let rows = tiles.iter_mut().flat_map(|tile| tile.as_chunks_mut::<QUARTERS>().0);
            for (lane, row) in rows.enumerate().take(count * TILE) {
                *row = machine
                    .read(address.place(&warp.registers, lane))
                    .map_err(|kind| kind.in_lane(lane))?;
            }
        }
        for (index, tile) in tiles.iter().enumerate().take(count) {
            warp.registers.set(dst.plus(index), if transposed { transpose(tile) } else { *tile });
        }
        Ok(Flow::Next)
    })
}

pub fn stsm(op: &mut Builder) -> Semantics {
    let (count, transposed) = tile_move(op);
    let (data, address) = (op.reg(), op.address(Via::Shared));
    Box::new(move |warp, machine| {
        for index in 0..count {
            let tile = warp.registers.row(data.plus(index));
            let tile = if transposed { transpose(tile) } else { *tile };
            for (row, words) in tile.as_chunks::<QUARTERS>().0.iter().enumerate() {
                let lane = index * TILE + row;
                machine
                    .write(address.place(&warp.registers, lane), *words)
                    .map_err(|kind| kind.in_lane(lane))?;
            }
        }
        Ok(Flow::Next)
    })
}
