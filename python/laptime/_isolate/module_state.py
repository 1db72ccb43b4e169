"""The state inside modules, which importing them anew would lose.

That is all that the user's own modules hold, with their classes and functions, and those attributes of libraries that a
cell assigns to. Each is named by a path from its module, so the other side imports the module and sets it there.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import importlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from laptime._isolate.surroundings import names_in
from laptime._sources import library_folders

# A module, then attributes; a number is the position of a function's closure cell.
Path = tuple[Any, ...]

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_FUNCTION_STATE = ("__code__", "__defaults__", "__kwdefaults__")
_CLASS_MACHINERY = ("_abc_impl", "_is_protocol")
# Each interpreter has its own of these, or they travel by other means.
_NEVER_CARRIED = ("sys", "os", "IPython", "ipykernel", "laptime", "__main__")


def own_modules() -> dict[str, types.ModuleType]:
    """Those whose source is outside the standard library and the installed packages."""
    foreign = (*library_folders(), _PACKAGE)
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType
        and vars(module).get("__name__") == name
        and name not in ("__main__", "__mp_main__", "sitecustomize")
        and str(file := vars(module).get("__file__")).endswith(".py")
        and not str(file).startswith(foreign)
    }


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_defined_at(path: Path, value: object) -> bool:
    """Whether importing the module puts it there. A decorator hands on the names of what it wraps."""
    if isinstance(value, type | types.FunctionType):
        own = {"__module__": value.__module__, "__qualname__": value.__qualname__}
    else:
        own = _vars_of(value)
    return (own.get("__module__"), own.get("__qualname__")) == (path[0], ".".join(path[1:]))


def _vars_of(value: object) -> dict[str, Any]:
    """Without running a __getattr__."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _function_state(path: Path, function: object) -> Iterator[tuple[Path, Any]]:
    if isinstance(function, staticmethod | classmethod):
        yield from _function_state((*path, "__func__"), function.__func__)
        return
    own = _vars_of(function)
    if isinstance(function, types.FunctionType):
        yield from (((*path, name), getattr(function, name)) for name in _FUNCTION_STATE)
        yield from (((*path, name), value) for name, value in own.items() if not _is_dunder(name))
        for position, cell in enumerate(function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # not yet assigned
                if not isinstance(cell.cell_contents, type | types.FunctionType):
                    yield (*path, position, "cell_contents"), cell.cell_contents
    if "__wrapped__" in own:
        yield from _function_state((*path, "__wrapped__"), own["__wrapped__"])


def _state_in(path: Path, holder: object) -> Iterator[tuple[Path, Any]]:
    in_class = isinstance(holder, type)
    for name, entry in list(vars(holder).items()):
        place = (*path, name)
        if in_class and isinstance(entry, property) and _is_defined_at(place, entry.fget):
            yield from _function_state((*place, "fget"), entry.fget)
        elif not _is_defined_at(place, entry):
            is_machinery = in_class and (name in _CLASS_MACHINERY or hasattr(type(entry), "__set__"))
            is_method = in_class and type(entry) is types.FunctionType and entry.__module__ == "__main__"
            if is_method or not (_is_dunder(name) or is_machinery or isinstance(entry, functools.cached_property)):
                yield place, entry
        elif not isinstance(entry, type):
            yield from _function_state(place, entry)
        elif not issubclass(entry, enum.Enum | tuple):  # their attributes are fixed when they are made
            yield from _state_in(place, entry)


def _chain(node: ast.expr) -> list[str]:
    """`a.b.c` as its names, and else nothing."""
    if isinstance(node, ast.Name):
        return [node.id]
    inner = _chain(node.value) if isinstance(node, ast.Attribute) else []
    return inner and [*inner, node.attr]  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=4096)
def _assigned_chains(source: str) -> list[list[str]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # then it never ran
        return []
    chains = []
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ctx=ast.Store()):
                chains.append(_chain(node))
            case ast.Call(ast.Name("setattr"), [owner, ast.Constant(str(name)), _]):
                chains.append((names := _chain(owner)) and [*names, name])
    return [chain for chain in chains if chain]


def _assigned_paths(sources: Iterable[str], namespace: dict[str, Any]) -> set[Path]:
    """The attributes of libraries and their classes that this code assigns to, such as `Image.MAX_IMAGE_PIXELS`."""
    paths = set()
    own = own_modules()
    for variable, *attributes in (chain for source in sources for chain in _assigned_chains(source)):
        root = namespace.get(variable)
        if isinstance(root, types.ModuleType | type):
            start = [root.__module__, *root.__qualname__.split(".")] if isinstance(root, type) else [root.__name__]
            if start[0] not in own and start[0].partition(".")[0] not in _NEVER_CARRIED:
                paths.add((*start, *attributes))
    return paths


def _step(holder: Any, step: str | int) -> Any:
    if isinstance(step, int):
        return holder.__closure__[step]
    # From a class's dictionary, so that a static method stays one.
    return vars(holder)[step] if isinstance(holder, type) and step in vars(holder) else getattr(holder, step)


def value_at(path: Path) -> Any:
    return functools.reduce(_step, path[1:], importlib.import_module(path[0]))


def own_state() -> dict[Path, Any]:
    return {path: value for name, module in own_modules().items() for path, value in _state_in((name,), module)}


def read_state(python: str, sources: dict[str, tuple[str, list[str]]], namespace: dict[str, Any]) -> dict[Path, Any]:
    """That of the user's modules, and what this cell or the earlier ones in `sources` assign to in libraries."""
    state = own_state()
    assigned = _assigned_paths([python, *("".join(lines) for _, lines in sources.values())], namespace)
    for path in assigned:
        with contextlib.suppress(Exception):  # the assignment never ran, and a library's __getattr__ may raise anything
            state[path] = value_at(path)
    return state


def set_at(path: Path, value: Any) -> None:
    holder, name = value_at(path[:-1]), path[-1]
    with contextlib.suppress(AttributeError):
        if _step(holder, name) is value:
            return
    setattr(holder, name, value)


def delete_at(path: Path) -> None:
    with contextlib.suppress(AttributeError, TypeError, ImportError):
        delattr(value_at(path[:-1]), path[-1])


def describe_path(path: Path) -> str:
    return ".".join(
        step for step in path if isinstance(step, str) and step not in ("cell_contents", "__func__", *_FUNCTION_STATE)
    )


def names_reached(names: set[str], state: dict[Path, Any]) -> set[str]:
    """These, and those that the modules' functions use if they may be called: by their name, or as any method."""
    waiting = {path: code for path, code in state.items() if path[-1] == "__code__"}
    classes = {path[:2] for path in waiting if isinstance(vars(sys.modules[path[0]]).get(path[1]), type)}
    names = set(names)
    while called := [path for path in waiting if path[1] in names or path[:2] in classes]:
        for path in called:
            names |= names_in(waiting.pop(path))
    return names
