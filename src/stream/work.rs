//! What a stream can be asked to do on the GPU.

use std::borrow::Cow;
use std::fmt;

use crate::hw::{
    Caches, Engine, LocalMemory, Reduction, Slot, TexturePools, Transfer, ValueWait, Word,
};
use crate::marker::Point;
use crate::qmd::{Launch, Purpose};

/// One step of a stream. It borrows its data, and copies it only if it must be held on the host.
#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // Boxing a launch would allocate.
pub enum Work<'a> {
    Launch {
        launch: Cow<'a, Launch>,
        parameters: Cow<'a, [u8]>,
        /// Given for the last launch of a chain, all of which the step then runs.
        chain: Option<ChainEnds>,
    },
    /// Compute methods that start nothing, in pushbuffer memory that outlives the step.
    Prebuilt {
        address: u64,
        words: u32,
    },
    /// At most [`Work::MAX_UPLOAD`] bytes for video memory, carried in the pushbuffer.
    Upload {
        address: u64,
        data: Cow<'a, [u8]>,
    },
    Copy(Engine, Transfer),
    /// Zeros, from a copy engine.
    Clear {
        address: u64,
        bytes: u32,
    },
    /// `on_host` says that the CPU can read the word too.
    Wait {
        condition: ValueWait,
        on_host: bool,
    },
    Write(Word),
    Reduce(Word, Reduction),
    /// Reaches a point of another timeline, and leaves the time there.
    Timestamp(Point),
    Invalidate(Caches),
    SetLocalMemory(LocalMemory),
    SetTexturePools(TexturePools),
    /// The address of the code.
    SetTrapHandler(u64),
    /// The ways of the L2 cache that are for persisting lines.
    SetAside(u32),
    /// Wakes the threads that sleep on the GPU.
    Interrupt,
    /// Only waits for what the stream has to wait for.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct ChainEnds {
    pub first: Slot,
    pub last: Slot,
}

/// The part of the GPU that tells when a step has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Host,
    ComputeFrontEnd,
    CopyEngine,
    /// Grids end in any order, so this unit keeps no order of its own.
    GridScheduler,
}

impl Work<'_> {
    pub const MAX_UPLOAD: usize = 64 << 10;
    /// The most that any step sends besides its data.
    const METHOD_WORDS: usize = 48;

    pub(super) fn engine(&self) -> Engine {
        match self {
            Self::Copy(engine, _) => *engine,
            Self::Clear { .. } => Engine::Upload,
            _ => Engine::Compute,
        }
    }

    pub(super) fn unit(&self) -> Unit {
        match self {
            Self::Launch { .. } => Unit::GridScheduler,
            Self::Copy(..) | Self::Clear { .. } => Unit::CopyEngine,
            Self::Wait { .. } | Self::Write(_) | Self::Reduce(..) | Self::Nothing => Unit::Host,
            Self::Upload { .. }
            | Self::Prebuilt { .. }
            | Self::Timestamp(_)
            | Self::Invalidate(_)
            | Self::SetLocalMemory(_)
            | Self::SetTexturePools(_)
            | Self::SetTrapHandler(_)
            | Self::SetAside(_)
            | Self::Interrupt => Unit::ComputeFrontEnd,
        }
    }

    /// An upper bound on the pushbuffer words, waits aside.
    pub(super) fn words(&self) -> usize {
        match self {
            Self::Launch { parameters, .. } => Self::launch_words(parameters),
            Self::Upload { data, .. } => Self::METHOD_WORDS + data.len() / 4,
            _ => Self::METHOD_WORDS,
        }
    }

    pub fn launch_words(parameters: &[u8]) -> usize {
        Self::METHOD_WORDS + crate::hw::Descriptor::MAX_SENT_WORDS + parameters.len() / 4
    }

    pub fn to_static(&self) -> Work<'static> {
        match *self {
            Self::Launch { ref launch, ref parameters, chain } => Work::Launch {
                launch: Cow::Owned(Launch::clone(launch)),
                parameters: parameters.to_vec().into(),
                chain,
            },
            Self::Prebuilt { address, words } => Work::Prebuilt { address, words },
            Self::Upload { address, ref data } => {
                Work::Upload { address, data: data.to_vec().into() }
            }
            Self::Copy(engine, transfer) => Work::Copy(engine, transfer),
            Self::Clear { address, bytes } => Work::Clear { address, bytes },
            Self::Wait { condition, on_host } => Work::Wait { condition, on_host },
            Self::Write(word) => Work::Write(word),
            Self::Reduce(word, reduction) => Work::Reduce(word, reduction),
            Self::Timestamp(point) => Work::Timestamp(point),
            Self::Invalidate(caches) => Work::Invalidate(caches),
            Self::SetLocalMemory(memory) => Work::SetLocalMemory(memory),
            Self::SetTexturePools(pools) => Work::SetTexturePools(pools),
            Self::SetTrapHandler(address) => Work::SetTrapHandler(address),
            Self::SetAside(ways) => Work::SetAside(ways),
            Self::Interrupt => Work::Interrupt,
            Self::Nothing => Work::Nothing,
        }
    }

    pub(super) fn summary(&self) -> Summary {
        match self {
            Self::Launch { chain: Some(_), .. } => Summary::Chain,
            Self::Launch { launch, .. } => match launch.purpose {
                Purpose::Kernel => Summary::Kernel { entry: launch.entry },
                Purpose::Copy { .. } => Summary::Copy,
                Purpose::Fill { .. } => Summary::Fill,
            },
            Self::Upload { .. } | Self::Copy(..) => Summary::Copy,
            Self::Clear { .. } => Summary::Fill,
            Self::Wait { condition, .. } => Summary::Wait(*condition),
            Self::Write(_) | Self::Reduce(..) => Summary::Write,
            _ => Summary::Other,
        }
    }
}

/// What reports need to know of a step.
#[derive(Clone, Copy, Debug)]
pub enum Summary {
    Kernel { entry: u64 },
    Chain,
    Copy,
    Fill,
    Wait(ValueWait),
    Write,
    HostFunction,
    Other,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel { entry } => write!(f, "the kernel at {entry:#x}"),
            Self::Chain => f.write_str("the kernels of a graph"),
            Self::Copy => f.write_str("a copy"),
            Self::Fill => f.write_str("a fill"),
            Self::Wait(condition) => write!(f, "a wait until {condition}"),
            Self::Write => f.write_str("a write"),
            Self::HostFunction => f.write_str("a host function"),
            Self::Other => f.write_str("a step of bookkeeping"),
        }
    }
}
