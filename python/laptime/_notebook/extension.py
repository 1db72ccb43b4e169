"""`%load_ext laptime`: every cell is a lap."""

from __future__ import annotations

import atexit
import math
import os
import threading
from functools import partial
from typing import TYPE_CHECKING

from laptime import _core, _followers, _jit_names
from laptime._notebook.cell_code import running_result
from laptime._notebook.magics import LaptimeMagics
from laptime._notebook.notebook import Bundle, Notebook
from laptime._notebook.origin import origin_of
from laptime._notebook.variables import NotebookVariables
from laptime._session import QUIET_VARIABLE, WRAPPED_VARIABLE, say
from laptime._sources import cell_numbers

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

_LOOK_S = 0.2


def _end_control_thread(shell: InteractiveShell) -> None:
    """ipykernel closes its output before it ends this thread, whose traceback would end a good `laptime run`."""
    thread = getattr(getattr(shell, "kernel", None), "control_thread", None)
    if thread is not None and thread.is_alive():
        thread.stop()
        thread.join()


class CellRecorder:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._closed = threading.Event()
        self.notebook = Notebook(self._publish, name=str(shell.user_ns.get("__vsc_ipynb_file__", "")))
        cell_numbers(shell)  # which IPython 7 keeps only from then on
        if os.environ.pop(QUIET_VARIABLE, None):
            self.notebook.noticeable_s = math.inf
            atexit.register(_end_control_thread, shell)
        shell.observe(self._end_with_kernel, "exit_now")
        # Inside the wrapper, that records the cells.
        self._records_cells = not (os.environ.get(WRAPPED_VARIABLE) and _core.joined())
        if not self._records_cells:
            return
        self._variables = self.notebook.variables = NotebookVariables(shell)
        shell.events.register("pre_run_cell", self._begin_cell)
        shell.events.register("post_run_cell", self._end_cell)
        threading.Thread(target=self._watch, name="laptime", daemon=True).start()
        if (running := running_result()) is not None and running.info is not None and not running.info.silent:
            self._begin_cell(running.info)

    def _end_with_kernel(self, change: dict[str, object]) -> None:
        """Jupyter kills a kernel that waits for its children, as for joblib's, before `atexit` has its turn."""
        loop = getattr(getattr(self._shell, "kernel", None), "io_loop", None)
        if change["new"] and loop is not None:
            # On the main thread, after the running cell.
            loop.add_callback(unload_ipython_extension, self._shell)

    def close(self) -> None:
        self._closed.set()
        self._shell.unobserve(self._end_with_kernel, "exit_now")
        if self._records_cells:
            self._shell.events.unregister("pre_run_cell", self._begin_cell)
            self._shell.events.unregister("post_run_cell", self._end_cell)
        self.notebook.close()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_S):
            self.notebook.look()

    def _publish(self, bundle: Bundle, display_id: str | None, update: bool) -> None:
        transient = {"display_id": display_id} if display_id else None
        self._shell.display_pub.publish(bundle, transient=transient, update=update)

    def _begin_cell(self, info: ExecutionInfo) -> None:
        if self.notebook.own_cells() and not info.store_history:
            return
        result = running_result()
        number = result.execution_count if result is not None and info.store_history else None
        name = "In[ ]" if number is None else f"In[{number}]"
        request = getattr(self._shell, "parent_header", None) or {}
        origin = origin_of(request.get("metadata") or {}, request.get("content") or {})
        self.notebook.begin_cell(name, info.raw_cell or "", origin)

    def _end_cell(self, result: ExecutionResult | None) -> None:
        _followers.name_cells()
        if not (cells := self.notebook.own_cells()):
            return
        if result is None:  # an interrupt that came between two of IPython's own steps
            self.notebook.end_cell(cells[-1], "interrupted")
            return
        self._variables.note_cell(result)
        if result.error_in_exec is not None and math.isfinite(self.notebook.noticeable_s):
            # Right under the traceback, and so before a profile.
            cells[0].afterwards.insert(0, partial(self._explain, result))
        for cell in reversed(cells):
            if result.info is not None and result.info.raw_cell == cell.source:
                self.notebook.end_cell(cell, _core.status_of(result.error_before_exec or result.error_in_exec))
                return

    def _explain(self, result: ExecutionResult) -> None:
        try:
            self.notebook.show_document(self._variables.explain(result))
        except KeyboardInterrupt:
            pass
        except Exception as error:  # memory is short, and a second traceback would take the place of the user's
            say(f"the memory in use could not be broken down: {error!r}")


_recorders: dict[InteractiveShell, CellRecorder] = {}


def notebook_of(shell: InteractiveShell) -> Notebook:
    """Starts recording if need be."""
    if shell not in _recorders:
        _recorders[shell] = CellRecorder(shell)
        shell.register_magics(LaptimeMagics(shell, _recorders[shell].notebook))
    return _recorders[shell].notebook


def load_ipython_extension(shell: InteractiveShell) -> None:
    # Before the first cell can use oneDNN.
    _jit_names.collect()
    notebook_of(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    if (recorder := _recorders.pop(shell, None)) is not None:
        recorder.close()
