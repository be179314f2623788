/* The rules of stream capture: which calls are recorded, which are refused, and what a refusal does. */
#include "nodes.h"

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

static CUstream capturing(unsigned flags, CUstreamCaptureMode mode)
{
    CUstream stream = new_stream(flags);
    MUST(cuStreamBeginCapture(stream, mode));
    return stream;
}

/* Ends a capture, and prints what a call gave and what became of the capture. */
static void outcome(const char *label, CUresult call, CUstream stream)
{
    CUgraph graph = NULL;
    char line[200];
    int length = snprintf(line, sizeof line, "%s, then ", result_name(call));
    CUresult end = cuStreamEndCapture(stream, &graph);
    if (end != CUDA_SUCCESS) {
        snprintf(line + length, sizeof line - length, "%s", result_name(end));
    } else {
        CUgraphNode nodes[8];
        size_t count = 8;
        MUST(cuGraphGetNodes(graph, nodes, &count));
        length += snprintf(line + length, sizeof line - length, "%zu edges and types", count_edges(graph));
        for (size_t i = 0; i < count; i++) {
            CUgraphNodeType type;
            MUST(cuGraphNodeGetType(nodes[i], &type));
            length += snprintf(line + length, sizeof line - length, " %d", type);
        }
    }
    text(label, line);
}

/* Makes `call` while the stream `s` is being captured. */
#define DURING(flags, mode, label, call)     \
    do {                                     \
        CUstream s = capturing(flags, mode); \
        outcome(label, call, s);             \
    } while (0)

static void callback(CUstream stream, CUresult status, void *data) {}

CASE(work_on_the_stream)
{
    CUcontext context = start();
    CUfunction idle = load_kernel(KERNELS, "idle");
    CUdeviceptr memory = device_memory(KIB);
    void *pinned = pinned_memory(KIB), *plain = plain_memory(KIB);
    CUevent event = new_event(0);
    CUgraphExec exec = instantiate(new_graph());
    unsigned flags;
    unsigned long long id;
    CUstreamAttrValue priority = {0};
#define ON(label, call) DURING(0, RELAXED, label, call)
    ON("kernel", launch_idle(idle, s));
    ON("bad_kernel", cuLaunchKernel(idle, 1, 1, 1, 4096, 1, 1, 0, s, NULL, NULL));
    ON("cooperative", cuLaunchCooperativeKernel(idle, 1, 1, 1, 1, 1, 1, 0, s, NULL));
    ON("pinned_copy", cuMemcpyHtoDAsync(memory, pinned, 16, s));
    ON("pageable_copy", cuMemcpyDtoHAsync(plain, memory, 16, s));
    ON("host_copy", cuMemcpyAsync(address(plain), address(pinned), 16, s));
    ON("empty_copy", cuMemcpyHtoDAsync(memory, pinned, 0, s));
    ON("bad_copy", cuMemcpyHtoDAsync(memory, pinned, MIB, s));
    ON("fill", cuMemsetD8Async(memory, 1, 16, s));
    ON("empty_fill", cuMemsetD8Async(memory, 1, 0, s));
    ON("bad_fill", cuMemsetD32Async(memory + 1, 1, 16, s));
    ON("host_function", cuLaunchHostFunc(s, count_call, pinned));
    ON("callback", cuStreamAddCallback(s, callback, NULL, 0));
    ON("write_value", cuStreamWriteValue32(s, memory, 1, 0));
    ON("wait_value", cuStreamWaitValue32(s, memory, 1, 0));
    ON("record", cuEventRecord(new_event(0), s));
    ON("record_external", cuEventRecordWithFlags(event, s, CU_EVENT_RECORD_EXTERNAL));
    ON("wait_external", cuStreamWaitEvent(s, event, CU_EVENT_WAIT_EXTERNAL));
    ON("wait_unrecorded", cuStreamWaitEvent(s, new_event(0), 0));
    MUST(cuEventRecord(event, new_stream(CU_STREAM_NON_BLOCKING)));
    MUST(cuEventSynchronize(event));
    ON("wait_uncaptured", cuStreamWaitEvent(s, event, 0));
    ON("graph_launch", cuGraphLaunch(exec, s));
    ON("graph_upload", cuGraphUpload(exec, s));
    ON("query", cuStreamQuery(s));
    ON("get_flags", cuStreamGetFlags(s, &flags));
    ON("get_id", cuStreamGetId(s, &id));
    ON("get_priority", cuStreamGetPriority(s, (int *)&flags));
    ON("get_device", cuStreamGetDevice(s, (int *)&flags));
    ON("get_attribute", cuStreamGetAttribute(s, CU_LAUNCH_ATTRIBUTE_PRIORITY, &priority));
    ON("get_context", cuStreamGetCtx(s, &context));
    ON("set_attribute", cuStreamSetAttribute(s, CU_LAUNCH_ATTRIBUTE_PRIORITY, &priority));
    ON("begin_again", cuStreamBeginCapture(s, RELAXED));
}

