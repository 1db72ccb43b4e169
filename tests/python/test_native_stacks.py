"""A sample's native callers, in a library without frame pointers whose chains of calls are known, and in real ones."""

import collections
import json
import os
import platform
import re
import subprocess
from pathlib import Path

import laptime
import pytest
from support import cli, record, report, start_run

LIBRARY = r"""
#include <cstring>
#define FRAME __attribute__((noinline, noclone))
namespace chain {
FRAME void leaf(long rounds) { for (volatile long i = 0; i < rounds; i = i + 1) {} }
FRAME void middle(long rounds) { leaf(rounds); }
FRAME void relay(void (*callback)()) { callback(); }
FRAME void huge(long rounds, int depth) {
  alignas(128) volatile char room[500000];
  room[rounds % 7] = 1;
  depth > 0 ? huge(rounds, depth - 1) : leaf(rounds);
}
}
extern "C" void outer(long rounds) { chain::middle(rounds); }
extern "C" void call_back(void (*callback)()) { chain::relay(callback); }
extern "C" void far(long rounds) { chain::huge(rounds, 2); }
// It finds its frame through rbp, which the kernel uses for its own ends.
extern "C" void launch(void (*kernel)(long), long rounds) {
  static_cast<volatile char*>(__builtin_alloca(rounds % 64 + 8))[0] = 1;
  kernel(rounds);
}
extern "C" void keep(const char* secret, long rounds) {
  char copy[64];
  std::strcpy(copy, secret);
  asm volatile("" : : "r"(copy) : "memory");
  chain::leaf(rounds);
}
"""
LOAD = """
        import ctypes
        library = ctypes.CDLL("./libchain.so")
        def spend(seconds, function, *arguments):
            end = time.thread_time() + seconds
            while time.thread_time() < end: function(*arguments)
"""
ROUNDS = "ctypes.c_long(3_000_000)"
PROFILE = ("--profile", "--profile-rate", "499")


