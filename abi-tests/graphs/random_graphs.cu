// Seeded random graphs give what the CPU gives when it runs their nodes one by one: after launches
// on changing streams, after changes to single nodes, and after updates of the whole.
// test: not-comparable NVIDIA's graphs that fan out can lose a race there; see docs/soft-gpu.md
#include <algorithm>
#include <cstring>

#include "check.h"

constexpr int MOST_NODES = 40, MOST_INPUTS = 5, GRAPHS = 24;

struct Step {
    int own, count, inputs[MOST_INPUTS];
    uint64_t salt;
};

// A node's cell depends on its last value and on the cells of its dependencies, so a node that runs
// early, late, twice or never changes the result.
__host__ __device__ void fold(volatile uint64_t *cells, const Step &step)
{
    uint64_t value = mix(cells[step.own] + step.salt);
    for (int i = 0; i < step.count; i++) value = mix(value ^ cells[step.inputs[i]]);
    cells[step.own] = value;
}

__global__ void fold_kernel(uint64_t *cells, Step step) { fold(cells, step); }

enum Kind { KERNEL, CHILD, COPY, FILL, HOST, EMPTY };

struct Node {
    Kind kind;
    Step step;
    uint64_t *cells;
    bool is_enabled;
    cudaGraphNode_t handle;
};

static uint64_t state;
static unsigned below(unsigned limit) { return mix(state++) % limit; }

static std::vector<Node> draw(uint64_t *cells, bool only_kernels)
{
    std::vector<Node> nodes(1 + below(MOST_NODES));
    int reach = 1 + below(12);
    for (int i = 0; i < (int)nodes.size(); i++) {
        Step step{i, 0, {}, mix(state++)};
        for (int tries = i ? below(MOST_INPUTS + 1) : 0; tries > 0; tries--) {
            int from = i - 1 - below(std::min(i, reach));
            if (!std::count(step.inputs, step.inputs + step.count, from)) step.inputs[step.count++] = from;
        }
        Kind kind = only_kernels || below(3) ? KERNEL : Kind(below(EMPTY + 1));
        nodes[i] = {kind == COPY && !step.count ? FILL : kind, step, cells, true, nullptr};
    }
    return nodes;
}

static void fold_on_host(void *node) { fold(((Node *)node)->cells, ((Node *)node)->step); }

struct Call {
    void *arguments[2];
    cudaKernelNodeParams parameters;
    explicit Call(Node &node)
        : arguments{&node.cells, &node.step}, parameters{(void *)fold_kernel, 1, 1, 0, arguments, nullptr} {}
};

static cudaGraph_t build(std::vector<Node> &nodes)
{
    cudaGraph_t graph, child;
    MUST(cudaGraphCreate(&graph, 0));
    for (Node &node : nodes) {
        cudaGraphNode_t after[MOST_INPUTS], inner, *out = &node.handle;
        int count = node.step.count;
        for (int i = 0; i < count; i++) after[i] = nodes[node.step.inputs[i]].handle;
        uint64_t *own = node.cells + node.step.own;
        Call call(node);
        cudaMemsetParams fill{own, 0, (uint32_t)node.step.salt, 4, 2, 1};
        cudaHostNodeParams host{fold_on_host, &node};
        switch (node.kind) {
        case KERNEL: MUST(cudaGraphAddKernelNode(out, graph, after, count, &call.parameters)); break;
        case FILL: MUST(cudaGraphAddMemsetNode(out, graph, after, count, &fill)); break;
        case HOST: MUST(cudaGraphAddHostNode(out, graph, after, count, &host)); break;
        case EMPTY: MUST(cudaGraphAddEmptyNode(out, graph, after, count)); break;
        case COPY:
            MUST(cudaGraphAddMemcpyNode1D(out, graph, after, count, own, node.cells + node.step.inputs[0],
                                          sizeof *own, cudaMemcpyDefault));
            break;
        case CHILD:
            MUST(cudaGraphCreate(&child, 0));
            MUST(cudaGraphAddKernelNode(&inner, child, nullptr, 0, &call.parameters));
            MUST(cudaGraphAddKernelNode(&inner, child, &inner, 1, &call.parameters));
            MUST(cudaGraphAddChildGraphNode(out, graph, after, count, child));
            MUST(cudaGraphDestroy(child));
        }
    }
    return graph;
}

static void replay(const std::vector<Node> &nodes, uint64_t *cells)
{
    for (const Node &node : nodes) {
        const Step &step = node.step;
        if (!node.is_enabled || node.kind == EMPTY) continue;
        if (node.kind == COPY) cells[step.own] = cells[step.inputs[0]];
        else if (node.kind == FILL) cells[step.own] = (uint32_t)step.salt * 0x100000001ull;
        else fold(cells, step);
        if (node.kind == CHILD) fold(cells, step);
    }
}

int main()
{
    uint64_t *cells, expected[MOST_NODES];
    cudaStream_t streams[3] = {cudaStreamLegacy};
    MUST(cudaMallocHost(&cells, sizeof expected));
    MUST(cudaStreamCreate(&streams[1]));
    MUST(cudaStreamCreateWithPriority(&streams[2], cudaStreamNonBlocking, -1));

    const char *phases[] = {"launched", "nodes_changed", "nodes_disabled", "updated", "destroyed_while_queued"};
    bool is_right[5][GRAPHS];
    for (int seed = 0; seed < GRAPHS; seed++) {
        state = seed << 20;
        for (int i = 0; i < MOST_NODES; i++) cells[i] = expected[i] = i;
        std::vector<Node> nodes = draw(cells, seed % 3 == 0);
        cudaGraph_t graph = build(nodes), other = nullptr;
        cudaGraphExec_t exec;
        cudaGraphExecUpdateResultInfo info;
        MUST(cudaGraphInstantiate(&exec, graph));
        if (seed % 2) MUST(cudaGraphUpload(exec, streams[below(3)]));
        auto launch = [&] {
            MUST(cudaGraphLaunch(exec, streams[below(3)]));
            replay(nodes, expected);
        };
        for (int phase = 0; phase < 5; phase++) {
            // A change must leave this launch, which may still be queued, as it is.
            launch();
            for (Node &node : nodes) {
                if (node.kind != KERNEL || below(3)) continue;
                if (phase == 1 || phase == 3) node.step.salt++;
                if (phase == 1) {
                    Call call(node);
                    MUST(cudaGraphExecKernelNodeSetParams(exec, node.handle, &call.parameters));
                }
                if (phase == 2) MUST(cudaGraphNodeSetEnabled(exec, node.handle, node.is_enabled = false));
            }
            if (phase == 3) MUST(cudaGraphExecUpdate(exec, other = build(nodes), &info));
            launch();
            if (phase == 4) MUST(cudaGraphExecDestroy(exec));
            MUST(cudaDeviceSynchronize());
            is_right[phase][seed] = !memcmp(cells, expected, sizeof expected);
        }
        MUST(cudaGraphDestroy(graph));
        MUST(cudaGraphDestroy(other));
    }
    for (int phase = 0; phase < 5; phase++)
        all_right(phases[phase], GRAPHS, [&](size_t seed) { return is_right[phase][seed]; });
}
