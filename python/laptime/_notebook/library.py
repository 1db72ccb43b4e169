"""Keeps the plotting library, which is 5 MB, in one output of a notebook."""

from __future__ import annotations

import json
import os

_MARK = "plotly-library"


def _holder_on_disk(notebook: str) -> str | None:
    """The id of the cell that holds the library in the saved file, from before this kernel started."""
    for path in (notebook, os.path.basename(notebook)):
        try:
            with open(path, "rb") as file:
                content = file.read()
            cells = json.loads(content)["cells"] if _MARK.encode() in content else []
            pages = (
                (cell, output.get("data", {}).get("text/html", ""))
                for cell in cells
                for output in cell.get("outputs", [])
            )
            return next((cell.get("id") for cell, page in pages if f'data-laptime="{_MARK}"' in "".join(page)), None)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue
    return None


class LibraryKeeper:
    def __init__(self, notebook: str) -> None:
        self._notebook = notebook
        self._cell: str | None = None
        self._cells_run: set[str] = set()
        self._holder: str | None = None
        self._is_stored = False

    def cell_starts(self, cell_id: str | None) -> None:
        """Running a cell clears its output."""
        self._cell = cell_id
        if cell_id is not None:
            self._cells_run.add(cell_id)
            self._is_stored &= cell_id != self._holder

    def forget(self) -> None:
        self._is_stored = False
        self._notebook = ""

    def is_due(self) -> bool:
        """True if the plot that is about to be shown must bring the library."""
        if not self._is_stored and self._holder is None and self._cell is not None and self._notebook:
            self._holder = _holder_on_disk(self._notebook)
            self._is_stored = self._holder is not None and self._holder not in self._cells_run
        if self._is_stored:
            return False
        self._holder, self._is_stored = self._cell, True
        return True
