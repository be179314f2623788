// CUB's and Thrust's algorithms, in which `ferrule check` must find nothing false. Their blocks pass results to
// each other through flags, and their last tiles are partly unwritten. Each result is checked too.
#include <thrust/binary_search.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <algorithm>
#include <cassert>
#include <cub/cub.cuh>
#include <numeric>
#include <random>
#include <vector>

using Host = std::vector<int>;
using Device = thrust::device_vector<int>;

// Several tiles of every algorithm, and a part of one.
constexpr int COUNT = 40'003, VALUES = 1000;

struct IsOdd {
    __host__ __device__ bool operator()(int value) const { return value % 2; }
};

struct ByLastDigit {
    __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

// Unlike a device vector, this starts unwritten.
static int *unwritten(size_t count)
{
    int *memory;
    cudaMalloc(&memory, count * sizeof(int));
    return memory;
}

static Host read(const int *memory, size_t count)
{
    Host host(count);
    cudaMemcpy(host.data(), memory, count * sizeof(int), cudaMemcpyDeviceToHost);
    return host;
}

static Host read(const Device &all) { return read(all.data().get(), all.size()); }

// Asks an algorithm of CUB for its scratch space, and then runs it.
#define RUN(algorithm, ...)                                                                        \
    {                                                                                              \
        size_t bytes = 0;                                                                          \
        cub::algorithm(nullptr, bytes, __VA_ARGS__);                                               \
        assert(cub::algorithm(unwritten(bytes / sizeof(int) + 1), bytes, __VA_ARGS__) == cudaSuccess); \
    }

static void check_cub(const Host &values, const Host &sorted)
{
    const Device device = values, in_order = sorted;
    const int *in = device.data().get();
    int *out = unwritten(COUNT), *count = unwritten(1);
    Host expected(COUNT);

    RUN(DeviceReduce::Sum, in, count, COUNT);
    assert(read(count, 1)[0] == std::accumulate(values.begin(), values.end(), 0));
    RUN(DeviceScan::ExclusiveSum, in, out, COUNT);
    std::exclusive_scan(values.begin(), values.end(), expected.begin(), 0);
    assert(read(out, COUNT) == expected);
    RUN(DeviceRadixSort::SortPairs, in, out = unwritten(COUNT), in, unwritten(COUNT), COUNT);
    assert(read(out, COUNT) == sorted);
    const Device ends = Host{0, 5, 300, COUNT};
    RUN(DeviceSegmentedRadixSort::SortKeys, in, out = unwritten(COUNT), COUNT, 3, ends.begin(), ends.begin() + 1);
    expected = read(out, COUNT);
    assert(std::is_sorted(expected.begin() + 300, expected.end()));
    RUN(DeviceSegmentedReduce::Max, in, out = unwritten(3), 3, ends.begin(), ends.begin() + 1);
    assert(read(out, 3)[0] == *std::max_element(values.begin(), values.begin() + 5));
    RUN(DeviceSelect::If, in, out = unwritten(COUNT), count, COUNT, IsOdd());
    expected.erase(std::copy_if(values.begin(), values.end(), expected.begin(), IsOdd()), expected.end());
    assert(read(out, read(count, 1)[0]) == expected);

    expected.assign(VALUES, 0);
    for (int value : values)
        expected[value]++;
    RUN(DeviceHistogram::HistogramEven, in, out = unwritten(VALUES), VALUES + 1, 0, VALUES, COUNT);
    assert(read(out, VALUES) == expected);
    RUN(DeviceRunLengthEncode::Encode, in_order.begin(), unwritten(VALUES), out = unwritten(VALUES), count, COUNT);
    assert(read(out, read(count, 1)[0]) == expected);
}

static void check_thrust(const Host &values, const Host &sorted)
{
    Device device = values, other(2 * COUNT);
    Host expected = values;
    thrust::stable_sort(device.begin(), device.end(), ByLastDigit());
    std::stable_sort(expected.begin(), expected.end(), ByLastDigit());
    assert(read(device) == expected);
    thrust::stable_partition(device.begin(), device.end(), IsOdd());
    std::stable_partition(expected.begin(), expected.end(), IsOdd());
    assert(read(device) == expected);
    thrust::sort(device.begin(), device.end());
    assert(read(device) == sorted);
    thrust::merge(device.begin(), device.end(), device.begin(), device.end(), other.begin());
    assert(thrust::is_sorted(other.begin(), other.end()));
    Device common(COUNT);
    thrust::set_intersection(device.begin(), device.end(), other.begin(), other.end(), common.begin());
    assert(read(common) == sorted);
    thrust::inclusive_scan_by_key(device.begin(), device.end(), device.begin(), other.begin());
    assert(other[COUNT - 1] == (VALUES - 1) * std::count(values.begin(), values.end(), VALUES - 1));
    device.erase(thrust::unique(device.begin(), device.end()), device.end());
    assert(device.size() == VALUES && thrust::binary_search(device.begin(), device.end(), 7));
}

int main()
{
    Host values(COUNT);
    std::generate(values.begin(), values.end(), [random = std::mt19937()]() mutable { return random() % VALUES; });
    Host sorted = values;
    std::sort(sorted.begin(), sorted.end());
    check_cub(values, sorted);
    check_thrust(values, sorted);
}
