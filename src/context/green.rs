//! Green contexts: a device's primary context, seen through streams that keep to some of its SMs.
//!
//! A green context's handle finds the primary context wherever a `CUcontext` is taken, so memory,
//! modules and events are shared with no more ado. Only streams tell the two apart.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{CONTEXTS, Context, STREAMS, current_handle, primary};
use crate::check;
use crate::core::{CORES, current, next_context_id};
use crate::device::Device;
use crate::device::resources::Resources;
use crate::error::{Error, Result};
use crate::graph::capture;
use crate::handle::{Handle, Kind, Ref, Table};
use crate::lock::{Mutex, rank};
use crate::marker::{Marker, WaitPolicy};
use crate::stream::{Partition, Role, Scheduler, Stream};

static GREEN_CONTEXTS: Table<GreenContext> = Table::new(Kind::Context);
/// The handles of the streams that have outlived their green contexts, and are yet to be destroyed.
static DETACHED: Mutex<BTreeSet<Handle>, rank::Leaf> = Mutex::new(BTreeSet::new());

pub struct GreenContext {
    pub id: u64,
    /// The primary context.
    pub context: Arc<Context>,
    pub resources: Resources,
    pub partition: Partition,
    /// What a null stream means while this context is current.
    default_stream: Handle,
    /// Carries the waits of `cuGreenCtxWaitEvent`.
    barrier: Arc<Stream>,
    /// The streams that were made in it, some of which may have been destroyed.
    streams: Mutex<Vec<Handle>, rank::Leaf>,
}

impl GreenContext {
    /// Retains the device's primary context.
    pub fn create(device: &'static Device, resources: Resources) -> Result<Handle> {
        let (excluded_tpcs, primary) = (resources.sms.complement()?, primary::of(device));
        let handle = CONTEXTS.reserve()?;
        let make = || {
            let context = Context::get(primary.handle)?.clone();
            let partition = Partition { green_context: handle, excluded_tpcs };
            let stream =
                || Stream::in_partition(&context.scheduler, Role::NonBlocking, 0, partition);
            let (barrier, default_stream) = (stream()?, STREAMS.insert(stream()?)?);
            let (id, streams) = (next_context_id(), Mutex::default());
            Ok(Self { id, context, resources, partition, default_stream, barrier, streams })
        };
        let made = primary
            .retain()
            .and_then(|()| make().or_else(|error| primary.release().and(Err(error))));
        let green = made.inspect_err(|_| drop(CONTEXTS.remove(handle)))?;
        let context = green.context.clone();
        GREEN_CONTEXTS.insert_mirrored(handle, Arc::new(green));
        CORES.insert_mirrored(handle, context.core.clone());
        CONTEXTS.set(handle, Some(context));
        Ok(handle)
    }

    #[inline]
    pub fn find(handle: Handle) -> Option<Ref<Self>> {
        GREEN_CONTEXTS.find(handle)
    }

    /// As `find`, but null stands for the thread's current context.
    #[inline]
    pub fn find_or_current(handle: Handle) -> Option<Ref<Self>> {
        Self::find(if handle.is_null() { current_handle() } else { handle })
    }

    pub fn get(handle: Handle) -> Result<Ref<Self>> {
        Self::find(handle).ok_or_else(|| match CONTEXTS.find(handle) {
            Some(_) => Error::InvalidContext.because("the context is not a green one"),
            None => current::why_not_found(handle),
        })
    }

    pub fn all_on(device: &Device) -> impl Iterator<Item = Arc<Self>> {
        let all = GREEN_CONTEXTS.all().into_iter().map(|(_, green)| green);
        all.filter(move |green| green.context.device == device)
    }

    pub fn handle(&self) -> Handle {
        self.partition.green_context
    }

    /// Work that has been queued still runs, unless this was the primary context's last user.
    pub fn destroy(handle: Handle) -> Result<()> {
        let green = Self::get(handle)?.clone();
        green.end()?;
        let streams = std::mem::take(&mut *green.streams.lock());
        for handle in streams.into_iter().chain([green.default_stream]) {
            let Some(stream) = STREAMS.remove(handle) else { continue };
            // The capture's own calls report that it has become invalid.
            let _ = capture::refuse_stream(&stream);
            capture::abandon(&stream);
            if handle != green.default_stream {
                DETACHED.lock().insert(handle);
            }
        }
        primary::of(green.context.device).release()
    }

    /// Ends the handle. Of two threads that race to do so, one fails.
    fn end(&self) -> Result<()> {
        GREEN_CONTEXTS.remove_mirrored(self.handle());
        CORES.remove_mirrored(self.handle());
        CONTEXTS.remove(self.handle()).map(drop).ok_or(Error::ContextIsDestroyed)
    }

    pub fn default_stream(&self) -> Result<Ref<Stream>> {
        STREAMS.find(self.default_stream).ok_or(Error::ContextIsDestroyed)
    }

    /// As in CUDA, no stream of a green context is a blocking one.
    pub fn create_stream(&self, priority: i32) -> Result<Handle> {
        let scheduler = &self.context.scheduler;
        let stream = Stream::in_partition(scheduler, Role::NonBlocking, priority, self.partition)?;
        let handle = STREAMS.insert(stream.clone())?;
        let mut streams = self.streams.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|&own| STREAMS.find(own).is_some());
        }
        streams.push(handle);
        drop(streams);
        stream.lock_now().wait_for(&self.barrier.last().into()).map(|()| handle)
    }

    /// What is complete when all the work queued in the green context so far is.
    pub fn pending(&self) -> Marker {
        self.context.scheduler.pending_in(self.handle())
    }

    pub fn synchronize(&self) -> Result<()> {
        let policy = match self.context.scheduler.wait_policy() {
            // No interrupt follows this work.
            WaitPolicy::Block => WaitPolicy::Auto,
            policy => policy,
        };
        let scheduler = &self.context.scheduler;
        let wait = || scheduler.wait_or_give_up(&self.pending(), policy, |_| false);
        // The checker has no record of a green context's streams, and takes this for all of the context's.
        self.context.after_wait(check::watching(
            || scheduler.as_awaited(),
            wait,
            Scheduler::has_waited,
        ))
    }

    /// Makes all later work of the green context wait for `marker`.
    pub fn wait_for(&self, marker: &Marker) -> Result<()> {
        self.barrier.lock()?.wait_for_outside(marker)?;
        let (passed, handles) = (self.barrier.last().into(), self.streams.lock().clone());
        let handles = handles.into_iter().chain([self.default_stream]);
        let mut streams = handles.filter_map(|handle| STREAMS.find(handle));
        streams.try_for_each(|stream| stream.lock_now().wait_for(&passed))
    }
}

/// Ends the green contexts of a primary context that was released more often than it was retained.
pub(super) fn end_all_of(context: &Context) {
    let own = GreenContext::all_on(context.device).filter(|green| green.context.id == context.id);
    own.for_each(|green| _ = green.end());
}

/// The error for a handle that names no stream.
#[cold]
pub fn why_no_stream(handle: Handle) -> Error {
    if DETACHED.lock().contains(&handle) { Error::StreamDetached } else { Error::InvalidHandle }
}

/// Ends the handle of a stream whose green context has been destroyed.
#[cold]
pub fn forget_detached(handle: Handle) -> Result<()> {
    DETACHED.lock().take(&handle).map(drop).ok_or(Error::InvalidHandle)
}
