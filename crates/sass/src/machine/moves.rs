//! Moves elements between a warp's rows and the memory that a [`Pattern`] has checked.

use super::Element;
use super::coalesce::{Pattern, read};
use crate::host::{HostVector, QUAD, RUN};
use crate::lanes::{ALL, LANES, Lanes, Mask, each};

const WORD_BYTES: u32 = size_of::<u32>() as u32;

/// The `T` in each word, at the byte that the low bits of its offset give.
#[inline(always)]
fn extract<T: Element, V: HostVector>(words: V, offsets: V) -> V {
    if T::BYTES >= WORD_BYTES {
        return words;
    }
    // The element goes to the top of the word, and from there to the bottom.
    let spare = V::splat((WORD_BYTES - T::BYTES) * u8::BITS);
    let below = offsets.and(V::splat(WORD_BYTES - 1)).shift_left(V::splat(u8::BITS.ilog2()));
    let top = words.shift_left(spare.minus(below));
    if T::IS_SIGNED { top.shift_right_signed(spare) } else { top.shift_right(spare) }
}

/// Reads 16 bytes for each lane, and fills each of some `rows` from its place among them.
///
/// # Safety
///
/// Those bytes are readable, and the rows can be written.
#[inline(always)]
pub(super) unsafe fn load_neighbours<T: Element, V: HostVector>(
    pointer: impl Fn(usize) -> *mut u8,
    rows: impl Iterator<Item = (u32, *mut Lanes)> + Clone,
) {
    for index in 0..LANES / V::WORDS {
        let chunk = inlined!(|lane: usize| {
            // SAFETY: the caller vouches for the bytes.
            unsafe { pointer(index * V::WORDS + lane).cast::<[u32; QUAD]>().read_unaligned() }
        });
        let chunks =
            inlined!(|at: usize| V::from_quads(inlined!(|quad: usize| chunk(quad * QUAD + at))));
        let words = V::transpose([chunks(0), chunks(1), chunks(2), chunks(3)]);
        for (place, row) in rows.clone() {
            let vector =
                extract::<T, V>(words[(place / WORD_BYTES) as usize % QUAD], V::splat(place));
            // SAFETY: the caller vouches for the rows.
            unsafe { row.cast::<V>().add(index).write(vector) };
        }
    }
}

/// Fills every lane of `rows`.
///
/// # Safety
///
/// The pattern is checked for reading a `T` at `distance`, and the rows can be written.
#[inline(always)]
pub(super) unsafe fn load_part<T: Element, V: HostVector>(
    pattern: &Pattern,
    distance: usize,
    rows: [*mut Lanes; QUAD],
) {
    // SAFETY: the caller vouches for every pointer of the pattern, and for the rows.
    unsafe {
        let put = inlined!(|word: usize, index: usize, vector: V| rows[word]
            .cast::<V>()
            .add(index)
            .write(vector));
        let runs_in_vector = V::WORDS / RUN;
        match pattern {
            Pattern::Same(runs) => {
                for index in 0..LANES / V::WORDS {
                    for word in 0..T::WORDS {
                        put(
                            word,
                            index,
                            V::from_runs(inlined!(|run: usize| {
                                let element = runs[index * runs_in_vector + run].add(distance);
                                // Wide elements are read a word at a time, straight into all lanes.
                                match T::WORDS {
                                    1 => [element.cast::<T>().read().words()[0]; RUN],
                                    _ => [element.cast::<u32>().add(word).read(); RUN],
                                }
                            })),
                        );
                    }
                }
            }
            Pattern::Consecutive(runs) if T::WORDS == 1 => {
                for index in 0..LANES / V::WORDS {
                    put(
                        0,
                        index,
                        V::from_runs(inlined!(|run: usize| {
                            let elements = runs[index * runs_in_vector + run]
                                .add(distance)
                                .cast::<[T; RUN]>()
                                .read();
                            let mut words = [0; RUN];
                            for (word, element) in words.iter_mut().zip(elements) {
                                *word = element.words()[0];
                            }
                            words
                        })),
                    );
                }
            }
            Pattern::Consecutive(runs) => gather::<T, V>(
                put,
                inlined!(|lane: usize| runs[lane / RUN].add(distance + lane % RUN * size_of::<T>())),
            ),
            &Pattern::Near { start, tables: 1, ref offsets } => {
                look_up::<T, V, 1>(put, start.add(distance), offsets)
            }
            &Pattern::Near { start, tables: 2, ref offsets } => {
                look_up::<T, V, 2>(put, start.add(distance), offsets)
            }
            &Pattern::Near { start, ref offsets, .. } => {
                look_up::<T, V, 4>(put, start.add(distance), offsets)
            }
            Pattern::Scattered(lanes) => gather::<T, V>(put, lanes.pointers(distance)),
        }
    }
}

