"""Runs laptime's magics inside the wrapper, whatever language the inner kernel speaks."""

from __future__ import annotations

import contextlib
import io
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from laptime._notebook.magics import LaptimeMagics
from laptime._notebook.notebook import Notebook
from laptime.jumper import _register


class LocalMagics:
    def __init__(self, notebook: Notebook) -> None:
        self._shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
        self._shell.register_magics(LaptimeMagics(self._shell, notebook))
        _register(self._shell, notebook)

    def run(self, code: str) -> tuple[str, dict[str, Any] | None]:
        """Returns what was printed, and the error if there was one."""
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                for line in map(str.strip, code.splitlines()):
                    name, _, arguments = line.lstrip("%").partition(" ")
                    if line.startswith("%") and name != "load_ext":
                        self._shell.run_line_magic(name, arguments)
        except Exception as error:  # a magic must not take the kernel down
            kind = type(error).__name__
            return printed.getvalue(), {"ename": kind, "evalue": str(error), "traceback": [f"{kind}: {error}"]}
        return printed.getvalue(), None
