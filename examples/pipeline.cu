/* A small pipeline that makes a timeline worth looking at.
 *
 *   nvcc pipeline.cu -I../include -lcuda
 *   ferrule trace -o trace.json -- ./a.out
 */
#include <cuda_runtime.h>
#include <ferrule.h>

#include <cstdio>

constexpr int BATCHES = 3, COUNT = 1 << 20;

__global__ void square(int *values)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] *= values[i];
}

static void add_up(void *values)
{
    long long sum = 0;
    for (int i = 0; i < BATCHES * COUNT; i++) sum += static_cast<int *>(values)[i];
    printf("sum = %lld\n", sum);
}

int main()
{
    int *host, *device;
    cudaStream_t upload, compute, download;
    cudaEvent_t handed_over;
    FerruleUserEvent input_ready;
    cudaMallocHost(&host, BATCHES * COUNT * sizeof(int));
    cudaMalloc(&device, BATCHES * COUNT * sizeof(int));
    for (cudaStream_t *stream : {&upload, &compute, &download}) cudaStreamCreate(stream);
    cudaEventCreateWithFlags(&handed_over, cudaEventDisableTiming);
    ferruleUserEventCreate(&input_ready);

    ferruleStreamWaitUserEvent(upload, input_ready);
    for (int first = 0; first < BATCHES * COUNT; first += COUNT) {
        cudaMemcpyAsync(device + first, host + first, COUNT * sizeof(int), cudaMemcpyDefault, upload);
        cudaEventRecord(handed_over, upload);
        cudaStreamWaitEvent(compute, handed_over);
        square<<<COUNT / 256, 256, 0, compute>>>(device + first);
        cudaEventRecord(handed_over, compute);
        cudaStreamWaitEvent(download, handed_over);
        cudaMemcpyAsync(host + first, device + first, COUNT * sizeof(int), cudaMemcpyDefault, download);
    }
    cudaLaunchHostFunc(download, add_up, host);

    for (int i = 0; i < BATCHES * COUNT; i++) host[i] = i % 4;
    ferruleUserEventSignal(input_ready);
    return cudaDeviceSynchronize() != cudaSuccess;
}
