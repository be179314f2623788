// A stock program, whose PTX the driver must compile, started with nothing but LD_PRELOAD.
// test: plain-nvcc
// test: preload-only
#include "check.h"

__constant__ int weights[4];
__device__ unsigned launches;

__global__ void weigh(const int *in, int *out, unsigned count)
{
    unsigned i = thread_index();
    if (i < count) out[i] = in[i] * weights[i % 4];
    if (i == 0) launches++;
}

int main()
{
    const unsigned count = 1000;
    const int host_weights[4] = {3, -5, 7, 11};
    std::vector<int> values(count);
    for (unsigned i = 0; i < count; i++) values[i] = mix(i) % 1000;
    DeviceArray<int> in(values), out(count);
    MUST(cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights));

    for (int round = 0; round < 3; round++) weigh<<<8, 128>>>(in.data, out.data, count);
    matches("products", out, [&](size_t i) { return values[i] * host_weights[i % 4]; });
    unsigned seen;
    MUST(cudaMemcpyFromSymbol(&seen, launches, sizeof seen));
    number("launches", seen);
}