/// Like [`gather`], for lanes that lie in the `TABLES` from `start` on: picks their words from those.
///
/// # Safety
///
/// The tables are readable.
#[inline(always)]
unsafe fn look_up<T: Element, V: HostVector, const TABLES: usize>(
    put: impl Fn(usize, usize, V),
    start: *mut u8,
    offsets: &Lanes,
) {
    assert!(TABLES * T::WORDS <= V::LOOK_UPS);
    // SAFETY: the caller vouches for the tables.
    let tables = unsafe { start.cast::<[[u32; LANES]; TABLES]>().read_unaligned() };
    for index in 0..LANES / V::WORDS {
        let offsets = V::load(&offsets.0, index);
        for word in 0..T::WORDS {
            let places =
                offsets.shift_right(V::splat(WORD_BYTES.ilog2())).plus(V::splat(word as u32));
            let from = inlined!(|table: usize| places.look_up(&tables[table % TABLES]));
            let pair =
                inlined!(|first: usize| places.select(LANES as u32, from(first + 1), from(first)));
            let words = match TABLES {
                1 => from(0),
                2 => pair(0),
                _ => places.select(2 * LANES as u32, pair(2), pair(0)),
            };
            put(word, index, extract::<T, V>(words, offsets));
        }
    }
}

/// Reads a `T` for each lane, and calls `put` with each word's number, and each vector's.
///
/// # Safety
///
/// Each lane's pointer is aligned and readable.
#[inline(always)]
unsafe fn gather<T: Element, V: HostVector>(
    put: impl Fn(usize, usize, V),
    pointer: impl Fn(usize) -> *mut u8,
) {
    for index in 0..LANES / V::WORDS {
        // SAFETY: the caller vouches for the pointer.
        let element = inlined!(|quad: usize, at: usize| unsafe {
            read::<T>(pointer(index * V::WORDS + quad * QUAD + at))
        });
        if T::WORDS == 1 {
            let words = inlined!(|quad| [
                element(quad, 0)[0],
                element(quad, 1)[0],
                element(quad, 2)[0],
                element(quad, 3)[0]
            ]);
            put(0, index, V::from_quads(words));
        } else {
            let elements = inlined!(|at: usize| V::from_quads(inlined!(|quad| element(quad, at))));
            let words = V::transpose([elements(0), elements(1), elements(2), elements(3)]);
            for (word, vector) in words.into_iter().enumerate().take(T::WORDS) {
                put(word, index, vector);
            }
        }
    }
}

/// Stores from the first lane to the last, and each lane's element in one piece.
///
/// # Safety
///
/// The pattern is checked for the `enabled` lanes to write a `T` at `distance`.
#[inline(always)]
pub(super) unsafe fn store_part<T: Element, V: HostVector>(
    pattern: &Pattern,
    distance: usize,
    rows: [&Lanes; QUAD],
    enabled: Mask,
) {
    // SAFETY: the caller vouches for the pointers of the enabled lanes.
    unsafe {
        match pattern {
            Pattern::Consecutive(runs) if enabled == ALL && T::WORDS == 1 => {
                let data = *rows[0];
                for (run, pointer) in runs.iter().enumerate() {
                    let values = std::array::from_fn(|n| T::gather([&data; 4], run * RUN + n));
                    pointer.add(distance).cast::<[T; RUN]>().write(values);
                }
            }
            Pattern::Consecutive(runs) if enabled == ALL => scatter::<T, V>(
                rows,
                inlined!(|lane: usize| runs[lane / RUN].add(distance + lane % RUN * size_of::<T>())),
            ),
            Pattern::Scattered(lanes) if enabled == ALL => {
                scatter::<T, V>(rows, lanes.pointers(distance))
            }
            _ => {
                for lane in each(enabled) {
                    let pointer = pattern.pointer(lane, T::BYTES).add(distance).cast::<T>();
                    pointer.write_volatile(T::gather(rows, lane));
                }
            }
        }
    }
}

/// # Safety
///
/// Each lane's pointer is aligned and writable.
#[inline(always)]
unsafe fn scatter<T: Element, V: HostVector>(
    rows: [&Lanes; QUAD],
    pointer: impl Fn(usize) -> *mut u8,
) {
    for index in 0..LANES / V::WORDS {
        let words = inlined!(|word: usize| V::load(&rows[word].0, index));
        let elements = V::transpose([words(0), words(1), words(2), words(3)]);
        for quad in 0..V::WORDS / QUAD {
            for (at, elements) in elements.iter().enumerate() {
                let lane = index * V::WORDS + quad * QUAD + at;
                let value = match T::WORDS {
                    1 => T::gather(rows, lane),
                    _ => T::from_words(elements.quad(quad)),
                };
                // SAFETY: the caller vouches for the pointer.
                unsafe { pointer(lane).cast::<T>().write_volatile(value) };
            }
        }
    }
}
