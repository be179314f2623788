//! Managed memory: pages that UVM moves to whichever processor touches them. Allocating it sets no
//! GPU up; UVM maps it on each GPU whose address space is registered, then or later.

use std::ops::Range;

use nv_abi::{Uuid, uvm};

use super::failure::Failure;
use super::gpu::Gpu;
use super::space::Reservation;
use crate::error::{Error, Result};
use crate::hw::BIG_PAGE_BYTES;

/// UVM frees the memory when the reservation unmaps it.
pub struct Managed(Reservation);

/// Managed memory in part of a reservation.
pub struct ManagedPart(Range<u64>);

#[derive(Clone, Copy)]
pub enum Processor {
    Host { node: Option<u16> },
    Gpu(&'static Gpu),
}

/// One change to how UVM treats some pages.
#[derive(Clone, Copy)]
pub enum Advice {
    DuplicateOnRead(bool),
    Prefer(Option<Processor>),
    KeepMapped(Processor, bool),
}

impl Processor {
    /// The processor's UUID. This registers a GPU with UVM, if that has not been done.
    fn identify(self) -> Result<(Uuid, i32)> {
        const ANY_NODE: i32 = uvm::Migrate::NO_NUMA_NODE;
        match self {
            Self::Host { node } => Ok((uvm::CPU_UUID, node.map_or(ANY_NODE, i32::from))),
            Self::Gpu(gpu) => gpu.space().map(|_| (gpu.uuid, 0)),
        }
    }
}

/// # Safety
/// The pages must be unused, and lie in a reservation.
unsafe fn back(gpu: &Gpu, pages: Range<u64>) -> Result<()> {
    let (base, length) = (pages.start, pages.end - pages.start);
    // SAFETY: the caller vouches for the pages.
    unsafe { gpu.uvm.map_managed(base, length) }?;
    gpu.uvm.call(&mut uvm::ValidateVaRange { base, length, ..Default::default() })?;
    Managed::advise(gpu, pages, Advice::DuplicateOnRead(false))
}

impl ManagedPart {
    /// # Safety
    /// The pages must be unused, and lie in a reservation that outlives this.
    pub unsafe fn new(gpu: &Gpu, pages: Range<u64>) -> Result<Self> {
        let part = Self(pages.clone());
        // SAFETY: the caller vouches for the pages.
        unsafe { back(gpu, pages) }.map(|()| part)
    }
}

impl Drop for ManagedPart {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` vouched that the pages are still reserved.
        unsafe { Reservation::map_part(self.0.start, self.0.end - self.0.start, None) }
            .unwrap_or_else(Failure::warn);
    }
}

// `gpu` only gives access to UVM, so it may be any GPU. `pages` must be page-aligned.
impl Managed {
    pub fn new(gpu: &Gpu, bytes: u64) -> Result<Self> {
        let bytes = bytes.checked_next_multiple_of(BIG_PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        let addresses = Reservation::new(bytes, BIG_PAGE_BYTES)?;
        // SAFETY: the addresses have just been reserved.
        unsafe { back(gpu, addresses.address()..addresses.address() + bytes) }?;
        Ok(Self(addresses))
    }

    pub fn address(&self) -> u64 {
        self.0.address()
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// Returns once the pages have arrived.
    pub fn migrate(gpu: &Gpu, pages: Range<u64>, to: Processor) -> Result<()> {
        let (destination_uuid, cpu_numa_node) = to.identify()?;
        Ok(gpu.uvm.call(&mut uvm::Migrate {
            base: pages.start,
            length: pages.end - pages.start,
            destination_uuid,
            cpu_numa_node,
            ..Default::default()
        })?)
    }

    pub fn advise(gpu: &Gpu, pages: Range<u64>, advice: Advice) -> Result<()> {
        let (requested_base, length) = (pages.start, pages.end - pages.start);
        macro_rules! call {
            ($request:ident $(, $field:ident)*) => {
                gpu.uvm.call(&mut uvm::$request {
                    requested_base, length, $($field,)* ..Default::default()
                })
            };
        }
        Ok(match advice {
            Advice::DuplicateOnRead(true) => call!(EnableReadDuplication),
            Advice::DuplicateOnRead(false) => call!(DisableReadDuplication),
            Advice::Prefer(None) => call!(UnsetPreferredLocation),
            Advice::Prefer(Some(processor)) => {
                let (preferred_location, preferred_cpu_numa_node) = processor.identify()?;
                call!(SetPreferredLocation, preferred_location, preferred_cpu_numa_node)
            }
            Advice::KeepMapped(processor, is_kept) => {
                let (accessed_by_uuid, _) = processor.identify()?;
                match is_kept {
                    true => call!(SetAccessedBy, accessed_by_uuid),
                    false => call!(UnsetAccessedBy, accessed_by_uuid),
                }
            }
        }?)
    }
}
