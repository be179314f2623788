//! `cuEvent*`.

use std::sync::Arc;

use super::prelude::*;
use crate::event::{EVENTS, Event};

/// `CU_EVENT_RECORD_EXTERNAL` and `CU_EVENT_WAIT_EXTERNAL`, which only a capture takes.
const EXTERNAL: u32 = 1;

fn check_flags(flags: u32) -> Result<()> {
    Error::InvalidValue.unless(flags <= EXTERNAL)?;
    Error::IllegalState.unless(flags != EXTERNAL)
}

#[entry]
fn cuEventCreate(out: Out<Handle>, flags: u32) -> Result<()> {
    let (context, out) = (Context::current()?, out.required()?);
    out.set(EVENTS.insert(Arc::new(Event::new(&context.scheduler, flags)?))?)
}

#[entry(cuEventDestroy)]
fn cuEventDestroy_v2(event: Handle) -> Result<()> {
    EVENTS.remove(event).ok_or(Error::InvalidHandle)?.scheduler.status()
}

#[entry(cuEventRecord_ptsz)]
fn cuEventRecord(event: Handle, stream: StreamArg) -> Result<()> {
    cuEventRecordWithFlags(event, stream, 0)
}

#[entry(cuEventRecordWithFlags_ptsz)]
fn cuEventRecordWithFlags(event: Handle, stream: StreamArg, flags: u32) -> Result<()> {
    let (event, queue) = (EVENTS.get(event)?, stream.get()?);
    check_flags(flags)?;
    event.record(queue.stream())
}

#[entry(cuStreamWaitEvent_ptsz)]
fn cuStreamWaitEvent(stream: StreamArg, event: Handle, flags: u32) -> Result<()> {
    let (event, queue) = (EVENTS.get(event)?, stream.get()?);
    check_flags(flags)?;
    event.hold(queue.stream())
}

#[entry(in_host_function)]
fn cuEventQuery(event: Handle) -> Result<()> {
    Error::NotReady.unless(EVENTS.get(event)?.is_complete()?)
}

#[entry]
fn cuEventSynchronize(event: Handle) -> Result<()> {
    let event = EVENTS.get(event)?;
    Context::get(event.scheduler.context)?.after_wait(event.synchronize())
}

#[entry(cuEventElapsedTime_v2)]
fn cuEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) -> Result<()> {
    let (start, end) = (EVENTS.get(start)?, EVENTS.get(end)?);
    out.set(end.milliseconds_since(&start)?)
}
