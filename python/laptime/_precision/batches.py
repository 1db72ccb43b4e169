"""The inputs that a plan is searched on, and those that it is checked on."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

MOST_BATCHES = 64


@dataclass
class Batch:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def changed(self, change: Any) -> Batch:
        return Batch(*tree_map_only(torch.Tensor, change, (self.args, self.kwargs)))

    def give_to(self, model: torch.nn.Module) -> Any:
        """A copy, since a model may change its inputs."""
        own = copy.deepcopy(self)
        return model(*own.args, **own.kwargs)

    def halves(self) -> tuple[Batch, Batch] | None:
        tensors = [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, torch.Tensor)]
        sizes = {len(tensor) if tensor.dim() > 1 else 0 for tensor in tensors[:1]}
        sizes |= {len(tensor) if tensor.dim() > 0 else 0 for tensor in tensors}
        if len(sizes) != 1 or (size := sizes.pop()) < 2:
            return None
        middle = (size + 1) // 2
        return self.changed(lambda tensor: tensor[:middle]), self.changed(lambda tensor: tensor[middle:])


def _one_batch(value: Any) -> Batch:
    if isinstance(value, Mapping):
        batch = Batch((), dict(value))
    else:
        batch = Batch(tuple(value) if isinstance(value, tuple | list) else (value,), {})
    return batch.changed(torch.Tensor.detach)


def as_batches(inputs: Any) -> list[Batch]:
    if isinstance(inputs, torch.Tensor | tuple | Mapping):
        return [_one_batch(inputs)]
    if not isinstance(inputs, Iterable) or isinstance(inputs, str) or hasattr(inputs, "dtype"):
        kind = type(inputs).__name__
        raise TypeError(f"inputs must be a tensor, a tuple, a dict or a list of such batches, not {kind}")
    batches = [_one_batch(value) for value in itertools.islice(inputs, MOST_BATCHES + 1)]
    if not 0 < len(batches) <= MOST_BATCHES:
        raise ValueError(f"give from 1 to {MOST_BATCHES} batches; a few are enough, as each is run many times")
    return batches


def hold_back(batches: list[Batch]) -> tuple[list[Batch], list[Batch]]:
    """Gives those to search on and those to check on, of which there may be none."""
    if len(batches) > 1:
        kept = max(len(batches) // 3, 1)
        return batches[:-kept], batches[-kept:]
    halves = batches[0].halves()
    return (batches, []) if halves is None else ([halves[0]], [halves[1]])
