//! One allocation, or one block that the program's own allocator has declared within it.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use check_abi::MemoryKind;
use parking_lot::Mutex;

use super::uses::Uses;
use super::{Cells, QUAD_BYTES, State, States};
use crate::checker;
use crate::order::Operation;
use crate::report::Stack;

/// What a report says of a block. It outlives the block.
pub struct Identity {
    pub addresses: Range<u64>,
    /// With its article.
    pub noun: &'static str,
    pub stack: Stack,
}

impl Identity {
    /// Where an address lies, in words.
    pub fn locate(&self, address: u64) -> String {
        let Range { start, end } = self.addresses;
        let (distance, relation) = match address {
            _ if address < start => (start - address, "before"),
            _ if address < end => (address - start, "inside"),
            _ => (address - end, "past the end of"),
        };
        format!(
            "at {address:#x}, {distance} bytes {relation} {} of {} bytes",
            self.noun,
            end - start
        )
    }
}

/// An allocation of the driver's. Blocks that take turns in it can race with each other.
pub struct Storage {
    pub addresses: Range<u64>,
    pub kind: MemoryKind,
    cells: OnceLock<Cells>,
    pub(super) uses: Mutex<Uses>,
    is_exported: AtomicBool,
    /// Whether the host's accesses go unwatched.
    pub is_exempt: AtomicBool,
}

impl Storage {
    pub fn new(addresses: Range<u64>, kind: MemoryKind) -> Self {
        let (cells, uses, is_exported, is_exempt) = Default::default();
        Self { addresses, kind, cells, uses, is_exported, is_exempt }
    }

    /// The cells, and the address of the first.
    #[inline]
    pub fn cells(&self) -> (&Cells, u64) {
        let origin = self.addresses.start / QUAD_BYTES * QUAD_BYTES;
        (self.cells.get_or_init(|| Cells::new(self.addresses.end - origin)), origin)
    }

    /// Whether the host or another process can write to it unseen.
    pub fn is_open_to_others(&self) -> bool {
        !matches!(self.kind, MemoryKind::Device | MemoryKind::Variable)
            || self.is_exported.load(Relaxed)
    }
}

pub struct Block {
    pub identity: Arc<Identity>,
    pub storage: Arc<Storage>,
    /// If it was allocated in stream order.
    pub allocated_at: OnceLock<Arc<Operation>>,
    states: OnceLock<States>,
    /// Spares a look at the states. It is not set when kernels write the whole block.
    is_all_defined: AtomicBool,
}

impl Block {
    pub fn new(identity: Identity, storage: Arc<Storage>) -> Self {
        let (allocated_at, states, is_all_defined) = Default::default();
        Self { identity: Arc::new(identity), storage, allocated_at, states, is_all_defined }
    }

    pub fn export(&self) {
        self.storage.is_exported.store(true, Relaxed);
    }

    /// Whether every write to it is seen, and wanted.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.storage.kind == MemoryKind::Device
            && !self.storage.is_exported.load(Relaxed)
            && checker().follows_undefined_values()
    }

    /// `None` unless it is tracked.
    #[inline]
    pub fn states(&self) -> Option<&States> {
        let Range { start, end } = self.identity.addresses;
        self.is_tracked().then(|| self.states.get_or_init(|| States::new(end - start)))
    }

    #[inline]
    pub fn is_all_defined(&self) -> bool {
        self.is_all_defined.load(Relaxed)
    }

    /// Comes before any state is changed to another than `DEFINED`.
    pub fn will_be_undefined(&self) {
        self.is_all_defined.store(false, Relaxed);
    }

    pub fn offsets(&self, addresses: Range<u64>) -> Range<u64> {
        let base = self.identity.addresses.start;
        addresses.start - base..addresses.end - base
    }

    pub fn define(&self, addresses: Range<u64>) {
        if let Some(states) = self.states().filter(|_| !self.is_all_defined()) {
            states.fill(self.offsets(addresses.clone()), State::DEFINED);
            self.is_all_defined.store(addresses == self.identity.addresses, Relaxed);
        }
    }

    /// Gives `addresses` the states of those from `source` on.
    pub fn copy_states(&self, addresses: Range<u64>, from: &Self, source: u64) {
        match self.states().zip(from.states().filter(|_| !from.is_all_defined())) {
            Some((own, theirs)) => {
                self.will_be_undefined();
                own.copy(self.offsets(addresses), theirs, from.offsets(source..source).start);
            }
            None => self.define(addresses),
        }
    }
}
