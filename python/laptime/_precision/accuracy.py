"""How far a model's results are from those in float64, and whether its numbers fit a smaller type."""

from __future__ import annotations

import contextlib
import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from laptime._precision import casting
from laptime._precision.batches import Batch
from laptime._precision.casting import TYPES, float_tensors

# Of a tensor's values that are not zero.
_SHARE_THAT_MAY_VANISH = 0.01


@dataclass
class Outcome:
    output: Any
    gradients: list[torch.Tensor]


def _relative_error(tensors: Iterable[torch.Tensor], references: Iterable[torch.Tensor]) -> float:
    """Of them all as one vector. A masked score is infinite in both, and is left out."""
    distance = size = 0.0
    for tensor, reference in zip(tensors, references, strict=True):
        if tensor.shape != reference.shape:
            return math.inf
        finite = reference.isfinite()
        distance += (tensor.detach().double() - reference.detach()).where(finite, 0).square().sum().item()
        size += reference.detach().where(finite, 0).square().sum().item()
    return math.sqrt(distance / size if size > 0 else distance)


def _any_loss(output: Any) -> torch.Tensor:
    """A model's own loss, or else the mean of its outputs with fixed random signs."""
    if isinstance(own := getattr(output, "loss", None), torch.Tensor):
        return own
    first = float_tensors(output)[0]
    signs = torch.randint(2, first.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    return (first * signs.to(first)).mean()


@dataclass
class Task:
    training: bool
    loss: Callable[[Any], Any] | None
    error: Callable[[Any, Any], float] | None

    def run(self, model: nn.Module, batch: Batch) -> Outcome:
        with torch.set_grad_enabled(self.training):
            output = batch.give_to(model)
            if not float_tensors(output) and (self.error is None or (self.training and self.loss is None)):
                raise ValueError("the model gives no floating-point tensor; pass error=, or tune the part that does")
            if not self.training:
                return Outcome(output, [])
            parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
            found = torch.autograd.grad((self.loss or _any_loss)(output), parameters, materialize_grads=True)
        return Outcome(output, [gradient.to_dense() for gradient in found])

    def compare(self, outcome: Outcome, reference: Outcome) -> float:
        if self.error is not None:
            errors = [float(self.error(outcome.output, reference.output))]
        else:
            pairs = zip(float_tensors(outcome.output), float_tensors(reference.output), strict=True)
            errors = [_relative_error([ours], [theirs]) for ours, theirs in pairs]
        errors.append(_relative_error(outcome.gradients, reference.gradients))
        return math.inf if any(map(math.isnan, errors)) else max(errors)


class Judge:
    """The worst error over some batches. It measures each plan once."""

    def __init__(self, model: nn.Module, task: Task, batches: list[Batch]) -> None:
        self._model, self._task, self.batches = model, task, batches
        exact = copy.deepcopy(model).double()
        try:
            self._references = [
                task.run(exact, batch.changed(lambda tensor: casting.cast(tensor, torch.float32, torch.float64)))
                for batch in batches
            ]
        except RuntimeError as error:
            raise ValueError(f"the model does not run in float64, which is the reference: {error}") from error
        self._known: dict[frozenset[tuple[str, str]], float] = {}

    @property
    def evaluations(self) -> int:
        return len(self._known)

    def error_as_it_is(self) -> float:
        pairs = zip(self.batches, self._references, strict=True)
        return max(self._task.compare(self._task.run(self._model, batch), reference) for batch, reference in pairs)

    def error_of(self, precisions: Mapping[str, str]) -> float:
        key = frozenset((name, precision) for name, precision in precisions.items() if precision != "fp32")
        if key not in self._known:
            casting.apply(self._model, precisions)
            try:
                self._known[key] = self.error_as_it_is()
            finally:
                casting.remove(self._model)
        return self._known[key]


def _range_faults(tensor: torch.Tensor, dtype: torch.dtype) -> list[str]:
    sizes = tensor.detach().to_dense().abs()
    sizes = sizes[(sizes > 0) & sizes.isfinite()]
    if sizes.numel() == 0:
        return []
    limits = torch.finfo(dtype)
    vanishing = (sizes < limits.smallest_normal * limits.eps / 2).float().mean().item()
    return ["overflow"] * bool(sizes.max() > limits.max) + ["underflow"] * (vanishing > _SHARE_THAT_MAY_VANISH)


def find_range_faults(
    model: nn.Module, layers: Mapping[str, nn.Module], task: Task, batches: list[Batch]
) -> dict[tuple[str, str], set[str]]:
    """By layer and precision, such as "overflow in outputs". They are found from the values in float32."""
    faults: dict[tuple[str, str], set[str]] = defaultdict(set)

    def look(name: str, role: str, value: Any) -> None:
        for tensor in float_tensors(value):
            for precision, dtype in TYPES.items():
                faults[name, precision].update(f"{fault} in {role}" for fault in _range_faults(tensor, dtype))

    def watch(name: str) -> Callable[..., None]:
        def after_forward(_module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
            look(name, "inputs", (args, kwargs))
            look(name, "outputs", output)
            for tensor in float_tensors(output):
                if tensor.requires_grad:
                    tensor.register_hook(lambda gradient: look(name, "gradients", gradient))

        return after_forward

    with contextlib.ExitStack() as hooks:
        for name, module in layers.items():
            look(name, "weights", list(module.parameters()))
            hooks.enter_context(module.register_forward_hook(watch(name), with_kwargs=True))
            for parameter in module.parameters():
                if parameter.requires_grad:
                    hooks.enter_context(parameter.register_hook(lambda grad, name=name: look(name, "gradients", grad)))
        for batch in batches:
            task.run(model, batch)
    return faults
