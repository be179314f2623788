/* Memory, events and pools that are shared with another process. */
#include "places.h"

#include <fcntl.h>

#define FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define LAZY CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

/* What a case hands to its steps. */
static struct post {
    CUipcMemHandle memory[2];
    CUipcEventHandle event;
    CUmemPoolPtrExportData pointer[2];
    int pool;
    word flag;
} *post;

static CUcontext start_with_post(void)
{
    char text[16];
    if (!getenv("POST")) {
        int fd = memfd_create("post", 0);
        if (ftruncate(fd, sizeof *post)) abort();
        sprintf(text, "%d", fd);
        setenv("POST", text, 1);
    }
    post = mmap(NULL, sizeof *post, PROT_READ | PROT_WRITE, MAP_SHARED, atoi(getenv("POST")), 0);
    return start();
}

static CUdeviceptr open_memory(int n)
{
    CUdeviceptr p;
    MUST(cuIpcOpenMemHandle(&p, post->memory[n], LAZY));
    return p;
}

STEP(use_memory)
{
    CUdeviceptr base, p;
    CUipcMemHandle handle;
    size_t size;
    start_with_post();
    result("bad_flags", cuIpcOpenMemHandle(&p, post->memory[0], 2));
    result("no_flags", cuIpcOpenMemHandle(&p, post->memory[0], 0));
    CUdeviceptr large = open_memory(0), small = open_memory(1);
    truth("large_seen", holds(large, 3 * MIB, 1));
    truth("small_seen", holds(small, 1000, 2));
    TRUTH("range", cuMemGetAddressRange(&base, &size, small + 5), base == small && size == 1000);
    POINTER("type", small, MEMORY_TYPE);
    POINTER("legacy_ipc", small, IS_LEGACY_CUDA_IPC_CAPABLE);
    result("past_the_end", cuMemcpyDtoH(plain_memory(4096), small, 1001));
    result("before_the_start", cuMemcpyDtoH(&size, small - 8, 8));
    result("export_again", cuIpcGetMemHandle(&handle, small));
    put(large, 3 * MIB, 3);
    put(small, 1000, 4);
    truth("opened_twice", open_memory(1) == small);
    result("close_inside", cuIpcCloseMemHandle(large + 8));
    result("close_once", cuIpcCloseMemHandle(small));
    truth("still_open", holds(small, 1000, 4));
    result("close_twice", cuIpcCloseMemHandle(small));
    result("close_thrice", cuIpcCloseMemHandle(small));
    result("free", cuMemFree(open_memory(1)));
}

CASE(memory)
{
    CUipcMemHandle handle;
    CUdeviceptr p;
    start_with_post();
    CUdeviceptr large = device_memory(3 * MIB), neighbour = device_memory(8), small = device_memory(1000);
    put(large, 3 * MIB, 1);
    put(small, 1000, 2);
    MUST(cuIpcGetMemHandle(&post->memory[0], large));
    MUST(cuIpcGetMemHandle(&post->memory[1], small));
    TRUTH("same_handle_again", cuIpcGetMemHandle(&handle, small), !memcmp(&handle, &post->memory[1], sizeof handle));
    TRUTH("same_handle_inside", cuIpcGetMemHandle(&handle, large + 4096), !memcmp(&handle, &post->memory[0], sizeof handle));
    result("open_own", cuIpcOpenMemHandle(&p, post->memory[0], LAZY));
    result("close_own", cuIpcCloseMemHandle(neighbour));
    run_step("use_memory", "");
    truth("large_changed", holds(large, 3 * MIB, 3));
    truth("small_changed", holds(small, 1000, 4));
}

CASE(other_kinds_of_memory)
{
    CUipcMemHandle handle;
    CUdeviceptr p;
    start();
    result("null", cuIpcGetMemHandle(&handle, 0));
    result("pinned", cuIpcGetMemHandle(&handle, address(pinned_memory(8))));
    MUST(cuMemAllocManaged(&p, 8, CU_MEM_ATTACH_GLOBAL));
    result("managed", cuIpcGetMemHandle(&handle, p));
    MUST(cuMemAllocAsync(&p, 8, NULL));
    result("pooled", cuIpcGetMemHandle(&handle, p));
}

