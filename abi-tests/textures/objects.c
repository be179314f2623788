/* Texture and surface objects: which descriptions are taken, and what they give back. */
#include "images.h"

#define F32 FORMAT(FLOAT)
#define CREATE(label, resource, sampling, view) result(label, cuTexObjectCreate(&object, resource, sampling, view))

CASE(on_memory)
{
    CUtexObject object;
    size_t most;
    start();
    CUdeviceptr p = device_memory(MIB);
    CREATE("no_resource", NULL, SAMPLING(), NULL);
    CREATE("no_sampling", LINEAR(p, F32, 1, 4096), NULL, NULL);
    CREATE("unknown_resource", &(CUDA_RESOURCE_DESC){4}, SAMPLING(), NULL);
    CREATE("linear", LINEAR(p, F32, 1, 4096), SAMPLING(), NULL);
    CREATE("null", LINEAR(0, F32, 1, 4096), SAMPLING(), NULL);
    CREATE("misaligned", LINEAR(p + 16, F32, 1, 4096), SAMPLING(), NULL);
    CREATE("three_channels", LINEAR(p, F32, 3, 4096), SAMPLING(), NULL);
    CREATE("compressed", LINEAR(p, FORMAT(BC1_UNORM), 4, 4096), SAMPLING(), NULL);
    CREATE("too_long", LINEAR(p, F32, 1, (size_t)1 << 40), SAMPLING(), NULL);
    CREATE("pitched", PITCHED(p, F32, 1, 100, 10, 416), SAMPLING(), NULL);
    CREATE("misaligned_pitch", PITCHED(p, F32, 1, 100, 10, 404), SAMPLING(), NULL);
    CREATE("too_high", PITCHED(p, F32, 1, 8, 65001, 32), SAMPLING(), NULL);
    NUMBER("most_bytes", cuDeviceGetTexture1DLinearMaxWidth(&most, FORMAT(UNSIGNED_INT8), 1, 0), most);
    NUMBER("most_float4s", cuDeviceGetTexture1DLinearMaxWidth(&most, F32, 4, 0), most);
}

CASE(on_arrays)
{
    CUtexObject object;
    start();
    CUDA_RESOURCE_DESC *plane = ARRAY(16, 8, 0, FORMAT(UNSIGNED_INT32), 2);
    CUDA_RESOURCE_DESC *layers = MIPMAPS(3, 16, 8, 4, F32, 1, LAYERED);
    CREATE("null_array", RESOURCE(ARRAY, array, NULL), SAMPLING(), NULL);
    CREATE("unknown_address_mode", plane, SAMPLING({0, 4}), NULL);
    CREATE("unused_address_mode", plane, SAMPLING({0, 0, 4}), NULL);
    CREATE("unknown_filter", plane, SAMPLING(.filterMode = 2), NULL);
    CREATE("unknown_flag", plane, SAMPLING(.flags = 1 << 12), NULL);
    CREATE("reserved", plane, SAMPLING(.reserved = {1}), NULL);
    CREATE("seamless_plane", plane, SAMPLING(.flags = CU_TRSF_SEAMLESS_CUBEMAP), NULL);
    CREATE("srgb_without_its_flag", ARRAY(8, 8, 0, FORMAT(BC1_UNORM_SRGB), 4), SAMPLING(), NULL);
    CREATE("view", plane, SAMPLING(), VIEW(FLOAT_4X16, 16, 8));
    CREATE("view_of_other_bytes", plane, SAMPLING(), VIEW(FLOAT_1X32, 16, 8));
    CREATE("view_of_other_size", plane, SAMPLING(), VIEW(FLOAT_4X16, 8, 8));
    CREATE("compressed_view", plane, SAMPLING(), VIEW(UNSIGNED_BC1, 64, 32));
    CREATE("compressed_view_of_same_size", plane, SAMPLING(), VIEW(UNSIGNED_BC1, 16, 8));
    CREATE("levels_of_a_plain_array", plane, SAMPLING(), VIEW(FLOAT_4X16, 16, 8, 0, 0, 1));
    CREATE("some_levels_and_layers", layers, SAMPLING(), VIEW(FLOAT_1X32, 16, 8, 4, 1, 2, 1, 3));
    CREATE("levels_backwards", layers, SAMPLING(), VIEW(FLOAT_1X32, 16, 8, 4, 2, 1));
    CREATE("layers_backwards", layers, SAMPLING(), VIEW(FLOAT_1X32, 16, 8, 4, 0, 0, 2, 1));
}

CASE(reading_back)
{
    CUtexObject texture;
    CUsurfObject surface;
    CUDA_RESOURCE_DESC resource;
    CUDA_TEXTURE_DESC how;
    CUDA_RESOURCE_VIEW_DESC view;
    start();
    CUDA_RESOURCE_DESC *plane = ARRAY(16, 8, 0, F32, 1, SURFACE);
    MUST(cuTexObjectCreate(&texture, plane, SAMPLING({3, 1}, 1), VIEW(UINT_1X32, 16, 8)));
    TRUTH("resource", cuTexObjectGetResourceDesc(&resource, texture), resource.res.array.hArray == plane->res.array.hArray);
    TRUTH("sampling", cuTexObjectGetTextureDesc(&how, texture),
          how.addressMode[0] == 3 && how.filterMode == 1);
    TRUTH("view", cuTexObjectGetResourceViewDesc(&view, texture), view.format == CU_RES_VIEW_FORMAT_UINT_1X32);
    MUST(cuSurfObjectCreate(&surface, plane));
    TRUTH("surface", cuSurfObjectGetResourceDesc(&resource, surface), resource.res.array.hArray == plane->res.array.hArray);
    result("surface_on_memory", cuSurfObjectCreate(&surface, LINEAR(device_memory(64), F32, 1, 64)));
    result("surface_on_mipmaps", cuSurfObjectCreate(&surface, MIPMAPS(2, 8, 8, 0, F32, 1, SURFACE)));
    result("destroy", cuTexObjectDestroy(texture));
    result("destroyed", cuTexObjectGetResourceDesc(&resource, texture));
    result("destroy_null", cuTexObjectDestroy(0));
}
