#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "cases.h"

template <bool BUG, class T = int> T *input(size_t count) { return BUG ? unwritten<T>(count) : zeros<T>(count); }

KERNEL branch(const int *in, int *out)
{
    if (in[THREAD] == 12345) // branch: uninitialised
        out[THREAD] = 1;
}
CASE(branch) { branch<BUG><<<1, 32>>>(input<BUG>(32), zeros(32)); }

KERNEL address(const int *in, int *out) { atomicAdd(&out[in[THREAD] & 31], 1); } // address: uninitialised
CASE(address) { address<BUG><<<1, 32>>>(input<BUG>(32), zeros(32)); }

KERNEL result(const float *in, float *out) { out[THREAD] = 2 * in[THREAD] + 1; } // result: uninitialised
CASE(result)
{
    float *out = unwritten<float>(32);
    result<BUG><<<1, 32>>>(input<BUG, float>(32), out);
    download(out, 32);
}

KERNEL accumulator(int *sum) { atomicAdd(sum, THREAD); } // accumulator: uninitialised
CASE(accumulator)
{
    int *sum = input<BUG>(1);
    accumulator<BUG><<<2, 64>>>(sum);
    download(sum, 1);
}

KERNEL add_in_place(float *data) { data[THREAD] += 1; } // add_in_place: uninitialised
__global__ void twice(const float *in, float *out) { out[THREAD] = 2 * in[THREAD]; }
CASE(add_in_place)
{
    float *data = input<BUG, float>(32), *copy = unwritten<float>(32), *out = unwritten<float>(32);
    add_in_place<BUG><<<1, 32>>>(data);
    cudaMemcpy(copy, data, 128, cudaMemcpyDeviceToDevice);
    twice<<<1, 32>>>(copy, out);
    download(out, 32);
}

KERNEL short_fill(const int *in, int *out) { out[THREAD] = in[THREAD] + 1; } // short_fill: uninitialised
CASE(short_fill)
{
    int *in = unwritten(32), *out = unwritten(32);
    cudaMemset(in, 0, BUG ? 32 : 32 * sizeof(int));
    short_fill<BUG><<<1, 32>>>(in, out);
    download(out, 32);
}

KERNEL to_host_memory(const int *in, int *out) { out[THREAD] = in[THREAD] * 3; } // to_host_memory: uninitialised
CASE(to_host_memory) { to_host_memory<BUG><<<1, 32>>>(input<BUG>(32), managed(32)); }

CASE(never_written)
{
    int to[32];
    cudaMemcpy(to, input<BUG>(32), sizeof to, cudaMemcpyDeviceToHost); // never_written: uninitialised
}

KERNEL shared_tail(int *out, int count)
{
    __shared__ int words[64];
    if (!BUG || THREAD < count)
        words[THREAD] = THREAD < count;
    __syncthreads();
    if (THREAD < 32)
        out[THREAD] = words[THREAD] + words[THREAD + 32]; // shared_tail: uninitialised
}
CASE(shared_tail)
{
    int *out = zeros(32);
    shared_tail<BUG><<<1, 64>>>(out, 50);
    download(out, 32);
}

KERNEL shared_counter(int *out)
{
    __shared__ int count;
    if (!BUG && THREAD == 0)
        count = 0;
    __syncthreads();
    atomicAdd(&count, THREAD); // shared_counter: uninitialised
    __syncthreads();
    out[INDEX] = count;
}
CASE(shared_counter)
{
    int *out = zeros(256);
    shared_counter<BUG><<<4, 64>>>(out);
    download(out, 256);
}

// What an earlier block left in shared memory does not count.
KERNEL later_block(int *out)
{
    __shared__ int words[32];
    if (!BUG || BLOCK < 7)
        words[THREAD] = THREAD;
    __syncthreads();
    if (words[31 - THREAD] > 3) // later_block: uninitialised
        out[INDEX] = 1;
}
CASE(later_block) { later_block<BUG><<<8, 32>>>(zeros(256)); }

