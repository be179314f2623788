"""CuPy: each result is compared with NumPy's."""

import os
import subprocess
import sys
import unittest

import cupy as cp
import numpy as np

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def agree(function, *inputs):
    """`function` takes NumPy or CuPy and the inputs, and gives a list of arrays."""
    results = function(cp, *map(cp.asarray, inputs))
    for actual, expected in zip(results, function(np, *inputs)):
        np.testing.assert_allclose(actual.get(), expected, rtol=1e-4, atol=1e-4)


class CuPy(unittest.TestCase):
    def test_arrays(self):
        a = floats(30, 40)
        agree(lambda xp, a: [a * 2 + xp.arange(40), xp.exp(a), a.T.copy(), a[::2, 3:9]], a)
        agree(lambda xp, a: [a[a > 1], xp.concatenate([a, a]), xp.zeros(9), a.astype("f2")], a)

    def test_reductions(self):
        agree(lambda xp, a: [a.sum(), a.max(), a.argmin(), a.sum(0), a.mean(1)], floats(60, 90))

    def test_sorting(self):
        agree(lambda xp, a: [xp.sort(a), xp.argsort(a, kind="stable")], floats(6000))
        agree(lambda xp, a: [xp.sort(a, axis=1)], floats(8, 50))

    def test_scans(self):
        counts = RANDOM.integers(100, size=(50, 100))
        agree(lambda xp, a: [xp.cumsum(a), xp.cumsum(a, axis=1)], counts)

    def test_raw_kernel(self):
        source = """
        extern "C" __global__ void reverse_blocks(const float *in, float *out, float scale) {
            extern __shared__ float tile[];
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            tile[threadIdx.x] = in[i];
            __syncthreads();
            out[i] = scale * tile[blockDim.x - 1 - threadIdx.x];
        }"""
        a, result = floats(5, 96), cp.zeros((5, 96), "f4")
        kernel = cp.RawKernel(source, "reverse_blocks")
        kernel((5,), (96,), (cp.asarray(a), result, np.float32(3)), shared_mem=96 * 4)
        np.testing.assert_array_equal(result.get(), 3 * a[:, ::-1])

    def test_matrix_products(self):
        agree(lambda xp, a, b: [a @ b, a @ b[:, 0]], floats(40, 70), floats(70, 50))

    def test_double_matrix_product(self):
        agree(lambda xp, a, b: [a @ b], *RANDOM.standard_normal((2, 40, 40)))

    def test_fft(self):
        agree(lambda xp, a: [xp.fft.fft(a), xp.fft.irfft(xp.fft.rfft(a))], floats(256))
        agree(lambda xp, a: [xp.fft.fft2(a)], RANDOM.standard_normal((12, 20)))

    def test_fft_with_only_the_wheels(self):
        # cuFFT loads PTX, so the driver must find a compiler that no variable names.
        hidden = ("CUDA_HOME", "LD_LIBRARY_PATH", "PATH")
        env = {name: value for name, value in os.environ.items() if name not in hidden}
        env["LD_LIBRARY_PATH"] = os.environ["TRITON_LIBCUDA_PATH"]
        subprocess.run(
            [sys.executable, "-m", "unittest", __name__ + ".CuPy.test_fft"], env=env, check=True
        )

    def test_random_numbers(self):
        # NumPy has another generator, so compare distributions, and repeat a seed.
        quantiles = np.linspace(0.1, 0.9, 9)
        for name in ("rand", "randn"):
            first, again = (getattr(cp.random.RandomState(1), name)(20_000).get() for _ in "12")
            np.testing.assert_array_equal(first, again)
            expected = np.quantile(getattr(np.random.RandomState(1), name)(20_000), quantiles)
            np.testing.assert_allclose(np.quantile(first, quantiles), expected, atol=0.06)
