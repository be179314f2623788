/* What a test or benchmark may ask of the soft GPU. Look each function up with softgpu_find, so
 * that the same program also runs on a real GPU. Link with -ldl. */
#ifndef SOFTGPU_H
#define SOFTGPU_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Nonzero holds the GPU still; 0 lets it go on. */
void softgpu_pause(int paused);

/* Runs the GPU, even if paused, until nothing can advance without the program's help. */
void softgpu_drain(void);

/* Writes a heading to the trace. */
void softgpu_note(const char *text);

/* Totals so far: "ioctls", "allocations", "entries", "words", "doorbells", "grids", "faults";
 * "instructions", which counts each warp's; "copies", by copy engines; "acquires" of semaphores, and
 * "switches", those that give up a time slice; and "flushes" to system memory.
 * Present amounts: "objects", "video_bytes", "system_bytes". UINT64_MAX for any other name.
 * Entries and words count once consumed, so drain first. Doorbells that follow each other closely
 * count as one unless SOFTGPU_STRICT_DOORBELL is set. */
uint64_t softgpu_counter(const char *name);

/* Makes the nth ioctl, or the nth memory allocation, from now fail: 1 is the next, 0 none. */
void softgpu_fail_ioctl(uint64_t nth);
void softgpu_fail_alloc(uint64_t nth);

/* Stops every channel with that Xid. Unless it is 0, `warp_error` is the code that an SM shows. */
void softgpu_raise_error(uint32_t xid, uint32_t warp_error);

/* Nonzero makes the GPU fault on a range of whole mappings as if they were gone; 0 ends that. A driver
 * says so of the freed blocks that it keeps, so that a use after free still shows. */
void softgpu_poison(uint64_t address, uint64_t bytes, int poisoned);

/* Reads from the start of a dma-buf, as a network card would. Returns the count, or -1 if `fd` is none. */
ptrdiff_t softgpu_read_dma_buf(int fd, void *into, size_t bytes);

/* One of the functions above, or NULL when the soft GPU is not loaded. Call it after cuInit. It
 * finds the library whether that was preloaded or loaded by the driver. */
static inline void *softgpu_find(const char *symbol)
{
    void *library = dlopen("libsoftgpu.so", RTLD_NOW | RTLD_NOLOAD);
    return library ? dlsym(library, symbol) : NULL;
}

#ifdef __cplusplus
}
#endif

#endif
