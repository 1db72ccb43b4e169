"""The names of generated code, which no library's symbol table has."""

from __future__ import annotations

import functools
import os

from laptime import _core
from laptime._hooks import when_imported

_first_pid = os.getpid()


def maps() -> list[str]:
    """Where compilers list their code for perf. These are only read. A forked child has its parent's code."""
    return [f"/tmp/perf-{pid}.map" for pid in dict.fromkeys([_first_pid, os.getpid()])]


@functools.cache
def collect() -> None:
    """Has oneDNN name its kernels. It must be asked before its first use, which may be long before a profile."""
    for framework in ("torch", "tensorflow", "jax"):
        when_imported(framework, lambda _: _core.collect_jit_names())
