"""Performance engineering for Jupyter notebooks and ML jobs."""

from __future__ import annotations

from laptime import _core, _ranges  # noqa: F401
from laptime._laps import lap, record
from laptime._recording import Recording, open

TYPE_CHECKING = False  # importing typing would double the time that `import laptime` takes
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["Recording", "lap", "open", "record"]
__version__ = _core.version


def load_ipython_extension(shell: InteractiveShell) -> None:
    from laptime._notebook import extension

    extension.load_ipython_extension(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    from laptime._notebook import extension

    extension.unload_ipython_extension(shell)
