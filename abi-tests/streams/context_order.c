/* What the conformance suite leaves out: context-wide events, and what a query counts. */
#include "case.h"

CASE(record_context)
{
    CUcontext context = start();
    CUevent event = new_event(0);
    word *gate = close_gate(new_stream(CU_STREAM_NON_BLOCKING));
    MUST(cuCtxRecordEvent(context, event));
    result("while_gated", cuEventQuery(event));
    open_gate(gate);
    result("afterwards", cuEventSynchronize(event));
}

CASE(context_waits)
{
    CUcontext second;
    start();
    CUstream source = new_stream(0);
    CUevent event = new_event(0);
    word *done = new_word(), *gate = close_gate(source);
    MUST(cuEventRecord(event, source));
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    CUstream waiter = new_stream(CU_STREAM_NON_BLOCKING);
    MUST(cuCtxWaitEvent(second, event));
    mark(waiter, done);
    truth("waits", stays_zero(done));
    open_gate(gate);
    truth("proceeds", arrives(done));
}

CASE(blocking_stream_behind_legacy)
{
    start();
    CUstream stream = new_stream(0);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    word *gate = close_gate(NULL);
    result("query", cuStreamQuery(stream));
    MUST(cuEventRecord(event, stream));
    result("event", cuEventQuery(event));
    open_gate_later(gate);
    TRUTH("synchronize_waits", cuStreamSynchronize(stream), *gate);
}

CASE(wait_with_no_work_after_it)
{
    start();
    CUstream source = new_stream(CU_STREAM_NON_BLOCKING), waiter = new_stream(0);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    word *done = new_word(), *gate = close_gate(source);
    MUST(cuEventRecord(event, source));
    MUST(cuStreamWaitEvent(waiter, event, 0));
    result("query", cuStreamQuery(waiter));
    mark(NULL, done);
    truth("legacy_waits", stays_zero(done));
    open_gate(gate);
    truth("legacy_proceeds", arrives(done));
}

CASE(wide_values)
{
    start();
    volatile uint64_t *value = pinned_memory(8);
    word *done = new_word();
    *value = ~0ull;
    MUST(cuStreamWaitValue64(NULL, address(value), ~(1ull << 40), CU_STREAM_WAIT_VALUE_NOR));
    MUST(cuStreamWriteValue64(NULL, address(value), 5ull << 33, 0));
    mark(NULL, done);
    truth("nor_waits", stays_zero(done));
    *value = ~(1ull << 40);
    TRUTH("written", cuCtxSynchronize(), *value == 5ull << 33);
}
