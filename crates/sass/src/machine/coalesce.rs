//! The port's fast path: checks the accesses of a whole warp at once.
//!
//! Nearly always all lanes fall in one span. They are then checked together, as 32-bit offsets into
//! a window on it. Anything else, and every fault, goes lane by lane. An observer is told of loads and
//! stores before they come here.

use super::{Element, LocalMemory, MAX_ACCESS_BYTES, Machine, Place, Via};
use crate::fault::Space;
use crate::host::{HostVector, RUN, is_clear};
use crate::lanes::{ALL, LANE_NUMBERS, LANES, Lanes, Mask, each, fill, first, join};
use crate::memory::{Access, Span};
use crate::semantics::LaneFault;

/// # Safety
///
/// `pointer` must be aligned and readable.
#[inline(always)]
pub(super) unsafe fn read<T: Element>(pointer: *const u8) -> [u32; 4] {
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

/// The addresses that a warp names: each lane's pair of words, plus one `base`.
#[derive(Clone, Copy)]
pub(super) struct Addresses<'a> {
    pub via: Via,
    pub low: &'a Lanes,
    pub high: &'a Lanes,
    pub base: u64,
    /// The lanes that take part. There is at least one.
    pub enabled: Mask,
}

impl Addresses<'_> {
    #[inline(always)]
    pub fn of(self, lane: usize) -> u64 {
        self.via.wrap(join(self.low[lane], self.high[lane]).wrapping_add(self.base))
    }

    /// The window on the span that the first enabled lane falls in, if the others may too.
    #[inline(always)]
    fn window<V: HostVector>(
        self,
        local: &mut LocalMemory,
        machine: &mut Machine,
        access: Access,
    ) -> Option<Window> {
        let Self { via, low, high, base, enabled } = self;
        if let Via::Shared | Via::Local = via {
            let (span, lane_stride) = match via {
                Via::Shared => (machine.shared_span(), 0),
                _ => local.stack(machine.grid),
            };
            let bias = base.wrapping_sub(span.base) as u32;
            return Some(Window { origin: span.host, bias, len: span.len as u32, lane_stride });
        }
        let lane = first(enabled);
        if !is_clear(enabled, inlined!(|at| V::load(&high.0, at).minus(V::splat(high[lane])))) {
            return None;
        }
        let address = self.of(lane);
        let rebased = |span: Span, window: u64| Span { base: span.base + window, ..span };
        let space = if via == Via::Generic { machine.classify(address).0 } else { Space::Global };
        let (span, lane_stride) = match space {
            Space::Shared => (rebased(machine.shared_span(), machine.grid.shared_window), 0),
            Space::Local => {
                let (stack, stride) = local.stack(machine.grid);
                (rebased(stack, machine.grid.local_window), stride)
            }
            _ => (machine.global_span(address, access).ok()?, 0),
        };
        // The lanes reach the 4 GiB from `floor` on; the window is that part of the span.
        let floor = address.checked_sub(low[lane].into())?;
        let align = u64::from(MAX_ACCESS_BYTES);
        let start = span.base.max(floor.checked_add(align - 1)? / align * align);
        let end = (span.base + span.len).min(floor.checked_add(u32::MAX.into())? / align * align);
        Some(Window {
            origin: span.host.wrapping_add((start - span.base) as usize),
            bias: floor.wrapping_sub(start) as u32,
            len: end.checked_sub(start)? as u32,
            lane_stride,
        })
    }

    /// Checks that each enabled lane is aligned to `bytes`, and may access the `reach` bytes from its
    /// address on. `None` means: go lane by lane.
    #[inline(always)]
    pub fn pattern<V: HostVector>(
        self,
        (local, machine): (&mut LocalMemory, &mut Machine),
        (bytes, reach): (u32, u32),
        access: Access,
    ) -> Option<Pattern> {
        let window = self.window::<V>(local, machine, access)?;
        if window.lane_stride == 0 {
            let ordered = self.in_runs::<V>(window, (bytes, reach));
            if ordered.is_some() {
                return ordered;
            }
            let near =
                if access == Access::Read { self.near::<V>(window, (bytes, reach)) } else { None };
            if near.is_some() {
                return near;
            }
        }
        self.scatter::<V>(window, (bytes, reach)).map(Pattern::Scattered)
    }

    /// Like [`Self::pattern`], without looking for order among the lanes.
    #[inline(always)]
    pub fn scattered<V: HostVector>(
        self,
        (local, machine): (&mut LocalMemory, &mut Machine),
        bytes: u32,
        access: Access,
    ) -> Option<Scattered> {
        self.scatter::<V>(self.window::<V>(local, machine, access)?, (bytes, bytes))
    }

    #[inline(always)]
    fn in_runs<V: HostVector>(self, window: Window, (bytes, reach): (u32, u32)) -> Option<Pattern> {
        let (row, step) = (self.low, self.low[1].wrapping_sub(self.low[0]));
        if step != 0 && step != bytes {
            return None;
        }
        let places = V::load(&LANE_NUMBERS.0, 0).and(V::splat(RUN as u32 - 1));
        let ramp = places.times(V::splat(bytes)).and(V::splat(fill(step != 0)));
        let strays = inlined!(|at: usize| {
            let heads = V::from_runs(inlined!(|run: usize| [row[at * V::WORDS + run * RUN]; RUN]));
            V::load(&row.0, at).minus(ramp).minus(heads)
        });
        let start = |run: usize| row[run * RUN].wrapping_add(window.bias);
        let starts @ [a, b, c, d] = [start(0), start(1), start(2), start(3)];
        let end = u64::from(a.max(b).max(c.max(d))) + u64::from((RUN as u32 - 1) * step + reach);
        if !is_clear(ALL, strays)
            || end > window.len.into()
            || !(a | b | c | d).is_multiple_of(bytes)
        {
            return None;
        }
        let runs = starts.map(|start| window.origin.wrapping_add(start as usize));
        Some(if step == 0 { Pattern::Same(runs) } else { Pattern::Consecutive(runs) })
    }

    #[inline(always)]
    fn near<V: HostVector>(self, window: Window, (bytes, reach): (u32, u32)) -> Option<Pattern> {
        let (head, mut offsets, mut all) =
            (self.low[first(self.enabled)], Lanes::default(), V::splat(0));
        for at in 0..LANES / V::WORDS {
            let vector = V::load(&self.low.0, at).minus(V::splat(head));
            vector.store(&mut offsets.0, at);
            all = all.or(vector.keep(self.enabled >> (at * V::WORDS)));
        }
        let start = head.wrapping_add(window.bias);
        for tables in [1, 2, 4] {
            let size = tables * size_of::<Lanes>() as u32;
            let is_worthwhile =
                (tables * bytes.div_ceil(size_of::<u32>() as u32)) as usize <= V::LOOK_UPS;
            if is_worthwhile && all.and(V::splat(!(size - bytes))).is_zero() {
                let is_inside =
                    u64::from(start) + u64::from(reach - bytes + size) <= window.len.into();
                let start_pointer = window.origin.wrapping_add(start as usize);
                return (is_inside && start.is_multiple_of(bytes)).then_some(Pattern::Near {
                    start: start_pointer,
                    tables,
                    offsets,
                });
            }
        }
        None
    }

    #[inline(always)]
    fn scatter<V: HostVector>(
        self,
        window: Window,
        (bytes, reach): (u32, u32),
    ) -> Option<Scattered> {
        let Window { origin, bias, len, lane_stride } = window;
        let last = len.checked_sub(reach)?;
        let (mut offsets, mut greatest, mut all) = (Lanes::default(), V::splat(0), V::splat(0));
        for at in 0..LANES / V::WORDS {
            let mut vector =
                V::load(&self.low.0, at).plus(V::splat(bias)).keep(self.enabled >> (at * V::WORDS));
            (greatest, all) = (greatest.max(vector), all.or(vector));
            if lane_stride != 0 {
                vector = vector.plus(V::load(&LANE_NUMBERS.0, at).times(V::splat(lane_stride)));
            }
            vector.store(&mut offsets.0, at);
        }
        let beyond = inlined!(|limit: u32| greatest.max(V::splat(limit)).minus(V::splat(limit)));
        let has_room = last >= MAX_ACCESS_BYTES && beyond(last - MAX_ACCESS_BYTES).is_zero();
        let is_valid = beyond(last).or(all.and(V::splat(bytes - 1))).is_zero();
        is_valid.then_some(Scattered { origin, has_room, offsets })
    }
}

