import os
import signal
import subprocess
import sys
from pathlib import Path

import laptime
import pytest
from kills import seconds_lost
from support import (
    LAPTIME,
    MIB,
    cli,
    complaints,
    is_running,
    laps_by_name,
    monitor_pid,
    python,
    record,
    recordings,
    report,
    start_run,
    wait_for,
    with_mounts,
    write_script,
)

FILL_MEMORY = """
    with laptime.lap("fine"):
        pass
    with laptime.lap("greedy"):
        hoard = []
        while True:
            hoard.append(allocate(10))
            time.sleep(0.03)
"""


def test_an_out_of_memory_kill_names_the_lap_and_shows_the_climb(within_400_mib):
    result = cli("run", "-o", "run.lap", write_script(FILL_MEMORY), launcher=within_400_mib)
    assert result.returncode == -signal.SIGKILL
    assert "greedy died after" in result.stderr
    assert report()["limits"]["memory_bytes"] == 400 * MIB
    death = report()["death"]
    assert (death["lap"], death["cause"]) == ("greedy", "out-of-memory")
    assert death["memory_bytes"] == sorted(death["memory_bytes"])
    assert death["memory_bytes"][0] < 100 * MIB < 360 * MIB < death["memory_bytes"][-1]
    assert "it ran out of memory" in cli("report", "run.lap").stdout
    (own,) = (frame for frame in death["stack"] if frame["file"].endswith("script.py"))
    assert own["code"] in ("hoard.append(allocate(10))", "time.sleep(0.03)")
    assert own["code"] in cli("stacks", "run.lap").stdout


def test_the_restarted_kernel_says_once_that_the_last_ran_out_of_memory(start_kernel, within_400_mib):
    kernel = start_kernel(launcher=within_400_mib)
    kernel.run("%load_ext laptime\nimport laptime, time\nfrom work import *")
    kernel.client.execute("hoard = []\nwhile True: hoard.append(allocate(10)); time.sleep(0.03)")
    wait_for(lambda: not is_running(monitor_pid(recordings()[0])))
    message = start_kernel().run("%load_ext laptime")
    assert "In[2] (hoard = []) died after" in message
    assert "ran out of memory" in message
    assert "of 400 MiB allowed" in message
    assert start_kernel().run("%load_ext laptime") == ""


def test_if_the_monitor_dies_too_the_climb_is_still_there():
    process = start_run("""
        with laptime.lap("greedy"):
            hoard = [(allocate(40), time.sleep(0.15)) for _ in range(6)]
            time.sleep(0.4)
            answer("ready")
            time.sleep(60)
    """)
    monitor = monitor_pid()
    wait_for(lambda: laptime.open("run.lap").samples.peak_unreclaimable_bytes.max() > 240 * MIB)
    os.kill(monitor, signal.SIGKILL)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not is_running(monitor))
    assert report()["death"]["lap"] == "greedy"
    assert report()["death"]["memory_bytes"][-1] > 240 * MIB


def test_a_killed_worker_dies_alone():
    laps, _ = record("""
        def worker():
            with laptime.lap("worker"):
                data = allocate(100)
                time.sleep(0.5)
                os.kill(os.getpid(), 9)
        with laptime.lap("main"):
            os.waitpid(fork(worker), 0)
            time.sleep(2)
    """)
    assert (laps["main"]["status"], laps["worker"]["status"]) == ("ok", "died")
    assert 0.5 <= laps["worker"]["wall_s"] < laps["main"]["wall_s"] - 1
    assert laps["worker"]["peak_memory_bytes"] > 100 * MIB
    assert report()["death"] is None


def test_a_killed_monitor_is_told_once_and_laps_go_on():
    process = start_run("answer('ready'); input()\nwith laptime.lap('later'): burn(0.1)\nsys.exit(5)")
    monitor = monitor_pid()
    os.kill(monitor, signal.SIGKILL)
    wait_for(lambda: not is_running(monitor))
    _, stderr = process.communicate("\n")
    assert process.returncode == 5
    (message,) = complaints(stderr)
    assert "the monitor has ended" in message
    assert laps_by_name()["later"]["cpu_s"] >= 0.1
    assert report()["lost"] == {"unfinished_files": 1}
    assert len(laptime.open("run.lap").samples) > 0


