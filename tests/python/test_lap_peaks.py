"""A lap's peak memory, above and below the kernel's high-water mark."""

import json
import mmap
import subprocess
import sys

import pytest
from support import LAPTIME, MIB, laps_by_name, python, record, without_huge_pages, write_script

SPIKE = """
    import mmap
    def spike(mebibytes, advice=mmap.MADV_NOHUGEPAGE):
        with mmap.mmap(-1, mebibytes * MIB, flags=mmap.MAP_PRIVATE) as memory:
            memory.madvise(advice)
            memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)
"""


def is_estimate(lap):
    return "peak_memory_bytes" in lap["estimated"]


@pytest.mark.parametrize("launcher", [[sys.executable], [LAPTIME, "run", sys.executable]], ids=["record", "run"])
def test_the_program_its_child_and_its_parent_keep_their_maximum(launcher):
    script = write_script("""
        import resource
        (go, tell_go), (done, tell_done) = os.pipe(), os.pipe()
        child = fork(lambda: (allocate(60).close(), os.write(tell_done, b"x"), os.read(go, 1)))
        os.read(done, 1)
        allocate(120).close()
        with laptime.record("run.lap"), laptime.lap("later"):
            pass
        os.write(tell_go, b"x")
        answer([resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, os.wait4(child, 0)[2].ru_maxrss])
    """)
    timer = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    result = subprocess.run([sys.executable, "-c", timer, *launcher, script], capture_output=True, check=True)
    (own, child), outside = map(json.loads, result.stdout.splitlines())
    assert min(own, outside) > 120 << 10
    assert child > 60 << 10


@pytest.mark.parametrize("advice", [mmap.MADV_NOHUGEPAGE, mmap.MADV_HUGEPAGE], ids=["small pages", "huge pages"])
def test_a_new_peak_is_exact_and_a_lower_one_a_close_estimate(advice):
    laps, base = record(
        f"""{SPIKE}
    answer(resident())
    with laptime.lap("new"):
        with laptime.lap("before"):
            spike(20)
        spike(400, {advice})
        with laptime.lap("after"):
            spike(20)
    for name in "abcde":
        time.sleep(0.3)
        with laptime.lap(name):
            spike(256, {advice})
    with laptime.lap("idle"):
        time.sleep(0.15)
    """,
        launcher=without_huge_pages() if advice == mmap.MADV_NOHUGEPAGE else (),
    )
    assert laps["new"]["peak_memory_bytes"] == pytest.approx(base + 400 * MIB, rel=0.02)
    assert not is_estimate(laps["new"])
    lower = [laps[name] for name in "abcde"]
    assert all(map(is_estimate, lower))
    # The kernel counts huge pages for the whole machine, so another test's may disturb some laps.
    errors = sorted(abs(lap["peak_memory_bytes"] / (base + 256 * MIB) - 1) for lap in lower)
    assert errors[-1 if advice == mmap.MADV_NOHUGEPAGE else 2] < 0.1
    assert laps["idle"]["peak_memory_bytes"] < base + 10 * MIB


def test_memory_that_is_used_again_and_again_counts_once():
    laps, base = record(
        f"""{SPIKE}
    answer(resident())
    allocate(500).close()
    with laptime.lap("spikes"):
        for _ in range(4):
            spike(200)
    with laptime.lap("churn"):
        for _ in range(400):
            spike(2)
    """,
        launcher=without_huge_pages(),
    )
    assert laps["spikes"]["peak_memory_bytes"] == pytest.approx(base + 200 * MIB, rel=0.2)
    assert laps["churn"]["peak_memory_bytes"] < base + 60 * MIB


def test_short_children_that_are_smaller_than_an_earlier_one_have_their_own_peak():
    result = python(
        """
        import subprocess
        with laptime.record("run.lap"):
            answer(resident())
            for index, size in enumerate([150, 100, 100, 100, 50]):
                with laptime.lap(str(index)):
                    subprocess.run([sys.executable, "-S", "-c", f"b'x' * ({size} << 20)"])
    """,
        launcher=without_huge_pages(),
    )
    laps, base = laps_by_name(), int(result.stdout)
    for index, size in enumerate([150, 100, 100, 100, 50]):
        assert laps[str(index)]["peak_memory_bytes"] == pytest.approx(base + (size + 4) * MIB, abs=12 * MIB)
        assert is_estimate(laps[str(index)])


def test_a_subprocess_does_not_bring_back_its_parents_earlier_peak():
    laps, base = record(
        """
        import subprocess
        allocate(300).close()
        answer(resident())
        with laptime.lap("small child"):
            subprocess.run(["true"])
    """,
        launcher=without_huge_pages(),
    )
    assert laps["small child"]["peak_memory_bytes"] < base + 30 * MIB
