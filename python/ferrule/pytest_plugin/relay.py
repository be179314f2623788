"""Keeps one test's fault from failing the rest.

No framework survives a fault of its context. So from then on this process only relays: a successor,
which is a new pytest with the same arguments, runs each test and sends its reports back. One that
faults or dies is replaced. Under xdist each worker does this for itself.
"""

import os
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .watch import Watch

_CONNECTION = "FERRULE_PYTEST_CONNECTION"


class Successor:
    """The plugin of a successor."""

    def __init__(self, watch: Watch, connection: Connection) -> None:
        self.watch, self.connection = watch, connection

    @classmethod
    def of_this_process(cls, watch: Watch) -> "Successor | None":
        descriptor = os.environ.pop(_CONNECTION, None)
        if descriptor is None:
            return None
        os.set_inheritable(int(descriptor), False)
        return cls(watch, Connection(int(descriptor)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, items = session.config, {item.nodeid: item for item in session.items}

        def find(name: str) -> pytest.Item:
            # xdist may have added the name of a group.
            return items.get(name) or items[name.rpartition("@")[0]]

        while not self.watch.has_faulted:
            try:
                name, following = self.connection.recv()
            except EOFError:
                break
            reports = runtestprotocol(find(name), log=False, nextitem=following and find(following))
            serialise = config.hook.pytest_report_to_serializable
            data = [serialise(config=config, report=report) for report in reports]
            self.connection.send((data, self.watch.has_faulted))
        return True


class _Process:
    """A successor, as the relay sees it."""

    def __init__(self, config: pytest.Config) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="ferrule-pytest-")
        self.output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.connection, theirs = Pipe()
        # It must neither empty this process's folders nor start workers.
        own = [f"--basetemp={self.folder.name}/tests", "-o", f"cache_dir={self.folder.name}/cache"]
        own += ["--capture=fd", *(["-n0"] if config.pluginmanager.hasplugin("xdist") else [])]
        arguments = list(config.invocation_params.args)
        options_end = arguments.index("--") if "--" in arguments else len(arguments)
        arguments[options_end:options_end] = own
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "pytest", *arguments],
                cwd=config.invocation_params.dir,
                env={**os.environ, _CONNECTION: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
            )

    def end(self) -> str:
        """Returns its exit status and its output."""
        self.connection.close()
        status = self.process.wait()
        with self.folder, self.output:
            self.output.seek(0)
            return f"The test's process ended with status {status}:\n{self.output.read()}"


class Relay:
    """The plugin of the process that the user, or xdist, has started."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.successor: _Process | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not self.watch.has_faulted:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._run(item, nextitem):
            if item.config.getoption("capture") == "no" and report.when == "teardown":
                sys.stdout.write(report.capstdout)
                sys.stderr.write(report.capstderr)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> list[pytest.TestReport]:
        config = item.config
        self.successor = self.successor or _Process(config)
        data: list[dict[str, Any]]
        try:
            self.successor.connection.send((item.nodeid, following and following.nodeid))
            data, has_faulted = self.successor.connection.recv()
        except (EOFError, ConnectionError):
            ending = self._end_successor()
            return [pytest.TestReport(item.nodeid, item.location, {}, "failed", ending, "call")]
        if has_faulted:
            self._end_successor()
        restore = config.hook.pytest_report_from_serializable
        return [restore(config=config, data={**own, "nodeid": item.nodeid}) for own in data]

    def _end_successor(self) -> str:
        successor, self.successor = self.successor, None
        return successor.end() if successor else ""

    # A successor writes --junitxml too, so it must end before the real report is written.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._end_successor()
