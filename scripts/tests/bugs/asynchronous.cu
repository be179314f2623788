// Asynchronous copies, mbarriers and clusters, as Hopper has them.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>
#include <cuda/ptx>

#include "cases.h"

#pragma nv_diag_suppress static_var_with_dynamic_init
using Barrier = cuda::barrier<cuda::thread_scope_block>;

__device__ void start(Barrier &barrier, int count)
{
    if (THREAD == 0)
        init(&barrier, count);
    __syncthreads();
}

KERNEL no_wait(const int *in, int *out)
{
    __shared__ int words[32];
    __pipeline_memcpy_async(words + THREAD, in + THREAD, sizeof(int)); // no_wait: shared-race
    __pipeline_commit();
    if (!BUG)
        __pipeline_wait_prior(0);
    __syncthreads();
    out[THREAD] = words[THREAD]; // no_wait: shared-race
}
CASE(no_wait) { no_wait<BUG><<<1, 32>>>(zeros(32), zeros(32)); }

KERNEL wrong_stage(const int *in, int *out)
{
    __shared__ int stages[2][32];
    for (int stage = 0; stage < 2; stage++) {
        __pipeline_memcpy_async(&stages[stage][THREAD], in + THREAD, sizeof(int)); // wrong_stage: shared-race
        __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    out[THREAD] = stages[BUG][THREAD]; // wrong_stage: shared-race
    __pipeline_wait_prior(0);
}
CASE(wrong_stage) { wrong_stage<BUG><<<1, 32>>>(zeros(32), zeros(32)); }

KERNEL others_copy(const int *in, int *out)
{
    __shared__ int words[64];
    __pipeline_memcpy_async(words + THREAD, in + THREAD, sizeof(int)); // others_copy: shared-race
    __pipeline_commit();
    __pipeline_wait_prior(0);
    if (!BUG)
        __syncthreads();
    out[THREAD] = words[63 - THREAD]; // others_copy: shared-race
}
CASE(others_copy) { others_copy<BUG><<<1, 64>>>(zeros(64), zeros(64)); }

KERNEL split_barrier(int *out)
{
    __shared__ int words[64];
    __shared__ Barrier barrier;
    start(barrier, 64);
    if (!BUG) {
        words[THREAD] = THREAD;
    }
    auto token = barrier.arrive();
    if (BUG)
        words[THREAD] = THREAD; // split_barrier: shared-race
    barrier.wait(std::move(token));
    out[THREAD] = words[63 - THREAD]; // split_barrier: shared-race
}
CASE(split_barrier) { split_barrier<BUG><<<1, 64>>>(zeros(64)); }

KERNEL copy_to_barrier(const int *in, int *out)
{
    __shared__ int words[64];
    __shared__ Barrier barrier;
    start(barrier, 64);
    cuda::memcpy_async(words + THREAD, in + THREAD, cuda::aligned_size_t<4>(4), barrier);
    BUG ? __syncthreads() : barrier.arrive_and_wait();
    out[THREAD] = words[63 - THREAD]; // copy_to_barrier: shared-race
}
CASE(copy_to_barrier) { copy_to_barrier<BUG><<<1, 64>>>(zeros(64), zeros(64)); }

KERNEL one_too_many(int *out)
{
    __shared__ Barrier barrier;
    start(barrier, 64 + BUG);
    barrier.arrive_and_wait(); // one_too_many: deadlock
    out[THREAD] = 1;
}
CASE(one_too_many) { one_too_many<BUG><<<1, 64>>>(zeros(64)); }

KERNEL bulk_load(const int *in, int *out)
{
    __shared__ alignas(16) int words[64];
    __shared__ Barrier barrier;
    start(barrier, 64);
    if (THREAD == 0)
        cuda::memcpy_async(words, in, cuda::aligned_size_t<16>(sizeof words), barrier);
    BUG ? __syncthreads() : barrier.arrive_and_wait();
    out[THREAD] = words[THREAD]; // bulk_load: shared-race
}
CASE(bulk_load) { bulk_load<BUG><<<1, 64>>>(zeros(64), zeros(64)); }

KERNEL bulk_store(int *out)
{
    namespace ptx = cuda::ptx;
    __shared__ alignas(16) int words[64];
    for (int round = 0; round < 2; round++) {
        words[THREAD] = round; // bulk_store: shared-race
        ptx::fence_proxy_async();
        __syncthreads();
        if (THREAD == 0) {
            ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + 64 * round, words, sizeof words);
            ptx::cp_async_bulk_commit_group();
            if (!BUG)
                ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
        }
        __syncthreads();
    }
}
CASE(bulk_store) { bulk_store<BUG><<<1, 64>>>(zeros(128)); }

