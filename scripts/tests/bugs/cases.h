// Small programs that each have a bug, and a twin in which it is mended.
//
// `PROGRAM NAME bug` runs the case CASE(NAME) with BUG true, and `PROGRAM NAME mended` with it false. The
// comment `// NAME: KIND` marks each line that `ferrule check` must name, in a finding of that kind.
// test_check.py runs them all.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

using Twins = std::pair<void (*)(), void (*)()>;
static std::map<std::string, Twins> cases;

#define CASE(name)                                                                                 \
    template <bool BUG> void case_##name();                                                        \
    static bool has_##name = cases.insert({#name, {case_##name<true>, case_##name<false>}}).second; \
    template <bool BUG> void case_##name()
#define KERNEL template <bool BUG> __global__ void

#define THREAD int(threadIdx.x)
#define BLOCK int(blockIdx.x)
#define INDEX int(blockIdx.x * blockDim.x + threadIdx.x)

template <class T = int> T *unwritten(size_t count)
{
    T *memory;
    cudaMalloc(&memory, count * sizeof(T));
    return memory;
}

template <class T = int> T *zeros(size_t count)
{
    T *memory = unwritten<T>(count);
    cudaMemset(memory, 0, count * sizeof(T));
    cudaDeviceSynchronize();
    return memory;
}

template <class T = int> T *pinned(size_t count)
{
    T *memory;
    cudaMallocHost(&memory, count * sizeof(T));
    return (T *)memset(memory, 0, count * sizeof(T));
}

template <class T = int> T *managed(size_t count)
{
    T *memory;
    cudaMallocManaged(&memory, count * sizeof(T));
    return (T *)memset(memory, 0, count * sizeof(T));
}

template <class T> void download(const T *from, size_t count)
{
    static char to[1 << 16];
    cudaMemcpy(to, from, count * sizeof(T), cudaMemcpyDeviceToHost);
}

inline cudaStream_t stream()
{
    cudaStream_t made;
    cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking);
    return made;
}

inline cudaEvent_t recorded(cudaStream_t on)
{
    cudaEvent_t made;
    cudaEventCreateWithFlags(&made, cudaEventDisableTiming);
    cudaEventRecord(made, on);
    return made;
}

int main(int count, char **arguments)
{
    if (count != 3 || !cases.count(arguments[1]))
        return fprintf(stderr, "usage: %s CASE bug|mended\n", arguments[0]), 2;
    auto [with_bug, mended] = cases[arguments[1]];
    (strcmp(arguments[2], "bug") ? mended : with_bug)();
    cudaDeviceSynchronize();
    cudaError_t error = cudaGetLastError();
    if (error)
        fprintf(stderr, "%s\n", cudaGetErrorName(error));
    return error != cudaSuccess;
}
