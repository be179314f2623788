"""Runs examples/ and the CI recipes from the installed wheel. scripts/test-examples starts this."""

import functools
import json
import shutil

from harness import project
from tests.installed import Environment, packages
from tests.support import BUILD, ROOT, InFolder, run

FRAMEWORKS = ("cmake", "cuda-core", "cupy-cuda13x", "ninja", "pytest", "pyyaml", "torch")
STREAMS = """
import ferrule
ferrule.enable(gpu="soft", chip="a100")
import cuda.core, cupy, torch

assert "A100" in torch.cuda.get_device_name()
device = cuda.core.Device()
device.set_current()
ours, others = torch.cuda.Stream(), [cupy.cuda.Stream(non_blocking=True), device.create_stream()]
x = torch.zeros(4, device="cuda")
torch.cuda.synchronize()
with ferrule.UserEvent() as ready:
    for stream in (ours, *others):
        ferrule.set_avoided_tpcs(stream, range(8))
        assert ferrule.avoided_tpcs(stream) == set(range(8))
        ready.wait(stream)
    with torch.cuda.stream(ours):
        x += 1
    marker = others[1].record()
    assert not (ours.query() or others[0].done or marker.is_done) and x.tolist() == [0] * 4
    ready.signal()
    torch.cuda.synchronize()
    assert others[0].done and marker.is_done and x.tolist() == [1] * 4
"""
POISON = """
import torch
def test_fault(): torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")]
def test_after(): assert torch.ones(4, device="cuda").sum() == 4
"""


@functools.cache
def environment():
    """It is kept, since PyTorch is several gigabytes."""
    made = Environment(*FRAMEWORKS, prefix=ROOT / ".deps/examples")
    made.install("--force-reinstall", packages()[0])
    return made


class Example(InFolder):
    def copy(self, name):
        shutil.copytree(ROOT / "examples" / name, self.folder, dirs_exist_ok=True)

    def spoil(self, name, right, wrong):
        text = (self.folder / name).read_text()
        self.assertIn(right, text)
        self.write(name, text.replace(right, wrong))

    def start(self, *command, env=None, **how):
        caches = {"TORCH_EXTENSIONS_DIR": "extensions", "TRITON_CACHE_DIR": "triton"}
        settings = {name: self.folder / "caches" / path for name, path in caches.items()}
        settings.update(CUDA_HOME=project.toolkit(), CUDACXX=project.toolkit() / "bin/nvcc")
        env = {**settings, **(env or {})}
        return environment().run(*command, env=env, has_tools=True, cwd=self.folder, **how)


class Examples(Example):
    def test_a_pytorch_extension(self):
        self.copy("pytorch-extension")
        self.assertIn("4 passed", self.start("pytest", "--ferrule-check").stdout)
        self.spoil("softplus.cu", "i < count", "i <= count")
        report = self.start("pytest", "--ferrule-check", status=1).stdout
        self.assertRegex(report, r"(?s)out-of-bounds.*softplus.cu:8.*3 failed, 1 passed")

    def test_a_triton_kernel(self):
        self.copy("triton")
        done = self.start("pytest", "--ferrule-check", "--ferrule-chip", "a100")
        self.assertIn("2 passed", done.stdout)

    def test_a_cmake_project(self):
        self.copy("cmake")
        self.start("ferrule", "run", "--", "cmake", "-B", "build")
        self.start("ferrule", "run", "--", "cmake", "--build", "build")
        self.assertIn("100% tests passed", self.start("ctest", "--test-dir", "build").stdout)

        self.spoil("histogram.cu", "= 0;\n    __syncthreads();", "= 0;\n")
        self.start("ferrule", "run", "cmake", "-B", "build", "-DFERRULE_LAUNCHER_ARGUMENTS=check")
        self.start("ferrule", "run", "cmake", "--build", "build")
        done = self.start("ctest", "--test-dir", "build", "--output-on-failure", status=8)
        self.assertIn("shared-race", done.stdout)

    def test_enable_and_the_streams_of_three_libraries(self):
        self.start("python", "-c", STREAMS)

    def test_pytorch_goes_on_after_a_fault(self):
        self.write("test_it.py", POISON)
        report = self.start("pytest", "--ferrule", status=1).stdout
        self.assertRegex(report, r"(?s)FAILED test_it.py::test_fault.*1 failed, 1 passed")


class Recipes(Example):
    """Each recipe's shell steps, in a new environment, on a program with a race."""

    def setUp(self):
        super().setUp()
        self.copy("cmake")
        self.spoil("histogram.cu", "= 0;\n    __syncthreads();", "= 0;\n")
        self.start(project.toolkit() / "bin/nvcc", "-lineinfo", "histogram.cu", "-o", "app")
        self.runner = Environment()

    def load(self, path):
        code = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)"
        return json.loads(run(environment().python, "-c", code, ROOT / path).stdout)

    def test_the_github_action(self):
        action = self.load("action.yml")
        inputs = {name: own["default"] for name, own in action["inputs"].items()}
        values = {"github.action_path": ROOT}
        values.update({f"inputs.{name}": own for name, own in {**inputs, "run": "./app"}.items()})

        def evaluate(text):
            return values[text.removeprefix("${{ ").removesuffix(" }}")]

        runner = {"GITHUB_OUTPUT": "output", "GITHUB_PATH": "path", "RUNNER_TEMP": "temp"}
        env = {name: self.folder / path for name, path in runner.items()}
        env.update(GITHUB_ACTION_PATH=ROOT, GITHUB_WORKSPACE=self.folder, FERRULE_BUILD=BUILD)
        steps = [step for step in action["runs"]["steps"] if "run" in step]
        for step in steps:
            place = step.get("working-directory")
            done = self.runner.run(
                *("bash", "-eo", "pipefail", "-c", step["run"]),
                env={**env, **{name: evaluate(own) for name, own in step.get("env", {}).items()}},
                cwd=evaluate(place) if place else self.folder,
                status=86 if step is steps[-1] else 0,
            )
        self.assertRegex(env["GITHUB_OUTPUT"].read_text(), r"^key=[0-9a-f]{64}-\S+\n$")
        self.assertEqual(env["GITHUB_PATH"].read_text(), f"{self.runner.prefix}/bin\n")
        self.assertRegex(
            done.stderr, r"(?m)^::error file=histogram.cu,line=\d+,title=shared-race::"
        )

    def test_the_gitlab_job(self):
        job = self.load("examples/gitlab-ci.yml")["gpu-tests"]
        shutil.copy(packages()[0], self.folder / job["variables"]["FERRULE_PACKAGE"])
        self.write("requirements.txt", "pytest")
        self.write("test_app.py", "import os\ndef test(): os.system('./app')")
        script, env = "\n".join(job["script"]), job["variables"]
        self.runner.run("bash", "-ec", script, env=env, cwd=self.folder, status=86)
        report = json.loads((self.folder / job["artifacts"]["reports"]["codequality"]).read_text())
        places = {(own["check_name"], own["location"]["path"]) for own in report}
        self.assertIn(("shared-race", "histogram.cu"), places)
