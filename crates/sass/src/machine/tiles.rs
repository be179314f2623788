//! The port's fast paths for the instructions that feed tensor cores. Each gives up if it would fault, or
//! if an observer must see each lane, and the instruction then goes piece by piece.

use super::coalesce::{Addresses, read};
use super::{Element, MAX_ACCESS_BYTES, Machine, Place, Via};
use crate::address::Address;
use crate::fault::FaultKind;
use crate::host::{CACHE_LINE_BYTES, HostVector, QUAD, Quad, prefetch};
use crate::lanes::{ALL, LANES, Lanes, Mask, each};
use crate::memory::Access;
use crate::observer::Matrix;
use crate::registers::Registers;
use crate::warp::Warp;

/// Sixteen bytes.
pub type Chunk = [u32; QUAD];

impl Address {
    #[inline(always)]
    fn in_lanes<'a>(&self, r: &'a Registers, enabled: Mask) -> Addresses<'a> {
        let base = r.pair(self.uniform, 0).wrapping_add_signed(self.offset);
        Addresses { via: self.via, low: r.row(self.low), high: r.row(self.high), base, enabled }
    }

    /// Fills `tiles` with the chunks that the first lanes name, one after the other.
    #[inline(always)]
    pub fn read_chunks<V: HostVector>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        tiles: &mut [Lanes],
    ) -> Option<()> {
        const CHUNKS: usize = LANES / QUAD;
        if machine.is_observed() {
            return None;
        }
        let addresses = self.in_lanes(&warp.registers, ALL >> (LANES - tiles.len() * CHUNKS));
        let lanes =
            addresses.scattered::<V>((&mut warp.local, machine), MAX_ACCESS_BYTES, Access::Read)?;
        for (first, tile) in (0..LANES).step_by(CHUNKS).zip(tiles) {
            for index in 0..LANES / V::WORDS {
                let lane = first + index * V::WORDS / QUAD;
                // SAFETY: every lane's pointer is readable, and aligned.
                let chunk =
                    inlined!(|quad: usize| unsafe { read::<Quad>(lanes.pointers(0)(lane + quad)) });
                V::from_quads(chunk).store(&mut tile.0, index);
            }
        }
        Some(())
    }

    /// Stores a `T` for each enabled lane: one from `source` for the `reading` lanes, and else zeros.
    #[inline(always)]
    pub fn copy_from<T: Element, V: HostVector>(
        &self,
        (warp, machine): (&mut Warp, &mut Machine),
        source: &Self,
        reading: Mask,
    ) -> Option<()> {
        if machine.is_observed() {
            return None;
        }
        let (r, local) = (&warp.registers, &mut warp.local);
        let to = self.in_lanes(r, r.enabled).scattered::<V>(
            (local, machine),
            T::BYTES,
            Access::Write,
        )?;
        let (to, reading) = (to.pointers(0), reading & r.enabled);
        if reading != 0 {
            let from = source.in_lanes(r, reading).scattered::<V>(
                (local, machine),
                T::BYTES,
                Access::Read,
            )?;
            let from = from.pointers(0);
            // SAFETY: the pointers of these lanes are checked for a `T`.
            let copy = inlined!(|lane: usize| unsafe {
                to(lane).cast::<T>().write(from(lane).cast::<T>().read_volatile())
            });
            if reading == ALL {
                // A kernel's next tile tends to lie beside this one, in rows too far apart for the
                // host to foresee.
                (0..LANES)
                    .step_by(QUAD)
                    .for_each(|lane| prefetch(from(lane).wrapping_add(CACHE_LINE_BYTES)));
                for lane in 0..LANES {
                    copy(lane);
                }
            } else {
                for lane in each(reading) {
                    copy(lane);
                }
            }
        }
        // SAFETY: as above.
        each(r.enabled & !reading)
            .for_each(|lane| unsafe { to(lane).cast::<T>().write(T::new_zeroed()) });
        Some(())
    }
}

impl Machine<'_> {
    /// Reads a chunk from each of some addresses in the block's own shared memory.
    #[inline(always)]
    pub fn read_shared_chunks<V: HostVector>(
        &mut self,
        addresses: &[u32],
        chunks: &mut [Chunk],
    ) -> Result<(), FaultKind> {
        let span = self.shared_span();
        let is_bad =
            |address: u32| (address >= span.len as u32) | !address.is_multiple_of(MAX_ACCESS_BYTES);
        if addresses.iter().fold(false, |any, &address| any | is_bad(address)) {
            return self.read_each_chunk(addresses, chunks);
        }
        if let Some(observer) = &mut self.observer {
            observer.read_matrix(&self.origin, &Matrix { base: span.base, offsets: addresses });
        }
        for index in 0..chunks.len() * QUAD / V::WORDS {
            // SAFETY: the chunk is aligned and starts in the span, which is whole chunks. As with
            // `Scattered`, the address is best read from memory.
            let chunk = inlined!(|quad: usize| unsafe {
                let address =
                    (&raw const addresses[index * V::WORDS / QUAD + quad]).read_volatile();
                read::<Quad>(span.host.add(address as usize))
            });
            V::from_quads(chunk).store(chunks.as_flattened_mut(), index);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_each_chunk(
        &mut self,
        addresses: &[u32],
        chunks: &mut [Chunk],
    ) -> Result<(), FaultKind> {
        for (chunk, &address) in chunks.iter_mut().zip(addresses) {
            *chunk = self.read(Place::new(Via::Shared, address))?;
        }
        Ok(())
    }
}
