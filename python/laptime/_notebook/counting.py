"""Counting in a notebook, for one cell or for several."""

from __future__ import annotations

import argparse
import time
from typing import TYPE_CHECKING

from laptime import _core
from laptime._cli.trace_filters import add_counters
from laptime._counters import DEFAULT_COUNTERS, admit_gpu_tool, checked_counters
from laptime._session import say

if TYPE_CHECKING:
    from laptime._notebook.notebook import Notebook


def add_counter_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="A,B", help=f"default: {DEFAULT_COUNTERS}")
    add_counters(parser, "the same")


def counter_names_of(options: argparse.Namespace) -> str:
    return checked_counters([*options.names, *(options.counters or [])] or DEFAULT_COUNTERS)


class CellsCount:
    """Begins at once. Each lap that begins meanwhile gets its counts."""

    def __init__(self, notebook: Notebook, names: str, *, in_this_cell: bool) -> None:
        self._notebook = notebook
        self._counts: _core._ReportText | None = None
        if notebook.path is None:
            say("running without counting: nothing is being recorded")
        self._began_ns = self._ended_ns = time.monotonic_ns()
        self._has_gpu = _core.names_gpu_counter(names)
        if self._has_gpu:
            admit_gpu_tool(names)
        self._id = 0 if notebook.path is None else _core.begin_counting(notebook.path, names, in_this_cell)

    def end(self) -> None:
        self._counts = _core.end_counting(self._id)
        self._ended_ns = time.monotonic_ns()

    def show_counts(self) -> None:
        if self._counts is not None:
            self._notebook.show_table(self._counts)

    def show(self) -> None:
        self.show_counts()
        if self._counts is not None and self._has_gpu:
            recording = self._notebook.open()
            self._notebook.show_model(recording, recording.clock_stretch(self._began_ns, self._ended_ns))
