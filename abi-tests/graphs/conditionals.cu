// Conditional nodes: if, else, switch, and a loop with an if inside.
#include "check.h"

using Condition = cudaGraphConditionalHandle;

__global__ void set_from(Condition condition, const unsigned *value, unsigned mask)
{
    cudaGraphSetConditional(condition, *value & mask);
}
__global__ void add(unsigned *to, unsigned term) { *to += term; }

static cudaStream_t stream;

// Appends what `work` queues to a graph, after `tail`, and returns the new end.
template <class Work> cudaGraphNode_t append(cudaGraph_t graph, cudaGraphNode_t tail, Work work)
{
    cudaStreamCaptureStatus status;
    const cudaGraphNode_t *ends;
    MUST(cudaStreamBeginCaptureToGraph(stream, graph, tail ? &tail : nullptr, nullptr, tail != nullptr,
                                       cudaStreamCaptureModeGlobal));
    work();
    MUST(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &ends));
    tail = ends[0];
    MUST(cudaStreamEndCapture(stream, &graph));
    return tail;
}

static Condition new_condition(cudaGraph_t graph, unsigned first_value)
{
    Condition condition;
    MUST(cudaGraphConditionalHandleCreate(&condition, graph, first_value, cudaGraphCondAssignDefault));
    return condition;
}

static cudaGraph_t *branch(cudaGraph_t graph, cudaGraphNode_t *tail, Condition condition,
                           cudaGraphConditionalNodeType type, unsigned bodies)
{
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    parameters.conditional = {condition, type, bodies};
    MUST(cudaGraphAddNode(tail, graph, *tail ? tail : nullptr, nullptr, *tail != nullptr, &parameters));
    return parameters.conditional.phGraph_out;
}

// Prints what the graph leaves in the second word for each first word from 0 to 4.
static void tabulate(const char *label, cudaGraph_t graph, const DeviceArray<unsigned> &words)
{
    cudaGraphExec_t exec;
    MUST(cudaGraphInstantiate(&exec, graph));
    printf("%s =", label);
    for (unsigned input = 0; input < 5; input++) {
        unsigned start[2] = {input, 0};
        MUST(cudaMemcpyAsync(words.data, start, sizeof start, cudaMemcpyDefault, stream));
        MUST(cudaGraphLaunch(exec, stream));
        printf(" %u", words.read()[1]);
    }
    printf("\n");
    MUST(cudaGraphExecDestroy(exec));
    MUST(cudaGraphDestroy(graph));
}

static void choose(const char *label, cudaGraphConditionalNodeType type, unsigned count)
{
    DeviceArray<unsigned> words(2);
    cudaGraph_t graph;
    MUST(cudaGraphCreate(&graph, 0));
    Condition condition = new_condition(graph, 0);
    cudaGraphNode_t tail = append(graph, nullptr, [&] { set_from<<<1, 1, 0, stream>>>(condition, words.data, ~0u); });
    cudaGraph_t *bodies = branch(graph, &tail, condition, type, count);
    for (unsigned i = 0; i < count; i++)
        append(bodies[i], nullptr, [&] { add<<<1, 1, 0, stream>>>(words.data + 1, 10 * (i + 1)); });
    append(graph, tail, [&] { add<<<1, 1, 0, stream>>>(words.data + 1, 1); });
    tabulate(label, graph, words);
}

// Counts the first word down, adding 1 in each round and 100 in each odd one.
static void loop()
{
    DeviceArray<unsigned> words(2);
    cudaGraph_t graph;
    MUST(cudaGraphCreate(&graph, 0));
    Condition again = new_condition(graph, 0), is_odd = new_condition(graph, 0);
    cudaGraphNode_t tail = append(graph, nullptr, [&] { set_from<<<1, 1, 0, stream>>>(again, words.data, ~0u); });
    cudaGraph_t body = *branch(graph, &tail, again, cudaGraphCondTypeWhile, 1);
    tail = append(body, nullptr, [&] { set_from<<<1, 1, 0, stream>>>(is_odd, words.data, 1); });
    cudaGraph_t odd = *branch(body, &tail, is_odd, cudaGraphCondTypeIf, 1);
    append(odd, nullptr, [&] { add<<<1, 1, 0, stream>>>(words.data + 1, 100); });
    append(body, tail, [&] {
        add<<<1, 1, 0, stream>>>(words.data + 1, 1);
        add<<<1, 1, 0, stream>>>(words.data, -1);
        set_from<<<1, 1, 0, stream>>>(again, words.data, ~0u);
    });
    tabulate("loop", graph, words);
}

int main()
{
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    choose("if", cudaGraphCondTypeIf, 1);
    choose("if_else", cudaGraphCondTypeIf, 2);
    choose("switch", cudaGraphCondTypeSwitch, 3);
    loop();
}
