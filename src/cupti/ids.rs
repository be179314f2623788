//! The numbers by which records name threads, contexts, streams and graphs.

use std::sync::atomic::{AtomicU32, Ordering};

use cuda_abi::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, Out};

use super::status::{Failure, Result};
use crate::context::{self, Context, STREAMS};
use crate::device::Device;
use crate::error::ensure;
use crate::graph::{self, Executable};
use crate::handle::{Handle, Kind};

/// `CUpti_ActivityThreadIdType`.
const PTHREAD_IDS: u32 = 0;
const SYSTEM_IDS: u32 = 1;

static THREAD_IDS: AtomicU32 = AtomicU32::new(PTHREAD_IDS);

pub fn thread() -> u32 {
    let is_system = THREAD_IDS.load(Ordering::Relaxed) == SYSTEM_IDS;
    if is_system {
        crate::trace::thread_id() as u32
    } else {
        // SAFETY: this call has no requirements.
        unsafe { libc::pthread_self() as u32 }
    }
}

/// For streams, and for their contexts, the ids are those of `cuStreamGetId` and `cuCtxGetId`.
pub fn stream(context: Handle, stream: Handle, is_per_thread: bool) -> Result<u32> {
    let id = if stream.0 > CU_STREAM_PER_THREAD {
        let stream = STREAMS.find(stream).ok_or(Failure::InvalidStream)?;
        ensure!(context.is_null() || stream.scheduler.context == context, Failure::InvalidStream);
        stream.id
    } else {
        let context = Context::get_or_current(context)?;
        let is_legacy = stream.0 == CU_STREAM_LEGACY || stream.is_null() && !is_per_thread;
        let own = if is_legacy { None } else { context::per_thread_stream(&context)? };
        own.map_or(context.legacy.id, |own| own.id)
    };
    Ok(id as u32)
}

exports! {
    fn cuptiSetThreadIdType(kind: u32) {
        ensure!(matches!(kind, PTHREAD_IDS | SYSTEM_IDS), Failure::NotSupported);
        THREAD_IDS.store(kind, Ordering::Relaxed);
        Ok(())
    }

    fn cuptiGetThreadIdType(out: Out<u32>) {
        Ok(out.set(THREAD_IDS.load(Ordering::Relaxed))?)
    }

    fn cuptiGetContextId(context: Handle, out: Out<u32>) {
        Ok(out.set(Context::get(context)?.id as u32)?)
    }

    fn cuptiGetDeviceId(context: Handle, out: Out<u32>) {
        let context = if context.is_null() { context::current_handle() } else { context };
        // A primary context has its device even while it is not active.
        let primary = crate::device::is_ready().then(|| context::primary::with_handle(context));
        let device = match primary.flatten() {
            Some(primary) => primary.device,
            None => Context::get(context)?.device,
        };
        Ok(out.set(device.ordinal as u32)?)
    }

    fn cuptiGetStreamId(context: Handle, handle: Handle, out: Out<u32>) {
        Ok(out.set(stream(context, handle, false)?)?)
    }

    fn cuptiGetStreamIdEx(context: Handle, handle: Handle, is_per_thread: u8, out: Out<u32>) {
        Ok(out.set(stream(context, handle, is_per_thread != 0)?)?)
    }

    fn cuptiGetGraphId(graph: Handle, out: Out<u32>) {
        if let Ok(executable) = Executable::get(graph) {
            return Ok(out.set(executable.id)?);
        }
        Ok(out.set(graph::tree_of(graph)?.lock().graph(graph)?.id)?)
    }

    fn cuptiGetGraphExecId(executable: Handle, out: Out<u32>) {
        Ok(out.set(Executable::get(executable)?.id)?)
    }

    fn cuptiGetGraphNodeId(node: Handle, out: Out<u64>) {
        ensure!(node.is(Kind::GraphNode), Failure::InvalidParameter);
        Ok(out.set(graph::tree_of(node)?.lock().tools_id(node)?)?)
    }

    fn cuptiDeviceSupported(device: i32, out: Out<i32>) {
        Device::get(device)?;
        Ok(out.set(1)?)
    }
}
