// What the C programs share. Each exits with status 0 only if every result matched the CPU's.
#pragma once
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// The runtime and all the libraries use 0 for success.
#define MUST(call) must((int)(call), #call)

static inline void must(int status, const char *call) {
    if (status == 0) return;
    fprintf(stderr, "%s gave %d\n", call, status);
    exit(1);
}

static inline void expect(const char *what, int index, double actual, double expected,
                          double tolerance) {
    if (fabs(actual - expected) <= tolerance) return;
    fprintf(stderr, "%s[%d] is %.9g, not %.9g\n", what, index, actual, expected);
    exit(1);
}

static inline void randomize(float *values, int count) {
    for (int i = 0; i < count; i++) values[i] = 2.0f * rand() / RAND_MAX - 1;
}

static inline void *upload(const void *host, size_t bytes) {
    void *device;
    MUST(cudaMalloc(&device, bytes));
    MUST(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
    return device;
}

static inline void download(void *host, const void *device, size_t bytes) {
    MUST(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
}
