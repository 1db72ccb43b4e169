"""What an adapter says of a library's object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

# A library and a part. Bytes that several claim go to the first, and the last is that of plain objects.
GROUPS = [
    ("PyTorch", "parameters"),
    ("PyTorch", "gradients"),
    ("PyTorch", "optimizer state"),
    ("PyTorch", "KV cache"),
    ("PyTorch", "tensors"),
    ("PyTorch", "autograd graphs"),
    ("JAX", ""),
    ("TensorFlow", ""),
    ("pandas", ""),
    ("Polars", ""),
    ("SciPy", ""),
    ("Arrow", ""),
    ("NumPy", ""),
    ("Python", ""),
]
HOST = "cpu"

# The device, the address, the size, the bytes of it that the object shows, and perhaps a group of its own.
Buffer: TypeAlias = tuple[str, int, int, int] | tuple[str, int, int, int, int]
# Its buffers, the objects that it holds unseen by the garbage collector, and an iterator where those are many.
Contents: TypeAlias = tuple[list[Buffer], list[Any], Iterator[Any] | None]
Reader: TypeAlias = Callable[[Any], Contents]


def group_of(name: str) -> int:
    return next(index for index, group in enumerate(GROUPS) if name == (group[1] or group[0]))


def stand_in_address(owner: object) -> int:
    """For a buffer whose library tells none. It is far from all real ones, and from those of other owners."""
    return 1 << 62 | (id(owner) // 16 * 0x9E3779B97F4A7C15) % (1 << 61)
