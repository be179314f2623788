//! Loads and stores of a whole warp.
//!
//! A batch is one instruction or, in compiled code, several that differ only in their offsets and
//! their registers. It is checked once.

use smallvec::{SmallVec, smallvec};

use super::coalesce::{Addresses, Pattern, read};
use super::moves::{load_neighbours, load_part, store_part};
use super::{Element, LocalMemory, Machine, Place, Size, Via};
use crate::address::Address;
use crate::host::{
    CACHE_LINE_BYTES, HostVector, Portable, QUAD, Quad, Simd, prefetch, with_vectors,
};
use crate::lanes::{ALL, LANES, Lanes, Mask, each, has, join};
use crate::memory::Access;
use crate::operations::Vector;
use crate::registers::Reg;
use crate::semantics::{Flow, LaneFault, Outcome, Semantics};
use crate::warp::Warp;

/// A word for each lane: a row of the warp's registers, or one of the machine's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    is_slot: bool,
    index: u16,
}

impl Cell {
    pub fn slot(index: u16) -> Self {
        Self { is_slot: true, index }
    }

    pub fn is_slot(self) -> bool {
        self.is_slot
    }

    pub fn index(self) -> usize {
        self.index.into()
    }
}

impl From<Reg> for Cell {
    fn from(reg: Reg) -> Self {
        Self { is_slot: false, index: reg.index() }
    }
}

/// The first row and the first slot.
#[derive(Clone, Copy)]
struct Cells([*mut Lanes; 2]);

impl Cells {
    #[inline(always)]
    fn get(&self, cell: Cell) -> *mut Lanes {
        self.0[usize::from(cell.is_slot)].wrapping_add(cell.index())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Leaves anything in the disabled lanes of its destination.
    Load,
    /// Leaves those lanes alone.
    LoadEnabled,
    /// Likewise, from memory that another thread may be writing. Each lane's value is read whole.
    ///
    /// On a card a warp's access to one cache line is indivisible, and NCCL counts on that: the
    /// line's last word says that the rest has arrived. Stores go from the first lane to the last,
    /// so reading the other way round never finds that word newer than the rest.
    StrongLoad,
    Store,
}

/// One instruction of a batch.
#[derive(Clone, Copy)]
pub struct Part {
    pub offset: i64,
    /// The words that it loads or stores. Any beyond its size repeat one of those.
    pub data: [Cell; QUAD],
    /// Where the warp's program counter stands if it faults.
    pub next_pc: u64,
}

#[derive(Clone)]
pub struct Batch {
    pub via: Via,
    pub size: Size,
    pub direction: Direction,
    /// The lower and upper words of each lane's address, and those of the uniform term.
    pub address: [Cell; 4],
    /// Their offsets differ by multiples of the size. Only the last may overwrite the address.
    pub parts: SmallVec<[Part; 2]>,
}

/// A batch, with what follows from it.
#[derive(Clone)]
struct Prepared {
    batch: Batch,
    least_offset: i64,
    /// The bytes from the least offset to the end of the last element.
    reach: u32,
    /// How many rows and slots there must be.
    cells: [usize; 2],
    /// The parts again, if they load single words and some lie close together, as a struct's fields do.
    neighbours: Vec<Neighbours>,
}

/// Parts that lie within 16 bytes.
#[derive(Clone)]
struct Neighbours {
    /// From the batch's least offset.
    distance: usize,
    /// Each one's place among those bytes, and its destination.
    parts: SmallVec<[(u32, Cell); QUAD]>,
}

impl Neighbours {
    fn find(batch: &Batch, least_offset: i64) -> Vec<Self> {
        let mut parts = batch.parts.clone();
        parts.sort_by_key(|part| part.offset);
        let mut groups = Vec::<Self>::new();
        for part in &parts {
            let distance = (part.offset - least_offset) as usize;
            match groups.last_mut().filter(|it| distance - it.distance < size_of::<Quad>()) {
                Some(group) => group.parts.push(((distance - group.distance) as u32, part.data[0])),
                None => groups.push(Self { distance, parts: smallvec![(0, part.data[0])] }),
            }
        }
        let helps = batch.direction == Direction::Load
            && batch.size.words() == 1
            && groups.len() < parts.len();
        if helps { groups } else { Vec::new() }
    }
}

impl Batch {
    /// How far apart the offsets of a batch may be.
    pub const MAX_SPREAD: u64 = 1 << 20;

