//! `cuCtx*` and `cuDevicePrimaryCtx*`.

use std::sync::atomic::Ordering;

use super::args::prelude::*;
use super::args::whole_context::WholeContext;
use crate::context::{self, Flags, GreenContext, Limit, primary};
use crate::device::resources::SmSet;

/// What every context made through the present API reports.
const API_VERSION: u32 = 3020;

#[entry(cuCtxCreate)]
fn cuCtxCreate_v2(out: Out<Handle>, flags: u32, device: DeviceArg) -> Result<()> {
    let (out, flags) = (out.required()?, Flags::new(flags)?);
    let handle = Context::create(device.get()?, flags)?.handle;
    context::push(handle);
    out.set(handle)
}

#[entry]
fn cuCtxCreate_v3(
    out: Out<Handle>,
    _affinities: In<CUexecAffinityParam>,
    count: i32,
    flags: u32,
    device: DeviceArg,
) -> Result<()> {
    refuse_affinities(count)?;
    cuCtxCreate_v2(out, flags, device)
}

fn refuse_affinities(count: i32) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    Err(Error::NotSupported.report("execution affinity needs an MPS server: use a green context"))
}

#[entry]
fn cuCtxCreate_v4(
    out: Out<Handle>,
    parameters: In<CUctxCreateParams>,
    flags: u32,
    device: DeviceArg,
) -> Result<()> {
    if let Some(parameters) = parameters.optional() {
        if !parameters.cigParams.is_null() {
            return Err(Error::NotSupported.report("graphics interop is not supported"));
        }
        if !parameters.execAffinityParams.is_null() {
            refuse_affinities(parameters.numExecAffinityParams)?;
        }
    }
    cuCtxCreate_v2(out, flags, device)
}

#[entry(cuCtxDestroy)]
fn cuCtxDestroy_v2(context: Handle) -> Result<()> {
    ensure!(!context.is_null(), Error::InvalidValue);
    Context::destroy(context)?;
    if context::current_handle() == context {
        context::pop()?;
    }
    Ok(())
}

#[entry]
fn cuCtxAttach(out: Out<Handle>, flags: u32) -> Result<()> {
    let context = Context::current()?;
    ensure!(flags == 0, Error::InvalidValue);
    out.set(context::current_handle())?;
    context.attachments.fetch_add(1, Ordering::Relaxed);
    Ok(())
}

/// Destroys the context once it has no attachment left. That is not how a primary context ends.
#[entry]
fn cuCtxDetach(handle: Handle) -> Result<()> {
    let context = Context::get(context::current_handle())?;
    ensure!(handle == context::current_handle(), Error::InvalidContext);
    let fewer = |count: u32| count.checked_sub(1);
    let is_last =
        context.attachments.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer).is_err();
    let is_primary = primary::with_handle(context.handle).is_some();
    drop(context);
    if is_last && !is_primary { cuCtxDestroy_v2(handle) } else { Ok(()) }
}

/// The device and flags of a context, which a primary one has even while it is inactive.
fn identify(handle: Handle) -> Result<(&'static Device, u32)> {
    Context::get(handle).map(|context| (context.device, context.flags().bits())).or_else(|error| {
        let primary = primary::with_handle(handle).ok_or(error)?;
        Ok((primary.device, primary.flags().bits() | Flags::MAP_HOST))
    })
}

#[entry(cuCtxPushCurrent)]
fn cuCtxPushCurrent_v2(context: Handle) -> Result<()> {
    ensure!(!context.is_null(), Error::InvalidValue);
    identify(context).map_err(|_| Error::InvalidContext)?;
    context::push(context);
    Ok(())
}

#[entry(cuCtxPopCurrent)]
fn cuCtxPopCurrent_v2(out: Out<Handle>) -> Result<()> {
    context::pop().map(|context| out.set_optional(context))
}

#[entry]
fn cuCtxSetCurrent(context: Handle) -> Result<()> {
    ensure!(context.is_null() || identify(context).is_ok(), Error::InvalidContext);
    context::set_current(context);
    Ok(())
}

#[entry]
fn cuCtxGetCurrent(out: Out<Handle>) -> Result<()> {
    out.set(context::current_handle())
}

#[entry]
fn cuCtxGetDevice(out: Out<i32>) -> Result<()> {
    cuCtxGetDevice_v2(out, Handle::NULL)
}

#[entry]
fn cuCtxGetDevice_v2(out: Out<i32>, context: Handle) -> Result<()> {
    let context = if context.is_null() { context::current_handle() } else { context };
    out.set(identify(context)?.0.ordinal as i32)
}

#[entry]
fn cuCtxGetFlags(out: Out<u32>) -> Result<()> {
    out.set(identify(context::current_handle())?.1)
}

#[entry]
fn cuCtxSetFlags(flags: u32) -> Result<()> {
    let (context, flags) = (Context::current()?, Flags::new(flags)?);
    match primary::with_handle(context.handle) {
        Some(primary) => primary.set_flags(flags),
        None => context.set_flags(flags),
    }
    Ok(())
}

#[entry]
fn cuCtxGetId(context: Handle, out: Out<u64>) -> Result<()> {
    match GreenContext::find_or_current(context) {
        Some(green) => out.set(green.id),
        None => out.set(Context::get_or_current(context)?.id),
    }
}

