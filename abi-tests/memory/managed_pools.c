/* Pools of managed memory. A pool's location is where its pages would rather be. */
#include "case.h"

#define MANAGED CU_MEM_ALLOCATION_TYPE_MANAGED
#define AT(type) ((CUmemLocation){CU_MEM_LOCATION_TYPE_##type, 0})

static CUmemoryPool pool;

static CUresult create(CUmemLocation location) { return cuMemPoolCreate(&pool, &(CUmemPoolProps){MANAGED, 0, location}); }

static CUdeviceptr allocate(size_t bytes)
{
    CUdeviceptr pointer;
    MUST(cuMemAllocFromPoolAsync(&pointer, bytes, pool, 0));
    MUST(cuStreamSynchronize(0));
    return pointer;
}

#define POOL(label, name) NUMBER(label, (value = 0, cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_##name, &value)), value)
#define POINTER(print, name, shown) print(#name, (value = 0, cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_##name, pointer)), shown)
#define RANGE(label, name) NUMBER(label, cuMemRangeGetAttribute(&answer, 4, CU_MEM_RANGE_ATTRIBUTE_##name, pointer, MIB), answer)

static void describe(CUmemLocation location)
{
    uint64_t value;
    int answer;
    start();
    MUST(create(location));
    POOL("kind", ALLOCATION_TYPE);
    POOL("location_type", LOCATION_TYPE);
    POOL("location_id", LOCATION_ID);
    CUdeviceptr pointer = allocate(MIB);
    RANGE("preferred_type", PREFERRED_LOCATION_TYPE);
    RANGE("preferred", PREFERRED_LOCATION);
    POINTER(NUMBER, MEMORY_TYPE, value);
    POINTER(NUMBER, DEVICE_ORDINAL, value);
}

CASE(on_a_device) { describe(AT(DEVICE)); }
CASE(on_the_host) { describe(AT(HOST)); }
CASE(anywhere) { describe(AT(NONE)); }

CASE(creating)
{
    start();
    result("on_a_node", create(AT(HOST_NUMA)));
    result("on_the_current_node", create(AT(HOST_NUMA_CURRENT)));
    result("on_no_device", create((CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 9}));
    result("shareable", cuMemPoolCreate(&pool, &(CUmemPoolProps){MANAGED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, AT(DEVICE)}));
    result("limited", cuMemPoolCreate(&pool, &(CUmemPoolProps){MANAGED, 0, AT(DEVICE), .maxSize = 64 * MIB}));
}

CASE(using)
{
    uint64_t value;
    int answer;
    start();
    MUST(create(AT(DEVICE)));
    CUdeviceptr pointer = allocate(MIB);
    memset((void *)pointer, 1, MIB);
    MUST(cuMemsetD8(pointer + 5, 2, 1));
    MUST(cuCtxSynchronize());
    truth("both_processors_write", !memcmp((char *)pointer + 4, "\1\2\1", 3));
    POINTER(NUMBER, IS_MANAGED, value);
    POINTER(TRUTH, MEMPOOL_HANDLE, value == (uintptr_t)pool);
    POINTER(TRUTH, HOST_POINTER, value == pointer);
    POINTER(TRUTH, CONTEXT, value);
    POINTER(NUMBER, SYNC_MEMOPS, value);
    POOL("used", USED_MEM_CURRENT);
    POOL("reserved", RESERVED_MEM_CURRENT);
    result("prefetch", cuMemPrefetchAsync(pointer, MIB, AT(DEVICE), 0, 0));
    result("attach", cuStreamAttachMemAsync(0, pointer, 0, CU_MEM_ATTACH_GLOBAL));
    result("advise", cuMemAdvise(pointer, MIB, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(DEVICE)));
    result("advise_a_place", cuMemAdvise(pointer, MIB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, AT(HOST)));
    RANGE("read_mostly", READ_MOSTLY);
    MUST(cuMemFreeAsync(pointer, 0));
    CUdeviceptr first = pointer;
    pointer = allocate(MIB);
    truth("reused", pointer == first);
    RANGE("read_mostly_after_reuse", READ_MOSTLY);
    RANGE("preferred_after_reuse", PREFERRED_LOCATION);
    result("free", cuMemFree(pointer));
    MUST(cuCtxSynchronize());
    POOL("reserved_at_last", RESERVED_MEM_CURRENT);
    pointer = allocate(100 * MIB);
    memset((void *)pointer, 3, 100 * MIB);
    RANGE("preferred_after_release", PREFERRED_LOCATION);
    result("destroy", cuMemPoolDestroy(pool));
    result("free_after_destroy", cuMemFree(pointer));
}

CASE(rights)
{
    CUmemAccess_flags flags;
    start();
    MUST(create(AT(DEVICE)));
    NUMBER("of_the_device", cuMemPoolGetAccess(&flags, pool, &AT(DEVICE)), flags);
    NUMBER("of_the_host", cuMemPoolGetAccess(&flags, pool, &AT(HOST)), flags);
    result("grant", cuMemPoolSetAccess(pool, &(CUmemAccessDesc){AT(DEVICE), CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    result("revoke", cuMemPoolSetAccess(pool, &(CUmemAccessDesc){AT(HOST), CU_MEM_ACCESS_FLAGS_PROT_NONE}, 1));
}

CASE(defaults)
{
    CUmemoryPool pinned, managed, anywhere, current;
    start();
    MUST(cuDeviceGetDefaultMemPool(&pinned, 0));
    TRUTH("apart_from_pinned", cuMemGetDefaultMemPool(&managed, &AT(DEVICE), MANAGED), managed != pinned);
    TRUTH("anywhere", cuMemGetDefaultMemPool(&anywhere, &AT(NONE), MANAGED), anywhere != managed);
    result("destroy_default", cuMemPoolDestroy(managed));
    MUST(create(AT(DEVICE)));
    result("as_the_devices", cuDeviceSetMemPool(0, pool));
    result("elsewhere", cuMemSetMemPool(&AT(NONE), MANAGED, pool));
    result("make_current", cuMemSetMemPool(&AT(DEVICE), MANAGED, pool));
    TRUTH("is_current", cuMemGetMemPool(&current, &AT(DEVICE), MANAGED), current == pool);
    TRUTH("pinned_stays", cuDeviceGetMemPool(&current, 0), current == pinned);
}

CASE(in_a_graph)
{
    CUdeviceptr pointer;
    start();
    MUST(create(AT(DEVICE)));
    CUstream stream = new_stream(0);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    result("captured", cuMemAllocFromPoolAsync(&pointer, MIB, pool, stream));
    CUgraph graph;
    CUgraphNode node;
    result("capture", cuStreamEndCapture(stream, &graph));
    MUST(cuGraphCreate(&graph, 0));
    result("node", cuGraphAddMemAllocNode(&node, graph, NULL, 0, &(CUDA_MEM_ALLOC_NODE_PARAMS){{MANAGED, 0, AT(DEVICE)}, .bytesize = MIB}));
}
