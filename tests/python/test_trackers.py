"""`--track`, the exports to trackers and `laptime.metric`, with the real clients and local stores."""

import json
import math
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import laptime
import pytest
from support import USES_TCP_PORTS, cli, python, record, report

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_SILENT": "true",
        "WANDB_ERROR_REPORTING": "false",
        "HOME": str(tmp_path),
    }
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def mlflow_runs():
    """Each run's metrics with their values, and its status, the oldest first."""
    code = """
        import mlflow
        client = mlflow.MlflowClient()
        runs = client.search_runs([one.experiment_id for one in client.search_experiments()])[::-1]
        values = lambda run, key: [one.value for one in client.get_metric_history(run.info.run_id, key)]
        answer([{key: values(run, key) for key in run.data.metrics} | {"status": run.info.status} for run in runs])
    """
    return json.loads(python(code).stdout)


def wandb_run():
    """The rows and the summary of the one offline run. Its file is a log of LevelDB's."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = Path("wandb").glob("offline-run-*/*.wandb")
    data, offset, piece, rows, summary = file.read_bytes(), 7, b"", [], {}

    def as_dict(items):
        return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}

    while offset + 7 <= len(data):
        length, kind = int.from_bytes(data[offset + 4 : offset + 6], "little"), data[offset + 6]
        piece += data[offset + 7 : offset + 7 + length]
        offset += 7 + length
        offset += left if (left := -offset % 32768) < 7 else 0
        if kind in (1, 4):
            entry, piece = Record.FromString(piece), b""
            rows += [as_dict(entry.history.item)] if entry.HasField("history") else []
            summary |= as_dict(entry.summary.update)
    return rows, summary


def scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def run_tracked(tracker, code):
    Path("job.py").write_text("from work import *\n" + textwrap.dedent(code))
    return cli("run", "-o", "run.lap", "--track", tracker, "job.py")


def test_mlflow_gets_the_figures_in_the_programs_own_run():
    done = run_tracked(
        "mlflow",
        """
        import mlflow
        with mlflow.start_run():
            held = allocate(300)
            burn(1.5)
            mlflow.log_metric("loss", 0.25)
        """,
    )
    assert done.returncode == 0, done.stderr
    (run,), total = mlflow_runs(), report()["total"]
    assert (run["status"], run["loss"]) == ("FINISHED", [0.25])
    assert max(run["laptime/memory_bytes"]) == pytest.approx(total["peak_memory_bytes"], rel=0.1)
    assert 1.5 < run["laptime/total/cpu_s"][-1] <= total["cpu_s"]
    assert len(run["laptime/cpu_cores"]) >= 2


def test_each_run_of_a_sweep_gets_its_own_stretch():
    done = run_tracked(
        "mlflow",
        """
        import laptime, mlflow, time
        for trial, seconds in enumerate([0.5, 6, 0.5]):
            with mlflow.start_run():
                time.sleep(seconds)
                laptime.metric("trial", trial)
        """,
    )
    assert done.returncode == 0, done.stderr
    runs = mlflow_runs()
    assert [run["laptime/trial"] for run in runs] == [[0], [1], [2]]
    walls = [run["laptime/total/wall_s"][-1] for run in runs]
    assert (walls[1] >= 6, sum(walls) <= report()["total"]["wall_s"] + 0.5) == (True, True)


def test_a_program_without_a_run_gets_one_and_an_export_another():
    done = run_tracked("mlflow", "import laptime\nfor n in range(3):\n    laptime.metric('left: a+b', n)\nprint('out')")
    assert (done.stdout, "had no run of its own" in done.stderr) == ("out\n", True), done.stderr
    assert "MLflow run" in cli("export", "run.lap", "--to", "mlflow").stdout
    first, second = mlflow_runs()
    assert first == second
    assert (first["status"], first["laptime/left_ a_b"]) == ("FINISHED", [0, 1, 2])
    assert first["laptime/total/wall_s"] == [report()["total"]["wall_s"]]


@pytest.mark.parametrize("ending", ["run.finish()", pytest.param("", marks=pytest.mark.slow)])
def test_wandb_keeps_the_programs_steps(ending):
    done = run_tracked(
        "wandb",
        f"""
        import laptime, time, wandb
        run = wandb.init()
        laptime.metric("queue", 7)
        for step in range(3):
            run.log({{"loss": step}})
            time.sleep(3 if step < 2 else 0)
        {ending}
        """,
    )
    assert (done.returncode, "laptime: logging" in done.stderr) == (0, False), done.stderr
    rows, summary = wandb_run()
    assert [(row["_step"], row["loss"]) for row in rows if "loss" in row] == [(0, 0), (1, 1), (2, 2)]
    assert any(row.get("laptime/queue") == 7 for row in rows)
    assert any("laptime/cpu_cores" in row for row in rows)
    assert summary["laptime/total/wall_s"] > 6


def test_an_export_to_wandb_has_whole_curves():
    record("for n in range(3):\n    laptime.metric('loss', n)\n    burn(0.8)")
    assert cli("export", "run.lap", "--to", "wandb").returncode == 0
    rows, summary = wandb_run()
    assert [row["laptime/loss"] for row in rows if "laptime/loss" in row] == [0, 1, 2]
    assert summary["laptime/total/cpu_s"] == report()["total"]["cpu_s"]


@pytest.mark.slow
def test_tensorboard_gets_a_folder_beside_the_programs_events():
    done = python("""
        import torch
        from torch.utils.tensorboard import SummaryWriter
        writer = SummaryWriter("logs")
        net = torch.nn.Linear(4, 1)
        with laptime.record("run.lap", track="tensorboard"):
            for step in range(30):
                net(torch.ones(8, 4)).sum().backward()
                writer.add_scalar("loss", step, step)
                time.sleep(0.05)
        writer.close()
        assert "LAPTIME_TRACK" not in os.environ
    """)
    assert (done.returncode, "laptime:" in done.stderr) == (0, False), done.stderr
    assert scalars("logs") == {"loss": list(range(30))}
    live = scalars("logs/laptime")
    assert live["laptime/total/samples_per_s"] == [pytest.approx(report()["throughput"]["samples_per_s"])]
    assert cli("export", "run.lap", "--to", "tensorboard", "-o", "later").returncode == 0
    assert set(scalars("later/run")) >= {"laptime/cpu_cores", "laptime/samples_per_s", "laptime/total/wall_s"}


@USES_TCP_PORTS
@pytest.mark.parametrize("fault", ["stalls", "fails"])
def test_a_tracker_that_stalls_or_fails_leaves_the_program_alone(fault, monkeypatch):
    """The server accepts, and never answers; or nobody listens."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if fault == "stalls":
            server.listen()
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        done = run_tracked(
            "mlflow",
            f"""
            import mlflow, sys, threading, time
            client = mlflow.MlflowClient("http://127.0.0.1:{server.getsockname()[1]}")
            threading.excepthook = lambda failure: None
            threading.Thread(target=client.log_param, args=("run", "key", 1), daemon=True).start()
            longest = 0
            for _ in range(140):
                began = time.monotonic()
                time.sleep(0.05)
                longest = max(longest, time.monotonic() - began)
            answer([longest, time.monotonic()])
            sys.exit(3)
            """,
        )
    longest_pause, ended = json.loads(done.stdout)
    assert (done.returncode, longest_pause < 2, time.monotonic() - ended < 15) == (3, True, True)
    assert done.stderr.count("logging to mlflow has stopped") == 1, done.stderr


