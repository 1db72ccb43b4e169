"""`laptime counters`."""

from __future__ import annotations

import argparse

from laptime import _core
from laptime._cli import parser
from laptime._counters import admit_gpu_tool
from laptime._options.parser import add_command
from laptime._options.views import add_json


def add_commands(commands: parser.Commands) -> None:
    command = add_command(
        commands,
        "counters",
        _list,
        "list the counters that really count here, and why the others don't",
        example="laptime counters --all | grep -i l2",
    )
    command.add_argument("--all", action="store_true", help="also the CPU's native events and PAPI's components")
    add_json(command)


def _list(options: argparse.Namespace) -> None:
    admit_gpu_tool("gpu-kernels")
    parser.print_json(_core.survey_counters(options.all, options.json))
