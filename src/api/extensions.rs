//! What Ferrule adds to the driver API. cbindgen makes `include/ferrule.h` from this file, so its
//! documentation is written for C programmers.

use std::sync::Arc;

use super::args::call::{Allowed, call};
use super::args::node::user_event_task;
use super::args::prelude::*;
use crate::check::{self, Note};
use crate::event::{USER_EVENTS, UserEvent};
use crate::hw::TpcMask;
use crate::memory;

type CUdeviceptr = u64;
type CUstream = StreamArg;
type FerruleUserEvent = Handle;

const WORD_BITS: usize = u32::BITS as usize;

/// The bit that stands for a TPC in its word of a program's mask.
fn bit_of(tpc: usize) -> u32 {
    1 << (tpc % WORD_BITS)
}

/// Creates a user event, unsignalled. A context must be current, but the event belongs to none: streams
/// of every context and device may wait for it.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleUserEventCreate(event: *mut FerruleUserEvent) -> CUresult {
    // SAFETY: the caller vouches for the pointer.
    let out = unsafe { Out::from_raw(event) };
    call("ferruleUserEventCreate", Allowed::AfterInit, || {
        let (gpu, out) = (Context::current()?.device.gpu, out.required()?);
        let mut created = Handle::NULL;
        USER_EVENTS.insert_with(|handle| {
            created = handle;
            UserEvent::new(gpu, handle).map(Arc::new)
        })?;
        out.set(created)
    })
}

/// Makes the later work of `stream` wait until `event` is signalled. If it is signalled already, there is
/// nothing to wait for. A null stream is the legacy one.
///
/// On a stream that is being captured this adds an event wait node. Each launch of the graph then waits as
/// this call would at the time of that launch. A destroyed event counts as signalled.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleStreamWaitUserEvent(
    stream: CUstream,
    event: FerruleUserEvent,
) -> CUresult {
    call("ferruleStreamWaitUserEvent", Allowed::AfterInit, || {
        let (handle, event) = (event, USER_EVENTS.get(event)?);
        let queue = stream.capturable()?;
        let enqueue = || queue.stream().lock()?.wait_for_outside(&event.point().into());
        queue.submit(enqueue, || Ok(user_event_task(handle, &event)))
    })
}

/// Releases every stream that waits for `event`. Any thread may call this, with or without a context, and
/// so may a host function. What the thread wrote to pinned memory before is visible to the released work.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleUserEventSignal(event: FerruleUserEvent) -> CUresult {
    call("ferruleUserEventSignal", Allowed::InHostFunction, || {
        USER_EVENTS.get(event).map(|event| event.signal())
    })
}

/// Returns `CUDA_SUCCESS` if `event` is signalled, and `CUDA_ERROR_NOT_READY` if not.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleUserEventQuery(event: FerruleUserEvent) -> CUresult {
    call("ferruleUserEventQuery", Allowed::InHostFunction, || {
        ensure!(USER_EVENTS.get(event)?.point().is_reached(), Error::NotReady);
        Ok(())
    })
}

/// Makes `event` unsignalled for the waits that follow. Waits that it has released stay released, even if
/// their streams have not reached them yet. This does nothing to an unsignalled event.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleUserEventReset(event: FerruleUserEvent) -> CUresult {
    call("ferruleUserEventReset", Allowed::InHostFunction, || {
        USER_EVENTS.get(event).map(|event| event.reset())
    })
}

/// Destroys `event`. If it is unsignalled, this signals it first, so that no stream waits for ever.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleUserEventDestroy(event: FerruleUserEvent) -> CUresult {
    call("ferruleUserEventDestroy", Allowed::InHostFunction, || {
        USER_EVENTS.remove(event).map(|event| event.signal()).ok_or(Error::InvalidHandle)
    })
}

