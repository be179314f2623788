//! The core of a context: what CUDA's objects need of it. That is its device, its scheduler, its
//! heaps and limits, and a way to free something once work has ended. The core knows none of those
//! objects; `context` owns them.

pub mod current;
mod driver_code;
mod extents;
mod flags;
mod heap;
mod limits;
mod local_memory;
mod mailbox;
pub mod output;
mod peers;
mod retired;
pub mod staging;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use self::driver_code::DriverCode;
pub use self::extents::Extents;
pub use self::flags::Flags;
pub use self::heap::{Heap, Piece};
pub use self::limits::Limit;
use self::limits::Limits;
use self::local_memory::LocalMemory;
pub use self::mailbox::PinnedMailbox;
use self::output::Output;
use self::retired::Retired;
use self::staging::Staging;
use crate::check;
use crate::device::Device;
use crate::error::Result;
use crate::handle::{Handle, Kind, Ref, Table};
use crate::hw;
use crate::marker::Marker;
use crate::settings::SETTINGS;
use crate::stream::{Role, Scheduler, Stream};
use crate::trace::operation::{Description, What};

/// The cores of the live contexts, under their contexts' handles. A primary context's is also under
/// those of its green contexts.
pub static CORES: Table<ContextCore> = Table::new(Kind::Context);

pub fn next_context_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}

pub struct ContextCore {
    pub handle: Handle,
    /// Never reused, even when a primary context keeps its handle through a reset.
    pub id: u64,
    pub device: &'static Device,
    pub scheduler: Arc<Scheduler>,
    pub legacy: Arc<Stream>,
    /// For the driver's own uploads and state. What is pushed here precedes all later work.
    pub setup: Arc<Stream>,
    /// Carries the waits of `cuCtxWaitEvent`.
    barrier: Arc<Stream>,
    pub video_heap: Arc<Heap>,
    pub pinned_heap: Arc<Heap>,
    /// For the program's own allocations. They are the two above, unless it is being checked.
    pub program_video_heap: Arc<Heap>,
    pub program_pinned_heap: Arc<Heap>,
    /// For the QMDs and conditions of graphs, and the driver's own code.
    pub slot_heap: Arc<Heap>,
    /// For the methods that upload those QMDs.
    pub method_heap: Arc<Heap>,
    driver_code: DriverCode,
    staging: Staging,
    /// What kernels have printed.
    pub output: Arc<Output>,
    /// Where kernels call the device runtime, once one can.
    pub mailbox: OnceCell<PinnedMailbox>,
    /// `CUfunc_cache`, for kernels without a preference of their own.
    pub cache_config: AtomicU32,
    flags: AtomicU32,
    limits: Limits,
    local_memory: LocalMemory,
    retired: Retired,
}

impl ContextCore {
    pub fn new(handle: Handle, device: &'static Device, flags: Flags) -> Result<Arc<Self>> {
        // The kernel module takes video memory for channels too.
        hw::release_kept();
        let scheduler = Scheduler::new(device.gpu, handle)?;
        if SETTINGS.clock_boost {
            device.gpu.boost_clocks()?;
        }
        let slot_heap = Heap::slots(device.gpu);
        let heaps = || (Heap::video(device.gpu), Heap::pinned(device.gpu));
        let (video_heap, pinned_heap) = heaps();
        let (program_video_heap, program_pinned_heap) =
            if check::is_on() { heaps() } else { (video_heap.clone(), pinned_heap.clone()) };
        let core = Arc::new(Self {
            handle,
            id: next_context_id(),
            device,
            legacy: Stream::new(&scheduler, Role::Legacy, 0)?,
            setup: Stream::new(&scheduler, Role::Setup, 0)?,
            barrier: Stream::new(&scheduler, Role::Barrier, 0)?,
            scheduler,
            video_heap,
            pinned_heap,
            program_video_heap,
            program_pinned_heap,
            driver_code: DriverCode::new(&slot_heap)?,
            slot_heap,
            method_heap: Heap::methods(device.gpu),
            staging: Staging::default(),
            output: Arc::default(),
            mailbox: OnceCell::new(),
            cache_config: AtomicU32::new(0),
            flags: AtomicU32::new(flags.0),
            limits: Limits::default(),
            local_memory: LocalMemory::default(),
            retired: Retired::default(),
        });
        core.set_flags(flags);
        Ok(core)
    }