KERNEL bulk_past_end(const int *in, int *out)
{
    __shared__ alignas(16) int words[64];
    __shared__ Barrier barrier;
    start(barrier, 64);
    if (THREAD == 0)
        cuda::memcpy_async(words, in, cuda::aligned_size_t<16>(sizeof words), barrier); // bulk_past_end: out-of-bounds
    barrier.arrive_and_wait();
    out[THREAD] = words[THREAD];
}
CASE(bulk_past_end) { bulk_past_end<BUG><<<1, 64>>>(zeros(64 - BUG), zeros(64)); }

// One warp reuses the source of its own bulk copy.
KERNEL bulk_reuse(int *out)
{
    namespace ptx = cuda::ptx;
    __shared__ alignas(16) int words[32];
    words[THREAD] = 1;
    ptx::fence_proxy_async();
    __syncwarp();
    if (THREAD == 0)
        ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, words, sizeof words);
    ptx::cp_async_bulk_commit_group();
    if (!BUG)
        ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    words[THREAD] = 2; // bulk_reuse: shared-race
}
CASE(bulk_reuse) { bulk_reuse<BUG><<<1, 32>>>(zeros(32)); }

template <bool BUG> __global__ void __cluster_dims__(4) multicast(const int *in, int *out)
{
    namespace ptx = cuda::ptx;
    __shared__ alignas(16) int words[32];
    __shared__ uint64_t barrier;
    if (THREAD == 0) {
        ptx::mbarrier_init(&barrier, 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, sizeof words);
    }
    cooperative_groups::this_cluster().sync();
    if (INDEX == 0)
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, words, in, sizeof words, &barrier, uint16_t(0xf));
    while (!(BUG && BLOCK == 3) && !ptx::mbarrier_try_wait_parity(&barrier, 0)) {}
    out[INDEX] = words[THREAD]; // multicast: shared-race
    cooperative_groups::this_cluster().sync();
}
CASE(multicast) { multicast<BUG><<<4, 32>>>(zeros(32), zeros(128)); }

// A warpgroup's warps wait for their product together, which orders them, but not with another group.
KERNEL other_warpgroup(float *out)
{
    __shared__ int words[256];
    __shared__ alignas(128) int tile[512];
    tile[THREAD] = tile[THREAD + 256] = 0;
    cuda::ptx::fence_proxy_async();
    __syncthreads();
    words[THREAD] = THREAD; // other_warpgroup: shared-race
    const uint64_t strides = 8ull << 16 | 16ull << 32, matrix = strides | __cvta_generic_to_shared(tile) >> 4;
    float d[4] = {};
    asm volatile("wgmma.fence.sync.aligned;"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 "wgmma.commit_group.sync.aligned;"
                 "wgmma.wait_group.sync.aligned 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "l"(matrix)
                 : "memory");
    out[THREAD] = d[0] + words[THREAD ^ (BUG ? 128 : 64)]; // other_warpgroup: shared-race
}
CASE(other_warpgroup) { other_warpgroup<BUG><<<1, 256>>>(zeros<float>(256)); }

template <bool BUG> __global__ void __cluster_dims__(2) neighbour(int *out)
{
    __shared__ int words[32];
    auto cluster = cooperative_groups::this_cluster();
    cluster.sync();
    words[THREAD] = INDEX; // neighbour: shared-race
    BUG ? __syncthreads() : cluster.sync();
    out[INDEX] = cluster.map_shared_rank(words, cluster.block_rank() ^ 1)[THREAD]; // neighbour: shared-race
    cluster.sync();
}
CASE(neighbour) { neighbour<BUG><<<4, 32>>>(zeros(128)); }

template <bool BUG> __global__ void __cluster_dims__(2) other_cluster(int *data, int *out)
{
    data[BLOCK] = BLOCK; // other_cluster: global-race
    cooperative_groups::this_cluster().sync();
    out[BLOCK] = data[BLOCK ^ (BUG ? 2 : 1)]; // other_cluster: global-race
}
CASE(other_cluster) { other_cluster<BUG><<<4, 1>>>(zeros(4), zeros(4)); }

__global__ void primary(int *data)
{
    cudaTriggerProgrammaticLaunchCompletion();
    data[THREAD] = 1; // dependent: stream-race
}
KERNEL dependent(const int *data, int *out)
{
    if (!BUG)
        cudaGridDependencySynchronize();
    out[THREAD] = data[THREAD]; // dependent: stream-race
}
CASE(dependent)
{
    int *data = zeros(32), *out = zeros(32);
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 32, 0, stream(), &overlap, 1};
    primary<<<1, 32, 0, config.stream>>>(data);
    cudaLaunchKernelEx(&config, dependent<BUG>, (const int *)data, out);
}
