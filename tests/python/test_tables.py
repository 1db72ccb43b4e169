"""People's files, as they are saved and typed; and files of other tools."""

import cProfile
import csv
import io
import json
import pickle
import random
import resource
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import laptime
import otf2
import pytest
from laptime import _core, _tables
from laptime._importing import import_files, read_file
from laptime._predict.setting import Setting
from support import cli, shared_data

OPERATIONS = "op,dtype,b,m,n,k,count\nmatmul,bf16,1,1024,2048,512,3\nadd,fp32,1,4096,4096,1,2\n"
PERFDATA = "time,memory,io_read_count,io_write_count,io_read,io_write,cpu_util_avg,cpu_util_0,cpu_util_1\n" + "".join(
    f"{second},0.5,0,0,0,0,50,40,60\n" for second in (10, 11, 12)
)


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def rows_of(content):
    setting = Setting(["l4"], None, None, (), None)
    with _tables.open_table(write("ops.csv", content), _tables.OPERATIONS) as table:
        job = _core.Job.of_table(table, setting.catalogue, setting.gpus)
    return [(row["op"], row["n"], row["count"]) for row in setting.predict(job).report["rows"]]


def imported(*files):
    return laptime.open(import_files(files, "run.lap"))


@pytest.mark.parametrize(
    ("encoding", "letters"),
    [
        *((encoding, "é°²€日本語😀Лу\x1b\u202f") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        ("cp1252", "éäß°²µ€–\xa0"),
    ],
)
def test_any_text_comes_back_in_each_encoding(encoding, letters):
    chance = random.Random(1)
    for _ in range(40):
        codes = [
            "".join(chance.choices(letters + 'ab1 ,;|\t"\n#=', k=chance.randint(1, 30)))
            for _ in range(chance.randint(1, 4))
        ]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=chance.choice(",;\t|"))
        writer.writerows([("start_time", "raw_cell", "end_time"), *((1, code, 2) for code in codes)])
        file = read_file(write("history.csv", text.getvalue().encode(encoding)))
        assert _core.read_jumper_table(file, True)["raw_cell"][0] == codes