static void other_calls(unsigned flags, CUstreamCaptureMode mode)
{
    CUcontext context = start();
    CUfunction idle = load_kernel(KERNELS, "idle");
    CUdeviceptr memory = device_memory(KIB), more;
    void *pinned = pinned_memory(KIB), *plain = plain_memory(4 * KIB), *host;
    CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event(0);
    CUgraph graph = new_graph();
    CUgraphExec exec;
    CUmodule module;
    size_t size;
    float time;
    MUST(cuEventRecord(event, other));
    MUST(cuCtxSynchronize());
#define BESIDE(label, call) DURING(flags, mode, label, call)
    BESIDE("allocate", cuMemAlloc(&more, KIB));
    BESIDE("allocate_pitch", cuMemAllocPitch(&more, &size, 16, 16, 4));
    more = device_memory(KIB);
    BESIDE("free", cuMemFree(more));
    BESIDE("free_null", cuMemFree(0));
    BESIDE("allocate_host", cuMemAllocHost(&host, KIB));
    host = pinned_memory(KIB);
    BESIDE("free_host", cuMemFreeHost(host));
    BESIDE("register", cuMemHostRegister(plain, 4 * KIB, 0));
    cuMemHostRegister(plain, 4 * KIB, 0);
    BESIDE("unregister", cuMemHostUnregister(plain));
    BESIDE("memory_info", cuMemGetInfo(&size, &size));
    BESIDE("synchronize_context", cuCtxSynchronize());
    BESIDE("synchronize_other", cuStreamSynchronize(other));
    BESIDE("query_other", cuStreamQuery(other));
    BESIDE("launch_on_other", launch_idle(idle, other));
    BESIDE("synchronize_event", cuEventSynchronize(event));
    BESIDE("query_event", cuEventQuery(event));
    BESIDE("elapsed_time", cuEventElapsedTime(&time, event, event));
    BESIDE("synchronous_copy", cuMemcpyDtoH(pinned, memory, 16));
    BESIDE("synchronous_fill", cuMemsetD8(memory, 0, 16));
    BESIDE("launch_on_legacy", launch_idle(idle, NULL));
    BESIDE("synchronize_legacy", cuStreamSynchronize(NULL));
    BESIDE("record_on_legacy", cuEventRecord(event, NULL));
    BESIDE("flags_of_legacy", cuStreamGetFlags(NULL, (unsigned *)&size));
    BESIDE("load_module", cuModuleLoadData(&module, KERNELS));
    BESIDE("set_limit", cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024));
    BESIDE("instantiate", cuGraphInstantiate(&exec, graph, 0));
    BESIDE("record_context", cuCtxRecordEvent(context, new_event(CU_EVENT_DISABLE_TIMING)));
    BESIDE("context_waits", cuCtxWaitEvent(context, event));
}

