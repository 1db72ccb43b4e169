"""NumPy's arrays, and what pandas needs beside them. Neither is imported before the user has done so."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterable
from typing import Any

from laptime._isolate.parts import Contents, Parts, Span, set_own_attributes


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _make_array(kind: Any, buffer: Any, offset: int, shape: Any, strides: Any, dtype: Any, writable: bool) -> Any:
    import numpy as np

    if dtype.hasobject:
        return np.lib.stride_tricks.as_strided(
            buffer.ravel("K")[offset // dtype.itemsize :], shape, strides, writeable=writable
        )
    array = np.ndarray.__new__(kind, shape, dtype, buffer, offset, strides)
    if not writable:
        array.flags.writeable = False
    return array


def _make_record(kind: Any, *layout: Any) -> Any:
    return _make_array(kind, *layout)[()]


def _open_memmap(file: str, dtype: Any, mode: Any, offset: int, shape: Any, order: Any) -> Any:
    import numpy as np

    return np.memmap(file, dtype, mode, offset, shape, order)


def _set_objects(array: Any, objects: tuple[Any, ...]) -> None:
    import numpy as np

    array[...] = np.fromiter(objects, object, len(objects)).reshape(array.shape)


def _is_file_backed(array: Any) -> bool:
    return isinstance(array.base, mmap.mmap) and getattr(array, "filename", None) is not None and array.mode != "c"


def _can_hold_view(base: Any, array: Any) -> bool:
    is_array = isinstance(base, sys.modules["numpy"].ndarray)
    return is_array and base.flags.forc and (base.flags.writeable or not array.flags.writeable)


def parts_of(array: Any) -> Parts | None:
    np = sys.modules.get("numpy")
    if np is None or not issubclass(type(array), np.ndarray | np.void) or array.nbytes == 0:
        return None
    base = array.base
    # A subclass keeps what else it has in its dictionary; a view of a memmap needs none of that.
    kind = np.ndarray if issubclass(type(array), np.void | np.memmap) else type(array)
    contents = Contents() if kind is np.ndarray else Contents(getattr(array, "__dict__", {}), setter=set_own_attributes)
    layout = (array.shape, array.strides, array.dtype, array.flags.writeable)
    holds_objects = type(array) is np.ndarray and array.dtype == object
    if array.dtype.hasobject and not holds_objects:
        return None
    if _can_hold_view(base, array) and (not holds_objects or base.dtype == object):
        make = _make_record if isinstance(array, np.void) else _make_array
        return Parts(make, (kind, base, _address(array) - _address(base), *layout), contents)
    if holds_objects:
        return Parts(np.empty, (array.shape, array.dtype), Contents(tuple(array.flat), setter=_set_objects))
    if isinstance(array, np.void):
        return None
    if _is_file_backed(array):
        mode, order = "r" if array.mode == "r" else "r+", "C" if array.flags.c_contiguous else "F"
        return Parts(_open_memmap, (str(array.filename), array.dtype, mode, array.offset, array.shape, order))
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = Span(_address(array) - before, sum(map(abs, reaches)) + array.itemsize, array.flags.writeable, array)
    return Parts(_make_array, (kind, span, before, *layout), contents)


def _lazily_copied_frames(objects: Iterable[Any]) -> list[Any]:
    """Under copy-on-write, frames that share memory rely on pandas' count of them, and that does not travel."""
    pd = sys.modules.get("pandas")
    if pd is None or (int(pd.__version__.partition(".")[0]) < 3 and pd.options.mode.copy_on_write is not True):
        return []
    return [thing for thing in objects if issubclass(type(thing), pd.DataFrame | pd.Series)]


def guard_frames(objects: Iterable[Any]) -> list[Any]:
    """While the result lives, each frame among them copies what it is about to change."""
    return [frame.copy(deep=False) for frame in _lazily_copied_frames(objects)]


def unshare_frames(objects: Iterable[Any]) -> None:
    for frame in _lazily_copied_frames(objects):
        frame.__setstate__(frame.copy().__getstate__())
