/* Arrays and mipmapped arrays: their shapes, and copies to and from them. */
#include "images.h"

#define U8 FORMAT(UNSIGNED_INT8)
#define CREATE(label, ...) result(label, cuArray3DCreate(&array, SHAPE(__VA_ARGS__)))

CASE(creating)
{
    CUarray array;
    CUDA_ARRAY_DESCRIPTOR flat;
    MUST(cuInit(0));
    CREATE("no_context", 8, 8, 0, U8, 1);
    start();
    result("no_descriptor", cuArray3DCreate(&array, NULL));
    CREATE("no_width", 0, 8, 0, U8, 1);
    CREATE("depth_without_height", 8, 0, 8, U8, 1);
    CREATE("three_channels", 8, 8, 0, U8, 3);
    CREATE("unknown_format", 8, 8, 0, 7, 1);
    CREATE("unknown_flag", 8, 8, 0, U8, 1, 1 << 20);
    CREATE("widest_line", 131072, 0, 0, U8, 1);
    CREATE("line_too_wide", 131073, 0, 0, U8, 1);
    CREATE("surface_line_too_wide", 32769, 0, 0, U8, 1, SURFACE);
    CREATE("plane_too_high", 8, 65537, 0, U8, 1);
    CREATE("deep_volume", 8, 8, 32768, U8, 1);
    CREATE("volume_too_wide", 16385, 8, 8, U8, 1);
    CREATE("layered_lines", 8, 0, 3, U8, 1, LAYERED);
    CREATE("no_layers", 8, 8, 0, U8, 1, LAYERED);
    CREATE("too_many_layers", 8, 8, 2049, U8, 1, LAYERED);
    CREATE("cube_not_square", 8, 4, 6, U8, 1, CUBEMAP);
    CREATE("cube_with_five_faces", 8, 8, 5, U8, 1, CUBEMAP);
    CREATE("two_cubes", 8, 8, 12, U8, 1, CUBEMAP | LAYERED);
    CREATE("two_cubes_without_layers", 8, 8, 12, U8, 1, CUBEMAP);
    CREATE("gather_on_a_volume", 8, 8, 8, U8, 1, GATHER);
    CREATE("compressed", 8, 8, 0, FORMAT(BC1_UNORM), 4);
    CREATE("compressed_channels", 8, 8, 0, FORMAT(BC4_UNORM), 4);
    CREATE("compressed_surface", 8, 8, 0, FORMAT(BC1_UNORM), 4, SURFACE);
    CREATE("normalised_channels", 8, 8, 0, FORMAT(UNORM_INT8X2), 1);
    CREATE("too_much", 16384, 16384, 16384, FORMAT(FLOAT), 4);
    array = new_array(SHAPE(12, 7, 0, FORMAT(HALF), 2));
    TRUTH("descriptor", cuArrayGetDescriptor(&flat, array),
          flat.Width == 12 && flat.Height == 7 && flat.Format == FORMAT(HALF) && flat.NumChannels == 2);
    result("plane", cuArrayGetPlane(&(CUarray){0}, array, 0));
    result("destroy", cuArrayDestroy(array));
    result("destroy_null", cuArrayDestroy(NULL));
}

CASE(levels)
{
    CUarray level, again;
    CUDA_ARRAY3D_DESCRIPTOR found;
    start();
#define LEVEL(label, array, n)                            \
    MUST(cuMipmappedArrayGetLevel(&level, array, n));     \
    NUMBER(label, cuArray3DGetDescriptor(&found, level), found.Width * 10000 + found.Height * 100 + found.Depth)
    CUmipmappedArray volume = new_mipmaps(SHAPE(37, 10, 5, U8, 1), 99);
    LEVEL("volume_1", volume, 1);
    LEVEL("volume_5", volume, 5);
    TRUTH("same_handle", cuMipmappedArrayGetLevel(&again, volume, 5), again == level);
    result("past_the_last", cuMipmappedArrayGetLevel(&again, volume, 6));
    LEVEL("layers_2", new_mipmaps(SHAPE(16, 8, 5, U8, 1, LAYERED), 3), 2);
    LEVEL("line_3", new_mipmaps(SHAPE(16, 0, 0, U8, 1), 4), 3);
    LEVEL("no_levels", new_mipmaps(SHAPE(16, 8, 0, U8, 1), 0), 0);
    result("destroy", cuMipmappedArrayDestroy(volume));
}

#define FROM_HOST(pointer) .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = pointer
#define TO_HOST(pointer) .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = pointer
#define FROM_ARRAY(array) .srcMemoryType = CU_MEMORYTYPE_ARRAY, .srcArray = array
#define TO_ARRAY(array) .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = array
#define COPY(width, height, depth, ...) \
    cuMemcpy3D(&(CUDA_MEMCPY3D){.WidthInBytes = width, .Height = height, .Depth = depth, __VA_ARGS__})

