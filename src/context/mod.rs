//! Contexts as the program sees them: a core, and the modules, textures and memory made with it.

mod green;
mod per_thread;
mod post_mortem;
pub mod primary;
mod storage;

use std::ffi::c_char;
use std::ops::Deref;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Weak};

pub use self::green::{GreenContext, forget_detached, why_no_stream};
pub use self::per_thread::per_thread_stream;
pub use self::storage::{Destructor, Storage};
use crate::check::{self, Note};
pub use crate::core::current::{handle as current_handle, pop, push, set_current};
use crate::core::{CORES, ContextCore, current};
pub use crate::core::{Flags, Limit};
use crate::device::{self, Device};
use crate::error::{Error, Result, ensure};
use crate::event::EVENTS;
use crate::handle::{Handle, Kind, Ref, Table};
use crate::lock::{Mutex, rank};
use crate::module::{ContextModules, Service};
use crate::stream::Stream;
use crate::texture::{self, ContextTextures};
use crate::trace::resource::{self, Change};
use crate::{device_launch, graph, hw, memory};

/// A primary context is also under the handles of its green contexts.
static CONTEXTS: Table<Context> = Table::new(Kind::Context);
pub static STREAMS: Table<Stream> = Table::new(Kind::Stream);

pub struct Context {
    pub core: Arc<ContextCore>,
    pub modules: Arc<ContextModules>,
    pub textures: ContextTextures,
    pub storage: Storage,
    /// How many calls of `cuCtxAttach` have had no `cuCtxDetach`.
    pub attachments: AtomicU32,
    /// `None` while it has the global ones.
    pub core_dumps: Mutex<Option<CoreDumpSettings>, rank::Leaf>,
}

/// What the program has said of the GPU core dumps that it would like.
#[derive(Clone)]
pub struct CoreDumpSettings {
    pub is_enabled: bool,
    /// `CUCoredumpGenerationFlags`.
    pub flags: u32,
    pub file: Vec<c_char>,
    pub pipe: Vec<c_char>,
}

impl CoreDumpSettings {
    pub const DEFAULT: Self =
        Self { is_enabled: false, flags: 0, file: Vec::new(), pipe: Vec::new() };
}

impl Deref for Context {
    type Target = ContextCore;

    #[inline]
    fn deref(&self) -> &ContextCore {
        &self.core
    }
}

impl Context {
    pub fn create(device: &'static Device, flags: Flags) -> Result<Arc<Self>> {
        let context = CONTEXTS.insert_with(|handle| Self::new(handle, device, flags))?;
        resource::announce(context.handle, Change::ContextCreated);
        Ok(context)
    }

    fn new(handle: Handle, device: &'static Device, flags: Flags) -> Result<Arc<Self>> {
        let core = ContextCore::new(handle, device, flags)?;
        let context = Arc::new(Self {
            modules: ContextModules::new(&core),
            textures: ContextTextures::new(&core),
            storage: Storage::default(),
            attachments: AtomicU32::new(0),
            core_dumps: Mutex::default(),
            core,
        });
        let reporter: Weak<Self> = Arc::downgrade(&context);
        context.scheduler.set_reporter(reporter);
        CORES.insert_mirrored(handle, context.core.clone());
        Ok(context)
    }

    /// The context of a handle, whether or not it has failed.
    #[inline]
    pub fn get(handle: Handle) -> Result<Ref<Self>> {
        CONTEXTS.find(handle).ok_or_else(|| current::why_not_found(handle))
    }

    /// The context of a handle, or the current one for null.
    #[inline]
    pub fn get_or_current(handle: Handle) -> Result<Ref<Self>> {
        Self::get(if handle.is_null() { current_handle() } else { handle })
    }

    /// The thread's current context, or its sticky error.
    #[inline]
    pub fn current() -> Result<Ref<Self>> {
        let context = Self::get(current_handle())?;
        context.scheduler.status()?;
        Ok(context)
    }

    pub fn all() -> Vec<Arc<Self>> {
        let all = CONTEXTS.all().into_iter();
        all.filter_map(|(handle, context)| (handle == context.handle).then_some(context)).collect()
    }

    /// Ends a context that `create` made.
    pub fn destroy(handle: Handle) -> Result<()> {
        ensure!(primary::with_handle(handle).is_none(), Error::InvalidContext);
        ensure!(GreenContext::find(handle).is_none(), Error::InvalidContext);
        CONTEXTS.find(handle).ok_or(Error::InvalidContext)?.wind_up();
        CONTEXTS.remove(handle).ok_or(Error::InvalidContext)?.tear_down();
        Ok(())
    }

    /// Finishes the context's work, and tells its clients that it is ending.
    fn wind_up(&self) {
        if device::is_exiting() {
            check::tell(|| Note::Ending);
        }
        // At exit the work may wait for something that will never come. A failure has been
        // reported, and must not keep the context from ending.
        let _ = if device::is_exiting() { self.after_wait(Ok(())) } else { self.synchronize() };
        if !device::is_exiting() {
            // Any other context may be using this one's pinned or managed memory.
            self.wait_for_others(|_| true);
        }
        resource::announce(self.handle, Change::ContextEnding);
        self.storage.clear(self.handle);
    }

    /// Frees all that belongs to a context that can no longer be found.
    fn tear_down(&self) {
        CORES.remove_mirrored(self.handle);
        green::end_all_of(self);
        self.scheduler.stop(Error::ContextIsDestroyed);
        STREAMS.remove_where(|stream| Arc::ptr_eq(&stream.scheduler, &self.scheduler));
        EVENTS.remove_where(|event| Arc::ptr_eq(&event.scheduler, &self.scheduler));
        graph::forget_context(self);
        device_launch::forget_context(self);
        self.end_peer_access();
        self.modules.unload_all();
        texture::free_all_of(self);
        memory::external::forget_context(self.handle);
        memory::release_quarantined();
        memory::free_all_of(self.handle);
        hw::release_kept();
    }

    pub fn set_limit(&self, limit: Limit, value: u64) -> Result<()> {
        let is_fixed = match limit {
            Limit::PrintfBytes => self.modules.provides(Service::Printf),
            Limit::HeapBytes => self.modules.provides(Service::Heap),
            _ => false,
        };
        self.core.set_limit(limit, value, is_fixed)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.after_wait(self.scheduler.synchronize())
    }

    /// Does the core's work after a wait, and lets memory pools release what they need not keep.
    #[inline]
    pub fn after_wait(&self, outcome: Result<()>) -> Result<()> {
        let outcome = self.core.after_wait(outcome);
        memory::pool::after_wait();
        outcome
    }
}
