"""Loads laptime in a recorded interpreter once that imports a framework or a tracker. laptime.pth imports this.

Until then it costs next to nothing, and a program without either never loads laptime.
"""

import os
import sys

_FRAMEWORKS = ["torch", "keras"]
_TRACKERS = ["mlflow", "wandb", "tensorboardX"]


class _LateLoader:
    def __init__(self) -> None:
        self._names = _FRAMEWORKS + _TRACKERS if "LAPTIME_TRACK" in os.environ else _FRAMEWORKS

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name not in self._names:
            return None
        self._names = []
        if "laptime" in sys.modules:
            return None
        try:
            from laptime import _hooks
        except ImportError:
            return None
        # laptime's own finder has come too late for this import.
        return _hooks.find_watched(name)


sys.meta_path.insert(0, _LateLoader())  # type: ignore[arg-type]
