// The benchmark's kernels: loaded as a cubin for the driver API, and linked in for the runtime's row.

extern "C" __global__ void four_parameters(unsigned *out, unsigned a, unsigned b, float c)
{
    *out = a + b + unsigned(c);
}

// Keeps an SM busy, and reports its clock in MHz.
extern "C" __global__ void warm_up(unsigned *megahertz, unsigned milliseconds)
{
    unsigned long long first, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(first));
    long long cycles = clock64();
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - first < milliseconds * 1000000ull);
    *megahertz = (clock64() - cycles) * 1000 / (now - first);
}

extern "C" int launch_through_runtime(void *stream, unsigned *out)
{
    four_parameters<<<1, 1, 0, cudaStream_t(stream)>>>(out, 1, 2, 3);
    return cudaPeekAtLastError();
}
