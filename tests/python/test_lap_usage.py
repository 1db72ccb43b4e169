"""Whose CPU time and I/O a lap gets: with strays, with laps beside it, and with laptime's own work."""

import json
import os
import subprocess
import sys

import pytest
from support import laps_by_name, python, record, report

BURNER = "[sys.executable, '-S', '-c', 'import time\\nwhile time.process_time() < 0.4: pass']"
STRAYS = {
    "background job": f"subprocess.run(['sh', '-c', '\"$@\" &', 'sh', *{BURNER}], stdout=subprocess.PIPE)",
    "double fork": "done, tell = os.pipe(); os.waitpid(fork(lambda: fork(lambda: (os.setsid(), burn(0.4)))), 0); "
    "os.close(tell); os.read(done, 1)",
    "ignored SIGCHLD": f"signal.signal(signal.SIGCHLD, signal.SIG_IGN); subprocess.run({BURNER}); "
    "signal.signal(signal.SIGCHLD, signal.SIG_DFL)",
}


@pytest.mark.parametrize("own_recording", [True, False], ids=["record", "run"])
@pytest.mark.parametrize("stray", STRAYS)
def test_a_child_that_nobody_reaps_counts_as_an_estimate(stray, own_recording):
    code = f"""
        import contextlib, signal, subprocess
        with laptime.record("run.lap") if {own_recording} else contextlib.nullcontext():
            with laptime.lap("stray"):
                {STRAYS[stray]}
            time.sleep(0.15)
            with laptime.lap("later"):
                burn(0.05)
    """
    python(code) if own_recording else record(code)
    laps = laps_by_name()
    assert laps["stray"]["cpu_s"] == pytest.approx(0.4, abs=0.07)
    assert "cpu_s" in laps["stray"]["estimated"]
    assert laps["later"]["cpu_s"] == pytest.approx(0.05, abs=0.01)
    assert 0.38 < report()["total"]["cpu_s"] < 0.8


def test_what_a_daemon_starts_with_the_programs_variables_is_no_orphan():
    """As slurmstepd does for srun."""
    for name in ("request", "reply"):
        os.mkfifo(name)
    serve = f"""if True:
        import json, subprocess, sys
        task = subprocess.Popen({BURNER}, env=json.load(open("request")))
        open("reply", "w").close()
        task.wait()
    """
    with subprocess.Popen([sys.executable, "-c", serve]):
        python("""
            import subprocess
            with laptime.record("run.lap"), laptime.lap("submit"):
                with open("request", "w") as request:
                    json.dump(dict(os.environ), request)
                subprocess.run(["cat", "reply"])
                time.sleep(1)
        """)
    assert laps_by_name()["submit"]["cpu_s"] < 0.1


def test_laps_in_threads_get_their_own_share_and_the_lap_around_them_all():
    record("""
        import threading
        inside, done = threading.Barrier(5), threading.Barrier(5)
        def work(name, task):
            with laptime.lap(name):
                inside.wait(), task(), done.wait()
        sink = os.open(os.devnull, os.O_WRONLY)
        tasks = [("computes", lambda: burn(0.2)), ("writes", lambda: os.write(sink, bytes(5000)))]
        tasks += [("sleeps", int)] * 3
        with laptime.lap("around"):
            threads = [threading.Thread(target=work, args=task) for task in tasks]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
    """)
    laps = report()["laps"][1:]
    assert len(laps) == 6
    for lap in laps:
        assert lap["cpu_s"] == pytest.approx(0.2 if lap["name"] in ("computes", "around") else 0, abs=0.02)
        assert lap["write_bytes"] == pytest.approx(5000 if lap["name"] in ("writes", "around") else 0, abs=2)
        assert lap["read_bytes"] == 0
        assert ("cpu_s" in lap["estimated"]) == (lap["name"] != "around")


def test_laps_in_asyncio_tasks_get_their_own_share_and_asyncio_is_left_as_it_was():
    laps, is_restored = record("""
        import asyncio
        plain = asyncio.Handle._run
        async def work(name, seconds):
            with laptime.lap(name):
                for _ in range(10):
                    await asyncio.sleep(0.001)
                    burn(seconds / 10)
                    asyncio.Handle._run = asyncio.Handle._run  # as a library does that takes its own patch back
        async def main():
            with laptime.lap("around"):
                await asyncio.gather(work("sleeps", 0), work("light", 0.05), work("heavy", 0.2))
            await asyncio.sleep(0)
        asyncio.run(main())
        answer(asyncio.Handle._run is plain)
    """)
    used = {name: laps[name]["cpu_s"] for name in ("sleeps", "light", "heavy", "around")}
    assert used == pytest.approx({"sleeps": 0, "light": 0.05, "heavy": 0.2, "around": 0.25}, abs=0.02)
    assert is_restored


def test_a_large_tree_is_counted_exactly_and_its_reading_is_billed_to_no_lap():
    result = python("""
        import subprocess, threading
        sleepers = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(40)]
        go, tell_go = os.pipe()
        def start_a_child():
            done, tell_done = os.pipe()
            fork(lambda: (burn(0.1), os.write(tell_done, b"x"), os.read(go, 1)))
            os.read(done, 1)
        time.sleep(0.3)
        with laptime.record("run.lap"):
            with laptime.lap("around"):
                before = time.process_time()
                for _ in range(300):
                    with laptime.lap("empty"):
                        pass
                answer(time.process_time() - before)
            with laptime.lap("new child"):
                thread = threading.Thread(target=start_a_child)
                thread.start(), thread.join()
        os.write(tell_go, b"x")
    """)
    laps = laps_by_name()
    assert laps["around"]["cpu_s"] < json.loads(result.stdout) / 3
    assert laps["new child"]["cpu_s"] == pytest.approx(0.1, abs=0.03)
    assert "cpu_s" not in laps["new child"]["estimated"]