/// Host memory in which a lane's offset is its address register plus `bias`, modulo 2^32.
#[derive(Clone, Copy)]
struct Window {
    origin: *mut u8,
    bias: u32,
    /// A multiple of the widest access.
    len: u32,
    /// The distance between the lanes' private copies, or 0 when they share the memory.
    lane_stride: u32,
}

const RUNS: usize = LANES / RUN;

/// Where the lanes of a checked access lie. Disabled lanes lie somewhere readable.
pub(super) enum Pattern {
    /// The lanes of each run share an element.
    Same([*mut u8; RUNS]),
    /// Each run has elements that follow each other.
    Consecutive([*mut u8; RUNS]),
    /// The lanes read at `offsets` from `start`, within a few `tables` of the size of a register. All
    /// of those can be read.
    Near {
        start: *mut u8,
        tables: u32,
        offsets: Lanes,
    },
    Scattered(Scattered),
}

pub(super) struct Scattered {
    origin: *mut u8,
    /// Whether each lane could also reach the 16 bytes beyond those that were checked.
    pub has_room: bool,
    offsets: Lanes,
}

impl Scattered {
    /// Gives each lane's pointer, moved by `distance`.
    #[inline(always)]
    pub fn pointers(&self, distance: usize) -> impl Fn(usize) -> *mut u8 + Copy {
        let (origin, offsets) = (self.origin.wrapping_add(distance), &self.offsets);
        // Volatile, or the compiler moves each offset out of a vector register, which is slower.
        inlined!(move |lane: usize| {
            // SAFETY: the pointer comes from a reference.
            let offset = unsafe { (&raw const offsets[lane]).read_volatile() };
            origin.wrapping_add(offset as usize)
        })
    }
}

impl Pattern {
    /// Of an enabled lane.
    #[inline(always)]
    pub fn pointer(&self, lane: usize, bytes: u32) -> *mut u8 {
        match self {
            Self::Same(runs) => runs[lane / RUN],
            Self::Consecutive(runs) => runs[lane / RUN].wrapping_add(lane % RUN * bytes as usize),
            Self::Near { start, offsets, .. } => start.wrapping_add(offsets[lane] as usize),
            Self::Scattered(scattered) => scattered.pointers(0)(lane),
        }
    }
}
