"""Charts in block characters."""

from __future__ import annotations

from collections.abc import Callable

from laptime import _core

_BLOCKS = "·░▒▓█"
_BAR_LETTERS = 40


def shade_of(value: float | None, top: float, shades: int) -> int | None:
    return None if value is None else int(min(max(value / (top or 1), 0), 1) * (shades - 1) + 0.5)


def time_label(axis: _core._Axis, share: float) -> str:
    time = axis["start"] + (axis["end"] - axis["start"]) * share
    return "0" if time < axis["end"] / 1000 else _core.format_in(axis["unit"], time)


def _heat_map(chart: _core._Chart) -> list[str]:
    def letter(pair: list[float | None]) -> str:
        known = [value for value in pair if value is not None]
        shade = shade_of(sum(known) / len(known) if known else None, top, len(_BLOCKS))
        return " " if shade is None else _BLOCKS[shade]

    rows, top = chart["coarse"], chart["y"]["end"]
    width, half = len(rows[-1]["name"]), len(rows[-1]["y"]) // 4
    lines = [f"{chart['title']} (· 0 to █ {_core.format_in(chart['y']['unit'], top)})"]
    for row in rows:
        letters = "".join(letter(row["y"][at : at + 2]) for at in range(0, len(row["y"]), 2))
        lines.append(f"{row['name']:>{width}} {letters}{row['remark'] and ' '}{row['remark']}")
    return [*lines, f"{'':{width}} {time_label(chart['x'], 0):<{half}}{time_label(chart['x'], 1):>{half}}"]


def _columns(chart: _core._Chart) -> list[str]:
    top = chart["y"]["end"]
    title = f"{chart['title']} (up to {_core.format_in(chart['y']['unit'], top)})"
    return [title, _core.sparkline([value or 0 for value in chart["coarse"][0]["y"]], top)]


def _first_panel(chart: _core._Chart) -> list[str]:
    values, labels = [max(value or 0, 1e-30) for value in chart["series"][0]["y"]], chart["series"][0]["labels"]
    width = max(map(len, chart["categories"]))
    return [
        f"{name:>{width}} {'█' * max(int(value / max(values) * _BAR_LETTERS + 0.5), 1)} {label}"
        for name, value, label in zip(chart["categories"], values, labels, strict=True)
    ]


def _strips(chart: _core._Chart) -> list[str]:
    strips = [(row, _core.sparkline([value or 0 for value in row["y"]], row["top"])) for row in chart["coarse"]]
    return [*(f"{row['name']:<24} {strip}  {row['remark']}" for row, strip in strips), chart["title"]]


def _bands(chart: _core._Chart) -> list[str]:
    """Those of a stack side by side, on one scale, without the grey rest."""
    rows = [(row["name"], [value or 0 for value in row["y"]]) for row in chart["series"] if row["colour"] is not None]
    top = max(max(values) for _, values in rows)
    title = f"{chart['title']} (up to {_core.format_in(chart['y']['unit'], top)}, in {time_label(chart['x'], 1)})"
    coarse = [(name, [max(values[at : at + 4]) for at in range(0, len(values), 4)]) for name, values in rows]
    return [title, *(f"{_core.sparkline(values, top)}  {name}" for name, values in coarse)]


# The other kinds say no more than the table above them.
_DRAW: dict[str, Callable[[_core._Chart], list[str]]] = {
    "heat map": _heat_map,
    "columns": _columns,
    "bar panels": _first_panel,
    "stacked": _bands,
    "timeline": _strips,
}


def draw(chart: _core._Chart) -> str:
    return "\n".join(_DRAW[chart["kind"]](chart)) if chart["kind"] in _DRAW else ""
