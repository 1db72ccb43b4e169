"""Starts and stops this process's own recordings."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from laptime import _core

MONITOR = os.path.join(os.path.dirname(_core.__file__), "laptime-monitor")
SUPERVISOR = os.path.join(os.path.dirname(_core.__file__), "laptime-run")

atexit.register(_core.stop_all)


def say(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(f"laptime: {message}", file=sys.stderr)


def status_of(error: BaseException | None) -> str:
    if error is None or isinstance(error, GeneratorExit):
        return "ok"
    if isinstance(error, SystemExit):
        return "ok" if error.code in (None, 0) else "error"
    # What is left outside Exception is KeyboardInterrupt and cancellation.
    return "error" if isinstance(error, Exception) else "interrupted"


class Session:
    """A recording that this process owns. If it can't be written, `path` is None and the program runs on."""

    def __init__(
        self, path: str | None, title: str, interval: float | None = None, notebook: str | None = None
    ) -> None:
        self.path: str | None = None
        self._outer_invitation = os.environ.get(_core.INVITATION_VARIABLE)
        try:
            self.path, self._invitation = _core.start(MONITOR, path, title, interval, notebook)
        except OSError as error:
            say(f"running without recording: {error}")
        else:
            os.environ[_core.INVITATION_VARIABLE] = self._invitation

    def stop(self, status: str = "ok") -> None:
        if self.path is None:
            return
        _core.stop(self.path, status)
        if os.environ.get(_core.INVITATION_VARIABLE) != self._invitation:
            return
        if self._outer_invitation is None:
            del os.environ[_core.INVITATION_VARIABLE]
        else:
            os.environ[_core.INVITATION_VARIABLE] = self._outer_invitation
