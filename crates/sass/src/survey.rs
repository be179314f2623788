//! What a kernel's code holds, whether it runs or not.

use crate::decode::Operand;
use crate::isa::describe;
use crate::memory::{Access, Memory};

const INSTRUCTION_BYTES: usize = size_of::<u128>();
const MOST_INSTRUCTIONS: usize = 1 << 16;

/// Whether the kernel at `entry` has a warpgroup product. The compiler ends a kernel with a branch
/// to itself.
pub fn has_warpgroup_product(memory: &dyn Memory, entry: u64) -> bool {
    let Ok(span) = memory.translate(entry, Access::Read) else { return false };
    let addresses = (entry..span.base + span.len).step_by(INSTRUCTION_BYTES);
    let read = |pc: u64| {
        // SAFETY: the span is readable, and holds the whole of each aligned instruction in it.
        let encoding = unsafe { span.host.add((pc - span.base) as usize).cast::<u128>().read() };
        (pc, describe(encoding, pc))
    };
    entry.is_multiple_of(INSTRUCTION_BYTES as u64)
        && (addresses.take(MOST_INSTRUCTIONS).map(read))
            .take_while(|(pc, own)| !own.operands.contains(&Operand::Target(*pc)))
            .any(|(_, own)| own.name.ends_with("GMMA"))
}
