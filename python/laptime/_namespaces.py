"""Linux lets only a process with one thread enter a user namespace, so the profile's thread makes way for that."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress

from laptime._hooks import before_call, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CALLS = ("unshare", "setns")


def _threads() -> int:
    with suppress(OSError):
        return len(os.listdir("/proc/self/task"))
    return 0


def watch(leave: Callable[[], None]) -> Callable[[], None]:
    """Calls `leave` before such a call through os or ctypes. Returns what undoes it."""
    undo = ExitStack()

    def make_way() -> None:
        if _threads() != 2:  # the program has threads of its own, and ours changes nothing
            return
        leave()
        # A thread that has been joined stays in its group for a moment.
        deadline = time.monotonic() + 1
        while _threads() > 1 and time.monotonic() < deadline:
            time.sleep(0.001)

    def watch_ctypes(ctypes: Any) -> None:
        look_up = ctypes.CDLL.__getitem__

        def look_up_and_watch(library: object, name: object) -> object:
            if name in _CALLS:
                make_way()
            return look_up(library, name)

        ctypes.CDLL.__getitem__ = look_up_and_watch
        undo.callback(setattr, ctypes.CDLL, "__getitem__", look_up)

    for name in _CALLS:
        if hasattr(os, name):
            undo.callback(before_call(os, name, make_way))
    undo.callback(when_imported("ctypes", watch_ctypes))
    return undo.close
