"""Holds cells back: they are collected instead of run."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class CellHolder:
    """Begins at once. Lines that match `commands` still run, and their cells are not collected."""

    def __init__(self, shell: InteractiveShell, commands: str, collect: Callable[[str], None]) -> None:
        if any(isinstance(getattr(step, "__self__", None), CellHolder) for step in shell.input_transformers_cleanup):
            raise ValueError("cells are being collected already; finish or abort that first")
        self._shell = shell
        self._commands = re.compile(rf"\s*%%?({commands})\b")
        self._collect = collect
        shell.input_transformers_cleanup.insert(0, self._skip)
        shell.events.register("pre_run_cell", self._take)

    def release(self) -> None:
        self._shell.input_transformers_cleanup.remove(self._skip)
        self._shell.events.unregister("pre_run_cell", self._take)

    def _skip(self, lines: list[str]) -> list[str]:
        commands = [line for line in lines if self._commands.match(line)]
        if commands and commands[0].lstrip().startswith("%%"):
            return lines[lines.index(commands[0]) :]
        return commands or ["pass\n"]

    def _take(self, info: object) -> None:
        cell: str = getattr(info, "raw_cell", "")
        if cell.strip() and not any(map(self._commands.match, cell.splitlines())):
            self._collect(cell)
