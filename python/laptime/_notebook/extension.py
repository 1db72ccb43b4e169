"""`%load_ext laptime`: every cell is a lap."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from laptime import _core
from laptime._notebook.magics import LaptimeMagics
from laptime._session import Session, say

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell


@dataclass
class _OpenCell:
    info: ExecutionInfo
    lap: int


class CellRecorder:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._session: Session | None = None
        # A stack, since magics such as %%capture run a cell inside a cell.
        self._cells: list[_OpenCell] = []
        self.path = _core.joined() or self._start()
        shell.events.register("pre_run_cell", self._begin_cell)
        shell.events.register("post_run_cell", self._end_cell)
        if (running := _running_cell()) is not None:
            self._begin_cell(running)

    def _start(self) -> str | None:
        # Jupyter Server names the notebook. Elsewhere the folder has to do.
        name = os.environ.get("JPY_SESSION_NAME", "")
        notebook = name or os.path.realpath("/proc/self/cwd")
        if obituary := _core.take_obituary(notebook):
            say(obituary)
        self._session = Session(None, os.path.basename(name) or "notebook", notebook=notebook)
        return self._session.path

    def close(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._begin_cell)
        self._shell.events.unregister("post_run_cell", self._end_cell)
        while self._cells:
            _core.end_cell(self._cells.pop().lap, "ok")
        if self._session is not None:
            self._session.stop()

    def _begin_cell(self, info: ExecutionInfo) -> None:
        if self._cells and not info.store_history:
            return
        self._cells.append(_OpenCell(info, _core.begin_cell(self._name_of(info), info.raw_cell or "")))

    def _name_of(self, info: ExecutionInfo) -> str:
        result = _running_result()
        number = result.execution_count if result is not None and info.store_history else None
        return "In[ ]" if number is None else f"In[{number}]"

    def _end_cell(self, result: ExecutionResult | None) -> None:
        if not self._cells:
            return
        if result is None:  # an interrupt that came between two of IPython's own steps
            _core.end_cell(self._cells.pop().lap, "interrupted")
            return
        for cell in reversed(self._cells):
            if result.info is not None and result.info.raw_cell == cell.info.raw_cell:
                self._cells.remove(cell)
                _core.end_cell(cell.lap, _core.status_of(result.error_before_exec or result.error_in_exec))
                return


def _running_result() -> ExecutionResult | None:
    """IPython tells an extension neither the running cell nor its number, and its versions count at different times."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_qualname != "InteractiveShell.run_cell_async":
        frame = frame.f_back
    return None if frame is None else frame.f_locals.get("result")


def _running_cell() -> ExecutionInfo | None:
    result = _running_result()
    return None if result is None or result.info is None or result.info.silent else result.info


_recorders: dict[InteractiveShell, CellRecorder] = {}


# `laptime run` loads this module as the extension, so that a notebook's own %load_ext finds nothing to remark on.
def load_ipython_extension(shell: InteractiveShell) -> None:
    if shell not in _recorders:
        _recorders[shell] = CellRecorder(shell)
    shell.register_magics(LaptimeMagics(shell, _recorders[shell].path))


def unload_ipython_extension(shell: InteractiveShell) -> None:
    if (recorder := _recorders.pop(shell, None)) is not None:
        recorder.close()
