"""Exports, read by their own tools, and OTF2 archives written by Score-P and by OTF2's own bindings."""

import collections
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import laptime
import otf2
import pandas as pd
import pytest
from otf2.enums import MetricMode, Type
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import cli, functions_by_name, report, shared_data, write_notebook, write_script

PROGRAM = """
    import threading
    def leaf(): pass
    def branch():
        for _ in range(5): leaf()
    def overlap(name):
        with laptime.lap(name): branch(); time.sleep(0.2)
    def work(): burn(0.5)
    with laptime.lap("</script>\\udc80 é"):
        threads = [threading.Thread(target=overlap, args=[name], name=name) for name in "ab"]
        for thread in threads: thread.start(); time.sleep(0.05)
        for thread in threads: thread.join()
        if os.fork() == 0: branch(); os._exit(0)
        os.wait()
    with laptime.lap("busy"): work()
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("traced"))
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "programs"))
        options = ["--trace", "--include", "__main__", "--interval", "0.02"]
        assert cli("run", "-o", "run.lap", *options, write_script(PROGRAM)).returncode == 0
    return str(folder / "run.lap")


def export(recording, kind, path="out"):
    result = cli("export", recording, "--to", kind, "-o", path)
    assert result.returncode == 0, result.stderr


def slices_of(edges):
    """From (lane, time, name or None for an end) to {name: [(start, end)]}, checking that they nest."""
    slices, stacks, latest = collections.defaultdict(list), collections.defaultdict(list), collections.defaultdict(int)
    for lane, time, name in edges:
        assert time >= latest[lane]
        latest[lane] = time
        if name is None:
            name, start = stacks[lane].pop()
            slices[name].append((start, time))
        else:
            stacks[lane].append((name, time))
    assert not any(stacks.values())
    return slices


def check_timeline(recording, slices, cpu):
    """`cpu` has the start, end and value of each step of the CPU's curve."""
    assert [len(slices[name]) for name in ("leaf", "branch", "a", "b")] == [15, 3, 1, 1]
    ((start, end),), ((lap_start, lap_end),) = slices["work"], slices["busy"]
    assert (end - start) / 1e9 == pytest.approx(functions_by_name(recording)["work"]["total_s"])
    lap = next(lap for lap in report(recording)["laps"] if lap["name"] == "busy")
    assert lap_start / 1e9 == pytest.approx(lap["start_s"])
    assert lap_start - 2000 <= start < end <= lap_end + 2000
    used = sum(value * max(min(to, end) - max(since, start), 0) for since, to, value in cpu) / 1e9
    assert used == pytest.approx(0.5, abs=0.12)


