"""Tests of a PyTorch extension, with nothing of Ferrule's in them. Building it needs nvcc and g++.

pip install torch ninja pytest
pytest --ferrule-check
"""

from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension


@pytest.fixture(scope="session")
def softplus():
    sources = [str(Path(__file__).with_name(name)) for name in ("binding.cpp", "softplus.cu")]
    # With -lineinfo, a finding names its line.
    cpp_extension.load("example", sources, extra_cuda_cflags=["-lineinfo"], is_python_module=False)
    return torch.ops.example.softplus


@pytest.mark.parametrize("shape", [(0,), (1,), (257,), (30, 100)])
def test_agrees_with_the_cpu(softplus, shape):
    x = torch.linspace(-30, 30, torch.Size(shape).numel()).reshape(shape)
    torch.testing.assert_close(softplus(x.cuda()).cpu(), torch.nn.functional.softplus(x))
