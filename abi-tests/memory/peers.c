/* Two GPUs: peer access, copies between them, and events. */
// test: gpus 2
#include "places.h"

static CUcontext contexts[2];

/* Leaves device 0 current. */
static void start_both(void)
{
    contexts[0] = start();
    contexts[1] = context_of(1);
}

static void use(int device) { MUST(cuCtxSetCurrent(contexts[device])); }

/* Memory of device 1 that holds what `put` makes of `seed`. */
static CUdeviceptr remote_memory(size_t size, uint32_t seed)
{
    use(1);
    CUdeviceptr p = device_memory(size);
    put(p, size, seed);
    use(0);
    return p;
}

CASE(capabilities)
{
    int n;
    unsigned bits[2];
    CUatomicOperation operations[] = {CU_ATOMIC_OPERATION_INTEGER_ADD, CU_ATOMIC_OPERATION_CAS};
    MUST(cuInit(0));
    NUMBER("can_access", cuDeviceCanAccessPeer(&n, 0, 1), n);
    NUMBER("can_access_itself", cuDeviceCanAccessPeer(&n, 1, 1), n);
    NUMBER("no_such_device", cuDeviceCanAccessPeer(&n, 0, 7), n);
    NUMBER("rank", cuDeviceGetP2PAttribute(&n, 1, 0, 1), n);
    NUMBER("access", cuDeviceGetP2PAttribute(&n, 2, 0, 1), n);
    NUMBER("atomics", cuDeviceGetP2PAttribute(&n, 3, 0, 1), n);
    NUMBER("arrays", cuDeviceGetP2PAttribute(&n, 4, 0, 1), n);
    NUMBER("some_atomics", cuDeviceGetP2PAttribute(&n, 5, 0, 1), n);
    NUMBER("unknown", cuDeviceGetP2PAttribute(&n, 99, 0, 1), n);
    NUMBER("with_itself", cuDeviceGetP2PAttribute(&n, 2, 0, 0), n);
    NUMBER("peer_atomics", cuDeviceGetP2PAtomicCapabilities(bits, operations, 2, 0, 1), bits[0] | bits[1]);
    result("peer_atomics_with_itself", cuDeviceGetP2PAtomicCapabilities(bits, operations, 2, 0, 0));
    NUMBER("host_atomics", cuDeviceGetHostAtomicCapabilities(bits, operations, 2, 0), bits[0] | bits[1]);
    result("host_atomics_none", cuDeviceGetHostAtomicCapabilities(bits, operations, 0, 0));
    result("host_atomics_unknown", cuDeviceGetHostAtomicCapabilities(bits, &(CUatomicOperation){13}, 1, 0));
    result("host_atomics_no_device", cuDeviceGetHostAtomicCapabilities(bits, operations, 2, 7));
    start();
    result("flush_remote_writes", cuFlushGPUDirectRDMAWrites(0, 100));
}

CASE(enabling)
{
    CUcontext sibling;
    start_both();
    CUdeviceptr earlier = remote_memory(4096, 1);
    POINTER("pointer_without_access", earlier, DEVICE_POINTER);
    POINTER("flags_without_access", earlier, ACCESS_FLAGS);
    result("write_without_access", cuStreamWriteValue32(NULL, earlier, 1, 0));
    result("flags", cuCtxEnablePeerAccess(contexts[1], 1));
    result("itself", cuCtxEnablePeerAccess(contexts[0], 0));
    result("null", cuCtxEnablePeerAccess(NULL, 0));
    result("disable_first", cuCtxDisablePeerAccess(contexts[1]));
    result("enable", cuCtxEnablePeerAccess(contexts[1], 0));
    result("enable_again", cuCtxEnablePeerAccess(contexts[1], 0));
    POINTER_IS("pointer", earlier, DEVICE_POINTER, value == earlier);
    POINTER("access_flags", earlier, ACCESS_FLAGS);
    POINTER("ordinal", earlier, DEVICE_ORDINAL);
    CUdeviceptr later = remote_memory(4 * MIB, 2);
    uint32_t found[2];
    MUST(cuStreamWriteValue32(NULL, earlier, 11, 0));
    MUST(cuStreamWriteValue32(NULL, later, 12, 0));
    MUST(cuCtxSynchronize());
    use(1);
    result("one_way", cuCtxDisablePeerAccess(contexts[0]));
    NUMBER("earlier_written", cuMemcpyDtoH(found, earlier, 4), found[0]);
    NUMBER("later_written", cuMemcpyDtoH(found, later, 4), found[0]);
    use(0);
    result("disable", cuCtxDisablePeerAccess(contexts[1]));
    result("write_after_disable", cuStreamWriteValue32(NULL, earlier, 1, 0));
    MUST(cuCtxEnablePeerAccess(contexts[1], 0));
    MUST(cuDevicePrimaryCtxReset(1));
    context_of(1);
    result("enable_after_reset", cuCtxEnablePeerAccess(contexts[1], 0));
    MUST(cuCtxCreate(&sibling, NULL, 0, 0));
    result("same_device", cuCtxEnablePeerAccess(contexts[0], 0));
}

