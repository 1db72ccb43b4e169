"""Starts and stops this process's own recordings."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from laptime import _core

MONITOR = os.path.join(os.path.dirname(_core.__file__), "laptime-monitor")
SUPERVISOR = os.path.join(os.path.dirname(_core.__file__), "laptime-run")

# Set for a kernel inside the wrapper, and for one whose output nobody sees.
WRAPPED_VARIABLE = "LAPTIME_WRAPPED"
QUIET_VARIABLE = "LAPTIME_NO_FOOTER"

atexit.register(_core.stop_all)


def say(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(f"laptime: {message}", file=sys.stderr)


_inherited_invitation = os.environ.get(_core.INVITATION_VARIABLE)
_invitations: list[str] = []


def _invite_to_newest() -> None:
    if newest := _invitations[-1] if _invitations else _inherited_invitation:
        os.environ[_core.INVITATION_VARIABLE] = newest
    else:
        os.environ.pop(_core.INVITATION_VARIABLE, None)


class Session:
    """A recording that this process owns. If it can't be written, `path` is None and the program runs on."""

    def __init__(
        self,
        path: str | None,
        title: str,
        interval: float | None = None,
        notebook: str | None = None,
        only_reaps: bool = False,
        counters: str = "",
    ) -> None:
        self.path: str | None = None
        try:
            self.path, self._invitation = _core.start(MONITOR, path, title, interval, notebook, only_reaps, counters)
        except OSError as error:
            say(f"running without recording: {error}")
        else:
            _invitations.append(self._invitation)
            _invite_to_newest()

    def stop(self, status: str = "ok") -> None:
        if self.path is None:
            return
        _core.stop(self.path, status)
        _invitations.remove(self._invitation)
        _invite_to_newest()
