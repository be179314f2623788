"""Runs a program with a time limit and leaves none of its processes behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    stdout: str
    stderr: str
    status: int | None
    """The exit status, minus the signal's number, or None if the time ran out."""
    seconds: float

    @property
    def ending(self) -> str:
        if self.status is None:
            return "timeout"
        return str(self.status) if self.status >= 0 else signal.Signals(-self.status).name


def run(
    command: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    started = time.monotonic()
    # Files rather than pipes: a stray child that holds a pipe open would outlast the time limit.
    with (
        tempfile.TemporaryFile("a+", errors="replace") as stdout,
        tempfile.TemporaryFile("a+", errors="replace") as stderr,
    ):
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        stdout.seek(0)
        stderr.seek(0)
        return Outcome(stdout.read(), stderr.read(), status, time.monotonic() - started)
