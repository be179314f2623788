/* With FERRULE_WAIT_LIMIT, a wait that lasts too long fails and says who waits for what. */
// test: ferrule-only the limit is Ferrule's own
// test: env FERRULE_WAIT_LIMIT=1
// test: stderr stream \d+: is in a wait until the value at 0x[0-9a-f]+ equals 1
// test: stderr stream \d+: kernel "stir" waits for stream \d+ at step \d+
// test: stderr stream \d+: .* waits for user event 0x[0-9a-f]+
// test: stderr stream \d+: is in a host function
#include "case.h"

#include "kernels.h"
#include <ferrule.h>

static void block(void *gate)
{
    while (!*(word *)gate) usleep(1000);
}

CASE(reports_and_recovers)
{
    FerruleUserEvent user;
    start();
    CUfunction stir = load_kernel(stir_ptx, "stir");
    CUstream gated = new_stream(0), behind = new_stream(0);
    CUevent event = new_event(0);
    word *cell = new_word(), *gate = close_gate(gated);
    uint32_t salt = 5;
    MUST(cuEventRecord(event, gated));
    MUST(cuStreamWaitEvent(behind, event, 0));
    MUST(cuLaunchKernel(stir, 1, 1, 1, 1, 1, 1, 0, behind, (void *[]){&cell, &cell, &salt}, NULL));
    MUST(ferruleUserEventCreate(&user));
    MUST(ferruleStreamWaitUserEvent(new_stream(0), user));
    MUST(cuLaunchHostFunc(new_stream(0), block, (void *)gate));
    result("too_long", cuStreamSynchronize(behind));
    open_gate(gate);
    MUST(ferruleUserEventSignal(user));
    NUMBER("work_goes_on", cuCtxSynchronize(), *cell);
}
