"""Parses a magic's line, and turns our errors into IPython's one-line kind."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from collections.abc import Iterator
from typing import Any, NoReturn

from IPython.core.error import UsageError


class MagicParser(argparse.ArgumentParser):
    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog=prog, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def parse_line(self, line: str) -> argparse.Namespace:
        return self.parse_args(shlex.split(line, comments=True))


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UsageError(str(error)) from None
    except SystemExit:  # argparse has printed its help
        pass
