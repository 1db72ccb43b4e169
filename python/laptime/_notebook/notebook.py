"""A notebook's recording and what it shows, whichever kernel runs the cells."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from laptime import _core, _followers, _profiling, _ranges
from laptime._notebook.library import LibraryKeeper
from laptime._notebook.origin import Origin
from laptime._session import Session, say, sync

if TYPE_CHECKING:
    from laptime._notebook.variables import NotebookVariables
    from laptime._track.live import Trackings

Bundle: TypeAlias = dict[str, Any]
# Takes a bundle, its display id if any, and whether it replaces the display of that id.
Publish: TypeAlias = Callable[[Bundle, str | None, bool], None]

NOTICEABLE_S = 0.5
_STILL_BEFORE_WARNING_S = 12


@dataclass(eq=False)
class OpenCell:
    lap: int
    name: str
    source: str
    id: str
    began_ns: int
    warned: bool = False
    hang_due_s: float = _STILL_BEFORE_WARNING_S
    thread: int = field(default_factory=threading.get_ident)
    afterwards: list[Callable[[], None]] = field(default_factory=list)


@dataclass
class _QueuedFooter:
    """Of a cell that has ended before the GPU's work."""

    display_id: str
    cell: OpenCell
    ended: _core.EndedCell
    cells_begun: int


@dataclass
class _LiveView:
    display_id: str
    every_s: float
    request: dict[str, Any]
    due: float = 0

    def draw(self, recording: _core.Recording) -> Bundle:
        """Only the strips, since each update replaces the whole output."""
        timeline = recording.timeline(**self.request)
        timeline[0]["charts"][0]["levels"] = ""
        return _as_bundle(timeline)


def _as_bundle(document: _core._Document, *, with_library: bool = False) -> Bundle:
    from laptime._render import html, terminal

    return {"text/html": html.as_output(document, with_library=with_library), "text/plain": terminal.as_text(document)}


class ShownMode(Protocol):
    def end(self) -> None: ...
    def show(self) -> None: ...


