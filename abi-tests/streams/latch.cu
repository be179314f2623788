/* Kernels on different streams overlap: each waits at a latch for all the others and for the CPU. */
#include "check.h"

#include <cuda/latch>

using Latch = cuda::latch<cuda::thread_scope_system>;

__global__ void meet(Latch *latch, int *passed)
{
    latch->arrive_and_wait();
    atomicAdd(passed, 1);
}

int main()
{
    constexpr int STREAMS = 4;
    Latch *latch;
    DeviceArray<int> passed(1);
    cudaStream_t streams[STREAMS];
    MUST(cudaMallocHost(&latch, sizeof *latch));
    new (latch) Latch(STREAMS + 1);
    for (cudaStream_t &stream : streams) MUST(cudaStreamCreate(&stream));
    for (cudaStream_t stream : streams) meet<<<1, 1, 0, stream>>>(latch, passed.data);
    result("before_the_cpu_arrives", cudaStreamQuery(streams[0]));
    latch->count_down();
    cudaGetLastError();
    number("passed", passed.read()[0]);
}
