/* Allocation and free nodes. */
#include "nodes.h"

static CUgraphNode allocate(CUgraph graph, CUgraphNode after, size_t bytes, CUdeviceptr *pointer)
{
    CUgraphNodeParams *parameters = ALLOCATE(bytes);
    CUgraphNode node = add(graph, after, parameters);
    *pointer = parameters->alloc.dptr;
    return node;
}

static size_t mebibytes(CUgraphMem_attribute which)
{
    cuuint64_t bytes;
    MUST(cuDeviceGetGraphMemAttribute(0, which, &bytes));
    return bytes / MIB;
}

CASE(rules)
{
    start();
    CUgraph graph = new_graph(), clone, other = new_graph();
    CUgraphExec exec;
    CUdeviceptr pointer, back;
    CUgraphNodeParams *p = ALLOCATE(KIB);
    result("no_bytes", try_add(graph, ALLOCATE(0)));
    p->alloc.poolProps.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    result("exportable", try_add(graph, p));
    p = ALLOCATE(KIB), p->alloc.poolProps.location.id = 9;
    result("no_such_device", try_add(graph, p));
    result("free_ordinary_memory", try_add(graph, FREE(device_memory(KIB))));
    CUgraphNode first = add(graph, NULL, EMPTY), node = allocate(graph, first, KIB, &pointer);
    CUDA_MEM_ALLOC_NODE_PARAMS read;
    TRUTH("read_back", cuGraphMemAllocNodeGetParams(node, &read), read.dptr == pointer && read.bytesize == KIB);
    result("free_inside", try_add(graph, FREE(pointer + 16)));
    CUgraphNode freeing = add(graph, node, FREE(pointer)), again;
    TRUTH("free_read_back", cuGraphMemFreeNodeGetParams(freeing, &back), back == pointer);
    result("free_twice", cuGraphAddMemFreeNode(&again, graph, &freeing, 1, pointer));
    result("free_in_other_graph_too", try_add(other, FREE(pointer)));
    result("clone", cuGraphClone(&clone, graph));
    result("as_child", try_add(new_graph(), CHILD(graph)));
    result("destroy_node", cuGraphDestroyNode(first));
    result("remove_edge", cuGraphRemoveDependencies(graph, &first, &node, NULL, 1));
    result("set_parameters", cuGraphNodeSetParams(node, ALLOCATE(KIB)));
    exec = instantiate(graph);
    result("second_instance", cuGraphInstantiate(&(CUgraphExec){0}, graph, 0));
    MUST(cuGraphExecDestroy(exec));
    result("instance_after_destroying", cuGraphInstantiate(&exec, graph, 0));
    graph = new_graph();
    allocate(graph, NULL, KIB, &pointer);
    result("free_not_after_allocation", try_add(graph, FREE(pointer)));
    cuuint64_t value = 1;
    result("set_high_mark_to_one", cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_HIGH, &value));
    value = 0;
    result("set_current", cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &value));
    result("unknown_attribute", cuDeviceGetGraphMemAttribute(0, 4, &value));
}

