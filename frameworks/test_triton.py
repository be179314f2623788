"""Triton: each result is compared with PyTorch's on the CPU."""

import unittest

import torch
import triton
import triton.language as tl


@triton.jit
def add(a, b, out, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < count) + tl.load(b + i, i < count), i < count)


@triton.jit
def softmax(rows, out, width, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * width, tl.arange(0, BLOCK)
    row = tl.load(rows + start + i, i < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + start + i, weights / tl.sum(weights), i < width)


@triton.jit
def product(a, b, out, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)
    tl.store(out + places, tl.dot(tl.load(a + places), tl.load(b + places)))


class Triton(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_vector_add(self):
        (a, b), out = torch.randn(2, 5000), torch.empty(5000, device="cuda")
        add[(triton.cdiv(5000, 1024),)](a.cuda(), b.cuda(), out, 5000, BLOCK=1024)
        torch.testing.assert_close(out.cpu(), a + b)

    def test_softmax(self):
        rows, out = torch.randn(17, 781), torch.empty(17, 781, device="cuda")
        softmax[(17,)](rows.cuda(), out, 781, BLOCK=1024)
        torch.testing.assert_close(out.cpu(), rows.softmax(1))

    def test_half_product(self):
        (a, b), out = torch.randn(2, 64, 64).half(), torch.empty(64, 64, device="cuda")
        product[(1,)](a.cuda(), b.cuda(), out, SIZE=64)
        torch.testing.assert_close(out.cpu(), a.float() @ b.float(), rtol=1e-4, atol=1e-4)
