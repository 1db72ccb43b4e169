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

    def find_spec(self, name: str, path: None, target: None = None) -> object:
        """It imports nothing, since a finder holds the lock that every other thread's import needs."""
        if name not in self._names or "laptime" in sys.modules:
            return None
        others = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))  # type: ignore[arg-type]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None or getattr(spec.loader, "name", None) != name:
            return spec
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_and_load(module: object) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)  # type: ignore[arg-type]
            try:  # noqa: SIM105 (contextlib takes long to import)
                import laptime  # noqa: F401
            except ImportError:
                pass

        vars(loader)["exec_module"] = execute_and_load
        return spec


sys.meta_path.insert(0, _LateLoader())  # type: ignore[arg-type]
