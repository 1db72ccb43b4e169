"""Work in other processes is on its lines, or else counted as unsampled."""

import json
import os
import pickle
import re
import sys

import pytest
from support import cli, functions_by_name, python, record, report
from test_profile import cpu_of, line_with, profiled

SENT = """
def task(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(20_000))
"""


def assert_all_cpu_time_is_counted(result):
    counted = cpu_of(result["profile"]) + result["profile"]["running_s"] + result["profile"]["unsampled_s"]
    assert counted == pytest.approx(result["total"]["cpu_s"], rel=0.05, abs=0.1)


@pytest.mark.parametrize("mode", ["--profile", "--trace"])
def test_code_that_is_sent_by_value_keeps_its_file(mode):
    record(
        f"""{SENT}
import cloudpickle, subprocess
worker = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"]
subprocess.run(worker, input=cloudpickle.dumps(lambda: task(0.4)), check=True)
""",
        mode,
    )
    if mode == "--trace":
        assert functions_by_name()["task"]["file"] == os.path.abspath("script.py")
        return
    line = line_with(report(), "sum(range")
    assert (line["file"], line["line"], line["function"]) == (os.path.abspath("script.py"), 6, "task")
    assert cpu_of(line) == pytest.approx(0.4, rel=0.25)


def test_pickles_and_the_pickler_stay_as_they_were():
    result = python("""
        import cloudpickle
        work = lambda: 5
        before = cloudpickle.dumps(work), dict(cloudpickle.Pickler.dispatch_table)
        with laptime.record("run.lap", profile=True, trace=True):
            during = cloudpickle.dumps(work)
        assert (during, dict(cloudpickle.Pickler.dispatch_table)) == before
        answer(during.hex())
    """)
    assert result.stderr == "" and pickle.loads(bytes.fromhex(json.loads(result.stdout)))() == 5


@pytest.mark.main_python
def test_a_cells_function_in_joblib_and_then_in_its_older_pool(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport time\nfrom joblib import Parallel, delayed")
    kernel.run(SENT.strip())
    cell = "%%laptime profile\n_ = Parallel(2)(delayed(task)(0.25) for _ in range(4))"
    kernel.run(cell)
    first = kernel.report()
    line = line_with(first, "sum(range")
    assert (line["file"], line["line"], cpu_of(line)) == ("In[2]", 3, pytest.approx(1, rel=0.2))

    shown = next(shown for shown in kernel.displays(cell) if "samples" in shown["text/plain"])
    assert all("such as older workers" in shown[kind] for kind in ("text/plain", "text/html"))
    second = kernel.report()
    assert second["profile"]["unsampled_s"] - first["profile"]["unsampled_s"] < 0.4
    assert line_with(second, "sum(range")["running_s"] == pytest.approx(1, rel=0.4)
    kernel.run("from joblib.externals.loky import get_reusable_executor\nget_reusable_executor().shutdown()")


def test_one_cell_of_a_longer_profile_shows_its_unsampled_time(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport os, subprocess, work")
    before = kernel.value("os.times().children_user + os.times().children_system")
    kernel.run("%laptime profile on")
    kernel.run("_ = subprocess.run('ulimit -t 1; while :; do :; done', shell=True)")
    kernel.run("work.compute(0.5)")
    kernel.run("%laptime profile off")
    other, own = (kernel.displays(f"%laptime profile --cells {cell}")[0]["text/plain"] for cell in (4, 5))
    number, milli = re.search(r"([\d.]+) (m?)s of unsampled CPU time", other).groups()
    # The limit counts ticks, so on a busy machine the shell gets more or less than a second.
    used = kernel.value("os.times().children_user + os.times().children_system") - before
    assert float(number) / (1000 if milli else 1) == pytest.approx(used, abs=0.1) and "unsampled" not in own


def test_killed_workers_an_older_worker_and_other_programs_are_counted():
    result = python("""
        import multiprocessing, subprocess
        pools = multiprocessing.get_context("fork")
        with pools.Pool(1) as older, laptime.record("run.lap", profile=True):
            older.apply(burn, [0.4])
            before = cpu_with_children() - time.process_time()
            subprocess.run(["awk", "BEGIN { while (n++ < 1e7); }"], check=True)
            answer(cpu_with_children() - time.process_time() - before)
            for _ in range(3):
                with pools.Pool(2) as pool:
                    pool.map(burn, [0.05, 0.05], 1)
    """)
    assert result.returncode == 0, result.stderr
    recording = report()
    assert_all_cpu_time_is_counted(recording)
    assert recording["profile"]["running_s"] > 0.2
    assert 0 < recording["profile"]["unsampled_s"] - json.loads(result.stdout) + 0.03 < 0.7
    assert "of unsampled CPU time" in cli("report", "run.lap").stdout


def test_a_command_counts_the_programs_beside_python():
    shell = 'python -S -c "import work; work.burn(0.4)"; python -c "import work; work.burn(0.3)"'
    cli("run", "-o", "run.lap", "--profile", "sh", "-c", shell.replace("python", sys.executable))
    result = report()
    assert_all_cpu_time_is_counted(result)
    assert result["profile"]["unsampled_s"] > 0.4 and cpu_of(result["profile"]) > 0.25


@pytest.mark.main_python
def test_a_grid_search_on_two_workers():
    result, (took, best) = profiled("""
        import numpy as np
        from sklearn.base import BaseEstimator, TransformerMixin
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.tree import DecisionTreeClassifier

        class Features(TransformerMixin, BaseEstimator):
            def fit(self, x, y):
                end = time.thread_time() + 0.2
                while time.thread_time() < end: sum(range(20_000))
                return self
            def transform(self, x):
                return x

        def score(model, x, y):
            with open("workers", "a") as file:
                print(os.getpid(), time.process_time(), file=file)
            return model.score(x, y)

        x = np.random.default_rng(0).normal(size=(6000, 30))
        model, grid = make_pipeline(Features(), DecisionTreeClassifier()), {"decisiontreeclassifier__max_depth": [1, 8]}
        search = GridSearchCV(model, grid, scoring=score, cv=3, n_jobs=2, refit=False)
        with laptime.lap("search"):
            before = time.process_time()
            search.fit(x, x[:, 0] + x[:, 1] > 0)
            own = time.process_time() - before
        workers = dict(line.split() for line in open("workers"))
        answer([own + sum(map(float, workers.values())), search.best_index_.item()])
    """)
    assert best == 1
    (lap,) = (lap for lap in result["laps"] if lap["name"] == "search")
    # A worker that got no task has used time that the script can't see.
    assert took * 0.95 < lap["cpu_s"] < took * 2
    line = line_with(result, "sum(range")
    assert (line["function"], cpu_of(line)) == ("Features.fit", pytest.approx(6 * 0.2, rel=0.2))
    assert any(holds in (one["library"] or "") for holds in ("_splitter", "_criterion") for one in result["hotspots"])
    assert_all_cpu_time_is_counted(result)
    assert result["profile"]["processes"] >= 3 and cpu_of(result["profile"]) > 0.7 * result["total"]["cpu_s"]
