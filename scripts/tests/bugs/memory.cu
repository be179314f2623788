#include <cuda_fp16.h>
#include <dlfcn.h>

#include "cases.h"

KERNEL past_end(int *data, int count)
{
    if (BUG ? INDEX <= count : INDEX < count)
        data[INDEX] = 1; // past_end: out-of-bounds
}
CASE(past_end) { past_end<BUG><<<2, 64>>>(zeros(100), 100); }

KERNEL before_start(const int *in, int *out)
{
    if (BUG || THREAD > 0)
        out[THREAD] = in[THREAD - 1]; // before_start: out-of-bounds
}
CASE(before_start)
{
    int *out = zeros(32);
    before_start<BUG><<<1, 32>>>(zeros(32), out);
}

KERNEL into_neighbour(int *data) { data[THREAD + BUG] = 1; } // into_neighbour: out-of-bounds
CASE(into_neighbour)
{
    int *first = zeros(128);
    zeros(128);
    into_neighbour<BUG><<<1, 128>>>(first);
}

KERNEL one_byte(char *text) { text[THREAD] = 'a'; } // one_byte: out-of-bounds
CASE(one_byte) { one_byte<BUG><<<1, 14>>>(zeros<char>(BUG ? 13 : 14)); }

KERNEL vector_tail(const float4 *in, float4 *out) { out[THREAD] = in[THREAD]; } // vector_tail: out-of-bounds
CASE(vector_tail) { vector_tail<BUG><<<1, 3>>>((float4 *)zeros<float>(BUG ? 10 : 12), zeros<float4>(3)); }

KERNEL far_stride(int *data, int stride) { data[THREAD * stride] = 1; } // far_stride: out-of-bounds
CASE(far_stride) { far_stride<BUG><<<1, 2>>>(zeros(64), BUG ? 100000 : 10); }

KERNEL large_buffer(char *data, size_t at) { data[at] = 1; } // large_buffer: out-of-bounds
CASE(large_buffer) { large_buffer<BUG><<<1, 1>>>(unwritten<char>(4 << 20), (4 << 20) - !BUG); }

KERNEL null_pointer(int *data) { data[THREAD] = 1; } // null_pointer: out-of-bounds
CASE(null_pointer) { null_pointer<BUG><<<1, 32>>>(BUG ? nullptr : zeros(32)); }

KERNEL atomic_bin(int *bins) { atomicAdd(&bins[THREAD % (BUG ? 11 : 10)], 1); } // atomic_bin: out-of-bounds
CASE(atomic_bin) { atomic_bin<BUG><<<2, 64>>>(zeros(10)); }

__device__ int table[64];
__device__ int other_table[64];
KERNEL variable() { table[THREAD] = other_table[0]; } // variable: out-of-bounds
CASE(variable) { variable<BUG><<<1, 64 + BUG>>>(); }

KERNEL managed_end(int *data) { data[THREAD] = 1; } // managed_end: out-of-bounds
CASE(managed_end) { managed_end<BUG><<<1, 32 + BUG>>>(managed(32)); }

KERNEL pinned_end(int *data) { data[THREAD] = 1; } // pinned_end: out-of-bounds
CASE(pinned_end) { pinned_end<BUG><<<1, 32 + BUG>>>(pinned(32)); }

KERNEL pooled_end(int *data) { data[THREAD] = 1; } // pooled_end: out-of-bounds
CASE(pooled_end)
{
    int *data, *next;
    cudaMallocAsync(&data, 512, 0);
    cudaMallocAsync(&next, 512, 0);
    pooled_end<BUG><<<1, 128 + BUG>>>(data);
}

__device__ inline int element(const int *data, int at) { return data[at]; } // inlined: out-of-bounds
KERNEL inlined(int *data) { data[0] = element(data, BUG ? 8 : 7); }
CASE(inlined) { inlined<BUG><<<1, 1>>>(zeros(8)); }

KERNEL in_graph(int *data) { data[THREAD] = 1; } // in_graph: out-of-bounds
CASE(in_graph)
{
    int *data = zeros(32);
    cudaStream_t on = stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal);
    in_graph<BUG><<<1, 32, 0, on>>>(data);
    in_graph<BUG><<<1, 32 + BUG, 0, on>>>(data);
    cudaStreamEndCapture(on, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphLaunch(executable, on);
}

KERNEL shared_end(int *out)
{
    __shared__ int words[32];
    words[THREAD] = THREAD; // shared_end: out-of-bounds
    __syncthreads();
    out[THREAD] = words[THREAD % 7];
}
CASE(shared_end) { shared_end<BUG><<<1, 32 + BUG>>>(zeros(64)); }

KERNEL shared_start(int *out)
{
    __shared__ int words[32];
    words[THREAD] = THREAD;
    __syncthreads();
    if (BUG || THREAD > 0)
        out[THREAD] = words[THREAD - 1]; // shared_start: out-of-bounds
}
CASE(shared_start) { shared_start<BUG><<<1, 32>>>(zeros(32)); }

KERNEL dynamic_shared(int *out)
{
    extern __shared__ int words[];
    words[THREAD] = THREAD; // dynamic_shared: out-of-bounds
    __syncthreads();
    out[THREAD] = words[0];
}
CASE(dynamic_shared) { dynamic_shared<BUG><<<1, 64, BUG ? 64 : 64 * sizeof(int)>>>(zeros(64)); }

