// Look-ups by gradient in cube maps and volumes, for which kernels call the driver.
// test: flags --extended-lambda -std=c++17
// test: not-comparable the soft GPU cannot run the functions that NVIDIA's driver has for these
#include "sampling.h"

int main()
{
    cudaTextureDesc how = sampling(cudaAddressModeClamp, false, true);
    Texture levels = texture(mipmaps({16, 16, 6}, 4, cudaArrayCubemap), how);
    Texture all = texture(mipmaps({16, 16, 18}, 4, cudaArrayCubemap | cudaArrayLayered), how);
    // Level 2 has side 4. A face is 2 wide, so a change of a half is one of its texels.
#define ALONG_FACE (i / 16 % 6 < 2 ? float4{0, 0.5f, 0} : float4{0.5f, 0, 0})
    check("cube_gradient", ON_GPU(texCubemapGrad<float>(levels, DIRECTION, ALONG_FACE, {})), ON_CPU(ON_FACE(0, 2)));
    check("cubes_gradient", ON_GPU(texCubemapLayeredGrad<float>(all, DIRECTION, LAYER, {}, ALONG_FACE)),
          ON_CPU(ON_FACE(LAYER, 2)));

    Texture volume = texture(mipmaps({16, 8, 4}, 3), how);
    check("gradient_in_volume", ON_GPU(tex3DGrad<float>(volume, X / 16, Y / 8, Z / 4, {}, {0, 0, (1 << i % 3) / 4.f})), [=](int i) {
        int level = i % 3, scale = 1 << level;
        return filtered({X / scale, Y / scale, Z / scale}, {16 / scale, 8 / scale, 4 / scale}, how, 0, level);
    });
}
