"""Asks NumPy, Arrow, JAX, TensorFlow and the standard library for their objects' buffers.

Each function takes the library's class, and calls only what that class defines."""

from __future__ import annotations

import itertools
import math
import sys
from typing import Any

from laptime import _core
from laptime._variables.buffers import HOST, Buffer, Contents, Reader, stand_in_address
from laptime._variables.classes import base_named, field, module_of

_LONGEST_INLINE_STRING = 15  # StringDType keeps longer ones in an arena, whose address it does not tell


def _object_fields(array: Any) -> list[Any]:
    if array.dtype.names is None:
        return [array] if array.dtype.kind == "O" else []
    return [one for name in array.dtype.names for one in _object_fields(array[name])]


def numpy_reader(ndarray: Any) -> Reader:
    base_of, size_of, dtype_of = ndarray.base.__get__, ndarray.nbytes.__get__, ndarray.dtype.__get__
    interface_of = ndarray.__array_interface__.__get__

    def read(array: Any) -> Contents:
        owner = array
        while issubclass(type(base := base_of(owner)), ndarray):
            owner = base
        interface = interface_of(owner)
        start, size = interface["data"][0], size_of(owner)
        if size and interface["strides"]:  # another library's memory, as under `as_strided`
            reaches = [
                (length - 1) * stride for length, stride in zip(interface["shape"], interface["strides"], strict=True)
            ]
            start += sum(reach for reach in reaches if reach < 0)
            size = sum(map(abs, reaches)) + dtype_of(owner).itemsize
        buffers: list[Buffer] = [(HOST, start, size, size_of(array))]
        parts = [] if base is None else [base]
        if not dtype_of(owner).hasobject or base is not None:
            return buffers, parts, None
        if owner is not array:
            return buffers, [owner], None
        plain = ndarray.view(array, ndarray)
        if plain.dtype.kind != "T":
            return buffers, parts, itertools.chain.from_iterable(one.flat for one in _object_fields(plain))
        lengths = sys.modules["numpy"].strings.str_len(plain)
        size = int(lengths[lengths > _LONGEST_INLINE_STRING].sum())
        return [*buffers, (HOST, stand_in_address(array), size, size)], parts, None

    return read


def bytes_reader(base: Any) -> Reader:
    """Of a bytearray, an array or an mmap."""

    def read(value: Any) -> Contents:
        start, size = _core.buffer_of(value, base)
        return [(HOST, start, size, size)], [], None

    return read


def _arrow_buffer(buffer: Any) -> Buffer:
    shown = buffer.size
    while buffer.parent is not None:
        buffer = buffer.parent
    return HOST if buffer.is_cpu else f"cuda:{buffer.device.device_id}", buffer.address, buffer.size, shown


def _dictionaries(array: Any) -> list[Any]:
    """An array's `buffers` has those of its children, but not of their dictionaries."""
    arrow = sys.modules["pyarrow"]
    if issubclass(type(array), arrow.DictionaryArray):
        return [field(arrow.DictionaryArray, "dictionary", array)]
    if type(array) is arrow.StructArray:
        return [one for index in range(array.type.num_fields) for one in _dictionaries(array.field(index))]
    is_list = type(array) in (arrow.ListArray, arrow.LargeListArray, arrow.FixedSizeListArray, arrow.MapArray)
    return _dictionaries(array.values) if is_list else []


def _arrow_buffers(array: Any) -> list[Buffer]:
    arrow = sys.modules["pyarrow"]
    buffers = [_arrow_buffer(buffer) for buffer in arrow.Array.buffers(array) if buffer is not None]
    try:
        shown = field(arrow.Array, "nbytes", array)
    except arrow.ArrowException:  # for views of strings
        return buffers
    share = min(shown / max(sum(buffer[3] for buffer in buffers), 1), 1)
    buffers = [(*buffer[:3], int(buffer[3] * share)) for buffer in buffers]
    return buffers + [buffer for dictionary in _dictionaries(array) for buffer in _arrow_buffers(dictionary)]


def _may_have_users_type(base: Any, value: Any) -> bool:
    """Arrow calls the methods of an extension type whenever it hands out an array of it."""
    arrow = sys.modules["pyarrow"]
    if all(module_of(cls) != "__main__" for cls in type.__subclasses__(arrow.ExtensionType)):
        return False
    if base is arrow.Array:
        return False
    if base is arrow.ChunkedArray:
        return True  # even asking for its type would call them
    return b"ARROW:extension" in field(base, "schema", value).serialize().to_pybytes()


def arrow_reader(base: Any) -> Reader:
    def arrays_of(value: Any) -> list[Any]:
        if base.__name__ == "Array":
            return [value]
        if base.__name__ == "ChunkedArray":
            return list(base.iterchunks(value))
        columns = [base._column(value, index) for index in range(field(base, "num_columns", value))]
        return [chunk for column in columns for chunk in column.chunks] if base.__name__ == "Table" else columns

    def read(value: Any) -> Contents:
        if base.__name__ == "Buffer":
            return [_arrow_buffer(value)], [], None
        if _may_have_users_type(base, value):
            raise TypeError("it would run the notebook's code")  # so it counts as unread
        return [buffer for array in arrays_of(value) for buffer in _arrow_buffers(array)], [], None

    return read


def jax_reader(_base: Any) -> Reader:
    def read(array: Any) -> Contents:
        buffers: list[Buffer] = []
        for shard in [] if array.is_deleted() else array._arrays:
            (device,) = shard.sharding.device_set
            # Asking for the address of one that is still being computed would wait for it.
            start = shard.unsafe_buffer_pointer() if shard.is_ready() else stand_in_address(shard)
            name = HOST if device.platform == "cpu" else f"{device.platform.replace('gpu', 'cuda')}:{device.id}"
            size = shard.on_device_size_in_bytes() if shard.is_ready() else shard.nbytes
            buffers.append((name, start, size, size))
        return buffers, [], None

    return read


def _tensorflow_device(name: str) -> str:
    kind, _, number = name.rpartition("device:")[2].partition(":")
    return HOST if kind in ("CPU", "") else f"{kind.lower().replace('gpu', 'cuda')}:{number}"


def tensorflow_reader(_base: Any) -> Reader:
    def read(tensor: Any) -> Contents:
        if not (tensor.dtype.is_numeric or tensor.dtype.is_bool):
            return [], [], None
        device, size = _tensorflow_device(tensor.backing_device), tensor._num_elements() * tensor.dtype.size
        start = stand_in_address(tensor)
        if device == HOST and tensor.dtype.is_numpy_compatible and tensor.dtype.name != "bfloat16":
            start = _core.buffer_of(tensor, type(tensor))[0]
        return [(device, start, size, size)], [], None

    return read


def tensorflow_variable_reader(_base: Any) -> Reader:
    """Reading its value would run an operator."""

    def read(variable: Any) -> Contents:
        attributes = _core.attributes_of(variable)
        handle, dtype = attributes["_handle"], attributes["_dtype"]
        if not base_named(handle, "tensorflow._EagerTensorBase") or not (dtype.is_numeric or dtype.is_bool):
            return [], [], None
        size = math.prod(attributes["_shape"].as_list()) * dtype.size
        return [(_tensorflow_device(handle.device), stand_in_address(handle), size, size)], [], None

    return read
