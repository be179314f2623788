// cuRAND: three generators on the GPU give the numbers that their host versions give.
#include <curand.h>

#include "support.h"

enum { COUNT = 4096 };
static float actual[COUNT], expected[COUNT];

static void compare(const char *name, curandRngType_t kind) {
    float *device = upload(actual, sizeof actual);
    curandGenerator_t gpu, cpu;
    MUST(curandCreateGenerator(&gpu, kind));
    MUST(curandCreateGeneratorHost(&cpu, kind));

    MUST(curandGenerateUniform(gpu, device, COUNT));
    MUST(curandGenerateUniform(cpu, expected, COUNT));
    download(actual, device, sizeof actual);
    for (int i = 0; i < COUNT; i++) expect(name, i, actual[i], expected[i], 1e-6);

    MUST(curandGenerateNormal(gpu, device, COUNT, 0, 1));
    MUST(curandGenerateNormal(cpu, expected, COUNT, 0, 1));
    download(actual, device, sizeof actual);
    for (int i = 0; i < COUNT; i++) expect(name, i, actual[i], expected[i], 1e-3);

    MUST(curandDestroyGenerator(gpu));
    MUST(curandDestroyGenerator(cpu));
}

int main(void) {
    compare("Philox", CURAND_RNG_PSEUDO_PHILOX4_32_10);
    compare("Sobol", CURAND_RNG_QUASI_SOBOL32);
    compare("XORWOW", CURAND_RNG_PSEUDO_XORWOW);
}
