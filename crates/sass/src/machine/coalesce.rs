//! The port's fast paths, for the accesses of a whole warp.
//!
//! Nearly always all lanes fall in one span. They are then checked together, as 32-bit offsets into
//! a window on it. Anything else, and every fault, goes lane by lane. An observer is told of loads and
//! stores before they come here.

use super::{Element, MAX_ACCESS_BYTES, Machine, Place, Via};
use crate::address::Address;
use crate::fault::Space;
use crate::host::opaque;
use crate::lanes::{ALL, LANES, Lanes, Mask, each, fill, first, has, union};
use crate::memory::{Access, Span};
use crate::registers::Reg;
use crate::semantics::LaneFault;
use crate::warp::Warp;

/// # Safety
///
/// `pointer` must be aligned and readable.
#[inline(always)]
unsafe fn read<T: Element>(pointer: *const u8) -> [u32; 4] {
    // SAFETY: the caller vouches for the pointer.
    unsafe { pointer.cast::<T>().read_volatile() }.words()
}

impl Machine<'_> {
    /// Loads a `T` for each of `lanes` from a global address of its own.
    pub fn gather<T: Element>(
        &mut self,
        addresses: &[u64; LANES],
        lanes: Mask,
        rows: &mut [Lanes; 4],
    ) -> Result<(), Box<LaneFault>> {
        let mut span = None::<Span>;
        for lane in each(lanes) {
            let address = addresses[lane];
            let pointer = match span.filter(|span| {
                span.contains(address)
                    && address.is_multiple_of(T::BYTES.into())
                    && self.observer.is_none()
            }) {
                Some(span) => span.host.wrapping_add((address - span.base) as usize),
                None => {
                    let place = Place::new(Via::Global, address).by(lane);
                    let located = self.locate(place, None, (T::BYTES, T::BYTES), Access::Read);
                    span = self.global_span(address, Access::Read).ok();
                    located.map_err(|kind| kind.in_lane(lane))?.1
                }
            };
            // SAFETY: the element is aligned, and starts in a readable span, so it lies within it.
            let words = unsafe { read::<T>(pointer) };
            for (row, word) in rows.iter_mut().zip(words).take(T::WORDS) {
                row[lane] = word;
            }
        }
        Ok(())
    }
}

impl Address {
    fn locate(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        lane: usize,
        bytes: u32,
        access: Access,
    ) -> Result<*mut u8, Box<LaneFault>> {
        let place = self.place(&warp.registers, lane);
        let located = machine.locate(place, Some(&mut warp.local), (bytes, bytes), access);
        located.map(|(_, pointer)| pointer).map_err(|kind| kind.in_lane(lane))
    }

    /// The window on the span that the first enabled lane falls in, if the others may too.
    #[inline(always)]
    fn window(&self, warp: &mut Warp, machine: &mut Machine, access: Access) -> Option<Window> {
        let r = &warp.registers;
        if let Via::Shared | Via::Local = self.via {
            let (span, lane_stride) = match self.via {
                Via::Shared => (machine.shared_span(), 0),
                _ => warp.local.stack(machine.grid),
            };
            let bias = r.row(self.uniform)[0].wrapping_add((self.offset - span.base as i64) as u32);
            return Some(Window { origin: span.host, bias, len: span.len as u32, lane_stride });
        }
        let (lane, high) = (first(r.enabled), r.row(self.high));
        let differs = |other: usize| high[other] ^ high[lane];
        if union(differs) != 0 && union(|other| differs(other) & fill(has(r.enabled, other))) != 0 {
            return None;
        }
        let address = self.of(r, lane);
        let rebased = |span: Span, window: u64| Span { base: span.base + window, ..span };
        let (span, lane_stride) = match (self.via, machine.classify(address).0) {
            (Via::Generic, Space::Shared) => {
                (rebased(machine.shared_span(), machine.grid.shared_window), 0)
            }
            (Via::Generic, Space::Local) => {
                let (stack, stride) = warp.local.stack(machine.grid);
                (rebased(stack, machine.grid.local_window), stride)
            }
            _ => (machine.global_span(address, access).ok()?, 0),
        };
        // The lanes reach the 4 GiB from `floor` on; the window is that part of the span.
        let floor = address.checked_sub(r.row(self.low)[lane].into())?;
        let align = u64::from(MAX_ACCESS_BYTES);
        let start = span.base.max(floor.checked_next_multiple_of(align)?);
        let end = (span.base + span.len).min(floor.checked_add(u32::MAX.into())? / align * align);
        Some(Window {
            origin: span.host.wrapping_add((start - span.base) as usize),
            bias: floor.wrapping_sub(start) as u32,
            len: end.checked_sub(start)? as u32,
            lane_stride,
        })
    }

