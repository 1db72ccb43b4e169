"""`laptime kernel install`."""

from __future__ import annotations

import argparse

from laptime._cli.parser import CommandError, Commands, print_json
from laptime._options.parser import add_command
from laptime._options.views import add_json


def add_commands(commands: Commands) -> None:
    example = "laptime kernel install\nlaptime kernel install --wrap ir"
    kernel = add_command(
        commands, "kernel", _install, "install a Jupyter kernel that records from its first cell", example=example
    )
    kernel.add_argument("what", choices=["install"])
    kernel.add_argument("--wrap", metavar="KERNEL", help="record this kernel of `jupyter kernelspec list`")
    kernel.add_argument("--name", help="default: laptime, or laptime-KERNEL")
    where = kernel.add_mutually_exclusive_group()
    where.add_argument("--user", action="store_true", help="for this user (default)")
    where.add_argument("--sys-prefix", action="store_true", help="into this Python environment")
    where.add_argument("--prefix", metavar="PATH", help="into PATH/share/jupyter")
    add_json(kernel)


def _install(options: argparse.Namespace) -> None:
    import json
    import sys

    from laptime._kernel.specs import install

    try:
        installed = install(options.wrap, options.name, sys.prefix if options.sys_prefix else options.prefix)
    except ValueError as error:
        raise CommandError(str(error)) from None
    words = "Installed {name} in {path}; choose “{display_name}” in Jupyter".format(**installed)
    print_json(json.dumps(installed) if options.json else words)
