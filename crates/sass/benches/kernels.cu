// Typical inner loops. Each takes three square matrices of side n.
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(const float *a, const float *b, float *c, long n)

// One result a thread, from tiles in shared memory.
template <int TILE> __device__ void tiled_product(const float *a, const float *b, float *c, int n) {
    __shared__ float as[TILE][TILE], bs[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        as[y][x] = a[row * n + start + x];
        bs[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += as[y][k] * bs[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
KERNEL(product_32x32) { tiled_product<32>(a, b, c, n); }
KERNEL(product_16x16) { tiled_product<16>(a, b, c, n); }

#define INDEX ((blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(vector_add) { c[INDEX] = a[INDEX] + b[INDEX]; }

KERNEL(single_functions) { c[INDEX] = expf(a[INDEX]) / sqrtf(b[INDEX] + 1) + logf(b[INDEX] + 2) * sinf(a[INDEX]); }

KERNEL(double_functions) { c[INDEX] = exp((double)a[INDEX]) / sqrt(b[INDEX] + 1.0) + log(b[INDEX] + 2.0); }

KERNEL(divergent_integers) {
    unsigned value = INDEX % 1000 + 1, steps = 0;
    for (; value != 1 && steps < 40; steps++) value = value % 2 ? 3 * value + 1 : value / (1 + (unsigned)n / 512);
    for (int step = 16; step; step /= 2) steps += __shfl_xor_sync(~0u, steps, step);
    c[INDEX] = steps;
}

KERNEL(half_pairs) {
    half2 x = __floats2half2_rn(a[INDEX], b[INDEX]), sum = x;
    for (int k = 0; k < 16; k++) sum = __hfma2(sum, x, x);
    c[INDEX] = __low2float(sum) + __high2float(sum);
}

KERNEL(tensor_product) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    for (int k = 0; k < 64; k += 16) {
        load_matrix_sync(left, (const half *)a + k, n);
        load_matrix_sync(right, (const half *)b + k, n);
        mma_sync(sum, left, right, sum);
    }
    c[INDEX] = sum.x[0] + sum.x[7];
}
