"""Takes objects apart and puts them together, as pickle does, but so that they can be refilled in place."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn


class Contents(NamedTuple):
    """What `__reduce__` gives beyond a call."""

    state: Any = None
    items: tuple[Any, ...] | None = None
    pairs: tuple[Any, ...] | None = None
    setter: Callable[[Any, Any], object] | None = None


class Parts(NamedTuple):
    make: Callable[..., Any]
    arguments: tuple[Any, ...]
    contents: Contents = Contents()

    @staticmethod
    def of_reduction(reduction: tuple[Any, ...]) -> Parts:
        state, items, pairs, setter = (*reduction[2:], None, None, None, None)[:4]
        whole = [None if entries is None else tuple(entries) for entries in (items, pairs)]
        return Parts(reduction[0], reduction[1], Contents(state, whole[0], whole[1], setter))


class Span(NamedTuple):
    """An array's memory, which travels beside the pickle. It arrives as a buffer."""

    address: int
    size: int
    writable: bool
    holder: object


class Absent:
    """Stands for what could not be carried. On the way back it becomes the original again."""

    def __init__(self, what: str) -> None:
        self.laptime_what = what

    def __repr__(self) -> str:
        return f"<not carried: {self.laptime_what}>"

    def _complaint(self) -> str:
        return f"this object ({self.laptime_what}) can't be carried between interpreters; make it inside the cell"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._complaint())

    def _refuse(self, *_arguments: object, **_options: object) -> NoReturn:
        raise TypeError(self._complaint())

    __call__ = __iter__ = __next__ = __getitem__ = __enter__ = __exit__ = _refuse


def set_own_attributes(target: Any, attributes: dict[str, Any]) -> None:
    """One that could not be carried keeps what it held."""
    own = vars(target)
    own.update({name: value for name, value in attributes.items() if type(value) is not Absent or name not in own})


def _set_attributes(target: Any, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        set_own_attributes(target, attributes)
    for name, value in (slots or {}).items():
        if type(value) is not Absent or not hasattr(target, name):
            object.__setattr__(target, name, value)


def fill(target: Any, contents: Contents) -> None:
    state, items, pairs, setter = contents
    if items and hasattr(target, "extend"):
        target.extend(items)
    elif items:
        for item in items:
            target.append(item)
    for key, value in pairs or ():
        target[key] = value
    if setter is not None:
        setter(target, state)
    elif hasattr(type(target), "__setstate__"):
        if state is not None:
            target.__setstate__(state)
    elif state is not None:
        _set_attributes(target, state)


def refill(target: Any, contents: Contents, removed: tuple[str, ...]) -> None:
    """Brings one of the notebook's objects up to date."""
    if type(target) in (list, bytearray):
        target[:] = contents.state
    elif type(target) in (dict, set):
        target.clear()
        target.update(contents.state)
    else:
        if contents.items is not None or contents.pairs is not None:
            target.clear()
        fill(target, contents)
    for name in removed:
        with contextlib.suppress(AttributeError):
            (type if isinstance(target, type) else object).__delattr__(target, name)
