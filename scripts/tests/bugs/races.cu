#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>

#include "cases.h"

KERNEL reverse(int *out)
{
    __shared__ int words[128];
    words[THREAD] = THREAD; // reverse: shared-race
    if (!BUG)
        __syncthreads();
    out[THREAD] = words[127 - THREAD]; // reverse: shared-race
}
CASE(reverse) { reverse<BUG><<<1, 128>>>(zeros(128)); }

KERNEL next_tile(const int *in, int *out, int tiles)
{
    __shared__ int tile[64];
    int sum = 0;
    for (int n = 0; n < tiles; n++) {
        tile[THREAD] = in[n * 64 + THREAD] + n; // next_tile: shared-race
        __syncthreads();
        sum += tile[63 - THREAD]; // next_tile: shared-race
        if (!BUG)
            __syncthreads();
    }
    out[THREAD] = sum;
}
CASE(next_tile) { next_tile<BUG><<<1, 64>>>(zeros(192), zeros(64), 3); }

KERNEL tree(int *out)
{
    __shared__ int words[256];
    words[THREAD] = 1;
    __syncthreads();
    for (int step = blockDim.x / 2; step; step /= 2) {
        if (THREAD < step)
            words[THREAD] += words[THREAD + step]; // tree: shared-race
        if (!BUG)
            __syncthreads();
    }
    if (THREAD == 0)
        *out = words[0];
}
CASE(tree) { tree<BUG><<<1, 256>>>(zeros(1)); }

KERNEL within_warp(int *out)
{
    __shared__ int words[32];
    words[THREAD] = THREAD; // within_warp: shared-race
    if (!BUG)
        __syncwarp();
    out[THREAD] = words[THREAD ^ 1]; // within_warp: shared-race
}
CASE(within_warp) { within_warp<BUG><<<1, 32>>>(zeros(32)); }

KERNEL half_warps(int *out)
{
    __shared__ int words[32];
    words[THREAD] = THREAD; // half_warps: shared-race
    __syncwarp(THREAD < 16 ? 0xffff : 0xffff0000);
    out[THREAD] = words[THREAD ^ (BUG ? 16 : 8)]; // half_warps: shared-race
}
CASE(half_warps) { half_warps<BUG><<<1, 32>>>(zeros(32)); }

KERNEL warp_sync_only(int *out)
{
    __shared__ int words[64];
    words[THREAD] = THREAD; // warp_sync_only: shared-race
    __syncwarp();
    out[THREAD] = words[THREAD ^ (BUG ? 32 : 16)]; // warp_sync_only: shared-race
}
CASE(warp_sync_only) { warp_sync_only<BUG><<<1, 64>>>(zeros(64)); }

// Writes of one value need no order.
KERNEL last_writer(int *out)
{
    __shared__ int winner;
    winner = BUG ? THREAD : 7; // last_writer: shared-race
    __syncthreads();
    out[THREAD] = *(volatile int *)&winner;
}
CASE(last_writer) { last_writer<BUG><<<1, 64>>>(zeros(64)); }

KERNEL lost_update(int *out)
{
    __shared__ int count;
    if (THREAD == 0)
        count = 0;
    __syncthreads();
    if (BUG)
        count++; // lost_update: shared-race
    else
        atomicAdd(&count, 1);
    __syncthreads();
    *out = count;
}
CASE(lost_update) { lost_update<BUG><<<1, 64>>>(zeros(1)); }

KERNEL late_reset(float *out)
{
    __shared__ float sum;
    if (THREAD == 0)
        sum = 0; // late_reset: shared-race
    if (!BUG)
        __syncthreads();
    atomicAdd(&sum, 1.f); // late_reset: shared-race
    __syncthreads();
    out[THREAD] = sum;
}
CASE(late_reset) { late_reset<BUG><<<1, 64>>>(zeros<float>(64)); }

KERNEL early_total(int *out)
{
    __shared__ int bins[8];
    if (THREAD < 8)
        bins[THREAD] = 0;
    __syncthreads();
    atomicAdd(&bins[THREAD % 8], THREAD); // early_total: shared-race
    if (!BUG)
        __syncthreads();
    if (THREAD < 8)
        out[THREAD] = bins[THREAD]; // early_total: shared-race
}
CASE(early_total) { early_total<BUG><<<1, 128>>>(zeros(8)); }

// Threads may share a word, as long as they share no byte.
KERNEL bytes(char *out)
{
    __shared__ char letters[64];
    letters[BUG ? THREAD / 2 : THREAD] = THREAD; // bytes: shared-race
    __syncthreads();
    out[THREAD] = letters[THREAD / 2];
}
CASE(bytes) { bytes<BUG><<<1, 64>>>(zeros<char>(64)); }

