//! Reads the elements of A and B, and the metadata of a sparse A.

use std::ops::Range;

use super::descriptors::{ROW_BYTES, SharedMatrix};
use crate::fault::FaultKind::{self, IllegalParameter};
use crate::host::QUAD;
use crate::lanes::join;
use crate::machine::{Chunk, MAX_ACCESS_BYTES as CHUNK_BYTES, Machine, TensorPlace};

pub const MAX_COLUMNS: usize = 256;
/// Columns whose sums are worked out together, in the host's vector registers.
pub const STRIP: usize = 32;
pub const ROW_BITS: usize = (ROW_BYTES * u8::BITS) as usize;
/// The most elements in a row of A, which then have four bits each.
pub const MAX_STORED: usize = ROW_BITS / 4;
const WORD_BITS: usize = u32::BITS as usize;

/// A value for each row of A or column of B, and room for a strip to reach beyond the last.
pub type Line<T> = [T; MAX_COLUMNS + STRIP];

/// Element `index` of some words, in the low bits.
#[inline(always)]
fn element<const BITS: usize>(words: &[u32], index: usize) -> u32 {
    words[index * BITS / WORD_BITS] >> (index * BITS % WORD_BITS)
}

/// Reads a matrix in shared memory into the given `rows` of a line for each depth.
#[inline(always)]
pub fn gather<const BITS: usize, T>(
    machine: &mut Machine,
    matrix: SharedMatrix,
    is_transposed: bool,
    decode: impl Fn(u32) -> T,
    lines: &mut [Line<T>],
    rows: Range<u32>,
) -> Result<(), FaultKind> {
    let per_chunk = (CHUNK_BYTES * u8::BITS) as usize / BITS;
    let rows = rows.start as usize..rows.end as usize;
    if !is_transposed {
        // The words are transposed first, so that the host can decode a whole line in vectors.
        let mut words = [[0; MAX_COLUMNS]; 2 * ROW_BITS / WORD_BITS];
        for row in 0..rows.len() {
            for (index, words) in
                (0..).zip(words.as_chunks_mut::<QUAD>().0).take(lines.len() / per_chunk)
            {
                let chunk: Chunk = matrix.row_chunk(machine, row as u32, index)?;
                for (words, word) in words.iter_mut().zip(chunk) {
                    words[row] = word;
                }
            }
        }
        for (k, line) in lines.iter_mut().enumerate() {
            for (value, word) in line[rows.clone()].iter_mut().zip(&words[k * BITS / WORD_BITS]) {
                *value = decode(word >> (k * BITS % WORD_BITS));
            }
        }
        return Ok(());
    }
    if !matrix.can_transpose(BITS) || !rows.len().is_multiple_of(per_chunk) {
        return Err(IllegalParameter(
            "a transposed matrix's swizzle or size does not suit its type",
        ));
    }
    for (k, line) in (0..).zip(lines) {
        for (index, values) in (0..).zip(line[rows.clone()].chunks_exact_mut(per_chunk)) {
            let chunk: Chunk = matrix.transposed_chunk(machine, k, index)?;
            for (at, value) in values.iter_mut().enumerate() {
                *value = decode(element::<BITS>(&chunk, at));
            }
        }
    }
    Ok(())
}

/// Reads a row of A from one lane of tensor memory, where its elements are packed in words.
#[inline(always)]
pub fn tensor_row<const BITS: usize, T>(
    machine: &mut Machine,
    place: TensorPlace,
    decode: impl Fn(u32) -> T,
    row: &mut [T],
) -> Result<(), FaultKind> {
    let mut words = [0; ROW_BITS / WORD_BITS];
    machine.read_tensor(place, &mut words)?;
    for (at, value) in row.iter_mut().enumerate() {
        *value = decode(element::<BITS>(&words, at));
    }
    Ok(())
}

/// The depth in B of each stored element of the sparse row in `lane`.
///
/// Two bits place an element among four, or each half of a word among four halves. A row of bytes has
/// the two words in its own lane. Other rows have one word: rows `n` and `n + 8` have the low and the
/// high halves of the words in lanes `n` and `n + 8`.
pub fn sparse_depths<const BITS: usize>(
    machine: &mut Machine,
    metadata: TensorPlace,
    lane: u32,
) -> Result<[u8; MAX_STORED], FaultKind> {
    const INDEX_BITS: usize = 2;
    const GROUP: usize = 1 << INDEX_BITS;
    const APART: u32 = 8;
    let mut words = [0; 2];
    let indices = if BITS == u8::BITS as usize {
        machine.read_tensor(metadata.plus(lane, 0), &mut words)?;
        join(words[0], words[1])
    } else {
        for (upper, word) in (0..).zip(words.chunks_exact_mut(1)) {
            machine.read_tensor(metadata.plus(lane & !APART | (upper * APART), 0), word)?;
        }
        let shift = if lane & APART == 0 { 0 } else { u16::BITS };
        let [low, high] = words.map(|word| u64::from((word >> shift) as u16));
        low | high << u16::BITS
    };
    let parts = BITS.div_ceil(u16::BITS as usize);
    let mut depths = [0; MAX_STORED];
    for (element, depth) in depths.iter_mut().enumerate().take(ROW_BITS / BITS) {
        let part = element * parts;
        let index = (indices >> (INDEX_BITS * part)) as usize % GROUP;
        *depth = ((part / 2 * GROUP + index) / parts) as u8;
    }
    Ok(depths)
}