CASE(beside_global) { other_calls(CU_STREAM_NON_BLOCKING, GLOBAL); }
CASE(beside_relaxed) { other_calls(CU_STREAM_NON_BLOCKING, RELAXED); }
CASE(beside_blocking) { other_calls(0, RELAXED); }

static CUcontext shared_context;
static CUstream shared_stream;
static CUstreamCaptureMode thread_mode;
static CUresult thread_result;

static void *allocate(void *unused)
{
    CUdeviceptr memory;
    CUstreamCaptureMode mode = thread_mode;
    MUST(cuCtxSetCurrent(shared_context));
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    thread_result = cuMemAlloc(&memory, KIB);
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return NULL;
}

static void *end(void *unused)
{
    CUgraph graph;
    MUST(cuCtxSetCurrent(shared_context));
    thread_result = cuStreamEndCapture(shared_stream, &graph);
    return NULL;
}

CASE(threads)
{
    char label[64];
    shared_context = start();
    for (CUstreamCaptureMode mode = GLOBAL; mode <= RELAXED; mode++) {
        for (thread_mode = GLOBAL; thread_mode <= RELAXED; thread_mode++) {
            sprintf(label, "capture_%d_own_thread_%d", mode, thread_mode);
            DURING(0, mode, label, (allocate(NULL), thread_result));
            sprintf(label, "capture_%d_other_thread_%d", mode, thread_mode);
            DURING(0, mode, label, (on_other_thread(allocate, NULL), thread_result));
        }
    }
    result("begin_bad_mode", cuStreamBeginCapture(new_stream(0), 3));
    for (int mode = RELAXED; mode >= GLOBAL; mode--) {
        sprintf(label, "capture_%d_ended_elsewhere", mode);
        DURING(0, mode, label, (shared_stream = s, on_other_thread(end, NULL), thread_result));
    }
}

static CUresult follow(CUstream follower, CUstream leader)
{
    CUevent event = new_event(0);
    MUST(cuEventRecord(event, leader));
    return cuStreamWaitEvent(follower, event, 0);
}

CASE(forks)
{
    start();
    CUfunction idle = load_kernel(KERNELS, "idle");
    CUstream side = new_stream(0), s;
    CUgraph graph;

    s = capturing(0, GLOBAL);
    MUST(launch_idle(idle, s));
    MUST(follow(side, s));
    MUST(launch_idle(idle, side));
    MUST(launch_idle(idle, s));
    MUST(follow(s, side));
    outcome("diamond", launch_idle(idle, s), s);

    s = capturing(0, GLOBAL);
    MUST(launch_idle(idle, s));
    MUST(follow(side, s));
    MUST(launch_idle(idle, side));
    MUST(follow(s, side));
    outcome("detour", launch_idle(idle, s), s);

    s = capturing(0, GLOBAL);
    MUST(launch_idle(idle, s));
    outcome("idle_fork_left_open", follow(side, s), s);

    s = capturing(0, GLOBAL);
    MUST(follow(side, s));
    outcome("end_on_the_fork", cuStreamEndCapture(side, &graph), s);

    s = capturing(0, GLOBAL);
    MUST(follow(side, s));
    outcome("fork_fails", cuStreamSynchronize(side), s);

    s = capturing(CU_STREAM_NON_BLOCKING, GLOBAL);
    outcome("fork_to_legacy", follow(NULL, s), s);

    s = capturing(CU_STREAM_NON_BLOCKING, GLOBAL);
    MUST(follow(side, s));
    outcome("legacy_beside_blocking_fork", launch_idle(idle, NULL), s);

    s = capturing(0, GLOBAL);
    CUstream second = capturing(0, GLOBAL);
    outcome("merge_follower", follow(s, second), s);
    outcome("merge_leader", CUDA_SUCCESS, second);

    s = capturing(0, GLOBAL);
    MUST(follow(side, s));
    MUST(launch_idle(idle, side));
    MUST(follow(s, side));
    outcome("fork_destroyed", cuStreamDestroy(side), s);

    CUdeviceptr memory;
    result("origin_destroyed", cuStreamDestroy(capturing(0, GLOBAL)));
    result("allocate_afterwards", cuMemAlloc(&memory, KIB));
    result("legacy_afterwards", launch_idle(idle, NULL));
}

