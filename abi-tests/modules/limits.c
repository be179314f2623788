/* A card's limits, and launches at and just past them. chips/ holds the answers of each other card. */
#include "modules.h"

#define ATTRIBUTE(name) NUMBER(#name, cuDeviceGetAttribute(&n, CU_DEVICE_ATTRIBUTE_##name, 0), n)

static CUresult launch(CUfunction kernel, unsigned threads, unsigned shared_bytes, unsigned cluster)
{
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {cluster, 1, 1}};
    CUlaunchConfig config = {cluster ?: 1, 1, 1, threads, 1, 1, shared_bytes, NULL, &attribute, cluster != 0};
    return cuLaunchKernelEx(&config, kernel, NULL, NULL) ?: cuCtxSynchronize();
}

CASE(attributes)
{
    int n;
    start();
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR);
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR);
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK);
    ATTRIBUTE(MAX_ACCESS_POLICY_WINDOW_SIZE);
    ATTRIBUTE(MAX_PERSISTING_L2_CACHE_SIZE);
    ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO);
    ATTRIBUTE(CLUSTER_LAUNCH);
    ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT);
    ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED);
}

CASE(shared_memory)
{
    int max;
    start();
    CUfunction kernel = load_kernel(PTX_HEAD PTX_EMPTY, "empty");
    MUST(cuDeviceGetAttribute(&max, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
    result("unasked", launch(kernel, 32, (48 << 10) + 1, 0));
    result("ask_too_much", cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, max + 1));
    result("ask", cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, max));
    result("all", launch(kernel, 32, max, 0));
    result("too_much", launch(kernel, 32, max + 1, 0));
}

CASE(clusters)
{
    int n;
    start();
    CUfunction kernel = load_kernel(PTX_HEAD PTX_EMPTY, "empty");
    CUlaunchAttribute pair = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {2, 1, 1}};
    CUlaunchConfig config = {2, 1, 1, 32, 1, 1, 0, NULL, &pair, 1};
    result("of_1", launch(kernel, 32, 0, 1));
    result("of_2", launch(kernel, 32, 0, 2));
    result("of_16_unasked", launch(kernel, 32, 0, 16));
    result("ask", cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    result("of_12", launch(kernel, 32, 0, 12));
    result("of_17", launch(kernel, 32, 0, 17));
    NUMBER("largest", cuOccupancyMaxPotentialClusterSize(&n, kernel, &config), n);
    NUMBER("pairs_at_once", cuOccupancyMaxActiveClusters(&n, kernel, &config), n);
}

CASE(registers)
{
    char ptx[1 << 14] = PTX_HEAD ".global .u32 words[100];\n.entry k() { .reg .u32 r<100>;\n";
    for (int i = 0; i < 100; i++) sprintf(ptx + strlen(ptx), "ld.volatile.global.u32 r%d, [words+%d];\n", i, 4 * i);
    for (int i = 99; i >= 0; i--) sprintf(ptx + strlen(ptx), "st.volatile.global.u32 [words], r%d;\n", i);
    start();
    CUfunction kernel = load_kernel(strcat(ptx, "ret; }"), "k");
    result("fit", launch(kernel, 512, 0, 0));
    result("too_many", launch(kernel, 1024, 0, 0));
}

CASE(occupancy)
{
    char label[40];
    int n;
    start();
    CUfunction kernel = load_kernel(PTX_HEAD PTX_EMPTY, "empty");
    CUfunction barriers = load_kernel(PTX_HEAD ".entry k() { bar.sync 7; ret; }", "k");
    for (int threads = 32; threads <= 1024; threads *= 5)
        for (int bytes = 0; bytes < 30000; bytes += 13001) {
            sprintf(label, "threads_%d_shared_%d", threads, bytes);
            NUMBER(label, cuOccupancyMaxActiveBlocksPerMultiprocessor(&n, kernel, threads, bytes), n);
        }
    NUMBER("eight_barriers", cuOccupancyMaxActiveBlocksPerMultiprocessor(&n, barriers, 32, 0), n);
}
