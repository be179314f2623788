// The heap behind malloc and free: one bit for each granule, and no lock.
//
// A thread claims a run of bits word by word, and gives them back if it meets another's. Each
// search starts where a shared cursor points and moves the cursor on, so threads that allocate at
// once start at different places and seldom meet. Freeing pulls the cursor back, which keeps live
// blocks together. A block's first granule holds its length.
#pragma once
#include "ring.cuh"

constexpr u32 GRANULE_BYTES = 16;
constexpr u32 WORD_BITS = 32;

struct Heap {
    u32 *bitmap;
    char *base;
    u64 granules;
    u64 cursor;
};

// The bits for granules [at, end) in the word that holds granule `at`.
__device__ __forceinline__ u32 bits_in_word(u64 at, u64 end)
{
    u32 bits = ~0u << at % WORD_BITS;
    return end / WORD_BITS == at / WORD_BITS ? bits & ~(~0u << end % WORD_BITS) : bits;
}

__device__ __forceinline__ u64 next_word(u64 at) { return (at | (WORD_BITS - 1)) + 1; }

__device__ __forceinline__ void release(Heap &heap, u64 at, u64 end)
{
#pragma unroll 1
    for (; at < end; at = next_word(at)) atomicAnd(heap.bitmap + at / WORD_BITS, ~bits_in_word(at, end));
}

// Claims granules [start, end) and returns 0, or returns the granule after one that is in the way.
__device__ __forceinline__ u64 claim(Heap &heap, u64 start, u64 end)
{
#pragma unroll 1
    for (u64 at = start; at < end; at = next_word(at)) {
        u32 *word = heap.bitmap + at / WORD_BITS;
        u32 wanted = bits_in_word(at, end), seen = *(volatile u32 *)word;
#pragma unroll 1
        while (!(seen & wanted)) {
            u32 found = atomicCAS(word, seen, seen | wanted);
            if (found == seen) break;
            seen = found;
        }
        if (seen & wanted) {
            release(heap, start, at);
            // Skip the taken granules that follow too, as far as this word goes.
            u32 last = WORD_BITS - 1 - __clz(seen & wanted), free_above = ~seen >> last;
            return free_above ? at - at % WORD_BITS + last + __ffs(free_above) - 1 : next_word(at);
        }
    }
    return 0;
}

__device__ __forceinline__ void *allocate(Heap &heap, u64 bytes)
{
    if (bytes >= heap.granules * GRANULE_BYTES) return nullptr;
    u64 length = 1 + (bytes + GRANULE_BYTES - 1) / GRANULE_BYTES;
    u64 at = atomicAdd(&heap.cursor, length);
    bool from_start = at == 0, moved = false;
#pragma unroll 1
    for (;; moved = true) {
        if (at + length > heap.granules) {
            if (from_start) return nullptr;
            from_start = true;
            at = 0;
        } else if (u64 after = claim(heap, at, at + length)) {
            at = after;
        } else {
            break;
        }
    }
    if (moved) atomicExch(&heap.cursor, at + length);
    __threadfence();
    char *block = heap.base + at * GRANULE_BYTES;
    *(volatile u64 *)block = length;
    return block + GRANULE_BYTES;
}

// Returns false if `pointer` is not a live block.
__device__ __forceinline__ bool deallocate(Heap &heap, void *pointer)
{
    char *block = (char *)pointer - GRANULE_BYTES;
    u64 offset = block - heap.base, at = offset / GRANULE_BYTES;
    if (at >= heap.granules || offset % GRANULE_BYTES) return false;
    u64 length = atomicExch((u64 *)block, 0);
    if (length == 0 || length > heap.granules - at) return false;
    __threadfence();
    release(heap, at, at + length);
    atomicMin(&heap.cursor, at);
    return true;
}
