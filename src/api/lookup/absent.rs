//! The answers of calls for what a machine may lack, as NVIDIA's driver gives them on such a machine.
//! Programs test for these codes, and then do without.

use std::sync::Once;

use crate::api::args::call::{Allowed, call, refuse};
use crate::api::args::prelude::*;

pub(super) struct Absence {
    /// What the machine would lack.
    pub lack: &'static str,
    /// Whether the call fails first for want of a current context.
    needs_context: bool,
    error: Error,
    /// Without any `_ptsz` or `_ptds`.
    symbols: &'static [&'static str],
}

const fn absence(
    lack: &'static str,
    needs_context: bool,
    error: Error,
    symbols: &'static [&'static str],
) -> Absence {
    Absence { lack, needs_context, error, symbols }
}

pub(super) const GRAPHICS: &str = "graphics interop";

#[rustfmt::skip]
const ABSENCES: [Absence; 14] = [
    absence(GRAPHICS, false, Error::OperatingSystem, &[
        "cuGLCtxCreate", "cuGLCtxCreate_v2", "cuGLGetDevices", "cuGLGetDevices_v2",
    ]),
    absence(GRAPHICS, true, Error::OperatingSystem, &[
        "cuGLInit", "cuGLRegisterBufferObject", "cuGraphicsGLRegisterBuffer",
        "cuGraphicsGLRegisterImage",
    ]),
    absence(GRAPHICS, true, Error::InvalidValue, &[
        "cuGLMapBufferObject_v2", "cuGLMapBufferObjectAsync_v2", "cuGLSetBufferObjectMapFlags",
        "cuGLUnmapBufferObject", "cuGLUnmapBufferObjectAsync", "cuGLUnregisterBufferObject",
    ]),
    absence(GRAPHICS, false, Error::InvalidHandle, &[
        "cuEGLStreamConsumerAcquireFrame", "cuEGLStreamConsumerConnect",
        "cuEGLStreamConsumerConnectWithFlags", "cuEGLStreamConsumerDisconnect",
        "cuEGLStreamConsumerReleaseFrame", "cuEGLStreamProducerConnect",
        "cuEGLStreamProducerDisconnect", "cuEGLStreamProducerPresentFrame",
        "cuEGLStreamProducerReturnFrame", "cuGraphicsResourceGetMappedEglFrame",
        "cuGraphicsResourceGetMappedMipmappedArray", "cuGraphicsResourceGetMappedPointer",
        "cuGraphicsResourceGetMappedPointer_v2", "cuGraphicsResourceSetMapFlags",
        "cuGraphicsResourceSetMapFlags_v2", "cuGraphicsSubResourceGetMappedArray",
        "cuGraphicsUnregisterResource",
    ]),
    absence(GRAPHICS, true, Error::Unknown, &["cuGraphicsEGLRegisterImage"]),
    absence(GRAPHICS, false, Error::Unknown, &["cuVDPAUCtxCreate_v2", "cuVDPAUGetDevice"]),
    absence(GRAPHICS, false, Error::OutOfMemory, &["cuVDPAUCtxCreate"]),
    absence(GRAPHICS, false, Error::InvalidContext, &[
        "cuGLMapBufferObject", "cuGLMapBufferObjectAsync", "cuGraphicsVDPAURegisterOutputSurface",
        "cuGraphicsVDPAURegisterVideoSurface",
    ]),
    absence("multicast through NVSwitches", false, Error::NotSupported, &[
        "cuMulticastAddDevice", "cuMulticastBindAddr", "cuMulticastBindAddr_v2",
        "cuMulticastBindMem", "cuMulticastBindMem_v2", "cuMulticastCreate",
        "cuMulticastGetGranularity", "cuMulticastUnbind",
    ]),
    absence("decompression by the GPU", false, Error::NotSupported, &["cuMemBatchDecompressAsync"]),
    absence("a device id of Windows", false, Error::NotSupported, &["cuDeviceGetLuid"]),
    absence("NvSciSync", false, Error::NotSupported, &["cuDeviceGetNvSciSyncAttributes"]),
    absence("the profiler of CUDA 4", false, Error::NotSupported, &["cuProfilerInitialize"]),
    // The forms from before CUDA 3.2.
    absence("a context of 32-bit addresses", false, Error::InvalidContext, &[
        "cuArray3DCreate", "cuArray3DGetDescriptor", "cuArrayCreate", "cuArrayGetDescriptor",
        "cuMemAlloc", "cuMemAllocHost", "cuMemAllocPitch", "cuMemFree", "cuMemGetAddressRange",
        "cuMemGetInfo", "cuMemHostGetDevicePointer", "cuMemcpy2D", "cuMemcpy2DAsync",
        "cuMemcpy2DUnaligned", "cuMemcpy3D", "cuMemcpy3DAsync", "cuMemcpyAtoA", "cuMemcpyAtoD",
        "cuMemcpyAtoH", "cuMemcpyAtoHAsync", "cuMemcpyDtoA", "cuMemcpyDtoD", "cuMemcpyDtoDAsync",
        "cuMemcpyDtoH", "cuMemcpyDtoHAsync", "cuMemcpyHtoA", "cuMemcpyHtoAAsync", "cuMemcpyHtoD",
        "cuMemcpyHtoDAsync", "cuMemsetD16", "cuMemsetD2D16", "cuMemsetD2D32", "cuMemsetD2D8",
        "cuMemsetD32", "cuMemsetD8", "cuModuleGetGlobal", "cuTexRefGetAddress",
        "cuTexRefSetAddress", "cuTexRefSetAddress2D",
    ]),
];

impl Absence {
    pub fn of(symbol: &str) -> Option<&'static Self> {
        let symbol = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        ABSENCES.iter().find(|absence| absence.symbols.contains(&symbol))
    }

    /// For any symbol that is not built. The code may not tell a user why the call fails, so the
    /// first failure says that.
    pub fn answer(symbol: &'static str, said: &Once) -> u32 {
        let Some(absence) = Self::of(symbol) else { return refuse(symbol, said) };
        call(symbol, Allowed::AfterInit, || {
            if absence.needs_context {
                Context::current()?;
            }
            said.call_once(|| {
                log::warn!("{symbol} needs {}, which is not supported", absence.lack)
            });
            Err(absence.error)
        })
    }
}
