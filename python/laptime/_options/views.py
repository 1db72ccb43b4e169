"""The flags of reports, plots and exports."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from laptime import _core

STRETCH = "the time of these cells, by the n of In[n], such as 5 or 2:8"
_TIMELINE_FLAGS = ("cells", "metrics", "level", "host", "idle")
# Each format, with the flags that it heeds.
_FORMATS = {
    **dict.fromkeys(["csv", "parquet"], ()),
    **dict.fromkeys(["png", "svg"], _TIMELINE_FLAGS),
    "html": ("machine",),
    **dict.fromkeys(["perfetto", "otf2", "speedscope", "tensorboard"], ("cells",)),
}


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


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", type=os.path.expanduser, help="write one self-contained page")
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
        required=True,
        type=os.path.expanduser,
        help="a folder for tables, OTF2 and TensorBoard, else a file",
    )
    add_timeline_options(parser)
    add_machine(parser)


def export_with(options: argparse.Namespace, recording: _core.Recording) -> list[str]:
    from laptime._views.export import export

    for flag in (*_TIMELINE_FLAGS, "machine"):
        if getattr(options, flag) and flag not in _FORMATS[options.to]:
            fitting = ", ".join(name for name, flags in _FORMATS.items() if flag in flags)
            raise ValueError(f"--{flag} has no effect on {options.to}; it is for {fitting}")
    return export(recording, options.to, options.output, options.machine, **timeline_options(options))


def wrote(*paths: str) -> str:
    return "Wrote " + " and ".join(filter(None, [", ".join(paths[:-1]), paths[-1]]))
