import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    LAPTIME,
    MIB,
    cli,
    is_running,
    monitor_pid,
    recordings,
    report,
    start_run,
    wait_for,
    write_notebook,
    write_script,
)

COUNT_INTERRUPTS = """
    import signal
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    print("ready", flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.5)
    sys.exit(40 + len(seen))
"""


@pytest.mark.parametrize(
    "target",
    [["script.py"], ["--", "script.py"], ["-m", "script"], ["--", "-m", "script"], [sys.executable, "script.py"]],
)
def test_arguments_input_output_and_exit_code_pass_through(target):
    write_script("answer([__name__, sys.argv[1:], input()]); sys.exit(3)")
    arguments = ["-o", "x", "--", "a b", "--interval", "$HOME", "--help"]
    result = cli("run", "-o", "run.lap", *target, *arguments, input="typed\n")
    assert (result.returncode, json.loads(result.stdout)) == (3, ["__main__", arguments, "typed"])
    assert report()["exit"] == {"code": 3, "signal": None}
    (lap,) = report()["laps"]
    assert (lap["kind"], lap["status"]) == ("command", "error")
    assert lap["source"].endswith("'a b' --interval '$HOME' --help")


def test_the_target_inherits_what_it_would_without_laptime():
    probe = "grep -E '^(Sig(Blk|Ign)|Cpus_allowed|Umask)' /proc/self/status; nice; ulimit -n; ls /proc/self/fd; env"
    bare = {"PATH": os.environ["PATH"]}
    plain = subprocess.run(["sh", "-c", probe], env=bare, capture_output=True, text=True, check=True).stdout
    recorded = cli("run", "-o", "run.lap", "sh", "-c", probe, env=bare).stdout
    (added,) = set(recorded.splitlines()) ^ set(plain.splitlines())
    assert added.startswith("LAPTIME_RECORDING=")


@pytest.mark.parametrize("ignored", [[], ["PIPE"], ["XFSZ", "INT", "HUP", "CHLD"]])
def test_the_target_inherits_ignored_and_blocked_signals(ignored):
    def prepare():
        for name in ignored:
            signal.signal(signal.Signals["SIG" + name], signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGPIPE])

    probe = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert cli("run", *probe, preexec_fn=prepare).stdout == subprocess.check_output(
        probe, preexec_fn=prepare, text=True
    )
    assert "IGNORED" not in cli("run", "env", preexec_fn=prepare).stdout


def test_a_closed_stream_stays_closed_and_gets_no_file_of_laptimes():
    result = cli("run", "-o", "run.lap", "sh", "-c", "test ! -e /proc/self/fd/2", preexec_fn=lambda: os.close(2))
    assert (result.returncode, report()["lost"]) == (0, {})


def test_a_files_ending_may_be_in_capitals():
    assert cli("run", write_script("sys.exit(5)", "SCRIPT.PY")).returncode == 5
    assert cli("run", write_notebook("print(6 * 7)", name="BOOK.IPYNB")).stdout == "42\n"


def test_a_small_commands_figures_hold_nothing_of_laptimes():
    cli("run", "-o", "run.lap", "dd", "if=/dev/zero", "of=/dev/null", "bs=1000", "count=500", "status=none")
    total = report()["total"]
    assert total["write_bytes"] == 500_000
    assert 500_000 <= total["read_bytes"] < 520_000  # the loader reads too
    assert MIB / 4 < total["peak_memory_bytes"] < 4 * MIB
    assert "peak_memory_bytes" not in total["estimated"]


def test_without_a_name_the_recording_is_private_and_in_the_default_folder():
    result = cli("run", "true")
    (path,) = recordings()
    assert str(path) in result.stderr
    assert {entry.stat().st_mode & 0o077 for entry in [path, *path.iterdir()]} == {0}


def test_the_environment_is_not_recorded(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    cli("run", "-o", "run.lap", "true")
    assert all(b"hunter2" not in file.read_bytes() for file in Path("run.lap").iterdir())


@pytest.mark.parametrize(("name", "status"), [("KILL", "died"), ("SEGV", "died"), ("TERM", "interrupted")])
def test_it_ends_by_the_targets_signal(name, status):
    number = signal.Signals["SIG" + name]
    assert cli("run", "-o", "run.lap", "sh", "-c", f"ulimit -c 0; kill -{name} $$").returncode == -number
    assert report()["exit"] == {"code": None, "signal": number}
    assert report()["laps"][0]["status"] == status


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_target_exactly_once(send):
    process = start_run(COUNT_INTERRUPTS)
    send(process.pid, signal.SIGINT)
    process.communicate()
    assert process.returncode == 41


def run_in_terminal(code):
    script = write_script(code)
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(LAPTIME, [LAPTIME, "run", "-o", "run.lap", script])
    shown = b""
    while b"ready" not in shown:
        shown += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(terminal)
    return code, shown


def test_ctrl_c_in_a_terminal_arrives_once():
    assert run_in_terminal(COUNT_INTERRUPTS)[0] == 41


def test_the_target_owns_the_terminal_and_ctrl_c_interrupts_its_lap():
    code, shown = run_in_terminal("""
        with laptime.lap("waiting"):
            print(os.isatty(0), os.tcgetpgrp(0) == os.getpgrp(), "ready", flush=True)
            time.sleep(60)
    """)
    assert (code, shown.split()[:2]) == (-signal.SIGINT, [b"True", b"True"])
    assert [lap["status"] for lap in report()["laps"]] == ["interrupted", "interrupted"]


def test_it_does_not_wait_for_a_daemon_and_leaves_no_monitor():
    result = cli("run", "-o", "run.lap", "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!")
    daemon = int(result.stdout)
    assert is_running(daemon)
    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not is_running(monitor_pid()))


def test_the_program_and_its_monitor_go_on_if_only_the_supervisor_is_killed():
    process = start_run("answer('ready'); input()\nwith laptime.lap('later'): pass")
    process.kill()
    process.wait()
    assert is_running(monitor_pid())
    process.communicate("\n")
    wait_for(lambda: not is_running(monitor_pid()))
    assert report()["lost"] == {"unfinished_files": 1}


def test_an_adopted_orphans_memory_counts():
    hold = f"({sys.executable} -c 'from work import *; data = allocate(100); time.sleep(1.2)' &)"
    cli("run", "-o", "run.lap", "sh", "-c", f"sleep 0.25; {hold}; {hold}; sleep 1.6")
    assert report()["total"]["peak_memory_bytes"] > 200 * MIB
