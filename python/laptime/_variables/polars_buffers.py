"""Asks Polars for its buffers through Arrow's C data interface, which copies nothing and needs no pyarrow."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from laptime._variables.buffers import HOST, Buffer, Contents, Reader, stand_in_address

_BITS = {"b": 1, "c": 8, "s": 16, "e": 16, "i": 32, "f": 32, "l": 64, "g": 64, "+l": 64, "vu": 128, "vz": 128}
_BITS |= {"_p": 128, "d:": 128, "tdd": 32, "td": 64, "ts": 64, "tt": 64}  # wide integers, decimals and times
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _ArrowSchema(ctypes.Structure):
    pass


class _ArrowArray(ctypes.Structure):
    pass


def _last_fields(cls: Any) -> list[tuple[str, Any]]:
    nested = [("children", ctypes.POINTER(ctypes.POINTER(cls))), ("dictionary", ctypes.c_void_p)]
    return [*nested, ("release", _Release), ("private_data", ctypes.c_void_p)]


_ArrowSchema._fields_ = [
    *((name, ctypes.c_char_p) for name in ("format", "name", "metadata")),
    *((name, ctypes.c_int64) for name in ("flags", "n_children")),
    *_last_fields(_ArrowSchema),
]
_ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_uint64)),
    *_last_fields(_ArrowArray),
]


def _ranges(array: Any, schema: Any) -> Iterator[tuple[int, int]]:
    kind = schema.format.decode().lower()
    for index, bits in list(enumerate([1, _BITS.get(kind) or _BITS.get(kind[:2], 0)]))[: array.n_buffers]:
        if array.buffers[index]:
            yield array.buffers[index] + array.offset * bits // 8, (array.length * bits + 7) // 8
    if kind in ("vu", "vz"):  # the texts' buffers follow, and last their sizes
        for index in range(array.n_buffers - 3):
            yield (
                array.buffers[2 + index],
                ctypes.c_int64.from_address(array.buffers[array.n_buffers - 1] + 8 * index).value,
            )
    for index in range(array.n_children):
        yield from _ranges(array.children[index].contents, schema.children[index].contents)


class _Export:
    """Of one column. What the export had to make lives as long as this."""

    def __init__(self, series: Any) -> None:
        self._held: list[Any] = []
        self.ranges: list[tuple[int, int]] = []
        for chunk in series.get_chunks():
            array, schema = _ArrowArray(), _ArrowSchema()
            getattr(chunk, "_s", chunk)._export_arrow_to_c(ctypes.addressof(array), ctypes.addressof(schema))
            self._held += array, schema
            self.ranges += _ranges(array, schema)

    def __del__(self) -> None:
        for struct in self._held:
            struct.release(ctypes.addressof(struct))


def _is_converted(series: Any) -> bool:
    """An export would copy it."""
    return any(name in str(series.dtype()) for name in ("Categorical", "Object"))


def _buffers(series: Any, stand_in: int) -> list[Buffer]:
    ranges = [(stand_in, series.estimated_size())] if _is_converted(series) else _Export(series).ranges
    return [(HOST, start, size, size) for start, size in ranges]


def _is_constant(head: Any, same_head: Any) -> bool:
    """Such a column is one value until it is asked for. It shows itself by new buffers in each slice."""
    if _is_converted(head):
        return False
    exports = _Export(head), _Export(same_head)
    return set(exports[0].ranges).isdisjoint(exports[1].ranges)


def series_reader(_base: Any) -> Reader:
    return lambda series: (_buffers(series, stand_in_address(series)), [], None)


def frame_reader(_base: Any) -> Reader:
    def read(frame: Any) -> Contents:
        buffers: list[Buffer] = []
        for index, heads in enumerate(zip(*(frame.slice(0, 2).get_columns() for _ in range(2)), strict=True)):
            if not _is_constant(*heads):
                buffers += _buffers(frame.to_series(index), stand_in_address(frame) + (index << 40))
        return buffers, [], None

    return read
