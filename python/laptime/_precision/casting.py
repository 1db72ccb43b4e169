"""Runs one layer in another precision. The layer's own parameters stay as they are, and it gives float32 back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from laptime._precision.tensors import cast

TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def _twin(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Shares all but its float32 tensors. They are cast for each call, since a write through `.data` leaves no mark."""
    # Running statistics must be updated in place, and their kernels take mixed types.
    if "running_mean" in module._buffers:
        return module

    def narrowed(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value.to(dtype) if isinstance(value, torch.Tensor) and value.dtype == torch.float32 else value
            for name, value in entries.items()
        }

    twin = object.__new__(type(module))
    vars(twin).update(
        narrowed(vars(module)),
        _parameters=narrowed(module._parameters),
        _buffers=narrowed(module._buffers),
        _modules={name: child if child is None else _twin(child, dtype) for name, child in module._modules.items()},
    )
    return twin


@contextlib.contextmanager
def _tensor_float() -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    # PyTorch 2.9 has new switches, and raises if a program mixes them with the old.
    backends = [torch.backends.cuda.matmul, *([cudnn.conv, cudnn.rnn] if hasattr(cudnn, "conv") else [cudnn])]
    switch, on = ("fp32_precision", "tf32") if hasattr(cudnn, "conv") else ("allow_tf32", True)
    before = [getattr(backend, switch) for backend in backends]
    try:
        for backend in backends:
            setattr(backend, switch, on)
        yield
    finally:
        for backend, value in zip(backends, before, strict=True):
            setattr(backend, switch, value)


# This name and _keep_unfused stand in users' pickled models, so they must stay.
class InPrecision:
    """Takes the place of a layer's `forward`."""

    def __init__(self, module: nn.Module, precision: str) -> None:
        self.module = module
        self.precision = precision

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        forward = type(self.module).forward
        if self.precision not in TYPES:
            with _tensor_float() if self.precision == "tf32" else contextlib.nullcontext():
                return forward(self.module, *args, **kwargs)
        dtype = TYPES[self.precision]
        if len(args) == 1 and not kwargs:
            args = (cast(args[0], torch.float32, dtype),)
        else:
            args, kwargs = cast((args, kwargs), torch.float32, dtype)
        return cast(forward(_twin(self.module, dtype), *args, **kwargs), dtype, torch.float32)


def _keep_unfused(_module: nn.Module, _args: object) -> None:
    """PyTorch's fused transformer layer skips its parts, unless one of them has a hook."""


def has_foreign_forward(module: nn.Module) -> bool:
    return "forward" in vars(module) and not isinstance(vars(module)["forward"], InPrecision)


def remove(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(vars(module).get("forward"), InPrecision):
            del vars(module)["forward"]
        for key, hook in list(module._forward_pre_hooks.items()):
            if hook is _keep_unfused:
                del module._forward_pre_hooks[key]


def apply(model: nn.Module, precisions: Mapping[str, str]) -> None:
    """All or nothing. It takes the place of any plan before."""
    modules = dict(getattr(model, "_orig_mod", model).named_modules())
    if any(isinstance(module, nn.DataParallel) for module in modules.values()):
        raise ValueError(
            "the replicas of DataParallel can't follow a plan; use its .module, or DistributedDataParallel"
        )
    if missing := [name for name in precisions if name not in modules]:
        raise ValueError(f"the model has no layer '{missing[0]}'; apply the plan to the model that it was made for")
    changed = {name: precision for name, precision in precisions.items() if precision != "fp32"}
    if taken := [name for name in changed if has_foreign_forward(modules[name])]:
        raise ValueError(f"another library has replaced the forward of layer '{taken[0]}'; undo that first")
    remove(model)
    try:
        for name, precision in changed.items():
            vars(modules[name])["forward"] = InPrecision(modules[name], precision)
            modules[name].register_forward_pre_hook(_keep_unfused)
    except BaseException:
        remove(model)
        raise
