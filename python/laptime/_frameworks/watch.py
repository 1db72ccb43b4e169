"""Follows the ML frameworks that a profiled process uses, from the moment that it imports them."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import sys
from contextlib import ExitStack

from laptime._hooks import before_call, when_imported
from laptime._session import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType

    from laptime import _core

_ADAPTERS = {
    "torch": "laptime._frameworks.pytorch",
    "tensorflow": "laptime._frameworks.tensorflow",
    "jax": "laptime._frameworks.jax",
}


class Frameworks:
    """Whatever goes wrong with one costs only its operators."""

    def __init__(self, process: _core.ProfiledProcess, is_forked: bool) -> None:
        self.process = process
        # A framework's own profiler does not survive a fork.
        self.is_forked = is_forked
        self._pid = os.getpid()
        self._is_watching = False
        self._endings = ExitStack()
        self._sessions: dict[str, Callable[[], None]] = {}

    @property
    def is_running(self) -> bool:
        return self._is_watching and os.getpid() == self._pid

    def watch(self) -> None:
        self._is_watching = True
        for name in _ADAPTERS:
            # An import after a fork would hang if a thread of the parent was at it.
            if self.is_forked and (name != "torch" or (name in sys.modules and _ADAPTERS[name] not in sys.modules)):
                continue
            self.at_stop(when_imported(name, functools.partial(self._follow, name)))

    def _follow(self, name: str, module: ModuleType) -> None:
        if self.is_running:
            adapter = sys.modules.get(_ADAPTERS[name]) or importlib.import_module(_ADAPTERS[name])
            self.attempt(name, lambda: adapter.follow(module, self))

    def attempt(self, name: str, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            self.tell(
                f"the profile has no operators from {name}'s profiler ({reason})",
                "end that profiler first, or import its trace",
            )

    def tell(self, detail: str, remedy: str) -> None:
        self.process.note(detail, remedy)
        say(f"{detail}; {remedy}")

    def give_way_to(self, name: str, rivals: Iterable[tuple[object, str]]) -> None:
        """A process has one of a framework's profilers at a time, so ours ends when the program calls a rival."""

        def give_way() -> None:
            if self.is_running and name in self._sessions:
                self._end_session(name)
                self.tell(
                    f"the program has started {name}'s profiler, so ours has ended", "import its trace for the rest"
                )

        # Several modules may offer the same function.
        places = {getattr(owner, function): (owner, function) for owner, function in rivals if hasattr(owner, function)}
        for owner, function in places.values():
            self.at_stop(before_call(owner, function, give_way))

    def keep_session(self, name: str, write: Callable[[], str], *, only_devices: bool = False) -> None:
        """For a framework's own profiler, which has started. `write` stops it, and gives its file in `folder`."""
        self._sessions[name] = lambda: self.process.add_trace(write(), only_devices)
        end = functools.partial(self._end_session, name)
        # Before the framework's own, which may take the profiler away.
        atexit.register(end)
        self.at_stop(lambda: atexit.unregister(end))
        self.at_stop(end)

    def _end_session(self, name: str) -> None:
        if os.getpid() == self._pid and (take_trace := self._sessions.pop(name, None)) is not None:
            self.attempt(name, take_trace)

    @functools.cached_property
    def folder(self) -> str:
        import shutil
        import tempfile

        folder = tempfile.mkdtemp(prefix="laptime-")
        self.at_stop(lambda: shutil.rmtree(folder, ignore_errors=True))
        return folder

    def at_stop(self, action: Callable[[], None]) -> None:
        self._endings.callback(action)

    def stop(self) -> None:
        self._is_watching = False
        if os.getpid() == self._pid:
            self._endings.close()
