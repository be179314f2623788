"""Measures the soft GPU with one and two threads, in turns with another build and with the CPU."""

from __future__ import annotations

import argparse
import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import bed, process, project
from harness.bed import Bed, Driver
from harness.program import Program
from harness.project import HarnessError

KERNELS = Program(project.ROOT / "benchmarks" / "soft_gpu.cu", flags=("-ldl",))
PROGRAMS = project.ROOT / "benchmarks" / "soft_gpu_programs.py"
WORKLOADS = ("sgemm", "hgemm", "add", "fft", "compile", "resnet", "sph", "llama")
TIME_LIMIT = 900
SMALL_RUNS = 100
# The other columns of --check, each with its options for `ferrule check`.
CHECKING = {"no races": ("--only", "memory,uninitialised,barriers"), "all checks": ()}


@dataclass(frozen=True)
class Setup:
    name: str
    bed: Bed
    threads: int
    device: str = "cuda"
    check_options: tuple[str, ...] | None = None

    def run(self, command: Sequence[str | Path], times: int = 1) -> process.Outcome:
        """A shell does the repeating, since Python notices an exit some milliseconds late."""
        loop = ["sh", "-ec", f'for _ in $(seq {times}); do "$@"; done', "-"]
        # A program that is linked with a driver needs one to start, even for the CPU.
        launcher = self.bed.launcher(Driver.FERRULE)
        if self.check_options is not None:
            launcher = [*self.bed.ferrule("check", Driver.FERRULE), *self.check_options, "--"]
        variables = {**self.bed.environment(), "SOFTGPU_THREADS": str(self.threads)}
        outcome = process.run([*loop, *launcher, *command], timeout=TIME_LIMIT, env=variables)
        if outcome.status != 0:
            raise HarnessError(f"exit {outcome.ending}\n{outcome.stdout}{outcome.stderr}")
        return outcome


def measure_kernels(setup: Setup) -> dict[str, float]:
    program = KERNELS.build(setup.bed.link_folder)
    rate, processor_rate, idle, fill, copy = map(float, setup.run([program]).stdout.split())
    small = setup.run([program, "small"], SMALL_RUNS).seconds / SMALL_RUNS
    return {
        "million warp instructions a second": rate / 1e6,
        "the same, of processor time": processor_rate / 1e6,
        "idle, percent of a core": idle * 100,
        "fill of 256 MiB, processor's ms": fill * 1e3,
        "copy of 256 MiB, processor's ms": copy * 1e3,
        "one small kernel, start to exit, ms": small * 1e3,
    }


def report(name: str, setups: Sequence[Setup], options: argparse.Namespace) -> None:
    """Prints the medians of one workload, with a column for each setup."""
    figures: defaultdict[tuple[str, Setup], list[float]] = defaultdict(list)
    digests: defaultdict[Setup, set[str]] = defaultdict(set)
    for setup in [*setups] * options.rounds:
        if name != "kernels":
            printed = setup.run([options.python, PROGRAMS, name, setup.device]).stdout
            seconds, used, digest = printed.splitlines()[-1].split()
            figures[f"{name}, seconds", setup].append(float(seconds))
            figures[f"{name}, processor's seconds", setup].append(float(used))
            digests[setup].add(digest)
        elif setup.device == "cuda":
            for row, value in measure_kernels(setup).items():
                figures[row, setup].append(value)
    for row in dict.fromkeys(row for row, _ in figures):
        cells = (figures[row, setup] for setup in setups)
        print_row(row, [f"{median(values):.3g}" if values else "" for values in cells])
    if digests:
        found = (digests[setup] for setup in setups)
        print_row(f"{name}, digest", [min(it) if len(it) == 1 else "varies" for it in found])


def print_row(title: str, cells: Sequence[str]) -> None:
    print(f"{title:36}", *(f"{cell:>11}" for cell in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/soft-gpu", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"kernels (the default), or of {', '.join(WORKLOADS)}")
    add("--python", default="python3", help="one with torch, transformers, warp and gguf")
    add("--from", dest="builds", action="append", type=Path, metavar="FOLDER")
    add("--against", type=Path, metavar="FOLDER", help="another build, to run on one thread")
    add("--check", action="store_true", help="measure the checker's cost, on one thread")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.set_defaults(gpu="soft", driver="ferrule")
    options = parser.parse_args()
    if unknown := set(options.workloads) - {"kernels", *WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    with contextlib.ExitStack() as beds:
        own = beds.enter_context(bed.prepare(options))
        setups = [Setup("one core", own, 1), Setup("two cores", own, 2)]
        if options.check:
            setups[1:] = (Setup(name, own, 1, check_options=it) for name, it in CHECKING.items())
        if options.against:
            if not (options.against / "libsoftgpu.so").exists():
                raise HarnessError(f"{options.against} has no libsoftgpu.so")
            # An older build may lack a file that no workload uses.
            options.builds = [options.against, own.folder]
            setups.append(Setup("other build", beds.enter_context(bed.prepare(options)), 1))
        if set(options.workloads) - {"kernels"} and not options.check:
            setups.append(Setup("CPU alone", own, 1, "cpu"))
        print_row("", [setup.name for setup in setups])
        for name in options.workloads or ["kernels"]:
            report(name, setups, options)
    return 0


if __name__ == "__main__":
    project.run_main(main)
