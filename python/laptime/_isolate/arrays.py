"""NumPy's arrays, and what pandas needs beside them. Neither is imported before the user has done so."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterable
from typing import Any

from laptime._isolate.parts import Contents, Parts, Span


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _make_array(buffer: Any, offset: int, shape: Any, strides: Any, dtype: Any, writable: bool) -> Any:
    import numpy as np

    array = np.ndarray(shape, dtype, buffer, offset, strides)
    if not writable:
        array.flags.writeable = False
    return array


def _open_memmap(file: str, dtype: Any, mode: Any, offset: int, shape: Any, order: Any) -> Any:
    import numpy as np

    return np.memmap(file, dtype, mode, offset, shape, order)


def _set_objects(array: Any, objects: tuple[Any, ...]) -> None:
    import numpy as np

    array[...] = np.fromiter(objects, object, len(objects)).reshape(array.shape)


def _is_file_backed(array: Any) -> bool:
    return isinstance(array.base, mmap.mmap) and getattr(array, "filename", None) is not None and array.mode != "c"


def parts_of(array: Any) -> Parts | None:
    np = sys.modules.get("numpy")
    if np is None or type(array) not in (np.ndarray, np.memmap) or array.nbytes == 0:
        return None
    if array.dtype == object:
        return Parts(np.empty, (array.shape, array.dtype), Contents(tuple(array.flat), setter=_set_objects))
    if array.dtype.hasobject:
        return None
    if _is_file_backed(array):
        mode, order = "r" if array.mode == "r" else "r+", "C" if array.flags.c_contiguous else "F"
        return Parts(_open_memmap, (str(array.filename), array.dtype, mode, array.offset, array.shape, order))
    layout = (array.shape, array.strides, array.dtype, array.flags.writeable)
    base = array.base
    is_view = type(base) in (np.ndarray, np.memmap) and base.flags.forc
    if is_view and (base.flags.writeable or not array.flags.writeable):
        return Parts(_make_array, (base, _address(array) - _address(base), *layout))
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = Span(_address(array) - before, sum(map(abs, reaches)) + array.itemsize, array.flags.writeable, array)
    return Parts(_make_array, (span, before, *layout))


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
