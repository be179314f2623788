//! A GPU's view of one virtual address space. Every access by a channel or a kernel comes through here.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, RwLock};

use rangemap::{RangeMap, RangeSet};
use sass::{Access, CodeCache, MemoryFault, Message, Span};
use zerocopy::{FromBytes, IntoBytes};

use crate::config::CONFIG;
use crate::memory::{Memory, Place};

/// An access that the MMU refused.
#[derive(Clone, Copy, Debug)]
pub struct PageFault {
    pub address: u64,
    pub access: Access,
    pub cause: MemoryFault,
}

/// What the driver has declared freed, in every space. Each range covers whole mappings.
static POISONED: RwLock<RangeSet<u64>> = RwLock::new(RangeSet::new());

/// Makes a range, which is not empty, fault though it is mapped, or ends that.
pub fn poison(range: Range<u64>, is_poisoned: bool) {
    let mut poisoned = POISONED.write().expect("no panic under this lock");
    if is_poisoned { poisoned.insert(range) } else { poisoned.remove(range) }
}

#[derive(Clone)]
struct Mapping {
    memory: Arc<Memory>,
    /// The address that offset 0 of the memory would have, which holds however the range is split.
    /// It may wrap.
    origin: u64,
    writable: bool,
}

impl Mapping {
    fn pointer(&self, addresses: Range<u64>) -> *mut u8 {
        self.memory
            .pointer(addresses.start.wrapping_sub(self.origin), addresses.end - addresses.start)
    }
}

/// Neighbours that continue each other are equal, and merge.
impl PartialEq for Mapping {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory)
            && (self.origin, self.writable) == (other.origin, other.writable)
    }
}

/// The bytes from some address to the end of its mapping, kept alive.
pub struct Extent {
    pub pointer: *mut u8,
    pub len: u64,
    _memory: Arc<Memory>,
}

pub struct AddressSpace {
    mappings: RwLock<RangeMap<u64, Mapping>>,
    /// The addresses at which kernels reach the grid scheduler.
    scheduler_windows: RwLock<BTreeSet<u64>>,
    pub code: CodeCache,
}

impl Default for AddressSpace {
    fn default() -> Self {
        let (mappings, scheduler_windows) = Default::default();
        Self { mappings, scheduler_windows, code: CodeCache::new(CONFIG.code) }
    }
}

impl AddressSpace {
    /// Replaces whatever was mapped in `range`, which is not empty.
    pub fn map(&self, range: Range<u64>, memory: &Arc<Memory>, offset: u64, writable: bool) {
        assert!(memory.holds(offset, range.end - range.start));
        let writable = writable && memory.is_writable();
        let mapping =
            Mapping { memory: memory.clone(), origin: range.start.wrapping_sub(offset), writable };
        self.mappings.write().expect("no panic under this lock").insert(range, mapping);
    }

    pub fn map_scheduler(&self, address: u64) {
        self.scheduler_windows.write().expect("no panic under this lock").insert(address);
    }

    pub fn unmap(&self, range: Range<u64>) {
        let mut windows = self.scheduler_windows.write().expect("no panic under this lock");
        windows.retain(|address| !range.contains(address));
        self.mappings.write().expect("no panic under this lock").remove(range);
    }

    /// Removes every mapping of memory that lies in `place`.
    pub fn unmap_place(&self, place: Place) {
        let mut mappings = self.mappings.write().expect("no panic under this lock");
        *mappings = std::mem::take(&mut *mappings)
            .into_iter()
            .filter(|(_, mapping)| mapping.memory.place != place)
            .collect();
    }

    fn find(&self, address: u64, access: Access) -> Result<(Range<u64>, Mapping), PageFault> {
        let mappings = self.mappings.read().expect("no panic under this lock");
        let fault = |cause| Err(PageFault { address, access, cause });
        match mappings.get_key_value(&address) {
            None => fault(MemoryFault::Unmapped),
            Some(_) if POISONED.read().expect("no panic under this lock").contains(&address) => {
                fault(MemoryFault::Unmapped)
            }
            Some((_, mapping)) if !mapping.memory.is_intact() => fault(MemoryFault::Unmapped),
            Some((_, mapping)) if access != Access::Read && !mapping.writable => {
                fault(MemoryFault::Denied)
            }
            Some((range, mapping)) => Ok((range.clone(), mapping.clone())),
        }
    }

