"""`%laptime`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class

from laptime import _core

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@magics_class
class LaptimeMagics(Magics):
    def __init__(self, shell: InteractiveShell, path: str | None) -> None:
        super().__init__(shell)
        self._path = path

    @line_magic
    def laptime(self, line: str) -> None:
        """Shows what each cell has used so far.

        %laptime report          as a table
        %laptime report --json   as `laptime report --json` prints it
        """
        words = line.split()
        if words not in (["report"], ["report", "--json"]):
            raise UsageError(f"%laptime takes `report` or `report --json`, not `{line.strip()}`")
        if self._path is None:
            raise UsageError("nothing is being recorded; set LAPTIME_DIR to a writable folder and %reload_ext laptime")
        _core.sync(self._path)
        try:
            recording = _core.Recording(self._path)
        except (OSError, ValueError) as error:
            raise UsageError(str(error)) from None
        if "--json" in words:
            print(recording.json())
        else:
            from laptime._terminal import print_report

            text = recording.text()
            text["footnotes"].append(f"Recorded in {self._path}")
            print_report(text)
