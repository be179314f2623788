/* No stream waits for another that the program did not order it after. */
// test: ferrule-only NVIDIA's driver deadlocks once gated streams outnumber its channels
#include "case.h"

#include "kernels.h"

enum { MANY = 1000 };

/* Does everything that might need a channel, new code or a stack, while other streams are held. */
static void keeps_running(void)
{
    static char up[3 * MIB], down[sizeof up];
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr device = device_memory(sizeof up);
    CUevent timed = new_event(CU_EVENT_BLOCKING_SYNC);
    word *flag = new_word();
    MUST(cuMemcpyHtoDAsync(device, scramble(up, sizeof up, 1), sizeof up, stream));
    MUST(launch_on_word(load_kernel(stack_ptx, "through_stack"), stream, flag));
    MUST(cuEventRecord(timed, stream));
    NUMBER("new_kernel_with_stack", cuEventSynchronize(timed), *flag);
    MUST(cuMemcpyDtoHAsync(down, device, sizeof up, stream));
    TRUTH("copies", cuStreamSynchronize(stream), !memcmp(up, down, sizeof up));
}

CASE(gates_opened_last_to_first)
{
    start();
    word *gates = pinned_memory(MANY * sizeof(word)), *done = pinned_memory(MANY * sizeof(word));
    for (int i = 0; i < MANY; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        MUST(cuStreamWaitValue32(stream, address(gates + i), 1, CU_STREAM_WAIT_VALUE_GEQ));
        mark(stream, done + i);
    }
    keeps_running();
    int in_turn = 0;
    for (int i = MANY - 1; i >= 0 && !done[i]; i--) {
        open_gate(gates + i);
        while (!done[i]) sched_yield();
        in_turn++;
    }
    number("finished_in_turn", in_turn);
}

/* Each stream opens the gate of the one made before it. The CPU cannot read these gates. */
CASE(gates_in_device_memory)
{
    enum { STREAMS = 40 };
    start();
    CUdeviceptr gates = device_memory(8 * STREAMS);
    MUST(cuMemsetD8(gates, 0, 8 * STREAMS));
    MUST(cuCtxSynchronize());
    word *done = new_word();
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        MUST(cuStreamWaitValue64(stream, gates + 8 * i, 1ull << 40, CU_STREAM_WAIT_VALUE_AND));
        if (i) MUST(cuStreamWriteValue64(stream, gates + 8 * (i - 1), 3ull << 40, 0));
        else mark(stream, done);
    }
    truth("waits", stays_zero(done));
    MUST(cuStreamWriteValue64(new_stream(CU_STREAM_NON_BLOCKING), gates + 8 * (STREAMS - 1), ~0ull, 0));
    TRUTH("chain_ends", cuCtxSynchronize(), *done);
}

CASE(spinning_kernels)
{
    enum { STREAMS = 12 };
    start();
    CUfunction spin = load_kernel(spin_ptx, "spin");
    word *gates[STREAMS], *done[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        MUST(launch_on_word(spin, stream, gates[i] = new_word()));
        mark(stream, done[i] = new_word());
    }
    keeps_running();
    int in_turn = 0;
    for (int i = STREAMS - 1; i >= 0 && !*done[i]; i--) {
        open_gate(gates[i]);
        in_turn += arrives(done[i]);
    }
    number("finished_in_turn", in_turn);
}

static void block(void *gate)
{
    while (!*(word *)gate) usleep(1000);
}

CASE(blocked_host_functions)
{
    enum { STREAMS = 20 };
    start();
    word *gates[STREAMS], *done[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        MUST(cuLaunchHostFunc(stream, block, (void *)(gates[i] = new_word())));
        mark(stream, done[i] = new_word());
    }
    keeps_running();
    int in_turn = 0;
    for (int i = STREAMS - 1; i >= 0 && !*done[i]; i--) {
        open_gate(gates[i]);
        in_turn += arrives(done[i]);
    }
    number("finished_in_turn", in_turn);
}

/* Streams with a channel and streams without one both take 500 launches without blocking. */
CASE(deep_queues_behind_a_gate)
{
    enum { STREAMS = 10, LAUNCHES = 500 };
    start();
    CUfunction stir = load_kernel(stir_ptx, "stir");
    word *gate = new_word(), *cells[STREAMS], *zero = new_word();
    uint32_t expected = 0;
    for (uint32_t salt = 0; salt < LAUNCHES; salt++) expected = expected * 31 + salt;
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        cells[i] = new_word();
        MUST(cuStreamWaitValue32(stream, address(gate), 1, CU_STREAM_WAIT_VALUE_EQ));
        for (uint32_t salt = 0; salt < LAUNCHES; salt++)
            MUST(cuLaunchKernel(stir, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&cells[i], &zero, &salt}, NULL));
    }
    open_gate(gate);
    MUST(cuCtxSynchronize());
    int right = 0;
    for (int i = 0; i < STREAMS; i++) right += *cells[i] == expected;
    number("streams_in_order", right);
}
