"""`laptime diff`, `sql`, `export` and `import`."""

from __future__ import annotations

import argparse
import contextlib
import math
import sys

from laptime import _core
from laptime._cli.parser import CommandError, Commands, print_json, print_result
from laptime._options.parser import add_command
from laptime._options.views import add_export_options, add_json, export_with, is_standard_output, wrote


def add_commands(commands: Commands) -> None:
    diff = add_command(
        commands,
        "diff",
        _diff,
        "compare two recordings, and tell changes from noise",
        example="laptime diff old.lap new.lap\nlaptime diff main.lap branch.lap --threshold 10",
    )
    diff.add_argument("before", metavar="REC", help="the earlier one")
    diff.add_argument("after", metavar="REC", help="the later one")
    diff.add_argument(
        "--threshold",
        metavar="PERCENT",
        type=_percent,
        help="exit with 1 if a lap's wall time or peak memory has grown by more than this and than the noise",
    )

    sql = add_command(
        commands,
        "sql",
        _query,
        "answer a query in SQL about a recording's tables and events",
        example='laptime sql train.lap "SELECT name, wall_s FROM laps ORDER BY wall_s DESC LIMIT 5"',
    )
    sql.add_argument("recording", metavar="REC", help="the recording")
    sql.add_argument("query", metavar="QUERY", help="in DuckDB's dialect; SHOW TABLES lists the tables")

    export = add_command(
        commands,
        "export",
        _export,
        "write a recording's tables, its plot or its trace",
        example="laptime export train.lap --to parquet -o tables\n"
        "laptime export train.lap --to png -o plot.png\n"
        "laptime export train.lap --to perfetto -o train.pftrace",
    )
    export.add_argument("recording", metavar="REC", help="the recording")
    add_export_options(export)

    importing = add_command(
        commands,
        "import",
        _import,
        "make a recording of the traces of PyTorch, TensorFlow, JAX, rocprof or Score-P, of JUmPER's exports, of "
        "nccl-tests' logs, or of the recordings of a job's hosts",
        example="laptime import session.zip -o old.lap\nlaptime import scorep-results/traces.otf2 -o solver.lap\n"
        "laptime import logs/*.pt.trace.json.gz -o train.lap\nlaptime import node*/train.lap -o train.lap",
    )
    importing.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="files, or the folder or zip that holds them",
    )
    importing.add_argument("-o", "--output", metavar="REC", help="the folder to make (default: one in LAPTIME_DIR)")
    importing.add_argument("--interval", metavar="SECONDS", type=float, help="between the 2024 kernel's samples")

    for command in (diff, sql, export, importing):
        add_json(command)


def _percent(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
            return percent
    raise argparse.ArgumentTypeError(f"{text!r} is no percentage of 0 or more, such as 10")


def _diff(options: argparse.Namespace) -> None:
    if options.threshold is None:
        print_result(options, *_core.Recording(options.before).diff(_core.Recording(options.after)))
        return
    try:
        before, after = _core.Recording(options.before), _core.Recording(options.after)
    except (OSError, ValueError) as error:  # 1 is for a regression alone
        raise CommandError(str(error)) from None
    as_json, document, verdict, has_passed = before.gate(after, options.threshold / 100)
    print_result(options, as_json, document)
    if not has_passed:
        sys.stdout.flush()
        raise CommandError(verdict, 1)
    if not options.json:
        print(f"\nThere is {verdict}.")


def _query(options: argparse.Namespace) -> None:
    from laptime import _sql

    recording = _core.Recording(options.recording)
    try:
        if options.json:
            print_json(_sql.as_json(recording, options.query))
        else:
            from laptime._render import terminal

            terminal.show(_sql.as_document(recording, options.query), whole_labels=True)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _print_paths(options: argparse.Namespace, key: str, value: str | list[str]) -> None:
    import json

    paths = value if isinstance(value, list) else [value]
    print_json(json.dumps({key: value}) if options.json else wrote(*paths))


def _export(options: argparse.Namespace) -> None:
    from laptime._export.files import open_for_others

    recording = open_for_others(options.recording, not options.no_source)
    try:
        files = export_with(options, recording)
    except ValueError as error:
        raise CommandError(str(error)) from None
    if options.output is None or not is_standard_output(options.output):
        _print_paths(options, "files", files)


def _import(options: argparse.Namespace) -> None:
    from laptime._importing import import_files

    if options.interval is not None and not 0.001 <= options.interval <= 600:
        raise CommandError(f"--interval is {options.interval}, but must be from 0.001 to 600 seconds")
    _print_paths(options, "recording", import_files(options.files, options.output, options.interval))
