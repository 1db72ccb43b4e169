"""Performance engineering for Jupyter notebooks and ML jobs."""

from __future__ import annotations

from laptime import _core, _ranges  # noqa: F401
from laptime._counters import Counters
from laptime._laps import lap, record
from laptime._metrics import metric
from laptime._recording import Recording, open

TYPE_CHECKING = False  # importing typing would double the time that `import laptime` takes
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from laptime._cluster import Attachment, attach
    from laptime._precision import tune_precision
    from laptime._precision.plan import PrecisionPlan
    from laptime._predict import predict
    from laptime._predict.prediction import Prediction

__all__ = [
    "Attachment",
    "Counters",
    "PrecisionPlan",
    "Prediction",
    "Recording",
    "attach",
    "lap",
    "metric",
    "open",
    "predict",
    "record",
    "tune_precision",
]
__version__ = _core.version


_IMPORTED_ON_USE = {
    "Attachment": "_cluster",
    "attach": "_cluster",
    "PrecisionPlan": "_precision",
    "tune_precision": "_precision",
    "Prediction": "_predict",
    "predict": "_predict",
}


def __getattr__(name: str) -> object:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module 'laptime' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"laptime.{_IMPORTED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: InteractiveShell) -> None:
    from laptime._notebook import extension

    extension.load_ipython_extension(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    from laptime._notebook import extension

    extension.unload_ipython_extension(shell)