    pub fn single(
        address: Address,
        size: Size,
        direction: Direction,
        data: Reg,
        next_pc: u64,
    ) -> Self {
        let Address { via, low, high, uniform, offset } = address;
        let data = std::array::from_fn(|word| data.plus(word % size.words()).into());
        let address = [low, high, uniform, uniform.plus(1)].map(Cell::from);
        Self { via, size, direction, address, parts: smallvec![Part { offset, data, next_pc }] }
    }

    /// Runs the batch for the lanes that the warp's registers have enabled.
    pub fn routine(self, simd: Simd) -> Semantics {
        fn loading<T: Element>(it: Prepared, simd: Simd) -> Semantics {
            with_vectors!(simd, V, |warp, machine| it.load::<T, V>(warp, machine))
        }
        fn storing<T: Element>(it: Prepared, simd: Simd) -> Semantics {
            with_vectors!(simd, V, |warp, machine| it.store::<T, V>(warp, machine))
        }
        let build = match (self.direction, self.size) {
            (Direction::StrongLoad, _) => |it: Prepared, _| -> Semantics {
                Box::new(move |warp, machine| it.load_strong(warp, machine))
            },
            (Direction::Store, Size::U8 | Size::S8) => storing::<u8>,
            (Direction::Store, Size::U16 | Size::S16) => storing::<u16>,
            (Direction::Store, Size::B32) => storing::<u32>,
            (Direction::Store, Size::B64) => storing::<u64>,
            (Direction::Store, Size::B128) => storing::<Quad>,
            (_, Size::U8) => loading::<u8>,
            (_, Size::S8) => loading::<i8>,
            (_, Size::U16) => loading::<u16>,
            (_, Size::S16) => loading::<i16>,
            (_, Size::B32) => loading::<u32>,
            (_, Size::B64) => loading::<u64>,
            (_, Size::B128) => loading::<Quad>,
        };
        build(Prepared::new(self), simd)
    }
}

impl Prepared {
    fn new(batch: Batch) -> Self {
        let least_offset = batch.parts.iter().map(|part| part.offset).min().unwrap_or(0);
        let (mut reach, mut cells, bytes) = (0, [0; 2], batch.size.bytes());
        for part in &batch.parts {
            let distance = part.offset.abs_diff(least_offset);
            assert!(distance <= 2 * Batch::MAX_SPREAD && distance.is_multiple_of(bytes.into()));
            reach = reach.max(distance as u32 + bytes);
            for cell in part.data.iter().chain(&batch.address) {
                let count = &mut cells[usize::from(cell.is_slot)];
                *count = (*count).max(cell.index() + 1);
            }
        }
        Self {
            neighbours: Neighbours::find(&batch, least_offset),
            batch,
            least_offset,
            reach,
            cells,
        }
    }

    /// Every cell of the batch lies among those that this gives.
    #[inline(always)]
    fn cells(&self, warp: &mut Warp, machine: &mut Machine) -> Cells {
        let (rows, slots) = (warp.registers.storage().0, &mut machine.slots[..]);
        assert!(self.cells[0] <= rows.len() && self.cells[1] <= slots.len());
        Cells([rows.as_mut_ptr(), slots.as_mut_ptr()])
    }

    /// # Safety
    ///
    /// `cells` comes from [`Self::cells`], and nothing writes to them while the result is in use.
    #[inline(always)]
    unsafe fn addresses<'a>(&self, cells: &Cells, offset: i64, enabled: Mask) -> Addresses<'a> {
        let [low, high, base_low, base_high] = self.batch.address;
        // SAFETY: the caller vouches for the cells.
        let row = |cell| unsafe { &*cells.get(cell) };
        let base = join(row(base_low)[0], row(base_high)[0]).wrapping_add_signed(offset);
        Addresses { via: self.batch.via, low: row(low), high: row(high), base, enabled }
    }

