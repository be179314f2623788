//! What the driver tells the soft GPU's checker: what the program allocated, and what it ordered.
//!
//! The rings show neither. Allocations share pages, the driver drops waits that are already met, and
//! synchronising pushes nothing. The two libraries are built and shipped together, so these are Rust's
//! own types, with no version.

use std::ops::Range;

/// Exported by `libsoftgpu.so`, with the type [`FindListener`].
pub const FIND_LISTENER: &str = "softgpu_checker";

/// `None` unless the process is being checked.
pub type FindListener = extern "C" fn() -> Option<Listener>;
/// Called on the thread whose call the note is about, so the checker can take its stack.
pub type Listener = extern "C" fn(&Note<'_>);

/// One step of a timeline, which is named by the address of its semaphore.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub timeline: u64,
    pub step: u64,
}

/// Work that can be waited for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    Point(Point),
    /// All that a stream, named by its timeline, has been asked to do or to wait for.
    Stream(u64),
    /// The same for all streams of a context.
    Context(u64),
}

/// What a stream waits for without being told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The barrier, and every blocking stream.
    Legacy,
    /// The barrier and the legacy stream.
    Blocking,
    /// The barrier.
    NonBlocking,
    /// Holds the waits of a whole context.
    Barrier,
    #[default]
    Internal,
}

/// What a step does.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    Kernel {
        entry: u64,
        parameters: &'a [u8],
        shared_bytes: u32,
        is_programmatic: bool,
    },
    WaitForValue {
        address: u64,
    },
    WriteValue {
        address: u64,
        bytes: u64,
    },
    HostFunction,
    /// The driver's own, or part of a [`Note::Transfer`].
    Other,
}

/// Where one side of a copy or a fill lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side {
    pub address: u64,
    pub pitch: u64,
    pub slice_pitch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Only this process's GPUs write to it, at this address.
    Device,
    /// Pinned or managed memory of the driver's, whose pages hold nothing else.
    Host,
    /// The program's own pages, or a `__managed__` variable.
    Registered,
    /// A `__device__` variable.
    Variable,
    /// It has other addresses too, perhaps in other processes.
    Mapped,
}

#[derive(Clone, Debug)]
pub struct Allocation {
    pub addresses: Range<u64>,
    pub kind: MemoryKind,
    /// Addresses around it that hold nothing but the program's allocations.
    pub surroundings: Range<u64>,
}

/// What a call is about to do with addresses that the driver has yet to validate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
    Free,
}

#[derive(Clone, Debug)]
pub enum Note<'a> {
    /// A timeline is a new stream's from now on.
    Stream {
        timeline: u64,
        id: u64,
        context: u64,
        role: Role,
    },
    /// A stream's next step, before the GPU can see it.
    Step(Point, Work<'a>),
    /// A stream's latest step stands for a copy or a fill, which follows. A side is `None` if it is an
    /// array or the fill's value. The extent is in bytes, rows and slices.
    Transfer {
        point: Point,
        to: Option<Side>,
        from: Option<Side>,
        extent: [u64; 3],
    },
    /// A stream's later steps follow some work, whether or not that has ended.
    Wait {
        timeline: u64,
        awaited: Awaited,
    },
    /// A stream's later steps follow work that the driver cannot name.
    Gate {
        timeline: u64,
    },
    /// The thread begins to wait or to ask. It tells `HasEnded` next if that work has.
    Watch(Awaited),
    HasEnded,
    /// The thread is about to run that step.
    HostFunction(Point),
    /// The process or a context is ending, with work that may not have run.
    Ending,

    Allocate(Allocation),
    /// Only what follows `point` may use the allocation.
    AllocatedAt {
        base: u64,
        point: Point,
    },
    /// Others can now write to the allocation.
    Export {
        address: u64,
    },
    /// Nothing is allocated there again before `Forget`. With a point, the free is in stream order.
    Free {
        base: u64,
        point: Option<Point>,
    },
    Forget {
        base: u64,
    },
    /// The program's own allocator hands out part of an allocation, or takes it back.
    Declare(Range<u64>),
    Undeclare {
        base: u64,
    },
    Intend(Intent, Range<u64>),

    /// A section of a cubin has been loaded. `binary` is the same for all sections of one cubin.
    Code {
        addresses: Range<u64>,
        symbol: &'a str,
        binary: u64,
        cubin: &'a [u8],
        section: u32,
    },
}
