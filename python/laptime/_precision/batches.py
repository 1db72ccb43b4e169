"""The inputs that a plan is searched on, and those that it is checked on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from laptime._precision.tensors import all_tensors, map_tensors

MOST_BATCHES = 64


@dataclass
class Batch:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    targets: tuple[Any, ...] = ()  # for the loss: one or none

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
        batch: Batch = map_tensors(change, self)
        return batch

    def give_to(self, model: torch.nn.Module) -> Any:
        """A copy, since a model may change its inputs."""
        own = self.changed(torch.Tensor.clone)
        return model(*own.args, **own.kwargs)

    def halves(self) -> tuple[Batch, Batch] | None:
        tensors = all_tensors(self)
        sizes = {len(tensor) if tensor.dim() > 1 else 0 for tensor in tensors[:1]}
        sizes |= {len(tensor) if tensor.dim() > 0 and tensor.layout == torch.strided else 0 for tensor in tensors}
        if len(sizes) != 1 or (size := sizes.pop()) < 2:
            return None
        middle = (size + 1) // 2
        return self.changed(lambda tensor: tensor[:middle]), self.changed(lambda tensor: tensor[middle:])


def _one_batch(value: Any, *, has_target: bool) -> Batch:
    parts = tuple(value) if isinstance(value, tuple | list) and not isinstance(value, PackedSequence) else (value,)
    if has_target and len(parts) < 2:
        raise ValueError("the loss takes a target, so each batch must end with one, as in (x, y)")
    parts, targets = (parts[:-1], parts[-1:]) if has_target else (parts, ())
    by_keyword = len(parts) == 1 and isinstance(parts[0], Mapping) and (has_target or parts[0] is value)
    batch = Batch((), dict(parts[0]), targets) if by_keyword else Batch(parts, {}, targets)
    return batch.changed(torch.Tensor.detach)


def _is_one_batch(inputs: Any, *, has_target: bool) -> bool:
    """A DataLoader gives a list of a batch's parts."""
    if isinstance(inputs, list) and inputs and all(map(torch.is_tensor, inputs)):
        return has_target or len({(tensor.dtype, tensor.dim()) for tensor in inputs}) > 1
    return isinstance(inputs, torch.Tensor | tuple | Mapping) or hasattr(inputs, "__dataclass_fields__")


def as_batches(inputs: Any, *, has_target: bool) -> list[Batch]:
    if _is_one_batch(inputs, has_target=has_target):
        return [_one_batch(inputs, has_target=has_target)]
    if not isinstance(inputs, Iterable) or isinstance(inputs, str) or hasattr(inputs, "dtype"):
        kind = type(inputs).__name__
        raise TypeError(f"inputs must be a tensor, a tuple, a dict or a list of such batches, not {kind}")
    batches = [_one_batch(value, has_target=has_target) for value in itertools.islice(inputs, MOST_BATCHES + 1)]
    if not 0 < len(batches) <= MOST_BATCHES:
        raise ValueError(f"give from 1 to {MOST_BATCHES} batches; a few are enough, as each is run many times")
    return batches