@USES_TCP_PORTS
def test_a_notebook_logs_to_the_run_that_it_has(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport mlflow, laptime\nmlflow.start_run()", timeout=120)
    assert "is no tracker" in kernel.run("%laptime track neptune")
    for cell in ("%laptime track mlflow", "laptime.metric('loss', 2)", "%laptime track off"):
        assert kernel.run(cell) == ""
    (run,) = mlflow_runs()
    assert (run["status"], run["laptime/loss"], "laptime/total/wall_s" in run) == ("RUNNING", [2], True)


def test_a_missing_tracker_is_named():
    assert "is no tracker" in cli("run", "--track", "neptune", "true").stderr
    record("")
    Path("without/wandb").mkdir(parents=True)
    Path("without/wandb/__init__.py").write_text("raise ModuleNotFoundError(name='wandb')")
    done = subprocess.run(
        [sys.executable, "-m", "laptime", "export", "../run.lap", "--to", "wandb"],
        cwd="without",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "laptime: wandb needs the wandb package; run `pip install wandb`\n")


def test_metrics_keep_each_value_and_get_a_chart():
    values = [3e-9, -2.5, 0.0, 1e30]
    record(f"""
        import itertools
        for value in {values} + [float("nan")]:
            laptime.metric("rate <b>", value)
        laptime.metric("reward", -3)
        count = itertools.count()
        laptime.metric("polled", lambda: next(count))
        os.waitpid(fork(lambda: laptime.metric("child's", 5)), 0)
        time.sleep(1.2)
        laptime.metric("polled", None)
        time.sleep(0.8)
    """)
    recording = laptime.open("run.lap")
    by_name = {name: list(rows.value) for name, rows in recording.metrics.groupby("name")}
    assert by_name["rate <b>"][:4] == values and math.isnan(by_name["rate <b>"][4])
    assert by_name["polled"] == list(range(len(by_name["polled"]))) and len(by_name["polled"]) >= 2
    assert by_name["child's"] == [5]
    assert recording.samples["metric_reward"].iloc[-1] == pytest.approx(-3)
    assert recording.samples["metric_polled"].iloc[-1] == pytest.approx(by_name["polled"][-1])
    assert cli("export", "run.lap", "--to", "svg", "-o", "plot.svg").returncode == 0
    assert "reward" in Path("plot.svg").read_text()
    for _ in range(2):
        assert cli("export", "run.lap", "--to", "csv", "-o", "tables").returncode == 0


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_workers_last_values_are_kept(method):
    Path("task.py").write_text("def log():\n    import laptime\n    for n in range(3): laptime.metric('n', n)")
    Path("job.py").write_text(
        "import multiprocessing, task\nif __name__ == '__main__':\n"
        f"    multiprocessing.get_context('{method}').Process(target=task.log).start()"
    )
    assert cli("run", "-o", "run.lap", "job.py").returncode == 0
    assert [row["value"] for row in report()["metrics"]] == [0, 1, 2]


def test_a_pool_that_ends_its_workers_loses_no_value_and_a_name_is_masked_too():
    secret = "hf_" + "aB3dE5fG7h" * 3 + "Jk9L"
    record(f"""
        import multiprocessing
        def task(number):
            laptime.metric("loss", number), laptime.metric("{secret}", number)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(task, range(6))
        time.sleep(0.4)
    """)
    assert len(report()["metrics"]) == 12
    assert cli("export", "run.lap", "--to", "csv", "-o", "tables").returncode == 0
    assert [secret in file.read_text() for file in Path("tables").glob("[sm]*.csv")] == [False, False]


def test_a_metrics_mistakes_are_told_and_its_function_harms_nothing():
    for name, value, error in [(5, 1, TypeError), ("", 1, ValueError), ("a\n", 1, ValueError), ("a", "1", TypeError)]:
        with pytest.raises(error):
            laptime.metric(name, value)
    done = python("""
        import threading
        readings = [1]
        laptime.metric("early", readings.pop)
        assert (threading.active_count(), readings) == (1, [1])
        with laptime.record("run.lap"):
            while threading.active_count() > 1:
                time.sleep(0.05)
    """)
    assert (done.returncode, done.stderr.count("\n"), "IndexError" in done.stderr) == (0, 1, True)
    assert [row["value"] for row in report()["metrics"]] == [1]
