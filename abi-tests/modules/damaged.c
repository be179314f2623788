/* Truncated and damaged images are refused, and the log says why. */
// test: ferrule-only NVIDIA's driver reads past the end of a truncated file
// test: image kernels.cuh whole.cubin -x cu
// test: image kernels.cuh zstd.fatbin -x cu -compress-mode=size
// test: stderr (?s)truncated.*byte order mark
#include "modules.h"

static CUresult load_file_of(const void *bytes, size_t size)
{
    CUmodule module;
    return cuModuleLoad(&module, temporary_file(bytes, size));
}

/* Loads a copy that ends just before a page that is not mapped. */
static CUresult load_at_edge(const void *bytes, size_t size)
{
    CUmodule module;
    char *edge = (char *)plain_memory(MIB + 4096) + MIB;
    munmap(edge, 4096);
    return cuModuleLoadData(&module, memcpy(edge - size, bytes, size));
}

CASE(truncated)
{
    start();
    for (int kind = 0; kind < 2; kind++) {
        size_t size;
        int refused = 0;
        const char *name = kind ? "zstd.fatbin" : "whole.cubin", *bytes = read_file(name, &size);
        for (int part = 1; part <= 16; part++) {
            refused += load_file_of(bytes, size * part / 16 - 1) == CUDA_ERROR_INVALID_IMAGE;
            refused += load_at_edge(bytes, size * part / 16 - 1) == CUDA_ERROR_INVALID_IMAGE;
        }
        number(LABEL("%s_refused_of_32", name), refused);
        result(LABEL("%s_intact", name), load_at_edge(bytes, size));
    }
}

CASE(headers_disagree)
{
    size_t size;
    start();
    char *fatbin = read_file("zstd.fatbin", &size);
    uint64_t *unpacked_size = (uint64_t *)(fatbin + 16 + 0x38);
    *unpacked_size += 8;
    result("stated_size", load_file_of(fatbin, size));
    *unpacked_size = (uint64_t)1 << 40;
    result("size_past_limit", load_file_of(fatbin, size));
    char *cubin = read_file("whole.cubin", &size);
    *(uint16_t *)(cubin + 62) = 999;
    result("name_table", load_file_of(cubin, size));
}

CASE(encodings)
{
    static const char marked[] = "\xef\xbb\xbf" PTX_HEAD PTX_EMPTY;
    start();
    result("byte_order_mark", load_file_of(marked, sizeof marked - 1));
}

CASE(endless_file)
{
    CUmodule module;
    start();
    result("load", cuModuleLoad(&module, "/dev/zero"));
}
