//! The inner loops of dense matrix products, on the host's vectors.
//!
//! Each sum takes its products one at a time, in a fixed order, so every host gives the same bits.

use super::matrix::{MAX_ROWS, QUARTERS, TILE};
use crate::host::{HostVector, QUAD, RUN};
use crate::lanes::{LANES, Lanes};
use crate::machine::Chunk;
use crate::numeric::Format;

/// A type of the elements of A and B. Sums are singles, or 32-bit integers.
pub trait Elements: Copy + Send + Sync + 'static {
    /// A word is multiplied in this many steps.
    const PARTS: usize;

    /// One part of each word, in the form that `multiply_add` takes.
    fn unpack<V: HostVector>(self, words: V, part: usize, is_b: bool) -> V;

    #[inline(always)]
    fn multiply_add<V: HostVector>(a: V, b: V, sum: V) -> V {
        sum.add_exact_product(a, b)
    }
}

const MAX_PARTS: usize = 4;

#[derive(Clone, Copy)]
pub struct Halves;

impl Elements for Halves {
    const PARTS: usize = 2;

    #[inline(always)]
    fn unpack<V: HostVector>(self, words: V, part: usize, _: bool) -> V {
        words.map(inlined!(|word: u32| word >> (u16::BITS * part as u32))).single_of_half()
    }
}

/// The upper bits of singles: two bfloats in a word, or one TF32. Their products can overflow.
#[derive(Clone, Copy)]
pub struct ShortSingles<const PER_WORD: usize>;

impl<const PER_WORD: usize> Elements for ShortSingles<PER_WORD> {
    const PARTS: usize = PER_WORD;

    #[inline(always)]
    fn unpack<V: HostVector>(self, words: V, part: usize, _: bool) -> V {
        words.map(inlined!(|word: u32| match PER_WORD {
            1 => Format::tf32_of(word).to_bits(),
            _ => word >> (u16::BITS * part as u32) << u16::BITS,
        }))
    }

    #[inline(always)]
    fn multiply_add<V: HostVector>(a: V, b: V, sum: V) -> V {
        sum.add_product(a, b)
    }
}

/// Floats of 8 bits, with the formats of A and of B.
#[derive(Clone, Copy)]
pub struct ByteFloats(pub [Format; 2]);

impl Elements for ByteFloats {
    const PARTS: usize = 4;

    #[inline(always)]
    fn unpack<V: HostVector>(self, words: V, part: usize, is_b: bool) -> V {
        let shift = u8::BITS * part as u32;
        match self.0[usize::from(is_b)] {
            // It is the upper byte of a half.
            Format::E5M2 => {
                words.map(inlined!(|word: u32| word >> shift << u8::BITS)).single_of_half()
            }
            _ => {
                words.map(inlined!(|word: u32| Format::E4M3.decode_single(word >> shift).to_bits()))
            }
        }
    }
}

/// Integers of 8 bits, and whether A's and B's are signed. A part is every other byte.
#[derive(Clone, Copy)]
pub struct Bytes(pub [bool; 2]);

impl Elements for Bytes {
    const PARTS: usize = 2;

    #[inline(always)]
    fn unpack<V: HostVector>(self, words: V, part: usize, is_b: bool) -> V {
        const EVEN_BYTES: u32 = 0x00ff_00ff;
        const THEIR_SIGNS: u32 = 0x0080_0080;
        let signs = if self.0[usize::from(is_b)] { THEIR_SIGNS } else { 0 };
        words.map(inlined!(|word: u32| {
            let bytes = word >> (u8::BITS * part as u32) & EVEN_BYTES;
            // Each sign, moved to the end of its half, less the sign, fills all that lies between.
            bytes | ((bytes & signs) << (u8::BITS + 1)).wrapping_sub(bytes & signs)
        }))
    }

    #[inline(always)]
    fn multiply_add<V: HostVector>(a: V, b: V, sum: V) -> V {
        sum.add_dot_halves(a, b)
    }
}

/// Single bits, whose product counts those that are set in both.
#[derive(Clone, Copy)]
pub struct CommonBits;

impl Elements for CommonBits {
    const PARTS: usize = 1;