CASE(outliving_the_launch)
{
    start();
    CUstream s = new_stream(0);
    CUgraph graph = new_graph(), freeing = new_graph();
    CUdeviceptr pointer;
    word *values = pinned_memory(KIB);
    values[0] = 42;
    CUgraphNode node = allocate(graph, NULL, KIB, &pointer);
    add(graph, node, COPY(pointer, address(values), 4));
    CUgraphExec exec = instantiate(graph);
    result("free_before_launch", cuMemFree(pointer));
    MUST(cuGraphLaunch(exec, s));
    MUST(cuStreamSynchronize(s));
    NUMBER("value", cuMemcpyDtoH((void *)(values + 1), pointer, 4), values[1]);
    result("launch_while_allocated", cuGraphLaunch(exec, s));
    result("free", cuMemFree(pointer));
    result("free_again", cuMemFree(pointer));
    MUST(cuGraphLaunch(exec, s));
    result("free_in_stream", cuMemFreeAsync(pointer, s));
    MUST(cuGraphLaunch(exec, s));
    add(freeing, NULL, FREE(pointer));
    CUgraphExec freer = instantiate(freeing);
    result("free_in_graph", cuGraphLaunch(freer, s));
    result("free_in_graph_again", cuGraphLaunch(freer, s));
    MUST(cuGraphExecDestroy(exec));
    MUST(cuGraphInstantiate(&exec, graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    MUST(cuGraphLaunch(exec, s));
    result("freed_by_next_launch", cuGraphLaunch(exec, s));
    MUST(cuGraphExecDestroy(exec));
    MUST(cuGraphDestroy(graph));
    MUST(cuStreamSynchronize(s));
    MUST(cuDeviceGraphMemTrim(0));
    NUMBER("value_without_graph", cuMemcpyDtoH((void *)(values + 2), pointer, 4), values[2]);
    result("free_without_graph", cuMemFree(pointer));
}

/* A graph that passes `*value` through 64 MiB of its own to `value[1]`. */
static CUgraphExec scratch_user(word *value)
{
    CUgraph graph = new_graph();
    CUdeviceptr pointer;
    CUgraphNode node = allocate(graph, NULL, 64 * MIB, &pointer);
    node = add(graph, node, COPY(pointer, address(value), 4));
    node = add(graph, node, COPY(address(value + 1), pointer, 4));
    add(graph, node, FREE(pointer));
    return instantiate(graph);
}

CASE(footprint)
{
    start();
    CUgraph graph = new_graph();
    CUdeviceptr a, b, c;
    CUgraphNode node = allocate(graph, NULL, 64 * MIB, &a);
    node = add(graph, node, FREE(a));
    allocate(graph, NULL, 64 * MIB, &b);
    allocate(graph, add(graph, node, EMPTY), 64 * MIB, &c);
    truth("unordered_allocation_reuses", a == b);
    truth("ordered_allocation_reuses", a == c);

    CUstream s = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    word *values[3] = {new_word(), new_word(), new_word()};
    CUgraphExec execs[3];
    for (int i = 0; i < 3; i++) *values[i] = i + 1, execs[i] = scratch_user(values[i]);
    number("before_launch", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT));
    for (int i = 0; i < 3; i++) MUST(cuGraphLaunch(execs[i], s));
    MUST(cuStreamSynchronize(s));
    number("one_stream", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT));
    number("used", mebibytes(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT));
    number("sum", values[0][1] + values[1][1] + values[2][1]);

    word *gate = close_gate(s), *done = new_word();
    MUST(cuGraphLaunch(execs[0], s));
    MUST(cuGraphLaunch(execs[1], other));
    mark(other, done);
    truth("passes_a_gated_graph", arrives(done));
    number("two_streams", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT));
    open_gate(gate);
    MUST(cuCtxSynchronize());
    MUST(cuDeviceGraphMemTrim(0));
    number("trimmed", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT));
    number("high", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH));
    MUST(cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &(cuuint64_t){0}));
    number("high_after_reset", mebibytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH));
    *values[2] = 9;
    MUST(cuGraphLaunch(execs[2], s));
    NUMBER("after_trimming", cuStreamSynchronize(s), values[2][1]);
}

CASE(captured)
{
    start();
    CUstream s = new_stream(0);
    CUgraph graph;
    CUdeviceptr pointer, outside;
    word *value = new_word();
    MUST(cuMemAllocAsync(&outside, KIB, s));
    MUST(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&pointer, KIB, s));
    MUST(cuMemsetD32Async(pointer, 5, 1, s));
    MUST(cuMemcpyDtoHAsync((void *)value, pointer, 4, s));
    MUST(cuMemFreeAsync(pointer, s));
    result("free_pool_memory", cuMemFreeAsync(outside, s));
    NUMBER("nodes", cuStreamEndCapture(s, &graph), count_nodes(graph));
    CUgraphExec exec = instantiate(graph);
    MUST(cuGraphLaunch(exec, s));
    MUST(cuGraphLaunch(exec, s));
    NUMBER("value", cuStreamSynchronize(s), *value);
}
