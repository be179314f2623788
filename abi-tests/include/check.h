/* Helpers for tests written against the CUDA runtime. Each check prints one `label = value` line. */
#pragma once
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

/* A call that the test relies on. It prints nothing unless it fails, which ends the test. */
#define MUST(call)                                                        \
    do {                                                                  \
        cudaError_t status_ = (call);                                     \
        if (status_ != cudaSuccess) {                                     \
            printf("setup = %s from %s\n", cudaGetErrorName(status_), #call); \
            exit(1);                                                      \
        }                                                                 \
    } while (0)

inline void result(const char *label, cudaError_t value)
{
    printf("%s = %s\n", label, cudaGetErrorName(value));
}
inline void truth(const char *label, bool value) { printf("%s = %s\n", label, value ? "true" : "false"); }
inline void number(const char *label, long long value) { printf("%s = %lld\n", label, value); }

/* An array in device memory, zeroed or copied from the host. */
template <class T> struct DeviceArray {
    T *data;
    size_t count;

    explicit DeviceArray(const std::vector<T> &values) : count(values.size())
    {
        MUST(cudaMalloc(&data, count * sizeof(T)));
        MUST(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    explicit DeviceArray(size_t count) : DeviceArray(std::vector<T>(count)) {}
    DeviceArray(const DeviceArray &) = delete;
    ~DeviceArray() { cudaFree(data); }

    /* Waits for the launches so far, which must have succeeded, and copies the array back. */
    std::vector<T> read() const
    {
        std::vector<T> values(count);
        MUST(cudaGetLastError());
        MUST(cudaDeviceSynchronize());
        MUST(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }
};

/* Prints how many indices below `count` satisfy `right`, and the first that does not. */
template <class Predicate> void all_right(const char *label, size_t count, Predicate right)
{
    size_t good = 0, first_bad = count;
    for (size_t i = count; i-- > 0;) {
        if (right(i)) good++;
        else first_bad = i;
    }
    printf("%s = %zu of %zu right", label, good, count);
    if (first_bad < count) printf(", first wrong at %zu", first_bad);
    printf("\n");
}

/* Compares an array with `reference(index)`, computed on the CPU. */
template <class T, class Reference>
void matches(const char *label, const DeviceArray<T> &array, Reference reference)
{
    std::vector<T> values = array.read();
    all_right(label, values.size(), [&](size_t i) { return values[i] == reference(i); });
}

/* A well-mixed function of `x`, for repeatable test data on either processor (splitmix64). */
__host__ __device__ inline uint64_t mix(uint64_t x)
{
    x += 0x9e3779b97f4a7c15ull;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
