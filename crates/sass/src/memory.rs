//! Global memory, as the interpreter sees it.
//!
//! The owner of the address space implements [`Memory`]. The interpreter remembers the spans it is
//! given only until [`Cluster::run`](crate::Cluster::run) returns, or in [`Caches`](crate::Caches).
//! So mappings may change between turns without notice.

use crate::semantics::Operation;

/// Why an address is being translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load, or an instruction fetch.
    Read,
    /// A store.
    Write,
    /// A read-modify-write, carried out with the host's atomic instructions.
    Atomic,
}

/// A range of GPU addresses backed by consecutive host memory. Longer spans are faster.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The first GPU address; a multiple of 4096.
    pub base: u64,
    /// The length in bytes; a multiple of 4096.
    pub len: u64,
    /// Where `base` lies in this process; aligned to 16 bytes or more.
    pub host: *mut u8,
}

impl Span {
    /// Whether `address` lies in the span.
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.len
    }
}

/// Why an address could not be translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFault {
    /// Nothing is mapped there.
    Unmapped,
    /// The mapping does not allow this kind of access.
    Denied,
}

/// A reduction aimed at a unit of the chip, where there is no memory.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Where it was sent.
    pub address: u64,
    /// The reduction's operator.
    pub operation: Operation,
    /// The size of the operand.
    pub bytes: u32,
    /// One lane's operand.
    pub operand: u128,
}

/// A GPU address space.
///
/// # Safety
///
/// A span returned by `translate` must contain the address asked for, and its host memory must
/// stay valid for that kind of access for as long as `self` stays borrowed by the turn or the
/// [`Caches`](crate::Caches) that asked.
pub unsafe trait Memory {
    /// Finds the span around `address`, all of which allows `access`.
    fn translate(&self, address: u64, access: Access) -> Result<Span, MemoryFault>;

    /// Offers a reduction whose address could not be translated. Whether something took it.
    fn post(&self, _: Message) -> bool {
        false
    }
}