    #[inline(always)]
    fn unpack<V: HostVector>(self, words: V, _: usize, _: bool) -> V {
        words
    }

    #[inline(always)]
    fn multiply_add<V: HostVector>(a: V, b: V, sum: V) -> V {
        a.zip(b, |a, b| (a & b).count_ones()).zip(sum, u32::wrapping_add)
    }
}

/// The sums of two tiles, one below the other: for each, its even and then its odd columns.
pub type Sums = [Lanes; 4];

/// Adds the product of two tiles of A, one below the other, with one of B, all laid out as in a warp's
/// registers. `negation` is the bits to flip in each part of B.
#[inline(always)]
pub fn add_register_product<E: Elements, V: HostVector>(
    elements: E,
    (a, b): ([&Lanes; 2], &Lanes),
    negation: u32,
    sums: &mut Sums,
) {
    // Rearranges B, so that a quad has one quarter of the even or of the odd columns.
    let columns = b.as_chunks::<QUAD>().0;
    let pair =
        inlined!(|pair: usize| V::from_quads(inlined!(|quad: usize| columns[2 * pair + quad % 2])));
    let quarters = V::transpose([pair(0), pair(1), pair(2), pair(3)]);
    let mut b = [Lanes::default(); MAX_PARTS];
    for index in 0..LANES / V::WORDS {
        let run =
            inlined!(|run: usize| quarters[index * V::WORDS / RUN + run].words().as_chunks().0[0]);
        for (part, b) in b.iter_mut().enumerate().take(E::PARTS) {
            let values = elements.unpack(V::from_runs(run), part, true);
            values.map(inlined!(|value: u32| value ^ negation)).store(&mut b.0, index);
        }
    }
    // From memory, a quad reaches all lanes as it is loaded. From a register that takes a shuffle.
    let b = std::hint::black_box(&b);
    for index in 0..LANES / V::WORDS {
        let load = inlined!(|at: usize| V::load(&sums[at].0, index));
        let mut totals = [load(0), load(1), load(2), load(3)];
        for (part, b) in b.iter().enumerate().take(E::PARTS) {
            let spread = inlined!(|tile: usize| {
                V::transpose([elements.unpack(V::load(&a[tile].0, index), part, false); QUAD])
            });
            let a = [spread(0), spread(1)];
            for (quarter, quads) in
                b.as_chunks::<QUAD>().0.chunks_exact(2).enumerate().take(QUARTERS)
            {
                for (at, total) in totals.iter_mut().enumerate() {
                    let b = V::from_quads(inlined!(|_| quads[at % 2]));
                    *total = E::multiply_add(a[at / 2][quarter], b, *total);
                }
            }
        }
        for (sum, total) in sums.iter_mut().zip(totals) {
            total.store(&mut sum.0, index);
        }
    }
}

/// Words in a row of A or a column of B, in a warpgroup's product.
const DEPTH: usize = 8;
const STEPS_UNROLLED: usize = 4;

/// Eight rows of A or columns of B, as they lie in shared memory. Each has two chunks; or, if the
/// tile is transposed, chunk `k` has the 16-bit element at depth `k` of each.
pub type Tile = [Chunk; 2 * TILE];

/// The words of a tile that is transposed: first the even rows' and then the odd ones', word by word.
#[inline(always)]
fn untransposed<V: HostVector>(tile: &Tile) -> [u32; TILE * DEPTH] {
    const LOWER: u32 = u16::MAX as u32;
    let (mut words, half) = ([0; _], TILE * DEPTH / 2 / V::WORDS);
    for index in 0..half {
        let at_depth = inlined!(|odd: usize| {
            V::from_quads(inlined!(|quad: usize| tile[2 * (index * V::WORDS / QUAD + quad) + odd]))
        });
        let (lower, upper) = (at_depth(0), at_depth(1));
        lower
            .zip(upper, |lower, upper| lower & LOWER | upper << u16::BITS)
            .store(&mut words, index);
        lower
            .zip(upper, |lower, upper| lower >> u16::BITS | upper & !LOWER)
            .store(&mut words, half + index);
    }
    words
}

