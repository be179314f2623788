/* Seeded random programs over many streams and threads, compared with a serial replay.
 *
 * Each thread has its own cells and streams, and all share the legacy stream. Before an operation
 * uses a cell, its stream waits for the event of the last operation that did, unless CUDA's rules
 * already order the two. Every operation mixes what it reads into what it writes, so one that runs
 * out of turn changes the result. */
#include "case.h"

#include "kernels.h"

enum { THREADS = 3, STREAMS = 7, CELLS = 8, OPERATIONS = 400 };
enum { LEGACY, PER_THREAD, FIRST_CREATED, FIRST_NON_BLOCKING = 4 };

struct program {
    CUcontext context;
    CUfunction stir;
    uint32_t seed, replay[CELLS], last_user[CELLS];
    word *cells;
    CUdeviceptr scratch;
    CUstream streams[STREAMS];
    CUevent last_use[CELLS];
    pthread_t thread;
};

static uint32_t below(struct program *p, uint32_t limit)
{
    p->seed = p->seed * 1664525u + 1013904223u;
    return (p->seed >> 12) % limit;
}

static void wait_for_cell(struct program *p, uint32_t stream, uint32_t cell)
{
    uint32_t other = p->last_user[cell];
    int one_is_legacy = stream == LEGACY || other == LEGACY;
    int both_block = stream < FIRST_NON_BLOCKING && other < FIRST_NON_BLOCKING;
    if (stream != other && !(one_is_legacy && both_block))
        MUST(cuStreamWaitEvent(p->streams[stream], p->last_use[cell], 0));
}

static void stir_on_host(void *cell) { *(word *)cell = *(word *)cell * 17 + 3; }

static void queue_operation(struct program *p, CUstream stream, uint32_t to, uint32_t from)
{
    CUdeviceptr cell = address(p->cells + to), other = address(p->cells + from);
    CUdeviceptr scratch = p->scratch + 4096 * to;
    uint32_t salt = below(p, 1 << 16), *replay = p->replay;
    switch (below(p, 7)) {
    case 0:
        MUST(cuLaunchHostFunc(stream, stir_on_host, (void *)cell));
        stir_on_host(replay + to);
        return;
    case 1: /* By way of video memory, on each engine in turn. */
        /* NVIDIA's driver overlooks an implicit wait here, as upload_order.c shows. */
        MUST(cuStreamWaitEvent(stream, p->last_use[from], 0));
        MUST(cuMemcpyHtoDAsync(scratch, (void *)other, 4, stream));
        MUST(cuMemcpyDtoDAsync(scratch + 4, scratch, 4, stream));
        other = scratch + 4;
        break;
    case 2:
        MUST(cuMemsetD32Async(scratch, salt, below(p, 2) ? 1 : 1024, stream));
        other = scratch;
        break;
    case 3:
        MUST(cuStreamWriteValue32(stream, scratch, salt, 0));
        MUST(cuStreamWaitValue32(stream, scratch, salt, CU_STREAM_WAIT_VALUE_EQ));
        other = scratch;
        break;
    case 4: /* The result goes to video memory and comes back. */
        MUST(cuMemcpyHtoDAsync(scratch, &salt, 4, stream));
        MUST(cuLaunchKernel(p->stir, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&scratch, &cell, &salt}, NULL));
        MUST(cuMemcpyDtoHAsync((void *)cell, scratch, 4, stream));
        replay[to] += salt * 32;
        return;
    }
    MUST(cuLaunchKernel(p->stir, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&cell, &other, &salt}, NULL));
    replay[to] = replay[to] * 31 + (other == scratch ? salt : replay[from]) + salt;
}

static void renew_stream(struct program *p, uint32_t stream)
{
    unsigned flags = stream >= FIRST_NON_BLOCKING ? CU_STREAM_NON_BLOCKING : 0;
    if (p->streams[stream]) MUST(cuStreamDestroy(p->streams[stream]));
    MUST(cuStreamCreateWithPriority(&p->streams[stream], flags, -(int)below(p, 6)));
    for (int cell = 0; cell < CELLS; cell++)
        if (p->last_user[cell] == stream) p->last_user[cell] = STREAMS;
}

static void *run_program(void *argument)
{
    struct program *p = argument;
    intptr_t wrong = 0;
    MUST(cuCtxSetCurrent(p->context));
    p->streams[LEGACY] = CU_STREAM_LEGACY;
    p->streams[PER_THREAD] = CU_STREAM_PER_THREAD;
    for (uint32_t stream = FIRST_CREATED; stream < STREAMS; stream++) renew_stream(p, stream);
    for (int cell = 0; cell < CELLS; cell++) p->last_use[cell] = new_event(cell % 4);

    for (int i = 0; i < OPERATIONS; i++) {
        uint32_t stream = below(p, STREAMS), cells[2] = {below(p, CELLS), below(p, CELLS)};
        for (int n = 0; n < 2; n++) wait_for_cell(p, stream, cells[n]);
        queue_operation(p, p->streams[stream], cells[0], cells[1]);
        for (int n = 0; n < 2; n++) {
            MUST(cuEventRecord(p->last_use[cells[n]], p->streams[stream]));
            p->last_user[cells[n]] = stream;
        }
        uint32_t chance = below(p, 40);
        if (chance == 0 && stream >= FIRST_CREATED) renew_stream(p, stream);
        if (chance == 1) MUST(cuEventSynchronize(p->last_use[cells[0]]));
        if (chance == 2) MUST(cuStreamSynchronize(p->streams[stream]));
        if (chance == 1 || chance == 2) wrong += p->cells[cells[0]] != p->replay[cells[0]];
    }
    MUST(cuCtxSynchronize());
    for (int cell = 0; cell < CELLS; cell++) wrong += p->cells[cell] != p->replay[cell];
    return (void *)wrong;
}

static void run_programs(uint32_t seed, unsigned context_flags)
{
    static struct program programs[THREADS];
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxSetFlags(0, context_flags));
    CUcontext context = start();
    CUfunction stir = load_kernel(stir_ptx, "stir");
    for (int i = 0; i < THREADS; i++)
        programs[i] = (struct program){context, stir, seed * THREADS + i, .cells = pinned_memory(4 * CELLS),
                                       .scratch = device_memory(4096 * CELLS)};
    for (int i = 0; i < THREADS; i++) pthread_create(&programs[i].thread, NULL, run_program, programs + i);
    intptr_t wrong = 0;
    for (int i = 0; i < THREADS; i++) {
        void *count;
        pthread_join(programs[i].thread, &count);
        wrong += (intptr_t)count;
    }
    number("wrong_cells", wrong);
}

CASE(default_waits) { run_programs(1, CU_CTX_SCHED_AUTO); }
CASE(yielding_waits) { run_programs(2, CU_CTX_SCHED_YIELD); }
CASE(blocking_waits) { run_programs(3, CU_CTX_SCHED_BLOCKING_SYNC); }
