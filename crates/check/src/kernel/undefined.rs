//! Unwritten bytes on their way through loads and stores. The interpreter follows them in registers.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sass::lanes::{ALL, LANES, Mask, each, has};
use sass::{Cause, Member, Series, Undefined, WarpAccess};

use super::by_width;
use crate::checker;
use crate::memory::{State, States, UndefinedRead, WORD_BYTES};

/// Where the states of some memory are kept.
pub trait StateStore {
    fn get(&self, lane: usize, address: u64) -> State;
    fn set(&mut self, lane: usize, address: u64, state: State);
}

/// States, and how an address becomes an offset in them.
pub struct Mapped<'a, F>(pub &'a States, pub F);

impl<F: Fn(u64) -> u64> Mapped<'_, F> {
    #[inline(always)]
    pub fn offsets(&self, addresses: &Range<u64>) -> Range<u64> {
        let start = self.1(addresses.start);
        start..start + (addresses.end - addresses.start)
    }

    /// What turns each address of `hull` into its offset, unless they are in different blocks of a cluster.
    #[inline(always)]
    fn bias(&self, hull: &Range<u64>) -> Option<u64> {
        let [first, last] = [hull.start, hull.end - 1].map(|it| self.1(it).wrapping_sub(it));
        (first == last).then_some(first)
    }

    #[inline(always)]
    pub fn are_defined(&self, Series { lowest, members, hull }: &Series) -> bool {
        /// A look at one lane's states takes about as long as a scan of this many.
        const BYTES_PER_LOOK: u64 = 16;
        let (states, &&WarpAccess { bytes, distinct, ref addresses, .. }) = (self.0, lowest);
        let is_all = |range: &Range<u64>, distance| {
            let Range { start, end } = self.offsets(range);
            states.is_all(start + distance..end + distance, State::DEFINED)
        };
        let span = |range: &Range<u64>| range.end - range.start;
        let look = span(&lowest.hull).min(u64::from(distinct.count_ones()) * BYTES_PER_LOOK);
        let bias = self.bias(hull);
        if bias.is_some() && span(hull) <= look * members.len() as u64 && is_all(hull, 0) {
            return true;
        }
        members.iter().all(|&Member { distance, .. }| match bias {
            Some(_) if lowest.is_consecutive => is_all(&lowest.hull, distance),
            Some(bias) if distinct == ALL => {
                let offsets = addresses.iter().map(|it| (it + distance).wrapping_add(bias));
                by_width!(bytes, states.are_defined(offsets))
            }
            _ => {
                let offsets = each(distinct).map(|lane| self.1(addresses[lane] + distance));
                by_width!(bytes, states.are_defined(offsets))
            }
        })
    }

    #[inline(always)]
    pub fn define(&self, Series { lowest, members, hull }: &Series) {
        let (states, &&WarpAccess { bytes, distinct, ref addresses, .. }) = (self.0, lowest);
        let bias = self.bias(hull);
        for &Member { distance, .. } in *members {
            match bias {
                Some(_) if lowest.is_consecutive => {
                    let Range { start, end } = self.offsets(&lowest.hull);
                    states.fill(start + distance..end + distance, State::DEFINED)
                }
                Some(bias) if distinct == ALL => {
                    let offsets = addresses.iter().map(|it| (it + distance).wrapping_add(bias));
                    by_width!(bytes, states.define(offsets))
                }
                _ => {
                    let offsets = each(distinct).map(|lane| self.1(addresses[lane] + distance));
                    by_width!(bytes, states.define(offsets))
                }
            }
        }
    }
}

impl<F: Fn(u64) -> u64> StateStore for Mapped<'_, F> {
    fn get(&self, _: usize, address: u64) -> State {
        self.0.get(self.1(address))
    }

    fn set(&mut self, _: usize, address: u64, state: State) {
        self.0.set(self.1(address), state);
    }
}

/// The bytes of a warp's local memory that are not defined. It starts defined: only what the compiler
/// spills, or a program keeps in an array, passes through it.
#[derive(Default)]
pub struct Local(pub FxHashMap<(usize, u64), State>);

impl StateStore for Local {
    fn get(&self, lane: usize, address: u64) -> State {
        self.0.get(&(lane, address)).copied().unwrap_or(State::DEFINED)
    }

    fn set(&mut self, lane: usize, address: u64, state: State) {
        match state {
            State::DEFINED => self.0.remove(&(lane, address)),
            _ => self.0.insert((lane, address), state),
        };
    }
}

/// Translates between causes and states, and spares the process-wide table repeated visits.
#[derive(Default)]
pub struct CauseCache {
    by_pc: FxHashMap<u64, Cause>,
    states: FxHashMap<Cause, State>,
    causes: FxHashMap<u8, Cause>,
}

