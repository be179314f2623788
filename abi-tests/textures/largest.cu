// Each size that a device attribute allows can be made and read to its far end, and one more cannot.
// test: flags --extended-lambda -std=c++17
// test: no-seeds it is about sizes, not order
#include "sampling.h"

#include <string>

#define MOST(name) most(cudaDevAttrMax##name)

static size_t most(cudaDeviceAttr attribute)
{
    int value;
    MUST(cudaDeviceGetAttribute(&value, attribute, 0));
    return value;
}

// The positions of the last texels along an axis of `length`.
__host__ __device__ int from_end(int i, size_t length) { return length ? length - 1 - i % length : 0; }
#define FAR(axis) from_end(i, size.axis)

// `size` is at its limit along `axis`.
template <class Read> void largest(const std::string &label, cudaExtent size, size_t cudaExtent::*axis, unsigned flags, Read read)
{
    cudaResourceDesc resource = image(size, flags);
    Texture object = texture(resource);
    cudaSurfaceObject_t surface = 0;
    if (flags & cudaArraySurfaceLoadStore) MUST(cudaCreateSurfaceObject(&surface, &resource));
    check(label.c_str(), ON_GPU(read(surface ? surface : object, FAR(width), FAR(height), FAR(depth))),
          ON_CPU(texel(FAR(width), FAR(height), FAR(depth))));

    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    size.*axis += 1;
    result((label + ".one_more").c_str(), cudaMalloc3DArray(&resource.res.array.array, &format, size, flags));
    cudaGetLastError();
}
#define READ(...) [] __device__(Texture object, int x, int y, int z) -> float { return __VA_ARGS__; }

int main()
{
    auto width = &cudaExtent::width, height = &cudaExtent::height, depth = &cudaExtent::depth;
    auto plane = READ(tex2D<float>(object, x, y));
    auto volume = READ(tex3D<float>(object, x, y, z));
    auto planes = READ(tex2DLayered<float>(object, x, y, z));
    largest("line", {MOST(Texture1DWidth)}, width, 0, READ(tex1D<float>(object, x)));
    largest("wide_plane", {MOST(Texture2DWidth), 3}, width, 0, plane);
    largest("high_plane", {3, MOST(Texture2DHeight)}, height, 0, plane);
    largest("wide_volume", {MOST(Texture3DWidth), 3, 2}, width, 0, volume);
    largest("high_volume", {3, MOST(Texture3DHeight), 2}, height, 0, volume);
    largest("deep_volume", {3, 2, MOST(Texture3DDepthAlt)}, depth, 0, volume);
    largest("wide_layers", {MOST(Texture2DLayeredWidth), 3, 2}, width, cudaArrayLayered, planes);
    largest("many_layers", {3, 2, MOST(Texture2DLayeredLayers)}, depth, cudaArrayLayered, planes);

    const unsigned SURFACE = cudaArraySurfaceLoadStore;
    auto surface = READ(surf2Dread<float>(object, x * sizeof(float), y));
    largest("wide_surface", {MOST(Surface2DWidth), 3}, width, SURFACE, surface);
    largest("high_surface", {3, MOST(Surface2DHeight)}, height, SURFACE, surface);
    largest("deep_surface", {3, 2, MOST(Surface3DDepth)}, depth, SURFACE, READ(surf3Dread<float>(object, x * sizeof(float), y, z)));

    // Only the end of this memory is touched.
    size_t count = MOST(Texture1DLinearWidth);
    cudaResourceDesc linear{cudaResourceTypeLinear};
    unsigned char *bytes;
    MUST(cudaMalloc(&bytes, count));
    MUST(cudaMemset(bytes + count - SAMPLES, 7, SAMPLES));
    linear.res.linear = {bytes, cudaCreateChannelDesc<unsigned char>(), count};
    Texture object = texture(linear);
    check("linear_memory", ON_GPU(tex1Dfetch<unsigned char>(object, from_end(i, count))), ON_CPU(7));
}
