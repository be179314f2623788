/* Tensor maps, word for word. Encoding does not look at the memory, so the addresses are made up. */
// test: sm 90
#include "case.h"

#define TYPE(name) CU_TENSOR_MAP_DATA_TYPE_##name

struct tensor {
    CUtensorMapDataType type;
    unsigned rank;
    uint64_t address, sizes[5], strides[4];
    unsigned box[5], steps[5], interleave, swizzle, promotion, fill;
    /* For im2col. */
    int lower[3], upper[3];
    unsigned channels, pixels;
};

static CUtensorMap map;

static void print_map(const char *label, CUresult status)
{
    if (status != CUDA_SUCCESS) return result(label, status);
    printf("%s.%s =", case_name, label);
    for (int i = 0; i < 32; i++) printf(" %x", ((uint32_t *)&map)[i]);
    printf("\n");
}

static CUresult encode(const struct tensor *t)
{
    if (t->pixels)
        return cuTensorMapEncodeIm2col(&map, t->type, t->rank, (void *)t->address, t->sizes, t->strides, t->lower, t->upper,
                                       t->channels, t->pixels, t->steps, t->interleave, t->swizzle, t->promotion, t->fill);
    return cuTensorMapEncodeTiled(&map, t->type, t->rank, (void *)t->address, t->sizes, t->strides, t->box, t->steps,
                                  t->interleave, t->swizzle, t->promotion, t->fill);
}

/* Encodes a copy `t` of `plain` after some changes. */
#define WITH(label, ...)              \
    do {                              \
        struct tensor t = plain;      \
        __VA_ARGS__;                  \
        print_map(label, encode(&t)); \
    } while (0)

CASE(tiled)
{
    const struct tensor plain = {TYPE(FLOAT32), 3, 0x7f1234567800, {100, 50, 7, 3, 2}, {512, 25600, 1 << 20, 1ull << 38},
                                 {32, 8, 2, 1, 2}, {1, 2, 1, 1, 1}};
    start();
    WITH("plain");
    WITH("line", t.rank = 1);
    WITH("five_dimensions", t.rank = 5);
    for (int type = 0; type <= TYPE(TFLOAT32_FTZ); type++) {
        char label[16];
        sprintf(label, "type_%d", type);
        WITH(label, t.type = type);
    }
    WITH("swizzled", t.swizzle = 3, t.promotion = 2);
    WITH("interleaved", t.interleave = 2, t.swizzle = 1);
    WITH("interleaved_by_16", t.interleave = 1);
    WITH("nan_fill", t.fill = 1);
    WITH("largest_size", t.sizes[0] = 1ull << 32);
    WITH("spans_128_kib", t.rank = 2, t.sizes[1] = 2, t.strides[0] = 128 * KIB - 400);
    WITH("spans_less", t.rank = 2, t.sizes[1] = 2, t.strides[0] = 128 * KIB - 416);
    WITH("no_rank", t.rank = 0);
    WITH("rank_too_high", t.rank = 6);
    WITH("misaligned", t.address += 8);
    WITH("misaligned_stride", t.strides[0] = 520);
    WITH("stride_too_long", t.strides[1] = 1ull << 40);
    WITH("no_size", t.sizes[1] = 0);
    WITH("box_too_long", t.box[1] = 257);
    WITH("box_too_large", t.box[0] = t.box[1] = t.box[2] = 256);
    WITH("odd_row", t.box[0] = 3);
    WITH("step_too_long", t.steps[1] = 9);
    WITH("row_wider_than_swizzle", t.swizzle = 2);
    WITH("interleaved_plane", t.interleave = 1, t.rank = 2);
    WITH("nan_fill_of_integers", t.fill = 1, t.type = TYPE(INT32));
    WITH("unknown_promotion", t.promotion = 4);
    MUST(encode(&plain));
    print_map("replaced", cuTensorMapReplaceAddress(&map, (void *)0x123456789a0));
    result("replaced_misaligned", cuTensorMapReplaceAddress(&map, (void *)0x123456789a8));
}

