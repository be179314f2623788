#include <cuda_runtime.h>

#include <cstdint>

__global__ void softplus(const float *in, float *out, int64_t count)
{
    int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fmaxf(in[i], 0) + log1pf(expf(-fabsf(in[i])));
}

void launch_softplus(const float *in, float *out, int64_t count, cudaStream_t stream)
{
    const int threads = 256;
    if (count) softplus<<<(count + threads - 1) / threads, threads, 0, stream>>>(in, out, count);
}
