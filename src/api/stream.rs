//! `cuStream*`, apart from memory operations and capture, and host functions.

use super::args::attribute::{
    attribute_value, cache_policy, clamp_priority, inherited_attribute, is_remote_domain,
    sync_domain_map,
};
use super::args::node::{host_function, host_task};
use super::args::prelude::*;
use super::args::stream::NewStream;
use crate::context::{self, GreenContext, STREAMS};
use crate::graph::capture;
use crate::launch;
use crate::marker::WaitPolicy;
use crate::stream::{Attributes, Role, Stream};
use crate::trace::resource::{self, Change};

#[entry(clears(out))]
fn cuStreamCreate(out: Out<NewStream>, flags: u32) -> Result<()> {
    cuStreamCreateWithPriority(out, flags, 0)
}

#[entry(clears(out))]
fn cuStreamCreateWithPriority(out: Out<NewStream>, flags: u32, priority: i32) -> Result<()> {
    let (context, out) = (Context::current()?, out.required()?);
    ensure!(flags <= CU_STREAM_NON_BLOCKING, Error::InvalidValue);
    let priority = clamp_priority(&context, priority);
    if let Some(green) = GreenContext::find_or_current(Handle::NULL) {
        return out.set(NewStream(green.create_stream(priority)?));
    }
    let role = if flags == CU_STREAM_NON_BLOCKING { Role::NonBlocking } else { Role::Blocking };
    let stream = Stream::new(&context.scheduler, role, priority)?;
    let handle = STREAMS.insert(stream)?;
    resource::announce(context.handle, Change::StreamCreated(handle));
    out.set(NewStream(handle))
}

#[entry(cuStreamDestroy)]
fn cuStreamDestroy_v2(handle: Handle) -> Result<()> {
    let Some(stream) = STREAMS.find(handle) else { return context::forget_detached(handle) };
    resource::announce(stream.scheduler.context, Change::StreamEnding(handle));
    let stream = STREAMS.remove(handle).ok_or(Error::InvalidHandle)?;
    capture::abandon(&stream);
    stream.scheduler.status()
}

#[entry(cuStreamQuery_ptsz, in_host_function)]
fn cuStreamQuery(stream: StreamArg) -> Result<()> {
    let queue = stream.get()?;
    capture::refuse_unsafe_call()?;
    ensure!(queue.stream().is_idle()?, Error::NotReady);
    Ok(())
}

#[entry(cuStreamSynchronize_ptsz)]
fn cuStreamSynchronize(stream: StreamArg) -> Result<()> {
    let queue = stream.get().inspect_err(|_| stream.wait_for_callbacks())?;
    capture::refuse_unsafe_call()?;
    queue.synchronize()
}

#[entry(cuStreamGetFlags_ptsz)]
fn cuStreamGetFlags(stream: StreamArg, out: Out<u32>) -> Result<()> {
    out.set(if stream.get()?.stream().role == Role::NonBlocking {
        CU_STREAM_NON_BLOCKING
    } else {
        0
    })
}

#[entry(cuStreamGetPriority_ptsz)]
fn cuStreamGetPriority(stream: StreamArg, out: Out<i32>) -> Result<()> {
    out.set(stream.capturable()?.stream().attributes().priority)
}

#[entry(cuStreamGetId_ptsz)]
fn cuStreamGetId(stream: StreamArg, out: Out<u64>) -> Result<()> {
    out.set(stream.get()?.stream().id)
}

#[entry(cuStreamGetDevice_ptsz)]
fn cuStreamGetDevice(stream: StreamArg, out: Out<i32>) -> Result<()> {
    out.set(stream.get()?.context.device.ordinal as i32)
}

#[entry(cuStreamGetCtx_ptsz)]
fn cuStreamGetCtx(stream: StreamArg, out: Out<Handle>) -> Result<()> {
    out.set(stream.capturable()?.context_handle())
}

#[entry(cuStreamGetCtx_v2_ptsz)]
fn cuStreamGetCtx_v2(
    stream: StreamArg,
    out: Out<Handle>,
    green_context: Out<Handle>,
) -> Result<()> {
    let queue = stream.capturable()?;
    out.set(queue.context.handle)?;
    green_context.set_optional(queue.stream().partition.green_context);
    Ok(())
}

#[entry]
fn cuStreamGetGreenCtx(stream: StreamArg, out: Out<Handle>) -> Result<()> {
    out.set(stream.capturable()?.stream().partition.green_context)
}