/* Fills an array of 4-byte texels, moves its far corner to another's start, and reads that back. */
static int moves_corner(CUarray array, size_t width, size_t height, size_t depth)
{
    size_t x = width / 3, y = height / 3, z = depth / 3, w = width - x, h = height - y, d = depth - z;
    uint32_t *sent = scramble(malloc(4 * width * height * depth), 4 * width * height * depth, 1);
    uint32_t *found = pinned_memory(4 * w * h * d);
    CUarray other = new_array(SHAPE(w + 1, h + 1, d + 1, U8, 4));
    MUST(COPY(4 * width, height, depth, FROM_HOST(sent), .srcPitch = 4 * width, .srcHeight = height, TO_ARRAY(array)));
    MUST(COPY(4 * w, h, d, FROM_ARRAY(array), .srcXInBytes = 4 * x, .srcY = y, .srcZ = z, TO_ARRAY(other)));
    MUST(COPY(4 * w, h, d, FROM_ARRAY(other), TO_HOST(found), .dstPitch = 4 * w, .dstHeight = h));
    for (size_t row = 0; row < h * d; row++)
        if (memcmp(found + row * w, sent + ((z + row / h) * height + y + row % h) * width + x, 4 * w)) return 0;
    return 1;
}

CASE(boxes)
{
    CUarray level;
    start();
    truth("line", moves_corner(new_array(SHAPE(1000, 0, 0, U8, 4)), 1000, 1, 1));
    truth("plane", moves_corner(new_array(SHAPE(700, 450, 0, U8, 4)), 700, 450, 1));
    truth("volume", moves_corner(new_array(SHAPE(33, 21, 40, U8, 4)), 33, 21, 40));
    truth("layers", moves_corner(new_array(SHAPE(33, 70, 5, U8, 4, LAYERED)), 33, 70, 5));
    truth("cubes", moves_corner(new_array(SHAPE(19, 19, 12, U8, 4, LAYERED | CUBEMAP)), 19, 19, 12));
    MUST(cuMipmappedArrayGetLevel(&level, new_mipmaps(SHAPE(100, 90, 7, U8, 4, LAYERED), 4), 2));
    truth("level_of_layers", moves_corner(level, 25, 22, 7));
    MUST(cuMipmappedArrayGetLevel(&level, new_mipmaps(SHAPE(40, 30, 20, U8, 4), 3), 1));
    truth("level_of_volume", moves_corner(level, 20, 15, 10));
}

CASE(rows)
{
    char sent[400], found[400] = {0};
    start();
    CUarray first = new_array(SHAPE(100, 0, 0, U8, 4)), second = new_array(SHAPE(100, 0, 0, U8, 4));
    CUdeviceptr p = device_memory(400);
    MUST(cuMemcpyHtoA(first, 0, scramble(sent, sizeof sent, 2), 400));
    MUST(cuMemcpyAtoA(second, 40, first, 100, 300));
    MUST(cuMemcpyAtoD(p, second, 40, 300));
    MUST(cuMemcpyDtoA(first, 8, p, 300));
    TRUTH("round_trip", cuMemcpyAtoH(found, first, 8, 300), !memcmp(found, sent + 100, 300));
    result("past_the_end", cuMemcpyHtoA(first, 4, sent, 400));
    result("nothing", cuMemcpyHtoA(first, 0, sent, 0));
    CUarray plane = new_array(SHAPE(10, 10, 0, U8, 4));
    result("too_wide", COPY(44, 1, 1, FROM_HOST(sent), TO_ARRAY(plane)));
    result("too_low", COPY(40, 2, 1, FROM_HOST(sent), .srcPitch = 40, TO_ARRAY(plane), .dstY = 9));
    result("too_deep", COPY(40, 1, 1, FROM_HOST(sent), TO_ARRAY(plane), .dstZ = 1));
    result("null_array", COPY(40, 1, 1, FROM_HOST(sent), TO_ARRAY(NULL)));
}

CASE(destroying_behind_queued_work)
{
    start();
    CUstream s = new_stream(CU_STREAM_NON_BLOCKING);
    CUarray array = new_array(SHAPE(4096, 0, 0, U8, 1));
    char *sent = scramble(pinned_memory(4096), 4096, 3), *found = pinned_memory(4096);
    MUST(cuMemcpyHtoA(array, 0, sent, 4096));
    open_gate_later(close_gate(s));
    MUST(cuMemcpyAtoHAsync(found, array, 0, 4096, s));
    MUST(cuArrayDestroy(array));
    MUST(cuMemcpyHtoA(new_array(SHAPE(4096, 0, 0, U8, 1)), 0, plain_memory(4096), 4096));
    TRUTH("still_read", cuStreamSynchronize(s), !memcmp(sent, found, 4096));
}
