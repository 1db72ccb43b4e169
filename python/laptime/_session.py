"""Starts and stops this process's own recordings."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from laptime import _core, _gpu_allocators, _steps
from laptime._children import admit_new_interpreters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    class Attached(Protocol):
        """A cluster that records into one of this process's recordings."""

        def _records_to(self, path: str) -> bool: ...
        def _catch_up(self) -> None: ...
        def detach(self) -> None: ...


MONITOR = os.path.join(os.path.dirname(_core.__file__), "laptime-monitor")
SUPERVISOR = os.path.join(os.path.dirname(_core.__file__), "laptime-run")

# Set for a kernel inside the wrapper, and for one whose output nobody sees.
WRAPPED_VARIABLE = "LAPTIME_WRAPPED"
QUIET_VARIABLE = "LAPTIME_NO_FOOTER"

atexit.register(_core.stop_all)


def _flush_as_worker_ends() -> None:
    """A worker of multiprocessing ends without atexit, and drops its finalizers as it starts."""
    util = sys.modules.get("multiprocessing.util")
    if util is not None and (register := getattr(util, "register_after_fork", None)):

        def add_finalizer(_util: object = None) -> None:
            util.Finalize(None, _core.flush_waiting_rows, exitpriority=-100)

        register(util, add_finalizer)
        add_finalizer()


def _begin_in_child() -> None:
    _core.forget_waiting_rows()
    _flush_as_worker_ends()


os.register_at_fork(after_in_child=_begin_in_child)


def say(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(f"laptime: {message}", file=sys.stderr)


_inherited_session_handle = os.environ.get(_core.SESSION_HANDLE_VARIABLE)
if _inherited_session_handle:
    _flush_as_worker_ends()
    _gpu_allocators.watch()
    _steps.watch()
    if _trackers := os.environ.get("LAPTIME_TRACK"):
        from laptime._track.live import Trackings

        Trackings(_trackers.split(","), _inherited_session_handle.split(":", 2)[-1], say)
at_start: list[Callable[[], None]] = []
_session_handles: list[str] = []
attachments: list[Attached] = []


def newest_session_handle() -> str | None:
    return _session_handles[-1] if _session_handles else _inherited_session_handle


def sync(path: str) -> None:
    """Brings the files up to date, if this process takes part in that recording."""
    for attachment in attachments[:]:
        if attachment._records_to(path):
            attachment._catch_up()
    _core.sync(path)


def detach_all(path: str | None) -> bool:
    found = [attachment for attachment in attachments if path is not None and attachment._records_to(path)]
    for attachment in found:
        attachment.detach()
    return bool(found)


def _invite_to_newest() -> None:
    if newest := newest_session_handle():
        os.environ[_core.SESSION_HANDLE_VARIABLE] = newest
    else:
        os.environ.pop(_core.SESSION_HANDLE_VARIABLE, None)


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
        self._dismiss_children: Callable[[], None] = lambda: None
        _gpu_allocators.watch()
        _steps.watch()
        try:
            self.path, self._session_handle = _core.start(
                MONITOR, path, title, interval, notebook, only_reaps, counters
            )
        except OSError as error:
            say(f"running without recording: {error}")
        else:
            _session_handles.append(self._session_handle)
            _invite_to_newest()
            for begin in at_start:
                begin()
            # Only a notebook has a thread that can lend its children's memory. Elsewhere they lend their own.
            if notebook is None and _core.needs_memory_loans():
                self._dismiss_children = admit_new_interpreters()

    def stop(self, status: str = "ok") -> None:
        if self.path is None:
            return
        detach_all(self.path)
        self._dismiss_children()
        _core.stop(self.path, status)
        _session_handles.remove(self._session_handle)
        _invite_to_newest()
