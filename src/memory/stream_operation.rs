//! Stream memory operations: waiting for a value, and writing or changing one.

use crate::core::ContextCore;
use crate::error::{Error, Result, ensure};
use crate::hw::{Access, Reduction, ValueWait, Word};
use crate::memory;
use crate::stream::Work;

/// An operation whose memory has yet to be looked up. For a graph, each launch does that.
#[derive(Clone, Copy, Debug)]
pub enum MemoryOperation {
    Wait(ValueWait),
    Write(Word),
    Reduce(Word, Reduction),
    Barrier,
}

impl MemoryOperation {
    /// Fails unless the context's GPU can use the word.
    #[inline]
    pub fn work(self, context: &ContextCore) -> Result<Work<'static>> {
        Ok(match self {
            Self::Wait(condition) => {
                let on_host = locate(context, &condition.word, Access::ReadOnly)?;
                Work::Wait { condition, on_host }
            }
            Self::Write(word) => {
                locate(context, &word, Access::ReadWrite)?;
                Work::Write(word)
            }
            Self::Reduce(word, reduction) => {
                locate(context, &word, Access::ReadWrite)?;
                Work::Reduce(word, reduction)
            }
            // Every write has a barrier on each side already.
            Self::Barrier => Work::Nothing,
        })
    }
}

/// Whether the CPU can read the word, which the GPU must be able to.
fn locate(context: &ContextCore, word: &Word, access: Access) -> Result<bool> {
    let allocation =
        memory::covering(word.address, word.bytes().into())?.ok_or(Error::InvalidValue)?;
    ensure!(!allocation.kind.is_managed(), Error::InvalidValue);
    allocation.owner().check(context, access)?;
    Ok(allocation.is_open_to_cpu(access))
}
