"""The tensors inside a model's inputs and outputs."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """A tensor that comes twice is changed once, since attention asks whether its inputs are the same."""
    if isinstance(value, torch.Tensor):
        return change(value)
    done: list[tuple[torch.Tensor, Any]] = []

    def change_leaf(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            for before, after in done:
                if before is leaf:
                    return after
            done.append((leaf, change(leaf)))
            return done[-1][1]
        if not dataclasses.is_dataclass(leaf) or isinstance(leaf, type):
            return leaf
        changed = copy.copy(leaf)
        for field in dataclasses.fields(leaf):
            object.__setattr__(changed, field.name, tree_map(change_leaf, getattr(leaf, field.name)))
        return changed

    return tree_map(change_leaf, value)


def all_tensors(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, value)
    return found


def float_tensors(value: Any) -> list[torch.Tensor]:
    return [tensor for tensor in all_tensors(value) if tensor.is_floating_point()]


def cast(value: Any, old: torch.dtype, new: torch.dtype) -> Any:
    return map_tensors(lambda tensor: tensor.to(new) if tensor.dtype == old else tensor, value)
