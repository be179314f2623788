/* The linker, and the options of the PTX compiler. */
// test: image kernels.cuh unlinked.cubin -x cu -rdc=true
// test: image kernels.cuh unlinked.fatbin -x cu -rdc=true
// test: image kernels.cuh older_unlinked.fatbin -x cu -rdc=true -arch=sm_80
// test: image kernels.cuh older.cubin -x cu -rdc=true -arch=sm_80
// test: image kernels.cuh whole.cubin -x cu
// test: image kernels.cuh text.ptx -x cu
#include "modules.h"

/* Stores twice(21), which it takes from kernels.cuh. */
static const char caller[] = PTX_HEAD ".extern .func (.param .b32 r) _Z5twicei(.param .b32 x);\n"
    ".visible .entry caller(.param .u64 out, .param .u8 unused) {\n"
    "  .reg .u64 %p; .reg .b32 %v; .param .b32 x; .param .b32 r;\n"
    "  st.param.b32 [x], 21; call (r), _Z5twicei, (x); ld.param.b32 %v, [r];\n"
    "  ld.param.u64 %p, [out]; st.u32 [%p], %v; ret;\n}\n";

static CUlinkState new_link(void)
{
    CUlinkState link;
    MUST(cuLinkCreate(0, NULL, NULL, &link));
    return link;
}

static CUresult add_text(CUlinkState link, CUjitInputType type, const char *text)
{
    return cuLinkAddData(link, type, (void *)text, strlen(text) + 1, NULL, 0, NULL, NULL);
}

CASE(inputs)
{
    static const struct { const char *file; CUjitInputType type; } inputs[] = {
        {"unlinked.cubin", CU_JIT_INPUT_CUBIN}, {"unlinked.fatbin", CU_JIT_INPUT_FATBINARY}, {"older_unlinked.fatbin", CU_JIT_INPUT_FATBINARY}};
    start();
    for (int i = 0; i < 3; i++) {
        CUlinkState link = new_link();
        CUmodule module;
        void *image;
        MUST(add_text(link, CU_JIT_INPUT_PTX, caller));
        MUST(cuLinkAddFile(link, inputs[i].type, inputs[i].file, 0, NULL, NULL));
        MUST(cuLinkComplete(link, &image, NULL));
        MUST(cuModuleLoadData(&module, image));
        MUST(cuLinkDestroy(link));
        number(LABEL("%s_caller", inputs[i].file), run_sum(function_in(module, "caller")));
        number(LABEL("%s_sum", inputs[i].file), run_sum(function_in(module, "sum")));
    }
}

CASE(relocatable)
{
    CUmodule module;
    start();
    NUMBER("loaded_alone", cuModuleLoad(&module, "unlinked.cubin"), run_sum(function_in(module, "sum")));
}

CASE(refusals)
{
    CUlinkState link;
    void *image;
    size_t size;
    MUST(cuInit(0));
    result("no_context", cuLinkCreate(0, NULL, NULL, &link));
    start();
    result("bad_ptx", add_text(new_link(), CU_JIT_INPUT_PTX, PTX_HEAD "nonsense"));
    for (int type = 0; type <= 6; type++) if (type != CU_JIT_INPUT_OBJECT && type != CU_JIT_INPUT_NVVM) result(LABEL("garbage_of_type_%d", type), add_text(new_link(), type, "garbage"));
    result("null_data", cuLinkAddData(new_link(), CU_JIT_INPUT_PTX, NULL, 1, NULL, 0, NULL, NULL));
    result("no_bytes", cuLinkAddData(new_link(), CU_JIT_INPUT_PTX, (void *)caller, 0, NULL, 0, NULL, NULL));
    result("other_gpu", cuLinkAddFile(new_link(), CU_JIT_INPUT_CUBIN, "older.cubin", 0, NULL, NULL));
    result("already_linked", cuLinkAddFile(new_link(), CU_JIT_INPUT_CUBIN, "whole.cubin", 0, NULL, NULL));
    result("nothing_to_link", cuLinkComplete(new_link(), &image, &size));
    result("destroy_null", cuLinkDestroy(NULL));
}

