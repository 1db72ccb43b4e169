"""The tracer on programs whose calls are known. `make test-full` runs this on other Pythons too."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import laptime
import pytest
from support import cli, complaints, functions_by_name, monitor_pid, python, report, start_run, write_script

FIB = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
FIB_20_CALLS = 21_891


def traced(code, *options):
    result = cli("run", "-o", "run.lap", "--trace", *options, write_script(code))
    assert (result.returncode, complaints(result.stderr)) == (0, [])
    assert report()["lost"] == {}
    return functions_by_name()


def recorded(code):
    result = python(code)
    assert (result.returncode, result.stderr) == (0, "")
    return functions_by_name()


def calls(functions, *names):
    return [functions[name]["calls"] if name in functions else None for name in names]


def test_counts_are_exact_and_self_time_leaves_out_the_callees():
    functions = traced(f"""
        {FIB}
        def inner(): time.sleep(0.2)
        def outer():
            time.sleep(0.1); inner()
        start = time.monotonic(); outer(); open("took", "w").write(str(time.monotonic() - start))
        fib(20)
    """)
    assert calls(functions, "fib", "outer", "inner") == [FIB_20_CALLS, 1, 1]
    outer, inner, fib = functions["outer"], functions["inner"], functions["fib"]
    assert inner["self_s"] == inner["total_s"] >= 0.2
    assert outer["self_s"] == pytest.approx(outer["total_s"] - inner["total_s"])
    assert 0.3 <= outer["total_s"] <= float(Path("took").read_text()) + 1e-4
    assert fib["total_s"] == pytest.approx(fib["self_s"])
    assert (Path(inner["file"]).name, inner["line"], inner["module"]) == ("script.py", 6, "__main__")
    assert not any((function["module"] or "").startswith(("laptime", "site")) for function in report()["functions"])
    assert 0 < report()["tracing"]["overhead_s"] < 1


def test_the_clock_serves_where_the_time_stamp_counter_is_unsound(monkeypatch, tmp_path):
    monkeypatch.setenv("LAPTIME_DEVICE_ROOT", str(tmp_path))
    functions = traced("def nap(): time.sleep(0.2)\nnap()")
    assert 0.2 <= functions["nap"]["total_s"] <= report()["total"]["wall_s"]


def test_generators_and_coroutines_count_once_and_not_while_suspended():
    functions = traced("""
        import asyncio
        def numbers():
            for n in range(3):
                time.sleep(0.02); yield n
        def delegate(): yield from numbers()
        def stubborn():
            try: yield
            except ValueError: time.sleep(0.05); yield
        async def fetch():
            await asyncio.sleep(0.5); time.sleep(0.02)
        async def ticks():
            yield 1; await asyncio.sleep(0); yield 2
        async def main():
            await asyncio.gather(fetch(), fetch())
            assert [tick async for tick in ticks()] == [1, 2]
        for _ in delegate(): time.sleep(0.3)
        thrown = stubborn(); next(thrown); thrown.throw(ValueError()); thrown.close()
        asyncio.run(main())
    """)
    assert calls(functions, "numbers", "delegate", "stubborn", "fetch", "ticks") == [1, 1, 1, 2, 1]
    assert 0.06 <= functions["numbers"]["total_s"] <= functions["delegate"]["total_s"] < 0.5
    assert 0.04 <= functions["fetch"]["total_s"] < 0.5
    assert functions["stubborn"]["total_s"] >= 0.05


def test_exceptions_end_the_calls_that_they_leave():
    functions = traced("""
        def fail(depth):
            if depth == 0: raise KeyError
            fail(depth - 1)
        def forever(): forever()
        for attempt in (lambda: fail(9), forever):
            try: attempt()
            except (KeyError, RecursionError): time.sleep(0.5)
    """)
    assert functions["fail"]["calls"] == 10
    assert functions["forever"]["calls"] > 900
    assert functions["fail"]["total_s"] + functions["forever"]["total_s"] < 0.5


def test_recursion_goes_as_deep_as_without_tracing():
    functions = traced("""
        sys.setrecursionlimit(10**6)
        def down(n): return n and down(n - 1)
        def ping(n): return n and pong(n - 1)
        def pong(n): return n and ping(n - 1)
        down(200_000); ping(199_999)
    """)
    assert calls(functions, "down", "ping", "pong") == [200_001, 100_000, 100_000]
    assert cli("report", "run.lap").returncode == 0


def test_threads_are_traced_whether_they_run_already_or_start_later():
    functions = recorded("""
        import _thread, threading
        def step(): pass
        def early():
            go.wait()
            for _ in range(5000): step()
            done.set(); stop.wait(); step()
        def late():
            for _ in range(100): step()
        def raw():
            late(); finished.release()
        go, done, stop, finished = threading.Event(), threading.Event(), threading.Event(), threading.Semaphore(0)
        thread = threading.Thread(target=early); thread.start(); time.sleep(0.1)
        with laptime.record("run.lap", trace=True):
            go.set(); done.wait()
            for _ in range(20):
                threads = [threading.Thread(target=late) for _ in range(10)]
                [t.start() for t in threads]; [t.join() for t in threads]
            _thread.start_new_thread(raw, ()); finished.acquire()
        stop.set(); thread.join()
    """)
    assert calls(functions, "step", "late", "early") == [5000 + 201 * 100, 201, 0]
    assert 0 < functions["early"]["total_s"] <= report()["total"]["wall_s"]
    assert report()["tracing"]["threads"] == 203


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("front", ["run", "record"])
def test_a_pools_workers_lose_no_call_although_they_are_terminated(method, front):
    begin = "laptime.record('run.lap', trace=True)" if front == "record" else "laptime.lap('pool')"
    functions = (recorded if front == "record" else traced)(f"""
        import multiprocessing
        {FIB}
        if __name__ == "__main__":
            with {begin}, multiprocessing.get_context("{method}").Pool(2) as pool:
                assert pool.map(fib, [20] * 6) == [6765] * 6
            assert "_startup" not in str(sys.path)
    """)
    assert functions["fib"]["calls"] == 6 * FIB_20_CALLS


def test_subprocesses_join_and_keep_their_own_sitecustomize(monkeypatch, tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MARK = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{os.environ['PYTHONPATH']}")
    functions = recorded(f"""
        import subprocess
        before = os.environ["PYTHONPATH"]
        child = {FIB!r} + "fib(20); import sitecustomize; assert sitecustomize.MARK"
        with laptime.record("run.lap", trace=True):
            subprocess.run(["sh", "-c", '"$0" -c "$1"', sys.executable, child], check=True)
        assert os.environ["PYTHONPATH"] == before
    """)
    assert functions["fib"]["calls"] == FIB_20_CALLS


def test_a_child_that_outlives_the_trace_is_cut_off_at_its_end():
    functions = recorded(f"""
        {FIB}
        def before(): pass
        with laptime.record("run.lap", trace=True):
            (ready, tell), (wait, go) = os.pipe(), os.pipe()
            if (child := os.fork()) == 0:
                before(); os.write(tell, b"x"); os.read(wait, 1); fib(20)
                hooked = sys.getprofile() if sys.version_info < (3, 12) else sys.monitoring.get_tool(4)
                os._exit(0 if hooked is None else 1)
            os.read(ready, 1)
        os.write(go, b"x")
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert calls(functions, "before", "fib") == [1, None]


