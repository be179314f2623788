/* Exiting with work pending or gated neither hangs nor crashes, though a destructor frees memory. */
// test: ferrule-only NVIDIA's driver may wait for the gate
// test: timeout 30
#include "check.h"

#include <cuda.h>
#include <unistd.h>

__global__ void count(int *cell) { ++*cell; }

static struct FreedAtExit {
    int *cell;
    ~FreedAtExit() { cudaFree(cell); }
} memory;

static void never_return(void *) { pause(); }

int main()
{
    int *gate;
    MUST(cudaMalloc(&memory.cell, sizeof(int)));
    MUST(cudaMallocHost(&gate, sizeof(int)));
    *gate = 0;
    for (int i = 0; i < 20; i++) {
        cudaStream_t stream;
        MUST(cudaStreamCreate(&stream));
        if (i % 3 == 0) MUST(cudaLaunchHostFunc(stream, never_return, nullptr));
        if (i % 3 == 1) cuStreamWaitValue32(stream, (CUdeviceptr)gate, 1, CU_STREAM_WAIT_VALUE_EQ);
        for (int n = 0; n < 100; n++) count<<<1, 1, 0, stream>>>(memory.cell);
    }
    result("work_is_pending", cudaStreamQuery(nullptr));
}
