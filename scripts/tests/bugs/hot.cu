// Bugs that show only after their code has run often, and so has been compiled. Each is in one of several
// loads that differ only in their offsets, which the checker looks at together.
#include "cases.h"

constexpr int ROUNDS = 400, LAST = ROUNDS - 1;

KERNEL global_end(const int *in, int *out)
{
    int sum = 0;
#pragma unroll 1
    for (const int *row = in + THREAD; row < in + 96 * ROUNDS; row += 96) {
        sum += row[32];
        sum += row[64]; // global_end: out-of-bounds
        sum += row[0];
    }
    out[THREAD] = sum;
}
CASE(global_end) { global_end<BUG><<<1, 32>>>(zeros(96 * ROUNDS - BUG), zeros(32)); }

KERNEL global_start(const int *in, int *out)
{
    int sum = 0;
#pragma unroll 1
    for (int round = LAST; round >= 0; round--) {
        const int *row = in + 64 * round + THREAD + 1 - BUG;
        sum += row[31];
        sum += row[-1]; // global_start: out-of-bounds
    }
    out[THREAD] = sum;
}
CASE(global_start) { global_start<BUG><<<1, 32>>>(zeros(64 * ROUNDS), zeros(32)); }

KERNEL shared_end(int *out, int stride)
{
    extern __shared__ int tile[];
    for (int index = THREAD; index < 3 * ROUNDS + 31 - BUG; index += 32)
        tile[index] = index;
    __syncthreads();
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        const int *row = tile + stride * round + THREAD;
        sum += row[0] * row[1];
        sum += row[2]; // shared_end: out-of-bounds
    }
    out[THREAD] = sum;
}
CASE(shared_end) { shared_end<BUG><<<1, 32, (3 * ROUNDS + 31 - BUG) * sizeof(int)>>>(zeros(32), 3); }

// In both twins, the fourth quarter of each row is padding that nothing writes or reads.
template <bool BUG> __device__ void fill_rows(int *rows, int width)
{
    for (int index = THREAD; index < width * ROUNDS; index += 32)
        if (index % width < width / 4 * 3 && !(BUG && index == width * LAST + width / 4 + 1))
            rows[index] = index;
}

KERNEL global_hole(const int *in, int *out)
{
    int sum = 0;
#pragma unroll 1
    for (const int *row = in + THREAD; row < in + 128 * ROUNDS; row += 128) {
        sum += row[0];
        sum += row[32]; // global_hole: uninitialised
        sum += row[64];
    }
    out[THREAD] = sum;
}
KERNEL fill(int *rows) { fill_rows<BUG>(rows, 128); }
CASE(global_hole)
{
    int *in = unwritten(128 * ROUNDS), *out = zeros(32);
    fill<BUG><<<1, 32>>>(in);
    global_hole<BUG><<<1, 32>>>(in, out);
    download(out, 32);
}

KERNEL shared_hole(int *out, int width)
{
    __shared__ int tile[16 * ROUNDS];
    fill_rows<BUG>(tile, 16);
    __syncthreads();
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        const int *row = tile + width * round + THREAD % 4;
        sum += row[8];
        sum += row[4]; // shared_hole: uninitialised
        sum += row[0];
    }
    out[THREAD] = sum;
}
CASE(shared_hole)
{
    int *out = zeros(32);
    shared_hole<BUG><<<1, 32>>>(out, 16);
    download(out, 32);
}

// The write comes after the reads, which the checker has only listed.
KERNEL late_write(int *out, int last)
{
    __shared__ int tile[256];
    for (int index = THREAD; index < 256; index += 64)
        tile[index] = index;
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round <= last; round++) {
        __syncthreads();
        sum += tile[THREAD + 128];
        sum += tile[THREAD + 64]; // late_write: shared-race
        sum += tile[THREAD];
        if (!BUG || round < last)
            __syncthreads();
        tile[127 - THREAD] = sum; // late_write: shared-race
    }
    out[THREAD] = sum;
}
CASE(late_write) { late_write<BUG><<<1, 64>>>(zeros(64), LAST); }

KERNEL early_read(int *out, int last)
{
    __shared__ int tile[256];
    for (int index = THREAD; index < 256; index += 64)
        tile[index] = index;
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round <= last; round++) {
        __syncthreads();
        tile[127 - THREAD] = sum; // early_read: shared-race
        if (!BUG || round < last)
            __syncthreads();
        sum += tile[THREAD + 128];
        sum += tile[THREAD + 64]; // early_read: shared-race
        sum += tile[THREAD];
    }
    out[THREAD] = sum;
}
CASE(early_read) { early_read<BUG><<<1, 64>>>(zeros(64), LAST); }

KERNEL other_block(int *data, int *out)
{
    int sum = 0;
    if (BLOCK == 1)
        data[96 * LAST + 32 + (BUG ? 0 : 96)] = 1; // other_block: global-race
#pragma unroll 1
    for (const int *row = data + THREAD; BLOCK == 0 && row < data + 96 * ROUNDS; row += 96) {
        sum += row[64];
        sum += row[32]; // other_block: global-race
        sum += row[0];
    }
    out[INDEX] = sum;
}
CASE(other_block) { other_block<BUG><<<2, 32>>>(zeros(96 * ROUNDS + 96), zeros(64)); }
