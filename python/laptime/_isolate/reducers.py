"""Says what each kind of object is made of."""

from __future__ import annotations

import copyreg
import functools
import io
import marshal
import pickle
import sys
import threading
import types
import weakref
from typing import Any

import cloudpickle

from laptime._isolate import arrays, definitions, tensors
from laptime._isolate.parts import Absent, Contents, Parts

# Some of these would pickle, but the copy would be dead, or would close or remove what the original uses.
_BOUND_TO_PROCESS = (
    *(
        "_thread._local",
        "threading.Thread",
        "subprocess.Popen",
        "socket.",
        "ssl.",
        "select.",
        "selectors.",
        "tempfile.",
    ),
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
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_CACHED_FUNCTION = type(functools.cache(len))


def _make_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _module_of(function: types.FunctionType) -> str | None:
    """The module whose variables are its globals, if that has a file to be imported from."""
    name = function.__globals__.get("__name__", "")
    is_imported = getattr(sys.modules.get(name), "__dict__", None) is function.__globals__
    return name if is_imported and name != "__main__" and "__file__" in function.__globals__ else None


def _stream(name: str) -> object:
    return getattr(sys, name)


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
            return definitions.function_parts(thing)
        if kind is types.FunctionType or isinstance(thing, type):
            reduction = self._cloudpickle.reducer_override(thing)
            if reduction is NotImplemented:
                return None
            if kind is types.FunctionType and (module := _module_of(thing)) is not None:
                return definitions.function_parts(thing, module)
            return definitions.mend_class(thing, Parts.of_reduction(reduction))
        if (parts := self._special(thing) or arrays.parts_of(thing) or tensors.parts_of(thing)) is not None:
            return parts
        reduction = self._table[kind](thing) if kind in self._table else thing.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if not isinstance(reduction, str):
            return definitions.mend_object(thing, Parts.of_reduction(reduction))
        if getattr(thing, "__module__", None) == "__main__":
            raise pickle.PicklingError("the other side has no such name yet")
        pickle.dumps(thing)
        return None

    def _special(self, thing: Any) -> Parts | None:
        kind: Any = type(thing)
        if kind is types.CellType:
            return definitions.closure_cell_parts(thing)
        if kind is types.CodeType:  # cloudpickle would drop the name of its file
            return Parts(marshal.loads, (marshal.dumps(thing),))
        if kind is weakref.ref and thing.__callback__ is None and (referent := thing()) is not None:
            return Parts(weakref.ref, (referent,))
        if kind in (weakref.WeakValueDictionary, weakref.WeakKeyDictionary):
            return Parts(kind, (), Contents(pairs=tuple(thing.items())))
        if kind in _LOCKS:
            return Parts(_LOCKS[kind], ())
        if kind is _CACHED_FUNCTION and thing.__module__ == "__main__":
            return Parts(_make_cached, (thing.__wrapped__, thing.cache_parameters()))
        if kind is Absent:
            return Parts(Absent, (thing.laptime_what,))
        if thing is sys.stdout or thing is sys.stderr:
            return Parts(_stream, ("stdout" if thing is sys.stdout else "stderr",))
        return Parts(Absent, (kind.__name__,)) if _is_bound_to_process(kind) else None
