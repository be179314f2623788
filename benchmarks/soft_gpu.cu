// Prints the soft GPU's warp instructions for a matrix product, a second and a second of processor time;
// the share of a core that it takes while idle; and the processor's seconds for a fill and for a copy of
// 256 MiB. With an argument, it only runs one small kernel.
#include <softgpu.h>
#include <time.h>
#include <unistd.h>

#include "../crates/sass/benches/kernels.cu"
#include "check.h"

static double seconds(clockid_t clock)
{
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char **)
{
    if (argc > 1) {
        DeviceArray<float> ones(std::vector<float>(32, 1)), sums(32);
        vector_add<<<1, 32>>>(ones.data, ones.data, sums.data, 32);
        return sums.read() != std::vector<float>(32, 2);
    }
    constexpr int SIDE = 1024, TILE = 32;
    DeviceArray<float> ones(std::vector<float>(SIDE * SIDE, 1)), c(std::vector<float>(SIDE * SIDE));
    auto counter = reinterpret_cast<decltype(&softgpu_counter)>(softgpu_find("softgpu_counter"));
    auto multiply = [&](int rows) {
        product_32x32<<<dim3(SIDE / TILE, rows), dim3(TILE, TILE)>>>(ones.data, ones.data, c.data, SIDE);
        MUST(cudaDeviceSynchronize());
    };
    MUST(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));  // So that waiting takes no core.
    multiply(1);
    double before = counter("instructions"), start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    multiply(SIDE / TILE);
    double executed = counter("instructions") - before;
    printf("%f %f\n", executed / (seconds(CLOCK_MONOTONIC) - start), executed / (seconds(CLOCK_PROCESS_CPUTIME_ID) - used));
    if (c.read() != std::vector<float>(SIDE * SIDE, SIDE)) return 1;

    usleep(100000);
    used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    sleep(1);
    printf("%f\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - used);

    constexpr size_t BYTES = 256 << 20;
    DeviceArray<char> from(BYTES), to(BYTES);
    for (bool is_timed : {false, true})  // The first round makes Linux provide the pages.
        for (bool is_copy : {false, true}) {
            used = seconds(CLOCK_PROCESS_CPUTIME_ID);
            MUST(is_copy ? cudaMemcpy(to.data, from.data, BYTES, cudaMemcpyDefault) : cudaMemset(from.data, 1, BYTES));
            MUST(cudaDeviceSynchronize());
            if (is_timed) printf("%f\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - used);
        }
}
