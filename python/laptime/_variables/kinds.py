"""Tells the walk in C++ how to treat the objects of a class. Libraries are known by name, so none is imported."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, NamedTuple

from laptime._variables import arrays, polars_buffers, tensors
from laptime._variables.buffers import Reader, group_of
from laptime._variables.classes import bases_of, members_of, module_of, public_name


class Kind(NamedTuple):
    group: int = -1
    reader: Reader | None = None
    yields: bool = False  # to the library whose object holds it
    is_opaque: bool = False
    sizer: Any = None


# These lead to all of the kernel, and belong to no variable.
_OPAQUE = {
    "builtins.module",
    "builtins.code",
    "logging.Logger",
    "asyncio.AbstractEventLoop",
    "traitlets.Configurable",
    "ipykernel.OutStream",
    "laptime.Notebook",
    "tensorflow.Graph",
    "tensorflow.Context",
}
_GROUPS = {
    "torch.Parameter": "parameters",
    "torch.Optimizer": "optimizer state",
    "torch.Module": "Python",  # so that one which an optimizer's hook holds is no state
    "transformers.Cache": "KV cache",
    "polars.DataFrame": "Polars",
    "polars.Series": "Polars",
    "scipy._spbase": "SciPy",
    **{f"pandas.{name}": "pandas" for name in ("NDFrame", "Index", "ExtensionArray")},
}
_READERS: dict[str, tuple[str, Callable[[Any], Reader]]] = {
    "numpy.ndarray": ("NumPy", arrays.numpy_reader),
    "torch.TensorBase": ("tensors", tensors.tensor_reader),
    "torch.StorageBase": ("tensors", tensors.storage_reader),
    "builtins.PyDataFrame": ("Polars", polars_buffers.frame_reader),
    "builtins.PySeries": ("Polars", polars_buffers.series_reader),
    "jaxlib.ArrayImpl": ("JAX", arrays.jax_reader),
    "tensorflow._EagerTensorBase": ("TensorFlow", arrays.tensorflow_reader),
    "tensorflow.BaseResourceVariable": ("TensorFlow", arrays.tensorflow_variable_reader),
    **{
        f"pyarrow.{name}": ("Arrow", arrays.arrow_reader)
        for name in ("Array", "ChunkedArray", "Table", "RecordBatch", "Buffer")
    },
    **dict.fromkeys(("builtins.bytearray", "array.array", "mmap.mmap"), ("Python", arrays.bytes_reader)),
}
# Their `__sizeof__` is C code that calls nothing.
_SIZED = {
    *(f"builtins.{name}" for name in ("int", "str", "bytes", "list", "dict", "set", "frozenset", "frame", "generator")),
    *("collections.deque", "collections.OrderedDict", "decimal.Decimal", "_io.BytesIO"),
}


def _sizer_of(cls: type) -> Any:
    for base in bases_of(cls):
        sizer = members_of(base).get("__sizeof__")
        if public_name(base) in _SIZED and type(sizer) is types.MethodDescriptorType:
            return sizer
    return object.__sizeof__ if issubclass(cls, tuple) else None


def kind_of(cls: type) -> Kind:
    bases = {public_name(base): base for base in bases_of(cls) if module_of(base) != "__main__"}
    if not _OPAQUE.isdisjoint(bases):
        return Kind(is_opaque=True)
    if tensors.node_base(cls) is not None:
        return Kind(group_of("autograd graphs"), tensors.node_reader(cls))
    own = next((_GROUPS[name] for name in bases if name in _GROUPS), None)
    for name, base in bases.items():
        if name in _READERS:
            group, make_reader = _READERS[name]
            return Kind(group_of(own or group), make_reader(base), yields=own is None)
    return Kind(-1 if own is None else group_of(own), sizer=_sizer_of(cls))
