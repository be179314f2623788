/* cuMemcpyBatchAsync and cuMemcpy3DBatchAsync. */
#include "places.h"

#define ORDER(when) CU_MEMCPY_SRC_ACCESS_ORDER_##when

CASE(linear)
{
    start();
    CUstream s = new_stream(0);
    CUdeviceptr middle = device_memory(MIB);
    put(middle, MIB, 1);
    CUdeviceptr to[] = {device_memory(100), device_memory(MIB), device_memory(5000)};
    CUdeviceptr from[] = {address(scramble(pinned_memory(100), 100, 2)), middle,
                          address(scramble(plain_memory(5000), 5000, 3))};
    size_t sizes[] = {100, MIB, 5000}, firsts[] = {0, 2};
    CUmemcpyAttributes how[] = {{ORDER(STREAM)}, {ORDER(ANY)}};
    put(to[0], 100, 4);
    result("legacy_stream", cuMemcpyBatchAsync(to, from, sizes, 3, how, firsts, 2, NULL));
    result("empty", cuMemcpyBatchAsync(to, from, sizes, 0, how, firsts, 0, s));
    result("no_attributes", cuMemcpyBatchAsync(to, from, sizes, 3, how, firsts, 0, s));
    result("null_attributes", cuMemcpyBatchAsync(to, from, sizes, 3, NULL, firsts, 2, s));
    result("no_order", cuMemcpyBatchAsync(to, from, sizes, 3, &(CUmemcpyAttributes){0}, firsts, 1, s));
    result("late_start", cuMemcpyBatchAsync(to, from, sizes, 3, how, (size_t[]){1, 2}, 2, s));
    result("beyond", cuMemcpyBatchAsync(to, from, sizes, 3, how, (size_t[]){0, 3}, 2, s));
    result("last_too_long", cuMemcpyBatchAsync(to, from, (size_t[]){100, MIB, 4 * MIB}, 3, how, firsts, 2, s));
    truth("nothing_changed", holds(to[0], 100, 4));
    result("zero_bytes", cuMemcpyBatchAsync(to, from, (size_t[]){0}, 1, how, firsts, 1, s));
    result("copy", cuMemcpyBatchAsync(to, from, sizes, 3, how, firsts, 2, s));
    truth("arrived", holds(to[0], 100, 2) && holds(to[1], MIB, 1) && holds(to[2], 5000, 3));
}

/* The source changes while the stream is held, or after a call that had to read it. */
static void change_source(void *source, CUmemcpySrcAccessOrder order, const char *label)
{
    size_t size = 100 * KIB;
    CUstream s = new_stream(0);
    CUdeviceptr to = device_memory(size), from = address(scramble(source, size, 5));
    open_gate_later(close_gate(s));
    MUST(cuMemcpyBatchAsync(&to, &from, &size, 1, &(CUmemcpyAttributes){order}, &(size_t){0}, 1, s));
    scramble(source, size, 6);
    MUST(cuStreamSynchronize(s));
    text(label, holds(to, size, 5) ? "before the change" : holds(to, size, 6) ? "after the change" : "neither");
}

CASE(source_order)
{
    start();
    change_source(pinned_memory(MIB), ORDER(STREAM), "pinned_in_stream_order");
    change_source(pinned_memory(MIB), ORDER(DURING_API_CALL), "pinned_during_the_call");
    change_source(plain_memory(MIB), ORDER(DURING_API_CALL), "pageable_during_the_call");
}

static CUmemcpy3DOperand rows(const void *pointer, size_t length, size_t height)
{
    return (CUmemcpy3DOperand){CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {address(pointer), length, height}};
}

CASE(boxes)
{
    CUarray array;
    start();
    CUstream s = new_stream(0);
    uint32_t(*sent)[6][10] = scramble(pinned_memory(960), 960, 7), (*found)[2][3] = pinned_memory(48);
    MUST(cuArray3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){8, 5, 4, CU_AD_FORMAT_UNSIGNED_INT32, 1}));
    CUmemcpy3DOperand whole = {CU_MEMCPY_OPERAND_TYPE_ARRAY, .op.array = {array}}, part = whole;
    part.op.array.offset = (CUoffset3D){5, 3, 2};
    CUDA_MEMCPY3D_BATCH_OP in = {rows(sent, 10, 6), whole, {8, 5, 4}, ORDER(STREAM)}, bad;
    CUDA_MEMCPY3D_BATCH_OP out = {part, rows(found, 0, 0), {3, 2, 2}, ORDER(STREAM)};
#define WITH(change) cuMemcpy3DBatchAsync(1, (bad = in, bad.change, &bad), 0, s)
    result("flags", cuMemcpy3DBatchAsync(1, &in, 1, s));
    result("empty", cuMemcpy3DBatchAsync(0, &in, 0, s));
    result("legacy_stream", cuMemcpy3DBatchAsync(1, &in, 0, NULL));
    result("no_order", WITH(srcAccessOrder = 0));
    result("no_height", WITH(extent.height = 0));
    result("too_wide", WITH(extent.width = 9));
    result("short_rows", WITH(src.op.ptr.rowLength = 7));
    result("unknown_operand", WITH(src.type = 3));
    MUST(cuMemcpy3DBatchAsync(1, &in, 0, s));
    MUST(cuMemcpy3DBatchAsync(1, &out, 0, s));
    TRUTH("box", cuStreamSynchronize(s), found[0][0][0] == sent[2][3][5] && found[1][1][2] == sent[3][4][7]);
}
