"""Finds the files that the wheel installed, and makes Ferrule the driver of this process."""

import ctypes
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

Gpu = Literal["auto", "hardware", "soft"]

DRIVER = "libcuda.so.1"
# A later request for one of these names gets the loaded library.
_LIBRARIES = (DRIVER, "libcupti.so.13")
# Each of these remembers for good that it has found no driver.
_CLIENTS = ("torch", "cupy", "jax", "tensorflow", "triton", "warp", "numba.cuda", "cuda.bindings")


class FerruleError(RuntimeError):
    """Ferrule cannot do what was asked. The message says why."""


def prefix() -> Path:
    """The folder with `bin/ferrule`, `include/ferrule.h` and `lib/ferrule`."""
    for folder in Path(__file__).parents:
        if (folder / "lib/ferrule" / DRIVER).is_file():
            return folder
    raise FerruleError(f"no folder above {__file__} has lib/ferrule; install ferrule-cuda again")


def run_command(gpu: Gpu | None, chip: str | None) -> list[str]:
    """`ferrule run` and its options, to go before a program. A chip implies the soft GPU."""
    options = {"gpu": gpu or ("soft" if chip else None), "chip": chip}
    given = [f"--{name}={value}" for name, value in options.items() if value]
    return [str(prefix() / "bin/ferrule"), "run", *given, "--"]


def loaded_driver() -> ctypes.CDLL | None:
    """The libcuda.so.1 that this process has loaded, whoever's it is."""
    try:
        return ctypes.CDLL(DRIVER, os.RTLD_NOLOAD)
    except OSError:
        return None


def is_ferrule(driver: ctypes.CDLL) -> bool:
    return hasattr(driver, "ferruleUserEventCreate")


class _JaxWarning:
    """An import hook that finds nothing. JAX wants device nodes, which only a preload can show."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "jax":
            message = "JAX sees the soft GPU only if Python is started by `ferrule run`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _environment(gpu: Gpu | None, chip: str | None) -> dict[str, str]:
    done = subprocess.run([*run_command(gpu, chip), "env", "-0"], capture_output=True)
    message = os.fsdecode(done.stderr)
    if done.returncode:
        raise FerruleError(message.strip())
    sys.stderr.write(message)
    entries = (entry.partition("=") for entry in os.fsdecode(done.stdout).split("\0") if entry)
    return {name: value for name, _, value in entries}


def _too_late(cause: str) -> FerruleError:
    return FerruleError(
        f"it is too late for ferrule.enable(): {cause}. Restart Python, or the notebook's kernel, "
        "and call it before any import that uses CUDA"
    )


def enable(gpu: Gpu | None = None, chip: str | Sequence[str] | None = None) -> None:
    """Makes Ferrule the CUDA driver of this process and its children, as `ferrule run` would.

    `gpu` defaults to `FERRULE_GPU`, else "auto". `chip` names the soft GPU's card, or several.
    Call it before importing anything that uses CUDA. A call that would change nothing is harmless.
    """
    wanted = _environment(gpu, chip if chip is None or isinstance(chip, str) else ",".join(chip))
    if driver := loaded_driver():
        if not is_ferrule(driver):
            raise _too_late("another CUDA driver has been loaded")
        for name in ("FERRULE_GPU", "SOFTGPU_CHIP"):
            if wanted.get(name) != os.environ.get(name):
                raise _too_late(f"Ferrule already runs with {name}={os.environ.get(name, '')}")
        return
    for module in _CLIENTS:
        if module in sys.modules:
            raise _too_late(f"{module} has been imported")

    os.environ.update(wanted)
    if wanted["FERRULE_GPU"] == "soft":
        # `ferrule run` puts the folder of the soft GPU's NVML first on the path.
        ctypes.CDLL(f"{wanted['PATH'].partition(':')[0]}/libnvidia-ml.so.1").softgpu_claim_nvml()
        sys.meta_path.insert(0, _JaxWarning())
    for library in wanted["LD_PRELOAD"].split(":"):
        if Path(library).name in _LIBRARIES:
            ctypes.CDLL(library)
