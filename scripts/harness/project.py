"""Where things are: the checkout, its build, the toolkit and the reference driver."""

from __future__ import annotations

import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
RELEASE = TARGET / "release"
IS_CHECKOUT = (ROOT / "Cargo.toml").exists()
"""False in the hardware check's bundle, where everything is built and nothing may be fetched."""


class HarnessError(Exception):
    """Stops a command with a message that tells the user what to do."""


def run_main(main: Callable[[], int]) -> NoReturn:
    """Runs a command's `main`, reporting expected failures without a traceback."""
    # Unwinding ends the children, which have sessions of their own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (HarnessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _fetch(script: str) -> Path | None:
    name, *arguments = script.split()
    done = subprocess.run([ROOT / "scripts" / name, *arguments], stdout=subprocess.PIPE, text=True)
    return Path(done.stdout.rstrip("\n")) if done.returncode == 0 else None


def _require(script: str, failure: str) -> Path:
    folder = _fetch(script)
    if folder is None:
        raise HarnessError(failure)
    return folder


@functools.cache
def toolkit() -> Path:
    """The CUDA toolkit, fetched if need be."""
    return _require("fetch-toolkit", "no CUDA toolkit is installed, and it could not be fetched")


@functools.cache
def api_header() -> Path:
    """The folder of the cuda.h that Ferrule implements, fetched if need be."""
    return _require("fetch-headers api", "cuda.h could not be fetched")


def reference_driver(gpu: str) -> Path | None:
    """The folder of NVIDIA's libcuda.so.1, or None if it cannot be had.

    On hardware it is the installed one, which matches the kernel module.
    """
    if os.environ.get("FERRULE_REFERENCE") or (gpu == "soft" and IS_CHECKOUT):
        return _fetch("fetch-reference")
    cached = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    folders = [
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
        *re.findall(r"(?:x86-64|AArch64).* => (.*)/libcuda\.so\.1$", cached, re.MULTILINE),
    ]
    return next((Path(f) for f in folders if Path(f, "libcuda.so.1").exists()), None)


@functools.cache
def profiler_headers() -> Path:
    """The folder of CUPTI's and NVTX's headers, fetched if need be."""
    return _require("fetch-headers profiler", "the profilers' headers could not be fetched")