    /// An operation of this context, for a profiler.
    pub fn describe(&self, stream: &Stream, what: What) -> Description {
        let device = self.device.ordinal as u32;
        Description { what, device, context: self.id, stream: stream.id, node: None }
    }

    /// The core of a context, whether or not that has failed.
    #[inline]
    pub fn get(handle: Handle) -> Result<Ref<Self>> {
        CORES.find(handle).ok_or_else(|| current::why_not_found(handle))
    }

    /// The core of the thread's current context, or its sticky error.
    pub fn current() -> Result<Ref<Self>> {
        let core = Self::get(current::handle())?;
        core.scheduler.status()?;
        Ok(core)
    }

    pub fn all() -> Vec<Arc<Self>> {
        let all = CORES.all().into_iter();
        all.filter_map(|(handle, core)| (handle == core.handle).then_some(core)).collect()
    }

    /// What is complete when the work that all contexts have queued is.
    pub fn all_pending() -> Marker {
        let mut marker = Marker::default();
        Self::all().iter().for_each(|context| marker.merge(&context.scheduler.pending()));
        marker
    }

    pub fn flags(&self) -> Flags {
        Flags(self.flags.load(Ordering::Relaxed))
    }

    /// Whether every synchronous copy and fill has to have ended when its call returns.
    #[inline]
    pub fn syncs_memory_operations(&self) -> bool {
        self.flags().0 & Flags::SYNC_MEMOPS != 0
    }

    pub fn set_flags(&self, flags: Flags) {
        let map_host = self.flags().0 & Flags::MAP_HOST;
        self.flags.store(flags.0 & !Flags::MAP_HOST | map_host, Ordering::Relaxed);
        self.scheduler.set_wait_policy(flags.wait_policy());
    }

    pub fn synchronize(&self) -> Result<()> {
        self.after_wait(self.scheduler.synchronize())
    }

    /// Does what is due whenever the program has waited for the GPU, and passes the outcome on.
    #[inline]
    pub fn after_wait(&self, outcome: Result<()>) -> Result<()> {
        self.retired.free_ended();
        if let Err(error) = self.output.drain() {
            self.scheduler.stop(error);
            return self.scheduler.status();
        }
        outcome
    }

    /// Makes all later work of the context wait for `marker`.
    pub fn wait_for(&self, marker: &Marker) -> Result<()> {
        self.barrier.lock()?.wait_for_outside(marker)
    }

    /// Drops `object` once the work queued so far has ended, without waiting for that.
    pub fn retire(&self, object: impl Send + 'static) {
        self.retire_after(self.scheduler.pending(), object);
    }

    /// Drops `object` once `marker` is complete, without waiting for that.
    pub fn retire_after(&self, marker: Marker, object: impl Send + 'static) {
        self.retired.add(marker, Box::new(object));
    }

    /// Waits for the work that keeps retired objects alive, as far as the GPU can finish it by
    /// itself, and drops them.
    #[cold]
    pub fn wait_for_retired(&self) {
        /// A kernel may be polling a word that the waiting thread has yet to write.
        const MAX_WAIT: Duration = Duration::from_secs(10);
        let deadline = Instant::now() + MAX_WAIT;
        for &point in self.retired.pending().points() {
            // A failure belongs to the context, whose next call reports it.
            let _ = self.scheduler.wait_or_find_gate(point, || Instant::now() > deadline);
        }
        self.retired.free_ended();
    }
}