static void copy_between(int has_access)
{
    const size_t size = 5 * MIB + 3;
    start_both();
    if (has_access) MUST(cuCtxEnablePeerAccess(contexts[1], 0));
    CUdeviceptr local = device_memory(size), remote = remote_memory(size, 3), second = remote_memory(size, 4);
    MUST(cuMemcpyPeer(local, contexts[0], remote, contexts[1], size));
    truth("fetched", holds(local, size, 3));
    put(local, size, 5);
    MUST(cuMemcpy(remote, local, size));
    MUST(cuCtxSynchronize());
    truth("sent", holds(remote, size, 5));
    MUST(cuMemcpyDtoD(second, remote, size));
    truth("both_remote", holds(second, size, 5));
    put(remote, 100, 6);
    truth("from_pageable", holds(remote, 100, 6));
    void *pinned = pinned_memory(100);
    MUST(cuMemcpyDtoH(pinned, remote, 100));
    truth("to_pinned", !memcmp(pinned, scramble(malloc(100), 100, 6), 100));
    uint32_t found = 0;
    result("fill", cuMemsetD32(remote, 77, 4096));
    TRUTH("filled", cuMemcpyDtoH(&found, remote + 4092, 4), found == 77);

    unsigned char rows[3][64], packed[3][16];
    MUST(cuMemcpyDtoH(rows, second, sizeof rows));
    CUDA_MEMCPY3D_PEER box = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = second, .srcContext = contexts[1],
        .srcPitch = 64, .srcHeight = 3, .srcXInBytes = 8,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = local, .dstContext = contexts[0],
        .dstPitch = 16, .dstHeight = 3, .WidthInBytes = 16, .Height = 3, .Depth = 1};
    MUST(cuMemcpy3DPeer(&box));
    TRUTH("rows", cuMemcpyDtoH(packed, local, sizeof packed), !memcmp(packed[2], rows[2] + 8, 16));

    CUstream s = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    word *gate = close_gate(s), *done = new_word(), *elsewhere = new_word();
    MUST(cuMemcpyPeerAsync(local, contexts[0], remote, contexts[1], size, s));
    mark(s, done);
    truth("keeps_stream_order", stays_zero(done));
    MUST(cuMemcpyPeerAsync(second, contexts[1], local, contexts[0], 8, other));
    mark(other, elsewhere);
    truth("other_streams_go_on", arrives(elsewhere));
    use(1);
    MUST(cuMemcpyHtoD(remote, scramble(pinned_memory(size), size, 7), size));
    use(0);
    open_gate(gate);
    MUST(cuStreamSynchronize(s));
    truth("read_in_order", holds(local, size, 7));
}

CASE(copies_with_access) { copy_between(1); }
CASE(copies_without_access) { copy_between(0); }

CASE(peer_copy_follows_both_devices)
{
    start_both();
    CUdeviceptr local = device_memory(4096), remote = remote_memory(4096, 8);
    void *fresh = scramble(pinned_memory(4096), 4096, 9);
    result("null_contexts", cuMemcpyPeer(local, NULL, remote, NULL, 8));
    result("swapped_contexts", cuMemcpyPeer(local, contexts[1], remote, contexts[0], 8));
    result("too_long", cuMemcpyPeer(local, contexts[0], remote, contexts[1], 4097));
    use(1);
    word *gate = close_gate(NULL);
    MUST(cuMemcpyHtoDAsync(remote, fresh, 4096, NULL));
    use(0);
    open_gate_later(gate);
    MUST(cuMemcpyPeer(local, contexts[0], remote, contexts[1], 4096));
    truth("after_the_source", holds(local, 4096, 9));

    gate = close_gate(NULL);
    open_gate_later(gate);
    MUST(cuMemcpyPeer(remote, contexts[1], local, contexts[0], 4096));
    use(1);
    word *done = new_word();
    mark(NULL, done);
    truth("before_the_destination", arrives(done) && *gate);

    use(0);
    gate = close_gate(NULL);
    open_gate_later(gate);
    MUST(cuMemcpy(remote, local, 4096));
    use(1);
    mark(NULL, done = new_word());
    truth("plain_copy_too", arrives(done) && *gate);
}

