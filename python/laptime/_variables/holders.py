"""Finds what holds objects in an IPython shell: its variables, its outputs and the last traceback."""

from __future__ import annotations

import contextlib
import enum
import gc
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from laptime import _core
from laptime._variables import tensors
from laptime._variables.buffers import GROUPS
from laptime._variables.classes import base_named, field, module_of, name_of
from laptime._variables.kinds import Kind, kind_of

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_LATEST = ("_", "__", "___")
_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")
_OF_IPYTHON = re.compile(r"_i{1,3}|_i\d+|_[iod]h|__\w+__")


class Role(enum.IntEnum):
    VARIABLE = 0
    OUTPUT = 1
    TRACEBACK = 2
    OLDER_TRACEBACK = 3
    LAYER = 4


@dataclass
class Holder:
    kind: Role
    name: str
    roots: list[Any]
    type: str = ""
    shape: str = ""
    cell: int | None = None


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """The collector would run the user's finalizers, and take away an older traceback before it is counted."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        with tensors.without_overrides():
            yield
    finally:
        if was_on:
            gc.enable()


def _dimensions(value: Any) -> tuple[Any, str]:
    """And the type of its elements."""
    attributes = _core.attributes_of
    if base := base_named(value, "numpy.ndarray"):
        return field(base, "shape", value), field(base, "dtype", value).name
    if base_named(value, "torch.TensorBase"):
        return tensors.shape_of(value), str(tensors.ask(value, "dtype")).removeprefix("torch.")
    if base_named(value, "pandas.NDFrame"):
        axes = attributes(value)["_mgr"].axes
        return [len(axis) for axis in reversed(axes) if module_of(type(axis)).startswith("pandas")], ""
    if base_named(value, "polars.DataFrame"):
        return attributes(value)["_df"].shape(), ""
    if base_named(value, "scipy._spbase"):
        return attributes(value)["_shape"], ""
    if base := base_named(value, "pyarrow.Table"):
        return (field(base, "num_rows", value), field(base, "num_columns", value)), ""
    if base_named(value, "jaxlib.ArrayImpl") or base_named(value, "tensorflow._EagerTensorBase"):
        return tuple(value.shape), value.dtype.name
    containers: tuple[Any, ...] = (list, tuple, dict, set, frozenset)
    return [base.__len__(value) for base in containers if issubclass(type(value), base)], ""


def _holder(kind: Role, name: str, value: object, cell: int | None = None) -> Holder:
    shape = ""
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError, RuntimeError):  # it is half made
        dimensions, elements = _dimensions(value)
        shape = f"{'×'.join(f'{length:,}' for length in dimensions)} {elements}".strip()
    return Holder(kind, name, [value], name_of(type(value)), shape, cell)


def _is_imported(value: Any) -> bool:
    if issubclass(type(value), type):
        return module_of(value) != "__main__"
    if type(value) is types.FunctionType:
        is_own = type(value.__module__) is str and value.__module__ == "__main__"
        return not is_own and "<locals>" not in value.__qualname__  # a closure holds what it was made from
    return issubclass(type(value), types.ModuleType | types.BuiltinFunctionType)


def _is_variable(shell: InteractiveShell, name: object, value: object) -> bool:
    if type(name) is not str or _OF_IPYTHON.fullmatch(name) or _is_imported(value):
        return False
    return shell.user_ns_hidden.get(name, shell) is not value and not (name in _LATEST and type(value) is str)


def variables_of(shell: InteractiveShell, cells: Mapping[str, int | None]) -> list[Holder]:
    found = [(name, value) for name, value in list(shell.user_ns.items()) if _is_variable(shell, name, value)]
    return [_holder(Role.VARIABLE, name, value, cells.get(name)) for name, value in found]


def outputs_of(shell: InteractiveShell) -> list[Holder]:
    """One for each value, although IPython has up to six references to it."""
    cache = shell.user_ns.get("_oh")
    numbered = list(cache.items()) if type(cache) is dict else []
    holders = {
        id(value): _holder(Role.OUTPUT, f"Out[{cell}]", value, cell) for cell, value in numbered if type(cell) is int
    }
    others = [*shell.user_ns_hidden.items(), *((name, getattr(shell.displayhook, name, None)) for name in _LATEST)]
    for name, value in others:
        if re.fullmatch(r"_{1,3}|_\d+", name) and id(value) not in holders:
            holders[id(value)] = _holder(Role.OUTPUT, name, value)
    return list(holders.values())


def traceback_of(shell: InteractiveShell, cell: int | None = None) -> Holder:
    error, *others = (vars(sys).get(name) for name in _LAST_ERROR[1:])
    roots = [error, *others, getattr(shell.InteractiveTB, "tb", None)]
    return Holder(Role.TRACEBACK, "last traceback", roots, "" if error is None else name_of(type(error)), cell=cell)


def take_census(
    shell: InteractiveShell, holders: list[Holder], kinds: Callable[[type], Kind] = kind_of
) -> _core.Census:
    stops = [shell, shell.user_ns, shell.user_global_ns, shell.user_ns_hidden, shell.user_ns.get("_oh")]
    return _core.take_census(holders, GROUPS, stops, kinds)


def free_outputs(shell: InteractiveShell) -> None:
    """`%reset out` leaves the last three among IPython's hidden names."""
    own = {name: value for name in _LATEST if _is_variable(shell, name, value := shell.user_ns.get(name, ""))}
    if shell.displayhook.do_full_cache:
        shell.displayhook.flush()
    shell.user_ns.update(own)
    for name in _LATEST:
        shell.user_ns_hidden.pop(name, None)
    shell.last_execution_result = None
    gc.collect()


def free_traceback(shell: InteractiveShell) -> None:
    for name in _LAST_ERROR:
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    shell.last_execution_result = None
    gc.collect()
