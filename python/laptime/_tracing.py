"""Begins and ends traces, and has this process and its children follow them."""

from __future__ import annotations

import atexit
import os
import sys

from laptime import _core
from laptime._session import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "_startup")

_follows_into_forks = False
_named_cells: set[tuple[str, str, int]] = set()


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


def _library_folders() -> list[str]:
    installed = [folder for folder in sys.path if str(folder).endswith(("site-packages", "dist-packages"))]
    return [os.path.join(folder, "") for folder in (os.path.dirname(os.__file__), *installed)]


def follow_into_forks() -> None:
    global _follows_into_forks
    if not _follows_into_forks:
        _follows_into_forks = True
        os.register_at_fork(after_in_child=follow)
        atexit.register(_core.leave_trace)


def follow(at_startup: bool = False) -> bool:
    """Joins the newest trace that is under way, or stops tracing if there is none. False if it can't."""
    follow_into_forks()
    try:
        _core.follow_trace(_library_folders(), at_startup)
    except OSError as error:
        say(f"running without tracing: {error}")
        return False
    return True


def trace_new_interpreters() -> bool:
    """False if they are traced already."""
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if _STARTUP_FOLDER in folders:
        return False
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *folders])
    return True


def _spare_new_interpreters() -> None:
    if folders := [
        folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != _STARTUP_FOLDER
    ]:
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    else:
        os.environ.pop("PYTHONPATH", None)


def name_cells() -> None:
    """Tells the trace which cell each of IPython's made-up file names stands for."""
    recording = _core.traced_recording()
    shell = sys.modules["IPython"].get_ipython() if recording and "IPython" in sys.modules else None
    if recording is None or shell is None:
        return
    import linecache

    for file, number in list(getattr(shell.compile, "_filename_map", {}).items()):
        if (recording, file, number) not in _named_cells:
            _named_cells.add((recording, file, number))
            _core.name_cell(file, f"In[{number}]", "".join(linecache.getlines(file)))


class Trace:
    """Begins at once. If it can't, it says why and the program runs on."""

    def __init__(self, recording: str | None, options: str) -> None:
        self.is_recorded = False
        self._owned: str | None = None
        self._pid = os.getpid()
        self._set_path = False
        if recording is None:
            return
        try:
            if _core.begin_trace(recording, options):
                self._owned = recording
            elif options != trace_options():
                say("a trace is under way already, and keeps its own filters")
        except OSError as error:
            say(f"running without tracing: {error}")
            return
        try:
            self._set_path = trace_new_interpreters()
            self.is_recorded = follow()
            name_cells()
        finally:
            if not self.is_recorded:
                self.end()

    def end(self) -> None:
        name_cells()
        owned, self._owned = self._owned, None
        # A forked child may leave the same `with` block.
        if owned is None or os.getpid() != self._pid:
            return
        _core.end_trace(owned)
        if self._set_path:
            _spare_new_interpreters()
        follow()