def test_c_calls_are_optional():
    code = """
        import math
        class Bag(list): pass
        def key(x): return math.sqrt(x)
        def work():
            bag = Bag(); append = bag.append
            for n in range(7): append(n); bag.append(n)
            sorted(bag, key=key); time.sleep(0.1)
            try: math.sqrt(-1)
            except ValueError: pass
        with laptime.record("run.lap", trace=True, c_calls=%s): work()
    """
    assert set(recorded(code % False)) == {"work", "key"}
    os.rename("run.lap", "old.lap")
    functions = recorded(code % True)
    assert calls(functions, "list.append", "math.sqrt", "sorted", "time.sleep", "key") == [14, 15, 1, 1, 14]
    assert functions["time.sleep"]["self_s"] >= 0.1 > functions["work"]["self_s"]
    assert functions["sorted"]["total_s"] >= functions["key"]["total_s"]
    assert (functions["sorted"]["file"], functions["sorted"]["line"]) == (None, None)


FILTERED = """
    import json
    def leaf(value): return 1
    def middle(): json.dumps([object()], default=leaf)
    def top(): middle()
    top()
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--exclude", "json"], [1, 1, None, None, 1]),
        (["--exclude", "json.encoder"], [1, 1, 1, None, 1]),
        (["--include", "json", "--exclude", "json.encoder,js"], [None, None, 1, None, None]),
        (["--include", "__main__", "--include", "json.encoder"], [1, 1, None, 1, 1]),
        (["--depth", "2"], [1, 1, None, None, None]),
        (["--depth", "3", "--exclude", "json"], [1, 1, None, None, 1]),
    ],
)
def test_filters(options, expected):
    assert calls(traced(FILTERED, *options), "top", "middle", "dumps", "JSONEncoder.encode", "leaf") == expected
    assert len(report()["tracing"]["filters"]) == 1


def test_what_one_trace_has_filtered_out_is_there_in_the_next_and_traces_nest():
    functions = recorded("""
        import json
        with laptime.record("first.lap", trace=True, exclude="json"): json.dumps(1)
        with laptime.record("run.lap", trace=True):
            json.dumps(1)
            with laptime.record("inner.lap", trace=True): json.loads("1")
            with laptime.record("untraced.lap"): json.dumps(1)
    """)
    assert calls(functions, "dumps", "loads") == [2, None]
    assert calls(functions_by_name("inner.lap"), "dumps", "loads") == [None, 1]
    assert report("first.lap")["functions"] == report("untraced.lap")["functions"] == []


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_count_their_own_calls_as_the_tracer_does(seed):
    chance = random.Random(seed)
    ways = ["f{}()", "[*g{}()]", "next(g{}(), 0)", "attempt(f{})", "sorted([1], key=lambda _: f{}())"]
    code = "import collections, json\nseen = collections.Counter()\n"
    code += "def attempt(f):\n try: f()\n except KeyError: pass\n"
    for n in range(14):
        for kind in "fg":
            body = [chance.choice(ways).format(chance.randrange(n + 1, 14)) for _ in range(3 if n < 13 else 0)]
            body += ["yield 1"] * (2 if kind == "g" else 0)
            chance.shuffle(body)
            body += ["raise KeyError"] * (chance.random() < 0.1)
            code += f"def {kind}{n}():\n seen['{kind}{n}'] += 1\n" + "".join(f" {line}\n" for line in body)
    code += "for _ in range(50): attempt(f0); attempt(f1)\njson.dump(seen, open('seen.json', 'w'))"
    functions = traced(code, *["--c-calls"] * (seed % 2))
    seen = json.loads(Path("seen.json").read_text())
    assert dict(zip(seen, calls(functions, *seen), strict=True)) == seen
    script = next(
        entry for entry in report()["functions"] if entry["name"] == "<module>" and entry["module"] == "__main__"
    )
    assert sum(entry["self_s"] for entry in report()["functions"]) == pytest.approx(script["total_s"])


def test_it_lives_beside_coverage_and_a_debugger():
    Path("covered.py").write_text("def covered(n):\n    if n:\n        return 1\n    return 0\n")
    functions = recorded("""
        import coverage, io, pdb
        from covered import covered
        measure = coverage.Coverage(data_file=None); measure.start()
        with laptime.record("run.lap", trace=True):
            covered(1); measure.stop()
            output = io.StringIO()
            debugger = pdb.Pdb(stdin=io.StringIO("p n + 41\\nstep\\ncontinue\\n"), stdout=output, nosigint=True)
            debugger.use_rawinput = False
            debugger.runcall(covered, 1); covered(0)
        assert measure.get_data().lines(os.path.abspath("covered.py")) == [2, 3]
        assert "42" in output.getvalue()
    """)
    assert functions["covered"]["calls"] == 3


def test_it_lives_beside_cprofile_or_says_why_not():
    result = python(f"""
        import cProfile, pstats
        {FIB}
        with cProfile.Profile() as profile, laptime.record("run.lap", trace=True): fib(20)
        print(max(counts[1] for counts in pstats.Stats(profile).stats.values()))
        with laptime.record("pushed.lap", trace=True), cProfile.Profile(): fib(2)
    """)
    assert result.stdout == f"{FIB_20_CALLS}\n"
    if sys.version_info >= (3, 12):
        assert (result.stderr, functions_by_name()["fib"]["calls"]) == ("", FIB_20_CALLS)
    else:
        refusal, displacement = result.stderr.splitlines()
        assert "running without tracing: another profiler is running" in refusal
        assert "another profiler took the tracer's place" in displacement


def test_a_killed_program_keeps_every_call():
    code = f"{FIB}def last(): fib(20); time.sleep(0.5); os.kill(os.getpid(), 9)\nlast()"
    assert cli("run", "-o", "run.lap", "--trace", write_script(code)).returncode == -signal.SIGKILL
    functions = functions_by_name()
    assert functions["fib"]["calls"] == FIB_20_CALLS
    assert functions["last"]["total_s"] > 0.25


def test_when_the_monitor_is_killed_the_program_runs_on_and_the_trace_opens():
    process = start_run(f"{FIB}fib(20); laptime.open('run.lap'); print(flush=True); input(); print(fib(31))", "--trace")
    os.kill(monitor_pid(), signal.SIGKILL)
    output, errors = process.communicate("\n")
    assert (process.returncode, output) == (0, "1346269\n")
    assert errors.count("tracing has stopped") == 1
    assert functions_by_name()["fib"]["calls"] == FIB_20_CALLS
    assert "The trace is cut short" in cli("report", "run.lap").stdout


def test_a_short_trace_whose_monitor_is_killed_says_so():
    result = python(f"""{FIB}