@pytest.fixture
def library():
    flags = [
        "-O2",
        "-fomit-frame-pointer",
        "-fno-optimize-sibling-calls",
        "-fPIC",
        "-shared",
        "-Wl,--build-id=0xc0ffee",
    ]
    command = [os.environ.get("CXX", "c++"), *flags, "-x", "c++", "-", "-o", "libchain.so"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return Path("libchain.so")


def native_stacks():
    """Counts the samples in native code by their frames' names, without those of ctypes and libffi."""
    recording = laptime.open("run.lap")
    frames = {frame.frame: frame for frame in recording.sql("SELECT * FROM frames").itertuples()}
    stacks = collections.Counter()
    for innermost in recording.sql("SELECT frame FROM stack_samples WHERE state = 'native'").frame:
        stack = [frames[innermost]]
        while (parent := frames.get(stack[0].parent)) is not None:
            stack.insert(0, parent)
        stacks[" > ".join(frame.name for frame in stack if not re.search("ctypes|libffi", str(frame.file)))] += 1
    return stacks


def assert_mostly(stacks, among, pattern):
    chosen = collections.Counter({stack: count for stack, count in stacks.items() if re.search(among, stack)})
    assert chosen.total() >= 20, stacks
    others = {stack: count for stack, count in chosen.items() if not re.fullmatch(pattern, stack)}
    assert sum(others.values()) <= 0.05 * chosen.total(), others


def test_each_run_of_the_interpreter_has_its_place_among_the_native_frames(library):
    record(
        f"""{LOAD}
        def innermost(): spend(0.2, library.outer, {ROUNDS})
        def generator(): yield library.call_back(ctypes.CFUNCTYPE(None)(innermost))
        def callback(): list(generator())
        library.call_back(ctypes.CFUNCTYPE(None)(callback))
        """,
        *PROFILE,
    )
    assert cli("export", "run.lap", "--to", "speedscope", "-o", "run.json").returncode == 0
    speedscope = json.loads(Path("run.json").read_text())
    names = [frame["name"].partition(" (")[0] for frame in speedscope["shared"]["frames"]]
    samples = [sample for profile in speedscope["profiles"] for sample in profile.get("samples", [])]
    stacks = collections.Counter(" ".join(names[frame] for frame in sample) for sample in samples)
    ffi = "(?:(?!_PyEval|unknown|chain::).)*"
    relay = f"{ffi} call_back chain::relay {ffi}"
    whole = f"<module>{relay}callback generator{relay}innermost spend{ffi} outer chain::middle chain::leaf"
    assert_mostly(stacks, "chain::leaf", whole)


@pytest.mark.main_python
def test_native_frames_stand_between_python_frames_in_sql_and_views_without_the_library(library):
    record(
        f"""{LOAD}
        import threading
        def inner(): spend(0.2, library.outer, {ROUNDS})
        def callback(): inner()
        def start(): library.call_back(ctypes.CFUNCTYPE(None)(callback))
        start()
        thread = threading.Thread(target=spend, args=(0.3, library.far, {ROUNDS}))
        thread.start(), thread.join()
        def recurse(depth): recurse(depth - 1) if depth else spend(0.2, library.keep, b"hunter" + bytes([50]), {ROUNDS})
        recurse(400)
        """,
        *PROFILE,
    )
    library.unlink()
    whole = (
        "<module> > start > call_back > chain::relay > callback > inner > spend > outer > chain::middle > chain::leaf"
    )
    stacks = native_stacks()
    assert_mostly(stacks, "inner.*leaf", whole)
    assert_mostly(stacks, "huge", "spend > far( > chain::huge){3} > chain::leaf")
    assert_mostly(stacks, "recurse.*leaf", "(recurse > )+spend > keep > chain::leaf")

    stored = b"".join(file.read_bytes() for file in Path("run.lap").glob("sampler-*"))
    assert b"c0ffee" in stored
    assert b"hunter2" not in stored and b"raw_samples" not in stored

    assert cli("report", "run.lap", "--html", "run.html").returncode == 0
    assert "chain::relay" in Path("run.html").read_text()
    assert cli("export", "run.lap", "--to", "perfetto", "-o", "run.pftrace").returncode == 0
    assert b"chain::relay" in Path("run.pftrace").read_bytes()


@pytest.mark.main_python
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel is x86-64 code")
def test_generated_code_without_tables_reaches_its_caller(library):
    record(
        f"""{LOAD}
        import mmap
        # push rbp; push rbx; sub rsp, 4096; mov rbp, rdi; dec rbp; jnz -5; add rsp, 4096; pop rbx; pop rbp; ret
        code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        code.write(bytes.fromhex("55 53 4881ec00100000 4889fd 48ffcd 75fb 4881c400100000 5b 5d c3"))
        spend(0.2, library.launch, ctypes.byref(ctypes.c_char.from_buffer(code)), {ROUNDS})
        """,
        *PROFILE,
    )
    assert_mostly(native_stacks(), "JIT", r"<module> > spend > launch > \(in \[JIT\]\)")


@pytest.mark.main_python
def test_a_killed_process_keeps_its_callers(library):
    process = start_run(
        f"""{LOAD}
        print(flush=True)
        spend(0.6, library.outer, {ROUNDS})
        os.kill(os.getpid(), 9)
        """,
        *PROFILE,
    )
    process.communicate()
    assert_mostly(native_stacks(), "spend > ", "<module> > spend > outer > chain::middle > chain::leaf")
    assert sum(one["time_s"] for one in report()["hotspots"] if one["library"] == library.name) > 0.4


@pytest.mark.main_python
def test_a_library_that_is_written_over_and_loaded_again_has_its_new_names(library):
    record(
        f"""{LOAD}
        import _ctypes
        spend(0.3, library.outer, {ROUNDS})
        time.sleep(0.4)
        _ctypes.dlclose(library._handle)
        with open("libchain.so", "r+b") as file:
            renamed = b"6centre".join(file.read().rsplit(b"6middle", 1))  # in its full table, and not its exports
            file.seek(0), file.write(renamed)
        def again(): spend(0.3, ctypes.CDLL("./libchain.so").outer, {ROUNDS})
        again()
        """,
        *PROFILE,
    )
    assert_mostly(native_stacks(), "again.*leaf", "<module> > again > spend > outer > chain::centre > chain::leaf")


@pytest.mark.main_python
def test_numpy_and_scipy_reach_python_from_blas_and_through_a_callback():
    record(
        """
        import numpy as np, scipy.integrate
        matrix, values = np.random.random((300, 300)), np.arange(20_000.0)
        def multiply(): matrix @ matrix
        def solve(): np.linalg.solve(matrix, matrix)
        def integrand(x): return np.sin(values * x).sum()
        def integrate(): scipy.integrate.quad(integrand, 0, 1e-5)
        for work in multiply, solve, integrate:
            end = time.thread_time() + 0.3
            while time.thread_time() < end: work()
        """,
        *PROFILE,
    )
    stacks = native_stacks()
    assert_mostly(stacks, "> multiply > .*(gemm|inner_thread)", "<module> > multiply > .*DOUBLE_matmul.*")
    assert_mostly(stacks, "> solve > .*dge", "<module> > solve > .*solve > .*dgesv.*")
    assert_mostly(
        stacks, "> integrand > ", "<module> > integrate > quad > _quad > .*qagse.* > integrand > (?!.*unknown).*"
    )


@pytest.mark.main_python
def test_pytorchs_frames_stand_under_the_operator_down_to_generated_kernels():
    record(
        """
        import torch
        torch.set_num_threads(1)
        model, batch = torch.nn.Conv2d(32, 32, 3), torch.randn(16, 32, 32, 32)
        end = time.thread_time() + 0.4
        while time.thread_time() < end: model(batch)
        """,
        *PROFILE,
    )
    whole = (
        ".* > Conv2d._conv_forward > .*aten::\\w+ > torch::autograd::THPVariable_conv2d > .*at::native::_convolution.*"
    )
    assert_mostly(native_stacks(), "aten::(mkldnn_convolution|_slow_conv2d_forward)", whole)
