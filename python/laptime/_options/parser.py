"""argparse, with an example in each help text."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar


class ExampleParser(argparse.ArgumentParser):
    def __init__(self, prog: str, *, example: str = "", **options: Any) -> None:
        super().__init__(
            prog,
            epilog="example:\n" + textwrap.indent(example, "  ") if example else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )


Parser = TypeVar("Parser", bound=ExampleParser)


def add_command(
    commands: argparse._SubParsersAction[Parser],
    name: str,
    action: Callable[[argparse.Namespace], object] | None,
    summary: str,
    **options: Any,
) -> Parser:
    description = textwrap.fill(f"{summary[0].upper()}{summary[1:]}.", 78)
    parser = commands.add_parser(name, help=summary, description=description, **options)
    parser.set_defaults(action=action)
    return parser
