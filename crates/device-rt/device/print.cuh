// Records for printf and assert. They hold copies of their strings, so the host can format them
// after the module is unloaded or the GPU has faulted.
#pragma once
#include "ring.cuh"

// Reads the next of a call's arguments, which are packed at their natural alignment.
template <class T>
__device__ __forceinline__ T next_argument(const char *&arguments)
{
    const T *value = (const T *)(((u64)arguments + sizeof(T) - 1) & -sizeof(T));
    arguments = (const char *)(value + 1);
    return *value;
}

// Whether the character `c` is in the literal `set`. It compiles to comparisons alone: the
// caller's module owns the constant banks, so there can be no table.
template <int N>
__device__ __forceinline__ bool is_one_of(u32 c, const char (&set)[N])
{
    bool found = false;
#pragma unroll
    for (int i = 0; i < N - 1; i++) found |= c == (u8)set[i];
    return found;
}

// Puts the format, then a word for each argument. A string's word says whether it is there, and
// its text follows. src/format.rs must read a format in the same way. Returns the argument count.
template <class Sink>
__device__ __forceinline__ int put_printf(Sink &sink, const char *format, const char *arguments)
{
    constexpr u32 UNLIMITED = ~0u;
    put_text(sink, format);
    int count = 0;
    bool in_conversion = false, wide = false;
    u32 precision = UNLIMITED;
#pragma unroll 1
    for (u32 c; (c = (u8)*format) != 0; format++) {
        if (!in_conversion) {
            in_conversion = c == '%';
            wide = false;
            precision = UNLIMITED;
        } else if (c == '.') {
            precision = 0;
        } else if (c - '0' < 10) {
            if (precision != UNLIMITED) precision = precision * 10 + (c - '0');
        } else if (is_one_of(c, "lLzjt")) {
            wide = true;
        } else if (!is_one_of(c, "-+ #'h")) {
            in_conversion = c == '*';
            bool integer = is_one_of(c, "diouxX");
            u64 value;
            if (is_one_of(c, "*c") || (integer && !wide)) value = next_argument<u32>(arguments);
            else if (integer || is_one_of(c, "aAeEfFgGnps")) value = next_argument<u64>(arguments);
            else continue;
            count++;
            sink.put(value);
            if (c == '*' && precision != UNLIMITED) precision = (int)value < 0 ? UNLIMITED : value;
            if (c == 's' && value) put_text(sink, (const char *)value, precision);
        }
    }
    return count;
}

// Puts what `format_assertion` in src/format.rs reads.
template <class Sink>
__device__ __forceinline__ void put_assertion(Sink &sink, const char *message, const char *file,
                                              u32 line, const char *function)
{
    sink.put(line);
    sink.put(blockIdx.x);
    sink.put(blockIdx.y);
    sink.put(blockIdx.z);
    sink.put(threadIdx.x);
    sink.put(threadIdx.y);
    sink.put(threadIdx.z);
    put_text(sink, file, file ? ~0u : 0);
    put_text(sink, function, function ? ~0u : 0);
    put_text(sink, message, message ? ~0u : 0);
}
