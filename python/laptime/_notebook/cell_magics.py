"""`%%laptime trace`, `profile`, `count` and `isolate`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.error import UsageError

from laptime import _cell, _core
from laptime._cli.trace_filters import add_counters, add_profile_rate, add_trace_filters, counters_of, trace_options_of
from laptime._notebook.arguments import MagicParser, short_errors
from laptime._notebook.cell_code import as_cell
from laptime._notebook.counting import CellsCount, add_counter_names, counter_names_of
from laptime._profiling import Profile
from laptime._session import say
from laptime._tracing import Trace

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

    from IPython.core.interactiveshell import InteractiveShell

    from laptime._notebook.notebook import Notebook


def _ticks_of_children() -> dict[str, int]:
    """The CPU time of each. Libraries such as joblib keep their workers from cell to cell."""
    ticks = {}
    for listing in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for pid in listing.read_text().split():
                ticks[pid] = sum(map(int, Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]))
    return ticks


class CellsTrace:
    """Begins a trace into the notebook's recording with these `options`, or a profile if they are its rate."""

    def __init__(self, notebook: Notebook, options: str | int, counters: str = "", in_cell: bool = False) -> None:
        self._notebook = notebook
        self._kind = "profile" if isinstance(options, int) else "trace"
        self._began_ns = self._ended_ns = time.monotonic_ns()
        if notebook.path is None:
            say(f"running without {self._kind[:-1]}ing: nothing is being recorded")
        self._older_children = _ticks_of_children()
        self._left_out = 0
        path = notebook.path
        self._run = Profile(path, options, counters) if isinstance(options, int) else Trace(path, options)
        self._count = CellsCount(notebook, counters, in_this_cell=in_cell) if counters else None

    def end(self) -> None:
        if self._count is not None:
            self._count.end()
        self._run.end()
        self._ended_ns = time.monotonic_ns()
        if self._kind == "profile":
            self._notebook.last_profile_ns = (self._began_ns, self._ended_ns)
        now = _ticks_of_children()
        self._left_out = sum(now.get(pid, 0) > ticks + 1 for pid, ticks in self._older_children.items())

    def open(self) -> tuple[_core.Recording, _core._Stretch] | None:
        """The recording, and this trace's part of it."""
        if not self._run.is_recorded:
            return None
        recording = self._notebook.open()
        return recording, recording.clock_stretch(self._began_ns, self._ended_ns)

    def show(self) -> None:
        kind, is_trace = self._kind, self._kind == "trace"
        show = self._notebook.show_calls if is_trace else self._notebook.show_model
        try:
            if (opened := self.open()) is not None and not show(*opened):
                say("no calls were traced" if is_trace else "no samples were taken")
        except (OSError, ValueError) as error:
            say(f"the {kind} can't be shown: {error}")
        if self._count is not None:
            self._count.show_counts()
        if self._left_out and (_core.traced_recording() if is_trace else _core.profiled_recording()) is None:
            say(f"child processes from before the {kind} are not {kind}d, and {self._left_out} worked during it")


def _compile(cell: _cell.Cell, kind: str) -> CodeType:
    __tracebackhide__ = True
    code = cell.compile()
    if _cell.awaits(code):
        raise UsageError(f"a cell magic can't await; put `%laptime {kind} on` before this cell, and `… off` after it")
    return code


def _run_counted(shell: InteractiveShell, notebook: Notebook, names: str, cell: _cell.Cell) -> object:
    __tracebackhide__ = True
    code = _compile(cell, "count")
    count = CellsCount(notebook, names, in_this_cell=True)
    try:
        return _cell.run(code, shell.user_ns)
    finally:
        count.end()
        notebook.outside_cell(count.show)


def run_traced(
    shell: InteractiveShell,
    notebook: Notebook,
    options: str | int,
    cell: _cell.Cell,
    before_showing: Callable[[CellsTrace], None] | None = None,
    counters: str = "",
) -> object:
    __tracebackhide__ = True
    code = _compile(cell, "profile" if isinstance(options, int) else "trace")
    trace = CellsTrace(notebook, options, counters, in_cell=True)
    try:
        return _cell.run(code, shell.user_ns)
    finally:
        trace.end()
        if before_showing is not None:
            notebook.outside_cell(lambda: before_showing(trace))
        notebook.outside_cell(trace.show)


def _parser() -> MagicParser:
    parser = MagicParser("%%laptime")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    summary = "record every call that the cell makes"
    add_trace_filters(commands.add_parser("trace", help=summary, description=summary))
    summary = "sample the cell's lines and native code, and time its model's layers and operators"
    profile = commands.add_parser("profile", help=summary, description=summary)
    add_profile_rate(profile, "--rate")
    add_counters(profile, "each operator and layer")
    summary = "count the cell's instructions, cache misses, FLOPs or other events"
    add_counter_names(commands.add_parser("count", help=summary, description=summary))
    summary = "run the cell in a new interpreter, under any tool, and bring its changes back"
    isolate = commands.add_parser(
        "isolate", help=summary, description=summary, usage="%%%%laptime isolate [--disk [FOLDER]] [-- LAUNCHER ...]"
    )
    isolate.add_argument(
        "--disk", nargs="?", const=".", metavar="FOLDER", help="pass the state through files there (default: here)"
    )
    isolate.add_argument(
        "launcher", nargs=argparse.REMAINDER, metavar="LAUNCHER", help="such as valgrind, or python -m scorep"
    )
    return parser


def run_cell_magic(shell: InteractiveShell, notebook: Notebook, line: str, body: str) -> object:
    __tracebackhide__ = True
    options = None
    with short_errors():
        own, separator, launcher = f" {line} ".partition(" -- ")
        options = _parser().parse_line(own)
        tracing: str | int | None = trace_options_of(options) if options.command == "trace" else None
        counters = counter_names_of(options) if options.command == "count" else ""
        if options.command == "profile":
            tracing, counters = _core.profile_rate(options.rate), counters_of(options)
        if separator and options.command != "isolate":
            raise ValueError(f"{options.command} takes no launcher; see `%%laptime isolate --help`")
        words = [*getattr(options, "launcher", []), *shlex.split(launcher)]
    if options is None:  # --help
        return None
    cell = as_cell(shell, body)
    if tracing is not None:
        return run_traced(shell, notebook, tracing, cell, counters=counters)
    if counters:
        return _run_counted(shell, notebook, counters, cell)
    from laptime._isolate.notebook_side import run_isolated

    return run_isolated(shell, cell, words, options.disk and os.path.expanduser(options.disk))