impl CauseCache {
    pub fn of_read(&mut self, pc: u64, describe: impl FnOnce() -> UndefinedRead) -> Cause {
        *self.by_pc.entry(pc).or_insert_with(|| checker().causes.lock().add(describe()))
    }

    pub fn state(&mut self, cause: Cause) -> State {
        *self.states.entry(cause).or_insert_with(|| checker().causes.lock().state(cause))
    }

    fn cause(&mut self, state: State) -> Cause {
        *self.causes.entry(state.0).or_insert_with(|| checker().causes.lock().cause(state))
    }
}

/// Some lanes of a load or a store.
pub struct Lanes<'a> {
    pub lanes: Mask,
    pub addresses: &'a [u64; LANES],
    pub bytes: u64,
}

/// The bits of a lane's value that one of its bytes takes up, and in which word.
fn bits_of(byte: u64) -> (usize, u32) {
    ((byte / WORD_BYTES) as usize, u32::from(u8::MAX) << (byte % WORD_BYTES * u64::from(u8::BITS)))
}

/// What a load brings. `describe` says which read it is, given a lane that finds unwritten bytes.
#[cold]
pub fn load(
    store: &impl StateStore,
    Lanes { lanes, addresses, bytes }: Lanes,
    (causes, pc): (&mut CauseCache, u64),
    describe: impl FnOnce(usize) -> UndefinedRead,
) -> Option<Box<Undefined>> {
    let (mut loaded, mut tainted, mut reader) = (Box::<Undefined>::default(), None, None);
    for lane in each(lanes) {
        let (mut unwritten, mut is_tainted) = (0, false);
        for byte in 0..bytes {
            let state = store.get(lane, addresses[lane] + byte);
            let (word, bits) = bits_of(byte);
            loaded.bits[word][lane] |= if state == State::DEFINED { 0 } else { bits };
            unwritten += u64::from(state == State::UNWRITTEN);
            is_tainted |= state.is_tainted();
            tainted = tainted.or(state.is_tainted().then_some(state));
        }
        // Padding shares its word with a field, or is shorter than one.
        let is_significant = is_tainted || unwritten == bytes && bytes >= WORD_BYTES;
        loaded.significant |= Mask::from(is_significant) << lane;
        reader = reader.or((unwritten > 0).then_some(lane));
    }
    loaded.cause = match tainted {
        Some(state) => causes.cause(state),
        None => {
            let lane = reader?;
            causes.of_read(pc, || describe(lane))
        }
    };
    Some(loaded)
}

/// Marks what a store leaves.
#[cold]
pub fn store(
    store: &mut impl StateStore,
    Lanes { lanes, addresses, bytes }: Lanes,
    stored: Option<&Undefined>,
    causes: &mut CauseCache,
) {
    for (lane, byte) in each(lanes).flat_map(|lane| (0..bytes).map(move |byte| (lane, byte))) {
        let (word, bits) = bits_of(byte);
        let state = match stored.filter(|stored| stored.bits[word][lane] & bits != 0) {
            None => State::DEFINED,
            Some(stored) if has(stored.significant, lane) => causes.state(stored.cause),
            Some(_) => State::UNWRITTEN,
        };
        store.set(lane, addresses[lane] + byte, state);
    }
}

/// The lanes in which a store takes something undefined that matters to memory.
pub fn significant_lanes(stored: &Undefined, bytes: u64) -> Mask {
    let is_undefined = |&lane: &usize| {
        (0..bytes).map(bits_of).any(|(word, bits)| stored.bits[word][lane] & bits != 0)
    };
    each(stored.significant).filter(is_undefined).fold(0, |all, lane| all | 1 << lane)
}

/// What two parts of one load bring together.
pub fn merged(earlier: Option<Box<Undefined>>, mut part: Box<Undefined>) -> Option<Box<Undefined>> {
    if let Some(earlier) = earlier {
        add_bits(&mut part, &earlier);
        part.significant |= earlier.significant;
    }
    Some(part)
}

fn add_bits(to: &mut Undefined, from: &Undefined) {
    let pairs = to.bits.as_flattened_mut().iter_mut().zip(from.bits.as_flattened());
    pairs.for_each(|(own, bits)| *own |= bits);
}

/// What an atomic leaves that combines `operand` with what it `found`.
pub fn combined(
    found: Option<Box<Undefined>>,
    operand: Option<&Undefined>,
) -> Option<Box<Undefined>> {
    let mut result = found.or_else(|| operand.cloned().map(Box::new))?;
    operand.inspect(|operand| add_bits(&mut result, operand));
    result.significant = Mask::MAX;
    Some(result)
}