def test_a_full_disk_stops_the_recording_and_nothing_else():
    Path("disk").mkdir()
    script = write_script("""
        with laptime.lap("kept"):
            pass
        with laptime.lap("cut"):
            try:
                open("disk/filler", "wb", buffering=0).write(bytes(MIB))
            except OSError:
                pass
            for _ in range(500):
                with laptime.lap("filling"):
                    time.sleep(0.003)
        print("done")
        sys.exit(6)
    """)
    run_and_copy = ["sh", "-c", '"$@"; code=$?; cp -r disk/run.lap .; exit $code', "sh"]
    launcher = [*with_mounts("mount -t tmpfs -o size=256k none disk"), *run_and_copy]
    result = cli("run", "-o", "disk/run.lap", "--interval", "0.005", script, launcher=launcher)
    assert (result.returncode, result.stdout) == (6, "done\n")
    (message,) = complaints(result.stderr)
    assert "No space left on device" in message
    laps = laps_by_name()
    assert (laps["kept"]["status"], laps["cut"]["status"]) == ("ok", None)
    assert report()["lost"]["write_failures"] >= 1
    assert report()["death"] is None


def test_a_file_size_limit_kills_nothing():
    launcher = ["sh", "-c", 'ulimit -f 16 && exec "$@"', "sh"]
    result = cli("run", "-o", "run.lap", "--interval", "0.001", "sh", "-c", "sleep 2; exit 6", launcher=launcher)
    assert result.returncode == 6
    (message,) = complaints(result.stderr)
    assert "File too large" in message


def test_a_read_only_folder_leaves_the_program_running():
    Path("disk").mkdir()
    launcher = with_mounts("mount -t tmpfs -o ro none disk")
    code = "with laptime.lap('work'): print('done')\nsys.exit(4)"
    for result in (
        cli("run", "-o", "disk/run.lap", write_script(code), launcher=launcher),
        python(f"with laptime.record('disk/run.lap'): exec({code!r})", launcher),
    ):
        assert (result.returncode, result.stdout) == (4, "done\n")
        (message,) = result.stderr.splitlines()
        assert "running without recording: cannot write to disk/run.lap (Read-only file system)" in message


def test_an_existing_output_is_never_overwritten():
    record("")
    before = {file: file.read_bytes() for file in Path("run.lap").iterdir()}
    refused = cli("run", "-o", "run.lap", "touch", "started")
    assert (refused.returncode, Path("started").exists()) == (2, False)
    assert (
        refused.stderr == "laptime: run.lap exists already and is never overwritten; choose another name or remove it\n"
    )

    running = python("with laptime.record('run.lap') as recording: print(os.path.basename(recording.path))")
    assert running.stdout == "run-2.lap\n"
    assert running.stderr.count("never overwritten") == 1
    assert {file: file.read_bytes() for file in Path("run.lap").iterdir()} == before


@pytest.mark.parametrize(
    ("target", "code"), [("absent.py", 2), ("absent.ipynb", 2), ("absent", 127), ("data.txt", 126)]
)
def test_a_missing_target_is_named_and_leaves_no_recording(target, code):
    Path("data.txt").touch()
    result = cli("run", "-o", "run.lap", target)
    (message,) = result.stderr.splitlines()
    assert (result.returncode, target in message, Path("run.lap").exists()) == (code, True, False)


def test_a_hidden_proc_leaves_times_exact_and_the_rest_null():
    script = write_script("with laptime.lap('work'): burn(0.2)\nsys.exit(9)")
    result = cli("run", "-o", "run.lap", script, launcher=with_mounts("mount -t tmpfs none /proc"))
    assert result.returncode == 9
    (message,) = complaints(result.stderr)
    assert "/proc is hidden" in message
    work = laps_by_name()["work"]
    assert work["cpu_s"] == pytest.approx(0.2, abs=0.002)
    assert (work["read_bytes"], work["run_queue_wait_s"]) == (None, None)
    assert report()["total"]["cpu_s"] > 0.2
    assert laptime.open("run.lap").samples.memory_bytes.isna().all()


