"""Explains a failed allocation of PyTorch's, while its traceback still holds the step."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from laptime import _core
from laptime._variables import holders, modules
from laptime._variables.buffers import HOST, Contents, group_of
from laptime._variables.classes import field
from laptime._variables.failed_step import read_failed_step
from laptime._variables.holders import Holder, Role
from laptime._variables.kinds import Kind, kind_of

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@dataclass
class GpuMemory:
    device: str
    allocated: int
    reserved: int
    free: int
    total: int
    fraction: float  # of the total, that the allocator may take


def _gpu_memory(index: int | None) -> GpuMemory | None:
    cuda = sys.modules["torch"].cuda
    if not cuda.is_initialized():  # the error is another process's, such as a DataLoader's worker
        return None
    index = cuda.current_device() if index is None else index
    statistics = cuda.memory_stats(index)
    fraction = cuda.get_per_process_memory_fraction(index) if hasattr(cuda, "get_per_process_memory_fraction") else 1
    allocated, reserved = (statistics[f"{kind}_bytes.all.current"] for kind in ("allocated", "reserved"))
    free, total = cuda.mem_get_info(index)
    return GpuMemory(f"cuda:{index}", allocated, reserved, free, total, fraction)


def explain(
    shell: InteractiveShell, chain: list[BaseException], failure: _core.AllocationFailure, older: list[object]
) -> _core._Document:
    """`chain` goes from the cell's error to the allocator's. `older` has the errors that were alive at that time."""
    gpu = _gpu_memory(failure.gpu) if failure.on_gpu else None
    if failure.on_gpu and gpu is None:
        return []
    optimizers: dict[int, Any] = {}

    def note_optimizer(optimizer: Any) -> Contents:
        optimizers[id(optimizer)] = optimizer
        return [], [], None

    def kinds(cls: type) -> Kind:
        kind = kind_of(cls)
        return kind._replace(reader=note_optimizer) if kind.group == group_of("optimizer state") else kind

    with holders.undisturbed():
        variables = holders.variables_of(shell, {})
        tracebacks = [field(BaseException, "__traceback__", error) for error in chain]
        step = read_failed_step(tracebacks, [one.roots[0] for one in variables], gpu.device if gpu else HOST)
        everything = [
            *variables,
            *holders.outputs_of(shell),
            Holder(Role.TRACEBACK, "", [*chain]),
            Holder(Role.OLDER_TRACEBACK, "", older),
            *(Holder(Role.LAYER, name, storages) for name, storages in step.layers.items()),
        ]
        census = holders.take_census(shell, everything, kinds)
        described = (modules.describe_optimizer(optimizer, step.trained) for optimizer in optimizers.values())
        # A wrapper, as Accelerate's and Lightning's are, has no groups of its own.
        step.optimizers = [facts for facts in described if facts is not None]
        return census.explain(failure, step, gpu)
