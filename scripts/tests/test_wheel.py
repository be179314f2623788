"""The wheel, in a new environment that has no compiler and knows no checkout."""

import functools
import os
import shutil
import textwrap
import xml.etree.ElementTree as ET

from harness import project
from tests.installed import Environment, packages
from tests.support import BUILD, ROOT, InFolder, needs, run


@functools.cache
def environment():
    return Environment(f"{packages()[0]}[ptx]", "pytest", "pytest-xdist")


class WithClient(InFolder):
    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "scripts/tests/client.py", self.folder)

    def start(self, *command, **how):
        return environment().run(*command, cwd=self.folder, **how)


class Wheel(WithClient):
    def test_a_program_of_ptx_runs(self):
        env = {"FERRULE_LOG": "jit=debug"}
        done = self.start("ferrule", "run", "--", "python", "client.py", env=env)
        self.assertEqual(done.stdout, "NVIDIA H100 80GB HBM3 42\n")
        self.assertIn("site-packages/nvidia/cu13/bin/ptxas", done.stderr)
        self.assertIn("GPU 0: Tesla T4", self.start("ferrule", "smi", "--chip=t4", "-L").stdout)

    @needs("auditwheel")
    def test_the_tag_is_true(self):
        wheel = packages()[0]
        tag = wheel.stem.rpartition("-")[2]
        self.assertIn(f'"{tag}"', run("auditwheel", "show", wheel).stdout)
        if os.environ.get("CI"):
            self.assertIn("manylinux_2_28", tag)

    def test_a_program_links_with_it(self):
        prefix, client = environment().prefix, self.folder / "client"
        source, library = ROOT / "examples/user_event.c", f"{prefix}/lib/ferrule"
        includes = [f"-I{prefix}/include", f"-I{project.toolkit()}/include"]
        run("cc", source, *includes, f"-L{library}", "-lcuda", "-pthread", "-o", client)
        self.assertTrue(self.start("ferrule", "run", client).stdout)

    def test_from_a_git_url(self):
        bare = Environment()
        install = ("pip", "install", "--no-cache-dir", f"git+file://{ROOT}")
        bare.run("python", "-m", *install, env={"FERRULE_BUILD": BUILD}, has_tools=True)
        self.assertIn("GPU 0", bare.run("ferrule", "smi", "-L").stdout)


class Python(WithClient):
    def python(self, code, **how):
        return self.start("python", "-c", "import ferrule, client\n" + textwrap.dedent(code), **how)

    def test_enable_serves_the_process_and_its_children(self):
        done = self.python("""
            import subprocess
            for _ in range(2):
                ferrule.enable(gpu="soft", chip="a100")
            print(client.Gpu().name(), flush=True)
            subprocess.run(["python", "client.py"])
        """)
        self.assertRegex(done.stdout, r"^NVIDIA A100.*\nNVIDIA A100.* 42\n$")

    def test_enable_says_what_is_wrong(self):
        self.write("torch.py", "")
        for code, message in {
            "import torch; ferrule.enable()": "too late for ferrule.enable(): torch has been",
            "ferrule.enable(chip='t4'); ferrule.enable(chip='b200')": "with SOFTGPU_CHIP=t4",
            "ferrule.enable(chip='voodoo')": "possible values: t4",
            "ferrule.UserEvent()": "does not run on Ferrule",
        }.items():
            self.assertIn(message, self.python(code, status=1).stderr)

    def test_user_events_and_masks(self):
        self.python("""
            ferrule.enable()
            with ferrule.UserEvent() as event:
                gpu = client.Gpu()
                stream = gpu.get("cuStreamCreate", 0)
                event.wait(stream.value)
                gpu.store(stream=stream)
                assert not event.query() and gpu.cuda.cuStreamQuery(stream) == 600
                event.signal()
                assert event.query() and gpu.read() == 42
                event.reset()
                assert not event.query()
            ferrule.set_avoided_tpcs(stream.value, [1, 40])
            assert ferrule.avoided_tpcs(stream.value) == {1, 40}
        """)
        failed = self.python("ferrule.enable(); e = ferrule.UserEvent(); e.wait(7)", status=1)
        self.assertIn("ferruleStreamWaitUserEvent gave CUDA_ERROR_INVALID_HANDLE", failed.stderr)


SUITE = """
import os, pytest, client

@pytest.fixture(scope="session")
def gpu():
    os.mkdir(claim := "claim" + os.environ.get("PYTEST_XDIST_WORKER", ""))
    yield client.Gpu()
    os.rmdir(claim)

@pytest.mark.parametrize("offset", OFFSETS, ids=lambda offset: "bad" if offset else "good")
def test_store(gpu, offset):
    gpu.store(offset)
    assert offset or (gpu.read() == 42 and "A100" in gpu.name())
"""
UNMAPPED = 1 << 44


class Plugin(WithClient):
    def outcomes(self, offsets, *options, status=1, more=""):
        """What each failed test says, by its name, and None for each that passed."""
        self.write("test_it.py", SUITE.replace("OFFSETS", str(offsets)) + more)
        self.start("pytest", "--ferrule-chip=a100", "--junitxml=out.xml", *options, status=status)
        cases = list(ET.parse(self.folder / "out.xml").iter("testcase"))
        self.assertEqual([case for case in cases if case.find("error") is not None], [])
        return {
            case.get("name").replace("test_store", ""): case.findtext("failure") for case in cases
        }

    def test_a_fault_fails_only_its_own_test(self):
        for options in ([], ["-n2"]):
            with self.subTest(options):
                outcomes = self.outcomes([0, UNMAPPED, 0, UNMAPPED, UNMAPPED, 0, 0], *options)
                self.assertEqual(len(outcomes), 7)
                for name, failure in outcomes.items():
                    if "good" in name:
                        self.assertIsNone(failure)
                    else:
                        self.assertIn("CUDA_ERROR_ILLEGAL_ADDRESS", failure)

    def test_a_successor_that_dies_is_replaced(self):
        more = "def test_dies(): os.abort()\ndef test_after(): assert client.Gpu().name()\n"
        outcomes = self.outcomes([UNMAPPED], more=more)
        self.assertIn("ended with status -6", outcomes["test_dies"])
        self.assertIsNone(outcomes["test_after"])

    def test_the_options_can_be_configured_and_are_off_by_default(self):
        self.write("test_it.py", "import os\ndef test(): assert 'LD_PRELOAD' in os.environ")
        self.start("pytest", status=1)
        self.write("pytest.ini", "[pytest]\naddopts = --ferrule")
        self.start("pytest")
        self.assertIn("possible values", self.start("pytest", "--ferrule-chip=x", status=2).stderr)
