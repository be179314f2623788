// What graphs compute: captured forks, long and wide graphs, unusual kernels and pageable copies.
#include <cstring>
#include <string>

#include "check.h"

__global__ void scale_add(unsigned *to, const unsigned *from, unsigned factor, unsigned term)
{
    to[thread_index()] = from[thread_index()] * factor + term;
}

__global__ void count(unsigned *counter) { atomicAdd(counter, 1); }

__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recurse(unsigned *values) { values[threadIdx.x] += fibonacci(threadIdx.x % 8); }

struct Large { unsigned terms[4000]; };
__global__ void add_large(unsigned *values, const __grid_constant__ Large large)
{
    values[threadIdx.x] += large.terms[3999 - threadIdx.x];
}

static cudaStream_t stream, side;

template <class Work> cudaGraph_t capture(Work work)
{
    cudaGraph_t graph;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    MUST(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static cudaGraphExec_t run(cudaGraph_t graph, int times)
{
    cudaGraphExec_t exec;
    MUST(cudaGraphInstantiate(&exec, graph));
    while (times--) MUST(cudaGraphLaunch(exec, stream));
    return exec;
}

static void follow(cudaStream_t follower, cudaStream_t leader)
{
    cudaEvent_t event;
    MUST(cudaEventCreate(&event));
    MUST(cudaEventRecord(event, leader));
    MUST(cudaStreamWaitEvent(follower, event));
}

static void fork_and_join()
{
    DeviceArray<unsigned> a(64), b(64), c(64);
    std::vector<unsigned> input(64), output(64), first(64);
    cudaGraph_t graph = capture([&] {
        MUST(cudaMemcpyAsync(a.data, input.data(), 256, cudaMemcpyDefault, stream));
        follow(side, stream);
        scale_add<<<2, 32, 0, stream>>>(b.data, a.data, 3, 1);
        scale_add<<<2, 32, 0, side>>>(c.data, a.data, 5, 2);
        follow(stream, side);
        MUST(cudaMemcpyAsync(output.data(), b.data, 128, cudaMemcpyDefault, stream));
        MUST(cudaMemcpyAsync(output.data() + 32, c.data + 32, 128, cudaMemcpyDefault, stream));
    });
    matches("capturing_runs_nothing", b, [](size_t) { return 0; });
    // Pageable memory is read when the graph runs, not when it is captured.
    for (unsigned i = 0; i < 64; i++) input[i] = i;
    run(graph, 1);
    MUST(cudaStreamSynchronize(stream));
    all_right("fork_and_join", 64, [&](size_t i) { return output[i] == (i < 32 ? 3 * i + 1 : 5 * i + 2); });

    char path[] = "graph-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "r");
    MUST(cudaGraphDebugDotPrint(graph, path, cudaGraphDebugDotFlagsVerbose));
    std::string dot(1 << 16, 0);
    dot.resize(fread(&dot[0], 1, dot.size(), file));
    remove(path);
    int edges = 0;
    for (size_t at = 0; (at = dot.find(" -> ", at + 1)) != dot.npos;) edges++;
    truth("dot_names_the_kernel", dot.find("digraph") == 0 && dot.find("scale_add") != dot.npos);
    number("dot_edges", edges);
}

static void long_and_wide()
{
    DeviceArray<unsigned> value(1), counter(1);
    run(capture([&] {
        for (unsigned i = 0; i < 1000; i++) scale_add<<<1, 1, 0, stream>>>(value.data, value.data, 3, i);
    }), 2);
    unsigned expected = 0;
    for (unsigned i = 0; i < 2000; i++) expected = expected * 3 + i % 1000;
    truth("long", value.read()[0] == expected);

    cudaGraph_t graph, leaf = capture([&] { count<<<1, 1, 0, stream>>>(counter.data); });
    cudaGraphNode_t leaves[300], last;
    MUST(cudaGraphCreate(&graph, 0));
    for (cudaGraphNode_t &node : leaves) MUST(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, leaf));
    leaf = capture([&] { scale_add<<<1, 1, 0, stream>>>(counter.data, counter.data, 2, 0); });
    MUST(cudaGraphAddChildGraphNode(&last, graph, leaves, 300, leaf));
    run(graph, 2);
    number("wide", counter.read()[0]);
}

static void unusual_kernels()
{
    DeviceArray<unsigned> values(32);
    Large large;
    for (unsigned i = 0; i < 4000; i++) large.terms[i] = i * i;
    run(capture([&] {
        recurse<<<1, 32, 0, stream>>>(values.data);
        add_large<<<1, 32, 0, stream>>>(values.data, large);
    }), 2);
    auto term = [](size_t i) { return (3999 - i) * (3999 - i) + "\0\1\1\2\3\5\10\15"[i % 8]; };
    matches("stack_and_large_parameters", values, [&](size_t i) { return 2 * term(i); });
}

static void temporary_memory()
{
    DeviceArray<unsigned> values(32);
    unsigned *scratch;
    run(capture([&] {
        MUST(cudaMallocAsync(&scratch, 128, stream));
        scale_add<<<1, 32, 0, stream>>>(scratch, values.data, 2, 1);
        scale_add<<<1, 32, 0, stream>>>(values.data, scratch, 1, 1);
        MUST(cudaFreeAsync(scratch, stream));
    }), 3);
    matches("temporary_memory", values, [](size_t) { return 14; });
}

int main()
{
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    fork_and_join();
    long_and_wide();
    unusual_kernels();
    temporary_memory();
}
