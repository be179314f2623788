// Launches a spread of kernels, each under a heading in the soft GPU's trace, so that two drivers'
// descriptors can be compared. Each launch ends before the next begins.
#include <cstdio>
#include <cstdlib>
#include <softgpu.h>
#include <string>

#include "check.h"

struct Large { int words[8000]; };

__constant__ int table[300];
__device__ int total;

__global__ void empty() {}
__global__ void scalars(int a, int b, double c, float d) { if (a + b + c + d == 0) total = 1; }
__global__ void large_parameters(const __grid_constant__ Large large) { total = large.words[threadIdx.x]; }
__global__ void constants() { total = table[threadIdx.x]; }

__global__ void fetch(cudaTextureObject_t texture) { total = tex1Dfetch<int>(texture, 0); }

template <int Values> __global__ void registers(int rounds)
{
    float values[Values];
#pragma unroll
    for (int i = 0; i < Values; i++) values[i] = threadIdx.x + i;
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < Values; i++) values[i] = values[i] * values[(i + 1) % Values] + round;
    float sum = 0;
#pragma unroll
    for (int i = 0; i < Values; i++) sum += values[i];
    total = sum;
}

template <int Last> __global__ void barriers() { asm volatile("bar.sync %0;" ::"n"(Last)); }

template <int Words> __global__ void static_shared()
{
    __shared__ int words[Words];
    words[threadIdx.x % Words] = 1;
    __syncthreads();
    total = words[(threadIdx.x + 1) % Words];
}

template <int Variant> __global__ void dynamic_shared()
{
    extern __shared__ int dynamic[];
    if (threadIdx.x == 0) total = dynamic[0] = Variant;
}

template <int Words> __global__ void stack(int index)
{
    volatile int words[Words];
    words[index] = 1;
    total = words[index / 2];
}

__global__ void primary(volatile int *gate)
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    while (*gate == 0) {}
}

