"""Names the storages of each model and optimizer that a profile meets, so that its memory can be split by role."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from laptime import _core

if TYPE_CHECKING:
    from collections.abc import Iterable


class TensorCensus:
    """It reads only addresses and sizes, runs none of the program's code, and keeps nothing alive."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._optimizers: dict[int, weakref.ref[Any]] = {}

    def note_model(self, model: Any) -> None:
        modules, seen = [model], {id(model)}
        for module in modules:
            inner = [child for child in vars(module).get("_modules", {}).values() if child is not None]
            modules += [child for child in inner if id(child) not in seen]
            seen.update(map(id, inner))
        weights = [weight for module in modules for weight in vars(module).get("_parameters", {}).values()]
        buffers = [entry for module in modules for entry in vars(module).get("_buffers", {}).items()]
        self._label("parameters", weights + [buffer for name, buffer in buffers if not _is_kv_cache(name)])
        self._label("kv_cache", (buffer for name, buffer in buffers if _is_kv_cache(name)))
        self._label("gradients", (weight.grad for weight in weights if weight is not None and weight.is_leaf))

    def note_optimizer(self, optimizer: Any) -> None:
        if (known := self._optimizers.get(id(optimizer))) is not None and known() is optimizer:
            return
        if len(self._optimizers) > 1024:
            self._optimizers.clear()
        self._optimizers[id(optimizer)] = weakref.ref(optimizer)
        groups, state = vars(optimizer).get("param_groups", []), vars(optimizer).get("state", {})
        self._label(
            "optimizer", (value for values in list(state.values()) if type(values) is dict for value in values.values())
        )
        self._label("parameters", (weight for group in groups for weight in group["params"]))

    def _label(self, role: str, tensors: Iterable[Any]) -> None:
        torch, storages = self._torch, []
        with torch._C.DisableTorchFunction():
            for tensor in tensors:
                if not isinstance(tensor, torch.Tensor):
                    continue
                local = vars(tensor).get("_local_tensor", tensor)  # of a DTensor
                if local.layout is torch.strided and not local._python_dispatch and (local.is_cpu or local.is_cuda):
                    storage = torch.Tensor.untyped_storage(local)
                    storages.append((storage.data_ptr(), storage.nbytes(), local.is_cuda))
        _core.label_storages(role, storages)


def _is_kv_cache(name: str) -> bool:
    return "cache" in name and name.startswith(("k", "v", "cache_k", "cache_v"))
