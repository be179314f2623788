/* Managed memory: allocation, advice, prefetching, attaching, copies and fills. */
#include "places.h"

#define PAGE ((size_t)4096)

static CUdeviceptr managed(size_t size)
{
    CUdeviceptr p;
    MUST(cuMemAllocManaged(&p, size, CU_MEM_ATTACH_GLOBAL));
    return p;
}

#define ADVISE(p, size, advice, location) cuMemAdvise(p, size, CU_MEM_ADVISE_##advice, location)
#define RANGE(label, attribute, p, size)                                                         \
    do {                                                                                         \
        int value = 99;                                                                          \
        NUMBER(label, cuMemRangeGetAttribute(&value, 4, CU_MEM_RANGE_ATTRIBUTE_##attribute, p, size), \
               value);                                                                           \
    } while (0)

CASE(allocation)
{
    CUdeviceptr p = 1, base;
    size_t size;
    MUST(cuInit(0));
    result("no_context", cuMemAllocManaged(&p, PAGE, CU_MEM_ATTACH_GLOBAL));
    CUcontext context = start();
    result("zero_bytes", cuMemAllocManaged(&p, 0, CU_MEM_ATTACH_GLOBAL));
    result("null", cuMemAllocManaged(NULL, PAGE, CU_MEM_ATTACH_GLOBAL));
    result("attach_single", cuMemAllocManaged(&p, PAGE, CU_MEM_ATTACH_SINGLE));
    result("both_flags", cuMemAllocManaged(&p, PAGE, 3));
    result("attach_host", cuMemAllocManaged(&p, PAGE, CU_MEM_ATTACH_HOST));
    result("huge", cuMemAllocManaged(&p, (size_t)1 << 60, CU_MEM_ATTACH_GLOBAL));
    result("more_than_the_device_has", cuMemAllocManaged(&p, 100 * KIB * MIB, CU_MEM_ATTACH_GLOBAL));
    MUST(cuMemFree(p));
    p = managed(1000);
    TRUTH("range", cuMemGetAddressRange(&base, &size, p + 999), base == p && size == 1000);
    POINTER_IS("context", p, CONTEXT, value == (uintptr_t)context);
    POINTER_IS("device_pointer", p + 8, DEVICE_POINTER, value == p + 8);
    POINTER("ordinal", p, DEVICE_ORDINAL);
    POINTER("syncs", p, SYNC_MEMOPS);
    POINTER("can_be_shared", p, IS_LEGACY_CUDA_IPC_CAPABLE);
    POINTER("access", p, ACCESS_FLAGS);
    result("host_device_pointer", cuMemHostGetDevicePointer(&base, (void *)p, 0));
    result("register", cuMemHostRegister((void *)p, 1000, 0));
    result("free_as_host", cuMemFreeHost((void *)p));
    result("free_inside", cuMemFree(p + 8));
    result("free_async", cuMemFreeAsync(managed(8), NULL));
    result("free", cuMemFree(p));
    result("free_again", cuMemFree(p));
}

CASE(advice)
{
    start();
    CUdeviceptr p = managed(16 * PAGE);
    RANGE("read_mostly_at_first", READ_MOSTLY, p, 16 * PAGE);
    RANGE("preferred_at_first", PREFERRED_LOCATION, p, 16 * PAGE);
    RANGE("preferred_type_at_first", PREFERRED_LOCATION_TYPE, p, 16 * PAGE);
    RANGE("preferred_id_at_first", PREFERRED_LOCATION_ID, p, 16 * PAGE);
    MUST(ADVISE(p + PAGE + 1, PAGE, SET_READ_MOSTLY, HOST));
    RANGE("rounded_to_pages", READ_MOSTLY, p + PAGE, 2 * PAGE);
    RANGE("partly_advised", READ_MOSTLY, p, 2 * PAGE);
    MUST(ADVISE(p + PAGE, 1, UNSET_READ_MOSTLY, DEVICE(0)));
    RANGE("unset", READ_MOSTLY, p + PAGE, PAGE);
    RANGE("rest_stays", READ_MOSTLY, p + 2 * PAGE, PAGE);

    MUST(ADVISE(p, 4 * PAGE, SET_PREFERRED_LOCATION, DEVICE(0)));
    MUST(ADVISE(p + 4 * PAGE, PAGE, SET_PREFERRED_LOCATION, HOST));
    MUST(ADVISE(p + 5 * PAGE, PAGE, SET_PREFERRED_LOCATION, NUMA_NODE(0)));
    MUST(ADVISE(p + 6 * PAGE, PAGE, SET_PREFERRED_LOCATION, OWN_NUMA_NODE));
    RANGE("preferred_device", PREFERRED_LOCATION, p, 4 * PAGE);
    RANGE("preferred_device_type", PREFERRED_LOCATION_TYPE, p, 4 * PAGE);
    RANGE("preferred_device_id", PREFERRED_LOCATION_ID, p, 4 * PAGE);
    RANGE("preferred_host", PREFERRED_LOCATION, p + 4 * PAGE, PAGE);
    RANGE("preferred_host_type", PREFERRED_LOCATION_TYPE, p + 4 * PAGE, PAGE);
    RANGE("preferred_host_id", PREFERRED_LOCATION_ID, p + 4 * PAGE, PAGE);
    RANGE("preferred_node", PREFERRED_LOCATION, p + 5 * PAGE, PAGE);
    RANGE("preferred_node_type", PREFERRED_LOCATION_TYPE, p + 5 * PAGE, PAGE);
    RANGE("preferred_node_id", PREFERRED_LOCATION_ID, p + 5 * PAGE, PAGE);
    RANGE("preferred_own_node_type", PREFERRED_LOCATION_TYPE, p + 6 * PAGE, PAGE);
    RANGE("preferred_mixed", PREFERRED_LOCATION, p, 5 * PAGE);
    MUST(ADVISE(p, 16 * PAGE, UNSET_PREFERRED_LOCATION, DEVICE(0)));
    RANGE("preferred_unset", PREFERRED_LOCATION, p, PAGE);

    int by[3];
    char line[64];
#define ACCESSED_BY(label, size)                                                                 \
    TEXT(label, cuMemRangeGetAttribute(by, 12, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, p, size),     \
         (sprintf(line, "%d %d %d", by[0], by[1], by[2]), line))
    ACCESSED_BY("accessed_by_nobody", PAGE);
    MUST(ADVISE(p, PAGE, SET_ACCESSED_BY, HOST));
    MUST(ADVISE(p, 2 * PAGE, SET_ACCESSED_BY, DEVICE(0)));
    ACCESSED_BY("accessed_by_both", PAGE);
    ACCESSED_BY("accessed_by_common", 2 * PAGE);
    MUST(ADVISE(p, PAGE, UNSET_ACCESSED_BY, DEVICE(0)));
    ACCESSED_BY("accessed_by_host", PAGE);
}

CASE(advice_ends_with_the_allocation)
{
    start();
    managed(PAGE);
    CUdeviceptr p = managed(PAGE);
    MUST(ADVISE(p, PAGE, SET_READ_MOSTLY, HOST));
    MUST(ADVISE(p, PAGE, SET_PREFERRED_LOCATION, HOST));
    MUST(cuMemPrefetchAsync(p, PAGE, DEVICE(0), 0, NULL));
    MUST(cuMemFree(p));
    p = managed(PAGE);
    RANGE("read_mostly", READ_MOSTLY, p, PAGE);
    RANGE("preferred", PREFERRED_LOCATION, p, PAGE);
    RANGE("prefetched", LAST_PREFETCH_LOCATION, p, PAGE);
}

CASE(bad_advice)
{
    int n[2];
    start();
    CUdeviceptr p = managed(4 * MIB), small = managed(100);
    result("zero_bytes", ADVISE(p, 0, SET_READ_MOSTLY, HOST));
    result("ignored_device", ADVISE(small, 1, UNSET_READ_MOSTLY, DEVICE(7)));
    result("past_the_end", ADVISE(p, 4 * MIB + 1, SET_READ_MOSTLY, HOST));
    result("past_a_small_end", ADVISE(small, 101, SET_READ_MOSTLY, HOST));
    result("wraps", ADVISE(p, -1, SET_READ_MOSTLY, HOST));
    result("pinned", ADVISE(address(pinned_memory(PAGE)), PAGE, SET_READ_MOSTLY, HOST));
    result("pageable", ADVISE(address(plain_memory(PAGE)), PAGE, SET_READ_MOSTLY, HOST));
    result("no_such_device", ADVISE(p, PAGE, SET_PREFERRED_LOCATION, DEVICE(7)));
    result("no_such_node", ADVISE(p, PAGE, SET_PREFERRED_LOCATION, NUMA_NODE(1000)));
    result("nowhere", ADVISE(p, PAGE, SET_PREFERRED_LOCATION, NOWHERE));
    result("unset_nowhere", ADVISE(p, PAGE, UNSET_PREFERRED_LOCATION, NOWHERE));
    result("accessed_by_node", ADVISE(p, PAGE, SET_ACCESSED_BY, NUMA_NODE(0)));
    result("accessed_by_no_such_device", ADVISE(p, PAGE, SET_ACCESSED_BY, DEVICE(7)));
    RANGE("nothing_changed", READ_MOSTLY, p, PAGE);
    RANGE("query_zero_bytes", READ_MOSTLY, p, 0);
    RANGE("query_past_the_end", READ_MOSTLY, p, 4 * MIB + 1);
    RANGE("query_device_memory", READ_MOSTLY, device_memory(8), 8);
    result("query_unknown", cuMemRangeGetAttribute(n, 4, 99, p, PAGE));
    result("query_null", cuMemRangeGetAttribute(NULL, 4, 1, p, PAGE));
    result("query_too_wide", cuMemRangeGetAttribute(n, 8, 1, p, PAGE));
    result("query_odd_list", cuMemRangeGetAttribute(n, 6, 3, p, PAGE));
    result("query_empty_list", cuMemRangeGetAttribute(n, 0, 3, p, PAGE));
    void *data[] = {n, n + 1};
    size_t sizes[] = {4, 4};
    CUmem_range_attribute attributes[] = {1, 2};
    result("query_none", cuMemRangeGetAttributes(data, sizes, attributes, 0, p, PAGE));
    TRUTH("query_two", cuMemRangeGetAttributes(data, sizes, attributes, 2, p, PAGE),
          n[0] == 0 && n[1] == CU_DEVICE_INVALID);
    MUST(cuCtxSetCurrent(NULL));
    result("no_context", ADVISE(p, PAGE, SET_READ_MOSTLY, HOST));
    RANGE("query_no_context", READ_MOSTLY, p, PAGE);
}

CASE(prefetch)
{
    start();
    CUstream s = new_stream(0);
    CUdeviceptr p = managed(4 * MIB);
    RANGE("at_first", LAST_PREFETCH_LOCATION, p, PAGE);
    RANGE("type_at_first", LAST_PREFETCH_LOCATION_TYPE, p, PAGE);
    RANGE("id_at_first", LAST_PREFETCH_LOCATION_ID, p, PAGE);
    scramble((void *)p, 4 * MIB, 1);
    word *gate = close_gate(s), *after = new_word(), *elsewhere = new_word();
    MUST(cuMemPrefetchAsync(p, 4 * MIB, DEVICE(0), 0, s));
    mark(s, after);
    RANGE("noted_at_once", LAST_PREFETCH_LOCATION, p, 4 * MIB);
    truth("keeps_stream_order", stays_zero(after));
    mark(new_stream(0), elsewhere);
    truth("other_streams_go_on", arrives(elsewhere));
    open_gate(gate);
    truth("stream_goes_on", arrives(after));
    MUST(cuMemPrefetchAsync(p + 5, 1, HOST, 0, s));
    MUST(cuStreamSynchronize(s));
    RANGE("to_host", LAST_PREFETCH_LOCATION, p, PAGE);
    RANGE("type", LAST_PREFETCH_LOCATION_TYPE, p, PAGE);
    RANGE("mixed", LAST_PREFETCH_LOCATION, p, 2 * PAGE);
    result("to_node", cuMemPrefetchAsync(p, PAGE, NUMA_NODE(0), 0, s));
    result("to_own_node", cuMemPrefetchAsync(p, PAGE, OWN_NUMA_NODE, 0, s));
    MUST(cuStreamSynchronize(s));
    truth("contents_kept", holds(p, 4 * MIB, 1));
    result("zero_bytes", cuMemPrefetchAsync(p, 0, HOST, 0, s));
    result("flags", cuMemPrefetchAsync(p, PAGE, HOST, 1, s));
    result("past_the_end", cuMemPrefetchAsync(p, 4 * MIB + 1, HOST, 0, s));
    result("no_such_device", cuMemPrefetchAsync(p, PAGE, DEVICE(7), 0, s));
    result("nowhere", cuMemPrefetchAsync(p, PAGE, NOWHERE, 0, s));
    result("device_memory", cuMemPrefetchAsync(device_memory(8), 8, HOST, 0, s));
    result("pageable", cuMemPrefetchAsync(address(plain_memory(PAGE)), 8, HOST, 0, s));
}

CASE(before_locations)
{
    CUresult (*advise)(CUdeviceptr, size_t, CUmem_advise, CUdevice) = dlsym(RTLD_DEFAULT, "cuMemAdvise");
    CUresult (*prefetch)(CUdeviceptr, size_t, CUdevice, CUstream) = dlsym(RTLD_DEFAULT, "cuMemPrefetchAsync");
    start();
    CUdeviceptr p = managed(PAGE);
    MUST(advise(p, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    RANGE("preferred", PREFERRED_LOCATION_TYPE, p, PAGE);
    result("advise_no_such_device", advise(p, PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, 7));
    MUST(prefetch(p, PAGE, 0, NULL));
    RANGE("prefetched", LAST_PREFETCH_LOCATION, p, PAGE);
    result("prefetch_no_such_device", prefetch(p, PAGE, -2, NULL));
}

CASE(batches)
{
    start();
    CUstream s = new_stream(0);
    CUdeviceptr p[] = {managed(PAGE), managed(4 * MIB), managed(PAGE)};
    size_t sizes[] = {PAGE, 4 * MIB, PAGE}, firsts[] = {0, 2};
    CUmemLocation to[] = {DEVICE(0), HOST};
    result("legacy_stream", cuMemPrefetchBatchAsync(p, sizes, 3, to, firsts, 2, 0, NULL));
    result("empty", cuMemPrefetchBatchAsync(p, sizes, 0, to, firsts, 0, 0, s));
    result("no_locations", cuMemPrefetchBatchAsync(p, sizes, 3, to, firsts, 0, 0, s));
    result("flags", cuMemPrefetchBatchAsync(p, sizes, 3, to, firsts, 2, 1, s));
    result("late_start", cuMemPrefetchBatchAsync(p, sizes, 3, to, (size_t[]){1, 2}, 2, 0, s));
    result("beyond", cuMemPrefetchBatchAsync(p, sizes, 3, to, (size_t[]){0, 3}, 2, 0, s));
    result("last_too_long",
           cuMemPrefetchBatchAsync(p, (size_t[]){PAGE, PAGE, 8 * MIB}, 3, to, firsts, 2, 0, s));
    RANGE("nothing_changed", LAST_PREFETCH_LOCATION, p[0], PAGE);
    result("prefetch", cuMemPrefetchBatchAsync(p, sizes, 3, to, firsts, 2, 0, s));
    RANGE("second", LAST_PREFETCH_LOCATION, p[1], 4 * MIB);
    RANGE("third", LAST_PREFETCH_LOCATION, p[2], PAGE);
    result("discard", cuMemDiscardBatchAsync(p, sizes, 3, 0, s));
    result("discard_on_legacy_stream", cuMemDiscardBatchAsync(p, sizes, 3, 0, NULL));
    result("discard_device_memory", cuMemDiscardBatchAsync(&(CUdeviceptr){device_memory(PAGE)}, sizes, 1, 0, s));
    result("discard_and_prefetch", cuMemDiscardAndPrefetchBatchAsync(p, sizes, 3, to, firsts, 1, 0, s));
    RANGE("third_again", LAST_PREFETCH_LOCATION, p[2], PAGE);
    result("synchronize", cuStreamSynchronize(s));
}

CASE(attaching)
{
    start();
    CUstream s = new_stream(0);
    CUdeviceptr p = managed(2 * PAGE);
    result("single", cuStreamAttachMemAsync(s, p, 0, CU_MEM_ATTACH_SINGLE));
    result("host", cuStreamAttachMemAsync(NULL, p, 2 * PAGE, CU_MEM_ATTACH_HOST));
    result("global", cuStreamAttachMemAsync(s, p, 0, CU_MEM_ATTACH_GLOBAL));
    result("per_thread", cuStreamAttachMemAsync(CU_STREAM_PER_THREAD, p, 0, CU_MEM_ATTACH_SINGLE));
    result("two_flags", cuStreamAttachMemAsync(s, p, 0, 3));
    result("part", cuStreamAttachMemAsync(s, p, PAGE, CU_MEM_ATTACH_SINGLE));
    result("inside", cuStreamAttachMemAsync(s, p + PAGE, 0, CU_MEM_ATTACH_SINGLE));
    result("device_memory", cuStreamAttachMemAsync(s, device_memory(8), 0, CU_MEM_ATTACH_SINGLE));
    result("pageable", cuStreamAttachMemAsync(s, address(plain_memory(PAGE)), PAGE, CU_MEM_ATTACH_SINGLE));
    result("synchronize", cuCtxSynchronize());
}

CASE(copies)
{
    const size_t size = 3 * MIB + 5;
    start();
    CUstream s = new_stream(0);
    CUdeviceptr p = managed(size), small = managed(64);
    void *wanted = scramble(malloc(size), size, 2), *pinned = pinned_memory(size);
    MUST(cuMemcpyHtoD(p, wanted, size));
    truth("seen_by_the_host", !memcmp((void *)p, wanted, size));
    scramble((void *)p, size, 3);
    truth("seen_by_a_copy", holds(p, size, 3));
    MUST(cuMemcpy(address(pinned), p, size));
    truth("to_pinned", !memcmp(pinned, (void *)p, size));
    MUST(cuMemsetD32(small, 0x01020304, 16));
    number("fill_has_ended", ((uint32_t *)small)[15]);
    word *gate = close_gate(s);
    MUST(cuMemcpyAsync(small, address(pinned), 64, s));
    number("copy_waits", (usleep(100000), ((uint32_t *)small)[15]));
    open_gate(gate);
    MUST(cuStreamSynchronize(s));
    truth("copy_has_ended", !memcmp(pinned, (void *)small, 64));
    result("past_the_end", cuMemcpyHtoD(small, wanted, 65));
    result("write_value", cuStreamWriteValue32(s, small, 7, 0));
    result("wait_value", cuStreamWaitValue32(s, small, 7, 0));
}

CASE(ends_with_its_context)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuCtxCreate(&context, NULL, 0, 0));
    CUdeviceptr p = managed(PAGE);
    MUST(cuCtxDestroy(context));
    start();
    POINTER("is_managed", p, IS_MANAGED);
}
