"""The notebook's own functions and classes. cloudpickle does most of it; this mends what it would lose."""

from __future__ import annotations

import contextlib
import enum
import importlib
import types
from typing import Any

from laptime._isolate.parts import Contents, Parts

_FUNCTION_FIELDS = (
    *("__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
    *("__name__", "__qualname__", "__module__", "__doc__"),
)


def _set_fields(target: object, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        setattr(target, name, value)


def _make_function(code: types.CodeType, namespace: dict[str, Any], closure: Any) -> types.FunctionType:
    return types.FunctionType(code, namespace, closure=closure)


def _make_in_module(code: types.CodeType, module: str, closure: Any) -> types.FunctionType:
    return _make_function(code, vars(importlib.import_module(module)), closure)


def function_parts(function: types.FunctionType, module: str | None = None) -> Parts:
    """It finds its globals in the other side's namespace or `module`, where cloudpickle would give it a copy."""
    fields = {}
    for name in _FUNCTION_FIELDS:
        with contextlib.suppress(NameError):  # from Python 3.14 on, annotations are worked out only now
            fields[name] = getattr(function, name)
    arguments = (function.__code__, module or function.__globals__, function.__closure__)
    return Parts(_make_in_module if module else _make_function, arguments, Contents(fields, setter=_set_fields))


def _make_cell() -> types.CellType:
    return types.CellType()


def closure_cell_parts(cell: types.CellType) -> Parts:
    try:
        return Parts(_make_cell, (), Contents({"cell_contents": cell.cell_contents}, setter=_set_fields))
    except ValueError:  # not yet assigned
        return Parts(_make_cell, (), Contents({}, setter=_set_fields))


def _is_the_notebooks(kind: type) -> bool:
    return kind.__module__ == "__main__"


def _subclass_hooks(bases: tuple[type, ...]) -> dict[type, object]:
    kinds = (kind for base in bases for kind in base.__mro__ if _is_the_notebooks(kind))
    return {kind: vars(kind)["__init_subclass__"] for kind in kinds if "__init_subclass__" in vars(kind)}


def _make_class(metaclass: type, name: str, bases: tuple[type, ...], attributes: dict[str, Any]) -> Any:
    """Without the notebook's own hooks. They have run once, and what they did travels with the state."""
    builder: Any = next(kind for kind in metaclass.__mro__ if not _is_the_notebooks(kind))
    with contextlib.ExitStack() as restore:
        for kind, hook in _subclass_hooks(bases).items():
            type.__setattr__(kind, "__init_subclass__", classmethod(lambda _: None))
            restore.callback(type.__setattr__, kind, "__init_subclass__", hook)
        return builder.__new__(metaclass, name, bases, dict(attributes))


def _make_enum(make: Any, arguments: tuple[Any, ...], attributes: dict[str, dict[str, Any]]) -> Any:
    made = make(*arguments)
    for name, own in attributes.items():
        vars(made[name]).update(own)
    return made


def mend_class(kind: Any, parts: Parts) -> Parts:
    """`parts` are cloudpickle's."""
    if parts.make.__name__ == "_make_skeleton_enum":
        own = {
            member.name: {name: value for name, value in vars(member).items() if not name.endswith("_")}
            for member in kind
            if isinstance(member, enum.Enum) and member.name
        }
        return Parts(_make_enum, (parts.make, parts.arguments, own), parts.contents)
    if parts.make.__name__ != "_make_skeleton_class":
        return parts
    metaclass, name, _, attributes = parts.arguments[:4]
    # Named only afterwards, they would leave its objects with a dictionary instead.
    if vars(kind).get("__slots__"):
        attributes["__slots__"] = kind.__slots__
    if _is_the_notebooks(metaclass) or _subclass_hooks(kind.__bases__):
        return Parts(_make_class, (metaclass, name, kind.__bases__, attributes), parts.contents)
    return parts


def _make_blank(kind: type) -> object:
    return object.__new__(kind)


def mend_object(thing: object, parts: Parts) -> Parts:
    """A __new__ of the notebook's has run once for it, and must not count or register it again."""
    if type(type(thing).__new__) is not types.FunctionType or len(parts.arguments) != 1:
        return parts
    makers = [kind for kind in type(thing).__mro__[:-1] if "__new__" in vars(kind)]
    is_ours = getattr(parts.make, "__name__", "") == "__newobj__" and all(map(_is_the_notebooks, makers))
    return parts._replace(make=_make_blank) if is_ours else parts
