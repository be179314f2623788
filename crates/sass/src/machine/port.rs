//! The port through which every access reaches memory. It checks range and alignment, and tells the
//! observer. No pointer leaves this module's parent.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use portable_atomic::AtomicU128;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{LocalMemory, MAX_ACCESS_BYTES, Machine};
use crate::fault::{FaultKind, Space};
use crate::memory::{Access, Message};
use crate::observer::Event;

/// The space that an instruction's addresses are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Global,
    /// Any space, told apart by the windows.
    Generic,
    /// The block's own shared memory. The address may leave out the block's rank.
    Shared,
    /// The shared memory of any block of the cluster.
    Cluster,
    Local,
}

impl Via {
    /// Sums wrap at 32 bits in shared and local addresses.
    #[inline(always)]
    pub fn wrap(self, address: u64) -> u64 {
        if matches!(self, Self::Shared | Self::Local) { u64::from(address as u32) } else { address }
    }
}

/// Where an access goes, and on which lane's behalf.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub via: Via,
    pub address: u64,
    pub lane: Option<usize>,
}

impl Place {
    #[inline(always)]
    pub fn new(via: Via, address: impl Into<u64>) -> Self {
        Self { via, address: address.into(), lane: None }
    }

    #[inline(always)]
    pub fn by(self, lane: usize) -> Self {
        Self { lane: Some(lane), ..self }
    }

    #[inline(always)]
    pub fn plus(self, bytes: u32) -> Self {
        Self { address: self.address.wrapping_add(bytes.into()), ..self }
    }
}

const fn width_of<T>() -> u32 {
    const PAGE_BYTES: usize = 4096;
    const {
        assert!(size_of::<T>().is_power_of_two() && size_of::<T>() <= PAGE_BYTES);
        assert!(align_of::<T>() <= MAX_ACCESS_BYTES as usize);
    }
    size_of::<T>() as u32
}

