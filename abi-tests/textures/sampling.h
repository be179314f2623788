// Images for kernels to read, and the rules of the programming guide worked out on the CPU.
// Weights are multiples of a quarter, which every texture unit keeps exactly.
#include "check.h"

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

using Texture = cudaTextureObject_t;
constexpr int SAMPLES = 256;
constexpr float BORDER = 300;

// Texels are whole numbers below 256. A layer, or a cube's face, counts as z.
float texel(int x, int y, int z = 0, int level = 0) { return mix(x + 100 * y + 10000 * z + 1000000 * level) % 256; }

// A multiple of a quarter from `low` to below `high`.
__host__ __device__ float pick(int sample, int axis, int low, int high)
{
    return low + mix(4 * sample + axis) % (4 * (high - low)) / 4.f;
}

template <class T> void upload(cudaArray_t array, cudaExtent size, std::vector<T> values)
{
    cudaMemcpy3DParms copy = {};
    copy.extent = {size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1)};
    copy.srcPtr = {values.data(), size.width * sizeof(T), size.width, copy.extent.height};
    copy.dstArray = array, copy.kind = cudaMemcpyHostToDevice;
    MUST(cudaMemcpy3D(&copy));
}

void fill(cudaArray_t array, int level = 0)
{
    cudaExtent size;
    MUST(cudaArrayGetInfo(nullptr, &size, nullptr, array));
    std::vector<float> values;
    for (size_t z = 0; z < std::max<size_t>(size.depth, 1); z++)
        for (size_t y = 0; y < std::max<size_t>(size.height, 1); y++)
            for (size_t x = 0; x < size.width; x++) values.push_back(texel(x, y, z, level));
    upload(array, size, values);
}

cudaResourceDesc array_of(cudaChannelFormatDesc format, cudaExtent size, unsigned flags = 0)
{
    cudaResourceDesc resource = {cudaResourceTypeArray};
    MUST(cudaMalloc3DArray(&resource.res.array.array, &format, size, flags));
    return resource;
}

cudaResourceDesc image(cudaExtent size, unsigned flags = 0)
{
    cudaResourceDesc resource = array_of(cudaCreateChannelDesc<float>(), size, flags);
    fill(resource.res.array.array);
    return resource;
}

cudaResourceDesc mipmaps(cudaExtent size, int levels, unsigned flags = 0)
{
    cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    MUST(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, size, levels, flags));
    for (int level = 0; level < levels; level++) {
        cudaArray_t array;
        MUST(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
        fill(array, level);
    }
    return resource;
}

cudaTextureDesc sampling(cudaTextureAddressMode mode = cudaAddressModeClamp, bool is_linear = false, bool is_normalised = false)
{
    cudaTextureDesc how = {{mode, mode, mode}, is_linear ? cudaFilterModeLinear : cudaFilterModePoint};
    how.borderColor[0] = BORDER, how.normalizedCoords = is_normalised, how.maxMipmapLevelClamp = 15;
    return how;
}

Texture texture(cudaResourceDesc resource, cudaTextureDesc how = sampling(), const cudaResourceViewDesc *view = nullptr)
{
    Texture object;
    MUST(cudaCreateTextureObject(&object, &resource, &how, view));
    return object;
}

template <class Read> __global__ void sample(float *out, Read read) { out[thread_index()] = read(thread_index()); }

// Compares `read(sample)` on the GPU with `reference(sample)` on the CPU.
template <class Read, class Reference> void check(const char *label, Read read, Reference reference, float tolerance = 0)
{
    DeviceArray<float> out(SAMPLES);
    sample<<<SAMPLES / 64, 64>>>(out.data, read);
    std::vector<float> found = out.read();
    all_right(label, SAMPLES, [&](int i) { return std::fabs(found[i] - reference(i)) <= tolerance; });
}
#define ON_GPU(...) [=] __device__(int i) -> float { return __VA_ARGS__; }
#define ON_CPU(...) [=](int i) -> float { return __VA_ARGS__; }

// -1 stands for the border.
int addressed(int at, int length, cudaTextureAddressMode mode)
{
    int turn = (at % (2 * length) + 2 * length) % (2 * length);
    if (mode == cudaAddressModeWrap) return turn % length;
    if (mode == cudaAddressModeMirror) return turn < length ? turn : 2 * length - 1 - turn;
    if (mode == cudaAddressModeClamp) return std::clamp(at, 0, length - 1);
    return at >= 0 && at < length ? at : -1;
}

// The value at a position in texels, with `layer` in the place of z unless there are three axes.
float filtered(std::vector<float> at, std::vector<int> size, cudaTextureDesc how, int layer = 0, int level = 0)
{
    bool is_linear = how.filterMode == cudaFilterModeLinear;
    float sum = 0;
    for (int corner = 0; corner < (is_linear ? 1 << at.size() : 1); corner++) {
        int place[] = {0, 0, layer};
        float weight = 1;
        for (size_t axis = 0; axis < at.size(); axis++) {
            float position = is_linear ? at[axis] - 0.5f : at[axis], low = std::floor(position);
            int is_high = corner >> axis & 1;
            if (is_linear) weight *= is_high ? position - low : 1 - (position - low);
            place[axis] = addressed(low + is_high, size[axis], how.addressMode[axis]);
        }
        sum += weight * (std::min({place[0], place[1], place[2]}) < 0 ? BORDER : texel(place[0], place[1], place[2], level));
    }
    return sum;
}

// Positions from well before an image of 16 by 8 by 4 to well beyond it, and a layer out of 3.
#define X pick(i, 0, -20, 36)
#define Y pick(i, 1, -10, 18)
#define Z pick(i, 2, -2, 6)
#define LAYER (i % 3)

// The direction of the centre of texel (`i` % 4, `i` / 4 % 4) on face `i` / 16 % 6 of a cube of side 4.
__device__ float3 direction(int i)
{
    float s = (i % 4 + 0.5f) / 2 - 1, t = (i / 4 % 4 + 0.5f) / 2 - 1;
    float3 faces[] = {{1, -t, -s}, {-1, -t, s}, {s, 1, t}, {s, -1, -t}, {s, -t, 1}, {-s, -t, -1}};
    return faces[i / 16 % 6];
}
#define DIRECTION direction(i).x, direction(i).y, direction(i).z
#define ON_FACE(cube, level) texel(i % 4, i / 4 % 4, 6 * (cube) + i / 16 % 6, level)
