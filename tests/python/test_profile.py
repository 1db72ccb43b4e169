"""The sampler on plain Python and native code. Waiting includes waiting for a core, so it has lower bounds only."""

import collections
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import laptime
import pytest
from support import ROOT, cli, complaints, python, record, report, start_run, wait_for, write_notebook

LIBRARY = """
static __attribute__((noinline)) void hidden(long rounds) { for (volatile long i = 0; i < rounds; i = i + 1) {} }
namespace shapes {
template <int N> __attribute__((noinline)) void loop(long n) { for (volatile long i = 0; i < n; i = i + N) {} }
}
extern "C" void named(long rounds) { for (volatile long i = 0; i < rounds; i = i + 1) {} }
extern "C" void others(long rounds) { hidden(rounds); shapes::loop<1>(rounds); }
"""


def build(name, *flags):
    command = [os.environ.get("CXX", "c++"), "-O1", "-shared", "-fPIC", "-x", "c++", "-", "-o", name, *flags]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return os.path.abspath(name)


def line_with(result, text):
    (line,) = (line for line in result["lines"] if text in (line["code"] or ""))
    return line


def cpu_of(part):
    return sum(part[f"{state}_s"] for state in ("python", "native", "system", "spin"))


def time_by(result, key):
    times = collections.Counter()
    for hotspot in result["hotspots"]:
        times[hotspot[key]] += hotspot["time_s"]
    return times


def profiled(code):
    _, answer = record(code, "--profile", "--profile-rate", "499")
    return report(), answer


def test_time_splits_by_line_and_state():
    result, took = profiled("""
        import hashlib
        data, zeros, took = bytes(1 << 24), open("/dev/zero", "rb", buffering=0), [time.thread_time()]
        buffer = bytearray(data)
        took = [time.thread_time()]
        for number in range(12_000_000): number * number
        took.append(time.thread_time())
        while time.thread_time() < took[-1] + 0.6: hashlib.md5(data)
        took.append(time.thread_time())
        time.sleep(0.5)
        while time.thread_time() < took[-1] + 0.6: zeros.readinto(buffer)
        answer(took[1] - took[0])
    """)
    assert line_with(result, "number * number")["python_s"] == pytest.approx(took, rel=0.25)
    assert line_with(result, "md5")["native_s"] == pytest.approx(0.6, rel=0.25)
    assert line_with(result, "readinto")["system_s"] == pytest.approx(0.6, rel=0.25)
    sleep = line_with(result, "sleep")
    assert (sleep["file"], sleep["line"], sleep["function"]) == (os.path.abspath("script.py"), 12, "<module>")
    assert sleep["waiting_s"] > 0.4 and cpu_of(sleep) < 0.06
    profile = result["profile"]
    assert cpu_of(profile) + profile["waiting_s"] == pytest.approx(result["total"]["wall_s"], rel=0.2)
    assert 0 < profile["overhead_s"] < 0.5 and result["lost"] == {}


def test_short_stretches_keep_their_line_and_their_symbol():
    result, _ = profiled(f"""
        import ctypes
        library = ctypes.CDLL({build("libknown.so")!r})
        while time.process_time() < 2:
            library.named(100_000)
            library.others(100_000)
            time.sleep(0.0005)
    """)
    symbols = time_by(result, "symbol")
    first, second = line_with(result, "named("), line_with(result, "others(")
    assert first["native_s"] == pytest.approx(symbols["named"], rel=0.25)
    assert second["native_s"] == pytest.approx(
        symbols["hidden(long)"] + symbols["void shapes::loop<1>(long)"], rel=0.25
    )
    assert line_with(result, "sleep")["native_s"] < first["native_s"] / 3
    assert "shapes::loop " in cli("report", "run.lap").stdout


def test_a_stripped_library_keeps_its_exported_names_and_says_so():
    result, _ = profiled(f"""
        import ctypes
        library = ctypes.CDLL({build("libbare.so", "-s")!r})
        while time.process_time() < 1:
            library.named(1_000_000), library.others(1_000_000)
    """)
    inside = {hotspot["symbol"] for hotspot in result["hotspots"] if hotspot["library"] == "libbare.so"}
    assert {"named", None} <= inside and "hidden(long)" not in inside
    assert "libbare.so is stripped" in cli("report", "run.lap").stdout


