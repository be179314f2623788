/* The records of an interprocess event may end in any order. */
// test: ferrule-only NVIDIA's driver makes such a record wait for the one before, here for ever.
#include "case.h"

CASE(records)
{
    start();
    CUevent event = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
    CUstream slow = new_stream(0), quick = new_stream(0);
    word *gate = close_gate(slow);
    MUST(cuEventRecord(event, slow));
    /* More than the event has slots. */
    for (int i = 0; i < 1200; i++) MUST(cuEventRecord(event, quick));
    result("overtaken", cuEventSynchronize(event));
    open_gate(gate);
    MUST(cuStreamSynchronize(slow));
    result("after_the_late_record", cuEventQuery(event));
}
