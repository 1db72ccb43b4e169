"""Tables, plots and the report's page as HTML."""

from __future__ import annotations

import functools
import importlib.util
import re
import uuid
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from laptime import _core
from laptime._views.profiles import profiles_to_show

_VALUES_PER_LEVEL = 14_000


def _plain(text: str) -> Markup:
    """JupyterLab typesets what stands between dollar signs or after a backslash, unless an element parts them."""
    return escape(text).replace("$", Markup("<span>$</span>")).replace("\\", Markup("<span>\\</span>"))


def _prose(text: str) -> Markup:
    """What stands between backticks is a command."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(_plain(text))))


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"plain": _plain, "prose": _prose}
    return environment


def _plotly_source() -> str:
    # Found without importing the package, which takes longer than drawing a plot.
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise OSError("plots need the plotly package; run `pip install plotly`")
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")


def table(text: _core._ReportText, *, open_code: bool = False) -> str:
    return _templates().get_template("table.html").render(text=text, open=open_code)


def plot(timeline: str, strips: str, *, with_library: bool) -> str:
    template = _templates().get_template("plot.html")
    library = _plotly_source() if with_library else ""
    return template.render(id=f"laptime-{uuid.uuid4().hex}", timelines=[timeline], strips=strips, library=library)


def calls(text: _core._ReportText, data: str, tables: Sequence[_core._ReportText] = ()) -> str:
    template = _templates().get_template("calls.html")
    return template.render(id=f"laptime-{uuid.uuid4().hex}", text=text, data=data, tables=tables)


def findings(lines: Sequence[tuple[str, str]]) -> str:
    return _templates().get_template("findings.html").render(findings=lines)


def job(view: _core._JobView) -> str:
    return _templates().get_template("job.html").render(view=view)


def sections(parts: Sequence[_core._Section], *, page: bool = False) -> str:
    return _templates().get_template("sections.html").render(sections=parts, page=page)


def prediction(native: _core.Prediction, *, page: bool = False) -> str:
    template = _templates().get_template("prediction.html")
    return template.render(text=native.text(), chart=native.chart(), details=native.details(), page=page)


def page(recording: _core.Recording, machine: str | None = None) -> str:
    if benchmark := recording.benchmark():
        return sections(benchmark, page=True)
    try:
        levels = recording.levels()
    except ValueError:
        levels = []
    drawn = [recording.timeline(metrics=["all"], level=level, most_values=_VALUES_PER_LEVEL) for level in levels]
    laps = recording.text()
    return (
        _templates()
        .get_template("page.html")
        .render(
            heading=laps["heading"],
            alerts=laps["alerts"],
            laps={**laps, "heading": [], "alerts": []},
            history={**recording.history(""), "footnotes": []},
            findings=recording.findings(),
            job=recording.job(),
            counters=recording.counters(),
            calls=recording.calls(),
            models=[(title, recording.model(stretch, machine)) for title, stretch in profiles_to_show(recording)],
            timelines=[timeline for timeline, _ in drawn],
            strips=drawn[0][1]["text/html"] if drawn else "",
            library=_plotly_source() if drawn else "",
        )
    )
