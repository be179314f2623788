"""Gives each fault and each finding of the checker to the test that caused it."""

import json
import os
import tempfile
from collections.abc import Generator
from typing import Any

import pytest

from .._driver import synchronize_all

# The errors after which a context takes no more work: those of hardware, and those of kernels.
_STICKY = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721}


class Findings:
    """The checker's log, for this process and those that its tests start."""

    def __init__(self) -> None:
        self.file = tempfile.NamedTemporaryFile(prefix="ferrule-check-")  # noqa: SIM115
        os.environ["SOFTGPU_CHECK_LOG"] = self.file.name
        # A finding that repeats is logged without its text.
        self.texts: dict[tuple[int, int], str] = {}

    def take_new(self) -> list[str]:
        records: list[dict[str, Any]] = [json.loads(line) for line in self.file.readlines()]
        keys = [(record["pid"], record["id"]) for record in records]
        for key, record in zip(keys, records, strict=True):
            self.texts.setdefault(key, record.get("text", ""))
        return [self.texts[key] for key in dict.fromkeys(keys)]


class Watch:
    def __init__(self, checks: bool) -> None:
        self.findings = Findings() if checks else None
        self.has_faulted = False
        self.unreported: list[str] = []

    def close(self) -> None:
        if self.findings:
            self.findings.file.close()

    def problems(self) -> list[str]:
        """Waits for the GPU, and describes what has gone wrong since the last call."""
        faults = [error for error in synchronize_all() if error.code in _STICKY]
        found = self.findings.take_new() if self.findings else []
        if faults and not self.has_faulted:
            self.has_faulted = True
            found.append(f"The GPU has faulted: {faults[0]}. Later tests run in a new process.")
        return found

    # The outermost wrapper, so that `xfail` excuses nothing that the test did not notice itself.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        problems = "\n\n".join(self.unreported)
        self.unreported.clear()
        if problems and (report.failed or (report.skipped and hasattr(report, "wasxfail"))):
            report.sections.insert(0, ("Ferrule", problems))
        elif problems:
            report.outcome, report.longrepr = "failed", problems
            vars(report).pop("wasxfail", None)
        return report

    def _watch_phase(self) -> Generator[None]:
        """Waits inside a phase, so that a fault's report on stderr is captured with the test."""
        __tracebackhide__ = True
        try:
            yield
        finally:
            self.unreported += self.problems()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._watch_phase()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._watch_phase()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield from self._watch_phase()
        finally:
            if self.has_faulted:
                # No more tests run here, so the wider fixtures end too. pytest has no public way.
                item.session._setupstate.teardown_exact(None)