import glob
with laptime.record("run.lap", trace=True):
    fib(5), laptime.open("run.lap")
    monitor = int(glob.glob("run.lap/monitor-*")[0].rpartition("-")[2].partition(".")[0])
    os.kill(monitor, 9), time.sleep(0.3), fib(5)
""")
    assert result.returncode == 0 and "monitor" in result.stderr
    assert "The trace is cut short" in cli("report", "run.lap").stdout


def test_a_hook_that_runs_out_of_memory_ends_the_trace_and_not_the_program():
    result = python("""
        import resource
        def named(): return 5
        named.__code__ = named.__code__.replace(co_qualname="n" * 100 * MIB)
        with laptime.record("run.lap", trace=True):
            # There is room for one more copy of the name, and the tracer makes two.
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + 150 * MIB, resource.RLIM_INFINITY))
            print(named())
    """)
    assert (result.returncode, result.stdout) == (0, "5\n")
    assert "tracing has stopped in this process (out of memory)" in result.stderr
    assert any("tracing stopped early" in note["detail"] for note in report()["notes"])


@pytest.mark.parametrize("start", ["", "first.switch()"], ids=["new", "older"])
@pytest.mark.parametrize("c_calls", [False, True])
def test_a_greenlets_time_does_not_run_while_it_is_suspended(start, c_calls):
    pytest.importorskip("greenlet")
    result = python(f"""
        import greenlet, threading
        took, events = [], []
        def heavy():
            while True:
                main.switch()
                began = time.monotonic()
                while time.monotonic() < began + 0.03: pass
                took.append(time.monotonic() - began)
                second.switch()
        def light():
            while True: first.switch()
        def drive():
            for _ in range(8): first.switch()
        def work():
            global main, first, second
            main, first, second = greenlet.getcurrent(), greenlet.greenlet(heavy), greenlet.greenlet(light)
            {start}
            greenlet.settrace(own := lambda event, _: events.append(event))
            with laptime.record("run.lap", trace=True, c_calls={c_calls}):
                drive()
            answer([sum(took), len(events), greenlet.gettrace() is own])
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    """)
    assert result.stderr == ""
    took, events, is_restored = json.loads(result.stdout)
    functions = functions_by_name()
    assert functions["heavy"]["total_s"] == pytest.approx(took, rel=0.2)
    assert functions["light"]["total_s"] + functions["drive"]["total_s"] < took / 4
    assert (functions["light"]["calls"], functions["drive"]["calls"], events > 25, is_restored) == (1, 1, True, True)


def test_past_the_size_limit_tracing_stops_and_the_program_runs_on(monkeypatch):
    monkeypatch.setenv("LAPTIME_TRACE_LIMIT_MIB", "1")
    result = cli("run", "-o", "run.lap", "--trace", write_script(f"{FIB}print(fib(32))"))
    assert (result.returncode, result.stdout) == (0, "2178309\n")
    (message,) = complaints(result.stderr)
    assert "tracing has stopped at the limit of 1.00 MiB" in message
    assert "tracing has stopped" in cli("report", "run.lap").stdout
    assert 100_000 < functions_by_name()["fib"]["calls"] < 7_000_000
    assert sum(file.stat().st_size for file in Path("run.lap").iterdir()) < 20 << 20


def test_a_long_trace_is_whole_small_and_no_io_of_the_program():
    functions = traced(f"{FIB}with laptime.lap('work'): fib(30)")
    assert functions["fib"]["calls"] == 2_692_537
    (file,) = Path("run.lap").glob("tracer-*")
    assert file.stat().st_size < 4 * 2 * 2_692_537
    assert report()["laps"][-1]["write_bytes"] == 0


def test_a_command_without_python_says_that_nothing_was_traced():
    result = cli("run", "-o", "run.lap", "--trace", "true")
    assert "no Python code was traced" in result.stderr
    assert (report()["functions"], report()["tracing"]) == ([], None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--depth", "2"], "add --trace"),
        (["--trace", "--depth", "0"], "must be 1 or more"),
        (["--trace", "--include", "numpy.*"], "no module's name"),
        (["--trace", "--exclude", ",".join(f"module{n}" for n in range(999))], "over 4 kB"),
    ],
)
def test_bad_filters_are_refused_before_anything_runs(options, cause):
    result = cli("run", "-o", "run.lap", *options, "true")
    assert (result.returncode, cause in result.stderr, Path("run.lap").exists()) == (2, True, False)


def test_bad_arguments_of_record_name_their_cause(monkeypatch):
    with pytest.raises(ValueError, match="add trace=True"):
        laptime.record(depth=2)
    with pytest.raises(TypeError, match="by name"):
        laptime.record(trace=True, include=[json])
    monkeypatch.setenv("LAPTIME_TRACE_LIMIT_MIB", "2G")
    with pytest.raises(ValueError, match="LAPTIME_TRACE_LIMIT_MIB is '2G'"):
        laptime.record(trace=True)


def test_a_module_is_traced_without_runpy():
    Path("tool.py").write_text(textwrap.dedent("def main(): pass\nmain()"))
    subprocess.run([sys.executable, "-m", "laptime", "run", "-o", "run.lap", "--trace", "-m", "tool"], check=True)
    assert sorted(functions_by_name()) == ["<module>", "main"]


def test_a_traced_cell_shows_its_own_functions_with_their_cells_and_lines(start_kernel):
    kernel = start_kernel()
    kernel.run(f"x = 1\n{FIB}")
    kernel.run("%load_ext laptime")
    cell = "%%laptime trace\n\ndef twice():\n    print(fib(20), fib(20))\ntwice()\n6 * 7"
    assert kernel.displays(cell, "execute_result") == [{"text/plain": "42"}]
    functions = {
        (entry["name"], entry["file"], entry["line"]): entry["calls"] for entry in kernel.report()["functions"]
    }
    assert functions == {("fib", "In[1]", 2): 2 * FIB_20_CALLS, ("twice", "In[3]", 3): 1, ("<module>", "In[3]", 1): 1}

    (view,) = kernel.displays("%%laptime trace\nfib(2)")
    assert view["text/plain"].startswith("4 calls of 2 functions")
    assert "Tracing added at least" in view["text/plain"]
    assert "43,782" in kernel.displays("%laptime calls --cells 3")[0]["text/plain"]


def test_a_traced_cell_fails_like_any_other_and_ends_its_trace(start_kernel):
    kernel = start_kernel()
    kernel.run(f"%load_ext laptime\nimport time\n{FIB}")
    assert kernel.run("%%laptime trace\nfib(1); raise ValueError('mine')") == "mine"
    # In pieces, since Python sees a signal that comes just before a sleep only after it.
    kernel.start("%%laptime trace\nfib(1); print(flush=True)\nwhile True: time.sleep(0.1)")
    kernel.manager.interrupt_kernel()
    assert kernel.next_reply()["content"]["ename"] == "KeyboardInterrupt"
    assert "trace on" in kernel.run("%%laptime trace\nimport asyncio; await asyncio.sleep(0)")
    assert "must be 1 or more" in kernel.run("%%laptime trace --depth 0\nfib(5)")
    kernel.run("fib(5)")
    result = kernel.report()
    assert [entry["calls"] for entry in result["functions"] if entry["name"] == "fib"] == [2]
    assert [lap["status"] for lap in result["laps"][1:3]] == ["error", "interrupted"]


def test_workers_from_before_the_trace_are_said_to_be_missing(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport multiprocessing, work\npool = multiprocessing.get_context('fork').Pool(1)")
    assert "not traced, and 1 worked during it" in kernel.run("%%laptime trace\npool.apply(work.burn, [0.2])")
    assert kernel.run("%%laptime trace\n6 * 7;") == ""
    assert kernel.displays("%%laptime trace\n6 * 7;", "execute_result") == []


def test_several_cells_are_traced_as_one_without_the_kernels_frames(start_kernel):
    kernel = start_kernel()
    kernel.run(f"%load_ext laptime\nimport asyncio, json\n{FIB}")
    kernel.run("%laptime trace on --exclude asyncio,_weakrefset,weakref")
    for cell in ["print(fib(20))", "async def task(): fib(20)\nawait asyncio.create_task(task())", "1 / 0", "[1, 2]"]:
        kernel.run(cell)
    (view,) = kernel.displays("%laptime trace off")
    assert "43,782" in view["text/plain"]
    assert {entry["module"] for entry in kernel.report()["functions"]} == {"__main__"}
    assert "no cells are being traced" in kernel.run("%laptime trace off")
