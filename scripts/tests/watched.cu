// A correct program that uses much of the driver, for sanitizers and debuggers to watch.
// With an argument it also makes the mistake of that name on the host, which they must still find.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

const int COUNT = 1 << 14;

__global__ void add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void speak(const int *managed) { printf("kernel %d\n", *managed); }

static long work(int amount)
{
    int *device, *pinned, *pooled;
    const size_t bytes = COUNT * sizeof(int);
    std::vector<int> pageable(COUNT, 1), result(COUNT);
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&device, bytes);
    cudaMallocHost(&pinned, bytes);
    cudaMallocAsync(&pooled, bytes, stream);
    cudaMemcpyAsync(device, pageable.data(), bytes, cudaMemcpyDefault, stream);
    add<<<COUNT / 256, 256, 0, stream>>>(device, amount);
    cudaMemcpyAsync(pooled, device, bytes, cudaMemcpyDefault, stream);
    cudaMemcpyAsync(pinned, pooled, bytes, cudaMemcpyDefault, stream);

    // The stream orders the host function after this thread's writes, and before its reads.
    struct Sum { int *values; long total; } sum{pinned, 1};
    cudaLaunchHostFunc(stream, [](void *data) { ((Sum *)data)->total += ((Sum *)data)->values[COUNT - 1]; }, &sum);
    cudaStreamSynchronize(stream);
    cudaMemcpy(result.data(), device, bytes, cudaMemcpyDefault);
    long total = sum.total + result[5] + pinned[7];
    cudaFreeAsync(pooled, stream);
    cudaStreamDestroy(stream);
    cudaFreeHost(pinned);
    cudaFree(device);
    return total;
}

int main(int argc, char **argv)
{
    const char *mistake = argc > 1 ? argv[1] : "";
    long totals[2];
    std::thread other([&] { totals[1] = work(2); });
    totals[0] = work(1);
    other.join();

    int *managed;
    if (cudaMallocManaged(&managed, sizeof *managed)) return 1;
    *managed = totals[0] + totals[1];
    speak<<<1, 1>>>(managed);
    if (cudaDeviceSynchronize() || cudaFree(managed)) return 1;

    if (!strcmp(mistake, "overflow")) {
        volatile char *bytes = new char[8];
        bytes[6 + argc] = 0;
        delete[] bytes;
    }
    if (!strcmp(mistake, "race")) {
        std::thread racer([&] { totals[0]++; });
        totals[0]++;
        racer.join();
    }
}
