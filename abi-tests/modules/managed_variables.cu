// __managed__ variables are shared with the host from the start, and survive next to ordinary ones.
#include "check.h"

__managed__ int preset = 7;
__managed__ long long zeros[1000];
__device__ int ordinary = 3;

__global__ void add() { zeros[threadIdx.x] += preset * ordinary + threadIdx.x; }

int main()
{
    number("before_any_call", preset + zeros[999]);
    preset = 10;
    add<<<1, 1000>>>();
    MUST(cudaDeviceSynchronize());
    all_right("written_by_kernel", 1000, [](size_t i) { return zeros[i] == 30 + (long long)i; });
    int value;
    void *address;
    MUST(cudaMemcpyFromSymbol(&value, preset, sizeof value));
    number("symbol_copy", value);
    MUST(cudaGetSymbolAddress(&address, preset));
    truth("symbol_address", address == &preset);
    cudaPointerAttributes attributes;
    MUST(cudaPointerGetAttributes(&attributes, &preset));
    truth("is_managed", attributes.type == cudaMemoryTypeManaged);
}