/// Keeps the kernels that `stream` launches from now on off some TPCs. A TPC is a pair of SMs, and bit
/// `n % 32` of `mask[n / 32]` stands for TPC `n`. Missing words count as 0, so `words` 0 clears the mask.
/// A mask that names a TPC that the device lacks, or leaves none free, gives `CUDA_ERROR_INVALID_VALUE`.
/// Cooperative and cluster launches, which need whole groups of SMs, ignore the mask.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleStreamSetAvoidedTpcs(
    stream: CUstream,
    mask: *const u32,
    words: usize,
) -> CUresult {
    // SAFETY: the caller vouches for the pointer.
    let mask = unsafe { In::from_raw(mask) };
    call("ferruleStreamSetAvoidedTpcs", Allowed::AfterInit, || {
        let queue = stream.get()?;
        let partition = queue.stream().partition;
        if partition.is_green() || partition.excluded_tpcs.bits() != 0 {
            let why = "a green context, or a cap on the process, has chosen this stream's SMs";
            return Err(Error::NotSupported.report(why));
        }
        let (gpu, words) = (queue.context.device.gpu, mask.slice(words)?);
        let tpc_bits = &gpu.properties()?.tpc_bits;
        let is_named = |tpc| words.get(tpc / WORD_BITS).is_some_and(|word| word & bit_of(tpc) != 0);
        let named = Vec::from_iter((0..tpc_bits.len()).filter(|&tpc| is_named(tpc)));
        let set_bits: usize = words.iter().map(|word| word.count_ones() as usize).sum();
        ensure!(named.len() == set_bits && named.len() < tpc_bits.len(), Error::InvalidValue);
        let mask = TpcMask::new(named.into_iter().map(|tpc| tpc_bits[tpc]).sum());
        ensure!(gpu.generation().can_avoid(mask), Error::NotSupported);
        queue.stream().change_attributes(|own| own.avoided_tpcs = mask);
        Ok(())
    })
}

/// Writes the first `words` words of the mask of `stream`.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleStreamGetAvoidedTpcs(
    stream: CUstream,
    mask: *mut u32,
    words: usize,
) -> CUresult {
    // SAFETY: the caller vouches for the pointer.
    let out = unsafe { Out::from_raw(mask) };
    call("ferruleStreamGetAvoidedTpcs", Allowed::AfterInit, || {
        let queue = stream.get()?;
        let avoided = queue.stream().attributes().avoided_tpcs.bits();
        let mut tpcs = queue.context.device.gpu.properties()?.tpc_bits.chunks(WORD_BITS);
        (0..words).try_for_each(|n| {
            let own = tpcs.next().unwrap_or_default().iter().enumerate();
            let named = own.filter(|(_, bit)| *bit & avoided != 0);
            out.set_at(n, named.map(|(tpc, _)| bit_of(tpc)).sum())
        })
    })
}

/// Tells `ferrule check` that an allocator of the program's own has handed out `bytes` at `address`, which
/// lie within one allocation of the driver's. The block is then checked as an allocation is, and starts
/// unwritten. From the first such call on, the rest of that allocation is out of bounds until it is declared
/// too. A block replaces any that it overlaps. Unless the program is being checked, this does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleCheckBlockAllocated(address: CUdeviceptr, bytes: usize) -> CUresult {
    call("ferruleCheckBlockAllocated", Allowed::InHostFunction, || {
        let bytes = bytes as u64;
        ensure!(bytes > 0 && memory::covering(address, bytes)?.is_some(), Error::InvalidValue);
        check::tell(|| Note::Declare(address..address + bytes));
        Ok(())
    })
}

/// Tells `ferrule check` that the block declared at `address` has been given back. Work that is queued already
/// may go on using it, and work that is queued later may not.
#[unsafe(no_mangle)]
pub extern "C" fn ferruleCheckBlockFreed(address: CUdeviceptr) -> CUresult {
    call("ferruleCheckBlockFreed", Allowed::InHostFunction, || {
        ensure!(memory::find(address).is_some(), Error::InvalidValue);
        check::tell(|| Note::Undeclare { base: address });
        Ok(())
    })
}
