"""Operators come from a callback of ours, and a GPU's work from PyTorch's own profiler."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING, Any

from laptime import _steps
from laptime._frameworks import kineto
from laptime._frameworks.tensor_census import TensorCensus
from laptime._frameworks.torch_abi import module_call, tested_abi
from laptime._hooks import before_call

if TYPE_CHECKING:
    from laptime._frameworks.watch import Frameworks


def follow(torch: Any, frameworks: Frameworks) -> None:
    _steps.take_census(TensorCensus(torch))
    frameworks.at_stop(lambda: _steps.take_census(None))
    abi = tested_abi(torch)
    if not isinstance(abi, str):
        frameworks.process.record_operators(abi, module_call(torch))
    if frameworks.is_forked:
        return
    frameworks.set_frame_hook = torch._C._dynamo.eval_frame.set_eval_frame
    if isinstance(abi, str):
        frameworks.tell(
            f"{abi}, so torch.profiler records the operators: more slowly, and with layers named by their class",
            "update laptime",
        )
        frameworks.begin_session(kineto.WholeProfiler(torch, frameworks))
        _give_way(torch, frameworks)
    elif torch.backends.cuda.is_built():
        _give_way(torch, frameworks)
        began_on_main = threading.current_thread() is threading.main_thread()
        # Not before the program uses the GPU, since after that it can't fork workers that do.
        follow_gpus = functools.partial(_follow_gpus, torch, frameworks, began_on_main)
        torch.cuda._lazy_call(lambda: frameworks.attempt("torch", follow_gpus))


def _follow_gpus(torch: Any, frameworks: Frameworks, began_on_main: bool) -> None:
    if not frameworks.is_running:
        return
    if "NVTX_INJECTION64_PATH" in os.environ:
        frameworks.go_without_kernels("Nsight has the GPU's profiler", "see Nsight's report for them")
    elif not frameworks.free_gpus():
        frameworks.tell(
            "the profile has no GPU kernels from torch, since another framework has the GPU's profiler",
            "profile the two in different processes",
        )
    else:
        stays_on_main = began_on_main and threading.current_thread() is threading.main_thread()
        kind = kineto.DeviceProfiler if stays_on_main else kineto.DetachedDeviceProfiler
        frameworks.begin_session(kind(torch, frameworks))


def _give_way(torch: Any, frameworks: Frameworks) -> None:
    """From its warm-up on, when a scheduled profiler does not yet count as enabled."""
    theirs = torch.autograd.profiler
    for owner, start in (
        (theirs.profile, "_prepare_trace"),
        (theirs.emit_nvtx, "__enter__"),
        (theirs.emit_itt, "__enter__"),
    ):
        frameworks.give_way_to("torch", [(owner, start)])
        frameworks.at_stop(before_call(owner, "__exit__", lambda: frameworks.rivals.discard("torch")))
