"""The magics of the Score-P kernel."""

from __future__ import annotations

import re
import shlex
import shutil
from typing import TYPE_CHECKING

from IPython.core.magic import cell_magic, line_cell_magic, line_magic, magics_class

from laptime._notebook.arguments import short_errors, split_words
from laptime._notebook.cell_code import as_cell
from laptime.jumper._holding import CellHolder
from laptime.jumper._scorep_run import ScorepSettings, execute
from laptime.jumper._scorep_script import ScorepScript
from laptime.jumper._state import JumperMagics, State, take_flag

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_COMMANDS = (
    r"(enable|finalize|abort)_multicellmode|(start|end|abort)_writefile|scorep_python_binding_arguments"
    r"|(marshalling|serializer)_settings|enable_vampir_launch_on_scorep_instrumented|disable_vampir_launch"
)
_COMMAND = re.compile(rf"%%({_COMMANDS})\b")
_MARKED = re.compile(r"\s*%%execute_with_scorep.*\n?")


@magics_class
class ScorepMagics(JumperMagics):
    def __init__(self, shell: InteractiveShell, state: State) -> None:
        super().__init__(shell, state)
        self._settings = ScorepSettings()
        self._holder: CellHolder | None = None
        self._marked_cells: list[str] | None = None
        self._script: ScorepScript | None = None
        self.write_with_two_signs(_COMMAND, take_a_body=True)

    def _hold_cells(self) -> None:
        self._holder = self._holder or CellHolder(self.ipython, _COMMANDS, self._collect)

    def _release_cells(self) -> None:
        if self._holder is not None and self._script is None and self._marked_cells is None:
            self._holder.release()
            self._holder = None

    def _collect(self, cell: str) -> None:
        marked = _MARKED.match(cell)
        code = cell[marked.end() :] if marked else cell
        if self._script is not None:
            instrumented = bool(marked) or self._marked_cells is not None
            self._script.add(code, instrumented=instrumented)
            print(f"Recorded {'with' if instrumented else 'without'} instrumentation.")
        elif self._marked_cells is not None:
            print(f"Cell marked for multicell mode. It will be executed at position {len(self._marked_cells)}.")
            self._marked_cells.append(code)

    @cell_magic
    def execute_with_scorep(self, line: str, cell: str) -> object:
        __tracebackhide__ = True
        return execute(self.ipython, self.state.notebook, as_cell(self.ipython, cell), self._settings)

    @line_cell_magic
    @short_errors()
    def scorep_python_binding_arguments(self, line: str, cell: str = "") -> None:
        arguments = split_words(f"{line} {cell}")
        (self._script or self._settings).binding_arguments = arguments
        print(f"Score-P's Python bindings get: {shlex.join(arguments) or 'no arguments'}")

    @line_cell_magic
    @short_errors()
    def marshalling_settings(self, line: str, cell: str = "") -> None:
        settings = dict(re.findall(r"\b(MARSHALLER|MODE)\s*=[ \t]*(\S+)", f"{line}\n{cell}"))
        if (mode := settings.get("MODE")) not in (None, "memory", "disk"):
            raise ValueError(f"MODE is {mode}, but must be memory or disk")
        if mode is not None:
            self._settings.on_disk = mode == "disk"
        instead = f" in place of {settings['MARSHALLER']}," if "MARSHALLER" in settings else ""
        print(f"Kernel uses laptime's marshaller{instead} in '{'disk' if self._settings.on_disk else 'memory'}' mode.")

    @line_cell_magic
    def serializer_settings(self, line: str, cell: str = "") -> None:
        print("Deprecated. Use %%marshalling_settings, with MARSHALLER= and MODE= on the lines after it.")

    @line_cell_magic
    @short_errors()
    def enable_multicellmode(self, line: str, cell: str = "") -> None:
        if self._marked_cells is not None:
            raise ValueError("multicell mode is enabled already; end it with %%finalize_multicellmode")
        self._hold_cells()
        self._marked_cells = []
        print("Multicell mode enabled. The following cells are not run until %%finalize_multicellmode.")
        if cell.strip():
            self._collect(cell)

    def _take_marked_cells(self) -> list[str]:
        with short_errors():
            if (cells := self._marked_cells) is None:
                raise ValueError("multicell mode is not enabled; begin it with %%enable_multicellmode")
            self._marked_cells = None
            self._release_cells()
        return cells or []

    @line_cell_magic
    def finalize_multicellmode(self, line: str, cell: str = "") -> object:
        __tracebackhide__ = True
        if cell.strip():
            self._collect(cell)
        if not (cells := self._take_marked_cells()):
            return None
        return execute(self.ipython, self.state.notebook, as_cell(self.ipython, *cells), self._settings)

    @line_cell_magic
    def abort_multicellmode(self, line: str, cell: str = "") -> None:
        self._take_marked_cells()
        print("Multicell mode aborted.")

    @line_cell_magic
    @short_errors()
    def start_writefile(self, line: str, cell: str = "") -> None:
        if self._script is not None or self._marked_cells is not None:
            raise ValueError("cells are being collected already; finish or abort that first")
        name, force = take_flag(line, "--force")
        script = ScorepScript(name or "jupyter_to_script", force)
        self._hold_cells()
        self._script = script
        print(f"Until %%end_writefile, cells go to {script.files[0]} and are not run.")
        if cell.strip():
            self._collect(cell)

    def _end_script(self, *, write: bool) -> tuple[str, str]:
        if (script := self._script) is None:
            raise ValueError("no script is being written; begin one with %%start_writefile")
        if write:
            script.write()
        self._script = self._marked_cells = None
        self._release_cells()
        return script.files

    @line_cell_magic
    @short_errors()
    def end_writefile(self, line: str, cell: str = "") -> None:
        print("Wrote", " and ".join(self._end_script(write=True)))

    @line_cell_magic
    @short_errors()
    def abort_writefile(self, line: str, cell: str = "") -> None:
        self._end_script(write=False)
        print("Writefile mode aborted.")

    @line_magic
    @short_errors()
    def enable_vampir_launch_on_scorep_instrumented(self, line: str) -> None:
        if shutil.which("vampir") is None:
            raise ValueError("vampir is not on the kernel's PATH; add its folder with %env PATH")
        self._settings.opens_vampir = True
        print("Vampir will open each new trace.")

    @line_magic
    def disable_vampir_launch(self, line: str) -> None:
        self._settings.opens_vampir = False
        print("Vampir launching disabled.")
