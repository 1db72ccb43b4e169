"""Pickles many things with one memo, so that what they share stays shared. One bad object spoils no other."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from laptime import _core
from laptime._isolate.parts import Absent, Contents, Parts, Span, fill
from laptime._isolate.reducers import Reducer

NAMESPACE = -1  # its number among the objects that both sides know

Numbering: TypeAlias = Callable[[object], int | None]


# The pickle names these three, and `Unpacker` puts its methods in their place.
def _build(make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any: ...
def _fill(target: Any, contents: tuple[Any, ...]) -> None: ...
def _memory(span: int, writable: bool) -> Any: ...


class Packer(pickle.Pickler):
    """An object that `numbering` knows is written as its number."""

    def __init__(self, reducer: Reducer, numbering: Numbering, add_span: Callable[[Span], int]) -> None:
        self.persistent_id = numbering  # type: ignore[method-assign]
        self.file = io.BytesIO()
        self.absent: list[str] = []
        self._reducer = reducer
        self._add_span = add_span
        super().__init__(self.file, pickle.HIGHEST_PROTOCOL)

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is Span:
            return _memory, (self._add_span(thing), thing.writable)
        parts = self._reducer.parts_of(thing)
        return NotImplemented if parts is None else self._reduction(parts)

    def _reduction(self, parts: Parts) -> tuple[Any, ...]:
        make, arguments, contents = parts
        if make is Absent:
            self.absent.append(arguments[0])
        if all(part is None for part in contents):
            return _build, (make, arguments)
        return _build, (make, arguments), tuple(contents), None, None, _fill


def _add_span(shipment: _core.Shipment, span: Span) -> int:
    return shipment.add(span.address, span.size, span.holder)


class Parcel:
    """Things that are packed one after the other. What can't be packed at all is replaced by an `Absent`."""

    def __init__(self, things: list[Any], reducer: Reducer, numbering: Numbering) -> None:
        things = things.copy()
        self.absent: list[list[str]] = []  # what each thing lacks
        while len(self.absent) < len(things):
            self._shipment = _core.Shipment()
            self._packer = Packer(reducer, numbering, partial(_add_span, self._shipment))
            self.absent.clear()
            try:
                for thing in things:
                    self._packer.dump(thing)
                    self.absent.append(self._packer.absent)
                    self._packer.absent = []
            # The memo is spoilt, so it starts again.
            except RecursionError:
                things[len(self.absent)] = Absent("nested too deeply")
            except Exception as error:
                if type(things[len(self.absent)]) is Absent:
                    raise
                things[len(self.absent)] = Absent(describe(error))
        self.things = things

    def append(self, plain_data: object) -> None:
        self._packer.dump(plain_data)

    def write(self, path: str, origin: _core.Arrival | None = None) -> None:
        self._shipment.write(path, self._packer.file.getvalue(), origin)
        self._packer.file.close()

    def open_reply(self, path: str) -> _core.Reply:
        return _core.Reply(path, self._shipment)

    def objects(self) -> dict[int, Any]:
        """By the numbers under which the other side has unpacked them."""
        return dict(self._packer.memo.copy().values())


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]


class Unpacker(pickle.Unpickler):
    def __init__(self, source: _core.Arrival | _core.Reply, known: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(source.pickle()))
        self._source = source
        self._known = known
        self._problems: list[str] = []

    def take(self) -> tuple[Any, str | None]:
        """The next thing, and why it is incomplete if it is."""
        self._problems.clear()
        return self.load(), next(iter(self._problems), None)

    def objects(self) -> dict[int, Any]:
        """By their numbers, and without those that only served to make others. Nothing more can be taken after this."""
        objects: dict[int, Any] = self.memo.copy()
        self.memo.clear()
        _core.drop_scaffolding(objects)
        return objects

    def persistent_load(self, number: int) -> Any:
        return self._known[number]

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__:
            return self._source.memory if name == "_memory" else getattr(self, name)
        return self._build(super().find_class, (module, name))

    def _build(self, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            return make(*arguments)
        except Exception as error:
            self._problems.append(describe(error))
            return Absent(self._problems[0])

    def _fill(self, target: Any, contents: tuple[Any, ...]) -> None:
        if type(target) is not Absent:
            self._build(fill, (target, Contents(*contents)))
