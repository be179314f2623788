/* The wait that SYNC_MEMOPS asks for, and the other flags and hints of a context. */
#include "places.h"

enum { PITCH = 64, ROWS = 9, WIDTH = 5 };

#define WAITS(label, call)                           \
    do {                                             \
        word *gate = close_gate(CU_STREAM_LEGACY);   \
        open_gate_later(gate);                       \
        TRUTH(label, call, *gate);                   \
        MUST(cuCtxSynchronize());                    \
    } while (0)

static void which_calls_wait(CUdeviceptr p, CUdeviceptr other)
{
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = other, .srcPitch = PITCH, .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = p, .dstPitch = PITCH, .WidthInBytes = WIDTH, .Height = ROWS};
    WAITS("copy_to", cuMemcpyDtoD(p, other, KIB));
    WAITS("copy_from", cuMemcpyDtoD(other, p, KIB));
    WAITS("copy_rows", cuMemcpy2D(&rows));
    WAITS("fill", cuMemsetD32(p, 1, 16));
    WAITS("fill_rows", cuMemsetD2D8(p, PITCH, 1, WIDTH, ROWS));
    WAITS("asynchronous_copy", cuMemcpyDtoDAsync(p, other, KIB, CU_STREAM_LEGACY));
}

CASE(context_syncs_memops)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuCtxCreate(&context, NULL, CU_CTX_SYNC_MEMOPS, 0));
    which_calls_wait(device_memory(KIB), device_memory(KIB));
}

CASE(pointer_syncs_memops)
{
    start();
    CUdeviceptr p = device_memory(KIB);
    MUST(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
    which_calls_wait(p, device_memory(KIB));
}

CASE(context_flags)
{
    CUcontext context;
    unsigned flags;
    start();
    NUMBER("primary", cuCtxGetFlags(&flags), flags);
    MUST(cuCtxCreate(&context, NULL, CU_CTX_SCHED_YIELD, 0));
    NUMBER("created", cuCtxGetFlags(&flags), flags);
    MUST(cuCtxSetFlags(CU_CTX_SCHED_SPIN | CU_CTX_MAP_HOST));
    NUMBER("map_host_is_not_gained", cuCtxGetFlags(&flags), flags);
    MUST(cuCtxCreate(&context, NULL, CU_CTX_MAP_HOST, 0));
    MUST(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    NUMBER("map_host_is_not_lost", cuCtxGetFlags(&flags), flags);
    size_t set_aside;
    result("persisting_l2", cuCtxSetLimit(CU_LIMIT_PERSISTING_L2_CACHE_SIZE, MIB));
    NUMBER("persisting_bytes", cuCtxGetLimit(&set_aside, CU_LIMIT_PERSISTING_L2_CACHE_SIZE), set_aside);
    result("persisting_l2_too_large", cuCtxSetLimit(CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 1024 * MIB));
#define WINDOW(bytes, ratio, on_miss) cuStreamSetAttribute(new_stream(0), CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &(CUstreamAttrValue){ \
    .accessPolicyWindow = {NULL, bytes, ratio, CU_ACCESS_PROPERTY_PERSISTING, CU_ACCESS_PROPERTY_##on_miss}})
    result("window", WINDOW(MIB, 0.5, STREAMING));
    result("window_too_large", WINDOW(1024 * MIB, 0.5, STREAMING));
    result("window_ratio_too_large", WINDOW(MIB, 1.5, STREAMING));
    result("window_persisting_misses", WINDOW(MIB, 0.5, PERSISTING));
}
