// A trap is a failed launch, although a GPU with no trap handler reports an illegal instruction.
// test: faults
// test: stderr LAUNCH_FAILED\): trap
#include <unistd.h>

#include "check.h"

__global__ void give_up()
{
    if (threadIdx.x == 37) __trap();
}

int main()
{
    give_up<<<1, 64>>>();
    // The GPU may report a fault some tens of milliseconds after the kernel has seemed to end.
    cudaError_t status = cudaDeviceSynchronize();
    for (int i = 0; i < 300 && !status; i++) usleep(10000), status = cudaDeviceSynchronize();
    printf("synchronize = %s\n", cudaGetErrorName(status));
}