STEP(open_stale)
{
    CUdeviceptr p;
    start_with_post();
    result("large", cuIpcOpenMemHandle(&p, post->memory[0], LAZY));
    result("small", cuIpcOpenMemHandle(&p, post->memory[1], LAZY));
}

STEP(export_memory)
{
    start_with_post();
    MUST(cuIpcGetMemHandle(&post->memory[0], device_memory(3 * MIB)));
    MUST(cuIpcGetMemHandle(&post->memory[1], device_memory(8)));
}

CASE(freed_memory)
{
    start_with_post();
    device_memory(8);
    CUdeviceptr p[] = {device_memory(3 * MIB), device_memory(8)};
    for (int i = 0; i < 2; i++) {
        MUST(cuIpcGetMemHandle(&post->memory[i], p[i]));
        MUST(cuMemFree(p[i]));
    }
    device_memory(8);
    run_step("open_stale", "");
}

CASE(ended_process)
{
    start_with_post();
    run_step("export_memory", "");
    run_step("open_stale", "");
}

CASE(garbage)
{
    CUdeviceptr p;
    CUevent event;
    start_with_post();
    result("zeros_as_memory", cuIpcOpenMemHandle(&p, post->memory[0], LAZY));
    result("zeros_as_event", cuIpcOpenEventHandle(&event, post->event));
    scramble(post, sizeof *post, 5);
    result("noise_as_memory", cuIpcOpenMemHandle(&p, post->memory[0], LAZY));
    result("noise_as_event", cuIpcOpenEventHandle(&event, post->event));
}

static CUevent shared_event(void) { return new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING); }

static CUevent open_event(void)
{
    CUevent event;
    MUST(cuIpcOpenEventHandle(&event, post->event));
    return event;
}

static void *open_when_asked(void *gate)
{
    while (!post->flag) usleep(1000);
    open_gate(gate);
    return NULL;
}

STEP(await_event)
{
    CUipcEventHandle handle;
    float time;
    start_with_post();
    CUevent event = open_event();
    CUstream s = new_stream(0);
    word *done = new_word(), *elsewhere = new_word();
    result("query", cuEventQuery(event));
    result("elapsed", cuEventElapsedTime(&time, event, event));
    result("export_again", cuIpcGetEventHandle(&handle, event));
    MUST(cuStreamWaitEvent(s, event, 0));
    mark(s, done);
    truth("stream_waits", stays_zero(done));
    mark(new_stream(0), elsewhere);
    truth("other_streams_go_on", arrives(elsewhere));
    post->flag = 1;
    result("synchronize", cuEventSynchronize(event));
    truth("stream_goes_on", arrives(done));
    result("destroy", cuEventDestroy(event));
}

static void await_gated_record(int exports_first)
{
    pthread_t thread;
    start_with_post();
    CUevent event = shared_event();
    CUstream s = new_stream(0);
    if (exports_first) MUST(cuIpcGetEventHandle(&post->event, event));
    word *gate = close_gate(s);
    MUST(cuEventRecord(event, s));
    if (!exports_first) MUST(cuIpcGetEventHandle(&post->event, event));
    pthread_create(&thread, NULL, open_when_asked, (void *)gate);
    run_step("await_event", "");
}

CASE(event) { await_gated_record(1); }
CASE(event_recorded_before_export) { await_gated_record(0); }

STEP(record_event)
{
    start_with_post();
    CUevent event = open_event();
    CUstream s = new_stream(0);
    result("never_recorded", cuEventQuery(event));
    word *gate = close_gate(s);
    MUST(cuEventRecord(event, s));
    result("pending", cuEventQuery(event));
    open_gate(gate);
    for (int i = 0; i < 20; i++) MUST(cuEventRecord(event, s));
    MUST(cuCtxSynchronize());
}

CASE(event_recorded_by_the_importer)
{
    CUevent again;
    start_with_post();
    result("not_interprocess", cuIpcGetEventHandle(&post->event, new_event(CU_EVENT_DISABLE_TIMING)));
    CUevent event = shared_event();
    MUST(cuIpcGetEventHandle(&post->event, event));
    result("open_own", cuIpcOpenEventHandle(&again, post->event));
    run_step("record_event", "");
    result("seen_by_the_exporter", cuEventQuery(event));
}

