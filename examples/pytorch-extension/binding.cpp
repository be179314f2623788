#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_softplus(const float *in, float *out, int64_t count, cudaStream_t stream);

static at::Tensor softplus(const at::Tensor &given)
{
    at::Tensor in = given.contiguous(), out = in.new_empty(in.sizes());
    launch_softplus(in.data_ptr<float>(), out.data_ptr<float>(), in.numel(), c10::cuda::getCurrentCUDAStream());
    return out;
}

TORCH_LIBRARY(example, library) { library.def("softplus(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("softplus", softplus); }
