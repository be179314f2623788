/* Prints everything that a driver says about device 0, so that two drivers can be compared. */
#include <cuda.h>
#include <stdio.h>

static void show(const char *what, int index, CUresult status, long long value)
{
    printf(status ? "%s %d = error %lld\n" : "%s %d = %lld\n", what, index, status ? status : value);
}

int main(void)
{
    char name[256], bus[32];
    size_t size = 0;
    int value = 0, greatest = 0;
    CUcontext context;
    if (cuInit(0) || cuDeviceGetName(name, sizeof name, 0) || cuDeviceGetPCIBusId(bus, sizeof bus, 0) ||
        cuDeviceTotalMem(&size, 0))
        return 1;
    printf("name = %s\nbus = %s\nmemory = %zu\n", name, bus, size);
    for (int attribute = 1; attribute < CU_DEVICE_ATTRIBUTE_MAX; attribute++) {
        CUresult status = cuDeviceGetAttribute(&value, attribute, 0);
        show("attribute", attribute, status, value);
    }
    if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
    for (int limit = 0; limit < CU_LIMIT_MAX; limit++) {
        CUresult status = cuCtxGetLimit(&size, limit);
        show("limit", limit, status, size);
    }
    if (cuCtxGetStreamPriorityRange(&value, &greatest)) return 1;
    printf("priorities = %d to %d\n", value, greatest);
    return 0;
}
