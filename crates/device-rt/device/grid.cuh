// A barrier across the grid of a cooperative launch.
//
// Cooperative groups inline a barrier of their own on the same word, and a kernel may mix the two.
// So this keeps their rule: the arrivals of a whole grid add up to the word's top bit.
#pragma once
#include "ring.cuh"

// The launch's workspace. The driver puts its address in two environment registers.
struct Workspace {
    u32 bytes;
    u32 arrivals;
};

// Null unless the launch is cooperative.
__device__ __forceinline__ Workspace *workspace()
{
    u64 address;
    asm("{ .reg .b32 low, high; mov.b32 high, %%envreg1; mov.b32 low, %%envreg2;"
        "  mov.b64 %0, {low, high}; }"
        : "=l"(address));
    return (Workspace *)address;
}

// One thread of each block calls this.
__device__ __forceinline__ void wait_for_blocks(u32 *arrivals)
{
    constexpr u32 PHASE = 1u << 31;
    u32 others = gridDim.x * gridDim.y * gridDim.z - 1;
    u32 share = (blockIdx.x | blockIdx.y | blockIdx.z) == 0 ? PHASE - others : 1;
    u32 phase = __nv_atomic_fetch_add(arrivals, share, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE) & PHASE;
    while ((__nv_atomic_load_n(arrivals, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE) & PHASE) == phase) {}
}
