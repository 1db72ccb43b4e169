"""The lines that plain monitoring finds, from stacks that it samples from outside."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import laptime
import pytest
from support import LAPTIME, MIB, cli, python, record, report, start_run, wait_for, with_mounts, write_script

# As a container's seccomp filter does, for laptime and all that it starts.
WITHOUT_READS = [
    sys.executable,
    "-c",
    "import os, sys, work; work.deny_system_call(310, 270); os.execvp(sys.argv[1], sys.argv[1:])",
]


def lines(result=None):
    return {line["code"]: line for line in (result or report())["lines"]}


def test_lines_have_their_times_as_estimates():
    _, (computing, sleeping) = record("""
        def work():
            compute(1.5)
        began = time.monotonic()
        work()
        middle = time.monotonic()
        time.sleep(1)
        answer([middle - began, time.monotonic() - middle])
    """)
    result = report()
    found = lines(result)
    assert found["work()"]["total_s"] == pytest.approx(computing, abs=0.3)
    assert found["work()"]["self_s"] < 0.2
    sleep = found["time.sleep(1)"]
    assert (sleep["line"], sleep["waiting_s"]) == (9, pytest.approx(sleeping, abs=0.3))
    assert {"self_s", "share"} <= set(sleep["estimated"])
    assert (sleep["python_s"], sleep["native_s"], result["profile"]) == (None, None, None)
    assert sum(line["share"] for line in result["lines"]) == pytest.approx(1)
    assert result["stack_sampling"]["samples"] > 10 * result["stack_sampling"]["torn"]
    assert "time.sleep(1)" in set(laptime.open("run.lap").lines.code)
    assert "Slowest lines" in cli("report", "run.lap").stdout


def test_the_wait_for_a_core_is_waiting():
    record("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        def spin():
            while time.thread_time() < 1: pass
        for pid in [fork(spin) for _ in range(3)]:
            os.waitpid(pid, 0)
    """)
    line = lines()["while time.thread_time() < 1: pass"]
    assert (line["running_s"], line["waiting_s"] > 4) == (pytest.approx(3, rel=0.25), True)


def test_the_program_gets_no_thread_no_signal_and_no_pause():
    _, (threads, switches, slept) = record("""
        import ctypes, resource
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        slept = ctypes.CDLL(None).usleep(1_000_000) == 0
        answer([len(os.listdir("/proc/self/task")), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before, slept])
    """)
    assert (threads, switches < 4, slept) == (1, True, True)
    assert any("usleep" in code for code in filter(None, lines()))


def test_memory_is_tied_to_the_line_that_took_it():
    record("""
        time.sleep(0.3)
        kept = [(b"x" * MIB, time.sleep(0.002)) for _ in range(200)]
        compute(0.5)
        for _ in range(3):
            len([(b"y" * MIB, time.sleep(0.003)) for _ in range(100)])
            time.sleep(0.3)
    """)
    grown = {}
    for line in report()["lines"]:
        grown[(line["code"] or "")[:4]] = grown.get((line["code"] or "")[:4], 0) + line["memory_growth_bytes"] / MIB
    assert grown["kept"] == pytest.approx(200, rel=0.2)
    assert grown["len("] == pytest.approx(100, rel=0.35)


def test_code_that_a_library_makes_from_text_belongs_to_the_line_that_called_it():
    loop = "while time.time() < end: dataclasses.make_dataclass('A', 'abc')"
    Path("job.py").write_text(f"import dataclasses, time\nend = time.time() + 1\n{loop}")
    assert cli("run", "-o", "run.lap", "job.py").returncode == 0
    assert {Path(line["file"]).name for line in report()["lines"]} == {"job.py"}


def test_threads_and_children_of_any_kind_have_their_lines():
    Path("child.py").write_text("import time\ntime.sleep(1.2)\n")
    record("""
        import subprocess, threading
        def in_thread():
            time.sleep(1.3)
        def in_fork():
            time.sleep(1.4)
        pid = fork(in_fork)
        threading.Thread(target=in_thread).start()
        subprocess.run(f"env -i {sys.executable} child.py", shell=True)
        os.waitpid(pid, 0)
    """)
    found = lines()
    assert [found[f"time.sleep({seconds})"]["self_s"] > 0.5 for seconds in (1.2, 1.3, 1.4)] == [True] * 3


