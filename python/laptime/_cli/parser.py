"""The command line's parser, errors and output."""

from __future__ import annotations

import argparse
import sys
from typing import NoReturn, TypeAlias

from laptime import _core
from laptime._options.parser import ExampleParser

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class CommandError(Exception):
    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Parser(ExampleParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see `{self.prog} --help`")


def print_json(text: str) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace") + b"\n")


def print_result(options: argparse.Namespace, as_json: str, document: _core._Document) -> None:
    if options.json:
        print_json(as_json)
    else:
        from laptime._render import terminal

        terminal.show(document)
