"""Begins and ends traces, and has this process and its children follow them."""

from __future__ import annotations

import atexit
import functools
import os

from laptime import _core, _sent_code
from laptime._hooks import when_imported
from laptime._mode import Mode
from laptime._session import say
from laptime._sources import cells, library_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

last_interruption: str | None = None  # the recording that last took the calls from another's trace
_follows_into_forks = False
_named_cells: dict[str, set[tuple[str, int]]] = {}  # by recording


def _module_names(modules: str | Iterable[str]) -> list[str]:
    names = [modules] if isinstance(modules, str) else list(modules)
    if not all(isinstance(name, str) for name in names):
        raise TypeError('modules are given by name, as in include=["numpy"]')
    return [part.strip() for name in names for part in name.split(",") if part.strip()]


def trace_options(
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    depth: int | None = None,
    c_calls: bool = False,
) -> str:
    if depth is not None and not isinstance(depth, int):
        raise TypeError(f"depth must be a whole number, not {type(depth).__name__}")
    bounded = None if depth is None else max(min(depth, 10**9), -(10**9))
    return _core.trace_options(_module_names(include), _module_names(exclude), bounded, bool(c_calls))


def follow_into_forks() -> None:
    global _follows_into_forks
    if not _follows_into_forks:
        _follows_into_forks = True
        os.register_at_fork(after_in_child=follow)
        atexit.register(_core.leave_trace)


@functools.cache
def _follow_greenlets() -> None:
    when_imported("greenlet", _core.follow_greenlets)


def follow(at_startup: bool = False) -> bool:
    """Joins the newest trace that is under way, or stops tracing if there is none. False if it can't."""
    follow_into_forks()
    try:
        _core.follow_trace(library_folders(), at_startup)
    except OSError as error:
        say(f"running without tracing: {error}")
        return False
    _sent_code.follow()
    if _core.traced_recording() is not None:
        _follow_greenlets()
    return True


def name_cells() -> None:
    if (recording := _core.traced_recording()) is not None:
        for cell in cells(_named_cells.setdefault(recording, set())):
            _core.name_cell(*cell)


class Trace(Mode):
    def __init__(self, recording: str | None, options: str) -> None:
        global last_interruption
        super().__init__()
        if recording is None:
            return
        try:
            interrupts = _core.traced_recording() is not None
            if _core.begin_trace(recording, options):
                self._own(recording)
                if interrupts:
                    last_interruption = recording
            elif options != trace_options():
                say("a trace is under way already, and keeps its own filters")
        except OSError as error:
            say(f"running without tracing: {error}")
            return
        try:
            self.is_recorded = follow()
            name_cells()
        finally:
            if not self.is_recorded:
                self.end()

    def end(self) -> None:
        name_cells()
        super().end()

    def _end_own(self, recording: str) -> None:
        if not _core.end_trace(recording):
            say("the trace is cut short, since the monitor that writes it has died")
        self._dismiss_interpreters()
        follow()