KERNEL named_barrier(int *out)
{
    __shared__ int words[32];
    if (THREAD < 32) {
        if (BUG)
            asm volatile("bar.arrive 1, 64;" ::: "memory");
        words[THREAD] = THREAD; // named_barrier: shared-race
        if (!BUG)
            asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[THREAD] = words[THREAD - 32]; // named_barrier: shared-race
    }
}
CASE(named_barrier) { named_barrier<BUG><<<1, 64>>>(zeros(64)); }

KERNEL block_flag(int *out)
{
    __shared__ int data, flag;
    cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
    if (THREAD == 0)
        flag = 0;
    __syncthreads();
    if (THREAD == 0) {
        data = *out; // block_flag: shared-race
        ready.exchange(1, BUG ? cuda::memory_order_relaxed : cuda::memory_order_release);
    } else if (THREAD == 32) {
        while (!ready.load(cuda::memory_order_acquire)) {}
        *out = data; // block_flag: shared-race
    }
}
CASE(block_flag) { block_flag<BUG><<<1, 64>>>(zeros(1)); }

KERNEL volatile_flag(int *out)
{
    __shared__ volatile int data, flag;
    if (THREAD == 0)
        flag = 0;
    __syncthreads();
    if (THREAD == 0) {
        data = 5; // volatile_flag: shared-race
        if (!BUG)
            __threadfence_block();
        flag = 1;
    } else if (THREAD == 32) {
        while (!flag) {}
        *out = data; // volatile_flag: shared-race
    }
}
CASE(volatile_flag) { volatile_flag<BUG><<<1, 64>>>(zeros(1)); }

KERNEL shift(int *data, int *out)
{
    int value = data[INDEX + 1]; // shift: global-race
    (BUG ? data : out)[INDEX] = value + INDEX; // shift: global-race
}
CASE(shift) { shift<BUG><<<4, 1>>>(zeros(5), zeros(5)); }

KERNEL block_sums(int *total)
{
    if (BUG)
        *total += BLOCK + 1; // block_sums: global-race
    else
        atomicAdd(total, BLOCK + 1);
}
CASE(block_sums) { block_sums<BUG><<<16, 1>>>(zeros(1)); }

KERNEL forgot_block(int *out) { out[BUG ? THREAD : INDEX] = INDEX; } // forgot_block: global-race
CASE(forgot_block) { forgot_block<BUG><<<4, 32>>>(zeros(128)); }

KERNEL reset_in_kernel(int *total)
{
    if (BUG && INDEX == 0)
        *total = 0; // reset_in_kernel: global-race
    __syncthreads();
    atomicAdd(total, 1); // reset_in_kernel: global-race
}
CASE(reset_in_kernel) { reset_in_kernel<BUG><<<4, 64>>>(zeros(1)); }

KERNEL narrow_scope(int *total)
{
    if (BUG)
        atomicAdd_block(total, BLOCK); // narrow_scope: global-race
    else
        atomicAdd(total, BLOCK);
}
CASE(narrow_scope) { narrow_scope<BUG><<<4, 1>>>(zeros(1)); }

KERNEL halves(__half *out) { out[BUG ? BLOCK / 2 : BLOCK] = BLOCK; } // halves: global-race
CASE(halves) { halves<BUG><<<8, 1>>>(zeros<__half>(8)); }

KERNEL vector_tiles(int4 *out)
{
    out[BLOCK * (32 - BUG) + THREAD] = make_int4(0, 0, 0, INDEX); // vector_tiles: global-race
}
CASE(vector_tiles) { vector_tiles<BUG><<<4, 32>>>(zeros<int4>(128)); }

// Thread 0 is the first in both accesses, but other threads wrote the rest of its vector.
KERNEL wider_read(int *words, int4 *vectors, int4 *out)
{
    words[THREAD] = THREAD; // wider_read: global-race
    if (!BUG)
        __syncwarp();
    if (THREAD == 0)
        *out = *vectors; // wider_read: global-race
}
CASE(wider_read)
{
    int *words = zeros(32);
    wider_read<BUG><<<1, 32>>>(words, (int4 *)words, zeros<int4>(1));
}

// A thread may read back its own byte of those that the warp wrote together.
KERNEL one_byte(char *bytes, const char *same, char *out)
{
    bytes[THREAD] = THREAD; // one_byte: global-race
    if (THREAD == 21)
        *out = same[THREAD + BUG]; // one_byte: global-race
}
CASE(one_byte)
{
    char *bytes = zeros<char>(32);
    one_byte<BUG><<<1, 32>>>(bytes, bytes, zeros<char>(1));
}

