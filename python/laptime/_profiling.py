"""Begins and ends profiles, and has this process and its children follow them."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from laptime import _core, _jit_names
from laptime._children import admit_new_interpreters
from laptime._frameworks.watch import Frameworks
from laptime._session import say
from laptime._sources import cells, library_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class _Part:
    """This process's part in a profile."""

    def __init__(self, recording: str) -> None:
        package = os.path.join(os.path.dirname(__file__), "")
        is_forked = bool(_parents_parts)
        self.process = _core.ProfiledProcess(recording, library_folders(), package, _jit_names.maps(), is_forked)
        self.named_cells: set[tuple[str, int]] = set()
        self.frameworks = Frameworks(self.process, is_forked)

    def end(self) -> None:
        try:
            self.process.stop_sampling()
            self.frameworks.stop()
        finally:
            for message in self.process.finish():
                say(message)


_part: _Part | None = None
# A forked child must neither use nor destroy them.
_parents_parts: list[_Part | None] = []
_follows_into_forks = False


def _end_worker() -> None:
    _leave()
    _jit_names.remove_map()


def _follow_in_child() -> None:
    global _part
    # A fork server's children begin afresh.
    if _part is not None:
        _parents_parts.append(_part)
    _part = None
    # Its workers end without atexit.
    if follow() and (util := sys.modules.get("multiprocessing.util")) is not None:
        util.register_after_fork(_part, lambda _: util.Finalize(None, _end_worker, exitpriority=-100))


def follow_into_forks() -> None:
    global _follows_into_forks
    if not _follows_into_forks:
        _follows_into_forks = True
        os.register_at_fork(after_in_child=_follow_in_child)
        atexit.register(_leave)


def _leave() -> None:
    global _part
    name_cells()
    part, _part = _part, None
    if part is not None:
        part.end()


def follow() -> bool:
    """Joins the newest profile that is under way, or leaves if there is none. Says whether it now takes part."""
    global _part
    follow_into_forks()
    recording = _core.profiled_recording()
    if _part is not None and _part.process.recording == recording and _part.process.is_current:
        return True
    _leave()
    if recording is None:
        return False
    try:
        _part = _Part(recording)
    except OSError as error:
        if _core.profiled_recording() == recording:  # else it has ended meanwhile
            say(f"running without profiling: {error}")
        return False
    _part.frameworks.watch()
    name_cells()
    return True


def name_cells() -> None:
    if _part is not None and not _parents_parts:
        for cell in cells(_part.named_cells):
            _part.process.name_cell(*cell)


def flush() -> None:
    """Writes what the profile that is under way has so far."""
    if (part := _part) is not None:
        part.process.flush()


class Profile:
    """Begins at once. If it can't, it says why and the program runs on."""

    def __init__(self, recording: str | None, rate: int) -> None:
        self.is_recorded = False
        self._owned: str | None = None
        self._pid = os.getpid()
        self._dismiss: Callable[[], None] = lambda: None
        if recording is None:
            return
        try:
            if _core.begin_profile(recording, rate):
                self._owned = recording
                self._dismiss = admit_new_interpreters()
            self.is_recorded = follow()
        except OSError as error:
            say(f"running without profiling: {error}")
        finally:
            if not self.is_recorded:
                self.end()

    def end(self) -> None:
        name_cells()
        owned, self._owned = self._owned, None
        # A forked child may leave the same `with` block.
        if owned is None or os.getpid() != self._pid:
            return
        try:
            if _part is not None and _part.process.recording == owned:
                _leave()
        finally:
            self._dismiss()
            with suppress(OSError):  # the recording has ended
                _core.end_profile(owned)
        follow()
