"""Documents in a terminal. Everything goes in as `Text`, so that users' words are never read as markup."""

from __future__ import annotations

import contextlib
import io
import itertools
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from laptime import _core
from laptime._render import text_charts

_WIDTH_WITHOUT_TERMINAL = 120
_NARROWEST_LABEL = 16
_GAP = 2


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    width = None if sys.stdout.isatty() else _WIDTH_WITHOUT_TERMINAL
    return Console(width=width, highlight=False, force_jupyter=False, force_terminal=sys.stdout.isatty())


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], width: int, *, total: bool) -> Table:
    """The first column gives way in a narrow terminal; a number is never cut."""
    widths = [max(cell_len(row[index]) for row in (columns, *rows)) for index in range(len(columns))]
    others = sum(widths[1:]) + _GAP * len(widths[1:])
    # Beside a GPU's columns there is seldom room for all. "cores" says what "CPU" does, and --json has the I/O.
    spare = [columns.index(title) for title in ("CPU", "written", "read") if title in columns and "on GPU" in columns]
    if spare and others + min(widths[0], _NARROWEST_LABEL + 8) > width:
        columns, *rows = ([*row[: spare[0]], *row[spare[0] + 1 :]] for row in (columns, *rows))
        return _table(columns, rows, width, total=total)
    label_width = min(widths[0], max(width - others, _NARROWEST_LABEL))
    table = Table(box=box.SIMPLE, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False, width=label_width + others)
    table.add_column(Text(columns[0]), width=label_width, no_wrap=True, overflow="ellipsis")
    for title in columns[1:]:
        table.add_column(Text(title), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row), style="bold" if total and row is rows[-1] else None)
    return table


def _paragraphs(section: _core._Section, width: int) -> Iterator[Text | Table]:
    """An empty line goes between two of them."""

    def notes(kind: str, style: str) -> list[Text]:
        return [Text(note["text"], style) for note in section["notes"] if note["kind"] == kind]

    if section["tree"] and not (section["columns"] or section["tabs"] or section["notes"]):
        return
    yield Text("\n").join(Text(line, "" if index else "bold") for index, line in enumerate(section["heading"]))
    for part in (section, *section["tabs"]):
        rows: list[list[str]] = []
        for row, code in itertools.zip_longest(part["rows"], part["code"] if part["shows_code"] else []):
            rows += [row, *([f"    {line}", *[""] * len(row[1:])] for line in (code or "").splitlines()[1:])]
        if part["columns"]:
            yield _table(part["columns"], rows, width, total=part["ends_with_total"])
    yield Text("\n").join(notes("alert", "red") + notes("footnote", "dim"))
    for note in section["notes"]:
        if note["kind"] == "finding":
            yield Text.assemble((note["title"], "bold yellow"), "\n", note["text"])
    yield from (Text(text_charts.draw(chart)) for chart in section["charts"])


def _print(console: Console, document: _core._Document, width: int) -> None:
    paragraphs = (part for section in document for part in _paragraphs(section, width))
    for index, paragraph in enumerate(part for part in paragraphs if isinstance(part, Table) or part.plain):
        if index:
            console.print()
        if isinstance(paragraph, Table):
            console.print(paragraph, crop=False, width=paragraph.width)
        else:
            console.print(paragraph, soft_wrap=True)


def show(document: _core._Document, *, whole_labels: bool = False) -> None:
    console = _console()
    _print(console, document, sys.maxsize if whole_labels else console.width)


def show_live(screens: Iterable[_core._Document]) -> None:
    """Each takes the place of the one before, and the last stays. Ctrl-C ends it."""
    import signal

    from rich.live import Live

    console = _console()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # so that the cursor comes back
    with contextlib.suppress(KeyboardInterrupt), Live(console=console, auto_refresh=False) as live:
        for document in screens:
            with console.capture() as capture:
                _print(console, document, console.width)
            live.update(Text.from_ansi(capture.get().rstrip("\n")), refresh=True)


def as_text(document: _core._Document) -> str:
    file = io.StringIO()
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_WITHOUT_TERMINAL
    _print(Console(file=file, width=width, force_jupyter=False, color_system=None), document, width)
    return file.getvalue().rstrip()


def print_checks(checks: Sequence[Mapping[str, Any]]) -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in checks:
        detail = Text(check["detail"])
        if check["remedy"]:
            detail.append(f"\nRemedy: {check['remedy']}", style="dim")
        mark = Text("yes", style="green") if check["available"] else Text("no", style="yellow")
        table.add_row(mark, Text(check["name"]), detail)
    _console().print(table)
