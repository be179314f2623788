// Look-ups in 3D textures and cube maps by gradient, which the GPU has no instruction for. Each
// finds the level of detail at which the larger change is one texel, and reads that level.
#pragma once

// What the compiler expects back: whether memory was missing, then the channels as bits.
struct Texel {
    unsigned is_missing, x, y, z, w;
};

#define TEXTURE_SIZE(axis, texture)                                     \
    ([&] {                                                              \
        unsigned size;                                                  \
        asm("txq." axis ".b32 %0, [%1];" : "=r"(size) : "l"(texture));  \
        return float(size);                                             \
    }())

__device__ __forceinline__ Texel texel(uint4 channels)
{
    return {0, channels.x, channels.y, channels.z, channels.w};
}

__device__ __forceinline__ float squared_length(float x, float y, float z)
{
    return x * x + y * y + z * z;
}

// Only mipmapped textures depend on the level, and their coordinates are normalised.
__device__ __forceinline__ Texel gradient_3d(cudaTextureObject_t texture, float4 at, float4 dx,
                                             float4 dy)
{
    float width = TEXTURE_SIZE("width", texture), height = TEXTURE_SIZE("height", texture),
          depth = TEXTURE_SIZE("depth", texture);
    float change = fmaxf(squared_length(dx.x * width, dx.y * height, dx.z * depth),
                         squared_length(dy.x * width, dy.y * height, dy.z * depth));
    return texel(tex3DLod<uint4>(texture, at.x, at.y, at.z, __log2f(change) / 2));
}

// The square of how far the point on the cube's face moves when direction `p` changes by `d`.
__device__ __forceinline__ float change_on_face(float3 p, float4 d)
{
    bool is_z = fabsf(p.z) >= fmaxf(fabsf(p.x), fabsf(p.y)), is_y = fabsf(p.y) >= fabsf(p.x);
    float inverse = __fdividef(1, is_z ? p.z : is_y ? p.y : p.x);
    float growth = (is_z ? d.z : is_y ? d.y : d.x) * inverse;
    return squared_length(d.x - p.x * growth, d.y - p.y * growth, d.z - p.z * growth) * inverse * inverse;
}

__device__ __forceinline__ float cube_level(cudaTextureObject_t texture, float3 p, float4 dx, float4 dy)
{
    // A face reaches from -1 to 1.
    float scale = TEXTURE_SIZE("width", texture) / 2;
    return __log2f(fmaxf(change_on_face(p, dx), change_on_face(p, dy)) * scale * scale) / 2;
}

__device__ __forceinline__ Texel gradient_cube(cudaTextureObject_t texture, float4 at, float4 dx,
                                               float4 dy)
{
    float level = cube_level(texture, {at.x, at.y, at.z}, dx, dy);
    return texel(texCubemapLod<uint4>(texture, at.x, at.y, at.z, level));
}

// The layer comes first, as an integer.
__device__ __forceinline__ Texel gradient_acube(cudaTextureObject_t texture, float4 at, float4 dx,
                                                float4 dy)
{
    float level = cube_level(texture, {at.y, at.z, at.w}, dx, dy);
    return texel(texCubemapLayeredLod<uint4>(texture, at.y, at.z, at.w, __float_as_int(at.x), level));
}
