// Counts bytes in shared memory, and compares the counts with the CPU's.
#include <cstdio>
#include <vector>

const int BINS = 256;

__global__ void histogram(const unsigned char *bytes, int count, unsigned *totals)
{
    __shared__ unsigned own[BINS];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        atomicAdd(&own[bytes[i]], 1);
    __syncthreads();
    atomicAdd(&totals[threadIdx.x], own[threadIdx.x]);
}

int main()
{
    std::vector<unsigned char> bytes(100000);
    std::vector<unsigned> expected(BINS), found(BINS);
    for (size_t i = 0; i < bytes.size(); i++) expected[bytes[i] = i * i % 251]++;

    unsigned char *input;
    unsigned *totals;
    cudaMalloc(&input, bytes.size());
    cudaMalloc(&totals, BINS * sizeof *totals);
    cudaMemcpy(input, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    cudaMemset(totals, 0, BINS * sizeof *totals);
    histogram<<<8, BINS>>>(input, bytes.size(), totals);
    cudaMemcpy(found.data(), totals, BINS * sizeof *totals, cudaMemcpyDeviceToHost);
    cudaFree(input);
    cudaFree(totals);

    printf("%s; the counts are %s\n", cudaGetErrorString(cudaGetLastError()), found == expected ? "right" : "wrong");
    return found != expected;
}
