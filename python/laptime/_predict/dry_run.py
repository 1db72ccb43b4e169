"""Runs a copy of a model on tensors that have shapes and no data."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._subclasses import fake_tensor

from laptime import _core
from laptime._precision.tensors import all_tensors, float_tensors, map_tensors
from laptime._predict.watching import AsOnGpu, OperatorWatch

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": functools.partial(torch.optim.AdamW, foreach=True),
    "adam": functools.partial(torch.optim.Adam, foreach=True),
    "sgd": functools.partial(torch.optim.SGD, momentum=0.9, foreach=True),
}
_AUTOCAST = {"bf16": torch.bfloat16, "fp8": torch.bfloat16, "fp16": torch.float16}
_NEEDS_DATA = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)


@dataclasses.dataclass
class Step:
    training: bool
    loss: Callable[[Any], Any] | None
    optimizer: str | Callable[..., Any] | None
    dtype: str | None


def dry_run(model: Any, inputs: Any, step: Step) -> _core.Job:
    model = getattr(model, "_orig_mod", model)  # of torch.compile
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"predict takes a torch.nn.Module, not {type(model).__name__}; for other code, profile it and use "
            "%laptime predict or `laptime predict run`"
        )
    if isinstance(step.optimizer, str) and step.optimizer.lower() not in _OPTIMIZERS:
        raise ValueError(f"unknown optimizer {step.optimizer!r}; use one of {', '.join(_OPTIMIZERS)}, or a function")
    inputs = dict(inputs) if isinstance(inputs, Mapping) else inputs
    try:
        return _run(model, inputs, step, fake_tensor.FakeTensorMode(allow_non_fake_inputs=True))
    except _NEEDS_DATA as error:
        if any(tensor.is_meta for tensor in [*_tensors_of(model), *all_tensors(inputs)]):
            raise ValueError(
                f"the model's course depends on its data (at {error.func}), and meta tensors have none; "
                "give it real weights and inputs"
            ) from error
    return _run(model, inputs, step, None)


def _tensors_of(model: torch.nn.Module) -> list[torch.Tensor]:
    plain = [value for module in model.modules() for value in vars(module).values() if isinstance(value, torch.Tensor)]
    return [*model.parameters(), *model.buffers(), *plain]


def _stand_in(tensor: torch.Tensor, mode: fake_tensor.FakeTensorMode | None) -> torch.Tensor:
    with mode or contextlib.nullcontext():
        if mode is None:
            made = tensor.detach().to("cpu", copy=True)
        else:
            made = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
        if isinstance(tensor, torch.nn.Parameter):
            return torch.nn.Parameter(made, tensor.requires_grad)
        return made.requires_grad_(tensor.requires_grad)


def _run(model: torch.nn.Module, inputs: Any, step: Step, mode: fake_tensor.FakeTensorMode | None) -> _core.Job:
    if any(torch.nn.parameter.is_lazy(tensor) for tensor in _tensors_of(model)):
        raise ValueError("the model has lazy layers whose sizes are not known yet; call it once first")
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]), torch.device("cpu"):
        model = copy.deepcopy(model, {id(tensor): _stand_in(tensor, mode) for tensor in _tensors_of(model)})
        inputs = map_tensors(lambda tensor: _stand_in(tensor, mode), inputs)
        with mode or contextlib.nullcontext(), torch.set_grad_enabled(step.training):
            optimizer = _ready_optimizer(model.train(step.training), step)
            state = all_tensors(list(optimizer.state.values())) if optimizer else []
            with OperatorWatch([*_tensors_of(model), *all_tensors(inputs), *state]) as watch:
                _take_step(model, inputs, step)
                watch.in_optimizer = True
                if optimizer:
                    optimizer.step()
    title = f"{type(model).__name__}, {'a training step' if step.training else 'inference'}"
    calls: _core.Calls = watch.calls
    return calls.job(title, watch.peak_bytes, step.training)


def _ready_optimizer(model: torch.nn.Module, step: Step) -> torch.optim.Optimizer | None:
    """With the state that it has after a step."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if step.training and not parameters:
        raise ValueError("the model has no parameters that need gradients, so there is nothing to train")
    if not step.training or step.optimizer is None:
        return None
    optimizer = (_OPTIMIZERS[step.optimizer.lower()] if isinstance(step.optimizer, str) else step.optimizer)(parameters)
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    optimizer.zero_grad()
    return optimizer


def _take_step(model: torch.nn.Module, inputs: Any, step: Step) -> None:
    with AsOnGpu(), torch.autocast("cpu", _AUTOCAST.get(step.dtype or ""), enabled=step.dtype in _AUTOCAST):
        if isinstance(inputs, dict):
            output = model(**inputs)
        else:
            output = model(*inputs) if isinstance(inputs, tuple | list) else model(inputs)
        loss = (step.loss or _any_loss)(output) if step.training else None
    if loss is not None:
        del output
        loss.backward()


def _any_loss(output: Any) -> torch.Tensor:
    own = output.get("loss") if isinstance(output, Mapping) else None
    tensors = [tensor for tensor in float_tensors(output if own is None else own) if tensor.requires_grad]
    if not tensors:
        raise ValueError("the model's output has no tensor with a gradient; give a loss")
    return tensors[0].mean()