def test_perfetto_reads_by_its_own_schema(recording):
    export(recording, "perfetto")
    trace = Trace.FromString(Path("out").read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    tracks, names, files, edges, cpu = {}, {}, {}, [], []
    for packet in trace.packet:
        event = packet.track_event
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        files |= {
            entry.function_name: (entry.file_name, entry.line_number) for entry in packet.interned_data.source_locations
        }
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        elif event.type == TrackEvent.TYPE_COUNTER:
            assert tracks[event.track_uuid].HasField("counter")
            cpu += [(packet.timestamp, event.double_counter_value)] * (tracks[event.track_uuid].name == "cpu_cores")
        elif packet.HasField("track_event"):
            begins = event.type == TrackEvent.TYPE_SLICE_BEGIN
            edges.append(
                (
                    tracks[event.track_uuid].uuid,
                    packet.timestamp,
                    (event.name or names[event.name_iid]) if begins else None,
                )
            )
    check_timeline(recording, slices_of(edges), [(a[0], b[0], a[1]) for a, b in zip(cpu, cpu[1:], strict=False)])  # noqa: RUF007
    assert {"MainThread", "a", "b"} <= {track.thread.thread_name for track in tracks.values()}
    assert files["leaf"][1] == functions_by_name(recording)["leaf"]["line"]


def test_otf2_print_reads_the_archive_without_a_warning(recording):
    export(recording, "otf2")
    export(recording, "otf2")
    checked = subprocess.run(["otf2-print", "--silent", "-Werror", "out/traces.otf2"], capture_output=True, check=True)
    assert checked.stderr == b""
    printed = subprocess.run(["otf2-print", "out/traces.otf2"], capture_output=True, check=True).stdout.decode()
    events = re.findall(r'^(ENTER|LEAVE) +(\d+) +(\d+) +Region: "(.*)"', printed, re.MULTILINE)
    edges = [(location, int(time), name if kind == "ENTER" else None) for kind, location, time, name in events]
    cpu = re.findall(r'^METRIC +\d+ +(\d+) .*"cpu_cores" <\d+>; DOUBLE; (.*)\)', printed, re.MULTILINE)
    steps = [(int(a[0]), int(b[0]), float(b[1])) for a, b in zip(cpu, cpu[1:], strict=False)]  # noqa: RUF007
    check_timeline(recording, slices_of(edges), steps)
    assert sorted(path.name for path in Path("out").iterdir()) == ["traces", "traces.def", "traces.otf2"]


def test_speedscope_gets_balanced_profiles_on_one_timeline(recording):
    export(recording, "speedscope")
    file = json.loads(Path("out").read_text())
    assert file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    edges = []
    for number, profile in enumerate(file["profiles"]):
        assert (profile["type"], profile["unit"]) == ("evented", "nanoseconds")
        opened = []
        for event in profile["events"]:
            assert profile["startValue"] <= event["at"] <= profile["endValue"]
            opens = event["type"] == "O"
            assert opened.append(event["frame"]) is None if opens else opened.pop() == event["frame"]
            edges.append((number, event["at"], file["shared"]["frames"][event["frame"]]["name"] if opens else None))
    slices = slices_of(edges)
    cpu = [(*times, float(name.split()[1])) for name in slices if name.endswith(" cores") for times in slices[name]]
    check_timeline(recording, slices, cpu)


def test_tables_and_data_frames_hold_the_functions(recording):
    export(recording, "csv")
    expected = pd.DataFrame(report(recording)["functions"])
    pd.testing.assert_frame_equal(pd.read_csv("out/functions.csv"), expected, check_dtype=False)
    pd.testing.assert_frame_equal(laptime.open(recording).functions, expected, check_dtype=False)


def test_our_archive_imports_again_with_its_metrics(recording):
    export(recording, "otf2")
    assert cli("import", "out", "-o", "run.lap").returncode == 0
    before, after = functions_by_name(recording), functions_by_name()
    for key in ("calls", "self_s", "total_s", "file", "line"):
        assert [after[name][key] for name in ("leaf", "work")] == [before[name][key] for name in ("leaf", "work")]
    original, imported = (laptime.open(path).samples.cpu_cores.max() for path in (recording, "run.lap"))
    assert imported == pytest.approx(original, abs=1e-5)


def test_a_range_of_cells_is_exported_alone():
    cli("run", "-o", "run.lap", "--trace", write_notebook("def f(): pass\nf()", "f(); f()", "f(); f(); f(); f()"))
    places = [(entry["name"], entry["file"]) for entry in report()["functions"] if entry["module"] == "__main__"]
    assert sorted(places) == [("<module>", "In[1]"), ("<module>", "In[2]"), ("<module>", "In[3]"), ("f", "In[1]")]
    assert not any(entry["module"].startswith(("IPython", "ipykernel", "zmq")) for entry in report()["functions"])
    assert cli("export", "run.lap", "--to", "otf2", "--cells", "2", "-o", "out").returncode == 0
    cli("import", "out/traces.otf2", "-o", "part.lap")
    assert functions_by_name("part.lap")["f"]["calls"] == 2


def write_archive(folder="archive"):
    """Two ranks with a microsecond clock."""
    with otf2.writer.open(folder, timer_resolution=1_000_000) as archive:
        define = archive.definitions
        main, solve = define.region("main", source_file="a.c", begin_line_number=3), define.region("solve")
        cycles = define.metric("cycles", unit="#", value_type=Type.UINT64, metric_mode=MetricMode.ACCUMULATED_START)
        power = define.metric(
            "power", unit="W", value_type=Type.INT64, exponent=-3, metric_mode=MetricMode.ABSOLUTE_POINT
        )
        for rank in range(2):
            group = define.location_group(f"MPI Rank {rank}", system_tree_parent=define.system_tree_node(f"node{rank}"))
            writer = archive.event_writer("Master thread", group=group)
            writer.enter(1_000_000, main)
            writer.metric(1_000_000, cycles, 0)
            for step in range(1, 3001):
                writer.enter(1_000_000 + 1000 * step, solve)
                writer.leave(1_000_250 + 1000 * step, solve)
            writer.metric(5_000_000, cycles, 4000 * (rank + 1))
            if rank == 0:
                writer.metric(5_000_000, power, 75_500)
            writer.leave(5_000_000, main)
    return f"{folder}/traces.otf2"


def test_an_archive_with_known_times_and_metrics():
    assert cli("import", write_archive(), "-o", "run.lap").returncode == 0
    result = report()
    assert [
        tuple(entry[key] for key in ("name", "file", "line", "calls", "self_s", "total_s"))
        for entry in result["functions"]
    ] == [
        ("main", "a.c", 3, 2, 6.5, 8.0),
        ("solve", None, None, 6000, 1.5, 1.5),
    ]
    assert [(rank["rank"], rank["host"], rank["counters"]) for rank in result["ranks"]] == [
        (0, "node0", {"cycles": 4000}),
        (1, "node1", {"cycles": 8000}),
    ]
    assert (result["total"]["wall_s"], result["total"]["cpu_s"], result["total"]["counters"]) == (
        4,
        None,
        {"cycles": 12000},
    )
    assert (result["lost"], result["tracing"]["overhead_s"]) == ({}, None)
    last = laptime.open("run.lap").samples.iloc[-1]
    assert (last.power, last.cycles_per_s, last.rank1_cycles_per_s) == (75.5, 1000, 2000)
    assert cli("report", "run.lap", "--html", "page.html").returncode == 0


@pytest.mark.parametrize("name", ["otf2-pingpong", "otf2-pingpong-papi"])
def test_score_ps_archives_agree_with_otf2s_own_reader(name):
    anchor = shared_data(f"traces/{name}/traces.otf2")
    assert cli("import", anchor, "-o", "run.lap").returncode == 0
    calls, seconds, counters = collections.Counter(), collections.Counter(), collections.defaultdict(dict)
    with otf2.reader.open(anchor) as archive:
        for location, event in archive.events:
            time = (event.time - archive.definitions.clock_properties.global_offset) / archive.timer_resolution
            if isinstance(event, otf2.events.Enter | otf2.events.Leave):
                enters = isinstance(event, otf2.events.Enter)
                calls[event.region.name] += enters
                seconds[event.region.name] += -time if enters else time
            elif isinstance(event, otf2.events.Metric):
                counters[location.group.name] = {
                    m.name: v for m, v in zip(event.metric.members, event.values, strict=True)
                }
    functions = functions_by_name()
    assert {key: entry["calls"] for key, entry in functions.items()} == calls
    assert {key: entry["total_s"] for key, entry in functions.items()} == pytest.approx(seconds, abs=1e-7)
    assert calls["MPI_Send"] == 16
    assert [rank["counters"] for rank in report()["ranks"]] == [counters["MPI Rank 0"], counters["MPI Rank 1"]]
    assert len(report()["total"]["counters"]) == (3 if "papi" in name else 0)


def test_a_damaged_archive_is_refused_by_name_and_leaves_nothing():
    write_archive("whole")
    chance = random.Random(4)
    for part in ("traces.otf2", "traces.def", "traces/1.evt"):
        content = Path("whole", part).read_bytes()
        for damaged in (b"", content[: len(content) // 3], content[:9] + chance.randbytes(len(content))):
            shutil.copytree("whole", "broken", dirs_exist_ok=True)
            Path("broken", part).write_bytes(damaged)
            result = cli("import", "broken/traces.otf2", "-o", "run.lap", timeout=30)
            (message,) = result.stderr.splitlines()
            assert (result.returncode, "broken/traces.otf2" in message, Path("run.lap").exists()) == (1, True, False)


def test_another_tools_archive_is_never_overwritten(recording):
    before = Path(write_archive()).read_bytes()
    result = cli("export", recording, "--to", "otf2", "-o", "archive")
    assert (result.returncode, "choose another folder" in result.stderr) == (2, True)
    assert Path("archive/traces.otf2").read_bytes() == before


@pytest.mark.parametrize("kind", ["perfetto", "otf2", "speedscope"])
def test_an_export_to_a_bad_path_names_it(recording, kind):
    result = cli("export", recording, "--to", kind, "-o", "/proc/nowhere/out")
    assert (result.returncode, result.stderr.count("\n"), "cannot write /proc/nowhere/out" in result.stderr) == (
        1,
        1,
        True,
    )
