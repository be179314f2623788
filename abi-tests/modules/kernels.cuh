// The module that the tests in this folder load in its various forms.
__device__ int counter = 5;
__device__ int zeros[100];
__constant__ int weights[10] = {1, 2, 3};
__device__ const int *second_weight = weights + 1;

__device__ __noinline__ int twice(int x) { return 2 * x; }

extern "C" {
// Stores 2 * 5 + 2 + 3 + `extra`.
__global__ void sum(int *out, char extra) { *out = twice(counter) + *second_weight + weights[2] + zeros[99] + extra; }

__global__ void empty() {}
__global__ void __launch_bounds__(200) bounded() {}
#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 2, 1) quads() {}
#endif

__global__ void tiled(int *out)
{
    __shared__ volatile int tile[2500];
    tile[threadIdx.x] = 1;
    __syncthreads();
    *out = tile[*out];
}

__global__ void framed(int *out)
{
    volatile int frame[50];
    frame[out[0]] = 1;
    *out = frame[out[1]];
}

__global__ void hungry(volatile int *out)
{
    int held[100];
#pragma unroll
    for (int i = 0; i < 100; i++) held[i] = out[i];
#pragma unroll
    for (int i = 0; i < 100; i++) out[i] = held[99 - i];
}
}