#[entry]
fn cuCtxGetExecAffinity(out: Out<CUexecAffinityParam>, kind: u32) -> Result<()> {
    let (device, out) = (Context::current()?.device, out.required()?);
    ensure!(kind == CU_EXEC_AFFINITY_TYPE_SM_COUNT, Error::UnsupportedExecAffinity);
    let sms = match GreenContext::find_or_current(Handle::NULL) {
        Some(green) => green.resources.sms,
        None => SmSet::whole(device)?,
    };
    let count = CUexecAffinitySmCount { val: sms.count() };
    out.set(CUexecAffinityParam {
        r#type: kind,
        param: AffinityValue::with(|own| own.smCount = count),
    })
}

#[entry]
fn cuCtxGetApiVersion(context: Handle, out: Out<u32>) -> Result<()> {
    // The runtime takes this error as the sign that a primary context was reset under it.
    Context::get_or_current(context).map_err(|_| Error::InvalidContext)?;
    out.set(API_VERSION)
}

#[entry]
fn cuCtxSynchronize() -> Result<()> {
    cuCtxSynchronize_v2(Handle::NULL)
}

#[entry]
fn cuCtxSynchronize_v2(context: Handle) -> Result<()> {
    WholeContext::get(context)?.synchronize()
}

#[entry]
fn cuCtxRecordEvent(context: Handle, event: Handle) -> Result<()> {
    WholeContext::get(context)?.record(event)
}

#[entry]
fn cuCtxWaitEvent(context: Handle, event: Handle) -> Result<()> {
    WholeContext::get(context)?.wait_for(event)
}

#[entry]
fn cuCtxGetLimit(out: Out<u64>, limit: u32) -> Result<()> {
    let context = Context::current()?;
    out.set(context.limit(Limit::from_number(limit, &context)?))
}

#[entry(unsafe_in_capture)]
fn cuCtxSetLimit(limit: u32, value: u64) -> Result<()> {
    let context = Context::current()?;
    context.set_limit(Limit::from_number(limit, &context)?, value)
}

#[entry]
fn cuCtxGetStreamPriorityRange(min: Out<i32>, greatest: Out<i32>) -> Result<()> {
    greatest.set_optional(Context::current()?.device.gpu.generation().limits().greatest_priority);
    min.set_optional(0);
    Ok(())
}

#[entry]
fn cuCtxGetCacheConfig(out: Out<u32>) -> Result<()> {
    out.set(Context::current()?.cache_config.load(Ordering::Relaxed))
}

#[entry(unsafe_in_capture)]
fn cuCtxSetCacheConfig(config: u32) -> Result<()> {
    let context = Context::current()?;
    ensure!(config <= CU_FUNC_CACHE_PREFER_EQUAL, Error::InvalidValue);
    context.cache_config.store(config, Ordering::Relaxed);
    Ok(())
}

/// Current GPUs have only banks of four bytes.
#[entry]
fn cuCtxGetSharedMemConfig(out: Out<u32>) -> Result<()> {
    Context::current()?;
    out.set(CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE)
}

/// As documented, this does nothing on a GPU whose bank size is fixed.
#[entry(unsafe_in_capture)]
fn cuCtxSetSharedMemConfig(config: u32) -> Result<()> {
    Context::current().and(if config <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE {
        Ok(())
    } else {
        Err(Error::InvalidValue)
    })
}

/// A hint that Ferrule does not pass on: NVIDIA's driver runs a kernel whose instruction PTX lacks.
#[entry]
fn cuCtxResetPersistingL2Cache() -> Result<()> {
    Context::current().map(drop)
}

#[entry]
fn cuDevicePrimaryCtxRetain(out: Out<Handle>, device: DeviceArg) -> Result<()> {
    let (primary, out) = (primary::of(device.get()?), out.required()?);
    primary.retain()?;
    out.set(primary.handle)
}

#[entry(cuDevicePrimaryCtxRelease_v2)]
fn cuDevicePrimaryCtxRelease(device: DeviceArg) -> Result<()> {
    primary::of(device.get()?).release()
}

#[entry(cuDevicePrimaryCtxReset_v2)]
fn cuDevicePrimaryCtxReset(device: DeviceArg) -> Result<()> {
    let device = device.get()?;
    let is_in_use = GreenContext::all_on(device).next().is_some();
    ensure!(!is_in_use, Error::NotPermitted.because("the device has green contexts"));
    primary::of(device).reset();
    Ok(())
}

#[entry(cuDevicePrimaryCtxSetFlags_v2)]
fn cuDevicePrimaryCtxSetFlags(device: DeviceArg, flags: u32) -> Result<()> {
    let primary = primary::of(device.get()?);
    ensure!(flags & Flags::MAP_HOST == 0, Error::InvalidValue);
    Flags::new(flags).map(|flags| primary.set_flags(flags))
}

#[entry]
fn cuDevicePrimaryCtxGetState(device: DeviceArg, flags: Out<u32>, active: Out<i32>) -> Result<()> {
    let primary = primary::of(device.get()?);
    flags.set(primary.flags().bits())?;
    active.set(primary.is_active().into())
}
