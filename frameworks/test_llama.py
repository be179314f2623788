"""llama.cpp's CUDA back end against its CPU one. Its programs must be on the path."""

import csv
import functools
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import gguf
from random_llama import write_model

# Idle threads of llama.cpp spin, and the soft GPU needs the cores.
ON_GPU, ON_CPU = ("--n-gpu-layers", "99", "--threads", "1"), ("--device", "none", "--threads", "1")


def run(program, *arguments):
    if not shutil.which(program):
        raise unittest.SkipTest(f"{program} is not on the path")
    done = subprocess.run(
        [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    failures = [line for line in done.stdout.splitlines() if "FAIL" in line]
    assert done.returncode == 0, "\n".join([*failures[:20], done.stderr[-2000:]])
    return done


class Model(unittest.TestCase):
    def on_both(self, kind, program, *arguments):
        with tempfile.TemporaryDirectory() as folder:
            write_model(path := Path(folder, "model.gguf"), gguf.GGMLQuantizationType[kind])
            gpu, cpu = (run(program, "-m", path, *arguments, *on) for on in (ON_GPU, ON_CPU))
        self.assertRegex(gpu.stderr, r"CUDA0 model buffer size")
        return gpu, cpu

    def test_it_generates_the_cpus_tokens(self):
        greedy = "--temp", "0", "--predict", "16", "--ignore-eos", "--no-display-prompt"
        arguments = "--prompt", "Once", "--no-warmup", *greedy
        # With flash attention and fusion, build 7880 has blocks overwrite each other's input.
        for attention, variables in (("off", {}), ("on", {"GGML_CUDA_DISABLE_FUSION": "1"})):
            with self.subTest(attention), mock.patch.dict(os.environ, variables):
                gpu, cpu = self.on_both("F16", "llama-completion", *arguments, "-fa", attention)
                self.assertGreater(len(set(cpu.stdout)), 3)
                self.assertEqual(gpu.stdout, cpu.stdout)

    def test_perplexity(self):
        text = "--prompt", "The quick brown fox jumps over the lazy dog. " * 3, "--ctx-size", "64"
        for kind in ("F16", "Q8_0", "Q4_0"):
            with self.subTest(kind):
                both = self.on_both(kind, "llama-perplexity", *text, "-b", "64", "--no-warmup")
                gpu, cpu = (float(re.search(r"PPL = (\S+)", done.stderr)[1]) for done in both)
                self.assertAlmostEqual(gpu / cpu, 1, delta=0.02)


class Operators(unittest.TestCase):
    """llama.cpp's own tests: one here for all the cases of each operator."""

    def check(self, operator):
        # Build 7880 may replay one case's graph for the next, if only their parameters differ.
        with mock.patch.dict(os.environ, GGML_CUDA_DISABLE_GRAPHS="1"):
            printed = run("test-backend-ops", "test", "-b", "CUDA0", "-o", operator).stdout
        self.assertRegex(printed, r"\b([1-9]\d*)/\1 tests passed")


if shutil.which("test-backend-ops"):
    listing = run("test-backend-ops", "support", "-b", "CUDA0", "--output", "csv").stdout
    cases = csv.DictReader(listing.splitlines())
    for operator in {case["op_name"] for case in cases if case["supported"] == "1"}:
        setattr(Operators, f"test_{operator}", functools.partialmethod(Operators.check, operator))
