"""Builds the C programs of frameworks/c. The hardware check's bundle carries them built."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import project
from harness.frameworks.packages import DEPS, SOURCES, Python, call, install
from harness.project import HarnessError

BUILT = project.TARGET / "frameworks"
LIBRARIES = {"cublas": "libcublas.so.13", "cufft": "libcufft.so.12", "curand": "libcurand.so.10"}
CC = ("cc", "-O1", "-Wall")


@dataclass(frozen=True)
class OldRuntime:
    release: int
    runtime: str
    compiler: str


OLD_RUNTIMES = {
    "cudart-12.9": OldRuntime(
        12090, "nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86"
    ),
    "cudart-11.8": OldRuntime(
        11080, "nvidia-cuda-runtime-cu11==11.8.89", "nvidia-cuda-nvcc-cu11==11.8.89"
    ),
}
NAMES = (*LIBRARIES, *OLD_RUNTIMES)


def _on_library(name: str, output: Path, python: Python) -> None:
    library = LIBRARIES[name]
    home = next((f for f in python.cuda_folders if (f / "lib" / library).exists()), None)
    if home is None:
        raise HarnessError(f"{python.executable} has no package with {library}")
    call(
        *(*CC, SOURCES / "c" / f"{name}.c", "-o", output),
        *(f"-I{project.toolkit()}/include", f"-I{home}/include", f"-L{home}/lib"),
        *(f"-l:{library}", "-l:libcudart.so.13", "-lm"),
    )


def _on_old_runtime(name: str, output: Path) -> None:
    old, work = OLD_RUNTIMES[name], output.parent
    install(DEPS / name, [old.runtime, old.compiler])
    wheels = next((DEPS / name).glob("lib/*/site-packages/nvidia"))
    runtime, compiler = wheels / "cuda_runtime", wheels / "cuda_nvcc"
    source = SOURCES / "c" / "old_runtime.c"
    call(compiler / "bin/ptxas", "-arch=sm_90", source.with_suffix(".ptx"), "-o", work / "cubin")
    call(
        project.toolkit() / "bin/fatbinary",
        *("-64", "--embedded-fatbin=old_runtime.fatbin.h", "--image3=kind=elf,sm=90,file=cubin"),
        cwd=work,
    )
    library = shutil.copy(next(runtime.glob("lib/libcudart.so.*")), work)
    call(
        *(*CC, source, library, "-o", output, "-Wl,-rpath,$ORIGIN", f"-DRELEASE={old.release}"),
        *(f"-I{work}", f"-I{runtime}/include", f"-I{compiler}/include"),
        f"-I{project.toolkit()}/include",
    )


def is_available(name: str) -> bool:
    return project.IS_CHECKOUT or (BUILT / name / name).exists()


def build(name: str, python: Python) -> Path:
    output = BUILT / name / name
    if project.IS_CHECKOUT:
        output.parent.mkdir(parents=True, exist_ok=True)
        if name in LIBRARIES:
            _on_library(name, output, python)
        else:
            _on_old_runtime(name, output)
    return output
