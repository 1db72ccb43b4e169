"""Operators and kernels come from TensorFlow's own profiler."""

from __future__ import annotations

import glob
import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from laptime._frameworks.watch import Frameworks


class _Level(int):
    """TensorFlow 2.22 takes any option that has a truth value for a flag, and would then record no shapes."""

    def __bool__(self) -> bool:
        raise TypeError("a level is no flag")


def follow(tensorflow: Any, frameworks: Frameworks) -> None:
    profiler = tensorflow.profiler.experimental
    folder = os.path.join(frameworks.folder, "tensorflow")
    profiler.start(folder, profiler.ProfilerOptions(host_tracer_level=_Level(3), python_tracer_level=0))

    def write() -> str:
        profiler.stop()
        return max(glob.glob(os.path.join(glob.escape(folder), "plugins/profile/*/*.xplane.pb")))

    frameworks.keep_session("tensorflow", write)
    owners = [profiler, importlib.import_module(profiler.stop.__module__)]
    frameworks.give_way_to("tensorflow", [(owner, "start") for owner in owners])