/// What NVIDIA's driver gives as the policy of a stream that follows its context.
const FOLLOWS_CONTEXT: CUsynchronizationPolicy = u32::MAX;
const WAIT_POLICIES: [(CUsynchronizationPolicy, Option<WaitPolicy>); 5] = [
    (FOLLOWS_CONTEXT, None),
    (CU_SYNC_POLICY_AUTO, Some(WaitPolicy::Auto)),
    (CU_SYNC_POLICY_SPIN, Some(WaitPolicy::Spin)),
    (CU_SYNC_POLICY_YIELD, Some(WaitPolicy::Yield)),
    (CU_SYNC_POLICY_BLOCKING_SYNC, Some(WaitPolicy::Block)),
];

#[entry(cuStreamGetAttribute_ptsz)]
fn cuStreamGetAttribute(
    stream: StreamArg,
    id: u32,
    out: Out<CUlaunchAttributeValue>,
) -> Result<()> {
    let own = stream.capturable()?.stream().attributes();
    if id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY {
        let row = WAIT_POLICIES.iter().find(|(_, policy)| *policy == own.wait_policy);
        return out.set(attribute_value!(syncPolicy = row.map_or(FOLLOWS_CONTEXT, |row| row.0)));
    }
    out.set(inherited_attribute(&own, id).ok_or(Error::InvalidValue)?)
}

#[entry(cuStreamSetAttribute_ptsz)]
fn cuStreamSetAttribute(
    stream: StreamArg,
    id: u32,
    value: In<CUlaunchAttributeValue>,
) -> Result<()> {
    let (queue, value) = (stream.capturable()?, value.get()?);
    queue.stream().change_attributes(|own| {
        match id {
            CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => {
                own.cache_policy = cache_policy(&queue.context, value)?;
                [own.access_policy, _] = zerocopy::transmute!(*value.pad());
            }
            CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY => {
                let row = WAIT_POLICIES.iter().find(|(number, _)| number == value.syncPolicy());
                own.wait_policy = row.ok_or(Error::InvalidValue)?.1;
            }
            CU_LAUNCH_ATTRIBUTE_PRIORITY => {
                own.priority = clamp_priority(&queue.context, *value.priority())
            }
            CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP => {
                own.sync_domains.map = sync_domain_map(&queue.context, value)?
            }
            CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN => {
                own.sync_domains.is_remote = is_remote_domain(value)?
            }
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    })
}

#[entry(cuStreamCopyAttributes_ptsz)]
fn cuStreamCopyAttributes(to: StreamArg, from: StreamArg) -> Result<()> {
    let (to, from) = (to.capturable()?, from.capturable()?);
    ensure!(to.context_handle() == from.context_handle(), Error::InvalidValue);
    let copy: Attributes = from.stream().attributes();
    to.stream().change_attributes(|own| *own = copy);
    Ok(())
}

#[entry(cuLaunchHostFunc_ptsz)]
fn cuLaunchHostFunc(stream: StreamArg, function: CUhostFn, data: usize) -> Result<()> {
    cuLaunchHostFunc_v2(stream, function, data, CU_HOST_TASK_BLOCKING)
}

#[entry(cuLaunchHostFunc_v2_ptsz)]
fn cuLaunchHostFunc_v2(
    stream: StreamArg,
    function: CUhostFn,
    data: usize,
    mode: u32,
) -> Result<()> {
    let params = CUDA_HOST_NODE_PARAMS_v2 { r#fn: function, userData: data as u64, syncMode: mode };
    let (queue, call) = (stream.capturable()?, host_function(&params)?);
    queue.submit(|| call.queue(&queue.context, &mut queue.stream().lock()?), || host_task(&params))
}

/// The callback runs even if the context has failed, and is passed the error.
#[entry(cuStreamAddCallback_ptsz)]
fn cuStreamAddCallback(
    stream: Handle,
    callback: CUstreamCallback,
    data: usize,
    flags: u32,
    default: DefaultStream,
) -> Result<()> {
    let queue = StreamArg(stream).or_default(default).capturable()?;
    let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
    ensure!(!queue.is_captured(), Error::StreamCaptureUnsupported);
    launch::call_on_host(&queue.context, &mut queue.stream().lock()?, move |status| {
        callback(stream.0, status.err().map_or(0, |error| error as u32), data)
    })
}