def test_a_pools_workers_wait_in_their_tasks_and_not_in_the_line_that_forked_them():
    record("""
        import multiprocessing
        def fetch():
            time.sleep(1.5)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.apply(fetch)
    """)
    found = lines()
    assert found["time.sleep(1.5)"]["waiting_s"] > 0.8
    assert sum(line["waiting_s"] for code, line in found.items() if "Pool(4)" in (code or "")) < 1


def test_programs_that_exec_fork_and_end_all_the_time_harm_nothing():
    Path("again.py").write_text(
        "import os, sys, threading, time\n"
        "threading.Thread(target=time.sleep, args=(0.01,)).start()\n"
        "if os.fork() == 0:\n    time.sleep(0.02)\n    os._exit(0)\n"
        "time.sleep(0.03)\n"
        "if left := int(sys.argv[1]):\n"
        "    os.execvp('sh', ['sh', '-c', f'sleep 0.02; exec {sys.executable} -S again.py {left - 1}'])\n"
        "time.sleep(2)\n"
    )
    done = cli("run", "-o", "run.lap", "--interval", "0.005", "again.py", "30")
    assert (done.returncode, done.stderr.count("\n")) == (0, 1), done.stderr
    result = report()
    assert lines(result)["time.sleep(2)"]["self_s"] > 1
    assert not [note for note in result["notes"] if "stacks" in note["topic"]]


def test_a_crash_has_its_stack():
    code = "def inner():\n    time.sleep(0.8), os.abort()\ninner()"
    done = cli("run", "-o", "run.lap", write_script(code))
    assert done.returncode == -signal.SIGABRT
    assert [(frame["function"], frame["line"]) for frame in report()["death"]["stack"]] == [
        ("inner", 4),
        ("<module>", 5),
    ]
    assert "os.abort()" in cli("report", "run.lap").stdout


def footer(kernel, code):
    return "\n".join(shown["text/plain"] for shown in kernel.displays(code))


