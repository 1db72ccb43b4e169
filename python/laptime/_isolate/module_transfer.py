"""Puts the other side's module state in place. Both directions use this."""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

from laptime._isolate.module_state import Path, set_at, value_at
from laptime._isolate.packing import Packer, Unpacker, describe
from laptime._isolate.reducers import Reducer

# These can't be pickled, but hold none of the program's data: the one that an import makes serves as well.
_RENEWABLE = {
    *("ThreadPoolExecutor", "ProcessPoolExecutor", "Pool", "ThreadPool"),
    *("SSLContext", "CDLL", "_FuncPtr", "finalize", "ReferenceType"),
}

Arrived = dict[Path, tuple[Any, str | None]]


def take_state(unpacker: Unpacker, paths: list[Path]) -> Arrived:
    return {path: unpacker.take() for path in paths}


def import_modules(names: list[str]) -> dict[str, str]:
    """Returns why each that failed did so."""
    failures = {}
    for name in names:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            failures[name] = describe(error)
    return failures


def _pickled(value: object, namespace: dict[str, Any]) -> bytes:
    packer = Packer(Reducer(namespace), lambda _: None, lambda span: hash(ctypes.string_at(span.address, span.size)))
    packer.dump(value)
    return packer.file.getvalue()


def _is_renewed(path: Path, value: object, lacks: list[str], namespace: dict[str, Any]) -> bool:
    """Whether this side holds its like already, with renewable objects in the places of the missing ones."""
    return _RENEWABLE.issuperset(lacks) and _pickled(value_at(path), namespace) == _pickled(value, namespace)


def apply_state(arrived: Arrived, lacks: dict[Path, list[str]], namespace: dict[str, Any]) -> dict[Path, str]:
    """`lacks` names what could not be pickled of each value. Returns what is left as it was, and why."""
    left = {}
    for path, (value, problem) in arrived.items():
        try:
            if problem is not None:
                left[path] = problem
            elif path not in lacks:
                set_at(path, value)
            elif not _is_renewed(path, value, lacks[path], namespace):
                left[path] = ", ".join(dict.fromkeys(lacks[path]))
        except Exception as error:  # the module's file has changed, or a library's __setattr__ refuses
            left[path] = describe(error)
    return left
