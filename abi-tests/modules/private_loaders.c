/* The slots of the export tables through which cuFFT and runtimes before CUDA 12 load code. */
// test: image kernels.cuh whole.fatbin -x cu
#include "modules.h"

static void *slot(const char *id, int index)
{
    void *const *table;
    MUST(cuGetExportTable((const void **)&table, (const CUuuid *)id));
    return table[index];
}

static void note_sum(void *found, CUfunction function, const char *name)
{
    if (!strcmp(name, "sum")) *(CUfunction *)found = function;
}

CASE(load_and_visit)
{
    CUresult (*load)(CUmodule *, const void *, void *, void *, unsigned) =
        slot("\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9", 6);
    int (*visit)(CUcontext, CUmodule, void (*)(void *, CUfunction, const char *), void *) =
        slot("\x6e\x16\x3f\xbe\xb9\x58\x44\x4d\x83\x5c\xe1\x82\xaf\xf1\x99\x1e", 7);
    struct { unsigned magic, version; void *fatbin, *units; } wrapper = {0x466243b1, 1, read_file("whole.fatbin", NULL), NULL};
    CUcontext context = start();
    CUmodule loaded;
    CUfunction sum = NULL;
    MUST(load(&loaded, &wrapper, NULL, NULL, 0));
    number("visit", visit(context, loaded, note_sum, &sum));
    number("sum", run_sum(sum));
}
