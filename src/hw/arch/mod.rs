//! The architectures' side: methods and descriptors, written to memory. Nothing here makes an ioctl.
//!
//! [`Generation`] has a method for each thing that can be sent, and takes its numbers from the chip.
//! Launches differ the most between chips, so `build` and `send` are generic over a `dialect`: a
//! version of the QMD and a layout of bank 0.

mod build;
mod build_relay;
mod compute;
mod copy;
mod descriptor;
mod dialect;
mod host;
mod image;
mod launch;
mod occupancy;
mod persistence;
mod pushbuffer;
mod relay;
mod send;
mod tensor_map;
mod texture;
mod texture_header;

use nv_abi::gpfifo::subchannel::COPY;
use nv_abi::host::SET_OBJECT;
use nv_abi::qmd;
use nv_chip::{Chip, Limits};

pub use self::copy::{Surface, Transfer};
pub use self::descriptor::{Descriptor, Slot};
pub use self::host::{Acquire, Comparison, Reduction, Semaphore, ValueWait, Word};
pub use self::image::*;
pub use self::launch::*;
pub use self::persistence::{CachePolicy, Eviction};
pub use self::pushbuffer::Pushbuffer;
pub use self::relay::{Latch, Overlap, RELAY_BYTES, RelayLinks, Relays};
pub use self::texture::*;
use super::Engine;
use super::options::Options;

/// An upper bound on the words of [`Generation::set_up`].
pub const SET_UP_WORDS: usize = 64;

