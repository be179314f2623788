"""Time and peak memory from `import torch` to a first result. Run it under each driver."""

import importlib
import resource
import time

START = time.perf_counter()


def report(stage: str) -> None:
    wall, cpu = time.perf_counter() - START, time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{stage:14} {wall:6.2f} s {cpu:6.2f} s of CPU {peak:6.0f} MiB")


torch = importlib.import_module("torch")
report("import")
ones = torch.ones(8, 8, device="cuda")
assert (ones * 2).sum().item() == 128
report("first result")
assert (ones @ ones).sum().item() == 512
report("first product")
