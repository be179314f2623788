// A program on an older runtime: a kernel, a __device__ variable, a stream, an event and a reset.
//
// PyPI has those releases' runtimes and ptxas but not their nvcc, so this file registers the
// device code by hand, as nvcc's generated code would. RELEASE is the runtime's version number.
#include "old_runtime.fatbin.h"
#include "support.h"

void **__cudaRegisterFatBinary(const void *wrapper);
void __cudaRegisterFatBinaryEnd(void **binary);
void __cudaUnregisterFatBinary(void **binary);
void __cudaRegisterFunction(void **binary, const void *host, const char *device, const char *name,
                            int thread_limit, uint3 *, uint3 *, dim3 *, dim3 *, int *);
void __cudaRegisterVar(void **binary, void *host, const char *device, const char *name,
                       int is_extern, size_t bytes, int is_constant, int is_global);

enum { BLOCKS = 6, THREADS = 128, COUNT = BLOCKS * THREADS };
// The runtime knows a kernel and a variable by the addresses of their stand-ins on the host.
static char scale;
static float factor;

static void multiply(float by) {
    float values[COUNT], result[COUNT];
    randomize(values, COUNT);
    float *device = upload(values, sizeof values);
    MUST(cudaMemcpyToSymbol(&factor, &by, sizeof by, 0, cudaMemcpyHostToDevice));

    cudaStream_t stream;
    cudaEvent_t done;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaEventCreate(&done));
    dim3 grid = {BLOCKS, 1, 1}, block = {THREADS, 1, 1};
    MUST(cudaLaunchKernel(&scale, grid, block, (void *[]){&device}, 0, stream));
    MUST(cudaEventRecord(done, stream));
    MUST(cudaEventSynchronize(done));
    download(result, device, sizeof result);
    for (int i = 0; i < COUNT; i++) expect("result", i, result[i], values[i] * by, 0);
}

int main(void) {
    void **binary = __cudaRegisterFatBinary(&__fatDeviceText);
    __cudaRegisterFunction(binary, &scale, "scale", "scale", -1, NULL, NULL, NULL, NULL, NULL);
    __cudaRegisterVar(binary, &factor, "factor", "factor", 0, sizeof factor, 0, 0);
    __cudaRegisterFatBinaryEnd(binary);

    int version;
    struct cudaDeviceProp properties;
    MUST(cudaRuntimeGetVersion(&version));
    MUST(cudaGetDeviceProperties(&properties, 0));
    expect("runtime version", 0, version, RELEASE, 0);
    expect("warp size", 0, properties.warpSize, 32, 0);

    multiply(3);
    MUST(cudaDeviceReset());
    multiply(-0.25f);
    __cudaUnregisterFatBinary(binary);
}
