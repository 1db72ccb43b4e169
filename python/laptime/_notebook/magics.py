"""`%laptime`."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, magics_class

from laptime import _core
from laptime._cli.gpu_options import add_gpu_options, predict_with, setting_of
from laptime._cli.recordings import add_machine_option
from laptime._cli.trace_filters import add_counters, add_profile_rate, add_trace_filters, counters_of, trace_options_of
from laptime._cli.views import EXPORT_FORMATS, add_timeline_options, listed, timeline_options
from laptime._notebook.arguments import MagicParser, short_errors
from laptime._notebook.cell_magics import CellsTrace, run_cell_magic
from laptime._notebook.counting import CellsCount, add_counter_names, counter_names_of
from laptime._notebook.notebook import NOTICEABLE_S, Notebook
from laptime._session import detach_all

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@magics_class
class LaptimeMagics(Magics):
    def __init__(self, shell: InteractiveShell, notebook: Notebook) -> None:
        super().__init__(shell)
        self._shell = shell
        self._notebook = notebook
        self._under_way: dict[str, CellsTrace | CellsCount] = {}  # by kind

    @line_cell_magic
    def laptime(self, line: str, cell: str | None = None) -> object:
        """%laptime report | plot | live | history | diff | trace | calls | profile | roofline | count | predict |
        attach | detach | ranks | export | on | off, and %%laptime trace | profile | count | isolate. Each takes
        --help."""
        __tracebackhide__ = True
        if cell is not None:
            return run_cell_magic(self._shell, self._notebook, line, cell)
        with short_errors():
            options = self._parser().parse_line(line or "report")
            options.action(options)
        return None

    def _parser(self) -> MagicParser:
        parser = MagicParser("%laptime")
        commands = parser.add_subparsers(required=True, metavar="COMMAND")

        def add(name: str, action: Callable[[argparse.Namespace], None], summary: str) -> MagicParser:
            command = commands.add_parser(name, help=summary, description=summary)
            command.set_defaults(action=action)
            return command

        report = add("report", self._report, "what each cell and region has used")
        report.add_argument("recording", nargs="?", metavar="REC", help="another recording, such as an imported trace")
        report.add_argument("--json", action="store_true")
        report.add_argument("--html", metavar="FILE", help="write the whole report as one page")
        add_machine_option(report)

        plot = add("plot", self._plot, "a timeline of the cells")
        plot.add_argument("recording", nargs="?", metavar="REC", help="another recording")
        plot.add_argument("--save", metavar="FILE", help="write a .png or .svg instead")
        plot.add_argument(
            "--library", action="store_true", help="store the plotting library again, if its output is gone"
        )
        add_timeline_options(plot)

        live = add("live", self._live, "a view that updates while this and later cells run")
        live.add_argument("switch", nargs="?", choices=["off"])
        live.add_argument("--every", type=float, default=1, metavar="SECONDS", help="default: 1")
        live.add_argument("--window", type=float, default=120, metavar="SECONDS", help="default: 120")
        add_timeline_options(live)

        history = add("history", self._history, "the cells with their code and cost")
        history.add_argument("--cells", "--cell", default="", metavar="RANGE")

        diff = add("diff", self._diff, "compare two cells, regions or recordings, and tell changes from noise")
        diff.add_argument("before", help="a cell's number, a lap's name or a recording")
        diff.add_argument("after", nargs="?", help="the same; against a recording, this notebook by default")
        diff.add_argument("--json", action="store_true")

        trace = add("trace", self._switch_trace, "trace several cells as one")
        trace.add_argument("switch", choices=["on", "off"])
        add_trace_filters(trace)

        profile = add("profile", self._profile, "profile several cells as one, or show what was profiled")
        profile.add_argument("switch", nargs="?", choices=["on", "off"])
        add_profile_rate(profile, "--rate")
        add_counters(profile, "each operator and layer")
        profile.add_argument(
            "--cells", "--cell", default="", metavar="RANGE", help="from the first of them to the last"
        )

        roofline = add("roofline", self._roofline, "the profiled operators and layers under the machine's ceilings")
        roofline.add_argument("recording", nargs="?", metavar="REC", help="another recording")
        roofline.add_argument("--cells", "--cell", default="", metavar="RANGE", help="from the first to the last")
        add_machine_option(roofline)

        count = add("count", self._count, "count events for each of the next cells")
        count.add_argument("switch", choices=["on", "off"])
        add_counter_names(count)

        calls = add("calls", self._calls, "the traced calls as a table, a tree and a flame graph")
        calls.add_argument("recording", nargs="?", metavar="REC", help="another recording")
        calls.add_argument("--cells", "--cell", default="", metavar="RANGE", help="from the first of them to the last")

        predict = add("predict", self._predict, "what a profiled cell would take on GPUs that you don't have")
        predict.add_argument("--cells", "--cell", default="", metavar="RANGE", help="default: the last profiled one")
        add_gpu_options(predict)

        attach = add("attach", self._attach, "record a running cluster's workers too")
        attach.add_argument(
            "cluster", nargs="?", help="dask, ray, slurm, or the variable that holds a Dask client (default: any found)"
        )
        add("detach", self._detach, "stop recording the cluster")
        ranks = add("ranks", self._ranks, "compare a job's ranks or a cluster's workers")
        ranks.add_argument("recording", nargs="?", metavar="REC", help="another recording")

        export = add("export", self._export, "write the tables, the plot or the trace")
        export.add_argument("--to", required=True, choices=EXPORT_FORMATS)
        export.add_argument(
            "-o",
            "--output",
            metavar="PATH",
            required=True,
            help="a folder for tables, OTF2 and TensorBoard, else a file",
        )
        add_timeline_options(export)

        on = add("on", self._on, "show a footer under each cell that takes a while")
        on.add_argument("seconds", nargs="?", type=float, default=NOTICEABLE_S, help=f"default: {NOTICEABLE_S}")
        add("off", self._off, "hide footers and stop the live view; recording goes on")
        return parser

    def _write(self, recording: _core.Recording, kind: str, path: str, **timeline: Any) -> None:
        from laptime._views.export import export

        print("Wrote", listed(export(recording, kind, os.path.expanduser(path), **timeline)))

    def _report(self, options: argparse.Namespace) -> None:
        recording = self._open(options.recording)
        if options.html:
            self._write(recording, "html", options.html, machine=options.machine)
        elif options.json:
            print(recording.json(options.machine))
        elif not self._notebook.show_sections(recording.benchmark()):
            text = recording.text()
            text["footnotes"].append(f"Recorded in {options.recording or self._notebook.path}")
            self._notebook.show_table(text)
            self._notebook.show_findings(recording)
            self._notebook.show_job(recording)
            for table in recording.counters():
                self._notebook.show_table(table)
            self._notebook.show_calls(recording)
            self._notebook.show_model(recording, None, options.machine)

    def _open(self, path: str | None) -> _core.Recording:
        return _core.Recording(os.path.expanduser(path)) if path else self._notebook.open()

    def _switch(self, kind: str, switch: str, begin: Callable[[], CellsTrace | CellsCount]) -> None:
        done = f"{kind.removesuffix('e')}ed"
        if self._notebook.wrap_kernel is not None and kind != "count":
            raise ValueError(f"a wrapped kernel can't be {done}; use a Python kernel with %load_ext laptime")
        if switch == "on":
            if kind in self._under_way:
                raise ValueError(f"cells are being {done} already; end that with %laptime {kind} off")
            self._under_way[kind] = begin()
        elif (run := self._under_way.pop(kind, None)) is None:
            raise ValueError(f"no cells are being {done}; begin with %laptime {kind} on")
        else:
            run.end()
            run.show()

    def _switch_trace(self, options: argparse.Namespace) -> None:
        self._switch("trace", options.switch, lambda: CellsTrace(self._notebook, trace_options_of(options)))

    def _count(self, options: argparse.Namespace) -> None:
        names = counter_names_of(options)
        self._switch("count", options.switch, lambda: CellsCount(self._notebook, names, in_this_cell=False))

    def _profile(self, options: argparse.Namespace) -> None:
        if options.switch is not None:
            rate, counters = _core.profile_rate(options.rate), counters_of(options)
            self._switch("profile", options.switch, lambda: CellsTrace(self._notebook, rate, counters))
            return
        recording = self._notebook.open()
        if not self._notebook.show_model(recording, recording.cells_stretch(options.cells)):
            raise ValueError("nothing was profiled there; begin a cell with %%laptime profile")

    def _roofline(self, options: argparse.Namespace) -> None:
        recording = self._open(options.recording)
        views = recording.model(recording.cells_stretch(options.cells), options.machine)
        if not self._notebook.show_sections(views["roofline"]):
            raise ValueError(
                "a roofline needs a model's profile, from %%laptime profile, and the machine's ceilings, from "
                "`!laptime bench machine --quick`"
            )

    def _calls(self, options: argparse.Namespace) -> None:
        recording = self._open(options.recording)
        if not self._notebook.show_calls(recording, recording.cells_stretch(options.cells)):
            raise ValueError("no calls were traced there; begin a cell with %%laptime trace")

    def _attach(self, options: argparse.Namespace) -> None:
        from laptime._cluster import ENGINES, attach

        name = options.cluster
        if name is not None and name not in ENGINES and name not in self._shell.user_ns:
            raise ValueError(f"{name!r} is neither a variable nor one of {', '.join(ENGINES)}")
        print(attach(name if name is None or name in ENGINES else self._shell.user_ns[name]))

    def _detach(self, _options: argparse.Namespace) -> None:
        if not detach_all(self._notebook.path):
            raise ValueError("no cluster is attached; see `%laptime attach --help`")

    def _ranks(self, options: argparse.Namespace) -> None:
        if not self._notebook.show_job(recording := self._open(options.recording)):
            raise ValueError("there are no ranks or workers in this recording; see `%laptime attach --help`")
        self._notebook.show_findings(recording)

    def _predict(self, options: argparse.Namespace) -> None:
        setting, recording = setting_of(options), self._notebook.open()
        stretch, title = recording.cells_stretch(options.cells), f"In[{options.cells}]"
        if stretch is None and (last := self._notebook.last_profile_ns) is not None:
            stretch, title = recording.clock_stretch(*last), "the last profile"
        job = _core.Job.of_recording(recording, stretch)
        job.retitle(title if stretch else "this notebook")
        prediction = predict_with(options, setting, job)
        if options.json:
            print(prediction._native.json())
        else:
            self._notebook.show({"text/html": prediction._repr_html_(), "text/plain": repr(prediction)})

    def _plot(self, options: argparse.Namespace) -> None:
        recording = self._open(options.recording)
        if options.save is None:
            self._notebook.show_plot(recording, with_library=options.library, **timeline_options(options))
        elif (kind := os.path.splitext(options.save)[1][1:].lower()) in ("png", "svg"):
            self._write(recording, kind, options.save, **timeline_options(options))
        else:
            raise ValueError(f"--save takes a file that ends in .png or .svg, not {options.save}")

    def _live(self, options: argparse.Namespace) -> None:
        if options.switch == "off":
            self._notebook.stop_live()
        else:
            self._notebook.show_live(options.every, window_s=options.window, **timeline_options(options))

    def _history(self, options: argparse.Namespace) -> None:
        self._notebook.show_table(self._notebook.open().history(options.cells), open_code=True)

    def _diff(self, options: argparse.Namespace) -> None:
        if options.after is None or options.before.rstrip("/").endswith(".lap"):
            as_json, text = self._open(options.before).diff(self._open(options.after))
        else:
            as_json, text = self._notebook.open().diff_laps(options.before, options.after)
        if options.json:
            print(as_json)
        else:
            self._notebook.show_table(text)

    def _export(self, options: argparse.Namespace) -> None:
        self._write(self._notebook.open(), options.to, options.output, **timeline_options(options))

    def _on(self, options: argparse.Namespace) -> None:
        self._notebook.noticeable_s = options.seconds

    def _off(self, _options: argparse.Namespace) -> None:
        self._notebook.noticeable_s = math.inf
        self._notebook.stop_live()