    /// Checks every enabled lane's access of `bytes` at once. `None` means: go lane by lane.
    #[inline(always)]
    fn pattern(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        bytes: u32,
        access: Access,
    ) -> Option<Pattern> {
        let Window { origin, bias, len, lane_stride } = self.window(warp, machine, access)?;
        let (row, enabled) = (warp.registers.row(self.low), warp.registers.enabled);
        let step = row[1].wrapping_sub(row[0]);
        if lane_stride == 0 && (step == 0 || step == bytes) {
            let (mut strays, mut starts, ramp) = ([0; RUN], [0; RUNS], &RAMPS[step as usize]);
            for (start, addresses) in starts.iter_mut().zip(row.as_chunks::<RUN>().0) {
                let head = opaque(addresses[0]);
                for n in 0..RUN {
                    strays[n] |= addresses[n].wrapping_sub(ramp[n]) ^ head;
                }
                *start = head.wrapping_add(bias);
            }
            let [a, b, c, d] = starts;
            let end = u64::from(a.max(b).max(c.max(d))) + u64::from(ramp[RUN - 1] + bytes);
            if strays == [0; RUN] && end <= len.into() && (a | b | c | d).is_multiple_of(bytes) {
                let runs = starts.map(|start| origin.wrapping_add(start as usize));
                return Some(if step == 0 {
                    Pattern::Same(runs)
                } else {
                    Pattern::Consecutive(runs)
                });
            }
        }
        let offsets = lanes!(|lane| row[lane].wrapping_add(bias) & fill(has(enabled, lane)));
        let bad = union(|lane| fill(offsets[lane] >= len) | offsets[lane] & (bytes - 1));
        let offsets = lanes!(|lane| offsets[lane].wrapping_add(lane as u32 * lane_stride));
        (bad == 0).then_some(Pattern::Scattered(origin, offsets))
    }