STEP(use_pool)
{
    CUmemoryPool pool;
    CUdeviceptr p, q, again;
    CUmemPoolPtrExportData noise;
    int fd;
    start_with_post();
    MUST(cuMemPoolImportFromShareableHandle(&pool, (void *)(intptr_t)post->pool, FD, 0));
    close(post->pool);
    result("allocate_from_imported", cuMemAllocFromPoolAsync(&p, 8, pool, NULL));
    result("make_imported_current", cuDeviceSetMemPool(0, pool));
    result("export_imported", cuMemPoolExportToShareableHandle(&fd, pool, FD, 0));
    MUST(cuMemPoolImportPointer(&p, pool, &post->pointer[0]));
    MUST(cuMemPoolImportPointer(&q, pool, &post->pointer[1]));
    truth("earlier_seen", holds(p, 1000, 6));
    truth("later_seen", holds(q + 31 * MIB, 2 * MIB, 7));
    POINTER_IS("pool_of_pointer", p, MEMPOOL_HANDLE, value == (uintptr_t)pool);
    result("export_imported_pointer", cuMemPoolExportPointer(&noise, p));
    TRUTH("imported_twice", cuMemPoolImportPointer(&again, pool, &post->pointer[0]), again == p);
    result("noise", cuMemPoolImportPointer(&again, pool, scramble(&noise, sizeof noise, 8)));
    put(p, 1000, 9);
    result("free", cuMemFreeAsync(p, NULL));
    result("free_second_import", cuMemFreeAsync(p, NULL));
    result("plain_free", cuMemFree(q));
    MUST(cuCtxSynchronize());
    result("destroy", cuMemPoolDestroy(pool));
}

CASE(pool)
{
    CUmemPoolProps wanted = {CU_MEM_ALLOCATION_TYPE_PINNED, FD, DEVICE(0)};
    CUmemoryPool pool, other;
    CUdeviceptr p, q, r;
    uint64_t reserved;
    start_with_post();
    MUST(cuDeviceGetDefaultMemPool(&other, 0));
    result("export_default", cuMemPoolExportToShareableHandle(&post->pool, other, FD, 0));
    MUST(cuMemAllocAsync(&p, 8, NULL));
    result("export_default_pointer", cuMemPoolExportPointer(&post->pointer[0], p));
    result("export_plain_pointer", cuMemPoolExportPointer(&post->pointer[0], device_memory(8)));
    result("import_other_file",
           cuMemPoolImportFromShareableHandle(&other, (void *)(intptr_t)open("/dev/null", O_RDWR), FD, 0));
    MUST(cuMemPoolCreate(&pool, &wanted));
    MUST(cuMemAllocFromPoolAsync(&p, 1000, pool, NULL));
    result("flags", cuMemPoolExportToShareableHandle(&post->pool, pool, FD, 1));
    result("no_type", cuMemPoolExportToShareableHandle(&post->pool, pool, 0, 0));
    result("pointer_before_pool", cuMemPoolExportPointer(&post->pointer[0], p));
    MUST(cuMemPoolExportToShareableHandle(&post->pool, pool, FD, 0));
    post->pool = dup(post->pool);
    MUST(cuMemAllocFromPoolAsync(&q, 40 * MIB, pool, NULL));
    put(p, 1000, 6);
    put(q + 31 * MIB, 2 * MIB, 7);
    MUST(cuMemPoolExportPointer(&post->pointer[0], p));
    MUST(cuMemPoolExportPointer(&post->pointer[1], q));
    result("import_into_own", cuMemPoolImportPointer(&r, pool, &post->pointer[0]));
    run_step("use_pool", "");
    truth("changed", holds(p, 1000, 9));
    MUST(cuMemFree(p));
    MUST(cuMemFree(q));
    MUST(cuMemPoolTrimTo(pool, 0));
    TRUTH("shrinks", cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved),
          reserved == 0);
}
