"""Charts as SVG images, which show in any notebook and page. Sizes are in pixels.

Importing Matplotlib would take ten times as long as a whole report, and its files are several times as large.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from urllib.parse import quote
from xml.etree import ElementTree

from laptime import _core
from laptime._render.text_charts import shade_of, time_label

_LETTER, _LINE = 6.8, 18
_LONGEST_LABEL = 60
_SHADES = 8
# Heat maps and the columns under them share these.
_MAP_LEFT, _MAP_TOP, _MAP_WIDTH = 74, 24, 720


class _Canvas:
    def __init__(self, title: str, left: float = 0) -> None:
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", fill=_core.GREY)
        self.root.attrib |= {"font-family": "system-ui,sans-serif", "font-size": "12"}
        self.add("text", x=left, y=14, font_weight=600).text = title

    def add(self, tag: str, **attributes: float | str) -> ElementTree.Element:
        words = {
            key.replace("_", "-"): f"{round(value, 2):g}" if isinstance(value, float) else str(value)
            for key, value in attributes.items()
        }
        return ElementTree.SubElement(self.root, tag, words)

    def text(self, x: float, y: float, words: str, anchor: str = "start", **style: float | str) -> None:
        self.add("text", x=x, y=y, text_anchor=anchor, **style).text = words[:_LONGEST_LABEL]

    def line(self, path: str, colour: str = _core.GREY, **style: float | str) -> None:
        self.add("path", d=path, fill="none", stroke=colour, **style)


def _colour(series: _core._Series) -> str:
    return _core.GREY if series["colour"] is None else _core.PALETTE[series["colour"] % len(_core.PALETTE)]


def _width_of(labels: Sequence[str]) -> float:
    return _LETTER * min(max(map(len, labels), default=0), _LONGEST_LABEL)


def _points(series: _core._Series) -> list[tuple[float, float, int]]:
    """Those that a logarithmic axis can show, with their indices."""
    pairs = enumerate(zip(series["x"], series["y"], strict=True))
    return [(x, y, index) for index, (x, y) in pairs if x and y and x > 0 and y > 0]


def _log_scale(
    values: list[float], base: float, start: float, length: float
) -> tuple[Callable[[float], float], list[float]]:
    """From a value to its position, and the ticks."""
    low = math.floor(math.log(min(values), base) + 1e-9)
    high = max(math.ceil(math.log(max(values), base) - 1e-9), low + 1)
    step = math.ceil((high - low) / 7)
    ticks = [
        float(base) ** power
        for power in range(math.ceil(low / step) * step, high + 1, step)
        if abs(power * math.log10(base)) < 300
    ]
    return lambda value: start + length * (math.log(value, base) - low) / (high - low), ticks


def _log_log(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    left, top, width, height = 92, 28, 460, 250
    canvas, shown = (
        _Canvas(chart["title"]),
        [(series, points) for series in chart["series"] if (points := _points(series))],
    )
    across, x_ticks = _log_scale([x for _, points in shown for x, _, _ in points], chart["x"]["base"], left, width)
    up, y_ticks = _log_scale(
        [y for _, points in shown for _, y, _ in points], chart["y"]["base"], top + height, -height
    )
    for tick in x_ticks:
        canvas.text(across(tick), top + height + 16, _core.format_in(chart["x"]["unit"], tick), "middle")
    for tick in y_ticks:
        canvas.text(left - 6, up(tick) + 4, _core.format_in(chart["y"]["unit"], tick), "end")
    canvas.text(left + width / 2, top + height + 36, chart["x"]["title"], "middle")
    grid = [f"M{across(tick):.1f},{top}v{height}" for tick in x_ticks] + [
        f"M{left},{up(tick):.1f}h{width}" for tick in y_ticks
    ]
    canvas.line("".join(grid), opacity=0.25)
    legend = left + width + 28
    names: list[str] = []
    for series, points in shown:
        if series["style"] == "discs":
            for x, y, index in reversed(points):
                label = series["labels"][index]
                radius = 7 + 4 * math.sqrt(series["weights"][index] or 0) if label else 3
                canvas.add(
                    "circle",
                    cx=across(x),
                    cy=up(y),
                    r=radius,
                    fill=_colour(series),
                    fill_opacity=0.85,
                    stroke="white",
                    stroke_width=0.6,
                )
                canvas.text(across(x), up(y) + 3.5, label, "middle", font_size=10, fill="white")
            continue
        path = "M" + "L".join(f"{across(x):.1f},{up(y):.1f}" for x, y, _ in sorted(points))
        path += f"M{legend},{top + 6 + _LINE * len(names)}h18"
        canvas.line(
            path, _colour(series), stroke_width=1.6, stroke_dasharray="4 3" if series["style"] == "dashed" else "none"
        )
        canvas.text(legend + 24, top + 10 + _LINE * len(names), series["name"])
        names.append(series["name"])
        for x, y, _ in points if series["style"] == "line with dots" else ():
            canvas.add("circle", cx=across(x), cy=up(y), r=2.5, fill=_colour(series))
    return canvas, legend + 28 + _width_of(names), top + max(height + 44, 6 + _LINE * len(names))


def _reach(series: _core._Series, index: int) -> float:
    return max(series["y"][index] or 0, series["low"][index] or 0, series["high"][index] or 0, 1e-30)


def _bar(canvas: _Canvas, series: _core._Series, index: int, left: float, y: float, scale: float) -> None:
    value, low, high = (
        one and max(one, 0) for one in (series["y"][index], series["low"][index], series["high"][index])
    )
    opacity = 0.75 * (series["weights"][index] or 0 if series["weights"] else 1)
    if value is not None:
        canvas.add("rect", x=left, y=y, width=max(value * scale, 1.0), height=13, fill=_colour(series), opacity=opacity)
    if low is not None and high is not None:
        canvas.line(f"M{left + low * scale:.1f},{y + 3}v7m0,-3.5H{left + high * scale:.1f}m0,-3.5v7")
    canvas.text(left + max(value or 0, high or 0) * scale + 5, y + 11, series["labels"][index])


def _grouped_bars(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    canvas, left, y, length = _Canvas(chart["title"]), _width_of(chart["categories"]) + 10, 28, 320
    for series in chart["series"] if len(chart["series"]) > 1 else ():
        canvas.add("rect", x=left, y=y, width=10, height=10, fill=_colour(series))
        canvas.text(left + 16, y + 9, series["name"])
        y += _LINE
    for index, category in enumerate(chart["categories"]):
        y += 6
        canvas.text(left - 8, y + 11, category, "end")
        for series in chart["series"]:
            _bar(canvas, series, index, left, y, length / max(_reach(other, index) for other in chart["series"]))
            y += 14
    return canvas, left + length + 170, y + 6


def _bar_panels(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    canvas, left, rows = _Canvas(""), _width_of(chart["categories"]) + 14, range(len(chart["categories"]))
    for row in rows:
        canvas.text(left - 8, 39 + 22 * row, chart["categories"][row], "end")
    for panel, series in enumerate(chart["series"]):
        canvas.text(left + 220 * panel, 14, series["name"], font_weight=600)
        for row in rows:
            _bar(
                canvas, series, row, left + 220 * panel, 28 + 22 * row, 150 / max(_reach(series, each) for each in rows)
            )
    canvas.text(left, 39 + 22 * len(rows), chart["x"]["title"], font_size=11)
    return canvas, left + 220 * len(chart["series"]), 44 + 22 * len(rows)


def _heat_map(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    canvas, rows, top = _Canvas(chart["title"], _MAP_LEFT), chart["series"], chart["y"]["end"]
    height, right = min(max(260 // len(rows), 4), 18), _MAP_LEFT + _MAP_WIDTH
    every, free_from = math.ceil(13 / height), 0.0
    # Run-length encoding, with a path for each shade, keeps a notebook's file small.
    paths = [""] * _SHADES
    for number, row in enumerate(rows):
        at = 0
        for shade, run in itertools.groupby(shade_of(value, top, _SHADES) for value in row["y"]):
            length = len(list(run))
            if shade is not None:
                paths[shade] += f"M{at},{number}.5h{length}"
            at += length
        y = _MAP_TOP + height * (number + 0.5) + 4
        if number % every == 0:
            canvas.text(_MAP_LEFT - 6, y, row["name"].partition("-")[0] if every > 1 else row["name"], "end")
        if row["remark"] and y >= free_from:
            canvas.text(right + 4, y, row["remark"], font_size=11)
            free_from = y + 13
    cells = f"translate({_MAP_LEFT},{_MAP_TOP}) scale({_MAP_WIDTH / len(rows[0]['y']):g},{height})"
    colour, legend = _colour(rows[0]), right - 12 * _SHADES - 36
    for shade, path in enumerate(paths):
        opacity = 0.1 + 0.9 * shade / (_SHADES - 1)
        canvas.line(
            path,
            colour,
            opacity=opacity,
            transform=cells,
            stroke_width=0.9 if height > 8 else 1,
            shape_rendering="crispEdges",
        )
        canvas.add("rect", x=legend + 12 * shade, y=4, width=12, height=12, fill=colour, opacity=opacity)
    canvas.text(legend - 4, 14, "0", "end")
    canvas.text(legend + 12 * _SHADES + 4, 14, _core.format_in(chart["y"]["unit"], top))
    bottom = _MAP_TOP + height * len(rows)
    for share in (0, 0.25, 0.5, 0.75, 1):
        canvas.text(_MAP_LEFT + _MAP_WIDTH * share, bottom + 15, time_label(chart["x"], share), "middle")
    return canvas, right + 76, bottom + 20


def _columns(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    canvas, (series,), top, bottom = (
        _Canvas(chart["title"], _MAP_LEFT),
        chart["series"],
        chart["y"]["end"],
        _MAP_TOP + 48,
    )
    pitch = _MAP_WIDTH / len(series["y"])
    heights = (min(max((value or 0) / (top or 1) * 48, 0.5), 48) for value in series["y"])
    path = "".join(f"M{_MAP_LEFT + pitch * (at + 0.5):.1f},{bottom}v-{height:.1f}" for at, height in enumerate(heights))
    canvas.line(path, _colour(series), stroke_width=0.8 * pitch, opacity=0.8)
    canvas.text(_MAP_LEFT - 6, _MAP_TOP + 8, _core.format_in(chart["y"]["unit"], top), "end")
    canvas.text(_MAP_LEFT - 6, bottom, "0", "end")
    canvas.text(_MAP_LEFT, bottom + 15, _core.format_in(chart["x"]["unit"], chart["x"]["start"]))
    canvas.text(_MAP_LEFT + _MAP_WIDTH, bottom + 15, _core.format_in(chart["x"]["unit"], chart["x"]["end"]), "end")
    return canvas, _MAP_LEFT + _MAP_WIDTH + 76, bottom + 20


def _stacked(chart: _core._Chart) -> tuple[_Canvas, float, float]:
    canvas, height, rows = _Canvas(chart["title"], _MAP_LEFT), 130, chart["series"]
    sums = list(itertools.accumulate(([value or 0 for value in row["y"]] for row in rows), _add_each))
    top, bottom, pitch = max(*sums[-1], 1), _MAP_TOP + height, _MAP_WIDTH / len(sums[0])
    # The highest band is drawn first, down to the axis, and each lower one covers its foot.
    for number, (row, edge) in enumerate(reversed(list(zip(rows, sums, strict=True)))):
        runs = itertools.groupby(f"{bottom - height * value / top:.1f}" for value in edge)
        path = "".join(f"V{y}h{pitch * len(list(run)):.1f}" for y, run in runs)
        colour = _colour(row) if row["colour"] is not None else "#bbb"
        canvas.add("path", d=f"M{_MAP_LEFT},{bottom}{path}V{bottom}z", fill=colour)
        canvas.add("rect", x=_MAP_LEFT, y=bottom + 24 + _LINE * number, width=10, height=10, fill=colour)
        canvas.text(_MAP_LEFT + 16, bottom + 33 + _LINE * number, row["name"])
    canvas.text(_MAP_LEFT - 6, _MAP_TOP + 8, _core.format_in(chart["y"]["unit"], top), "end")
    canvas.text(_MAP_LEFT - 6, bottom, "0", "end")
    for share in (0, 0.25, 0.5, 0.75, 1):
        canvas.text(_MAP_LEFT + _MAP_WIDTH * share, bottom + 15, time_label(chart["x"], share), "middle")
    return canvas, _MAP_LEFT + _MAP_WIDTH + 30, bottom + 24 + _LINE * len(rows)


def _add_each(below: list[float], band: list[float]) -> list[float]:
    return [one + other for one, other in zip(below, band, strict=True)]


_DRAW = {
    "log-log": _log_log,
    "grouped bars": _grouped_bars,
    "bar panels": _bar_panels,
    "heat map": _heat_map,
    "columns": _columns,
    "stacked": _stacked,
}


def draw(chart: _core._Chart) -> tuple[str, int] | None:
    """The image's address and width. It is for an <img>, as Jupyter strips SVG from an untrusted notebook."""
    if chart["kind"] == "log-log" and not any(map(_points, chart["series"])):
        return None
    canvas, width, height = _DRAW[chart["kind"]](chart)
    canvas.root.set("viewBox", f"0 0 {width:.0f} {height:.0f}")
    return "data:image/svg+xml," + quote(ElementTree.tostring(canvas.root, "unicode"), safe="=,./:()"), round(width)
