"""Tracing, profiling and counting in a notebook, for one cell or for several. Each begins at once."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from laptime import _core, _tracing
from laptime._counters import admit_gpu_tool
from laptime._mode import Mode, ModeOptions
from laptime._session import say

if TYPE_CHECKING:
    from laptime._notebook.notebook import Notebook

_IDLE_CHILD_NS = 20_000_000


class CellMode:
    kind: str

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._began_ns = self._ended_ns = time.monotonic_ns()
        if notebook.path is None:
            say(f"running without {self.kind.removesuffix('e')}ing: nothing is being recorded")

    def end(self) -> None:
        self._ended_ns = time.monotonic_ns()

    def show(self) -> None:
        raise NotImplementedError

    def _own_part(self) -> tuple[_core.Recording, _core._TimeRange]:
        recording = self._notebook.open()
        return recording, recording.clock_range(self._began_ns, self._ended_ns)


class CellsCount(CellMode):
    """Each lap that begins meanwhile gets its counts."""

    kind = "count"

    def __init__(self, notebook: Notebook, names: str, *, in_this_cell: bool) -> None:
        super().__init__(notebook)
        self._counts: _core._Document | None = None
        self._has_gpu = _core.names_gpu_counter(names)
        if self._has_gpu:
            admit_gpu_tool(names)
        self._id = 0 if notebook.path is None else _core.begin_counting(notebook.path, names, in_this_cell)

    def end(self) -> None:
        self._counts = _core.end_counting(self._id)
        super().end()

    def show_counts(self) -> None:
        if self._counts is not None:
            self._notebook.show_document(self._counts)

    def show(self) -> None:
        self.show_counts()
        if self._counts is not None and self._has_gpu:
            recording, time_range = self._own_part()
            self._notebook.show_document(recording.profile(time_range))


class _FollowedByChildren(CellMode):
    _run: Mode

    def end(self) -> None:
        self._run.end()
        super().end()

    def open(self) -> tuple[_core.Recording, _core._TimeRange] | None:
        """The recording, and this mode's part of it."""
        return self._own_part() if self._run.is_recorded else None

    def show(self) -> None:
        try:
            if (opened := self.open()) is not None:
                self._show_part(*opened)
        except (OSError, ValueError) as error:
            say(f"the {self.kind} can't be shown: {error}")

    def _show_part(self, recording: _core.Recording, time_range: _core._TimeRange) -> None:
        raise NotImplementedError


class CellsTrace(_FollowedByChildren):
    """Children from before it can't join, and libraries such as joblib keep their workers from cell to cell."""

    kind = "trace"

    def __init__(self, notebook: Notebook, options: ModeOptions) -> None:
        super().__init__(notebook)
        self._older_children = _core.descendants_cpu_ns()
        self._left_out = 0
        self._run = Mode(notebook.path, options)
        self._interruption_before = _tracing.last_interruption

    def end(self) -> None:
        super().end()
        now = _core.descendants_cpu_ns()
        self._left_out = sum(now.get(pid, 0) > cpu + _IDLE_CHILD_NS for pid, cpu in self._older_children.items())

    def show(self) -> None:
        super().show()
        # They may have joined a longer trace that goes on.
        if self._left_out and _core.traced_recording() is None:
            say(f"child processes from before the trace are not traced, and {self._left_out} worked during it")

    def _show_part(self, recording: _core.Recording, time_range: _core._TimeRange) -> None:
        if not self._notebook.show_document(recording.calls(time_range)):
            say("no calls were traced")
        if _tracing.last_interruption != self._interruption_before:
            say(f"a stretch is missing, as it had a trace of its own; see {_tracing.last_interruption}")


class CellsProfile(_FollowedByChildren):
    kind = "profile"

    def __init__(self, notebook: Notebook, options: ModeOptions, *, in_this_cell: bool) -> None:
        super().__init__(notebook)
        self._run = Mode(notebook.path, options)
        counters = str(options.given["counters"])
        self._count = CellsCount(notebook, counters, in_this_cell=in_this_cell) if counters else None

    def end(self) -> None:
        if self._count is not None:
            self._count.end()
        super().end()
        self._notebook.last_profile_ns = (self._began_ns, self._ended_ns)

    def _show_part(self, recording: _core.Recording, time_range: _core._TimeRange) -> None:
        if not self._notebook.show_document(recording.profile(time_range)):
            say("no samples were taken")
        if self._count is not None:
            self._count.show_counts()


class CellsMemory(CellsProfile):
    """A profile that opens on memory."""

    def _show_part(self, recording: _core.Recording, time_range: _core._TimeRange) -> None:
        if not self._notebook.show_document(recording.memory(time_range)):
            say("no allocations were sampled; `%laptime profile` shows the rest, and says why")
