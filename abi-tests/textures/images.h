/* What the driver API tests of this folder share. */
#include "case.h"

#define FORMAT(name) CU_AD_FORMAT_##name
#define LAYERED CUDA_ARRAY3D_LAYERED
#define CUBEMAP CUDA_ARRAY3D_CUBEMAP
#define SURFACE CUDA_ARRAY3D_SURFACE_LDST
#define GATHER CUDA_ARRAY3D_TEXTURE_GATHER
/* Width, height, depth, format, channels and flags. */
#define SHAPE(...) (&(CUDA_ARRAY3D_DESCRIPTOR){__VA_ARGS__})

COMMON CUarray new_array(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    CUarray array;
    MUST(cuArray3DCreate(&array, shape));
    return array;
}

COMMON CUmipmappedArray new_mipmaps(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    CUmipmappedArray array;
    MUST(cuMipmappedArrayCreate(&array, shape, levels));
    return array;
}

#define RESOURCE(type, member, ...) (&(CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_##type, .res.member = {__VA_ARGS__}})
#define ARRAY(...) RESOURCE(ARRAY, array, new_array(SHAPE(__VA_ARGS__)))
#define MIPMAPS(levels, ...) RESOURCE(MIPMAPPED_ARRAY, mipmap, new_mipmaps(SHAPE(__VA_ARGS__), levels))
#define LINEAR(...) RESOURCE(LINEAR, linear, __VA_ARGS__)
#define PITCHED(...) RESOURCE(PITCH2D, pitch2D, __VA_ARGS__)
#define SAMPLING(...) (&(CUDA_TEXTURE_DESC){__VA_ARGS__})
#define VIEW(format, ...) (&(CUDA_RESOURCE_VIEW_DESC){CU_RES_VIEW_FORMAT_##format, __VA_ARGS__})
