"""An orderly end is no death, and a death is told as it was."""

import pytest
from support import MIB, cli, laps_by_name, python, record, recordings, report, wait_for, write_script

ENDINGS = [
    ("os.execvp('sleep', ['sleep', '0.2'])", "ok"),
    ("os._exit(0)", "ok"),
    ("os._exit(3)", "error"),
    ("os.kill(os.getpid(), 15)", "interrupted"),
    ("os.kill(os.getpid(), 9)", "died"),
]


@pytest.mark.parametrize(("ending", "status"), ENDINGS)
def test_a_commands_open_lap_ends_as_the_command_does(ending, status):
    cli("run", "-o", "run.lap", write_script(f"with laptime.lap('last'): {ending}"))
    assert laps_by_name()["last"]["status"] == status
    assert (report()["death"] is not None) == (status == "died")


@pytest.mark.parametrize(("ending", "status"), ENDINGS)
def test_a_script_that_records_itself_ends_as_its_process_does(ending, status):
    # The parent lets the zombie be, so that older kernels tell its status too.
    python(f"""
        def script():
            with laptime.record("run.lap"), laptime.lap("last"):
                time.sleep(0.2)
                {ending}
        os.waitid(os.P_PID, fork(script), os.WEXITED | os.WNOWAIT)
        time.sleep(0.5)
    """)
    wait_for(lambda: report()["recording"]["status"] == status)
    facts = report()
    assert [lap["status"] for lap in facts["laps"]] == [status]
    assert (facts["death"] is not None) == (facts["lost"] != {}) == (status == "died")


def test_a_pool_that_ends_its_workers_interrupts_their_laps():
    laps, _ = record("""
        import multiprocessing
        def task():
            with laptime.lap("task"):
                begun.set()
                time.sleep(60)
        context = multiprocessing.get_context("fork")
        begun = context.Event()
        with laptime.lap("main"), context.Pool(1) as pool:
            pool.apply_async(task)
            begun.wait()
    """)
    assert (laps["main"]["status"], laps["task"]["status"]) == ("ok", "interrupted")
    assert report()["death"] is None


def test_a_shutdown_finishes_the_recording_although_a_child_holds_the_kernel_up(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime")
    # It ignores SIGTERM, as joblib's resource tracker does, so Jupyter loses patience with the kernel.
    kernel.run("""
        import subprocess
        child = subprocess.Popen("trap '' TERM; echo; read _", shell=True, stdin=-1, stdout=-1)
        child.stdout.readline()
    """)
    kernel.manager.shutdown_kernel()
    facts = report(recordings()[0])
    assert (facts["recording"]["status"], facts["death"], facts["lost"]) == ("ok", None, {})


def test_a_deaths_curve_does_not_end_in_an_old_peak():
    script = write_script("""
        data = allocate(200)
        time.sleep(0.3)
        del data
        time.sleep(1)
        os.kill(os.getpid(), 9)
    """)
    cli("run", "-o", "run.lap", script)
    curve = report()["death"]["memory_bytes"]
    assert max(curve) == pytest.approx(210 * MIB, rel=0.1)
    assert curve[-1] < 40 * MIB


def test_sigterm_near_the_limit_is_put_down_to_memory(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "200")
    script = write_script("""
        with laptime.lap("greedy"):
            data = allocate(190)
            time.sleep(0.5)
            os.kill(os.getpid(), 15)
    """)
    cli("run", "-o", "run.lap", script)
    death = report()["death"]
    assert (death["lap"], death["cause"]) == ("greedy", "near-memory-limit")