CASE(link_logs)
{
    char info[4096] = "old", errors[4096] = "old";
    CUjit_option options[] = {CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER,
                              CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_LOG_VERBOSE, CU_JIT_WALL_TIME};
    void *values[] = {info, (void *)sizeof info, errors, (void *)sizeof errors, (void *)1, NULL}, *image;
    CUlinkState link;
    start();
    MUST(cuLinkCreate(6, options, values, &link));
    MUST(add_text(link, CU_JIT_INPUT_PTX, caller));
    result("undefined", cuLinkComplete(link, &image, NULL));
    truth("names_the_symbol", strstr(errors, "twice") != NULL);
    truth("error_size", (size_t)values[3] == strlen(errors));
    values[1] = values[3] = (void *)sizeof info;
    MUST(cuLinkCreate(6, options, values, &link));
    MUST(add_text(link, CU_JIT_INPUT_PTX, PTX_HEAD PTX_EMPTY));
    MUST(cuLinkComplete(link, &image, NULL));
    truth("reports_registers", strstr(info, "registers") != NULL);
    truth("info_size", (size_t)values[1] == strlen(info));
    text("no_errors", errors);
    truth("took_time", *(float *)&values[5] > 0);
}

static CUresult attribute_with(int *n, CUfunction_attribute attribute, CUjit_option option, size_t value)
{
    CUmodule module;
    return cuModuleLoadDataEx(&module, read_file("text.ptx", NULL), 1, &option, (void **)&value)
        ?: cuFuncGetAttribute(n, attribute, function_in(module, "hungry"));
}

static CUresult load_with(CUjit_option option, size_t value)
{
    CUmodule module;
    return cuModuleLoadDataEx(&module, PTX_HEAD PTX_EMPTY, 1, &option, (void **)&value);
}

CASE(options)
{
    CUmodule module;
    int n;
    start();
    NUMBER("max_registers", attribute_with(&n, CU_FUNC_ATTRIBUTE_NUM_REGS, CU_JIT_MAX_REGISTERS, 40), n);
    TRUTH("threads_per_block", attribute_with(&n, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_JIT_THREADS_PER_BLOCK, 1024), n == 1024);
    NUMBER("max_threads", attribute_with(&n, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_JIT_MAX_THREADS_PER_BLOCK, 64), n);
    static const CUjit_option switches[] = {CU_JIT_TARGET_FROM_CUCONTEXT, CU_JIT_GENERATE_DEBUG_INFO, CU_JIT_GENERATE_LINE_INFO,
        CU_JIT_CACHE_MODE, CU_JIT_FALLBACK_STRATEGY, CU_JIT_FTZ, CU_JIT_POSITION_INDEPENDENT_CODE, CU_JIT_MIN_CTA_PER_SM,
        CU_JIT_OVERRIDE_DIRECTIVE_VALUES, CU_JIT_SPLIT_COMPILE};
    for (int i = 0; i < 10; i++) result(LABEL("option_%d", switches[i]), load_with(switches[i], 1));
    result("unknown_option", load_with(99, 0));
    result("no_registers", load_with(CU_JIT_MAX_REGISTERS, 0));
    result("log_without_size", load_with(CU_JIT_INFO_LOG_BUFFER, (size_t)&n));
    result("size_without_log", load_with(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 4));
    result("level_5", load_with(CU_JIT_OPTIMIZATION_LEVEL, 5));
    result("own_target", load_with(CU_JIT_TARGET, CU_TARGET_COMPUTE_90));
    result("specific_target", load_with(CU_JIT_TARGET, CU_TARGET_COMPUTE_90A));
    result("other_target", load_with(CU_JIT_TARGET, CU_TARGET_COMPUTE_100));
    result("cache_mode_3", load_with(CU_JIT_CACHE_MODE, 3));
    result("fallback_2", load_with(CU_JIT_FALLBACK_STRATEGY, 2));
    result("null_arrays", cuModuleLoadDataEx(&module, PTX_HEAD PTX_EMPTY, 1, NULL, NULL));
}

CASE(short_log)
{
    CUmodule module;
    char log[16];
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER};
    void *values[] = {(void *)8, memset(log, '#', sizeof log)};
    start();
    result("load", cuModuleLoadDataEx(&module, PTX_HEAD "nonsense", 2, options, values));
    number("length", strnlen(log, sizeof log));
    number("size", (size_t)values[0]);
    truth("stays_inside", log[8] == '#');
}
