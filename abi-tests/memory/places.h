/* What the tests of this folder share. */
#include "case.h"

#define DEVICE(n) ((CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, n})
#define HOST ((CUmemLocation){CU_MEM_LOCATION_TYPE_HOST, 0})
#define NUMA_NODE(n) ((CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA, n})
#define OWN_NUMA_NODE ((CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT, 0})
#define NOWHERE ((CUmemLocation){CU_MEM_LOCATION_TYPE_INVALID, 0})
#define ACCESS(location, flags) (&(CUmemAccessDesc){location, CU_MEM_ACCESS_FLAGS_PROT_##flags})

/* Prints a pointer attribute that is a number of any width, or `expression` of its `value`. */
#define POINTER_IS(label, pointer, attribute, expression)                                       \
    do {                                                                                        \
        uint64_t value = 0;                                                                     \
        NUMBER(label, cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_##attribute, pointer), \
               expression);                                                                     \
    } while (0)
#define POINTER(label, pointer, attribute) POINTER_IS(label, pointer, attribute, value)

/* Copies bytes that depend on `seed` to the device. */
COMMON void put(CUdeviceptr to, size_t size, uint32_t seed)
{
    void *bytes = scramble(malloc(size), size, seed);
    MUST(cuMemcpyHtoD(to, bytes, size));
    MUST(cuCtxSynchronize());
    free(bytes);
}

/* Whether the device holds what `put` makes of `seed`. */
COMMON int holds(CUdeviceptr from, size_t size, uint32_t seed)
{
    void *wanted = scramble(malloc(size), size, seed), *found = malloc(size);
    MUST(cuMemcpyDtoH(found, from, size));
    int same = !memcmp(wanted, found, size);
    free(wanted), free(found);
    return same;
}

COMMON size_t free_bytes(void)
{
    size_t bytes, total;
    MUST(cuMemGetInfo(&bytes, &total));
    return bytes;
}

/* The primary context of a device, which is not made current. */
COMMON CUcontext context_of(CUdevice device)
{
    CUcontext context;
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    return context;
}
