"""`pytest --laptime` makes each test a lap. Without that flag, laptime is not imported."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("laptime")
    group.addoption("--laptime", action="store_true", help="record the session, with a lap for each test")
    group.addoption("--laptime-output", metavar="REC", help="the same, to this folder (default: one in LAPTIME_DIR)")


def pytest_configure(config: pytest.Config) -> None:
    output = config.getoption("laptime_output")
    if config.getoption("laptime") or output is not None:
        # xdist's workers, and a session under `laptime run`, join the recording that is under way.
        joins = hasattr(config, "workerinput") or (output is None and "LAPTIME_RECORDING" in os.environ)
        config.pluginmanager.register(_Laps(config, output, joins=joins), "laptime-laps")


class _Laps:
    def __init__(self, config: pytest.Config, output: str | None, *, joins: bool) -> None:
        import laptime

        self._lap = laptime.lap
        self._path = None
        self._failure: BaseException | None = None
        if joins:
            return
        # Else a gate would compare the older recording.
        if output is not None and os.path.lexists(output):
            raise pytest.UsageError(f"{output} exists already and is never overwritten; remove it, or name another")
        recording = laptime.record(output).__enter__()
        config.add_cleanup(lambda: recording.__exit__(None, self._failure, None))
        self._path = recording.path

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Without its fixtures, whose cost would fall on whichever test comes first."""
        lap = self._lap(item.nodeid).__enter__()
        outcome = yield
        # A test of unittest's leaves its errors with the item.
        errors = (
            [outcome.excinfo[1]] if outcome.excinfo else [one.value for one in getattr(item, "_excinfo", None) or ()]
        )
        error = next((one for one in errors if not isinstance(one, pytest.skip.Exception)), None)
        # That of `pytest.fail` is no Exception, and would pass for an interrupt.
        lap.__exit__(None, AssertionError() if isinstance(error, pytest.fail.Exception) else error, None)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._failure = None if exitstatus == pytest.ExitCode.OK else AssertionError()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._path is not None:
            terminalreporter.write_line(f"laptime: see `laptime report {self._path}`")
