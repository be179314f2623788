#include "cases.h"

// A thread that returns early counts as having arrived, whatever it stores first.
KERNEL skipped(int *out, int count)
{
    if (!BUG && THREAD >= count) {
        out[THREAD + 64] = -1;
        return;
    }
    int value = out[THREAD];
    if (THREAD < count) {
        __syncthreads(); // skipped: barrier
        value += out[128];
    }
    out[THREAD] = value;
}
CASE(skipped) { skipped<BUG><<<1, 64>>>(zeros(129), 40); }

KERNEL uneven_loop(int *out, int count)
{
    for (int at = THREAD; BUG ? at < count : at - THREAD < count; at += blockDim.x) {
        __syncthreads(); // uneven_loop: barrier
        if (at < count)
            out[at] = at;
    }
}
CASE(uneven_loop) { uneven_loop<BUG><<<1, 64>>>(zeros(100), 100); }

KERNEL each_branch(int *out)
{
    if ((BUG ? THREAD : BLOCK) % 2) {
        out[INDEX] = 1;
        __syncthreads(); // each_branch: barrier
        atomicAdd(out + 128, 1);
    } else {
        atomicMax(out + 129, THREAD);
        __syncthreads(); // each_branch: barrier
        out[INDEX] = 2;
    }
}
CASE(each_branch) { each_branch<BUG><<<2, 64>>>(zeros(130)); }

KERNEL extra_barrier(int *out)
{
    if (!BUG || THREAD < 32) {
        out[THREAD] = 1;
        __syncthreads(); // extra_barrier: barrier
    }
    __syncthreads(); // extra_barrier: barrier
}
CASE(extra_barrier) { extra_barrier<BUG><<<1, 64>>>(zeros(64)); }

KERNEL two_barriers(int *out)
{
    if (THREAD < 32)
        asm volatile("bar.sync 1, 64;"); // two_barriers: deadlock
    else
        asm volatile("bar.sync %0, 64;" ::"n"(BUG ? 2 : 1));
    out[THREAD] = 1;
}
CASE(two_barriers) { two_barriers<BUG><<<1, 64>>>(zeros(64)); }

KERNEL flag_never_set(int *out, int setter)
{
    __shared__ int flag;
    if (THREAD == 0)
        flag = 0;
    __syncthreads();
    if (THREAD == setter)
        atomicExch(&flag, 1);
    if (THREAD == 0)
        while (!*(volatile int *)&flag) {} // flag_never_set: deadlock
    out[THREAD] = 1;
}
CASE(flag_never_set) { flag_never_set<BUG><<<1, 64>>>(zeros(64), BUG ? 64 : 63); }

KERNEL full_mask(int *out)
{
    int value = out[THREAD];
    if (THREAD < 20)
        value += __shfl_sync(BUG ? ~0u : 0xfffff, THREAD, 0); // full_mask: mask
    out[THREAD] = value;
}
CASE(full_mask) { full_mask<BUG><<<1, 32>>>(zeros(32)); }

KERNEL not_in_mask(int *out, unsigned mask)
{
    out[THREAD] = __shfl_sync(THREAD < 8 ? 0xff : mask, THREAD, 0, 8); // not_in_mask: mask
}
CASE(not_in_mask) { not_in_mask<BUG><<<1, 32>>>(zeros(64), BUG ? 0xff00 : ~0xffu); }

KERNEL absent_lane(int *out, int count)
{
    if (THREAD >= count)
        return;
    int sum = THREAD;
    for (int step = 16; step; step /= 2) {
        int other = __shfl_down_sync(~0u, sum, step); // absent_lane: mask
        sum += BUG || THREAD + step < count ? other : 0;
    }
    if (THREAD == 0)
        *out = sum;
}
CASE(absent_lane)
{
    int *out = zeros(1);
    absent_lane<BUG><<<1, 32>>>(out, 20);
    download(out, 1);
}
