"""Operators and kernels come from JAX's own profiler."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from laptime._hooks import before_call

if TYPE_CHECKING:
    from laptime._frameworks.watch import Frameworks


def follow(jax: Any, frameworks: Frameworks) -> None:
    owners = [jax.profiler, importlib.import_module(jax.profiler.stop_trace.__module__)]
    frameworks.give_way_to("jax", [(owner, "start_trace") for owner in owners])
    bridge = importlib.import_module("jax._src.xla_bridge")
    if bridge.backends_are_initialized():
        _start_profiler(jax, frameworks)
        return

    # Its profiler would fix the devices, which the program may still want to choose. So it starts with the first
    # compilation, and never if JAX was only imported.
    def start() -> None:
        undo()
        if frameworks.is_running:
            frameworks.attempt("jax", lambda: _start_profiler(jax, frameworks))

    undo = before_call(importlib.import_module("jax._src.compiler"), "compile_or_get_cached", start)
    frameworks.at_stop(undo)


def _start_profiler(jax: Any, frameworks: Frameworks) -> None:
    folder = os.path.join(frameworks.folder, "jax")
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.enable_hlo_proto = False
    jax.profiler.start_trace(folder, profiler_options=options)

    def write() -> str:
        jax.profiler.stop_trace()
        return str(max(Path(folder).glob("plugins/profile/*/*.xplane.pb")))

    frameworks.keep_session("jax", write)