impl Machine<'_> {
    /// Checks an access of `width` bytes, a power of two, of which the first `used` are touched. Only
    /// a lane that brings its `local` memory can reach that. The pointer is valid until the turn ends,
    /// and aligned to the width or to 16 bytes.
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        place: Place,
        local: Option<&mut LocalMemory>,
        (width, used): (u32, u32),
        access: Access,
    ) -> Result<(Space, *mut u8), FaultKind> {
        let (space, address, pointer) = self.resolve(place, local, width, access)?;
        self.report(|| Event::Access { space, access, address, bytes: used, lane: place.lane });
        Ok((space, pointer))
    }

    /// As [`Self::locate`], but tells no observer. It also gives the address within the space.
    #[inline(always)]
    fn resolve(
        &mut self,
        Place { via, address, lane }: Place,
        local: Option<&mut LocalMemory>,
        width: u32,
        access: Access,
    ) -> Result<(Space, u64, *mut u8), FaultKind> {
        let (space, within) = match via {
            Via::Global => (Space::Global, address),
            Via::Generic => self.classify(address),
            Via::Shared => (Space::Shared, self.own_shared(address as u32)?.into()),
            Via::Cluster => (Space::Shared, (address as u32).into()),
            Via::Local => (Space::Local, address),
        };
        if within & u64::from(width - 1) != 0 {
            return Err(FaultKind::Misaligned { space, address: within });
        }
        let pointer = match (space, local.zip(lane)) {
            (Space::Global, _) => {
                let span = self.global_span(within, access)?;
                Some(span.host.wrapping_add((within - span.base) as usize))
            }
            (Space::Shared, _) => self.shared.locate(within as u32, width),
            (Space::Local, Some((local, lane))) => local.locate(self.grid, lane, within),
            (Space::Local | Space::Tensor, _) => {
                return Err(FaultKind::InvalidAddressSpace { address });
            }
        };
        let pointer = pointer.ok_or(FaultKind::OutOfRange { space, address: within })?;
        Ok((space, within, pointer))
    }

    #[inline(always)]
    pub fn read<T: FromBytes>(&mut self, place: Place) -> Result<T, FaultKind> {
        let width = width_of::<T>();
        let (_, source) = self.locate(place, None, (width, width), Access::Read)?;
        // SAFETY: the pointer is checked for a `T`, and any bits make one.
        Ok(unsafe { source.cast::<T>().read() })
    }

    #[inline(always)]
    pub fn write<T: IntoBytes + Immutable>(
        &mut self,
        place: Place,
        value: T,
    ) -> Result<(), FaultKind> {
        let target = self.locate_target(place, width_of::<T>(), value.as_bytes())?;
        // SAFETY: the pointer is checked for a `T`.
        unsafe { target.cast::<T>().write(value) };
        Ok(())
    }

    /// As [`Self::locate`], for a write of `new`, which is at most `width` long.
    #[inline(always)]
    fn locate_target(
        &mut self,
        place: Place,
        width: u32,
        new: &[u8],
    ) -> Result<*mut u8, FaultKind> {
        let (space, address, target) = self.resolve(place, None, width, Access::Write)?;
        if let Some(observer) = &mut self.observer {
            let keeps = |offset: usize| {
                // SAFETY: the byte lies within the checked access, and what can be written can be read.
                new.get(offset)
                    .is_some_and(|&it| it == unsafe { target.add(offset).read_volatile() })
            };
            let (access, bytes, lane) = (Access::Write, new.len() as u32, place.lane);
            let event = Event::Access { space, access, address, bytes, lane };
            observer.writing(&self.origin, event, &keeps);
        }
        Ok(target)
    }

    /// Checks an access of `width` bytes, and reads only the first `used`. The others count as zeros.
    #[inline(always)]
    pub fn read_part(&mut self, place: Place, width: u32, used: u32) -> Result<u128, FaultKind> {
        assert!(width.is_power_of_two() && used <= width && width <= MAX_ACCESS_BYTES);
        let ((_, source), mut value) =
            (self.locate(place, None, (width, used), Access::Read)?, 0u128);
        // SAFETY: `used` bytes lie within both the checked access and `value`.
        unsafe { source.copy_to(value.as_mut_bytes().as_mut_ptr(), used as usize) };
        Ok(value)
    }

    /// Checks an access of `width` bytes, and writes only the first `used`.
    #[inline(always)]
    pub fn write_part(
        &mut self,
        place: Place,
        width: u32,
        used: u32,
        value: u128,
    ) -> Result<(), FaultKind> {
        assert!(width.is_power_of_two() && used <= width && width <= MAX_ACCESS_BYTES);
        let target = self.locate_target(place, width, &value.as_bytes()[..used as usize])?;
        // SAFETY: `used` bytes lie within both the checked access and `value`.
        unsafe { target.copy_from(value.as_bytes().as_ptr(), used as usize) };
        Ok(())
    }

    /// Replaces 2, 4, 8 or 16 bytes by `new` of them, and returns the old ones. Global memory changes
    /// by the host's atomic instructions, which hold against other blocks, processes and the CPU.
    #[inline(always)]
    pub fn modify(
        &mut self,
        place: Place,
        width: u32,
        new: impl Fn(u128) -> u128,
    ) -> Result<u128, FaultKind> {
        let (space, target) = self.locate(place, None, (width, width), Access::Atomic)?;
        // SAFETY: the pointer is checked for `width` bytes. Only this thread runs the cluster, so
        // nothing else touches its shared memory.
        Ok(unsafe {
            match width {
                8 if space == Space::Shared => {
                    let word = &mut *target.cast::<u64>();
                    std::mem::replace(word, new((*word).into()) as u64).into()
                }
                2 => AtomicU16::from_ptr(target.cast())
                    .update(SeqCst, SeqCst, |old| new(old.into()) as u16)
                    .into(),
                4 => AtomicU32::from_ptr(target.cast())
                    .update(SeqCst, SeqCst, |old| new(old.into()) as u32)
                    .into(),
                8 => AtomicU64::from_ptr(target.cast())
                    .update(SeqCst, SeqCst, |old| new(old.into()) as u64)
                    .into(),
                16 => AtomicU128::from_ptr(target.cast())
                    .fetch_update(SeqCst, SeqCst, |old| Some(new(old)))
                    .unwrap_or_else(|old| old),
                _ => unreachable!("no atomic has {width} bytes"),
            }
        })
    }

    /// Offers a reduction that found no memory to the chip's other units. Whether one took it.
    pub fn post(&self, message: Message) -> bool {
        self.memory.post(message)
    }
}
