// cuBLAS in float32: a matrix product on a stream, AXPY and a dot product.
#include <cublas_v2.h>

#include "support.h"

enum { M = 96, N = 70, K = 50 };
static float a[M * K], b[K * N], c[M * N], result[M * N];

int main(void) {
    randomize(a, M * K);
    randomize(b, K * N);
    randomize(c, M * N);
    float *da = upload(a, sizeof a), *db = upload(b, sizeof b), *dc = upload(c, sizeof c);
    const float alpha = 1.5f, beta = -0.5f;
    cudaStream_t stream;
    cublasHandle_t blas;
    MUST(cudaStreamCreate(&stream));
    MUST(cublasCreate(&blas));
    MUST(cublasSetStream(blas, stream));

    MUST(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, M, N, K, &alpha, da, M, db, K, &beta, dc, M));
    download(result, dc, sizeof result);
    for (int i = 0; i < M * N; i++) {
        double sum = 0;
        for (int k = 0; k < K; k++) sum += (double)a[k * M + i % M] * b[i / M * K + k];
        expect("gemm", i, result[i], alpha * sum + beta * c[i], 1e-4);
    }

    float dot;
    double sum = 0;
    MUST(cublasSaxpy(blas, K * N, &alpha, da, 1, db, 1));
    MUST(cublasSdot(blas, K * N, da, 1, db, 1, &dot));
    for (int i = 0; i < K * N; i++) sum += a[i] * ((double)alpha * a[i] + b[i]);
    expect("dot", 0, dot, sum, 1e-2);
    MUST(cublasDestroy(blas));
}
