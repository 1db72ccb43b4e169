"""The allocators' hooks do the program no harm, and leave nothing behind."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import MIB, python, report

STRESS = str(Path(__file__).with_name("programs") / "hook_stress.py")
CHURN = """
#include <stdlib.h>
#include <string.h>
int churn(int bytes) {
  char* block = realloc(memset(malloc(bytes), 1, bytes), 2 * bytes);
  int last = block[bytes - 1];
  free(block);
  return last;
}
"""
# Where each slot of each library leads that holds an address in laptime's extension, and Python's own allocators.
HOOKED = """
import ctypes, re, numpy as np
def hooked():
    maps = [line.split() for line in open("/proc/self/maps")]
    spans = [([int(end, 16) for end in one[0].split("-")], one[1], one[-1]) for one in maps]
    ((low, high),) = (span for span, access, name in spans if "/laptime/_core." in name and "x" in access)
    found = {}
    for (start, end), access, name in spans:
        is_table = re.search("libpython|bin/python|_ctypes|_multiarray|libc10|libarrow.so|_polars", name)
        if is_table and access[0] == "r" and "x" not in access and end - start < 8 << 20:
            words = np.frombuffer((ctypes.c_char * (end - start)).from_address(start), np.uint64)
            for index in np.flatnonzero((words >= low) & (words < high)):
                found[start + 8 * int(index)] = os.path.basename(name)
    return found
"""


def held(text):
    return sum(line["retained_bytes"] for line in report()["lines"] if text in (line["code"] or "")) / MIB


@pytest.fixture
def library():
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Wl,-z,lazy", "-o", "churn.so", "-xc", "-"], input=CHURN, text=True, check=True
    )
    return os.path.abspath("churn.so")


def preload(name):
    if name is None:
        return []
    if (found := ctypes.util.find_library(name)) is None:
        pytest.skip(f"lib{name} is not installed")
    return ["env", f"LD_PRELOAD={found}"]


@pytest.mark.parametrize("allocator", [None, "jemalloc", "tcmalloc_minimal"])
@pytest.mark.parametrize("seconds", [1, pytest.param(30, marks=pytest.mark.slow)])
def test_threads_forks_and_libraries_come_and_go(library, allocator, seconds):
    command = [*preload(allocator), sys.executable, STRESS, library, str(seconds)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=100)
    assert result.returncode == 0, result.stderr
    assert sum(line["allocated_bytes"] or 0 for line in report("1.lap")["lines"]) > 3 * MIB


@pytest.mark.parametrize(
    "launcher",
    [
        lambda: preload("jemalloc"),
        lambda: preload("tcmalloc_minimal"),
        lambda: ["env", "PYTHONMALLOC=malloc"],
        lambda: ["env", "PYTHONTRACEMALLOC=1"],
    ],
    ids=["jemalloc", "tcmalloc", "no pymalloc", "tracemalloc"],
)
def test_other_allocators_give_the_same_bytes(launcher):
    code = """
        with laptime.record("run.lap", profile=True):
            large = b"x" * (40 << 20)
            small = [b"x" * (n % 2 + 446) for n in range(1 << 17)]
    """
    assert python(code, launcher()).returncode == 0
    assert [held("large ="), held("small =")] == pytest.approx([40, 61], rel=0.1)


def test_tracemalloc_may_begin_and_end_at_any_time():
    result = python("""
        import tracemalloc
        with laptime.record("first.lap", profile=True):
            tracemalloc.start()
        x = [str(n) for n in range(100_000)]
        assert tracemalloc.get_traced_memory()[0] > 5e6
        with laptime.record("second.lap", profile=True):
            tracemalloc.stop()
            del x
        with laptime.record("run.lap", profile=True):
            small = [b"x" * (n % 2 + 446) for n in range(1 << 17)]
    """)
    assert result.returncode == 0, result.stderr
    assert held("small =") == pytest.approx(61, rel=0.1)


WALKING = """
    import ctypes, threading
    libc = ctypes.CDLL(None)
    def walk(visit):
        libc.dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(lambda *_: visit() or 1), None)
    def walk_slowly():
        walk(lambda: inside.set() or time.sleep(0.4))
    inside = threading.Event()
    with laptime.record("run.lap", profile=True):
        {}
"""
MEANWHILE = "thread = threading.Thread(target=walk_slowly); thread.start(); inside.wait(); {}; thread.join()"


@pytest.mark.parametrize(
    "work",
    [
        "walk(lambda: ctypes.CDLL({library!r}).churn and time.sleep(0.2) or libc['getpid'] and 0)",
        MEANWHILE.format("libc['getpid']"),
        MEANWHILE.format("(child := os.fork()) or sys.exit(); os.waitpid(child, 0)"),
    ],
    ids=["a lookup inside, as threadpoolctl's", "a lookup in another thread", "a fork"],
)
@pytest.mark.timeout(60)
def test_the_program_may_hold_the_loader_s_lock(library, work):
    result = python(WALKING.format(work.format(library=library)))
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("order", ["{ours}, {theirs}", "{theirs}, {ours}"], ids=["memray inside", "memray outside"])
def test_it_gives_way_to_memray(order):
    both = order.format(ours="laptime.record('run.lap', profile=True)", theirs="memray.Tracker('memray.bin')")
    result = python(f"""
        import memray
        with {both}:
            # Meanwhile only the profile's thread allocates, and memray's file would have to grow on it.
            time.sleep(3); x = b"x" * (40 << 20)
        y = [b"y" * (1 << 20) for _ in range(50)]
        print(memray.FileReader("memray.bin").metadata.peak_memory)
    """)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) >= 40 * MIB
    assert any("another tool has hooked malloc" in note["detail"] for note in report()["notes"])


@pytest.mark.main_python
def test_every_hook_is_gone_at_the_end():
    result = python(
        HOOKED
        + """
import polars, pyarrow, torch
with laptime.record("first.lap"):
    pass
before = hooked()
with laptime.record("run.lap", profile=True):
    during = hooked()
print(*{name for slot, name in during.items() if slot not in before})
assert hooked() == before
"""
    )
    assert result.returncode == 0, result.stderr
    assert all(
        part in result.stdout for part in ("python", "_ctypes", "_multiarray", "libc10.", "libarrow.", "_polars")
    )
