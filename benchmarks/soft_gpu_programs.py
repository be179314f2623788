"""Runs one everyday workload, on "cuda" or "cpu", for `benchmarks/soft-gpu`.

It prints the seconds that passed, the processor's seconds, and a digest of the result's bits.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], bytes]
"""Does what is timed, and returns the result."""

SIDE = 1024


def seeded_torch() -> Any:
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(int(os.environ["SOFTGPU_THREADS"]))
    torch.backends.cudnn.allow_tf32 = False
    return torch


def bits(tensor: Any) -> bytes:
    return bytes(tensor.detach().cpu().numpy().tobytes())


def warmed(work: Work) -> Work:
    work()
    return work


def product(device: str, dtype: str) -> Work:
    """Four products. The CPU's are in float32, whatever the type."""
    torch = seeded_torch()
    kind = getattr(torch, dtype if device == "cuda" else "float32")
    a, b = (torch.randn(SIDE, SIDE).to(kind).to(device) for _ in range(2))
    bits(a @ b)
    return lambda: bits([a @ b for _ in range(4)][-1])


def repeated(device: str, operation: Callable[[Any, Any, Any], Any]) -> Work:
    """Forty times `operation(torch, a, b)`, on matrices of 16 MiB."""
    torch = seeded_torch()
    a, b = (torch.randn(2 * SIDE, 2 * SIDE).to(device) for _ in range(2))

    def work() -> bytes:
        for _ in range(40):
            result = operation(torch, a, b)
        return bits(result[0])

    return warmed(work)


def compile_cold(device: str) -> Work:
    """Compiles a small model, and runs it forwards and backwards."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch = seeded_torch()
    nn = torch.nn
    layers = nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 10), nn.Softmax(-1)
    model, x = nn.Sequential(*layers).to(device), torch.randn(32, 64).to(device)

    def work() -> bytes:
        y = torch.compile(model)(x)
        y.square().sum().backward()
        return bits(y)

    return work


def resnet(device: str) -> Work:
    """ResNet-50 forwards, on one image."""
    torch = seeded_torch()
    from transformers import ResNetConfig, ResNetModel

    torch.set_grad_enabled(False)
    model = ResNetModel(ResNetConfig()).eval().to(device)
    image = torch.randn(1, 3, 224, 224).to(device)
    return warmed(lambda: bits(model(image).pooler_output))


def sph(device: str) -> Work:
    """A fifth of a frame of Warp's example of smoothed particle hydrodynamics."""
    import warp
    from warp.examples.core.example_sph import Example

    warp.set_device(device)
    example = Example(stage_path=None)
    example.sim_step_to_frame_ratio //= 5
    example.x.numpy()

    def work() -> bytes:
        example.step()
        return bytes(example.x.numpy().tobytes())

    return work


def llama(device: str) -> Work:
    """llama.cpp from start to exit: 32 tokens from a Llama of 50 million weights in Q4_0."""
    sys.path.append(str(Path(__file__).parents[1] / "frameworks"))
    import gguf
    from random_llama import write_model

    path = Path(tempfile.mkdtemp(), "model.gguf")
    write_model(path, gguf.GGMLQuantizationType.Q4_0, width=768, hidden=2048, layers=7, heads=12)
    place = "--n-gpu-layers 99 --threads 1"
    if device == "cpu":
        place = f"--device none --threads {os.environ['SOFTGPU_THREADS']}"
    options = f"{place} --temp 0 --predict 32 --ignore-eos --no-warmup --flash-attn off"
    command = [
        "llama-completion",
        "-m",
        str(path),
        "--prompt",
        "Once upon a time",
        *options.split(),
    ]
    # This leaves the kernels that the driver compiles from PTX in its cache.
    subprocess.check_output([*command, "--predict", "2"], stdin=subprocess.DEVNULL)
    return lambda: subprocess.check_output(command, stdin=subprocess.DEVNULL)


WORKLOADS: dict[str, Callable[[str], Work]] = {
    "sgemm": lambda device: product(device, "float32"),
    "hgemm": lambda device: product(device, "float16"),
    "add": lambda device: repeated(device, lambda _, a, b: a + b),
    "fft": lambda device: repeated(device, lambda torch, a, _: torch.fft.rfft(a)),
    "compile": compile_cold,
    "resnet": resnet,
    "sph": sph,
    "llama": llama,
}


def processor_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main(name: str, device: str) -> None:
    work = WORKLOADS[name](device)
    start, used = time.perf_counter(), processor_seconds()
    digest = zlib.crc32(work())
    print(f"\n{time.perf_counter() - start} {processor_seconds() - used} {digest:08x}")


if __name__ == "__main__":
    main(*sys.argv[1:])
