"""Operators come from a callback of ours, and a GPU's work from torch.profiler."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from typing import TYPE_CHECKING, Any

from laptime._frameworks.torch_abi import module_call, tested_abi

if TYPE_CHECKING:
    from laptime._frameworks.watch import Frameworks


def follow(torch: Any, frameworks: Frameworks) -> None:
    abi = tested_abi(torch)
    if isinstance(abi, str):
        if not frameworks.is_forked:
            frameworks.tell(
                f"{abi}, so torch.profiler records the operators: more slowly, and with layers named by their class",
                "update laptime",
            )
            _start_profiler(torch, frameworks, only_devices=False)
        return
    frameworks.process.record_operators(abi, module_call(torch))
    if frameworks.is_forked or not torch.backends.cuda.is_built():
        return
    thread = threading.get_ident()

    def follow_gpus() -> None:
        if not frameworks.is_running:
            return
        if threading.get_ident() != thread:
            frameworks.tell(
                "the profile has no GPU kernels, since another thread began to use the GPU", "use it once before"
            )
        elif "NVTX_INJECTION64_PATH" not in os.environ:  # Nsight has the GPU's profiler
            frameworks.attempt("torch", lambda: _start_profiler(torch, frameworks, only_devices=True))

    # Not before the program uses the GPU, since after that it can't fork workers that do.
    torch.cuda._lazy_call(follow_gpus)


def _start_profiler(torch: Any, frameworks: Frameworks, *, only_devices: bool) -> None:
    if torch.autograd._profiler_enabled():
        raise RuntimeError("it is running already")
    activity = torch.profiler.ProfilerActivity
    activities = [activity.CPU, *({activity.CUDA} & torch.profiler.supported_activities())]
    # Its Python tracer, which gives the layers, would take the place of another.
    with_stack = not only_devices and sys.getprofile() is None
    profiler = torch.profiler.profile(activities=activities, record_shapes=not only_devices, with_stack=with_stack)
    with warnings.catch_warnings(action="ignore"):
        profiler.start()

    path = os.path.join(frameworks.folder, "torch.json")

    def write() -> str:
        profiler.stop()
        profiler.export_chrome_trace(path)
        return path

    frameworks.keep_session("torch", write, only_devices=only_devices)
    theirs = torch.autograd.profiler
    rivals = [(theirs.profile, "_prepare_trace"), (theirs.emit_nvtx, "__enter__"), (theirs.emit_itt, "__enter__")]
    frameworks.give_way_to("torch", rivals)
