"""Ferrule's wheel, and Python environments that have it."""

import functools
import os
import sys
import tempfile
from pathlib import Path

from tests.support import BUILD, ROOT, run

PINS = (ROOT / "frameworks/packages.txt", ROOT / ".ci/tools.txt")
# What would lead a program to another Ferrule, or to a compiler.
_UNSET = ("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_FOLDERS = []


@functools.cache
def packages():
    """The wheel and the tarball."""
    made = run(ROOT / "scripts/package", env={"FERRULE_BUILD": str(BUILD)}).stdout
    return [Path(line) for line in made.splitlines()[-2:]]


class Environment:
    """A virtual environment. By default it is a new one, with a space in its path."""

    def __init__(self, *requirements, prefix=None):
        if prefix is None:
            _FOLDERS.append(tempfile.TemporaryDirectory(prefix="my tools "))
        self.prefix = Path(prefix or _FOLDERS[-1].name)
        self.python = self.prefix / "bin/python"
        run(sys.executable, "-m", "venv", self.prefix)
        if requirements:
            self.install(*requirements)

    def install(self, *requirements):
        pins = [f"--constraint={path}" for path in PINS if sys.version_info >= (3, 11)]
        run(self.python, "-m", "pip", "install", "--quiet", "--no-compile", *pins, *requirements)

    def run(self, *command, env=None, has_tools=False, **how):
        """As in a shell that has activated it. `has_tools` keeps the compilers in reach."""
        path = [str(self.prefix / "bin"), os.environ["PATH"] if has_tools else "/usr/bin:/bin"]
        unset = [f"--unset={name}" for name in _UNSET if not has_tools]
        settings = {"PATH": ":".join(path), "FERRULE_GPU": "soft", "CUDA_CACHE_DISABLE": "1"}
        assignments = [f"{name}={value}" for name, value in {**settings, **(env or {})}.items()]
        return run("env", *unset, *assignments, *command, **how)
