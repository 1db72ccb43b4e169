"""Makes a model with random weights, and a batch for it."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from laptime._bench.catalogue import WORKLOADS, Workload
from laptime._precision.tensors import float_tensors


def _own_loss(output: Any) -> torch.Tensor:
    """Any loss gives the same backward pass, so without one the output's size will do."""
    if isinstance(loss := getattr(output, "loss", None), torch.Tensor):
        return loss
    if not (tensors := [tensor for tensor in float_tensors(output) if tensor.requires_grad]):
        raise ValueError("the model's output has no gradient; return a loss function too, or use --mode infer")
    return torch.stack([tensor.float().square().mean() for tensor in tensors]).sum()


@dataclass
class Task:
    model: torch.nn.Module
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    loss: Callable[[Any], torch.Tensor] = _own_loss
    uses_sgd: bool = False


def model_class(workload: Workload) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    return getattr(transformers, workload.model_class)


def _built_in(workload: Workload, batch: int, *, training: bool) -> Task:
    kind = model_class(workload)
    config = kind.config_class(**workload.config)
    if workload.pixels:
        inputs = {"pixel_values": torch.randn(batch, 3, workload.pixels, workload.pixels)}
    else:
        inputs = {"input_ids": torch.randint(1, config.vocab_size, (batch, workload.tokens))}
    if training:
        is_decoder = workload.model_class.endswith("LMHeadModel")
        inputs["labels"] = inputs["input_ids"] if is_decoder else torch.randint(config.num_labels, (batch,))
    return Task(kind(config), (), inputs, uses_sgd=workload.model_class.startswith("ResNet"))


def _users_own(name: str, batch: int) -> Task:
    place, _, function = name.rpartition(":")
    sys.path.insert(0, os.path.dirname(os.path.abspath(place)))
    names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    if not callable(names.get(function)):
        raise ValueError(f"{place} has no function {function}")
    made = names[function](batch)
    if not (isinstance(made, tuple) and len(made) in (2, 3) and isinstance(made[0], torch.nn.Module)):
        raise ValueError(f"{function}(batch) must return (model, inputs) or (model, inputs, loss function)")
    model, inputs, *loss = made
    if isinstance(inputs, Mapping):
        return Task(model, (), dict(inputs), *loss)
    return Task(model, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}, *loss)


def make_task(name: str, batch: int, *, training: bool) -> Task:
    return _built_in(WORKLOADS[name], batch, training=training) if name in WORKLOADS else _users_own(name, batch)
