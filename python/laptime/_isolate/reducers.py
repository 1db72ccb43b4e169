"""Says what each kind of object is made of."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import io
import marshal
import pickle
import sys
import threading
import types
from typing import Any

import cloudpickle

from laptime._isolate import arrays, tensors
from laptime._isolate.parts import Absent, Contents, Parts

# Some of these would pickle, but the copy would be dead, or would close or remove what the original uses.
_BOUND_TO_PROCESS = (
    *("_thread._local", "threading.Thread", "subprocess.Popen", "socket.", "ssl.", "select", "tempfile."),
    *("multiprocessing.", "concurrent.futures.thread.", "concurrent.futures.process.", "asyncio.", "_asyncio."),
    *(
        "IPython.core.interactiveshell.",
        "ipykernel.",
        "zmq.",
        "comm.",
        "ipywidgets.widgets.widget.",
        "weakref.finalize",
    ),
    *("laptime._laps.", "laptime._recording.", "laptime._core.", "_io.TextIOWrapper"),
)
_FUNCTION_FIELDS = (
    *("__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
    *("__name__", "__qualname__", "__module__", "__doc__"),
)
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_CACHED_FUNCTION = type(functools.cache(len))


def _set_fields(target: object, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        setattr(target, name, value)


def _make_function(code: types.CodeType, namespace: dict[str, Any], closure: Any) -> types.FunctionType:
    return types.FunctionType(code, namespace, closure=closure)


def _make_cell() -> types.CellType:
    return types.CellType()


def _make_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _stream(name: str) -> object:
    return getattr(sys, name)


def _main_function(function: types.FunctionType) -> Parts:
    """It finds its globals in the other side's namespace, where cloudpickle would give it a copy of its own."""
    fields = {}
    for name in _FUNCTION_FIELDS:
        with contextlib.suppress(NameError):  # from Python 3.14 on, annotations are worked out only now
            fields[name] = getattr(function, name)
    arguments = (function.__code__, function.__globals__, function.__closure__)
    return Parts(_make_function, arguments, Contents(fields, setter=_set_fields))


def _closure_cell(cell: types.CellType) -> Parts:
    try:
        return Parts(_make_cell, (), Contents({"cell_contents": cell.cell_contents}, setter=_set_fields))
    except ValueError:  # not yet assigned
        return Parts(_make_cell, (), Contents({}, setter=_set_fields))


def _with_slots(thing: Any, parts: Parts) -> Parts:
    """cloudpickle names a class's slots only after making it, and its objects would get a dictionary instead."""
    if parts.make.__name__ == "_make_skeleton_class" and "__slots__" in vars(thing):
        parts.arguments[3]["__slots__"] = thing.__slots__
    return parts


@functools.lru_cache(maxsize=4096)
def _is_bound_to_process(kind: type) -> bool:
    names = (f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__)
    return not issubclass(kind, BaseException) and any(name.startswith(_BOUND_TO_PROCESS) for name in names)


class Reducer:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._cloudpickle = cloudpickle.Pickler(io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self._table = {**copyreg.dispatch_table, **self._cloudpickle.dispatch_table}

    def parts_of(self, thing: Any) -> Parts | None:
        """None for what is imported by its name."""
        try:
            return self._take_apart(thing)
        except RecursionError:
            raise
        except Exception:  # a library's __reduce__ may raise anything
            return Parts(Absent, (type(thing).__name__,))

    def _take_apart(self, thing: Any) -> Parts | None:
        kind = type(thing)
        if kind is types.FunctionType and thing.__globals__ is self._namespace:
            return _main_function(thing)
        if kind is types.FunctionType or isinstance(thing, type):
            reduction = self._cloudpickle.reducer_override(thing)
            return None if reduction is NotImplemented else _with_slots(thing, Parts.of_reduction(reduction))
        if (parts := self._special(thing) or arrays.parts_of(thing) or tensors.parts_of(thing)) is not None:
            return parts
        reduction = self._table[kind](thing) if kind in self._table else thing.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if not isinstance(reduction, str):
            return Parts.of_reduction(reduction)
        if getattr(thing, "__module__", None) == "__main__":
            raise pickle.PicklingError("the other side has no such name yet")
        pickle.dumps(thing)
        return None

    def _special(self, thing: Any) -> Parts | None:
        kind: Any = type(thing)
        if kind is types.CellType:
            return _closure_cell(thing)
        if kind is types.CodeType:  # cloudpickle would drop the name of its file
            return Parts(marshal.loads, (marshal.dumps(thing),))
        if kind in _LOCKS:
            return Parts(_LOCKS[kind], ())
        if kind is _CACHED_FUNCTION and thing.__module__ == "__main__":
            return Parts(_make_cached, (thing.__wrapped__, thing.cache_parameters()))
        if kind is Absent:
            return Parts(Absent, (thing.laptime_what,))
        if thing is sys.stdout or thing is sys.stderr:
            return Parts(_stream, ("stdout" if thing is sys.stdout else "stderr",))
        return Parts(Absent, (kind.__name__,)) if _is_bound_to_process(kind) else None