@pytest.mark.parametrize(
    "saved",
    [
        '"Layers,\nfinal",\n\n' + OPERATIONS,
        "Layers; first try\n" + OPERATIONS.replace("\n", "\r"),
        OPERATIONS.replace(",", ";").replace("\n", ";a, b, c, d, e, f, g, h, i\n"),
        OPERATIONS.replace(",", ", ").replace("bf16", '"bf16"'),
        OPERATIONS.replace(",", ",\t"),
        OPERATIONS.replace(",", " | "),
        f"```csv\n{OPERATIONS}```\n\x1a",
        OPERATIONS.replace("count\n", "count\n,,-,-,-,-,calls\n"),
        OPERATIONS.replace("\n", f",{'x' * 200_000}\n").replace("x" * 200_000, "remarks", 1),
        OPERATIONS.replace("\n", ",\x81\x9d\n").encode("latin-1"),
    ],
    ids=range(10),
)
def test_a_table_reads_the_same_however_it_was_typed(saved, capsys):
    limit = csv.field_size_limit()
    assert rows_of(saved) == [("matmul", 2048, 3), ("add", 4096, 2)]
    assert (capsys.readouterr().err, csv.field_size_limit()) == ("", limit)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (OPERATIONS + "Total,,2,5120,6144,513,5\n", "line 4: left out as a row of totals"),
        (OPERATIONS + "#mul,fp32,1,8,8,1,1\n", "line 4: left out as a comment"),
        (OPERATIONS.replace("\n", ",4\n").replace("count,4", "count,batch"), "under batch are not used"),
        (OPERATIONS.replace("\n", ",4\n").replace("count,4", "count,group"), "lines 2, 3: group or window is not"),
    ],
)
def test_what_is_left_out_of_a_table_is_said(table, said, capsys):
    assert rows_of(table) == [("matmul", 2048, 3), ("add", 4096, 2)]
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (OPERATIONS.replace("count", "calls"), "'calls'; did you mean count"),
        (OPERATIONS.replace("count", "Cuont"), "'Cuont'; did you mean count"),
        (OPERATIONS.replace("add", "#REF!"), "line 3: unknown op '#REF!'"),
        (OPERATIONS.replace("bf16", '"\nbf16"').replace(",2\n", ',"2\n'), "line 4: a quote is never closed"),
        (OPERATIONS[:-3], "line 3: 6 fields"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(table, cause):
    with pytest.raises(ValueError, match=cause):
        rows_of(table)


def test_units_and_totals_in_a_catalogue_and_in_measurements():
    write("gpus.csv", "name;like;tdp_w;core_mhz\n;;W;GHz\na;l4;60 W;1,5\nb;l4;0,05 kW;1200 MHz\nTotal;;110;\n")
    listed = json.loads(cli("predict", "gpus", "--catalogue", "gpus.csv", "--json").stdout)["gpus"]
    assert [(gpu["name"], gpu["tdp_w"], gpu["core_mhz"]) for gpu in listed[-2:]] == [("a", 60, 1500), ("b", 50, 1200)]

    def score(columns, *times):
        rows = "".join(f"t4,add,fp32,1,4096,4096,1,{time}\n" for time in times)
        write("timings.csv", f"gpu,op,dtype,b,m,n,k,{columns}\n{rows}")
        return cli("predict", "evaluate", "timings.csv", "--hold-out", "all", "--gpu", "l4", "--seed", "1", "--json")

    plain, typed = score("time_ms", 1, 2), score("time_s,time_us", "1 ms,", ",", ",2000")
    assert json.loads(typed.stdout) == json.loads(plain.stdout)
    for words in ("line 3: left out, with neither a time", "--gpu l4 is unused", "--seed is unused"):
        assert words in typed.stderr


@pytest.mark.parametrize(("label", "time"), [("Total", 6), ("Average", 3)])
def test_a_last_row_of_sums_or_means_is_no_kernel(label, time):
    content = f"kernel,time_us\nsum,2\nscan,4\n{label},{time}\n".encode()
    (note,) = _tables.parse_table("kernels.csv", content, _tables.TableKind(("kernel",), "")).notes()
    assert "line 4: left out as a row of totals" in note


def test_a_price_is_used_or_said_to_be_unused():
    command = ["predict", "ops", write("ops.csv", OPERATIONS), "--gpu", "h100-sxm", "--price", "H100-SXM=2"]
    result = cli(*command, "h100-pcie=3")
    assert result.returncode == 0
    assert result.stderr == "laptime: the price of h100-pcie is unused, since the prediction is for h100-sxm\n"
    assert "two prices" in cli(*command, "h100-sxm=3").stderr


def test_an_endless_or_huge_file_is_refused_in_little_more_memory_than_the_limit():
    with open("huge.csv", "wb") as file:
        file.truncate(1 << 34)
    for path in ("/dev/zero", "huge.csv"):
        limit = (500 << 20,) * 2
        result = cli(
            *["predict", "ops", path, "--gpu", "l4"],
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_AS, limit),
        )
        assert result.stderr == f"laptime: {path} holds more than 256 MiB; split it\n"


def test_jumpers_table_takes_units_and_totals_and_loses_no_row_in_silence(capsys):
    typed = PERFDATA.replace("0.5", "512 MB").replace("50", "50%") + "Total,1.5,0,0,0,0,150,120,180\n"
    samples = laptime.open(import_files([write("perfdata.csv", typed)], "run.lap", 1.0)).samples
    assert (list(samples.memory_bytes), samples.cpu_cores.iloc[-1]) == ([2**29] * 3, 1)
    assert ["line 5" in line or "--interval" in line for line in capsys.readouterr().err.splitlines()] == [True] * 2
    with pytest.raises(ValueError, match="line 3: time is '#VALUE!'"):
        import_files([write("perfdata.csv", PERFDATA.replace("11,", "#VALUE!,"))], "other.lap")
    with pytest.raises(ValueError, match="did you mean cpu_util_1"):
        import_files([write("perfdata.csv", PERFDATA.replace("cpu_util_1", "cpu_utl_1"))], "other.lap")