CASE(captured_events)
{
    CUcontext context = start();
    CUevent event = new_event(0);
    CUstream other = new_stream(0);
    float time;
#define WITH_EVENT(label, call) DURING(0, RELAXED, label, (cuEventRecord(event, s), call))
    WITH_EVENT("query", cuEventQuery(event));
    WITH_EVENT("synchronize", cuEventSynchronize(event));
    WITH_EVENT("elapsed_time", cuEventElapsedTime(&time, event, event));
    WITH_EVENT("context_waits", cuCtxWaitEvent(context, event));
    WITH_EVENT("wait_external", cuStreamWaitEvent(s, event, CU_EVENT_WAIT_EXTERNAL));
    WITH_EVENT("recorded_again", (cuEventRecord(event, other), cuEventSynchronize(event)));
    WITH_EVENT("nothing", CUDA_SUCCESS);
    result("query_afterwards", cuEventQuery(event));
    result("synchronize_afterwards", cuEventSynchronize(event));
    result("elapsed_time_afterwards", cuEventElapsedTime(&time, event, event));
    result("wait_afterwards", cuStreamWaitEvent(other, event, 0));
    DURING(0, RELAXED, "wait_in_next_capture", cuStreamWaitEvent(s, event, 0));
}

CASE(after_invalidation)
{
    start();
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    CUdeviceptr memory;
    CUevent before = new_event(0);
    CUstream side = new_stream(0), s = capturing(0, GLOBAL);
    MUST(cuEventRecord(before, s));
    cuStreamQuery(s);
    NUMBER("status", cuStreamGetCaptureInfo(s, &status, NULL, &graph, NULL, NULL, NULL), status);
    truth("graph_given", graph != NULL);
    result("synchronize", cuStreamSynchronize(s));
    result("record", cuEventRecord(new_event(0), s));
    result("allocate", cuMemAlloc(&memory, KIB));
    result("legacy", cuStreamQuery(NULL));
    result("update", cuStreamUpdateCaptureDependencies(s, NULL, NULL, 0, 0));
    result("fork", cuStreamWaitEvent(side, before, 0));
    NUMBER("fork_status", cuStreamIsCapturing(side, &status), status);
    outcome("begin", cuStreamBeginCapture(s, GLOBAL), s);
}

