"""Finds which of the notebook's objects a cell has changed, so that only those are touched in the notebook."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from laptime import _core
from laptime._isolate.packing import NAMESPACE, Packer
from laptime._isolate.parts import Absent, Contents, Parts
from laptime._isolate.reducers import Reducer

_CONTAINERS = (list, dict, set, bytearray)
_UNCHANGING = (str, bytes, types.ModuleType, types.CodeType, Absent)
_LEAST_REFERRED_TEXT = 256


class _Print(NamedTuple):
    """Of one object alone: it holds the others that the notebook knows only by their numbers."""

    making: object
    contents: object
    attributes: tuple[str, ...]


class Patch(NamedTuple):
    number: int
    contents: tuple[Any, ...]
    removed: tuple[str, ...]


def _can_be_refilled(thing: object, parts: Parts) -> bool:
    """A native __setstate__ may expect a blank object, and pybind11's does nothing to any other."""
    native = not isinstance(getattr(type(thing), "__setstate__", _can_be_refilled), types.FunctionType)
    return parts.contents.setter is not None or not native


class Watcher:
    def __init__(self, namespace: dict[str, Any], arrival: _core.Arrival, objects: dict[int, Any]) -> None:
        self.reducer = Reducer(namespace)
        self.index = _core.IdentityIndex()
        self.index.add(namespace, NAMESPACE)
        self._packer = Packer(self.reducer, self.index.find, lambda span: arrival.digest(span.address, span.size))
        self._watched: dict[int, Any] = {}
        for number, thing in objects.items():
            kind = type(thing)
            if kind is _core.Memory or (kind in (str, bytes) and len(thing) < _LEAST_REFERRED_TEXT):
                continue
            self.index.add(thing, number)
            if kind not in _UNCHANGING and self.index.find(thing) == number:
                self._watched[number] = thing
        self._before = {number: self._print(thing, self._parts(thing)) for number, thing in self._watched.items()}

    def digest(self, thing: object) -> object:
        """Equal digests say that nothing has changed."""
        self._packer.clear_memo()
        self._packer.file.seek(0)
        self._packer.file.truncate()
        try:
            self._packer.dump(thing)
        except Exception:  # it is reported when the reply is packed
            return object()
        return hash(self._packer.file.getvalue())

    def _parts(self, thing: Any) -> Parts | None:
        if type(thing) in _CONTAINERS:
            return Parts(type(thing), (), Contents(thing.copy()))
        if type(thing) in (tuple, frozenset):
            return Parts(type(thing), (list(thing),))
        return self.reducer.parts_of(thing)

    def _print(self, thing: Any, parts: Parts | None) -> _Print | None:
        if parts is None:
            return None
        if type(thing) in _CONTAINERS:
            return _Print(None, self.digest(parts.contents.state), ())
        if type(thing) in (tuple, frozenset):
            return _Print(self.digest(parts.arguments), None, ())
        attributes = tuple(vars(thing)) if type(thing).__dictoffset__ else ()
        return _Print(self.digest(parts[:2]), self.digest(tuple(parts.contents)), attributes)

    def _compare(self, replaced: list[int]) -> Iterator[Patch]:
        for number, thing in self._watched.items():
            parts = self._parts(thing)
            before, now = self._before[number], self._print(thing, parts)
            if parts is None or before is None or now is None or before[:2] == now[:2]:
                continue
            if before.making == now.making and _can_be_refilled(thing, parts):
                yield Patch(number, tuple(parts.contents), tuple(set(before.attributes) - set(now.attributes)))
            else:
                replaced.append(number)

    def patches(self) -> list[Patch]:
        """An object that can't be refilled goes back as a new one, which in turn changes those that hold it."""
        while True:
            replaced: list[int] = []
            patches = list(self._compare(replaced))
            if not replaced:
                return patches
            for number in replaced:
                self.index.remove(self._watched.pop(number))
