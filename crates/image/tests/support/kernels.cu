// Kernels with one of everything that a loader must handle.
#include <cstdio>

__device__ int counter = 5;
__device__ int zeros[100];
__constant__ float weights[10] = {1, 2};
__managed__ int managed = 7;
__device__ int *to_counter = &counter;
__device__ const float *to_weights = weights + 1;
__device__ struct __attribute__((packed)) { char tag; int *pointer; } packed = {1, zeros + 2};

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" {
__global__ void __launch_bounds__(128) plain(int *out, char small, double large) { *out = small + large; }
__global__ void recursive(int *out) { *out = fibonacci(*out) + managed + packed.tag; }
__global__ void indirect(int *out, int (*function)(int)) { *out = (*out ? function : fibonacci)(3); }
__global__ void prints(int *out) { printf("%d", *out); }
__global__ void __cluster_dims__(2, 1, 1) tiled(float *out)
{
    __shared__ float tile[64];
    tile[threadIdx.x] = weights[threadIdx.x] + *to_weights + *to_counter;
    __syncthreads();
    *out = tile[3];
}
struct Large { char bytes[20000]; };
__global__ void large(char *out, Large value) { *out = value.bytes[19999]; }
}