    /// Loads a `T` for each enabled lane into the registers from `dst` on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the index also counts registers")]
    pub fn load<T: Element>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        dst: Reg,
    ) -> Result<(), Box<LaneFault>> {
        let pattern = self.pattern((warp, machine), T::BYTES, Access::Read);
        let r = &mut warp.registers;
        match pattern {
            Some(Pattern::Same(runs)) => {
                let mut values = [[0; 4]; RUNS];
                for (value, pointer) in values.iter_mut().zip(runs) {
                    // SAFETY: `pattern` checked the pointer.
                    *value = unsafe { read::<T>(pointer) };
                }
                for index in 0..T::WORDS {
                    r.set(dst.plus(index), lanes!(|lane| values[lane / RUN][index]));
                }
            }
            Some(Pattern::Consecutive(runs)) => {
                let mut rows = [Lanes::default(); 4];
                for (run, pointer) in runs.into_iter().enumerate() {
                    // SAFETY: `pattern` checked the whole run.
                    let values = unsafe { pointer.cast::<[T; RUN]>().read() };
                    for (n, value) in values.into_iter().enumerate() {
                        for (row, word) in rows.iter_mut().zip(value.words()).take(T::WORDS) {
                            row[run * RUN + n] = word;
                        }
                    }
                }
                for index in 0..T::WORDS {
                    r.set(dst.plus(index), rows[index]);
                }
            }
            Some(Pattern::Scattered(origin, offsets)) => {
                let mut values = [[0; 4]; LANES];
                for (value, &offset) in values.iter_mut().zip(offsets.iter()) {
                    // SAFETY: `pattern` checked every lane's offset.
                    *value = unsafe { read::<T>(origin.add(offset as usize)) };
                }
                for index in 0..T::WORDS {
                    r.set(dst.plus(index), lanes!(|lane| values[lane][index]));
                }
            }
            None => return self.load_each::<T>((warp, machine), dst),
        }
        Ok(())
    }

    #[inline(never)]
    fn load_each<T: Element>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        dst: Reg,
    ) -> Result<(), Box<LaneFault>> {
        for lane in each(warp.registers.enabled) {
            let pointer = self.locate((warp, machine), lane, T::BYTES, Access::Read)?;
            // SAFETY: `locate` checked the pointer.
            let words = unsafe { read::<T>(pointer) };
            for (index, word) in words.into_iter().enumerate().take(T::WORDS) {
                warp.registers.row_mut(dst.plus(index))[lane] = word;
            }
        }
        Ok(())
    }

    /// As `load`, for memory that another thread may be writing. Each lane's value is read whole.
    ///
    /// On a card a warp's access to one cache line is indivisible, and NCCL counts on that: the
    /// line's last word says that the rest has arrived. Stores go from the first lane to the last,
    /// so reading the other way round never finds that word newer than the rest.
    #[inline(never)]
    pub fn load_strong<T: Element>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        dst: Reg,
    ) -> Result<(), Box<LaneFault>> {
        let (enabled, mut pointers) = (warp.registers.enabled, [std::ptr::null_mut(); LANES]);
        let pattern = self.pattern((warp, machine), T::BYTES, Access::Read);
        for lane in each(enabled) {
            pointers[lane] = match &pattern {
                Some(pattern) => pattern.pointer(lane, T::BYTES),
                None => self.locate((warp, machine), lane, T::BYTES, Access::Read)?,
            };
        }
        for lane in (0..LANES).rev().filter(|&lane| has(enabled, lane)) {
            // SAFETY: `pattern` or `locate` checked the pointer.
            let words = unsafe { read::<T>(pointers[lane]) };
            for (index, word) in words.into_iter().enumerate().take(T::WORDS) {
                warp.registers.row_mut(dst.plus(index))[lane] = word;
            }
        }
        Ok(())
    }

    /// Stores a `T` for each enabled lane from the registers from `data` on.
    #[inline(always)]
    pub fn store<T: Element>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        data: Reg,
    ) -> Result<(), Box<LaneFault>> {
        let pattern = self.pattern((warp, machine), T::BYTES, Access::Write);
        let r = &warp.registers;
        let rows = T::rows(r, data);
        match pattern {
            Some(Pattern::Consecutive(runs)) if T::WORDS == 1 && r.enabled == ALL => {
                let data = *rows[0];
                for (run, pointer) in runs.into_iter().enumerate() {
                    let values = std::array::from_fn(|n| T::gather([&data; 4], run * RUN + n));
                    // SAFETY: `pattern` checked the whole run.
                    unsafe { pointer.cast::<[T; RUN]>().write(values) };
                }
            }
            Some(Pattern::Consecutive(runs)) if r.enabled == ALL => {
                for (run, pointer) in runs.into_iter().enumerate() {
                    // Gathering a whole run first lets the compiler transpose it in registers.
                    let values: [T; RUN] = std::array::from_fn(|n| T::gather(rows, run * RUN + n));
                    for (n, value) in values.into_iter().enumerate() {
                        // SAFETY: `pattern` checked the whole run.
                        unsafe { pointer.cast::<T>().add(n).write_volatile(value) };
                    }
                }
            }
            Some(pattern) => {
                for lane in each(r.enabled) {
                    let pointer = pattern.pointer(lane, T::BYTES).cast::<T>();
                    // SAFETY: `pattern` checked every lane's pointer.
                    unsafe { pointer.write_volatile(T::gather(rows, lane)) };
                }
            }
            None => return self.store_each::<T>((warp, machine), data),
        }
        Ok(())
    }

    #[inline(never)]
    fn store_each<T: Element>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        data: Reg,
    ) -> Result<(), Box<LaneFault>> {
        for lane in each(warp.registers.enabled) {
            let pointer = self.locate((warp, machine), lane, T::BYTES, Access::Write)?;
            let value = T::gather(T::rows(&warp.registers, data), lane);
            // SAFETY: `locate` checked the pointer.
            unsafe { pointer.cast::<T>().write_volatile(value) };
        }
        Ok(())
    }
}

/// Host memory in which a lane's offset is its address register plus `bias`, modulo 2^32.
struct Window {
    origin: *mut u8,
    bias: u32,
    /// A multiple of the widest access.
    len: u32,
    /// The distance between the lanes' private copies, or 0 when they share the memory.
    lane_stride: u32,
}

/// Neighbouring lanes that tend to reach memory together, even in a narrow block.
const RUN: usize = 8;
const RUNS: usize = LANES / RUN;

/// The offsets within a run, for each step between lanes. The compiler vectorises a table far better
/// than the products.
static RAMPS: [[u32; RUN]; MAX_ACCESS_BYTES as usize + 1] = {
    let (mut ramps, mut at) = ([[0; _]; _], 0);
    while at < RUN * (MAX_ACCESS_BYTES as usize + 1) {
        ramps[at / RUN][at % RUN] = (at / RUN * (at % RUN)) as u32;
        at += 1;
    }
    ramps
};

/// Where the lanes of a checked access lie. Disabled lanes lie somewhere readable.
enum Pattern {
    /// The lanes of each run share an element.
    Same([*mut u8; RUNS]),
    /// Each run has elements that follow each other.
    Consecutive([*mut u8; RUNS]),
    Scattered(*mut u8, Lanes),
}

impl Pattern {
    #[inline(always)]
    fn pointer(&self, lane: usize, bytes: u32) -> *mut u8 {
        match self {
            Self::Same(runs) => runs[lane / RUN],
            Self::Consecutive(runs) => runs[lane / RUN].wrapping_add(lane % RUN * bytes as usize),
            Self::Scattered(origin, offsets) => origin.wrapping_add(offsets[lane] as usize),
        }
    }
}
