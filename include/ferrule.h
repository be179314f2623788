/* Ferrule's additions to the CUDA driver API; see docs/extensions.md.
 * Link with Ferrule's libcuda, or find these functions with dlsym to run on any driver. */

#ifndef FERRULE_H
#define FERRULE_H

/* Generated from src/api/extensions.rs by cbindgen. */

#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

/* Something that streams wait for first, and any thread signals later. */
typedef struct FerruleUserEvent_st *FerruleUserEvent;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Creates a user event, unsignalled. A context must be current, but the event belongs to none: streams
 * of every context and device may wait for it.
 */
CUresult ferruleUserEventCreate(FerruleUserEvent *event);

/**
 * Makes the later work of `stream` wait until `event` is signalled. If it is signalled already, there is
 * nothing to wait for. A null stream is the legacy one.
 *
 * On a stream that is being captured this adds an event wait node. Each launch of the graph then waits as
 * this call would at the time of that launch. A destroyed event counts as signalled.
 */
CUresult ferruleStreamWaitUserEvent(CUstream stream,
                                    FerruleUserEvent event);

/**
 * Releases every stream that waits for `event`. Any thread may call this, with or without a context, and
 * so may a host function. What the thread wrote to pinned memory before is visible to the released work.
 */
CUresult ferruleUserEventSignal(FerruleUserEvent event);

/**
 * Returns `CUDA_SUCCESS` if `event` is signalled, and `CUDA_ERROR_NOT_READY` if not.
 */
CUresult ferruleUserEventQuery(FerruleUserEvent event);

/**
 * Makes `event` unsignalled for the waits that follow. Waits that it has released stay released, even if
 * their streams have not reached them yet. This does nothing to an unsignalled event.
 */
CUresult ferruleUserEventReset(FerruleUserEvent event);

/**
 * Destroys `event`. If it is unsignalled, this signals it first, so that no stream waits for ever.
 */
CUresult ferruleUserEventDestroy(FerruleUserEvent event);

/**
 * Keeps the kernels that `stream` launches from now on off some TPCs. A TPC is a pair of SMs, and bit
 * `n % 32` of `mask[n / 32]` stands for TPC `n`. Missing words count as 0, so `words` 0 clears the mask.
 * A mask that names a TPC that the device lacks, or leaves none free, gives `CUDA_ERROR_INVALID_VALUE`.
 * Cooperative and cluster launches, which need whole groups of SMs, ignore the mask.
 */
CUresult ferruleStreamSetAvoidedTpcs(CUstream stream,
                                     const uint32_t *mask,
                                     size_t words);

/**
 * Writes the first `words` words of the mask of `stream`.
 */
CUresult ferruleStreamGetAvoidedTpcs(CUstream stream, uint32_t *mask, size_t words);

/**
 * Tells `ferrule check` that an allocator of the program's own has handed out `bytes` at `address`, which
 * lie within one allocation of the driver's. The block is then checked as an allocation is, and starts
 * unwritten. From the first such call on, the rest of that allocation is out of bounds until it is declared
 * too. A block replaces any that it overlaps. Unless the program is being checked, this does nothing.
 */
CUresult ferruleCheckBlockAllocated(CUdeviceptr address,
                                    size_t bytes);

/**
 * Tells `ferrule check` that the block declared at `address` has been given back. Work that is queued already
 * may go on using it, and work that is queued later may not.
 */
CUresult ferruleCheckBlockFreed(CUdeviceptr address);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FERRULE_H */
