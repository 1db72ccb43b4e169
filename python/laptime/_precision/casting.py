"""Runs one layer in another precision. The layer's own parameters stay as they are, and it gives float32 back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def float_tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()]


def cast(value: Any, old: torch.dtype, new: torch.dtype) -> Any:
    """A tensor that comes twice is cast once, since attention asks whether its inputs are the same."""
    if isinstance(value, torch.Tensor):
        return value.to(new) if value.dtype == old else value
    done: list[tuple[torch.Tensor, torch.Tensor]] = []

    def cast_once(tensor: torch.Tensor) -> torch.Tensor:
        for before, after in done:
            if before is tensor:
                return after
        done.append((tensor, cast(tensor, old, new)))
        return done[-1][1]

    return tree_map_only(torch.Tensor, cast_once, value)


def _twin(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Shares all but its tensors. Running statistics must be updated in place, and their kernels take mixed types."""
    if "running_mean" in module._buffers:
        return module

    def with_cast(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: cast(value, torch.float32, dtype) if isinstance(value, torch.Tensor) else value
            for name, value in entries.items()
        }

    twin = object.__new__(type(module))
    vars(twin).update(
        with_cast(vars(module)),
        _parameters=with_cast(module._parameters),
        _buffers=with_cast(module._buffers),
        _modules={name: child if child is None else _twin(child, dtype) for name, child in module._modules.items()},
    )
    return twin


@contextlib.contextmanager
def _tensor_float() -> Iterator[None]:
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn]
    before = [backend.allow_tf32 for backend in backends]
    try:
        for backend in backends:
            backend.allow_tf32 = True
        yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed


class InPrecision:
    """Takes the place of a layer's `forward`."""

    def __init__(self, module: nn.Module, precision: str) -> None:
        self.module = module
        self.precision = precision
        self._kept: tuple[object, nn.Module] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def _weights(self, dtype: torch.dtype) -> nn.Module:
        """Without gradients, the cast weights are kept until they change."""
        module = self.module
        if torch.compiler.is_compiling():
            return _twin(module, dtype)
        if torch.is_grad_enabled():
            self._kept = None
            return _twin(module, dtype)
        tensors = [*module.parameters(), *module.buffers()]
        state = module.training, [(one.data_ptr(), one.is_inference() or one._version) for one in tensors]
        if (kept := self._kept) is None or kept[0] != state:
            kept = self._kept = state, _twin(module, dtype)
        return kept[1]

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
        return cast(forward(self._weights(dtype), *args, **kwargs), dtype, torch.float32)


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
