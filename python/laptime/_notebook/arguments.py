"""Parses a magic's line, and turns our errors into IPython's one-line kind."""

from __future__ import annotations

import argparse
import contextlib
import re
import shlex
from collections.abc import Iterator
from typing import NoReturn

from IPython.core.error import UsageError

from laptime._options.parser import ExampleParser

_QUOTED_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*'|\\.)|(?<!\S)#.*""")


def split_words(line: str) -> list[str]:
    """As a shell does. shlex's own comments would also begin inside a word."""
    return shlex.split(_QUOTED_OR_COMMENT.sub(lambda found: found[1] or "", line))


class MagicParser(ExampleParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def parse_line(self, line: str) -> argparse.Namespace:
        return self.parse_args(split_words(line))


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UsageError(str(error)) from None
    except SystemExit:  # argparse has printed its help
        pass