    pub fn extent(&self, address: u64, access: Access) -> Result<Extent, PageFault> {
        let (range, mapping) = self.find(address, access)?;
        let pointer = mapping.pointer(address..range.end);
        Ok(Extent { pointer, len: range.end - address, _memory: mapping.memory })
    }

    pub fn is_managed(&self, address: u64) -> bool {
        self.find(address, Access::Read)
            .is_ok_and(|(_, mapping)| mapping.memory.place == Place::Managed)
    }

    /// Calls `visit` with each contiguous part of `len` bytes: its offset, pointer and length.
    fn each_part(
        &self,
        address: u64,
        len: usize,
        access: Access,
        mut visit: impl FnMut(usize, *mut u8, usize),
    ) -> Result<(), PageFault> {
        let mut done = 0;
        while done < len {
            let extent = self.extent(address.wrapping_add(done as u64), access)?;
            let step = (len - done).min(extent.len as usize);
            visit(done, extent.pointer, step);
            done += step;
        }
        Ok(())
    }

    pub fn check(&self, address: u64, len: u64, access: Access) -> Result<(), PageFault> {
        self.each_part(address, len as usize, access, |_, _, _| {})
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result<(), PageFault> {
        self.each_part(address, bytes.len(), Access::Read, |at, from, len| {
            // SAFETY: the part is mapped during this call, and `bytes` is the model's own buffer.
            unsafe { bytes[at..at + len].as_mut_ptr().copy_from_nonoverlapping(from, len) }
        })
    }

    pub fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, PageFault> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), PageFault> {
        self.each_part(address, bytes.len(), Access::Write, |at, to, len| {
            // SAFETY: the part is mapped and writable during this call, and apart from `bytes`.
            unsafe { to.copy_from_nonoverlapping(bytes[at..at + len].as_ptr(), len) }
        })
    }

    /// Copies forwards, a part at a time.
    pub fn copy(&self, to: u64, from: u64, len: u64) -> Result<(), PageFault> {
        let mut done = 0;
        while done < len {
            let source = self.extent(from.wrapping_add(done), Access::Read)?;
            let target = self.extent(to.wrapping_add(done), Access::Write)?;
            let step = (len - done).min(source.len).min(target.len);
            // SAFETY: both extents are alive and at least `step` long; `copy_from` allows overlap.
            unsafe { target.pointer.copy_from(source.pointer, step as usize) };
            done += step;
        }
        Ok(())
    }
}

/// An address space as one turn of a kernel sees it: what it has touched stays alive until it ends.
pub struct KernelMemory<'a> {
    space: &'a AddressSpace,
    touched: RefCell<BTreeMap<*const Memory, Arc<Memory>>>,
    /// What the kernel has sent to the grid scheduler.
    pub messages: RefCell<Vec<Message>>,
}

impl<'a> KernelMemory<'a> {
    pub fn new(space: &'a AddressSpace) -> Self {
        Self { space, touched: RefCell::default(), messages: RefCell::default() }
    }
}

// SAFETY: a span is a whole mapping that holds the address and allows the access, and `touched`
// keeps its memory mapped for as long as the view lives.
unsafe impl sass::Memory for KernelMemory<'_> {
    fn translate(&self, address: u64, access: Access) -> Result<Span, MemoryFault> {
        let (range, mapping) = self.space.find(address, access).map_err(|fault| fault.cause)?;
        let (base, len, host) = (range.start, range.end - range.start, mapping.pointer(range));
        self.touched.borrow_mut().insert(Arc::as_ptr(&mapping.memory), mapping.memory);
        Ok(Span { base, len, host })
    }

    fn post(&self, message: Message) -> bool {
        let windows = self.space.scheduler_windows.read().expect("no panic under this lock");
        let is_heard = windows.contains(&message.address);
        self.messages.borrow_mut().extend(is_heard.then_some(message));
        is_heard
    }
}