    /// The cells, and where the lanes lie for the least offset, if all parts pass their checks.
    #[inline(always)]
    fn check<V: HostVector>(
        &self,
        warp: &mut Warp,
        machine: &mut Machine,
        bytes: u32,
        access: Access,
    ) -> (Cells, Option<Pattern>) {
        let cells = self.cells(warp, machine);
        // SAFETY: finding the pattern writes to no cell.
        let addresses =
            unsafe { self.addresses(&cells, self.least_offset, warp.registers.enabled) };
        (cells, addresses.pattern::<V>((&mut warp.local, machine), (bytes, self.reach), access))
    }

    /// Fetches what the warp is likely to reach when it next comes here.
    #[inline(always)]
    fn prefetch<T: Element>(&self, warp: &mut Warp, pattern: &Pattern) {
        if matches!(self.batch.via, Via::Global | Via::Generic)
            && let Some(stride) = warp
                .strides
                .predict(self.batch.parts[0].next_pc, pattern.pointer(0, T::BYTES).addr())
        {
            // One lane for each cache line, if the elements are consecutive.
            let step = (CACHE_LINE_BYTES / size_of::<T>()).min(LANES / 2);
            for part in &self.batch.parts {
                let ahead = stride.wrapping_add((part.offset - self.least_offset) as usize);
                for lane in (0..LANES / step).map(|line| line * step) {
                    prefetch(pattern.pointer(lane, T::BYTES).wrapping_add(ahead));
                }
            }
        }
    }

    /// Calls `visit` with each part's distance from the least offset, and its cells.
    #[inline(always)]
    fn each_part(&self, cells: &Cells, mut visit: impl FnMut(usize, [*mut Lanes; QUAD])) {
        for &Part { offset, data: [a, b, c, d], .. } in &self.batch.parts {
            let rows = [cells.get(a), cells.get(b), cells.get(c), cells.get(d)];
            visit((offset - self.least_offset) as usize, rows);
        }
    }

