"""`%laptime variables`, and what stands under an out-of-memory error. The code for both is loaded on first use."""

from __future__ import annotations

import ast
import contextlib
import sys
import warnings
import weakref
from typing import TYPE_CHECKING

from laptime import _core
from laptime._notebook.cell_code import running_result

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell


def _names_assigned(python: str) -> set[str]:
    """By the statements at its top level, which have all run unless it failed."""
    names: set[str] = set()
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        for statement in ast.parse(python).body:
            if isinstance(statement, ast.Assign) or (isinstance(statement, ast.AnnAssign) and statement.value):
                for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                    found = (node for node in ast.walk(target) if isinstance(node, ast.Name))
                    names |= {node.id for node in found if isinstance(node.ctx, ast.Store)}
    return names


def _failure_in(error: BaseException) -> tuple[list[BaseException], _core.AllocationFailure] | None:
    """With the errors that lead to it, as causes, contexts or members of a group. No `__str__` of theirs runs."""
    members = vars(BaseException)
    seen, waiting = set(), [[error]]
    found = None
    while waiting:
        chain = waiting.pop()
        if id(last := chain[-1]) in seen:
            continue
        seen.add(id(last))
        for argument in members["args"].__get__(last):
            # A wrapper often repeats the message, and the frames that matter are the innermost error's.
            if type(argument) is str and (failure := _core.parse_allocation_failure(argument)):
                found = chain, failure
        inner = [members[name].__get__(last) for name in ("__context__", "__cause__")]
        if issubclass(type(last), BaseExceptionGroup):
            inner += vars(BaseExceptionGroup)["exceptions"].__get__(last)
        waiting += [[*chain, one] for one in inner if one is not None]
    return found


class NotebookVariables:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._origins = _core.NameOrigins()
        self._note(None)
        self._failed_cells: list[int | None] = []
        # A failed cell's result and its traceback refer to each other, and so live until the collector runs.
        self._failures: list[weakref.ref[ExecutionResult]] = []

    def _note(self, cell: int | None) -> None:
        if isinstance(names := self._shell.user_ns, dict):  # an embedded shell may have any mapping
            self._origins.note(names, cell)

    def note_cell(self, result: ExecutionResult) -> None:
        if result.execution_count is None or result.info is None or not result.info.store_history:
            return  # the cell around it, or the next one, gets its names
        self._note(result.execution_count)
        if not result.success:
            self._failed_cells.append(result.execution_count)
            self._failures = [*(one for one in self._failures if one() is not None), weakref.ref(result)]

    def _cells(self) -> dict[str, int | None]:
        """A new object often takes the address of the one that it replaces, so the cells' code is read too."""
        names = self._shell.user_ns
        self._note(self._running_cell())
        cells = dict(zip(list(names), self._origins.cells(), strict=False))
        history = self._shell.history_manager
        failed = set(self._failed_cells)
        for number, python in enumerate(history.input_hist_parsed[: self._running_cell()] if history else []):
            for name in _names_assigned(python) & cells.keys() if "=" in python and number not in failed else ():
                cells[name] = max(cells[name] or 0, number)
        return cells

    def _running_cell(self) -> int | None:
        result = running_result()
        return None if result is None else result.execution_count

    def census(self) -> _core.Census:
        from laptime._variables import holders

        with holders.undisturbed():
            error = vars(sys).get("last_value")
            results = (result for one in self._failures if (result := one()) is not None)
            cell = next((result.execution_count for result in results if result.error_in_exec is error), None)
            found = [*holders.variables_of(self._shell, self._cells()), *holders.outputs_of(self._shell)]
            return holders.take_census(self._shell, [*found, holders.traceback_of(self._shell, cell)])

    def free(self, what: str) -> None:
        from laptime._variables import holders

        (holders.free_outputs if what == "out" else holders.free_traceback)(self._shell)

    def explain(self, result: ExecutionResult) -> _core._Document:
        """Empty unless PyTorch has run out of memory in that cell."""
        if (
            result.error_in_exec is None
            or "torch" not in sys.modules
            or not (found := _failure_in(result.error_in_exec))
        ):
            return []
        older = [other.error_in_exec for one in self._failures if (other := one()) is not None and other is not result]
        from laptime._variables import out_of_memory

        return out_of_memory.explain(self._shell, *found, [*older])