KERNEL local_array(int *data, int at)
{
    int own[64];
#pragma unroll 1 // So that the array is in memory.
    for (int n = 0; n < 64; n++)
        own[n] = data[n];
    own[at] = 1; // local_array: out-of-bounds
    data[0] = own[data[1]];
}
CASE(local_array) { local_array<BUG><<<1, 1>>>(zeros(64), BUG ? 64 : 63); }

KERNEL misaligned(char *data) { *(int *)(data + (BUG ? 2 : 4)) = 1; } // misaligned: misaligned
CASE(misaligned) { misaligned<BUG><<<1, 1>>>(zeros<char>(16)); }

KERNEL misaligned_shared(double *out, int at)
{
    __shared__ __align__(8) char bytes[64];
    *(double *)(bytes + at) = 1; // misaligned_shared: misaligned
    __syncthreads();
    *out = *(double *)(bytes + 8);
}
CASE(misaligned_shared) { misaligned_shared<BUG><<<1, 1>>>(zeros<double>(1), BUG ? 4 : 8); }

KERNEL after_free(int *data) { data[THREAD] = 1; } // after_free: use-after-free
CASE(after_free)
{
    int *old = zeros(32);
    cudaFree(old); // after_free: use-after-free
    int *fresh = zeros(32);
    after_free<BUG><<<1, 32>>>(BUG ? old : fresh);
}

KERNEL after_large_free(int *data) { data[THREAD] = 1; } // after_large_free: use-after-free
CASE(after_large_free)
{
    int *old = unwritten(1 << 20);
    cudaFree(old);
    int *fresh = unwritten(1 << 20);
    after_large_free<BUG><<<1, 32>>>(BUG ? old : fresh);
}

KERNEL after_async_free(int *data) { data[THREAD] = 1; } // after_async_free: use-after-free
CASE(after_async_free)
{
    int *old, *fresh;
    cudaMallocAsync(&old, 128, 0);
    after_async_free<BUG><<<1, 32>>>(old);
    cudaFreeAsync(old, 0);
    cudaMallocAsync(&fresh, 128, 0);
    after_async_free<BUG><<<1, 32>>>(BUG ? old : fresh);
}

KERNEL freed_elsewhere(int *data) { data[THREAD] = 1; } // freed_elsewhere: use-after-free
CASE(freed_elsewhere)
{
    int *data;
    cudaStream_t user = stream(), freer = stream();
    cudaMallocAsync(&data, 128, user);
    cudaStreamWaitEvent(freer, recorded(user));
    freed_elsewhere<BUG><<<1, 32, 0, user>>>(data);
    if (!BUG)
        cudaStreamWaitEvent(freer, recorded(user));
    cudaFreeAsync(data, freer); // freed_elsewhere: use-after-free
}

KERNEL too_early(int *data) { data[THREAD] = 1; }
CASE(too_early)
{
    int *data;
    cudaStream_t owner = stream(), user = stream();
    cudaMallocAsync(&data, 128, owner); // too_early: use-before-allocation
    if (!BUG)
        cudaStreamWaitEvent(user, recorded(owner));
    too_early<BUG><<<1, 32, 0, user>>>(data); // too_early: use-before-allocation
}

CASE(double_free)
{
    int *data = zeros(8);
    cudaFree(data);
    if (BUG)
        cudaFree(data); // double_free: double-free
}

CASE(copy_too_long)
{
    int from[64] = {};
    cudaMemcpy(zeros(32), from, BUG ? 132 : 128, cudaMemcpyHostToDevice); // copy_too_long: out-of-bounds
}

CASE(fill_too_long) { cudaMemset(zeros(32) + 1, 0, BUG ? 128 : 124); } // fill_too_long: out-of-bounds

CASE(copy_after_free)
{
    int *old = zeros(32), *other = zeros(32);
    if (BUG)
        cudaFree(old);
    cudaMemcpy(other, old, 128, cudaMemcpyDeviceToDevice); // copy_after_free: use-after-free
}

// As ferrule.h declares them. The runtime has loaded the driver by the time of the first call.
static void declare(void *block, size_t bytes)
{
    ((int (*)(void *, size_t))dlsym(RTLD_DEFAULT, "ferruleCheckBlockAllocated"))(block, bytes);
}
static void undeclare(void *block) { ((int (*)(void *))dlsym(RTLD_DEFAULT, "ferruleCheckBlockFreed"))(block); }

KERNEL declared_end(int *block) { block[THREAD] = 1; } // declared_end: out-of-bounds
CASE(declared_end)
{
    int *arena = zeros(1024);
    declare(arena + 128, 40);
    declared_end<BUG><<<1, 10 + BUG>>>(arena + 128);
}

KERNEL declared_free(int *block) { block[THREAD] = 1; } // declared_free: use-after-free
CASE(declared_free)
{
    int *arena = zeros(1024);
    declare(arena, 128);
    declared_free<BUG><<<1, 32>>>(arena);
    undeclare(arena);
    if (!BUG)
        declare(arena, 256);
    declared_free<BUG><<<1, 32>>>(arena);
}
