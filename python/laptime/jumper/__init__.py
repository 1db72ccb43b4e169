"""`%load_ext laptime.jumper`: JUmPER's magics, on laptime's recording."""

from __future__ import annotations

from typing import TYPE_CHECKING

from laptime._notebook.extension import notebook_of
from laptime.jumper._extension import PerfmonitorMagics
from laptime.jumper._kernel_2024 import Kernel2024Magics
from laptime.jumper._scorep import ScorepMagics
from laptime.jumper._script import WriteScriptMagics
from laptime.jumper._state import State
from laptime.jumper._wrapper import WrapperMagics

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from laptime._notebook.notebook import Notebook

__all__: list[str] = []


def _register(shell: InteractiveShell, notebook: Notebook) -> None:
    state = State(notebook)
    for magics in (PerfmonitorMagics, Kernel2024Magics, ScorepMagics, WriteScriptMagics, WrapperMagics):
        shell.register_magics(magics(shell, state))


def load_ipython_extension(shell: InteractiveShell) -> None:
    notebook = notebook_of(shell)
    registered = shell.magics_manager.registry.get(PerfmonitorMagics.__name__) if shell.magics_manager else None
    if registered is None or registered.state.notebook is not notebook:
        _register(shell, notebook)
