/* User events. */
// test: ferrule-only user events are Ferrule's own
#include "case.h"

#include <ferrule.h>

static FerruleUserEvent new_user_event(void)
{
    FerruleUserEvent event;
    MUST(ferruleUserEventCreate(&event));
    return event;
}

/* Returns a flag that a new stream sets after it has waited for the event. */
static word *waiter(FerruleUserEvent event)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    word *done = new_word();
    MUST(ferruleStreamWaitUserEvent(stream, event));
    mark(stream, done);
    return done;
}

static void *signal_it(void *event)
{
    result("from_thread_without_context", ferruleUserEventSignal(event));
    return NULL;
}

CASE(releases_every_waiter)
{
    enum { STREAMS = 100 };
    word *done[STREAMS];
    start();
    FerruleUserEvent event = new_user_event();
    for (int i = 0; i < STREAMS; i++) done[i] = waiter(event);
    result("query_before", ferruleUserEventQuery(event));
    int early = !stays_zero(done[0]), arrived = 0;
    for (int i = 0; i < STREAMS; i++) early += *done[i];
    number("early", early);
    on_other_thread(signal_it, event);
    for (int i = 0; i < STREAMS; i++) arrived += arrives(done[i]);
    number("arrived", arrived);
    result("query_after", ferruleUserEventQuery(event));
    truth("later_wait_passes", arrives(waiter(event)));
}

CASE(reset)
{
    start();
    FerruleUserEvent event = new_user_event();
    CUstream slow = new_stream(CU_STREAM_NON_BLOCKING);
    word *released = new_word(), *gate = close_gate(slow);
    MUST(ferruleStreamWaitUserEvent(slow, event));
    mark(slow, released);
    MUST(ferruleUserEventReset(event));
    MUST(ferruleUserEventSignal(event));
    MUST(ferruleUserEventSignal(event));
    MUST(ferruleUserEventReset(event));
    result("query", ferruleUserEventQuery(event));
    word *waiting = waiter(event);
    open_gate(gate);
    truth("released_wait_stays_released", arrives(released));
    truth("new_wait_waits", stays_zero(waiting));
    MUST(ferruleUserEventSignal(event));
    truth("new_wait_ends", arrives(waiting));
}

CASE(destroy_unsignalled)
{
    start();
    FerruleUserEvent event = new_user_event();
    word *done = waiter(event);
    result("destroy", ferruleUserEventDestroy(event));
    word *next = waiter(new_user_event());
    truth("waiter_is_released", arrives(done));
    truth("next_event_starts_unsignalled", stays_zero(next));
    result("signal_stale", ferruleUserEventSignal(event));
    result("destroy_stale", ferruleUserEventDestroy(event));
    result("wait_for_null", ferruleStreamWaitUserEvent(NULL, NULL));
    result("query_a_cuda_event", ferruleUserEventQuery((FerruleUserEvent)new_event(0)));
    result("create_into_null", ferruleUserEventCreate(NULL));
}

CASE(seen_by_other_calls)
{
    start();
    FerruleUserEvent event = new_user_event();
    CUstream blocking = new_stream(0);
    CUevent recorded = new_event(CU_EVENT_DISABLE_TIMING);
    MUST(ferruleStreamWaitUserEvent(NULL, event));
    MUST(cuEventRecord(recorded, blocking));
    result("stream", cuStreamQuery(NULL));
    result("event_of_blocking_stream", cuEventQuery(recorded));
    MUST(ferruleUserEventSignal(event));
    result("afterwards", cuEventSynchronize(recorded));
}

static void signal_from_host_function(void *event) { ferruleUserEventSignal(event); }

CASE(across_contexts)
{
    CUcontext first, second;
    MUST(cuInit(0));
    MUST(cuCtxCreate(&first, NULL, 0, 0));
    FerruleUserEvent event = new_user_event();
    MUST(cuCtxDestroy(first));
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    word *done = waiter(event);
    truth("outlives_its_context", stays_zero(done));
    MUST(cuLaunchHostFunc(new_stream(0), signal_from_host_function, event));
    TRUTH("signalled_by_host_function", cuCtxSynchronize(), *done);
}
