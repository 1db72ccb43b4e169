"""The flags of reports, plots and exports."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

from laptime import _core

TIME_RANGE_HELP = "the time of these cells, by the n of In[n], such as 5 or 2:8"
_TIMELINE_FLAGS = ("cells", "metrics", "level", "host", "idle")
_SERVED_TRACKERS = ("mlflow", "wandb")
# Each format, with the flags that it heeds.
_FORMATS = {
    **dict.fromkeys(["csv", "parquet"], ()),
    **dict.fromkeys(["png", "svg"], _TIMELINE_FLAGS),
    "html": ("machine",),
    **dict.fromkeys([*_core.trace_formats(), *_SERVED_TRACKERS], ("cells",)),
}


def add_other_recording(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", nargs="?", metavar="REC", help="default: this notebook's recording")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def add_cells(parser: argparse.ArgumentParser, which: str = "by the n of In[n]: 5, 2:8, :5, 3: or 1,4:6") -> None:
    parser.add_argument("--cells", "--cell", default="", metavar="RANGE", help=which)


def add_machine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--machine",
        metavar="FILE",
        type=os.path.expanduser,
        help="the roofline's ceilings (default: the latest `laptime bench machine` of the recording's host)",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file that laptime did not write")


def add_sharing_options(parser: argparse.ArgumentParser) -> None:
    add_force(parser)
    parser.add_argument("--no-source", action="store_true", help="leave all code and the command line out")


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", type=os.path.expanduser, help="write one self-contained page")
    add_sharing_options(parser)
    add_machine(parser)
    add_json(parser)


def add_timeline_options(parser: argparse.ArgumentParser) -> None:
    add_cells(parser)
    parser.add_argument("--metrics", default="", metavar="A,B", help="such as cpu,memory,io,gpu,cores; or all")
    parser.add_argument("--level", default="", help="process (default), user, job or system")
    parser.add_argument("--host", default="", help="of a job's hosts, the one to draw (default: the first)")
    parser.add_argument("--idle", action="store_true", help="show the time between cells in full")


def timeline_options(options: argparse.Namespace) -> dict[str, Any]:
    metrics = [name.strip() for name in options.metrics.split(",") if name.strip()]
    chosen = {"cells": options.cells, "metrics": metrics, "level": options.level, "host": options.host}
    return chosen | {"fold_idle": not options.idle}


def add_export_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--to", required=True, choices=_FORMATS, metavar="FORMAT", help=", ".join(_FORMATS))
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=os.path.expanduser,
        help="a folder for tables, OTF2 and TensorBoard, else a file; optional for MLflow's store and W&B's folder",
    )
    add_sharing_options(parser)
    add_timeline_options(parser)
    add_machine(parser)


def export_with(options: argparse.Namespace, recording: _core.Recording) -> list[str]:
    from laptime._export.files import export

    if options.output is None and options.to not in _SERVED_TRACKERS:
        raise ValueError(f"an export to {options.to} needs -o and a path")
    for flag in (*_TIMELINE_FLAGS, "machine"):
        if getattr(options, flag) and flag not in _FORMATS[options.to]:
            fitting = ", ".join(name for name, flags in _FORMATS.items() if flag in flags)
            raise ValueError(f"--{flag} has no effect on {options.to}; it is for {fitting}")
    choices = {"force": options.force, "with_source": not options.no_source, **timeline_options(options)}
    return export(recording, options.to, options.output, options.machine, **choices)


def write_page(options: argparse.Namespace, recording: str) -> bool:
    """Writes the report's page if --html asks for one."""
    if options.html is None:
        if options.force or options.no_source:
            raise ValueError("--force and --no-source are for a page; add --html FILE")
        return False
    from laptime._export.files import export, open_for_others

    with_source = not options.no_source
    masked = open_for_others(recording, with_source)
    export(masked, "html", options.html, options.machine, force=options.force, with_source=with_source)
    if not options.json and not is_standard_output(options.html):
        sys.stdout.write(wrote(options.html).encode(errors="backslashreplace").decode() + "\n")
    return True


def is_standard_output(path: str) -> bool:
    """Then a message would become part of the export."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(1)) and not os.path.samefile(path, os.devnull)
    except OSError:
        return False


def wrote(*paths: str) -> str:
    return "Wrote " + " and ".join(filter(None, [", ".join(paths[:-1]), paths[-1]]))
