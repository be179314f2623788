"""A Triton kernel and its test, with nothing of Ferrule's in them.

pip install torch pytest
pytest --ferrule-check --ferrule-chip a100
"""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def layer_norm(rows, out, width, BLOCK: tl.constexpr):
    start, column = tl.program_id(0) * width, tl.arange(0, BLOCK)
    inside = column < width
    x = tl.load(rows + start + column, inside, other=0.0)
    centred = tl.where(inside, x - tl.sum(x) / width, 0.0)
    deviation = tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(out + start + column, centred / deviation, inside)


@pytest.mark.parametrize("width", [64, 781])
def test_agrees_with_the_cpu(width):
    rows = torch.randn(9, width, generator=torch.Generator().manual_seed(0))
    out = torch.empty_like(rows, device="cuda")
    layer_norm[(len(rows),)](rows.cuda(), out, width, BLOCK=triton.next_power_of_2(width))
    torch.testing.assert_close(out.cpu(), torch.nn.functional.layer_norm(rows, [width]))