struct __align__(16) Padded {
    char tag;
    int number;
    short small;
};
__global__ void set_fields(Padded *all, int wanted)
{
    all[THREAD].tag = 'a';
    if (wanted > 1)
        all[THREAD].number = 1;
    if (wanted > 2)
        all[THREAD].small = 2;
}
KERNEL padding(const Padded *in, Padded *out, int *count)
{
    Padded own = in[THREAD]; // padding: uninitialised
    out[THREAD] = own;
    if (own.tag == 'a' && own.small == 2)
        atomicAdd(count, own.number);
}
CASE(padding)
{
    Padded *in = unwritten<Padded>(32), *out = unwritten<Padded>(32);
    set_fields<<<1, 32>>>(in, BUG ? 2 : 3);
    padding<BUG><<<1, 32>>>(in, out, zeros(1));
    download(out, 32);
}

// Garbage that is read and then not chosen decides nothing.
KERNEL selected(const int *in, int *out, int count)
{
    int value = ((volatile int *)in)[THREAD]; // selected: uninitialised
    value = THREAD < count + BUG ? value : 0;
    for (int step = 16; step; step /= 2)
        value += __shfl_down_sync(~0u, value, step);
    if (THREAD == 0)
        *out = value;
}
CASE(selected)
{
    int *in = unwritten(32), *out = unwritten(1);
    cudaMemset(in, 0, 20 * sizeof(int));
    selected<BUG><<<1, 32>>>(in, out, 20);
    download(out, 1);
}

KERNEL half_pair(const __half2 *in, __half *out)
{
    __half2 square = __hmul2(*in, *in); // half_pair: uninitialised
    *out = BUG ? square.y : square.x;
}
CASE(half_pair)
{
    __half2 *in = unwritten<__half2>(1);
    __half *out = unwritten<__half>(1);
    cudaMemset(in, 0, sizeof(__half));
    half_pair<BUG><<<1, 1>>>(in, out);
    download(out, 1);
}

// Each row of a product depends on one row of its left side.
KERNEL matrix_rows(const __half *left, const __half *right, float *out)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, col_major> b;
    fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(a, left, 16); // matrix_rows: uninitialised
    load_matrix_sync(b, right, 16);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(out, sum, 16, mem_row_major);
}
CASE(matrix_rows)
{
    __half *left = unwritten<__half>(256);
    float *out = unwritten<float>(256);
    cudaMemset(left, 0, 5 * 16 * sizeof(__half));
    matrix_rows<BUG><<<1, 32>>>(left, zeros<__half>(256), out);
    download(out, (5 + BUG) * 16);
}

KERNEL through_local(const int *in, int *out, int at)
{
    int own[64];
#pragma unroll 1 // So that the array is in memory.
    for (int n = 0; n < 64; n++)
        own[n] = in[n]; // through_local: uninitialised
    own[at ^ 1] = 0;
    *out = own[at];
}
CASE(through_local)
{
    int *in = unwritten(64), *out = unwritten(1);
    cudaMemset(in, 0, 4 * sizeof(int));
    through_local<BUG><<<1, 1>>>(in, out, BUG ? 4 : 3);
    download(out, 1);
}

KERNEL through_async_copy(const int *in, int *out)
{
    __shared__ int words[32];
    __pipeline_memcpy_async(words + THREAD, in + THREAD, sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    if (words[THREAD]) // through_async_copy: uninitialised
        out[THREAD] = 1;
}
CASE(through_async_copy) { through_async_copy<BUG><<<1, 32>>>(input<BUG>(32), zeros(32)); }

KERNEL reused(const int *in, int *out) { out[THREAD] = in[THREAD] + 1; } // reused: uninitialised
CASE(reused)
{
    int *old, *in, *out = unwritten(32);
    cudaMallocAsync(&old, 128, 0);
    cudaMemsetAsync(old, 0, 128);
    cudaFreeAsync(old, 0);
    cudaMallocAsync(&in, 128, 0);
    if (!BUG)
        cudaMemsetAsync(in, 0, 128);
    reused<BUG><<<1, 32>>>(in, out);
    // A fill that comes too late must not hide it.
    cudaMemsetAsync(in, 0, 128);
    download(out, 32);
}