def test_a_footer_names_the_slowest_line_and_the_one_that_took_the_memory(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport time\ndef nap():\n    time.sleep(1.2)")
    for _ in range(2):
        shown = footer(kernel, "x = 1\nnap()\ny = 2")
        assert "Line 2 took ~" in shown
        assert "in line 4 of In[1]: time.sleep(1.2)" in shown
    assert "Line 4 took ~" in footer(kernel, "%%time\n\nx = 1\ntime.sleep(1.2)")
    shown = footer(kernel, "time.sleep(0.3)\nheld = [(b'<' * (1 << 20), time.sleep(0.004)) for _ in range(300)]")
    assert "Line 2 added ~" in shown
    assert "Line" not in footer(kernel, "x = 1\ny = 2")
    assert {line["file"] for line in kernel.report()["lines"]} >= {"In[1]", "In[3]", "In[4]"}


def test_magics_and_shell_commands_are_shown_as_they_were_typed(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport time")
    typed = [r"""!sleep 0.9; echo "it's" \\ >/dev/null""", "out = !sleep 0.4", "%timeit -n1 -r1 -q time.sleep(0.4)"]
    assert f"): {typed[0]}" in footer(kernel, "\n".join(typed))
    assert "Line" not in footer(kernel, "%%sh -s one\nsleep 0.7")
    kernel.run("%%laptime profile\n!sleep 0.3")
    assert set(lines(kernel.report())) >= {*typed, "%%sh -s one", "!sleep 0.3"}


def stacks_check(launcher=()):
    checks = json.loads(cli("doctor", "--json", launcher=launcher).stdout)["checks"]
    return next(check for check in checks if check["name"] == "Python stacks")


def test_code_that_shows_a_cells_error_is_not_stored_as_the_cell(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport time")
    kernel.run("class Slow(Exception):\n    def __str__(self):\n        time.sleep(0.5)\n        return ''")
    kernel.run("raise Slow")
    assert "time.sleep(0.5)" in lines(kernel.report())
    assert not any(b"class InteractiveShell" in file.read_bytes() for file in Path("state").glob("*.lap/*.lapdata"))


def test_where_reading_is_denied_all_else_goes_on_and_doctor_has_the_remedy():
    laps, _ = record("with laptime.lap('work'):\n    burn(1)", launcher=WITHOUT_READS)
    assert (laps["work"]["cpu_s"], report()["lines"]) == (pytest.approx(1, abs=0.2), [])
    assert "SYS_PTRACE" in cli("stacks", "run.lap").stderr
    check = stacks_check(WITHOUT_READS)
    assert (check["available"], "--cap-add SYS_PTRACE" in check["remedy"]) == (False, True)
    assert stacks_check()["available"]


def test_stacks_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("LAPTIME_STACKS", "0")
    record("time.sleep(0.5)  # a secret")
    assert (report()["lines"], stacks_check()["remedy"]) == ([], "unset LAPTIME_STACKS")
    assert not any(b"a secret" in file.read_bytes() for file in Path("run.lap").iterdir())


@pytest.fixture
def as_under_yama():
    """The monitor may not read, and only finds Yama's setting. Linux still lets an ancestor open /proc/PID/mem."""
    folder = "/proc/sys/kernel"
    setup = f"mkdir -p kernel/yama && cp -r {folder}/random {folder}/osrelease kernel && chmod -R u+w kernel"
    return [
        *with_mounts(f"{setup} && echo 1 >kernel/yama/ptrace_scope && mount --bind kernel {folder}"),
        *WITHOUT_READS,
    ]


FAMILY = """
import subprocess, sys, time
child = subprocess.Popen(["sh", "-c", f"{sys.executable} -c 'import time; time.sleep(2.5)'; true"])
time.sleep(2.5)
child.wait()
"""


def check_family(result):
    assert lines(result)["time.sleep(2.5)"]["self_s"] > 1
    assert any(line["file"] == "<string>" and line["self_s"] > 1 for line in result["lines"])


def test_under_yama_ancestors_lend_the_memory(as_under_yama, start_kernel):
    record(FAMILY, launcher=as_under_yama)
    check_family(report())
    kernel = start_kernel(launcher=as_under_yama)
    kernel.run("%load_ext laptime")
    kernel.run(FAMILY)
    check_family(kernel.report())
    assert python("with laptime.record('own.lap'):\n    time.sleep(2)", launcher=as_under_yama).returncode == 0
    assert lines(report("own.lap"))["time.sleep(2)"]["self_s"] > 1


WAITS_TO_BE_TOLD = """
import subprocess
child = subprocess.Popen([sys.executable, "-c", "while True: pass"])
print(flush=True)
sys.stdin.readline()
child.kill()
"""


def test_a_running_process_is_recorded_for_a_while_or_to_its_end():
    if not stacks_check()["detail"].startswith("of Python"):
        pytest.skip("Yama forbids it")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, write_script(WAITS_TO_BE_TOLD)], **pipes) as job:
        job.stdout.readline()
        assert cli("run", "-o", "run.lap", "--pid", str(job.pid), "--duration", "2").returncode == 0
        result = report()
        assert (result["recording"]["status"], result["total"]["wall_s"]) == ("ok", pytest.approx(2, abs=0.5))
        assert 0.3 < result["total"]["cpu_s"] < result["total"]["wall_s"] + 0.2
        assert result["total"]["run_queue_wait_s"] < result["total"]["wall_s"]
        assert lines(result)["sys.stdin.readline()"]["waiting_s"] > 1
        for name, stop in [("stopped.lap", lambda: recorder.terminate()), ("ended.lap", job.stdin.close)]:
            command = [LAPTIME, "run", "-o", name, "--pid", str(job.pid)]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
                assert f"recording process {job.pid}" in recorder.stderr.readline()
                assert job.poll() is None
                stop()
                assert recorder.wait(30) == 0
            assert report(name)["death"] is None
    assert job.returncode == 0


def test_top_shows_a_live_recording_in_a_terminal_until_it_ends():
    job = start_run(
        "with laptime.lap('busy'):\n    print(flush=True)\n    while not os.path.exists('stop'): compute(0.1)"
    )
    with job:
        try:
            now = wait_for(lambda: (now := json.loads(cli("top", "run.lap", "--json").stdout))["time_s"] > 2 and now)
            assert (now["status"], now["lap"], now["hang"]) == ("running", "busy", None)
            assert now["hosts"][0]["cpu_cores"] > 0.1
            assert now["lines"][0]["function"] == "compute"
            screen, terminal = os.openpty()
            top = subprocess.Popen([LAPTIME, "top", "run.lap"], stdout=terminal, env=os.environ | {"TERM": "xterm"})
            shown = b""
            while shown.count(b"busy has run for") < 2:
                shown += os.read(screen, 65536)
        finally:
            Path("stop").touch()
    while b"\x1b[?25h" not in shown:  # the cursor is back
        shown += os.read(screen, 65536)
    assert (top.wait(30), b"Slowest lines" in shown) == (0, True)
    os.close(screen)
    os.close(terminal)
