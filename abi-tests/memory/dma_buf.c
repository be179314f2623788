/* Ranges of video memory as dma-bufs. The soft GPU reads them as another device would. */
// test: soft-only a dma-buf of video memory can be read only by another device
// test: not-comparable NVIDIA's driver claims no dma-bufs on the soft GPU, for a reason that is not known
// test: gpus 2
#include "case.h"

#include <fcntl.h>

#include "softgpu.h"

#define PAGE ((size_t)getpagesize())
#define GRANULE (2 * MIB)

static int fd;

static CUresult export(CUdeviceptr start, size_t bytes)
{
    return cuMemGetHandleForAddressRange(&fd, start, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
}

/* Whether the last dma-buf holds just these bytes. */
static int holds(const void *expected, size_t bytes)
{
    __typeof__(softgpu_read_dma_buf) *read_dma_buf = softgpu_find("softgpu_read_dma_buf");
    void *seen = plain_memory(bytes + 1);
    return read_dma_buf(fd, seen, bytes + 1) == (ptrdiff_t)bytes && !memcmp(seen, expected, bytes);
}

static char *fill(CUdeviceptr start, size_t bytes)
{
    char *data = scramble(plain_memory(bytes), bytes, 1);
    MUST(cuMemcpyHtoD(start, data, bytes));
    MUST(cuCtxSynchronize());
    return data;
}

static void map(CUdeviceptr start, CUmemLocationType type, int id)
{
    CUmemGenericAllocationHandle handle;
    MUST(cuMemCreate(&handle, GRANULE, &(CUmemAllocationProp){CU_MEM_ALLOCATION_TYPE_PINNED, 0, {type, id}}, 0));
    MUST(cuMemMap(start, GRANULE, 0, handle, 0));
    MUST(cuMemRelease(handle));
    MUST(cuMemSetAccess(start, GRANULE, &(CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
}

CASE(claims)
{
    int value;
    start();
#define CLAIM(name) NUMBER(#name, cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_##name##_SUPPORTED, 0), value)
    CLAIM(DMA_BUF);
    CLAIM(HOST_ALLOC_DMA_BUF);
}

CASE(allocations)
{
    start();
    CUdeviceptr large = device_memory(5 * MIB);
    char *data = fill(large, 5 * MIB);
    TRUTH("whole", export(large, 5 * MIB), holds(data, 5 * MIB));
    truth("closes_on_exec", fcntl(fd, F_GETFD) & FD_CLOEXEC);
    TRUTH("part", export(large + 3 * PAGE, PAGE), holds(data + 3 * PAGE, PAGE));
    MUST(cuMemFree(large));
    MUST(cuMemsetD8(device_memory(5 * MIB), 7, 5 * MIB));
    MUST(cuCtxSynchronize());
    truth("outlives_the_allocation", holds(data + 3 * PAGE, PAGE));

    device_memory(PAGE);
    CUdeviceptr small = device_memory(2 * PAGE);
    data = fill(small, 2 * PAGE);
    TRUTH("small", export(small, 2 * PAGE), holds(data, 2 * PAGE));
    result("past_the_end", export(small, 3 * PAGE));
    result("page_of_a_smaller_one", export(device_memory(100), PAGE));
}

CASE(mappings)
{
    /* More than one request of the kernel module takes. */
    enum { COUNT = 130 };
    CUdeviceptr base;
    start();
    MUST(cuMemAddressReserve(&base, (COUNT + 3) * GRANULE, 0, 0, 0));
    for (int i = 0; i < COUNT; i++) map(base + i * GRANULE, CU_MEM_LOCATION_TYPE_DEVICE, 0);
    char *data = fill(base, 3 * GRANULE);
    TRUTH("across", export(base + PAGE, 2 * GRANULE), holds(data + PAGE, 2 * GRANULE));
    result("many", export(base, COUNT * GRANULE));
    CUdeviceptr last = base + (COUNT - 1) * GRANULE;
    result("partly_mapped", export(last, 2 * GRANULE));
    result("not_mapped", export(last + GRANULE, GRANULE));
    map(last + GRANULE, CU_MEM_LOCATION_TYPE_DEVICE, 1);
    map(last + 2 * GRANULE, CU_MEM_LOCATION_TYPE_HOST_NUMA, 0);
    result("of_two_gpus", export(last, 2 * GRANULE));
    result("of_the_other_gpu", export(last + GRANULE, GRANULE));
    result("of_the_host", export(last + 2 * GRANULE, GRANULE));
}

CASE(refusals)
{
    CUcontext context = start();
    CUdeviceptr memory = device_memory(GRANULE), other;
    result("misaligned", export(memory + 512, PAGE));
    result("part_of_a_page", export(memory, PAGE + 512));
    result("empty", export(memory, 0));
    result("pinned", export(address(pinned_memory(GRANULE)), GRANULE));
    result("pageable", export(address(plain_memory(GRANULE)), GRANULE));
    MUST(cuMemAllocManaged(&other, GRANULE, CU_MEM_ATTACH_GLOBAL));
    result("managed", export(other, GRANULE));
    MUST(cuMemAllocAsync(&other, GRANULE, 0));
    result("pooled", export(other, GRANULE));
    result("through_pcie", cuMemGetHandleForAddressRange(&fd, memory, PAGE, 1, CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE));
    result("unknown_flag", cuMemGetHandleForAddressRange(&fd, memory, PAGE, 1, 2));
    result("unknown_type", cuMemGetHandleForAddressRange(&fd, memory, PAGE, 2, 0));
    MUST(export(memory, GRANULE));
    CUexternalMemory imported;
    result("import", cuImportExternalMemory(&imported, &(CUDA_EXTERNAL_MEMORY_HANDLE_DESC){CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD, {fd}, GRANULE}));
    MUST(cuCtxPopCurrent(&context));
    result("without_a_context", export(memory, PAGE));
}
