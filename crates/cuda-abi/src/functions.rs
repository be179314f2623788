//! The parameters of each entry point that the driver implements. All return a `CUresult`.

use std::ffi::{c_char, c_void};

use crate::layout::{CType, Layout};
use crate::*;

macro_rules! functions {
    ($($($name:ident)|+: $parameters:tt;)*) => {
        $($(pub const $name: &[Layout] = functions!(@$parameters);)+)*

        pub const ALL: &[(&str, &[Layout])] = &[$($((stringify!($name), $name),)+)*];
    };
    (@($($type:ty),*)) => {
        &[$(<$type as CType>::LAYOUT),*]
    };
}

functions! {
    cuArray3DCreate_v2: (*mut CUarray, *const CUDA_ARRAY3D_DESCRIPTOR);
    cuArray3DGetDescriptor_v2: (*mut CUDA_ARRAY3D_DESCRIPTOR, CUarray);
    cuArrayCreate_v2: (*mut CUarray, *const CUDA_ARRAY_DESCRIPTOR);
    cuArrayDestroy: (CUarray);
    cuArrayGetDescriptor_v2: (*mut CUDA_ARRAY_DESCRIPTOR, CUarray);
    cuArrayGetMemoryRequirements: (*mut CUDA_ARRAY_MEMORY_REQUIREMENTS, CUarray, CUdevice);
    cuArrayGetPlane: (*mut CUarray, CUarray, u32);
    cuArrayGetSparseProperties: (*mut CUDA_ARRAY_SPARSE_PROPERTIES, CUarray);
    cuCoredumpDeregisterCompleteCallback | cuCoredumpDeregisterStartCallback:
        (CUcoredumpCallbackHandle);
    cuCoredumpGetAttribute | cuCoredumpGetAttributeGlobal:
        (CUcoredumpSettings, *mut c_void, *mut size_t);
    cuCoredumpRegisterCompleteCallback | cuCoredumpRegisterStartCallback:
        (CUcoredumpStatusCallback, *mut c_void, *mut CUcoredumpCallbackHandle);
    cuCoredumpSetAttribute | cuCoredumpSetAttributeGlobal:
        (CUcoredumpSettings, *mut c_void, *mut size_t);
    cuCtxAttach: (*mut CUcontext, u32);
    cuCtxCreate: (*mut CUcontext, u32, CUdevice);
    cuCtxCreate_v2: (*mut CUcontext, u32, CUdevice);
    cuCtxCreate_v3: (*mut CUcontext, *mut CUexecAffinityParam, i32, u32, CUdevice);
    cuCtxCreate_v4: (*mut CUcontext, *mut CUctxCreateParams, u32, CUdevice);
    cuCtxDestroy: (CUcontext);
    cuCtxDestroy_v2: (CUcontext);
    cuCtxDetach: (CUcontext);
    cuCtxDisablePeerAccess: (CUcontext);
    cuCtxEnablePeerAccess: (CUcontext, u32);
    cuCtxFromGreenCtx: (*mut CUcontext, CUgreenCtx);
    cuCtxGetApiVersion: (CUcontext, *mut u32);
    cuCtxGetCacheConfig: (*mut CUfunc_cache);
    cuCtxGetCurrent: (*mut CUcontext);
    cuCtxGetDevice: (*mut CUdevice);
    cuCtxGetDevice_v2: (*mut CUdevice, CUcontext);
    cuCtxGetDevResource: (CUcontext, *mut CUdevResource, CUdevResourceType);
    cuCtxGetExecAffinity: (*mut CUexecAffinityParam, CUexecAffinityType);
    cuCtxGetFlags: (*mut u32);
    cuCtxGetId: (CUcontext, *mut u64);
    cuCtxGetLimit: (*mut size_t, CUlimit);
    cuCtxGetSharedMemConfig: (*mut CUsharedconfig);
    cuCtxGetStreamPriorityRange: (*mut i32, *mut i32);
    cuCtxPopCurrent: (*mut CUcontext);
    cuCtxPopCurrent_v2: (*mut CUcontext);
    cuCtxPushCurrent: (CUcontext);
    cuCtxPushCurrent_v2: (CUcontext);
    cuCtxRecordEvent: (CUcontext, CUevent);
    cuCtxResetPersistingL2Cache: ();
    cuCtxSetCacheConfig: (CUfunc_cache);
    cuCtxSetCurrent: (CUcontext);
    cuCtxSetFlags: (u32);
    cuCtxSetLimit: (CUlimit, size_t);
    cuCtxSetSharedMemConfig: (CUsharedconfig);
    cuCtxSynchronize: ();
    cuCtxSynchronize_v2: (CUcontext);
    cuCtxWaitEvent: (CUcontext, CUevent);
    cuDestroyExternalMemory: (CUexternalMemory);
    cuDestroyExternalSemaphore: (CUexternalSemaphore);
    cuDeviceCanAccessPeer: (*mut i32, CUdevice, CUdevice);
    cuDeviceComputeCapability: (*mut i32, *mut i32, CUdevice);
    cuDeviceGet: (*mut CUdevice, i32);
    cuDeviceGetAttribute: (*mut i32, CUdevice_attribute, CUdevice);
    cuDeviceGetByPCIBusId: (*mut CUdevice, *const c_char);
    cuDeviceGetCount: (*mut i32);
    cuDeviceGetDefaultMemPool: (*mut CUmemoryPool, CUdevice);
    cuDeviceGetDevResource: (CUdevice, *mut CUdevResource, CUdevResourceType);
    cuDeviceGetExecAffinitySupport: (*mut i32, CUexecAffinityType, CUdevice);
    cuDeviceGetGraphMemAttribute: (CUdevice, CUgraphMem_attribute, *mut c_void);
    cuDeviceGetHostAtomicCapabilities: (*mut u32, *const CUatomicOperation, u32, CUdevice);
    cuDeviceGetMemPool: (*mut CUmemoryPool, CUdevice);
    cuDeviceGetName: (*mut c_char, i32, CUdevice);
    cuDeviceGetP2PAtomicCapabilities: (*mut u32, *const CUatomicOperation, u32, CUdevice, CUdevice);
    cuDeviceGetP2PAttribute: (*mut i32, CUdevice_P2PAttribute, CUdevice, CUdevice);
    cuDeviceGetPCIBusId: (*mut c_char, i32, CUdevice);
    cuDeviceGetProperties: (*mut CUdevprop, CUdevice);
    cuDeviceGetTexture1DLinearMaxWidth: (*mut size_t, CUarray_format, u32, CUdevice);
    cuDeviceGetUuid: (*mut CUuuid, CUdevice);
    cuDeviceGetUuid_v2: (*mut CUuuid, CUdevice);
    cuDeviceGraphMemTrim: (CUdevice);
    cuDevicePrimaryCtxGetState: (CUdevice, *mut u32, *mut i32);
    cuDevicePrimaryCtxRelease: (CUdevice);
    cuDevicePrimaryCtxRelease_v2: (CUdevice);
    cuDevicePrimaryCtxReset: (CUdevice);
    cuDevicePrimaryCtxReset_v2: (CUdevice);
    cuDevicePrimaryCtxRetain: (*mut CUcontext, CUdevice);
    cuDevicePrimaryCtxSetFlags: (CUdevice, u32);
    cuDevicePrimaryCtxSetFlags_v2: (CUdevice, u32);
    cuDeviceRegisterAsyncNotification:
        (CUdevice, CUasyncCallback, *mut c_void, *mut CUasyncCallbackHandle);
    cuDeviceSetGraphMemAttribute: (CUdevice, CUgraphMem_attribute, *mut c_void);
    cuDeviceSetMemPool: (CUdevice, CUmemoryPool);
    cuDeviceTotalMem: (*mut u32, CUdevice);
    cuDeviceTotalMem_v2: (*mut size_t, CUdevice);
    cuDeviceUnregisterAsyncNotification: (CUdevice, CUasyncCallbackHandle);
    cuDevResourceGenerateDesc: (*mut CUdevResourceDesc, *mut CUdevResource, u32);
    cuDevSmResourceSplit:
        (*mut CUdevResource, u32, *const CUdevResource, *mut CUdevResource, u32,
         *mut CU_DEV_SM_RESOURCE_GROUP_PARAMS);
    cuDevSmResourceSplitByCount:
        (*mut CUdevResource, *mut u32, *const CUdevResource, *mut CUdevResource, u32, u32);
    cuDriverGetVersion: (*mut i32);
    cuEventCreate: (*mut CUevent, u32);
    cuEventDestroy: (CUevent);
    cuEventDestroy_v2: (CUevent);
    cuEventElapsedTime: (*mut f32, CUevent, CUevent);
    cuEventElapsedTime_v2: (*mut f32, CUevent, CUevent);
    cuEventQuery: (CUevent);
    cuEventRecord | cuEventRecord_ptsz: (CUevent, CUstream);
    cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz: (CUevent, CUstream, u32);
    cuEventSynchronize: (CUevent);
    cuExternalMemoryGetMappedBuffer:
        (*mut CUdeviceptr, CUexternalMemory, *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC);
    cuExternalMemoryGetMappedMipmappedArray:
        (*mut CUmipmappedArray, CUexternalMemory, *const CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC);
    cuFlushGPUDirectRDMAWrites: (CUflushGPUDirectRDMAWritesTarget, CUflushGPUDirectRDMAWritesScope);
    cuFuncGetAttribute: (*mut i32, CUfunction_attribute, CUfunction);
    cuFuncGetModule: (*mut CUmodule, CUfunction);
    cuFuncGetName: (*mut *const c_char, CUfunction);
    cuFuncGetParamCount: (CUfunction, *mut size_t);
    cuFuncGetParamInfo: (CUfunction, size_t, *mut size_t, *mut size_t);
    cuFuncIsLoaded: (*mut CUfunctionLoadingState, CUfunction);
    cuFuncLoad: (CUfunction);
    cuFuncSetAttribute: (CUfunction, CUfunction_attribute, i32);
    cuFuncSetBlockShape: (CUfunction, i32, i32, i32);
    cuFuncSetCacheConfig: (CUfunction, CUfunc_cache);
    cuFuncSetSharedMemConfig: (CUfunction, CUsharedconfig);
    cuFuncSetSharedSize: (CUfunction, u32);
    cuGetErrorName: (CUresult, *mut *const c_char);
    cuGetErrorString: (CUresult, *mut *const c_char);
    cuGetExportTable: (*mut *const c_void, *const CUuuid);
    cuGetProcAddress: (*const c_char, *mut *mut c_void, i32, u64);
    cuGetProcAddress_v2: (*const c_char, *mut *mut c_void, i32, u64,
        *mut CUdriverProcAddressQueryResult);
    cuGraphAddBatchMemOpNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_BATCH_MEM_OP_NODE_PARAMS);
    cuGraphAddChildGraphNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t, CUgraph);
    cuGraphAddDependencies: (CUgraph, *const CUgraphNode, *const CUgraphNode, size_t);
    cuGraphAddDependencies_v2: (CUgraph, *const CUgraphNode, *const CUgraphNode,
        *const CUgraphEdgeData, size_t);
    cuGraphAddEmptyNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t);
    cuGraphAddEventRecordNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t, CUevent);
    cuGraphAddEventWaitNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t, CUevent);
    cuGraphAddExternalSemaphoresSignalNode:
        (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
         *const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS);
    cuGraphAddExternalSemaphoresWaitNode:
        (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
         *const CUDA_EXT_SEM_WAIT_NODE_PARAMS);
    cuGraphAddHostNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_HOST_NODE_PARAMS);
    cuGraphAddKernelNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphAddKernelNode_v2: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphAddMemAllocNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *mut CUDA_MEM_ALLOC_NODE_PARAMS);
    cuGraphAddMemFreeNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t, CUdeviceptr);
    cuGraphAddMemcpyNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_MEMCPY3D, CUcontext);
    cuGraphAddMemsetNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t,
        *const CUDA_MEMSET_NODE_PARAMS, CUcontext);
    cuGraphAddNode: (*mut CUgraphNode, CUgraph, *const CUgraphNode, size_t, *mut CUgraphNodeParams);
    cuGraphAddNode_v2: (*mut CUgraphNode, CUgraph, *const CUgraphNode, *const CUgraphEdgeData,
        size_t, *mut CUgraphNodeParams);
    cuGraphBatchMemOpNodeGetParams: (CUgraphNode, *mut CUDA_BATCH_MEM_OP_NODE_PARAMS);
    cuGraphBatchMemOpNodeSetParams: (CUgraphNode, *const CUDA_BATCH_MEM_OP_NODE_PARAMS);
    cuGraphChildGraphNodeGetGraph: (CUgraphNode, *mut CUgraph);
    cuGraphClone: (*mut CUgraph, CUgraph);
    cuGraphConditionalHandleCreate: (*mut CUgraphConditionalHandle, CUgraph, CUcontext, u32, u32);
    cuGraphCreate: (*mut CUgraph, u32);
    cuGraphDebugDotPrint: (CUgraph, *const c_char, u32);
    cuGraphDestroy: (CUgraph);
    cuGraphDestroyNode: (CUgraphNode);
    cuGraphEventRecordNodeGetEvent: (CUgraphNode, *mut CUevent);
    cuGraphEventRecordNodeSetEvent: (CUgraphNode, CUevent);
    cuGraphEventWaitNodeGetEvent: (CUgraphNode, *mut CUevent);
    cuGraphEventWaitNodeSetEvent: (CUgraphNode, CUevent);
    cuGraphExecBatchMemOpNodeSetParams: (CUgraphExec, CUgraphNode,
        *const CUDA_BATCH_MEM_OP_NODE_PARAMS);
    cuGraphExecChildGraphNodeSetParams: (CUgraphExec, CUgraphNode, CUgraph);
    cuGraphExecDestroy: (CUgraphExec);
    cuGraphExecEventRecordNodeSetEvent: (CUgraphExec, CUgraphNode, CUevent);
    cuGraphExecEventWaitNodeSetEvent: (CUgraphExec, CUgraphNode, CUevent);
    cuGraphExecExternalSemaphoresSignalNodeSetParams:
        (CUgraphExec, CUgraphNode, *const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS);
    cuGraphExecExternalSemaphoresWaitNodeSetParams:
        (CUgraphExec, CUgraphNode, *const CUDA_EXT_SEM_WAIT_NODE_PARAMS);
    cuGraphExecGetFlags: (CUgraphExec, *mut u64);
    cuGraphExecGetId: (CUgraphExec, *mut u32);
    cuGraphExecHostNodeSetParams: (CUgraphExec, CUgraphNode, *const CUDA_HOST_NODE_PARAMS);
    cuGraphExecKernelNodeSetParams: (CUgraphExec, CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphExecKernelNodeSetParams_v2: (CUgraphExec, CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphExecMemcpyNodeSetParams: (CUgraphExec, CUgraphNode, *const CUDA_MEMCPY3D, CUcontext);
    cuGraphExecMemsetNodeSetParams: (CUgraphExec, CUgraphNode, *const CUDA_MEMSET_NODE_PARAMS,
        CUcontext);
    cuGraphExecNodeSetParams: (CUgraphExec, CUgraphNode, *mut CUgraphNodeParams);
    cuGraphExecUpdate: (CUgraphExec, CUgraph, *mut CUgraphNode, *mut CUgraphExecUpdateResult);
    cuGraphExecUpdate_v2: (CUgraphExec, CUgraph, *mut CUgraphExecUpdateResultInfo);
    cuGraphExternalSemaphoresSignalNodeGetParams:
        (CUgraphNode, *mut CUDA_EXT_SEM_SIGNAL_NODE_PARAMS);
    cuGraphExternalSemaphoresSignalNodeSetParams:
        (CUgraphNode, *const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS);
    cuGraphExternalSemaphoresWaitNodeGetParams: (CUgraphNode, *mut CUDA_EXT_SEM_WAIT_NODE_PARAMS);
    cuGraphExternalSemaphoresWaitNodeSetParams: (CUgraphNode, *const CUDA_EXT_SEM_WAIT_NODE_PARAMS);
    cuGraphGetEdges: (CUgraph, *mut CUgraphNode, *mut CUgraphNode, *mut size_t);
    cuGraphGetEdges_v2: (CUgraph, *mut CUgraphNode, *mut CUgraphNode, *mut CUgraphEdgeData,
        *mut size_t);
    cuGraphGetId: (CUgraph, *mut u32);
    cuGraphGetNodes: (CUgraph, *mut CUgraphNode, *mut size_t);
    cuGraphGetRootNodes: (CUgraph, *mut CUgraphNode, *mut size_t);
    cuGraphHostNodeGetParams: (CUgraphNode, *mut CUDA_HOST_NODE_PARAMS);
    cuGraphHostNodeSetParams: (CUgraphNode, *const CUDA_HOST_NODE_PARAMS);
    cuGraphicsMapResources | cuGraphicsMapResources_ptsz | cuGraphicsUnmapResources
        | cuGraphicsUnmapResources_ptsz: (u32, *mut CUgraphicsResource, CUstream);
    cuGraphInstantiate: (*mut CUgraphExec, CUgraph, *mut CUgraphNode, *mut c_char, size_t);
    cuGraphInstantiateWithFlags: (*mut CUgraphExec, CUgraph, u64);
    cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz: (*mut CUgraphExec, CUgraph,
        *mut CUDA_GRAPH_INSTANTIATE_PARAMS);
    cuGraphInstantiate_v2: (*mut CUgraphExec, CUgraph, *mut CUgraphNode, *mut c_char, size_t);
    cuGraphKernelNodeCopyAttributes: (CUgraphNode, CUgraphNode);
    cuGraphKernelNodeGetAttribute: (CUgraphNode, CUlaunchAttributeID, *mut CUlaunchAttributeValue);
    cuGraphKernelNodeGetParams: (CUgraphNode, *mut CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphKernelNodeGetParams_v2: (CUgraphNode, *mut CUDA_KERNEL_NODE_PARAMS);
    cuGraphKernelNodeSetAttribute: (CUgraphNode, CUlaunchAttributeID,
        *const CUlaunchAttributeValue);
    cuGraphKernelNodeSetParams: (CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphKernelNodeSetParams_v2: (CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphLaunch | cuGraphLaunch_ptsz: (CUgraphExec, CUstream);
    cuGraphMemAllocNodeGetParams: (CUgraphNode, *mut CUDA_MEM_ALLOC_NODE_PARAMS);
    cuGraphMemFreeNodeGetParams: (CUgraphNode, *mut CUdeviceptr);
    cuGraphMemcpyNodeGetParams: (CUgraphNode, *mut CUDA_MEMCPY3D);
    cuGraphMemcpyNodeSetParams: (CUgraphNode, *const CUDA_MEMCPY3D);
    cuGraphMemsetNodeGetParams: (CUgraphNode, *mut CUDA_MEMSET_NODE_PARAMS);
    cuGraphMemsetNodeSetParams: (CUgraphNode, *const CUDA_MEMSET_NODE_PARAMS);
    cuGraphNodeFindInClone: (*mut CUgraphNode, CUgraphNode, CUgraph);
    cuGraphNodeGetContainingGraph: (CUgraphNode, *mut CUgraph);
    cuGraphNodeGetDependencies: (CUgraphNode, *mut CUgraphNode, *mut size_t);
    cuGraphNodeGetDependencies_v2: (CUgraphNode, *mut CUgraphNode, *mut CUgraphEdgeData,
        *mut size_t);
    cuGraphNodeGetDependentNodes: (CUgraphNode, *mut CUgraphNode, *mut size_t);
    cuGraphNodeGetDependentNodes_v2: (CUgraphNode, *mut CUgraphNode, *mut CUgraphEdgeData,
        *mut size_t);
    cuGraphNodeGetEnabled: (CUgraphExec, CUgraphNode, *mut u32);
    cuGraphNodeGetLocalId: (CUgraphNode, *mut u32);
    cuGraphNodeGetParams: (CUgraphNode, *mut CUgraphNodeParams);
    cuGraphNodeGetToolsId: (CUgraphNode, *mut u64);
    cuGraphNodeGetType: (CUgraphNode, *mut CUgraphNodeType);
    cuGraphNodeSetEnabled: (CUgraphExec, CUgraphNode, u32);
    cuGraphNodeSetParams: (CUgraphNode, *mut CUgraphNodeParams);
    cuGraphReleaseUserObject: (CUgraph, CUuserObject, u32);
    cuGraphRemoveDependencies: (CUgraph, *const CUgraphNode, *const CUgraphNode, size_t);
    cuGraphRemoveDependencies_v2: (CUgraph, *const CUgraphNode, *const CUgraphNode,
        *const CUgraphEdgeData, size_t);
    cuGraphRetainUserObject: (CUgraph, CUuserObject, u32, u32);
    cuGraphUpload | cuGraphUpload_ptsz: (CUgraphExec, CUstream);
    cuGreenCtxCreate: (*mut CUgreenCtx, CUdevResourceDesc, CUdevice, u32);
    cuGreenCtxDestroy: (CUgreenCtx);
    cuGreenCtxGetDevResource: (CUgreenCtx, *mut CUdevResource, CUdevResourceType);
    cuGreenCtxGetId: (CUgreenCtx, *mut u64);
    cuGreenCtxRecordEvent | cuGreenCtxWaitEvent: (CUgreenCtx, CUevent);
    cuGreenCtxStreamCreate: (*mut CUstream, CUgreenCtx, u32, i32);
    cuImportExternalMemory: (*mut CUexternalMemory, *const CUDA_EXTERNAL_MEMORY_HANDLE_DESC);
    cuImportExternalSemaphore:
        (*mut CUexternalSemaphore, *const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC);
    cuInit: (u32);
    cuIpcCloseMemHandle: (CUdeviceptr);
    cuIpcGetEventHandle: (*mut CUipcEventHandle, CUevent);
    cuIpcGetMemHandle: (*mut CUipcMemHandle, CUdeviceptr);
    cuIpcOpenEventHandle: (*mut CUevent, CUipcEventHandle);
    cuIpcOpenMemHandle: (*mut CUdeviceptr, CUipcMemHandle, u32);
    cuIpcOpenMemHandle_v2: (*mut CUdeviceptr, CUipcMemHandle, u32);
    cuKernelGetAttribute: (*mut i32, CUfunction_attribute, CUkernel, CUdevice);
    cuKernelGetFunction: (*mut CUfunction, CUkernel);
    cuKernelGetLibrary: (*mut CUlibrary, CUkernel);
    cuKernelGetName: (*mut *const c_char, CUkernel);
    cuKernelGetParamCount: (CUkernel, *mut size_t);
    cuKernelGetParamInfo: (CUkernel, size_t, *mut size_t, *mut size_t);
    cuKernelSetAttribute: (CUfunction_attribute, i32, CUkernel, CUdevice);
    cuKernelSetCacheConfig: (CUkernel, CUfunc_cache, CUdevice);
    cuLaunch: (CUfunction);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz: (CUfunction, u32, u32, u32, u32,
        u32, u32, u32, CUstream, *mut *mut c_void);
    cuLaunchCooperativeKernelMultiDevice: (*mut CUDA_LAUNCH_PARAMS, u32, u32);
    cuLaunchGrid: (CUfunction, i32, i32);
    cuLaunchGridAsync: (CUfunction, i32, i32, CUstream);
    cuLaunchHostFunc | cuLaunchHostFunc_ptsz: (CUstream, CUhostFn, *mut c_void);
    cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz: (CUstream, CUhostFn, *mut c_void, u32);
    cuLaunchKernel | cuLaunchKernel_ptsz: (CUfunction, u32, u32, u32, u32, u32, u32, u32, CUstream,
        *mut *mut c_void, *mut *mut c_void);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz: (*const CUlaunchConfig, CUfunction, *mut *mut c_void,
        *mut *mut c_void);
    cuLibraryEnumerateKernels: (*mut CUkernel, u32, CUlibrary);
    cuLibraryGetGlobal: (*mut CUdeviceptr, *mut size_t, CUlibrary, *const c_char);
    cuLibraryGetKernel: (*mut CUkernel, CUlibrary, *const c_char);
    cuLibraryGetKernelCount: (*mut u32, CUlibrary);
    cuLibraryGetManaged: (*mut CUdeviceptr, *mut size_t, CUlibrary, *const c_char);
    cuLibraryGetModule: (*mut CUmodule, CUlibrary);
    cuLibraryGetUnifiedFunction: (*mut *mut c_void, CUlibrary, *const c_char);
    cuLibraryLoadData: (*mut CUlibrary, *const c_void, *mut CUjit_option, *mut *mut c_void, u32,
        *mut CUlibraryOption, *mut *mut c_void, u32);
    cuLibraryLoadFromFile: (*mut CUlibrary, *const c_char, *mut CUjit_option, *mut *mut c_void, u32,
        *mut CUlibraryOption, *mut *mut c_void, u32);
    cuLibraryUnload: (CUlibrary);
    cuLinkAddData: (CUlinkState, CUjitInputType, *mut c_void, size_t, *const c_char, u32,
        *mut CUjit_option, *mut *mut c_void);
    cuLinkAddData_v2: (CUlinkState, CUjitInputType, *mut c_void, size_t, *const c_char, u32,
        *mut CUjit_option, *mut *mut c_void);
    cuLinkAddFile: (CUlinkState, CUjitInputType, *const c_char, u32, *mut CUjit_option,
        *mut *mut c_void);
    cuLinkAddFile_v2: (CUlinkState, CUjitInputType, *const c_char, u32, *mut CUjit_option,
        *mut *mut c_void);
    cuLinkComplete: (CUlinkState, *mut *mut c_void, *mut size_t);
    cuLinkCreate: (u32, *mut CUjit_option, *mut *mut c_void, *mut CUlinkState);
    cuLinkCreate_v2: (u32, *mut CUjit_option, *mut *mut c_void, *mut CUlinkState);
    cuLinkDestroy: (CUlinkState);
    cuLogsCurrent: (*mut u32, u32);
    cuLogsDumpToFile: (*mut u32, *const c_char, u32);
    cuLogsDumpToMemory: (*mut u32, *mut c_char, *mut size_t, u32);
    cuLogsRegisterCallback: (CUlogsCallback, *mut c_void, *mut CUlogsCallbackHandle);
    cuLogsUnregisterCallback: (CUlogsCallbackHandle);
    cuMemAddressFree: (CUdeviceptr, size_t);
    cuMemAddressReserve: (*mut CUdeviceptr, size_t, size_t, CUdeviceptr, u64);
    cuMemAdvise: (CUdeviceptr, size_t, CUmem_advise, CUdevice);
    cuMemAdvise_v2: (CUdeviceptr, size_t, CUmem_advise, CUmemLocation);
    cuMemAllocAsync | cuMemAllocAsync_ptsz: (*mut CUdeviceptr, size_t, CUstream);
    cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz: (*mut CUdeviceptr, size_t, CUmemoryPool,
        CUstream);
    cuMemAllocHost_v2: (*mut *mut c_void, size_t);
    cuMemAllocManaged: (*mut CUdeviceptr, size_t, u32);
    cuMemAllocPitch_v2: (*mut CUdeviceptr, *mut size_t, size_t, size_t, u32);
    cuMemAlloc_v2: (*mut CUdeviceptr, size_t);
    cuMemcpy3DWithAttributesAsync | cuMemcpy3DWithAttributesAsync_ptsz:
        (*mut CUDA_MEMCPY3D_BATCH_OP, u64, CUstream);
    cuMemcpyWithAttributesAsync | cuMemcpyWithAttributesAsync_ptsz:
        (CUdeviceptr, CUdeviceptr, size_t, *mut CUmemcpyAttributes, CUstream);
    cuMemCreate: (*mut CUmemGenericAllocationHandle, size_t, *const CUmemAllocationProp, u64);
    cuMemDiscardAndPrefetchBatchAsync | cuMemDiscardAndPrefetchBatchAsync_ptsz: (*mut CUdeviceptr,
        *mut size_t, size_t, *mut CUmemLocation, *mut size_t, size_t, u64, CUstream);
    cuMemDiscardBatchAsync | cuMemDiscardBatchAsync_ptsz: (*mut CUdeviceptr, *mut size_t, size_t,
        u64, CUstream);
    cuMemExportToShareableHandle: (*mut c_void, CUmemGenericAllocationHandle,
        CUmemAllocationHandleType, u64);
    cuMemFreeAsync | cuMemFreeAsync_ptsz: (CUdeviceptr, CUstream);
    cuMemFreeHost: (*mut c_void);
    cuMemFree_v2: (CUdeviceptr);
    cuMemGetAccess: (*mut u64, *const CUmemLocation, CUdeviceptr);
    cuMemGetAddressRange_v2: (*mut CUdeviceptr, *mut size_t, CUdeviceptr);
    cuMemGetAllocationGranularity: (*mut size_t, *const CUmemAllocationProp,
        CUmemAllocationGranularity_flags);
    cuMemGetAllocationPropertiesFromHandle: (*mut CUmemAllocationProp,
        CUmemGenericAllocationHandle);
    cuMemGetDefaultMemPool: (*mut CUmemoryPool, *mut CUmemLocation, CUmemAllocationType);
    cuMemGetHandleForAddressRange: (*mut c_void, CUdeviceptr, size_t, CUmemRangeHandleType, u64);
    cuMemGetInfo_v2: (*mut size_t, *mut size_t);
    cuMemGetMemPool: (*mut CUmemoryPool, *mut CUmemLocation, CUmemAllocationType);
    cuMemHostAlloc: (*mut *mut c_void, size_t, u32);
    cuMemHostGetDevicePointer_v2: (*mut CUdeviceptr, *mut c_void, u32);
    cuMemHostGetFlags: (*mut u32, *mut c_void);
    cuMemHostRegister: (*mut c_void, size_t, u32);
    cuMemHostRegister_v2: (*mut c_void, size_t, u32);
    cuMemHostUnregister: (*mut c_void);
    cuMemImportFromShareableHandle: (*mut CUmemGenericAllocationHandle, *mut c_void,
        CUmemAllocationHandleType);
    cuMemMap: (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, u64);
    cuMemMapArrayAsync | cuMemMapArrayAsync_ptsz: (*mut CUarrayMapInfo, u32, CUstream);
    cuMemPoolCreate: (*mut CUmemoryPool, *const CUmemPoolProps);
    cuMemPoolDestroy: (CUmemoryPool);
    cuMemPoolExportPointer: (*mut CUmemPoolPtrExportData, CUdeviceptr);
    cuMemPoolExportToShareableHandle: (*mut c_void, CUmemoryPool, CUmemAllocationHandleType, u64);
    cuMemPoolGetAccess: (*mut CUmemAccess_flags, CUmemoryPool, *mut CUmemLocation);
    cuMemPoolGetAttribute: (CUmemoryPool, CUmemPool_attribute, *mut c_void);
    cuMemPoolImportFromShareableHandle: (*mut CUmemoryPool, *mut c_void, CUmemAllocationHandleType,
        u64);
    cuMemPoolImportPointer: (*mut CUdeviceptr, CUmemoryPool, *mut CUmemPoolPtrExportData);
    cuMemPoolSetAccess: (CUmemoryPool, *const CUmemAccessDesc, size_t);
    cuMemPoolSetAttribute: (CUmemoryPool, CUmemPool_attribute, *mut c_void);
    cuMemPoolTrimTo: (CUmemoryPool, size_t);
    cuMemPrefetchAsync | cuMemPrefetchAsync_ptsz: (CUdeviceptr, size_t, CUdevice, CUstream);
    cuMemPrefetchAsync_v2 | cuMemPrefetchAsync_v2_ptsz: (CUdeviceptr, size_t, CUmemLocation, u32,
        CUstream);
    cuMemPrefetchBatchAsync | cuMemPrefetchBatchAsync_ptsz: (*mut CUdeviceptr, *mut size_t, size_t,
        *mut CUmemLocation, *mut size_t, size_t, u64, CUstream);
    cuMemRangeGetAttribute: (*mut c_void, size_t, CUmem_range_attribute, CUdeviceptr, size_t);
    cuMemRangeGetAttributes: (*mut *mut c_void, *mut size_t, *mut CUmem_range_attribute, size_t,
        CUdeviceptr, size_t);
    cuMemRelease: (CUmemGenericAllocationHandle);
    cuMemRetainAllocationHandle: (*mut CUmemGenericAllocationHandle, *mut c_void);
    cuMemSetAccess: (CUdeviceptr, size_t, *const CUmemAccessDesc, size_t);
    cuMemSetMemPool: (*mut CUmemLocation, CUmemAllocationType, CUmemoryPool);
    cuMemUnmap: (CUdeviceptr, size_t);
    cuMemcpy | cuMemcpy_ptds: (CUdeviceptr, CUdeviceptr, size_t);
    cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz: (*const CUDA_MEMCPY2D, CUstream);
    cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds: (*const CUDA_MEMCPY2D);
    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds: (*const CUDA_MEMCPY2D);
    cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz: (*const CUDA_MEMCPY3D, CUstream);
    cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz: (size_t, *mut CUDA_MEMCPY3D_BATCH_OP,
        *mut size_t, u64, CUstream);
    cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz: (size_t, *mut CUDA_MEMCPY3D_BATCH_OP,
        u64, CUstream);
    cuMemcpy3DPeer | cuMemcpy3DPeer_ptds: (*const CUDA_MEMCPY3D_PEER);
    cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz: (*const CUDA_MEMCPY3D_PEER, CUstream);
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds: (*const CUDA_MEMCPY3D);
    cuMemcpyAsync | cuMemcpyAsync_ptsz: (CUdeviceptr, CUdeviceptr, size_t, CUstream);
    cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds: (CUarray, size_t, CUarray, size_t, size_t);
    cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds: (CUdeviceptr, CUarray, size_t, size_t);
    cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz: (*mut c_void, CUarray, size_t, size_t,
        CUstream);
    cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds: (*mut c_void, CUarray, size_t, size_t);
    cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz: (*mut CUdeviceptr, *mut CUdeviceptr, *mut size_t,
        size_t, *mut CUmemcpyAttributes, *mut size_t, size_t, *mut size_t, CUstream);
    cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz: (*mut CUdeviceptr, *mut CUdeviceptr,
        *mut size_t, size_t, *mut CUmemcpyAttributes, *mut size_t, size_t, CUstream);
    cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds: (CUarray, size_t, CUdeviceptr, size_t);
    cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz: (CUdeviceptr, CUdeviceptr, size_t, CUstream);
    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds: (CUdeviceptr, CUdeviceptr, size_t);
    cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz: (*mut c_void, CUdeviceptr, size_t, CUstream);
    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds: (*mut c_void, CUdeviceptr, size_t);
    cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz: (CUarray, size_t, *const c_void, size_t,
        CUstream);
    cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds: (CUarray, size_t, *const c_void, size_t);
    cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz: (CUdeviceptr, *const c_void, size_t,
        CUstream);
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds: (CUdeviceptr, *const c_void, size_t);
    cuMemcpyPeer | cuMemcpyPeer_ptds: (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t);
    cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz: (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext,
        size_t, CUstream);
    cuMemsetD16Async | cuMemsetD16Async_ptsz: (CUdeviceptr, u16, size_t, CUstream);
    cuMemsetD16_v2 | cuMemsetD16_v2_ptds: (CUdeviceptr, u16, size_t);
    cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz: (CUdeviceptr, size_t, u16, size_t, size_t,
        CUstream);
    cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds: (CUdeviceptr, size_t, u16, size_t, size_t);
    cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz: (CUdeviceptr, size_t, u32, size_t, size_t,
        CUstream);
    cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds: (CUdeviceptr, size_t, u32, size_t, size_t);
    cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz: (CUdeviceptr, size_t, u8, size_t, size_t, CUstream);
    cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds: (CUdeviceptr, size_t, u8, size_t, size_t);
    cuMemsetD32Async | cuMemsetD32Async_ptsz: (CUdeviceptr, u32, size_t, CUstream);
    cuMemsetD32_v2 | cuMemsetD32_v2_ptds: (CUdeviceptr, u32, size_t);
    cuMemsetD8Async | cuMemsetD8Async_ptsz: (CUdeviceptr, u8, size_t, CUstream);
    cuMemsetD8_v2 | cuMemsetD8_v2_ptds: (CUdeviceptr, u8, size_t);
    cuMipmappedArrayCreate: (*mut CUmipmappedArray, *const CUDA_ARRAY3D_DESCRIPTOR, u32);
    cuMipmappedArrayDestroy: (CUmipmappedArray);
    cuMipmappedArrayGetLevel: (*mut CUarray, CUmipmappedArray, u32);
    cuMipmappedArrayGetMemoryRequirements: (*mut CUDA_ARRAY_MEMORY_REQUIREMENTS, CUmipmappedArray,
        CUdevice);
    cuMipmappedArrayGetSparseProperties: (*mut CUDA_ARRAY_SPARSE_PROPERTIES, CUmipmappedArray);
    cuModuleEnumerateFunctions: (*mut CUfunction, u32, CUmodule);
    cuModuleGetFunction: (*mut CUfunction, CUmodule, *const c_char);
    cuModuleGetFunctionCount: (*mut u32, CUmodule);
    cuModuleGetGlobal_v2: (*mut CUdeviceptr, *mut size_t, CUmodule, *const c_char);
    cuModuleGetLoadingMode: (*mut CUmoduleLoadingMode);
    cuModuleGetSurfRef: (*mut CUsurfref, CUmodule, *const c_char);
    cuModuleGetTexRef: (*mut CUtexref, CUmodule, *const c_char);
    cuModuleLoad: (*mut CUmodule, *const c_char);
    cuModuleLoadData: (*mut CUmodule, *const c_void);
    cuModuleLoadDataEx: (*mut CUmodule, *const c_void, u32, *mut CUjit_option, *mut *mut c_void);
    cuModuleLoadFatBinary: (*mut CUmodule, *const c_void);
    cuModuleUnload: (CUmodule);
    cuOccupancyAvailableDynamicSMemPerBlock: (*mut size_t, CUfunction, i32, i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor: (*mut i32, CUfunction, i32, size_t);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags: (*mut i32, CUfunction, i32, size_t, u32);
    cuOccupancyMaxActiveClusters: (*mut i32, CUfunction, *const CUlaunchConfig);
    cuOccupancyMaxPotentialBlockSize: (*mut i32, *mut i32, CUfunction, CUoccupancyB2DSize, size_t,
        i32);
    cuOccupancyMaxPotentialBlockSizeWithFlags: (*mut i32, *mut i32, CUfunction, CUoccupancyB2DSize,
        size_t, i32, u32);
    cuOccupancyMaxPotentialClusterSize: (*mut i32, CUfunction, *const CUlaunchConfig);
    cuParamSetSize: (CUfunction, u32);
    cuParamSetf: (CUfunction, i32, f32);
    cuParamSeti: (CUfunction, i32, u32);
    cuParamSetTexRef: (CUfunction, i32, CUtexref);
    cuParamSetv: (CUfunction, i32, *mut c_void, u32);
    cuPointerGetAttribute: (*mut c_void, CUpointer_attribute, CUdeviceptr);
    cuPointerGetAttributes: (u32, *mut CUpointer_attribute, *mut *mut c_void, CUdeviceptr);
    cuPointerSetAttribute: (*const c_void, CUpointer_attribute, CUdeviceptr);
    cuProfilerStart: ();
    cuProfilerStop: ();
    cuSignalExternalSemaphoresAsync | cuSignalExternalSemaphoresAsync_ptsz:
        (*const CUexternalSemaphore, *const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, u32, CUstream);
    cuStreamAddCallback | cuStreamAddCallback_ptsz: (CUstream, CUstreamCallback, *mut c_void, u32);
    cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz: (CUstream, CUdeviceptr, size_t, u32);
    cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz: (CUstream, u32, *mut CUstreamBatchMemOpParams,
        u32);
    cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz: (CUstream, u32,
        *mut CUstreamBatchMemOpParams, u32);
    cuStreamBeginCapture | cuStreamBeginCapture_ptsz: (CUstream);
    cuStreamBeginCaptureToCig | cuStreamBeginCaptureToCig_ptsz:
        (CUstream, *mut CUstreamCigCaptureParams);
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz: (CUstream, CUgraph,
        *const CUgraphNode, *const CUgraphEdgeData, size_t, CUstreamCaptureMode);
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz: (CUstream, CUstreamCaptureMode);
    cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz: (CUstream, CUstream);
    cuStreamCreate: (*mut CUstream, u32);
    cuStreamCreateWithPriority: (*mut CUstream, u32, i32);
    cuStreamDestroy: (CUstream);
    cuStreamDestroy_v2: (CUstream);
    cuStreamEndCapture | cuStreamEndCapture_ptsz: (CUstream, *mut CUgraph);
    cuStreamEndCaptureToCig | cuStreamEndCaptureToCig_ptsz: (CUstream);
    cuStreamGetAttribute | cuStreamGetAttribute_ptsz: (CUstream, CUlaunchAttributeID,
        *mut CUlaunchAttributeValue);
    cuStreamGetCaptureInfo | cuStreamGetCaptureInfo_ptsz: (CUstream, *mut CUstreamCaptureStatus,
        *mut u64);
    cuStreamGetCaptureInfo_v2 | cuStreamGetCaptureInfo_v2_ptsz: (CUstream,
        *mut CUstreamCaptureStatus, *mut u64, *mut CUgraph, *mut *const CUgraphNode, *mut size_t);
    cuStreamGetCaptureInfo_v3 | cuStreamGetCaptureInfo_v3_ptsz: (CUstream,
        *mut CUstreamCaptureStatus, *mut u64, *mut CUgraph, *mut *const CUgraphNode,
        *mut *const CUgraphEdgeData, *mut size_t);
    cuStreamGetCtx | cuStreamGetCtx_ptsz: (CUstream, *mut CUcontext);
    cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz: (CUstream, *mut CUcontext, *mut CUgreenCtx);
    cuStreamGetDevice | cuStreamGetDevice_ptsz: (CUstream, *mut CUdevice);
    cuStreamGetDevResource | cuStreamGetDevResource_ptsz:
        (CUstream, *mut CUdevResource, CUdevResourceType);
    cuStreamGetFlags | cuStreamGetFlags_ptsz: (CUstream, *mut u32);
    cuStreamGetGreenCtx: (CUstream, *mut CUgreenCtx);
    cuStreamGetId | cuStreamGetId_ptsz: (CUstream, *mut u64);
    cuStreamGetPriority | cuStreamGetPriority_ptsz: (CUstream, *mut i32);
    cuStreamIsCapturing | cuStreamIsCapturing_ptsz: (CUstream, *mut CUstreamCaptureStatus);
    cuStreamQuery | cuStreamQuery_ptsz: (CUstream);
    cuStreamSetAttribute | cuStreamSetAttribute_ptsz: (CUstream, CUlaunchAttributeID,
        *const CUlaunchAttributeValue);
    cuStreamSynchronize | cuStreamSynchronize_ptsz: (CUstream);
    cuStreamUpdateCaptureDependencies | cuStreamUpdateCaptureDependencies_ptsz: (CUstream,
        *mut CUgraphNode, size_t, u32);
    cuStreamUpdateCaptureDependencies_v2 | cuStreamUpdateCaptureDependencies_v2_ptsz: (CUstream,
        *mut CUgraphNode, *const CUgraphEdgeData, size_t, u32);
    cuStreamWaitEvent | cuStreamWaitEvent_ptsz: (CUstream, CUevent, u32);
    cuStreamWaitValue32 | cuStreamWaitValue32_ptsz: (CUstream, CUdeviceptr, u32, u32);
    cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz: (CUstream, CUdeviceptr, u32, u32);
    cuStreamWaitValue64 | cuStreamWaitValue64_ptsz: (CUstream, CUdeviceptr, u64, u32);
    cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz: (CUstream, CUdeviceptr, u64, u32);
    cuStreamWriteValue32 | cuStreamWriteValue32_ptsz: (CUstream, CUdeviceptr, u32, u32);
    cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz: (CUstream, CUdeviceptr, u32, u32);
    cuStreamWriteValue64 | cuStreamWriteValue64_ptsz: (CUstream, CUdeviceptr, u64, u32);
    cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz: (CUstream, CUdeviceptr, u64, u32);
    cuSurfObjectCreate: (*mut CUsurfObject, *const CUDA_RESOURCE_DESC);
    cuSurfObjectDestroy: (CUsurfObject);
    cuSurfObjectGetResourceDesc: (*mut CUDA_RESOURCE_DESC, CUsurfObject);
    cuSurfRefGetArray: (*mut CUarray, CUsurfref);
    cuSurfRefSetArray: (CUsurfref, CUarray, u32);
    cuTensorMapEncodeIm2col: (*mut CUtensorMap, CUtensorMapDataType, u32, *mut c_void, *const u64,
        *const u64, *const i32, *const i32, u32, u32, *const u32, CUtensorMapInterleave,
        CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill);
    cuTensorMapEncodeIm2colWide: (*mut CUtensorMap, CUtensorMapDataType, u32, *mut c_void,
        *const u64, *const u64, i32, i32, u32, u32, *const u32, CUtensorMapInterleave,
        CUtensorMapIm2ColWideMode, CUtensorMapSwizzle, CUtensorMapL2promotion,
        CUtensorMapFloatOOBfill);
    cuTensorMapEncodeTiled: (*mut CUtensorMap, CUtensorMapDataType, u32, *mut c_void, *const u64,
        *const u64, *const u32, *const u32, CUtensorMapInterleave, CUtensorMapSwizzle,
        CUtensorMapL2promotion, CUtensorMapFloatOOBfill);
    cuTensorMapReplaceAddress: (*mut CUtensorMap, *mut c_void);
    cuTexObjectCreate: (*mut CUtexObject, *const CUDA_RESOURCE_DESC, *const CUDA_TEXTURE_DESC,
        *const CUDA_RESOURCE_VIEW_DESC);
    cuTexObjectDestroy: (CUtexObject);
    cuTexObjectGetResourceDesc: (*mut CUDA_RESOURCE_DESC, CUtexObject);
    cuTexObjectGetResourceViewDesc: (*mut CUDA_RESOURCE_VIEW_DESC, CUtexObject);
    cuTexObjectGetTextureDesc: (*mut CUDA_TEXTURE_DESC, CUtexObject);
    cuTexRefCreate: (*mut CUtexref);
    cuTexRefDestroy: (CUtexref);
    cuTexRefGetAddress_v2: (*mut CUdeviceptr, CUtexref);
    cuTexRefGetAddressMode: (*mut CUaddress_mode, CUtexref, i32);
    cuTexRefGetArray: (*mut CUarray, CUtexref);
    cuTexRefGetBorderColor | cuTexRefGetMipmapLevelBias: (*mut f32, CUtexref);
    cuTexRefGetFilterMode | cuTexRefGetMipmapFilterMode: (*mut CUfilter_mode, CUtexref);
    cuTexRefGetFlags: (*mut u32, CUtexref);
    cuTexRefGetFormat: (*mut CUarray_format, *mut i32, CUtexref);
    cuTexRefGetMaxAnisotropy: (*mut i32, CUtexref);
    cuTexRefGetMipmapLevelClamp: (*mut f32, *mut f32, CUtexref);
    cuTexRefGetMipmappedArray: (*mut CUmipmappedArray, CUtexref);
    cuTexRefSetAddress2D_v2 | cuTexRefSetAddress2D_v3:
        (CUtexref, *const CUDA_ARRAY_DESCRIPTOR, CUdeviceptr, size_t);
    cuTexRefSetAddress_v2: (*mut size_t, CUtexref, CUdeviceptr, size_t);
    cuTexRefSetAddressMode: (CUtexref, i32, CUaddress_mode);
    cuTexRefSetArray: (CUtexref, CUarray, u32);
    cuTexRefSetBorderColor: (CUtexref, *mut f32);
    cuTexRefSetFilterMode | cuTexRefSetMipmapFilterMode: (CUtexref, CUfilter_mode);
    cuTexRefSetFlags | cuTexRefSetMaxAnisotropy: (CUtexref, u32);
    cuTexRefSetFormat: (CUtexref, CUarray_format, i32);
    cuTexRefSetMipmapLevelBias: (CUtexref, f32);
    cuTexRefSetMipmapLevelClamp: (CUtexref, f32, f32);
    cuTexRefSetMipmappedArray: (CUtexref, CUmipmappedArray, u32);
    cuThreadExchangeStreamCaptureMode: (*mut CUstreamCaptureMode);
    cuUserObjectCreate: (*mut CUuserObject, *mut c_void, CUhostFn, u32, u32);
    cuUserObjectRelease: (CUuserObject, u32);
    cuUserObjectRetain: (CUuserObject, u32);
    cuWaitExternalSemaphoresAsync | cuWaitExternalSemaphoresAsync_ptsz:
        (*const CUexternalSemaphore, *const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS, u32, CUstream);
}