/// What is compiled once for each dialect. [`Generation`]'s methods of the same names document each.
trait Family {
    fn describe(&self, chip: &Chip, environment: &Environment, program: &Program) -> Descriptor;
    fn set_shape(&self, chip: &Chip, descriptor: &mut Descriptor, shape: &Shape);
    fn describe_junction(&self, chip: &Chip) -> Descriptor;
    fn link(&self, descriptor: &mut Descriptor, links: &Links);
    fn set_up_compute(&self, chip: &Chip, push: &mut Pushbuffer<'_>, environment: &Environment);
    fn upload_launch(
        &self,
        push: &mut Pushbuffer<'_>,
        descriptor: &Descriptor,
        parameters: &[u8],
        slot: Slot,
        done: Semaphore,
    );
    fn start_launch(&self, push: &mut Pushbuffer<'_>, slot: Slot);
    fn relays(&'static self) -> Option<&'static dyn Relays>;
}

/// Encodes descriptors and methods for one chip. No method waits for running kernels unless it says so.
#[derive(Clone, Copy)]
pub struct Generation {
    chip: &'static Chip,
}

impl Generation {
    #[inline(always)]
    pub(super) fn of(chip: &'static Chip) -> Self {
        Self { chip }
    }

    #[inline(always)]
    fn family(self) -> &'static dyn Family {
        match (self.chip.qmd.major, self.chip.qmd.minor) {
            (4, 0) => &dialect::Hopper,
            (2, 3) => &dialect::Turing,
            (2, 4) => &dialect::AmpereA,
            (3, 0) => &dialect::AmpereB,
            (4, 1) => &dialect::BlackwellA,
            (5, 0) => &dialect::BlackwellB,
            _ => unreachable!("a test finds the dialect of every chip"),
        }
    }

    /// The most launches in a chain, which keeps the predecessors of each within its counter. Turing
    /// has no counter, and cannot arm a QMD again by itself, so each of its launches stands alone.
    pub fn max_chain(self) -> usize {
        let (counter, mut words) = (self.chip.qmd.place(qmd::DEPENDENCE_COUNTER), [0; qmd::WORDS]);
        counter.set(&mut words, u64::MAX);
        counter.get(&words).max(1) as usize
    }

    /// By how much NVIDIA's driver lets a buffer of parameters be too long, as a struct's padding is.
    pub fn spare_parameter_bytes(self) -> u8 {
        if self.chip.family == nv_chip::Family::Turing { 32 } else { 0 }
    }

    /// Whether a QMD has a bit for each TPC of `mask`.
    pub fn can_avoid(self, mask: TpcMask) -> bool {
        let places = self.chip.qmd.places(qmd::TPC_DISABLE_MASK);
        places.into_iter().zip(mask.0).all(|(place, word)| word == 0 || place.exists())
    }

    #[inline]
    pub fn limits(self) -> &'static Limits {
        &self.chip.limits
    }

    /// How many blocks fit on one SM at once.
    pub fn blocks_per_sm(self, block: &Footprint, preference: SharedPreference) -> u32 {
        occupancy::plan(self.limits(), block, preference).blocks
    }

    /// How much local memory a TPC needs for stacks of this size.
    pub fn local_bytes_per_tpc(self, stack_bytes: u32) -> u64 {
        const SM_ALIGNMENT: u64 = 32 << 10;
        let per_thread = u64::from(local_bytes_per_thread(self.limits(), stack_bytes));
        let per_sm = per_thread * u64::from(self.limits().threads_per_sm);
        per_sm.next_multiple_of(SM_ALIGNMENT)
            * u64::from(self.chip.sms_per_tpc)
            * Options::DOUBLE_LOCAL_MEMORY.pick(2, 1)
    }

    /// A descriptor with all that is the same for every launch of a kernel.
    pub fn describe(self, environment: &Environment, program: &Program) -> Descriptor {
        self.family().describe(self.chip, environment, program)
    }

    /// Completes a fresh copy of what `describe` gave.
    #[inline]
    pub fn set_shape(self, descriptor: &mut Descriptor, shape: &Shape) {
        self.family().set_shape(self.chip, descriptor, shape);
    }

    /// A grid of no blocks, which only starts its successors.
    pub fn describe_junction(self) -> Descriptor {
        self.family().describe_junction(self.chip)
    }

    /// Makes a complete descriptor one of a chain. Only the last of a chain releases its semaphore.
    /// `start_launch` starts the first, and arms any other to run whenever its predecessors have.
    pub fn link(self, descriptor: &mut Descriptor, links: &Links) {
        self.family().link(descriptor, links);
    }

    /// The first methods of a new channel.
    pub fn set_up(self, push: &mut Pushbuffer<'_>, engine: Engine, environment: &Environment) {
        match engine {
            Engine::Compute => self.family().set_up_compute(self.chip, push, environment),
            Engine::Upload | Engine::Download => {
                push.methods(COPY, SET_OBJECT, [self.chip.classes.copy])
            }
        }
    }

    /// Puts a launch in a slot. It will release `done` when the kernel has ended.
    #[inline]
    pub fn upload_launch(
        self,
        push: &mut Pushbuffer<'_>,
        descriptor: &Descriptor,
        parameters: &[u8],
        slot: Slot,
        done: Semaphore,
    ) {
        self.family().upload_launch(push, descriptor, parameters, slot, done);
    }

    /// Hands the QMD in `slot` to the grid scheduler.
    #[inline]
    pub fn start_launch(self, push: &mut Pushbuffer<'_>, slot: Slot) {
        self.family().start_launch(push, slot);
    }

    /// `None` if a kernel of this family cannot start before the one that it depends on has ended.
    #[inline]
    pub fn relays(self) -> Option<&'static dyn Relays> {
        self.family().relays()
    }
}

#[inline]
fn local_bytes_per_thread(limits: &Limits, stack_bytes: u32) -> u32 {
    const STACK_ALIGNMENT: u32 = 16;
    stack_bytes.next_multiple_of(STACK_ALIGNMENT) + limits.reserved_stack_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chip_gets_its_own_version_of_the_qmd() {
        for chip in nv_chip::CHIPS {
            let mut junction = Generation::of(chip).describe_junction();
            let words = chip.qmd.to_v04(build::parts(&mut junction).0);
            let version =
                [qmd::QMD_MAJOR_VERSION, qmd::QMD_MINOR_VERSION].map(|field| field.get(&words));
            assert_eq!(version, [chip.qmd.major, chip.qmd.minor], "{}", chip.name);
        }
    }
}