/// Where a word lies in a tile, or in what [`untransposed`] makes of it.
#[inline(always)]
fn place(row: usize, word: usize, is_transposed: bool) -> usize {
    if is_transposed { (row % 2 * DEPTH + word) * TILE / 2 + row / 2 } else { row * DEPTH + word }
}

/// The same tile, if it is not transposed, and otherwise its transpose.
#[inline(always)]
pub fn by_rows<V: HostVector>(tile: Tile, is_transposed: bool) -> Tile {
    if !is_transposed {
        return tile;
    }
    let (words, mut rows) = (untransposed::<V>(&tile), Tile::default());
    for (at, word) in rows.as_flattened_mut().iter_mut().enumerate() {
        *word = words[place(at / DEPTH, at % DEPTH, true)];
    }
    rows
}

/// A warp's rows of A, unpacked: for each part and word, a value of each row. The rows are in the
/// order that [`HostVector::transpose`] turns into that of the sums.
#[repr(align(64))]
pub struct Rows {
    a: [[[u32; MAX_ROWS]; DEPTH]; MAX_PARTS],
    /// Room to unpack a tile of B.
    b: [[u32; TILE * DEPTH]; MAX_PARTS],
}

impl Rows {
    #[inline(always)]
    pub fn new<E: Elements, V: HostVector>(elements: E, tiles: &[Tile; 2]) -> Self {
        let (mut rows, chunks) =
            (Self { a: [[[0; _]; _]; _], b: [[0; _]; _] }, tiles.as_flattened());
        for index in 0..MAX_ROWS / V::WORDS {
            for half in 0..2 {
                let row =
                    inlined!(|at: usize, quad: usize| (index * QUAD + at) * V::WORDS / QUAD + quad);
                let quads = inlined!(|at: usize| V::from_quads(inlined!(
                    |quad| chunks[2 * row(at, quad) + half]
                )));
                for (word, words) in
                    (half * QUAD..).zip(V::transpose([quads(0), quads(1), quads(2), quads(3)]))
                {
                    for part in 0..E::PARTS {
                        elements.unpack(words, part, false).store(&mut rows.a[part][word], index);
                    }
                }
            }
        }
        rows
    }

    /// The product with a tile of B.
    #[inline(always)]
    pub fn times<E: Elements, V: HostVector, const TRANSPOSED: bool>(
        &mut self,
        elements: E,
        tile: &Tile,
    ) -> Sums {
        let words = if TRANSPOSED { untransposed::<V>(tile) } else { [0; _] };
        for index in 0..TILE * DEPTH / V::WORDS {
            let words = match TRANSPOSED {
                true => V::load(&words, index),
                false => {
                    V::from_quads(inlined!(|quad: usize| tile[index * V::WORDS / QUAD + quad]))
                }
            };
            for part in 0..E::PARTS {
                elements.unpack(words, part, true).store(&mut self.b[part], index);
            }
        }
        // From memory, a word reaches all lanes as it is loaded. From a register that takes a shuffle.
        let (b, mut sums) = (std::hint::black_box(&self.b), Sums::default());
        for index in 0..MAX_ROWS / V::WORDS {
            let mut columns = [V::splat(0); TILE];
            // If it could unroll this loop, the compiler would finish one sum before it began the next.
            for step in 0..std::hint::black_box(E::PARTS * DEPTH / STEPS_UNROLLED) {
                let (part, first) =
                    (step * STEPS_UNROLLED / DEPTH % MAX_PARTS, step * STEPS_UNROLLED % DEPTH);
                for word in first..first + STEPS_UNROLLED {
                    let a = V::load(&self.a[part][word], index);
                    for (column, sum) in columns.iter_mut().enumerate() {
                        *sum = E::multiply_add(
                            a,
                            V::splat(b[part][place(column, word, TRANSPOSED)]),
                            *sum,
                        );
                    }
                }
            }
            for odd in 0..2 {
                let rows = V::transpose([
                    columns[odd],
                    columns[2 + odd],
                    columns[4 + odd],
                    columns[6 + odd],
                ]);
                for (at, rows) in (index * QUAD..).zip(rows) {
                    let in_tile = LANES / V::WORDS;
                    rows.store(&mut sums[2 * (at / in_tile) + odd].0, at % in_tile);
                }
            }
        }
        sums
    }
}
