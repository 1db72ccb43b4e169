"""Cases in which monitors that only sample go wrong."""

import os
import signal

import laptime
import pytest
from support import MIB, is_running, laps_by_name, monitor_pid, record, report, start_run, wait_for


def test_thirty_short_subprocesses_count_in_full():
    laps, truth = record("""
        import subprocess
        with laptime.lap("many"):
            before = cpu_with_children()
            for _ in range(30):
                subprocess.run([sys.executable, "-S", "-c", "import time\\nwhile time.process_time() < 0.08: pass"])
            truth = cpu_with_children() - before
        answer(truth)
    """)
    assert truth > 30 * 0.08
    assert laps["many"]["cpu_s"] == pytest.approx(truth, rel=0.01)
    samples = laptime.open("run.lap").samples
    assert (samples.cpu_cores * samples.time_s.diff()).sum() == pytest.approx(laps["script.py"]["cpu_s"], abs=0.05)


def test_a_large_process_with_idle_forks_counts_once():
    laps, truth = record("""
        with laptime.lap("forks"):
            data = allocate(1434)
            hold_forks(4)
        answer(resident())
    """)
    assert laps["forks"]["peak_memory_bytes"] == pytest.approx(truth, rel=0.05)
    assert "peak_memory_bytes" in laps["forks"]["estimated"]
    assert laps["script.py"]["peak_memory_bytes"] == pytest.approx(truth, rel=0.05)
    samples = laptime.open("run.lap").samples
    assert samples[samples.processes == 5].memory_bytes.median() == pytest.approx(truth, rel=0.05)


def test_two_loader_workers_bring_a_small_rise():
    laps, before = record("""
        import multiprocessing
        data = allocate(410)
        def load(batch):
            time.sleep(0.05)
            return sum(data[batch * MIB : (batch + 1) * MIB : 4096])
        answer(resident())
        with laptime.lap("epoch"), multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(load, range(40), chunksize=1)
    """)
    assert before <= laps["epoch"]["peak_memory_bytes"] < before * 1.1
    samples = laptime.open("run.lap").samples
    assert samples[samples.processes == 3].memory_bytes.between(before * 0.98, before * 1.1).all()


def test_a_50_ms_cell_has_its_own_figures(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nfrom work import *")
    kernel.run("big = allocate(300); burn(0.5); del big")
    kernel.run("burn(0.05)")
    _, previous, short, _ = kernel.report()["laps"]
    assert short["source"] == "burn(0.05)"
    # IPython's own work on the cell is part of it.
    assert 0.05 <= short["cpu_s"] < 0.075
    assert short["wall_s"] >= 0.05
    assert short["peak_memory_bytes"] < previous["peak_memory_bytes"] - 280 * MIB


def test_every_short_memory_spike_is_seen():
    code = """
        for index in range(20):
            with laptime.lap(f"spike {index}"):
                spike = allocate(100 + index)
                truth = resident()
                del spike
            answer(truth) if index == 19 else None
    """
    laps, last = record(code, "--interval", "5")
    for index in range(20):
        assert laps[f"spike {index}"]["peak_memory_bytes"] == pytest.approx(last - (19 - index) * MIB, rel=0.02)
        assert "peak_memory_bytes" not in laps[f"spike {index}"]["estimated"]
    assert laps["script.py"]["peak_memory_bytes"] == pytest.approx(last, rel=0.02)


def test_a_spike_between_two_samples_shows_in_the_curve():
    record("time.sleep(0.2); allocate(200).close(); time.sleep(2.5)", "--interval", "1")
    assert laptime.open("run.lap").samples.peak_memory_bytes.max() > 200 * MIB


def test_sampling_goes_on_while_c_code_holds_the_gil():
    laps, _ = record("""
        import ctypes
        with laptime.lap("held"):
            ctypes.PyDLL(None).sleep(1)
            sum(range(10**8))
    """)
    held = laps["held"]
    samples = laptime.open("run.lap").samples
    inside = samples[samples.time_s.between(held["start_s"], held["start_s"] + held["wall_s"])]
    assert len(inside) >= held["wall_s"] * 10 / 2
    assert (inside.cpu_cores * inside.time_s.diff()).sum() > held["cpu_s"] / 2 > 0.1


def test_idle_after_writing_shows_no_writing():
    laps, _ = record("""
        with laptime.lap("write"), open("file", "wb", buffering=0) as file:
            file.write(bytes(100_000_000))
        with laptime.lap("idle"):
            time.sleep(1.5)
    """)
    assert (laps["write"]["write_bytes"], laps["idle"]["write_bytes"]) == (100_000_000, 0)
    samples = laptime.open("run.lap").samples
    idle = samples[samples.time_s.between(laps["idle"]["start_s"] + 0.6, laps["idle"]["start_s"] + 1.4)]
    assert set(idle.write_bytes_per_s) == {0}


def test_sigkill_keeps_the_history_and_leaves_no_monitor():
    process = start_run("""
        with laptime.lap("done"):
            burn(0.1)
        with laptime.lap("outer"), laptime.lap("fatal"):
            data = allocate(200)
            time.sleep(0.5)
            answer("ready")
            time.sleep(60)
    """)
    monitor = monitor_pid()
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not is_running(monitor))
    laps = laps_by_name()
    assert {name: lap["status"] for name, lap in laps.items()} == {
        "script.py": "died",
        "done": "ok",
        "outer": "died",
        "fatal": "died",
    }
    assert laps["fatal"]["peak_memory_bytes"] > 200 * MIB
    assert report()["death"]["lap"] == "fatal"
    assert report()["exit"] == {"code": None, "signal": None}