/* Elements of 4 and 6 bits, which need Blackwell. */
static void packed(CUtensorMapDataType type)
{
    const struct tensor plain = {type, 3, 0x7f1234567800, {256, 50, 7}, {512, 25600}, {128, 8, 2}, {1, 2, 1}};
    start();
    WITH("plain");
    WITH("swizzled_32", t.swizzle = 1);
    WITH("swizzled_64", t.swizzle = 2);
    WITH("swizzled_128", t.swizzle = 3);
    WITH("atoms_32", t.swizzle = 4);
    WITH("atoms_flipped", t.swizzle = 5);
    WITH("atoms_64", t.swizzle = 6);
    WITH("interleaved", t.interleave = 1);
    WITH("interleaved_by_32", t.interleave = 2, t.swizzle = 1);
    WITH("nan_fill", t.fill = 1);
    WITH("address_of_16", t.address += 16);
    WITH("stride_of_16", t.strides[0] += 16);
    WITH("size_of_64", t.sizes[0] = 192);
    WITH("odd_size", t.sizes[0] = 255);
    WITH("row_of_16", t.box[0] = 16);
    WITH("row_of_32", t.box[0] = 32);
    WITH("row_of_256", t.box[0] = 256);
    WITH("large_box", t.box[1] = 256, t.box[2] = 16);
    WITH("line_of_128_ki", t.rank = 1, t.sizes[0] = 128 * KIB);
    WITH("line_of_192_ki", t.rank = 1, t.sizes[0] = 192 * KIB);
    WITH("line_of_256_ki", t.rank = 1, t.sizes[0] = 256 * KIB);
    WITH("im2col", t.channels = 128, t.pixels = 10);
    WITH("im2col_of_64", t.channels = 64, t.pixels = 10);
}

CASE(nibbles) { packed(TYPE(16U4_ALIGN8B)); }
CASE(padded_nibbles) { packed(TYPE(16U4_ALIGN16B)); }
CASE(padded_sixes) { packed(TYPE(16U6_ALIGN16B)); }

CASE(im2col)
{
    const struct tensor plain = {TYPE(FLOAT16), 4, 0x7f1234567800, {64, 28, 30, 8, 2}, {128, 3584, 107520, 860160},
                                 .steps = {1, 2, 2, 1, 1}, .lower = {-1, -2, -3}, .upper = {-3, 1, 2}, 32, 100};
    start();
    WITH("plain");
    WITH("three_dimensions", t.rank = 3);
    WITH("five_dimensions", t.rank = 5);
    WITH("swizzled", t.swizzle = 2);
    WITH("interleaved", t.interleave = 1);
    WITH("two_dimensions", t.rank = 2);
    WITH("corner_too_far", t.lower[0] = -129);
    WITH("empty_box", t.upper[0] = -29);
    WITH("too_many_channels", t.channels = 264);
    WITH("too_many_pixels", t.pixels = 1025);
}

static void wide(const char *label, unsigned rank, int lower, int upper, CUtensorMapIm2ColWideMode mode)
{
    print_map(label, cuTensorMapEncodeIm2colWide(&map, TYPE(FLOAT32), rank, (void *)0x1000000, (cuuint64_t[]){16, 4, 4, 4, 4},
                                                 (cuuint64_t[]){64, 256, 1024, 4096}, lower, upper, 16, 4, (cuuint32_t[]){1, 1, 1, 1, 1},
                                                 0, mode, CU_TENSOR_MAP_SWIZZLE_64B, 0, 0));
}

CASE(im2col_wide)
{
    start();
    wide("rank_3", 3, -1, -2, CU_TENSOR_MAP_IM2COL_WIDE_MODE_W);
    wide("rank_5", 5, -1, -2, CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128);
    wide("unknown_mode", 3, 0, 0, 2);
}