    #[inline(always)]
    fn load<T: Element, V: HostVector>(&self, warp: &mut Warp, machine: &mut Machine) -> Outcome {
        let (cells, pattern) = self.check::<V>(warp, machine, T::BYTES, Access::Read);
        let Some(pattern) = pattern else { return self.lane_by_lane(warp, machine) };
        self.prefetch::<T>(warp, &pattern);
        let enabled = warp.registers.enabled;
        if let Pattern::Scattered(lanes) = &pattern
            && T::WORDS == 1
            && lanes.has_room
            && !self.neighbours.is_empty()
        {
            for neighbours in &self.neighbours {
                let rows = neighbours.parts.iter().map(|&(place, cell)| (place, cells.get(cell)));
                // SAFETY: the pattern is checked and has room, and the rows are valid.
                unsafe { load_neighbours::<T, V>(lanes.pointers(neighbours.distance), rows) };
            }
        } else if self.batch.direction == Direction::LoadEnabled && enabled != ALL {
            let (mut loaded, is_enabled) = ([Lanes::default(); QUAD], Lanes::condition(enabled));
            self.each_part(
                &cells,
                inlined!(|distance, rows: [*mut Lanes; QUAD]| {
                    // SAFETY: the pattern is checked for this distance, and the rows are valid.
                    unsafe {
                        let targets = loaded.each_mut().map(std::ptr::from_mut);
                        load_part::<T, V>(&pattern, distance, targets);
                        for (row, &loaded) in rows.into_iter().zip(&loaded).take(T::WORDS) {
                            *row = is_enabled.select(loaded, *row);
                        }
                    }
                }),
            );
        } else {
            // SAFETY: as above.
            self.each_part(
                &cells,
                inlined!(|distance, rows| unsafe { load_part::<T, V>(&pattern, distance, rows) }),
            );
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn store<T: Element, V: HostVector>(&self, warp: &mut Warp, machine: &mut Machine) -> Outcome {
        let (cells, pattern) = self.check::<V>(warp, machine, T::BYTES, Access::Write);
        let Some(pattern) = pattern else { return self.lane_by_lane(warp, machine) };
        self.prefetch::<T>(warp, &pattern);
        let enabled = warp.registers.enabled;
        // SAFETY: the pattern is checked for each distance, and the rows are valid.
        self.each_part(
            &cells,
            inlined!(|distance, [a, b, c, d]: [*mut Lanes; QUAD]| unsafe {
                store_part::<T, V>(&pattern, distance, [&*a, &*b, &*c, &*d], enabled);
            }),
        );
        Ok(Flow::Next)
    }

    fn load_strong(&self, warp: &mut Warp, machine: &mut Machine) -> Outcome {
        let (bytes, enabled) = (self.batch.size.bytes(), warp.registers.enabled);
        let (cells, pattern) = self.check::<Portable>(warp, machine, bytes, Access::Read);
        for part in &self.batch.parts {
            let mut pointers = [std::ptr::null_mut(); LANES];
            for lane in each(enabled) {
                pointers[lane] = match &pattern {
                    Some(pattern) => pattern
                        .pointer(lane, bytes)
                        .wrapping_add((part.offset - self.least_offset) as usize),
                    None => self.locate((&mut warp.local, machine), &cells, part, lane)?,
                };
            }
            for lane in (0..LANES).rev().filter(|&lane| has(enabled, lane)) {
                // SAFETY: the pattern or `locate` checked the pointer.
                unsafe { self.move_lane(&cells, part, lane, pointers[lane]) };
            }
        }
        Ok(Flow::Next)
    }

    #[inline(never)]
    fn lane_by_lane(&self, warp: &mut Warp, machine: &mut Machine) -> Outcome {
        let cells = self.cells(warp, machine);
        for part in &self.batch.parts {
            warp.flow.pc = part.next_pc;
            for lane in each(warp.registers.enabled) {
                let pointer = self.locate((&mut warp.local, machine), &cells, part, lane)?;
                // SAFETY: `locate` checked the pointer.
                unsafe { self.move_lane(&cells, part, lane, pointer) };
            }
        }
        Ok(Flow::Next)
    }

    fn locate(
        &self,
        (local, machine): (&mut LocalMemory, &mut Machine),
        cells: &Cells,
        part: &Part,
        lane: usize,
    ) -> Result<*mut u8, Box<LaneFault>> {
        let Batch { via, size, direction, .. } = self.batch;
        let access = if direction == Direction::Store { Access::Write } else { Access::Read };
        // SAFETY: the cells are only read, at once.
        let address = unsafe { self.addresses(cells, part.offset, ALL) }.of(lane);
        let place = Place::new(via, address).by(lane);
        let located = machine.locate(place, Some(local), (size.bytes(), size.bytes()), access);
        located.map(|(_, pointer)| pointer).map_err(|kind| kind.in_lane(lane))
    }

    /// # Safety
    ///
    /// `cells` comes from [`Self::cells`], and `pointer` is checked for this batch's size and direction.
    unsafe fn move_lane(&self, cells: &Cells, part: &Part, lane: usize, pointer: *mut u8) {
        unsafe fn sized<T: Element>(
            rows: [*mut Lanes; QUAD],
            lane: usize,
            pointer: *mut u8,
            stores: bool,
        ) {
            // SAFETY: the caller vouches for the rows and the pointer.
            unsafe {
                if stores {
                    return pointer
                        .cast::<T>()
                        .write_volatile(T::gather(rows.map(|row| &*row), lane));
                }
                for (row, word) in rows.into_iter().zip(read::<T>(pointer)).take(T::WORDS) {
                    (*row).0[lane] = word;
                }
            }
        }
        let sized = match self.batch.size {
            Size::U8 => sized::<u8>,
            Size::S8 => sized::<i8>,
            Size::U16 => sized::<u16>,
            Size::S16 => sized::<i16>,
            Size::B32 => sized::<u32>,
            Size::B64 => sized::<u64>,
            Size::B128 => sized::<Quad>,
        };
        let rows = part.data.map(|cell| cells.get(cell));
        // SAFETY: as the caller promises.
        unsafe { sized(rows, lane, pointer, self.batch.direction == Direction::Store) }
    }
}