__global__ void dependent()
{
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

// The trace knows a graph's node by its number.
__global__ void node(int number) { total = number; }

static void heading(const std::string &text)
{
    MUST(cudaDeviceSynchronize());
    reinterpret_cast<decltype(&softgpu_note)>(softgpu_find("softgpu_note"))(text.c_str());
}

struct Launch {
    dim3 grid = 1, block = 32;
    size_t shared = 0;
    cudaStream_t stream = nullptr;
    std::initializer_list<cudaLaunchAttribute> attributes = {};

    template <class... Parameters, class... Arguments>
    void operator()(const std::string &name, void (*kernel)(Parameters...), Arguments... arguments) const
    {
        heading("launch " + name);
        cudaLaunchConfig_t config{grid, block, shared, stream, const_cast<cudaLaunchAttribute *>(attributes.begin()), unsigned(attributes.size())};
        MUST(cudaLaunchKernelEx(&config, kernel, arguments...));
        heading("between launches");
    }
};

static cudaLaunchAttribute attribute(cudaLaunchAttributeID id, int value)
{
    cudaLaunchAttribute result{id};
    result.val.priority = value;  // Every attribute used here but the cluster's size is one int.
    return result;
}

static cudaLaunchAttribute cluster(unsigned x, unsigned y, unsigned z)
{
    cudaLaunchAttribute result{cudaLaunchAttributeClusterDimension};
    result.val.clusterDim = {x, y, z};
    return result;
}

// `edges` join nodes, which count from 1.
static void graph(const std::string &name, int count, std::initializer_list<std::pair<int, int>> edges)
{
    heading("graph " + name);
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    std::vector<cudaGraphNode_t> nodes(1 + count);
    MUST(cudaGraphCreate(&graph, 0));
    for (int number = 1; number <= count; number++) {
        void *arguments[] = {&number};
        cudaKernelNodeParams call{(void *)node, 2, 32, 0, arguments, nullptr};
        MUST(cudaGraphAddKernelNode(&nodes[number], graph, nullptr, 0, &call));
    }
    for (auto [from, to] : edges) MUST(cudaGraphAddDependencies(graph, &nodes[from], &nodes[to], nullptr, 1));
    MUST(cudaGraphInstantiate(&exec, graph));
    MUST(cudaGraphLaunch(exec, cudaStreamPerThread));
    heading("between launches");
}

static void since_hopper()
{
    auto balanced = attribute(cudaLaunchAttributeClusterSchedulingPolicyPreference, cudaClusterSchedulingPolicyLoadBalancing);
    Launch{3, 32, 0, nullptr, {cluster(1, 1, 1)}}("cluster of 1", empty);
    Launch{{4, 6}, 32, 0, nullptr, {cluster(1, 2, 1)}}("cluster of 2", empty);
    Launch{{4, 6, 2}, 32, 0, nullptr, {cluster(2, 2, 2)}}("cluster of 8", empty);
    Launch{12, 32, 0, nullptr, {cluster(6, 1, 1), balanced}}("balanced cluster of 6", empty);

    // Its wait makes no difference unless the kernel before is still running, so a gate holds that.
    heading("launch programmatic dependent");
    int *gate;
    MUST(cudaMallocHost(&gate, sizeof *gate));
    *gate = 0;
    primary<<<1, 32>>>(gate);
    auto overlaps = attribute(cudaLaunchAttributeProgrammaticStreamSerialization, 1);
    cudaLaunchConfig_t config{1, 32, 0, nullptr, &overlaps, 1};
    MUST(cudaLaunchKernelEx(&config, dependent));
    *gate = 1;
    heading("between launches");
}

int main()
{
    using std::to_string;
    MUST(cudaFree(nullptr));
    cudaDeviceProp device;
    MUST(cudaGetDeviceProperties(&device, 0));
    MUST(cudaFuncSetAttribute(dependent, cudaFuncAttributeMaxDynamicSharedMemorySize, 0));  // Loads it.
    Launch{}("empty", empty);
    Launch{{5, 3, 2}, {7, 5, 3}}("three dimensions", empty);
    Launch{}("scalars", scalars, 1, 2, 3.0, 4.0f);
    Launch{}("large parameters", large_parameters, Large{{1, 2, 3}});
    Launch{}("constants", constants);

    DeviceArray<int> texels(64);
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {texels.data, cudaCreateChannelDesc<int>(), 64 * sizeof(int)};
    cudaTextureDesc sampling{};
    cudaTextureObject_t texture;
    MUST(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    Launch{}("texture", fetch, texture);

    for (unsigned threads : {32, 256}) {
        Launch launch{2, threads};
        std::string size = ", " + to_string(threads) + " threads";
        launch("30 values" + size, registers<30>, 1);
        launch("100 values" + size, registers<100>, 1);
        launch("220 values" + size, registers<220>, 1);
        launch("2 barriers" + size, barriers<1>);
        launch("16 barriers" + size, barriers<15>);
        launch("static shared 20 B" + size, static_shared<5>);
        launch("static shared 48 KiB" + size, static_shared<12 << 10>);
    }

    MUST(cudaFuncSetAttribute(dynamic_shared<0>, cudaFuncAttributeMaxDynamicSharedMemorySize, device.sharedMemPerBlockOptin));
    for (unsigned threads : {64, 1024})
        for (size_t bytes : {4, 7 << 10, 20 << 10, 90 << 10, 163 << 10, int(device.sharedMemPerBlockOptin)})
            if (bytes <= device.sharedMemPerBlockOptin) Launch{1, threads, bytes}("dynamic shared " + to_string(bytes) + ", " + to_string(threads) + " threads", dynamic_shared<0>);
    for (int percent : {0, 3, 28, 50, 72, 100}) {
        MUST(cudaFuncSetAttribute(dynamic_shared<1>, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
        for (size_t bytes : {4, 2000, 40000})
            Launch{1, 128, bytes}("carve-out " + to_string(percent) + ", " + to_string(bytes) + " B", dynamic_shared<1>);
    }
    for (cudaFuncCache preference : {cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual}) {
        MUST(cudaFuncSetCacheConfig(dynamic_shared<2>, preference));
        Launch{1, 128, 4}("cache preference " + to_string(preference), dynamic_shared<2>);
    }

    for (int priority = 0; priority >= -5; priority--) {
        cudaStream_t stream;
        MUST(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
        Launch{1, 32, 0, stream}("stream priority " + to_string(priority), empty);
    }
    Launch{1, 32, 0, nullptr, {attribute(cudaLaunchAttributePriority, -2)}}("launch priority", empty);
    Launch{1, 32, 0, nullptr, {attribute(cudaLaunchAttributeMemSyncDomain, cudaLaunchMemSyncDomainRemote)}}("remote domain", empty);

    if (device.persistingL2CacheMaxSize) {
        cudaLaunchAttribute window{cudaLaunchAttributeAccessPolicyWindow};
        for (size_t bytes : {5000, 100 << 20}) {
            window.val.accessPolicyWindow = {(void *)0x123456789000, bytes, 0.6f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
            Launch{1, 32, 0, nullptr, {window}}("access policy window of " + to_string(bytes) + " B", empty);
        }
    }
    if (device.clusterLaunch) since_hopper();

    Launch{}("stack 400 B", stack<100>, 3);
    Launch{}("stack 20000 B", stack<5000>, 3);

    // The last of their stream, since NVIDIA's driver leaves the workspace's address in a stream's later launches.
    auto cooperative = attribute(cudaLaunchAttributeCooperative, 1);
    Launch{{6, 2}, 64, 0, nullptr, {cooperative}}("cooperative", empty);
    if (device.clusterLaunch) Launch{8, 64, 0, nullptr, {cooperative, cluster(2, 1, 1)}}("cooperative clusters", empty);

    graph("in a row", 4, {{1, 2}, {2, 3}, {3, 4}});
    // On Turing a kernel of NVIDIA's sends the branches, so the channel's trace does not show them.
    if (device.major >= 8) graph("fork and join", 5, {{1, 2}, {1, 3}, {2, 4}, {3, 4}, {4, 5}});
}