KERNEL last_block(int *parts, unsigned *count, int *total)
{
    __shared__ bool is_last;
    if (THREAD == 0) {
        parts[BLOCK] = BLOCK; // last_block: global-race
        if (!BUG)
            __threadfence();
        is_last = atomicAdd(count, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last)
        atomicAdd(total, parts[THREAD]); // last_block: global-race
}
CASE(last_block) { last_block<BUG><<<64, 64>>>(zeros(64), zeros<unsigned>(1), zeros(1)); }

// Only the block with the last ticket knows that all others have drawn theirs.
KERNEL ticket_reset(unsigned *count)
{
    __shared__ unsigned ticket;
    __threadfence();
    if (THREAD == 0)
        ticket = atomicInc(count, gridDim.x); // ticket_reset: global-race
    __syncthreads();
    if (THREAD == 32 && ticket == (BUG ? 0 : gridDim.x - 1))
        *count = 0; // ticket_reset: global-race
}
CASE(ticket_reset) { ticket_reset<BUG><<<64, 64>>>(zeros<unsigned>(1)); }

KERNEL narrow_fence(int *data, volatile int *flag)
{
    if (BLOCK == 0) {
        data[0] = 5; // narrow_fence: global-race
        BUG ? __threadfence_block() : __threadfence();
        *flag = 1;
    } else {
        while (!*flag) {}
        __threadfence();
        data[1] = data[0]; // narrow_fence: global-race
    }
}
CASE(narrow_fence) { narrow_fence<BUG><<<2, 1>>>(zeros(2), zeros(1)); }

// A block overwrites what another has read. The flag has no fence, which only writes would need.
KERNEL in_place(int *data, volatile int *flag)
{
    __shared__ int words[64];
    if (BLOCK == 0) {
        if (BUG && THREAD == 0)
            *flag = 1;
        words[THREAD] = data[THREAD]; // in_place: global-race
        __syncthreads();
        if (!BUG && THREAD == 0)
            *flag = 1;
        data[64 + THREAD] = words[63 - THREAD];
    } else {
        while (!*flag) {}
        data[THREAD] = 5; // in_place: global-race
    }
}
CASE(in_place) { in_place<BUG><<<2, 64>>>(zeros(128), zeros(1)); }

// Blocks run in order here, so only the chain of flags tells that one has waited for the wrong block.
KERNEL wrong_flag(int *data, int *flags)
{
    using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
    if (BLOCK < 2) {
        data[BLOCK] = 5; // wrong_flag: global-race
        Flag(flags[BLOCK]).store(1, cuda::memory_order_release);
    } else {
        while (!Flag(flags[BUG ? 1 : 0]).load(cuda::memory_order_acquire)) {}
        data[2] = data[0]; // wrong_flag: global-race
    }
}
CASE(wrong_flag) { wrong_flag<BUG><<<3, 1>>>(zeros(3), zeros(2)); }

KERNEL lock(int *mutex, int *count)
{
    while (atomicCAS(mutex, 0, 1)) {}
    __threadfence();
    *count += 1; // lock: global-race
    if (!BUG)
        __threadfence();
    atomicExch(mutex, 0);
}
CASE(lock) { lock<BUG><<<8, 4>>>(zeros(1), zeros(1)); }

KERNEL grid_barrier(int *data, int *out)
{
    for (int round = 0; round < 3; round++) {
        data[INDEX] = round + INDEX; // grid_barrier: global-race
        BUG ? __syncthreads() : cooperative_groups::this_grid().sync();
        out[INDEX] = data[255 - INDEX]; // grid_barrier: global-race
        cooperative_groups::this_grid().sync();
    }
}
CASE(grid_barrier)
{
    int *data = zeros(256), *out = zeros(256);
    void *arguments[] = {&data, &out};
    cudaLaunchCooperativeKernel((void *)grid_barrier<BUG>, 4, 64, arguments);
}

KERNEL global_in_block(int *data, int *out)
{
    data[THREAD] = THREAD; // global_in_block: global-race
    if (!BUG)
        __syncthreads();
    out[THREAD] = data[63 - THREAD]; // global_in_block: global-race
}
CASE(global_in_block) { global_in_block<BUG><<<1, 64>>>(zeros(64), zeros(64)); }

// The twins write the same value to the word that both reach.
KERNEL wider_store(int *out, int value)
{
    __shared__ int4 quad;
    if (THREAD == 0)
        quad.z = value; // wider_store: shared-race
    if (THREAD == 32)
        quad = make_int4(1, 2, value + BUG, 4); // wider_store: shared-race
    __syncthreads();
    out[THREAD] = (&quad.x)[THREAD % 4];
}
CASE(wider_store) { wider_store<BUG><<<1, 64>>>(zeros(64), 3); }

KERNEL matrix_store(int *out)
{
    __shared__ alignas(16) int tile[32];
    unsigned row = __cvta_generic_to_shared(tile + THREAD % 8 * 4), value = BUG ? THREAD : THREAD % 32;
    asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(row), "r"(value) : "memory"); // matrix_store: shared-race
    __syncthreads();
    out[THREAD] = tile[THREAD % 32];
}
CASE(matrix_store) { matrix_store<BUG><<<1, 64>>>(zeros(64)); }
