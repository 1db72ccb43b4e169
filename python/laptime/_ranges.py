"""Under VTune or Nsight, shows laps and layers there as ITT or NVTX ranges."""

from __future__ import annotations

import atexit
import functools
import importlib
import os

from laptime import _core
from laptime._hooks import when_imported
from laptime._session import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    Marker = tuple[Callable[[str], object], Callable[[], object]]


def _itt(package: ModuleType) -> Marker:
    domain = package.domain_create("laptime")
    return lambda name: package.task_begin(domain, name), lambda: package.task_end(domain)


def _nvtx(package: ModuleType) -> Marker:
    return lambda name: package.push_range(name, domain="laptime"), lambda: package.pop_range(domain="laptime")


# Each tool names its collector in a variable.
_TOOLS = [
    tool
    for tool in (
        ("INTEL_LIBITTNOTIFY64", "VTune", "ittapi.compat", _itt),
        ("NVTX_INJECTION64_PATH", "Nsight", "nvtx", _nvtx),
    )
    if os.environ.get(tool[0])
]


@functools.cache
def _markers() -> list[Marker]:
    markers = []
    for _, tool, module, make in _TOOLS:
        try:
            markers.append(make(importlib.import_module(module)))
        except ImportError:
            say(f"laps and layers are not shown in {tool}; run `pip install {module.partition('.')[0]}`")
    return markers


def begin(name: str) -> None:
    for begin_range, _ in _markers():
        begin_range(name.replace("\0", " ").encode(errors="replace").decode())


def end() -> None:
    for _, end_range in _markers():
        end_range()


def _mark_layers(torch: ModuleType) -> None:
    from laptime._frameworks.torch_abi import module_call, tested_abi

    if not _markers():
        return
    if isinstance(abi := tested_abi(torch), str):
        say(f"layers are not shown as ranges: {abi}")
        return
    abi.mark_layers(module_call(torch), begin, end)
    atexit.register(_core.stop_marking_layers)


if _TOOLS:
    _core.mark_regions(begin, end)
    when_imported("torch", _mark_layers)
