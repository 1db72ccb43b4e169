"""`%start_write_script` and `%end_write_script`."""

from __future__ import annotations

import os
import shlex
import time

from IPython.core.magic import line_magic, magics_class

from laptime import _core
from laptime._notebook.arguments import MagicParser, short_errors
from laptime._options.views import add_force
from laptime.jumper._holding import CellHolder
from laptime.jumper._state import JumperMagics, take_flag

_SCRIPT = '''\
"""A notebook's cells. It monitors itself, and exports what it measured."""

import sys

from IPython.core.interactiveshell import InteractiveShell

CELLS = [
{cells}]

shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "laptime.jumper")
shell.run_line_magic("perfmonitor_start", "{interval}")
succeeded = all(shell.run_cell(cell, store_history=True).success for cell in CELLS)
shell.run_line_magic("perfmonitor_export_perfdata", {perfdata!r})
shell.run_line_magic("perfmonitor_export_cell_history", {history!r})
sys.exit(0 if succeeded else 1)
'''


def _as_literal(cell: str) -> str:
    """A line of the cell on each line, so that the script can be read and edited."""
    return "\n".join(f"    {line!r}" for line in cell.splitlines(keepends=True)) + ",\n"


@magics_class
class WriteScriptMagics(JumperMagics):
    _path: str | None = None
    _force = False
    _cells: list[str]
    _holder: CellHolder

    @line_magic
    @short_errors()
    def start_write_script(self, line: str) -> None:
        parser = MagicParser("%start_write_script")
        parser.add_argument("path", nargs="?", default=time.strftime("notebook_script_%Y%m%d_%H%M%S.py"))
        add_force(parser)
        if self.state.notebook.wrap_kernel is not None:
            raise ValueError("a wrapped kernel's cells can't be written as a script")
        options = parser.parse_line(line)
        path = os.path.expanduser(options.path)
        cells: list[str] = []
        self._holder = CellHolder(self.ipython, "end_write_script", cells.append)
        self._path, self._cells, self._force = path, cells, options.force
        print(f"Until %end_write_script, cells go to {self._path} and are not run.")

    @line_magic
    @short_errors()
    def end_write_script(self, line: str) -> None:
        if self._path is None:
            raise ValueError("no script is being written; begin one with %start_write_script")
        line, force = take_flag(line, "--force")
        path = os.path.expanduser(line) or self._path
        stem = os.path.splitext(os.path.basename(path))[0]
        script = _SCRIPT.format(
            cells="".join(map(_as_literal, self._cells)),
            interval=self.state.interval_s,
            perfdata=shlex.join(["--file", f"{stem}_perfdata.csv"]),
            history=shlex.join(["--file", f"{stem}_cell_history.csv"]),
        )
        try:
            _core.write_file(path, script.encode(), _core.FileKind.SCRIPT, force or self._force, holds_code=True)
        except OSError as error:
            raise OSError(f"{error}, as in %end_write_script PATH") from None
        self._path = None
        self._holder.release()
        print(f"Wrote {len(self._cells)} cells to {path}")
