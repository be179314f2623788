// What Ferrule leaves out is refused with a line that says so, and no attribute claims it.
// test: ferrule-only NVIDIA's driver supports these
// test: no-seeds no work is submitted
// test: stderr graphics interop is not supported
// test: stderr execution affinity needs an MPS server
// test: stderr GPU core dumps are not supported
// test: stderr only opaque descriptors can be imported
// test: stderr sparse arrays are not supported
#include <cuda.h>

#include "check.h"

static void refused(const char *label, int result, std::initializer_list<CUdevice_attribute> claims = {})
{
    int claimed = 0, value;
    for (CUdevice_attribute attribute : claims) claimed += cuDeviceGetAttribute(&value, attribute, 0) || value;
    printf("%s = %s%s\n", label, cudaGetErrorName(cudaError_t(result)), claimed ? ", but is claimed" : "");
}

#define CLAIM(name) CU_DEVICE_ATTRIBUTE_##name##_SUPPORTED

int main()
{
    MUST(cudaFree(nullptr));
    bool is_on = true;
    size_t bytes = sizeof is_on;
    refused("core_dumps_on_request", cuCoredumpSetAttributeGlobal(CU_COREDUMP_ENABLE_USER_TRIGGER, &is_on, &bytes));
    CUexternalMemory memory;
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC dma_buf{CUexternalMemoryHandleType(9 /* DMABUF_FD */), {0}, 4096};
    refused("dma_buf_import", cuImportExternalMemory(&memory, &dma_buf));
    refused("multicast", cuMulticastCreate(nullptr, nullptr), {CLAIM(MULTICAST)});

    CUcontext context;
    CUctxCigParam graphics{};
    CUexecAffinityParam affinity{CU_EXEC_AFFINITY_TYPE_SM_COUNT, {{8}}};
    CUctxCreateParams in_graphics{nullptr, 0, &graphics}, on_some_sms{&affinity, 1, nullptr};
    refused("context_in_graphics", cuCtxCreate(&context, &in_graphics, 0, 0), {CLAIM(D3D12_CIG), CLAIM(VULKAN_CIG)});
    refused("mps", cuCtxCreate(&context, &on_some_sms, 0, 0), {CU_DEVICE_ATTRIBUTE_MPS_ENABLED});

    CUarray array;
    CUDA_ARRAY3D_DESCRIPTOR sparse{256, 256, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE};
    refused("sparse_array", cuArray3DCreate(&array, &sparse), {CLAIM(SPARSE_CUDA_ARRAY)});
}