class Notebook:
    def __init__(self, publish: Publish, *, name: str = "", wraps: bool = False) -> None:
        self._publish = publish
        self._session: Session | None = None
        self._cells: list[OpenCell] = []
        self._footers = _core.Footers()
        self._queued: list[_QueuedFooter] = []
        self._live: _LiveView | None = None
        self._showing = threading.RLock()
        # Where neither the front end nor Jupyter Server names the notebook, the folder has to do.
        self._name = name or os.environ.get("JPY_SESSION_NAME", "")
        self._library = LibraryKeeper(self._name)
        self._post_mortem: str | None = None
        self.after_cell: Callable[[str], None] | None = None
        self.modes_under_way: dict[str, ShownMode] = {}  # by kind, from `%laptime trace on` and its like
        self.tracking: Trackings | None = None
        self.variables: NotebookVariables | None = None  # of a kernel that records its own cells
        self.cells_begun = 0
        self.is_closed = False
        self.last_profile_ns: tuple[int, int] | None = None  # on the monotonic clock
        self.noticeable_s = NOTICEABLE_S
        self.wrap_kernel: Callable[[str], None] | None = None
        self.path = (None if wraps else _core.joined()) or self._start(wraps)
        self._growing = None if self.path is None else _core.GrowingRecording(self.path)

    def _start(self, wraps: bool) -> str | None:
        key = self._name or os.path.realpath("/proc/self/cwd")
        self._post_mortem = _core.take_post_mortem(key)
        self._session = Session(None, os.path.basename(self._name) or "notebook", notebook=key, only_reaps=wraps)
        return self._session.path

    def close(self) -> None:
        self.is_closed = True
        self.end_tracking()
        while self.modes_under_way:
            self.modes_under_way.popitem()[1].end()
        while self._cells:
            _core.end_cell(self._cells.pop().lap, "ok")
        if self._session is not None:
            self._session.stop()

    def end_tracking(self) -> None:
        tracking, self.tracking = self.tracking, None
        if tracking is not None:
            tracking.end()

    def own_cells(self) -> list[OpenCell]:
        """Those that this thread runs, the outermost first. Magics such as %%capture run a cell inside a cell, and
        each of a kernel's subshells has a thread."""
        return [cell for cell in self._cells[:] if cell.thread == threading.get_ident()]

    def note_cell(self, source: str, origin: Origin) -> None:
        self._library.cell_starts(origin, source)

    def begin_cell(self, name: str, source: str, origin: Origin) -> OpenCell:
        if not self.own_cells():
            self.note_cell(source, origin)
        # Not earlier: a kernel that records from its start has no cell yet to say it under.
        if self._post_mortem is not None:
            self._tell(self._post_mortem)
            self._post_mortem = None
        self.cells_begun += 1
        _ranges.begin(name)
        cell = OpenCell(_core.begin_cell(name, source), name, source, origin.cell_id or "", time.monotonic_ns())
        self._cells.append(cell)
        return cell

    def _tell(self, message: str) -> None:
        if self.wrap_kernel is None:
            say(message)
        else:
            self.show({"text/plain": f"laptime: {message}"})

    def end_cell(self, cell: OpenCell, status: str) -> None:
        self._cells.remove(cell)
        ended = _core.end_cell(cell.lap, status)
        _ranges.end()
        if outer := self.own_cells():
            outer[0].afterwards += cell.afterwards
            return
        footer = display_id = None
        if ended is not None and (footer := ended.queued_footer(self.noticeable_s)):
            display_id = f"laptime-footer-{os.urandom(8).hex()}"
        elif ended is not None:
            footer = self._footer(cell, ended)
        for work in cell.afterwards:
            work()
        if (footer or self.after_cell or self._live) and _core.only_asks_laptime(cell.source):
            return
        if footer is not None:
            self.show(footer, display_id)
        if ended is not None and display_id is not None:
            self._queued.append(_QueuedFooter(display_id, cell, ended, self.cells_begun))
        if self._live is not None and self._live.due <= time.monotonic():
            self._update_live()
        if self.after_cell is not None:
            self.after_cell(cell.source)

    def _footer(self, cell: OpenCell, ended: _core.EndedCell, *, is_last: bool = True) -> Bundle | None:
        if (not is_last or ended.is_behind()) and time.monotonic_ns() - cell.began_ns >= 1e9:
            with contextlib.suppress(OSError, ValueError):
                ended.take_gpu_figures(self.open(ask_cluster=False))
        profiled = None
        has_own = self.last_profile_ns is not None and self.last_profile_ns[1] >= cell.began_ns
        is_noticeable = time.monotonic_ns() - cell.began_ns >= self.noticeable_s * 1e9
        if is_last and (has_own or (is_noticeable and "profile" in self.modes_under_way)):
            with contextlib.suppress(OSError, ValueError):  # showing the profile will say why
                profiled = self.open(ask_cluster=False)
        return self._footers.of(ended, cell.name, cell.id, cell.source, self.noticeable_s, profiled)

    def _finish_queued_footers(self) -> None:
        with self._showing:
            while self._queued and not self._queued[0].ended.is_queued():
                queued = self._queued.pop(0)
                # The downsampled series, and a profile's advice, are the last cell's.
                is_last = queued.cells_begun == self.cells_begun
                footer = self._footer(queued.cell, queued.ended, is_last=is_last)
                self.show(footer or {"text/html": "", "text/plain": ""}, queued.display_id, update=True)

    def outside_cell(self, work: Callable[[], None]) -> None:
        """Waits for the running cell's end, so that our own work is not measured as the cell's."""
        if cells := self.own_cells():
            cells[0].afterwards.append(work)
        else:
            work()

    def end_dead_cell(self, cell: OpenCell) -> str:
        """For a kernel that died inside the wrapper. Returns what the recording says about it."""
        self._cells.remove(cell)
        _core.end_cell(cell.lap, "died")
        try:
            return " ".join(note["text"] for note in self.open().laps()[0]["notes"] if note["kind"] == "alert")
        except (OSError, ValueError):
            return ""

    def look(self) -> None:
        """Called a few times a second, from any thread."""
        _core.lend_memory()
        self._finish_queued_footers()
        if not (cells := self._cells[:1]):
            return
        self._warn_of_hang(cells[0])
        if not cells[0].warned and (warning := _core.memory_warning()) is not None:
            cells[0].warned = True
            self.show(warning)
        if self._live is not None and self._live.due <= time.monotonic():
            self._update_live()

    def _warn_of_hang(self, cell: OpenCell) -> None:
        """A cell that hangs can't be asked for a report. Most long waits are none, so it looks ever more seldom."""
        if math.isinf(self.noticeable_s) or (still_s := _core.cell_still_s()) < cell.hang_due_s:
            return
        cell.hang_due_s = 1.5 * still_s
        with contextlib.suppress(OSError, ValueError):
            if warning := _core.hang_warning(self.open(ask_cluster=False)):
                cell.hang_due_s = math.inf
                self.show(warning)

    def open(self, other: str | None = None, *, ask_cluster: bool = True) -> _core.Recording:
        """Its own recording, unless the path of another is given."""
        if other:
            return _core.Recording(os.path.expanduser(other))
        if self.path is None or self._growing is None:
            raise OSError("nothing is being recorded; set LAPTIME_DIR to a writable folder and restart the kernel")
        _followers.name_cells()
        _profiling.flush()
        sync(self.path) if ask_cluster else _core.sync(self.path)
        return self._growing.open()

    def show(self, bundle: Bundle, display_id: str | None = None, update: bool = False) -> None:
        with self._showing:
            self._publish(bundle, display_id, update)

    def show_document(self, document: _core._Document, *, with_library: bool = False) -> bool:
        """False if it is empty."""
        if document:
            self.show(_as_bundle(document, with_library=with_library))
        return bool(document)

    def show_plot(self, recording: _core.Recording, *, with_library: bool = False, **request: Any) -> None:
        timeline = recording.timeline(**request)
        if with_library:
            self._library.forget()
        self.show_document(timeline, with_library=self._library.is_due())

    def show_live(self, every_s: float, **request: Any) -> None:
        if not (0.1 <= every_s <= 600 and request["window_s"] > 0):
            raise ValueError("a live view is redrawn every 0.1 to 600 seconds, and its window is longer than 0 seconds")
        live = _LiveView(f"laptime-live-{os.urandom(8).hex()}", every_s, request | {"most_values": 4000})
        self.show(live.draw(self.open()), live.display_id)
        self._live = live

    def stop_live(self) -> None:
        self._live = None

    def _update_live(self) -> None:
        if (live := self._live) is None:
            return
        started, cpu_before = time.monotonic(), time.thread_time()
        try:
            self.show(live.draw(self.open(ask_cluster=False)), live.display_id, update=True)
        except (OSError, ValueError) as error:
            self._live = None
            self._tell(f"the live view has stopped: {error}")
        # However long the recording grows, drawing takes at most a fiftieth of the time.
        live.due = started + max(live.every_s, 50 * (time.thread_time() - cpu_before))
