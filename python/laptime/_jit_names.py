"""Has oneDNN list the kernels that it generates. It must be asked before its first use, long before any profile."""

from __future__ import annotations

import atexit
import os
from contextlib import suppress

_VARIABLE = "ONEDNN_JIT_PROFILE"
# VTune's names and perf's. The zero tells a child that the setting is ours and not the user's.
_SETTING = "03"

_is_ours = os.environ.get(_VARIABLE, os.environ.get("DNNL_JIT_PROFILE", _SETTING)) == _SETTING
_first_pid = os.getpid()


def _map_of(pid: int) -> str:
    return f"/tmp/perf-{pid}.map"


def maps() -> list[str]:
    """A forked child has its parent's code."""
    return [_map_of(pid) for pid in dict.fromkeys([_first_pid, os.getpid()])]


def remove_map() -> None:
    """Unless Python or another compiler has written to it too. Their names have colons."""
    with suppress(OSError), open(_map_of(os.getpid()), "rb") as file:
        if _is_ours and b":" not in file.read():
            os.unlink(file.name)


if _is_ours:
    # Not in os.environ, which `laptime run` hands to its target.
    os.putenv(_VARIABLE, _SETTING)
    atexit.register(remove_map)
