"""scripts/test-frameworks, on a made-up suite in place of a framework's."""

import sys

from tests.support import BUILD, ROOT, InFolder, run

SUITE = """
import os, time, unittest
class Suite(unittest.TestCase):
    def test_1_crash(self): os.abort()
    def test_2_hang(self): time.sleep(1000)
    def test_3_fail(self): self.fail("a wrong result")
    def test_4_skip(self): self.skipTest("a reason")
    def test_5_pass(self): self.assertIn("libcuda.so.1", os.environ["LD_PRELOAD"])
"""


class Frameworks(InFolder):
    def test_a_crash_or_a_hang_costs_only_its_own_test(self):
        self.write("triton-1.2.dist-info/METADATA", "Name: triton\nVersion: 1.2\n")
        self.write("made_up.py", SUITE)
        script = f'#!/bin/sh\nPYTHONPATH="{self.folder}" exec "{sys.executable}" "$@"\n'
        shown = run(
            *(ROOT / "scripts/test-frameworks", "triton", "--tests", "made_up", "--timeout", "3"),
            *("--gpu", "soft", "--driver", "ferrule", "--from", BUILD),
            *("--python", self.write("python", script, 0o755)),
            status=1,
        ).stdout
        for line in (
            "CRASHED: made_up.Suite.test_1_crash",
            "TIMEOUT: made_up.Suite.test_2_hang",
            "AssertionError: a wrong result",
            "1 skipped: a reason",
            "\n1 passed, 3 failed\n",
        ):
            self.assertIn(line, shown)