def test_a_program_that_closes_all_descriptors_keeps_its_own_files_clean():
    result = python("""
        with laptime.record("run.lap"):
            os.closerange(3, 100)
            files = [open(f"own-{index}", "w+") for index in range(20)]
            with laptime.lap("after"):
                pass
        for file in files:
            file.write("mine")
            file.close()
    """)
    assert result.returncode == 0
    assert {file.read_text() for file in Path().glob("own-*")} == {"mine"}
    assert "the program closed laptime's file" in result.stderr


def test_closed_standard_streams_are_not_taken_for_the_recording():
    command = [
        "sh",
        "-c",
        'exec "$@" <&- >&- 2>&-',
        "sh",
        LAPTIME,
        "run",
        "-o",
        "run.lap",
        sys.executable,
        "-c",
        "pass",
    ]
    assert subprocess.run(command, check=False).returncode == 0
    assert report()["lost"] == {}


def test_a_file_that_is_lost_or_cut_between_chunks_is_counted():
    record("with laptime.lap('work'): pass")
    (file,) = Path("run.lap").glob("process-*")
    whole = file.read_bytes()
    file.write_bytes(whole[: whole.rindex(b"\xf5LAP")])
    assert report()["lost"] == {"missing_bytes": len(whole) - file.stat().st_size}
    file.unlink()
    assert report()["lost"] == {"missing_bytes": len(whole)}
    assert "Part of the recording is lost" in cli("report", "run.lap").stdout


@pytest.mark.parametrize("seed", range(3))
def test_a_job_that_is_killed_at_any_moment_leaves_all_but_its_end(seed):
    # A busy machine holds the writers up. benchmarks/killing.py has the figures.
    lost = seconds_lost(seed, ".", after_running=3)
    assert lost.keys() == {"laps", "samples", *[[], ["calls"], ["profile"]][seed % 3]}
    assert lost["laps"] < 0.5
    assert max(lost.values()) < 2


@pytest.mark.parametrize("wait", ["laptime.open('run.lap')", "inner.__exit__(None, None, None)"], ids=["open", "stop"])
def test_neither_a_lap_nor_a_fork_waits_with_a_thread_for_a_stopped_monitor(wait):
    result = python(f"""
        import glob, signal, threading
        laptime.open
        with laptime.record("outer.lap"):
            inner = laptime.record("run.lap").__enter__()
            monitor = int(glob.glob("run.lap/monitor-*")[0].rpartition("-")[2].partition(".")[0])
            os.kill(monitor, signal.SIGSTOP)
            try:
                waiter = threading.Thread(target=lambda: {wait})
                waiter.start()
                time.sleep(0.2)
                with laptime.lap("empty"):
                    os.waitpid(fork(int), 0)
                time.sleep(0.05)
                answer(waiter.is_alive())
            finally:
                os.kill(monitor, signal.SIGCONT)
            waiter.join()
    """)
    assert (result.stdout, result.stderr) == ("true\n", "")


def test_a_monitor_with_another_layout_is_refused_and_laps_go_on():
    # The hash comes first in the channel, so this makes it that of another build.
    Path("monitor").write_text(f"""#!{sys.executable} -S
import os, sys
for link in os.scandir("/proc/self/fd"):
    if os.readlink(link).startswith("/memfd:"):
        os.pwrite(int(link.name), b"other", 0)
os.execv({laptime._session.MONITOR!r}, sys.argv)
""")
    Path("monitor").chmod(0o755)
    result = python("""
        laptime._session.MONITOR = os.path.abspath("monitor")
        with laptime.record("run.lap"), laptime.lap("work"):
            burn(0.05)
    """)
    (message,) = result.stderr.splitlines()
    assert "installed anew while this program ran" in message
    assert laps_by_name()["work"]["cpu_s"] >= 0.05


def test_a_deleted_folder_is_told_once():
    result = python("""
        import shutil
        with laptime.record("run.lap") as recording:
            shutil.rmtree(recording.path)
            for _ in range(3):
                with laptime.lap("lost"):
                    time.sleep(0.06)
        print("done")
    """)
    (message,) = result.stderr.splitlines()
    assert "run.lap was deleted or moved" in message
    assert result.stdout == "done\n"
