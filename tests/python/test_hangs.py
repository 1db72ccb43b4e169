"""The `hang` finding. A hang takes ten seconds to be one, so each test runs its programs side by side."""

import contextlib
import inspect
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from programs import waits
from support import LAPTIME, USES_TCP_PORTS, cli, report, wait_for, write_script

pytestmark = pytest.mark.timeout(300)


def hangs(path):
    return [finding for finding in report(path)["findings"] if finding["id"] == "hang"]


def top(path):
    return json.loads(cli("top", path, "--json").stdout or "{}")


def stop(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    process.communicate(timeout=60)


def marked_line(program):
    source, first = inspect.getsourcelines(waits.wait_for_nothing if program is waits.stuck_worker else program)
    return first + next(number for number, line in enumerate(source) if "# here" in line)


def test_what_can_never_go_on_is_a_hang_and_no_other_wait_is():
    names = [program.__name__ for program in waits.NO_HANGS + waits.HANGS]
    with contextlib.ExitStack() as stack:
        for name in names:
            pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            command = [LAPTIME, "run", "-o", f"{name}.lap", waits.__file__, name]
            stack.callback(stop, subprocess.Popen(command, start_new_session=True, **pipes))
        for program in waits.HANGS:
            wait_for(lambda program=program: top(f"{program.__name__}.lap").get("hang"), 90)
        assert {name: top(f"{name}.lap")["hang"] for name in names[: len(waits.NO_HANGS)]} == dict.fromkeys(
            names[: len(waits.NO_HANGS)]
        )
        assert top("empty_queue.lap")["lines"][0]["waiting_s"] == pytest.approx(10, rel=0.15)
    found = {name: [finding["line"] for finding in hangs(f"{name}.lap")] for name in names}
    assert found == {name: [] for name in names} | {one.__name__: [marked_line(one)] for one in waits.HANGS}


RANKS = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 2:
    import queue; queue.Queue().get()
dist.all_reduce(torch.ones(1))
"""


@USES_TCP_PORTS
def test_the_rank_that_the_others_wait_for_is_named_across_hosts(hosts):
    script = write_script(RANKS)
    for number, host in enumerate(hosts):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={number}"]
        torchrun += ["--nproc-per-node=2", f"--master-addr={hosts[0].address}", "--no-python"]
        host.start(*torchrun, LAPTIME, "run", "-o", "run.lap", script)
    evidence = wait_for(lambda: top("run.lap").get("hang"), 200)
    assert "ranks 0, 1, 3 wait at line 8 of script.py (dist.all_reduce(torch.ones(1))) for rank 2" in evidence
    now = top("run.lap")
    assert ([row["host"] for row in now["hosts"]], len(now["ranks"])) == ([host.name for host in hosts], 4)
    (finding,) = hangs("run.lap")
    assert (finding["rank"], finding["line"]) == (2, 7)
    shown = cli("stacks", "run.lap").stdout
    assert shown.index("queue.Queue().get()") < shown.rindex("dist.all_reduce")


@pytest.mark.slow
@USES_TCP_PORTS
def test_ranks_that_spin_in_mpi_hang_only_if_nobody_works(hosts):
    programs = {
        "both_receive": "comm.recv(source=1 - comm.rank)",
        "one_works": "if comm.rank == 0:\n    burn(1000)\ncomm.barrier()",
        "one_reduces": "from numpy import *\nif comm.rank == 0: add.reduce(broadcast_to(1.5, 10**14))\ncomm.barrier()",
    }
    for name, code in programs.items():
        script = write_script(f"from mpi4py import MPI\ncomm = MPI.COMM_WORLD\n{code}", f"{name}.py")
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
        hosts[0].start("nice", *mpirun, LAPTIME, "run", "-o", f"{name}.lap", script)
    assert "comm.recv" in wait_for(lambda: top("both_receive.lap").get("hang"), 120)
    for path in ("one_works.lap", "one_reduces.lap"):
        assert wait_for(lambda path=path: (now := top(path)).get("time_s", 0) > 20 and now)["hang"] is None


def test_a_cell_that_hangs_says_so_meanwhile_and_an_idle_kernel_does_not(start_kernel):
    idle, kernel = start_kernel(), start_kernel()
    idle.run("%load_ext laptime")
    idle.run("import threading\nthreading.Thread(target=lambda: threading.Event().wait(), daemon=True).start()")
    kernel.run("%load_ext laptime\nimport threading\nlock = threading.Lock()")
    kernel.start("lock.acquire()\nprint(flush=True)\nlock.acquire()")
    while (message := kernel.client.get_iopub_msg(timeout=90))["msg_type"] != "display_data":
        pass
    assert "the main thread waits for a lock at line 3 of In[2]" in message["content"]["data"]["text/plain"]
    kernel.manager.interrupt_kernel()
    kernel.next_reply()
    assert [(row["id"], row["lap"], row["line"]) for row in kernel.report()["findings"]] == [("hang", "In[2]", 3)]
    assert [hangs(path) for path in Path("state").glob("*.lap")].count([]) == 1