CASE(dependencies)
{
    start();
    CUfunction idle = load_kernel(KERNELS, "idle");
    CUstreamCaptureStatus status;
    cuuint64_t id, next_id;
    CUgraph graph, ended, clone;
    CUgraphExec exec;
    const CUgraphNode *tail;
    const CUgraphEdgeData *edges;
    size_t count;
    CUgraphNode stranger = add(new_graph(), NULL, EMPTY);
#define INFO(s) cuStreamGetCaptureInfo(s, &status, &id, &graph, &tail, &edges, &count)
    result("update_without_capture", cuStreamUpdateCaptureDependencies(new_stream(0), NULL, NULL, 0, 0));

    CUstream s = capturing(0, GLOBAL);
    MUST(launch_idle(idle, s));
    MUST(INFO(s));
    CUgraphNode own[2] = {tail[0], add(graph, NULL, EMPTY)};
    MUST(cuStreamUpdateCaptureDependencies(s, own, NULL, 2, CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
    NUMBER("added", INFO(s), count);
    MUST(cuStreamUpdateCaptureDependencies(s, own + 1, NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    TRUTH("set", INFO(s), count == 1 && tail[0] == own[1]);
    outcome("node_left_behind", launch_idle(idle, s), s);
    next_id = id;

#define WITH_GRAPH(label, call) DURING(0, RELAXED, label, (launch_idle(idle, s), INFO(s), call))
    WITH_GRAPH("stranger", cuStreamUpdateCaptureDependencies(s, &stranger, NULL, 1, 0));
    truth("ids_differ", id != next_id);
    WITH_GRAPH("bad_flags", cuStreamUpdateCaptureDependencies(s, NULL, NULL, 0, 2));
    WITH_GRAPH("loose_node", try_add(graph, EMPTY));
    WITH_GRAPH("edges_without_nodes", cuStreamGetCaptureInfo(s, &status, 0, 0, NULL, &edges, &count));
    WITH_GRAPH("destroy_graph", cuGraphDestroy(graph));
    WITH_GRAPH("destroy_node", cuGraphDestroyNode(tail[0]));
    WITH_GRAPH("clone", cuGraphClone(&clone, graph));
    WITH_GRAPH("instantiate", cuGraphInstantiate(&exec, graph, 0));
    WITH_GRAPH("as_child", try_add(new_graph(), CHILD(graph)));
    WITH_GRAPH("capture_twice", cuStreamBeginCaptureToGraph(new_stream(0), graph, NULL, NULL, 0, RELAXED));
    result("end_without_result", cuStreamEndCapture(capturing(0, RELAXED), NULL));

    CUgraph existing = new_graph();
    CUgraphNode first = add(existing, NULL, EMPTY);
    add(existing, NULL, EMPTY);
    result("into_graph_after_stranger", cuStreamBeginCaptureToGraph(s, existing, &stranger, NULL, 1, GLOBAL));
    MUST(cuStreamBeginCaptureToGraph(s, existing, &first, NULL, 1, GLOBAL));
    MUST(launch_idle(idle, s));
    TRUTH("into_graph", cuStreamEndCapture(s, &ended), ended == existing);
    number("into_graph_edges", count_edges(existing));
    MUST(cuStreamBeginCaptureToGraph(s, existing, NULL, NULL, 0, GLOBAL));
    result("into_graph_without_result", cuStreamEndCapture(s, NULL));
    MUST(cuStreamBeginCaptureToGraph(s, existing, NULL, NULL, 0, GLOBAL));
    outcome("into_graph_invalidated", cuStreamQuery(s), s);
}

CASE(programmatic_edges)
{
    start();
    CUfunction idle = load_kernel(KERNELS, "idle");
    CUstream s = capturing(0, GLOBAL), side = new_stream(0);
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = 1;
    CUlaunchAttribute signal = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT};
    signal.value.programmaticEvent.event = new_event(CU_EVENT_DISABLE_TIMING);
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, s, &early, 1};
    MUST(cuMemsetD8Async(address(NULL), 0, 0, s));
    MUST(launch_idle(idle, s));
    MUST(cuLaunchKernelEx(&config, idle, NULL, NULL));
    config.attrs = &signal;
    MUST(cuLaunchKernelEx(&config, idle, NULL, NULL));
    MUST(cuStreamWaitEvent(side, signal.value.programmaticEvent.event, 0));
    MUST(launch_idle(idle, side));
    MUST(follow(s, side));
    CUgraph graph;
    MUST(cuStreamEndCapture(s, &graph));
    CUgraphNode from[4], to[4];
    CUgraphEdgeData data[4];
    size_t count = 4;
    result("without_data", cuGraphGetEdges(graph, from, to, NULL, &count));
    count = 4;
    MUST(cuGraphGetEdges(graph, from, to, data, &count));
    for (size_t i = 0; i < count; i++) {
        char label[32], line[64];
        sprintf(label, "edge_%zu", i);
        sprintf(line, "type %d from port %d", data[i].type, data[i].from_port);
        text(label, line);
    }
}