CASE(arrays)
{
    CUarray arrays[2];
    unsigned char sent[8][64], found[8][64];
    start_both();
    for (int i = 0; i < 2; i++) {
        use(i);
        MUST(cuArrayCreate(&arrays[i], &(CUDA_ARRAY_DESCRIPTOR){64, 8, CU_AD_FORMAT_UNSIGNED_INT8, 1}));
    }
    MUST(cuMemcpy2D(&(CUDA_MEMCPY2D){
        .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = scramble(sent, sizeof sent, 13),
        .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = arrays[1], .WidthInBytes = 64, .Height = 8}));
    use(0);
    MUST(cuMemcpy3DPeer(&(CUDA_MEMCPY3D_PEER){
        .srcMemoryType = CU_MEMORYTYPE_ARRAY, .srcArray = arrays[1], .srcContext = contexts[1],
        .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = arrays[0], .dstContext = contexts[0],
        .WidthInBytes = 64, .Height = 8, .Depth = 1}));
    MUST(cuMemcpy2D(&(CUDA_MEMCPY2D){
        .srcMemoryType = CU_MEMORYTYPE_ARRAY, .srcArray = arrays[0],
        .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = found, .WidthInBytes = 64, .Height = 8}));
    truth("copied", !memcmp(sent, found, sizeof sent));
}

CASE(events)
{
    start_both();
    CUstream here = new_stream(0);
    CUevent event = new_event(0);
    word *gate = close_gate(here), *done = new_word();
    MUST(cuEventRecord(event, here));
    use(1);
    CUstream there = new_stream(0);
    result("record_elsewhere", cuEventRecord(event, there));
    MUST(cuStreamWaitEvent(there, event, 0));
    mark(there, done);
    truth("waits", stays_zero(done));
    open_gate(gate);
    truth("goes_on", arrives(done));
}

CASE(virtual_memory)
{
    CUmemAllocationProp wanted = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, DEVICE(1)};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr p;
    start_both();
    MUST(cuMemAddressReserve(&p, 2 * MIB, 0, 0, 0));
    MUST(cuMemCreate(&handle, 2 * MIB, &wanted, 0));
    MUST(cuMemMap(p, 2 * MIB, 0, handle, 0));
    MUST(cuMemSetAccess(p, 2 * MIB, ACCESS(DEVICE(0), READWRITE), 1));
    POINTER("ordinal", p, DEVICE_ORDINAL);
    put(p, 4096, 10);
    use(1);
    CUdeviceptr near = device_memory(4096);
    TRUTH("peer_copy_without_access", cuMemcpyPeer(near, contexts[1], p, contexts[0], 4096), holds(near, 4096, 10));
    result("plain_copy_without_access", cuMemcpyDtoH(plain_memory(8), p, 8));
    MUST(cuMemSetAccess(p, 2 * MIB, ACCESS(DEVICE(1), READ), 1));
    MUST(cuMemSetAccess(p, 2 * MIB, ACCESS(DEVICE(0), NONE), 1));
    truth("seen_by_its_device", holds(p, 4096, 10));
}

CASE(pools)
{
    CUmemoryPool pool;
    CUmemAccess_flags flags;
    CUdeviceptr p, q;
    uint32_t found;
    start_both();
    MUST(cuDeviceGetDefaultMemPool(&pool, 1));
    result("current_on_another_device", cuDeviceSetMemPool(0, pool));
    MUST(cuMemAllocFromPoolAsync(&p, 4096, pool, NULL));
    POINTER("ordinal", p, DEVICE_ORDINAL);
    NUMBER("access_at_first", cuMemPoolGetAccess(&flags, pool, &DEVICE(0)), flags);
    use(1);
    put(p, 4096, 11);
    use(0);
    CUdeviceptr near = device_memory(4096);
    TRUTH("peer_copy_without_access", cuMemcpyPeer(near, contexts[0], p, contexts[1], 4096), holds(near, 4096, 11));
    result("plain_copy_without_access", cuMemcpyDtoH(plain_memory(8), p, 8));
    result("read_only", cuMemPoolSetAccess(pool, ACCESS(DEVICE(0), READ), 1));
    MUST(cuMemPoolSetAccess(pool, ACCESS(DEVICE(0), READWRITE), 1));
    MUST(cuMemAllocFromPoolAsync(&q, 64 * MIB, pool, NULL));
    MUST(cuMemsetD32(p, 13, 1));
    MUST(cuMemsetD32(q + 63 * MIB, 14, 1));
    MUST(cuCtxSynchronize());
    MUST(cuMemPoolSetAccess(pool, ACCESS(DEVICE(0), NONE), 1));
    use(1);
    NUMBER("earlier_written", cuMemcpyDtoH(&found, p, 4), found);
    NUMBER("later_written", cuMemcpyDtoH(&found, q + 63 * MIB, 4), found);
}

CASE(managed_memory)
{
    CUdeviceptr p;
    int found;
    start();
    MUST(cuMemAllocManaged(&p, 4096, CU_MEM_ATTACH_GLOBAL));
    put(p, 4096, 12);
    result("prefetch_to_unused_device", cuMemPrefetchAsync(p, 4096, DEVICE(1), 0, NULL));
    MUST(cuMemAdvise(p, 4096, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, DEVICE(1)));
    NUMBER("preferred", cuMemRangeGetAttribute(&found, 4, 2, p, 4096), found);
    MUST(cuCtxSynchronize());
    MUST(cuCtxSetCurrent(context_of(1)));
    truth("seen_by_the_other", holds(p, 4096, 12));
}