def test_a_call_that_holds_the_gil_is_sampled_and_so_are_other_threads():
    result, _ = profiled(f"""
        import ctypes, threading
        holding = ctypes.PyDLL({build("libknown.so")!r})
        def helper():
            for number in range(8_000_000): number + number
        thread = threading.Thread(target=helper)
        thread.start()
        holding.named(600_000_000)
        thread.join()
    """)
    assert line_with(result, "holding.named")["native_s"] == pytest.approx(time_by(result, "symbol")["named"], rel=0.1)
    other = line_with(result, "number + number")
    assert (other["function"], other["python_s"] > 0.05, other["waiting_s"] > 0.05) == ("helper", True, True)


@pytest.mark.main_python
def test_blas_threads_work_for_the_line_that_called_them(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    result, took = profiled("""
        import numpy as np
        a = np.ones((900, 900))
        before = time.process_time()
        while time.process_time() < before + 1.5: a @ a
        answer(time.process_time() - before)
        np.sort(np.arange(3e6)[::-1])
    """)
    assert cpu_of(line_with(result, "a @ a")) == pytest.approx(took, rel=0.2)
    assert "gemm" in next(hotspot["symbol"] for hotspot in result["hotspots"] if not hotspot["spin"])


def test_lines_in_functions_generators_and_files_with_any_name():
    Path("größe 模块.py").write_text("def 计算():\n    for n in range(6_000_000):\n        yield n * n\n")
    result, _ = profiled("""
        def descend(depth):
            return descend(depth - 1) if depth else sum(__import__("größe 模块").计算())
        descend(50)
    """)
    inner, middle = line_with(result, "yield"), line_with(result, "if depth")
    assert (inner["function"], os.path.basename(inner["file"]), inner["line"]) == ("计算", "größe 模块.py", 3)
    assert inner["total_s"] < middle["total_s"] <= line_with(result, "descend(50)")["total_s"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_profiled(method):
    result, _ = profiled(f"""
        import multiprocessing
        def task():
            end = time.process_time() + 0.5
            while time.process_time() < end: sum(range(20_000))
        if __name__ == "__main__":
            workers = [multiprocessing.get_context({method!r}).Process(target=task) for _ in range(2)]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
    """)
    assert cpu_of(line_with(result, "sum(range")) == pytest.approx(1, rel=0.2)
    assert (result["profile"]["processes"], result["lost"]) == (3, {})


def test_record_leaves_the_process_as_it_was():
    result = python("""
        import signal
        def state():
            caught = [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "Threads"))]
            return [sorted(os.listdir("/proc/self/fd")), caught, dict(os.environ)]
        urgent = []
        signal.signal(signal.SIGURG, lambda *_: urgent.append(1))
        import threading  # the C library takes a signal of its own with the first thread
        (first := threading.Thread()).start(); first.join()
        with laptime.record("warm.lap"), laptime.lap("warm"): pass
        before = state()
        with laptime.record("run.lap", profile=True):
            with laptime.lap("work"):
                compute(0.4)
            signal.raise_signal(signal.SIGURG)
            so_far = len(laptime.open("run.lap").report["lines"])
        signal.raise_signal(signal.SIGURG)
        time.sleep(0.2)
        answer([[pair for pair in zip(before, state()) if pair[0] != pair[1]], urgent, so_far > 0])
    """)
    assert (json.loads(result.stdout), result.stderr) == ([[], [1, 1], True], "")
    recording = report()
    assert line_with(recording, "compute(0.4)")["total_s"] > 0.3
    (lap,) = (lap for lap in recording["laps"] if lap["name"] == "work")
    assert lap["read_bytes"] < 500_000 and lap["write_bytes"] < 20_000


def test_system_calls_are_not_interrupted():
    result, interrupted = profiled("""
        import ctypes
        libc, interrupted = ctypes.CDLL(None), 0
        for _ in range(1500):
            sum(range(20_000))
            interrupted += libc.usleep(100) != 0
        answer(interrupted)
    """)
    assert interrupted <= (1500 if result["profile"]["sources"] == ["timer"] else 2)


def test_a_timer_stands_in_where_perf_is_denied():
    result = python("""
        deny_system_call(x86_64=298, aarch64=241)
        with laptime.record("run.lap", profile=True):
            compute(0.8)
    """)
    assert (result.returncode, result.stderr) == (0, "")
    recording = report()
    assert recording["profile"]["sources"] == ["timer"]
    assert recording["profile"]["python_s"] == pytest.approx(0.8, rel=0.25)
    assert "perf_event_open is denied (Operation not permitted)" in cli("report", "run.lap").stdout


def test_symbols_remain_where_memory_cannot_be_read():
    python("""
        deny_system_call(x86_64=310, aarch64=270)
        with laptime.record("run.lap", profile=True):
            compute(0.5)
    """)
    recording = report()
    assert (recording["lines"], recording["profile"]["python_s"] > 0.3) == ([], True)
    assert any("allow process_vm_readv" in note["remedy"] for note in recording["notes"])


def test_it_gives_way_to_the_programs_own_handler():
    result = python("""
        import signal
        calls = []
        with laptime.record("run.lap", profile=True, profile_rate=1000):
            signal.signal(signal.SIGURG, lambda *_: calls.append(1))
            compute(0.3)
        signal.raise_signal(signal.SIGURG)
        answer(calls)
    """)
    assert json.loads(result.stdout) == [1] and "its own handler for SIGURG" in result.stderr


def test_a_killed_program_keeps_its_profile():
    process = start_run("print(os.getpid(), flush=True)\ncompute(60)", "--profile")
    wait_for(lambda: (report()["profile"] or {}).get("python_s", 0) > 0.3)
    os.kill(int(process.first_line), signal.SIGKILL)
    process.communicate()
    result = report()
    assert line_with(result, "compute(60)")["total_s"] > 0.3
    assert (result["lost"], result["profile"]["overhead_s"]) == ({"profile_ends": 1}, None)


def test_closed_descriptors_exec_and_a_trace_beside_it():
    result = cli("run", "-o", "run.lap", "--profile", "--trace", "--", sys.executable, "-c", """if True:
        import os, sys, work
        os.closerange(3, 1000)
        work.compute(0.4)
        os.execv(sys.executable, [sys.executable, "-c", "import work; work.compute(0.4)"])
    """)  # fmt: skip
    assert (result.returncode, complaints(result.stderr)) == (0, [])
    recording = report()
    # The first program's profile has no end, and that is counted.
    assert sum(recording["profile"][f"{state}_s"] for state in ("python", "native", "system")) > 0.6
    assert recording["lost"] == {"profile_ends": 1}
    assert next(one["calls"] for one in recording["functions"] if one["name"] == "compute") == 2


def test_an_idle_pool_does_not_wait_and_its_profile_ends_with_ours():
    result = python("""
        import multiprocessing
        def threads():
            return len(os.listdir("/proc/self/task"))
        if __name__ == "__main__":
            with laptime.record("run.lap", profile=True):
                pool = multiprocessing.get_context("spawn").Pool(1)
                during = pool.apply(threads)
                time.sleep(1)
            answer(during - pool.apply(threads))
            pool.terminate()
    """)
    recording = report()
    assert (result.stdout, result.stderr, recording["lost"]) == ("1\n", "", {})
    assert recording["profile"]["processes"] == 2
    assert recording["profile"]["waiting_s"] < recording["total"]["wall_s"] + 0.5


def test_children_end_however_they_were_forked():
    result = python("""
        import ctypes, threading, warnings
        warnings.simplefilter("ignore")
        statuses = []
        def fork_and_return():
            if pid := os.fork():
                statuses.append(os.waitpid(pid, 0)[1])
        with laptime.record("run.lap", profile=True):
            thread = threading.Thread(target=fork_and_return)
            thread.start(), thread.join()
            if (pid := ctypes.PyDLL(None).fork()) == 0:
                sys.exit()
            statuses.append(os.waitpid(pid, 0)[1])
        answer(statuses)
    """)
    assert (result.stdout, result.stderr) == ("[0, 0]\n", "")


def test_a_profile_inside_a_profile_is_named_in_it():
    result, _ = profiled("""
        with laptime.record("inner.lap", profile=True):
            compute(0.3)
        compute(0.31)
    """)
    assert line_with(result, "compute(0.31)") and line_with(report("inner.lap"), "compute(0.3)")
    assert any("inner.lap" in note["remedy"] for note in result["notes"])


@pytest.mark.parametrize("timer", [False, True])
def test_the_rate_is_kept(timer):
    result = python(f"""
        if {timer}: deny_system_call(x86_64=298, aarch64=241)
        for rate in (50, 1000):
            with laptime.record(f"{{rate}}.lap", profile=True, profile_rate=rate):
                compute(0.6)
    """)
    assert result.stderr == ""
    # The timer rings at most once a tick, which is the resolution of CLOCK_MONOTONIC_COARSE.
    ticks = 1 / time.clock_getres(6)
    for rate in (50, 1000):
        recording = report(f"{rate}.lap")
        expected = 0.6 * (min(rate, ticks) if recording["profile"]["sources"] == ["timer"] else rate)
        # On a shared core, many ticks find another process running.
        least, most = (0.2 if recording["profile"]["sources"] == ["timer"] else 0.5) * expected, 1.4 * expected
        assert least < sum(hotspot["samples"] for hotspot in recording["hotspots"]) < most


def test_the_rate_is_checked():
    for options, words in [
        (["--profile", "--profile-rate", "nan"], "from 50 to 5000"),
        (["--profile-rate", "99"], "add --profile"),
    ]:
        refused = cli("run", *options, "true")
        assert (refused.returncode, words in refused.stderr) == (2, True)
    with pytest.raises(ValueError, match="from 50 to 5000"):
        laptime.record(profile=True, profile_rate=0)


def test_a_command_without_python_says_so():
    assert "nothing was profiled" in cli("run", "-o", "run.lap", "--profile", "true").stderr
    assert (report()["profile"], report()["hotspots"], report()["lines"]) == (None, [], [])


def test_it_survives_threads_forks_and_libraries():
    command = [sys.executable, "-W", "ignore", str(ROOT / "tests/python/programs/stress.py"), build("libknown.so"), "6"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    done = json.loads(result.stdout)
    assert min(done.values()) > 0
    assert sum(report(f"{number}.lap")["profile"]["samples"] for number in range(min(done["profiles"], 8))) > 0


def test_the_cell_magic_shows_the_cells_own_lines(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\n%laptime off")
    kernel.run("def square(n):\n    for i in range(n): i * i")
    (shown,) = kernel.displays("%%laptime profile\nimport time\nsquare(6_000_000)\ntime.sleep(0.3)\nresult = 5")
    text = shown["text/plain"]
    assert all(
        line in text for line in ("In[2]:2  for i in range(n): i * i", "In[3]:3  square(", "In[3]:4  time.sleep")
    )
    assert "run_cell_magic" not in shown["text/html"]
    assert "IPython" not in shown["text/html"] and "asyncio" not in shown["text/html"]
    assert kernel.value("result") == 5
    assert kernel.report()["profile"]["waiting_s"] < kernel.report()["laps"][2]["wall_s"]

    kernel.run("%laptime profile on")
    assert "being profiled already" in kernel.run("%laptime profile on")
    kernel.run("import asyncio\nawait asyncio.sleep(0.01)\nfor j in range(5_000_000): j + j")
    (shown,) = kernel.displays("%laptime profile off")
    assert "j + j" in shown["text/plain"] and "square" not in shown["text/plain"]
    (shown,) = kernel.displays("%laptime profile --cells 3")
    assert "square(" in shown["text/plain"] and "j + j" not in shown["text/plain"]
    assert kernel.report()["profile"]["processes"] == 1
    assert "division by zero" in kernel.run("%%laptime profile\nsquare(1_000_000)\n1 / 0")
    assert kernel.value("__import__('laptime')._core.newest_recording_in('profile')") is None


@pytest.mark.main_python
def test_a_notebook_is_profiled_whole_and_its_tables_export():
    book = write_notebook("for i in range(4_000_000): i * i", "%%laptime profile\nfor j in range(4_000_000): j + j")
    result = cli("run", "--profile", "-o", "run.lap", book)
    assert result.returncode == 0 and "j + j" in result.stdout and "i * i" not in result.stdout
    recording = laptime.open("run.lap")
    assert {"In[1]", "In[2]"} <= set(recording.lines.file)
    assert recording.hotspots.time_s.sum() == pytest.approx(cpu_of(p := recording.report["profile"]) - p["system_s"])
    assert recording.operators.empty
    cli("export", "run.lap", "--to", "csv", "-o", "tables")
    tables = ["garbage_collections", "hotspots", "laps", "lines", "samples"]
    assert sorted(os.listdir("tables")) == [f"{name}.csv" for name in tables]
