"""The folder and the submodules that a cell depends on, and the names that it uses."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
import types
from collections.abc import Iterable


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def names_in(code: types.CodeType) -> set[str]:
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)


def names_used(python: str, objects: Iterable[object]) -> set[str]:
    """By a cell, and by the functions among these objects."""
    return set(re.findall(r"\w+", python)).union(*(names_in(o) for o in objects if type(o) is types.CodeType))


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
