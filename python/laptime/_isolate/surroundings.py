"""What a cell depends on beside its variables."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

# The module that must be loaded, then the one with the two functions that get and set a setting.
_SETTINGS = (
    ("sys", "sys", "getrecursionlimit", "setrecursionlimit"),
    ("logging", "laptime._isolate.loggers", "get_state", "set_state"),
    ("random", "random", "getstate", "setstate"),
    ("numpy.random", "numpy.random", "get_state", "set_state"),
    ("torch", "torch", "get_rng_state", "set_rng_state"),
    ("torch", "torch", "get_default_dtype", "set_default_dtype"),
    ("torch", "torch", "get_num_threads", "set_num_threads"),
    ("torch", "torch", "is_grad_enabled", "set_grad_enabled"),
)

Settings = dict[tuple[str, str], Any]


def read_settings() -> Settings:
    return {
        (module, setter): getattr(importlib.import_module(module), getter)()
        for loaded, module, getter, setter in _SETTINGS
        if loaded in sys.modules and hasattr(importlib.import_module(module), getter)
    }


def apply_settings(settings: Settings) -> None:
    for (module, setter), value in settings.items():
        getattr(importlib.import_module(module), setter)(value)


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)


def names_used(python: str, objects: Iterable[object]) -> set[str]:
    """By a cell, and by the functions among these objects."""
    return set(re.findall(r"\w+", python)).union(*(_names_in(o) for o in objects if type(o) is types.CodeType))


def submodules_used(variables: Iterable[object], names: set[str]) -> list[str]:
    """`import a.b` binds only `a`, and a new interpreter's `a` would lack `b`."""
    packages = tuple(f"{value.__name__}." for value in variables if type(value) is types.ModuleType)
    return [
        module
        for module in list(sys.modules)
        for package in (packages if module.startswith(packages) else ())
        if module.startswith(package) and names.issuperset(module.removeprefix(package).split("."))
    ]


def import_all(modules: list[str]) -> None:
    for module in modules:
        with contextlib.suppress(Exception):  # the code that uses it will say so
            importlib.import_module(module)