def test_addresses_and_words_among_rocprofs_counters_are_no_counters():
    head = "Dispatch_ID,Kernel_Name,sig,obj,SQ_WAVES,obj_1,host,Start_Timestamp,End_Timestamp"
    row = "0,axpy.kd,0x0,0x7f12a000,96,0x7f12b000,node7,1000,6000"
    (kernel,) = imported(write("pmc_perf.csv", f"{head}\n{row}\n")).report["kernels"]
    assert (kernel["name"], kernel["time_s"], kernel["counters"]) == ("axpy", 5e-6, {"SQ_WAVES": 96})
    with pytest.raises(ValueError, match="did you mean end_timestamp"):
        import_files([write("pmc_perf.csv", f"{head}s\n{row}\n")], "other.lap")


def write_metrics(**metrics):
    """Each has a unit, and a reading for every second from the first on. All are marked as running totals."""
    with otf2.writer.open("archive", timer_resolution=1) as archive:
        define = archive.definitions
        group = define.location_group("process", system_tree_parent=define.system_tree_node("node"))
        writer, main = archive.event_writer("thread", group=group), define.region("main")
        mode = otf2.MetricMode.ACCUMULATED_START
        defined = {name: define.metric(name, unit=unit, metric_mode=mode) for name, (unit, _) in metrics.items()}
        writer.enter(0, main)
        for second in range(4):
            for name, (_, readings) in metrics.items():
                writer.metric(1 + second, defined[name], readings[second])
        writer.leave(4, main)
    return "archive/traces.otf2"


def test_gauges_that_are_marked_as_totals_keep_their_readings_and_a_total_is_the_runs_own():
    anchor = write_metrics(
        load=("#", [3, 8, 2, 5]),
        power=("W", [70, 70, 90, 95]),
        energy=("J", [5_000_000, 5_000_070, 5_000_160, 5_000_255]),
        steps=("#", [10, 20, 30, 40]),
    )
    recording = imported(anchor)
    assert (list(recording.samples["load"]), list(recording.samples.power)) == ([3, 8, 2, 5], [70, 70, 90, 95])
    assert list(recording.samples.energy_per_s.dropna()) == [70, 90, 95]
    assert recording.report["total"]["counters"] == {"energy": 255, "steps": 40}


def test_an_archive_is_read_in_a_new_program_and_not_in_a_fork():
    # The C library runs such a handler at each fork, and at no start of a program.
    code = f"""if True:
        import ctypes
        from laptime._importing import import_files
        forks = []
        handler = ctypes.CFUNCTYPE(None)(lambda: forks.append(1))
        ctypes.CDLL(None).__register_atfork(handler, None, None, None)
        print(import_files([{write_metrics(steps=("#", [1, 2, 3, 4]))!r}], "run.lap")[-7:], len(forks))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "run.lap 0\n"


def database(table):
    with closing(sqlite3.connect("file")) as connection:
        connection.execute(f"create table {table} (id)")


def memory_snapshot():
    write("file", pickle.dumps({"segments": [], "device_traces": [[]]}))


def workbook():
    with zipfile.ZipFile("file", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: database("rocpd_kernel_dispatch"), "a rocpd database.*--output-format csv"),
        (lambda: database("StringIds"), "an SQLite export of Nsight Systems"),
        (lambda: write("file", b"PERFILE2" + bytes(96)), "Linux perf.*perf report"),
        (lambda: cProfile.run("len('')", "file"), "cProfile.*pstats"),
        (memory_snapshot, "a memory snapshot of PyTorch.*memory_viz"),
        (workbook, "a spreadsheet.*as CSV"),
    ],
)
def test_a_file_of_another_tool_is_told_what_it_is(make, words):
    make()
    for attempt in (lambda: imported("file"), lambda: imported("."), lambda: rows_of(Path("file").read_bytes())):
        with pytest.raises(ValueError, match=words):
            attempt()


@pytest.mark.parametrize(
    ("folder", "words"), [("nsys-h100-2gpu", "Nsight Systems"), ("rocprofv3-json", "JSON output of rocprofv3")]
)
def test_real_files_of_other_tools_are_told_what_they_are(folder, words):
    with pytest.raises(ValueError, match=words):
        imported(shared_data(f"traces/{folder}"))
