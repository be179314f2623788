"""`pytest --ferrule`: starts pytest again under `ferrule run`, and then watches each test."""

import os
import sys
from collections.abc import Generator

import pytest

from .._setup import FerruleError, run_command
from .relay import Relay, Successor
from .watch import Watch

# Set once pytest has started again, to the options that it did so for. Its workers inherit that.
_STARTED = "FERRULE_PYTEST"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ferrule", "running CUDA tests on Ferrule")
    group.addoption(
        "--ferrule",
        action="store_true",
        help="run on Ferrule: on the GPU, or on the soft GPU if there is none",
    )
    group.addoption(
        "--ferrule-chip",
        metavar="NAME",
        help="run on the soft GPU as this card, such as a100; a list gives several GPUs",
    )
    group.addoption(
        "--ferrule-check",
        action="store_true",
        help="run on the soft GPU, and fail each test in whose kernels the checker finds an error",
    )


# As the outermost wrapper, this comes before any conftest.py and before output is captured.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    options = early_config.known_args_namespace
    chip, checks = options.ferrule_chip, options.ferrule_check
    if options.ferrule or chip or checks:
        settings = f"chip={chip} check={checks}"
        if os.environ.get(_STARTED) != settings:
            _start_again(chip, checks, settings)
        watch = Watch(checks)
        early_config.add_cleanup(watch.close)
        early_config.pluginmanager.register(watch)
        early_config.pluginmanager.register(Successor.of_this_process(watch) or Relay(watch))
    yield


def _start_again(chip: str | None, checks: bool, settings: str) -> None:
    try:
        command = run_command("soft" if checks else None, chip)
    except FerruleError as error:
        raise pytest.UsageError(error) from error
    environment = {**(_check_variables() if checks else {}), **os.environ, _STARTED: settings}
    sys.stdout.flush()
    os.execve(command[0], [*command, sys.executable, *sys.orig_argv[1:]], environment)


def _check_variables() -> dict[str, str]:
    """Those of `ferrule check`. With this allocator, PyTorch's tensors are told apart."""
    allocator = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    return {"SOFTGPU_CHECK": "all", **({} if "PYTORCH_ALLOC_CONF" in os.environ else allocator)}
