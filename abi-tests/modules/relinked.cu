// A device-linked program with no code for this GPU is linked again from its units' PTX.
// test: flags -rdc=true -arch=sm_75
#include "check.h"

__device__ int base = 40;
__device__ __noinline__ int plus_base(int x) { return x + base; }
__global__ void fill(int *out) { out[threadIdx.x] = plus_base(threadIdx.x); }

int main()
{
    DeviceArray<int> out(64);
    fill<<<1, 64>>>(out.data);
    matches("sums", out, [](size_t i) { return 40 + (int)i; });
}
