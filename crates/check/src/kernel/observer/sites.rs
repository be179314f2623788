//! What is known of the instructions that have lately made accesses.

use sass::inst::INSTRUCTION_BYTES;

use crate::kernel::Launch;

const CACHED: usize = 1024;

/// An instruction's number in its launch's records, and the region that it last reached.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pc: u64,
    pub number: u16,
    pub region: u32,
}

/// By address.
pub struct Sites(Box<[Site; CACHED]>);

impl Default for Sites {
    fn default() -> Self {
        Self(Box::new([Site::default(); CACHED]))
    }
}

impl Sites {
    #[inline]
    pub fn get(&mut self, launch: &Launch, pc: u64) -> &mut Site {
        let site = &mut self.0[(pc / INSTRUCTION_BYTES) as usize % CACHED];
        if site.pc != pc {
            *site = Site { pc, number: launch.kernel.site(pc), region: 0 };
        }
        site
    }
}
