"""Which line held the memory."""

import json
import re

import laptime
import pytest
from programs.allocating import LARGE, SMALL, script_of
from support import MIB, cli, python, record, report, write_script


def profiled(code, **options):
    record(code, "--profile", **options)
    return report()


def line_with(found, text):
    (line,) = (line for line in found["lines"] if text in (line["code"] or ""))
    return line


def mebibytes(found, text, key="peak_bytes"):
    return sum(line[key] or 0 for line in found["lines"] if text in (line["code"] or "")) / MIB


def assert_adds_up(found):
    assert sum(line["peak_bytes"] or 0 for line in found["lines"]) == found["memory"]["peak_bytes"]


@pytest.mark.main_python
@pytest.mark.parametrize(("cases", "tolerance"), [(LARGE, 0.05), (SMALL, 0.15)], ids=["large", "small"])
def test_each_library_s_bytes_are_on_their_line(cases, tolerance):
    found = profiled(script_of(cases))
    held = {name: line_with(found, f"# {name}")["retained_bytes"] for name in cases}
    assert held == pytest.approx({name: size for name, (_, _, size) in cases.items()}, rel=tolerance)
    assert_adds_up(found)
    assert found["memory"]["peak_bytes"] == found["total"]["peak_memory_bytes"]


def test_peak_retained_and_allocated_are_told_apart():
    found = profiled("""
        kept = b"k" * (40 << 20)
        for _ in range(10):
            brief = b"b" * (20 << 20); del brief
        large = b"l" * (200 << 20)
        del large
        late = b"a" * (60 << 20)
    """)
    figures = {
        name: [mebibytes(found, f"{name} =", f"{key}_bytes") for key in ("peak", "highest", "retained", "allocated")]
        for name in ("kept", "brief", "large", "late")
    }
    expected = {"kept": [40] * 4, "brief": [0, 20, 0, 200], "large": [200, 200, 0, 200], "late": [0, 60, 60, 60]}
    assert figures == {name: pytest.approx(values, abs=1.5) for name, values in expected.items()}
    assert_adds_up(found)
    assert line_with(found, "large =")["gpu_peak_bytes"] is None
    assert [found["memory"][f"{part}_bytes"] for part in ("parameters", "other")] == [0, found["memory"]["peak_bytes"]]


def test_without_a_profile_the_figures_are_null():
    record("x = b'x' * (100 << 20); time.sleep(0.6)")
    found = report()
    assert {line["peak_bytes"] for line in found["lines"]} == {None}
    assert (found["memory"]["peak_bytes"], found["memory"]["parameters_bytes"]) == (None, None)


@pytest.mark.main_python
def test_pages_that_are_never_written_are_not_blamed():
    found = profiled("""
        import numpy as np
        empty = np.empty(1 << 27)
        zeros = np.zeros(1 << 26); zeros.sum()
        parts = [np.empty(1 << 16) for _ in range(400)]
        half = np.zeros(1 << 24)
        half[: 1 << 23] = 1
        cleared = np.empty(1 << 23); cleared[:] = 0
        time.sleep(0.1)
    """)
    held = [
        mebibytes(found, f"{name} = np") + mebibytes(found, f"{name} = [")
        for name in ("empty", "zeros", "parts", "half", "cleared")
    ]
    assert held == pytest.approx([0, 0, 0, 64, 64], abs=6)
    assert mebibytes(found, "empty = ", "allocated_bytes") == pytest.approx(1024, abs=1)


def test_pages_that_were_given_back_are_not_blamed():
    found = profiled("""
        import mmap
        pool = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE); touch(pool); time.sleep(0.1)
        pool.madvise(mmap.MADV_DONTNEED)
        later = b"l" * (150 << 20)
    """)
    assert [mebibytes(found, "pool =", key) for key in ("peak_bytes", "highest_bytes")] == pytest.approx(
        [0, 100], abs=2
    )


def test_a_block_that_grows_in_place_counts_once():
    found = profiled("""
        numbers = bytearray()
        for _ in range(600_000):
            numbers += b"x" * 100
        time.sleep(0.1)
    """)
    assert mebibytes(found, "numbers +=", "retained_bytes") == pytest.approx(60e6 / MIB, rel=0.05)


def test_a_pool_that_runs_only_a_library_works_for_the_line_that_waits():
    found = profiled("""
        import concurrent.futures, operator
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(time.sleep, 0.3) for _ in range(2)]
            jobs = [pool.submit(operator.mul, b"x", 30 << 20) for _ in range(2)]
            parts = [job.result() for job in jobs]
    """)
    assert mebibytes(found, "parts =", "retained_bytes") == pytest.approx(60, abs=1)


def test_threads_and_children_are_summed():
    found = profiled("""
        import multiprocessing, threading
        def in_thread():
            held = b"t" * (50 << 20); meet.wait(); meet.wait()
        def in_child():
            held = b"c" * (80 << 20); time.sleep(0.2); meet.wait(); meet.wait()
        meet = multiprocessing.get_context("fork").Barrier(4)
        workers = [multiprocessing.get_context("fork").Process(target=in_child) for _ in range(2)]
        workers.append(threading.Thread(target=in_thread))
        [worker.start() for worker in workers]
        meet.wait(); time.sleep(0.4); meet.wait()
        [worker.join() for worker in workers]
    """)
    assert [mebibytes(found, f'b"{who}"') for who in "tc"] == pytest.approx([50, 160], rel=0.05)
    assert [mebibytes(found, f'b"{who}"', "retained_bytes") for who in "tc"] == [0, 0]
    assert_adds_up(found)


@pytest.mark.parametrize(
    ("body", "at_peak"),
    [("old = old + b'x'", 200), ("del old; time.sleep(0.1); new = b'x' * (100 << 20)", 0)],
    ids=["replaced", "freed first"],
)
def test_memory_from_before_the_profile_has_its_own_row(body, at_peak):
    result = python(f"""
        old = b"o" * (200 << 20)
        with laptime.record("run.lap", profile=True):
            {body}
    """)
    assert result.returncode == 0, result.stderr
    found = report()
    assert mebibytes(found, body) == pytest.approx(at_peak, abs=10)
    (before,) = (line for line in found["lines"] if line["file"] == "(before the profile)")
    assert before["peak_bytes"] > 200 * MIB
    assert_adds_up(found)


@pytest.mark.main_python
def test_a_cell_opens_on_the_line_that_held_the_peak(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime")
    kernel.run("import numpy as np, pandas as pd; left = pd.DataFrame({'key': np.arange(30_000) % 100, 'a': 1.0})")
    cell = "%%laptime memory\nsmall = left.copy()\nright = left[['key']]\nboth = left.merge(right)\ndel both"
    (shown,) = (one for one in kernel.displays(cell) if "Memory peaked" in one["text/plain"])
    assert re.match(
        r"Memory peaked at .*\. Line 4 of In\[3\] held ~\d+ MiB of that: both = left.merge", shown["text/plain"]
    )
    assert "Held by each line over time" in shown["text/html"]
    assert '"of":"bytes"' in shown["text/html"]
    found = kernel.report()
    assert found["memory"]["peak_bytes"] == found["laps"][2]["peak_memory_bytes"]

    # Each statement of a cell is compiled by itself, and freed at once.
    kernel.run("%laptime profile on")
    kernel.run("\n".join(f"x{size} = b'x' * ({size} << 20)" for size in range(2, 10)))
    kernel.run("%laptime profile off")
    found = kernel.report()
    assert [round(mebibytes(found, f"x{size} =", "retained_bytes")) for size in range(2, 10)] == list(range(2, 10))


@pytest.mark.main_python
def test_sql_has_each_sampled_block():
    record("x = b'x' * (30 << 20)\ndel x", "--profile")
    rows = laptime.open("run.lap").sql("SELECT * FROM allocations WHERE bytes > 30e6").to_dict("records")
    (row,) = rows
    assert (row["line"], row["allocator"], row["resident_bytes"]) == (3, "malloc", row["bytes"])
    assert 0 < row["time_s"] < row["freed_s"]


def test_diff_pairs_lines_that_have_moved_or_changed():
    kept = "kept = b'k' * (30 << 20)\n"
    for name, code in {"a": kept + "table = b't' * (120 << 20)", "b": "\n\ntable = b'u' * (40 << 20)\n" + kept}.items():
        assert cli("run", "--profile", "-o", f"{name}.lap", write_script(code)).returncode == 0
    lines = {line["code"]: line for line in json.loads(cli("diff", "a.lap", "b.lap", "--json").stdout)["lines"]}
    change = lines["table = b'u' * (40 << 20)"]["highest_bytes"]
    assert [change["before"] / MIB, change["after"] / MIB] == pytest.approx([120, 40], abs=1)
    assert (change["verdict"], lines[kept.strip()]["peak_bytes"]["verdict"]) == ("lower", "noise")
    shown = cli("diff", "a.lap", "b.lap").stdout
    assert re.search(r"table = b'u'.* 120 MiB → 40.0 MiB", shown)
    assert "kept" not in shown


def test_diff_pairs_equal_lines_of_which_one_side_has_only_the_later():
    code = "def head(n):\n  return b'x' * n\ndef whole(n):\n  return b'x' * n\nkept = head({}), whole(60 << 20)"
    for name, small in {"a": 1 << 20, "b": 0}.items():
        assert cli("run", "--profile", "-o", f"{name}.lap", write_script(code.format(small))).returncode == 0
    lines = json.loads(cli("diff", "a.lap", "b.lap", "--json").stdout)["lines"]
    assert {line["highest_bytes"]["verdict"] for line in lines if "return" in line["code"]} == {"noise"}


LOOP = """
    history = []
    def remember(step):
        {keep}
    for step in range(60):
        remember(step)
        time.sleep(0.025)
    {after}
"""


@pytest.mark.parametrize(
    ("keep", "after", "is_leak"),
    [
        ("history.append(b'h' * (3 << 20))", "", True),
        ("history.extend(str(n) for n in range(40_000))", "", True),
        ("history[:] = [*history[-3:], b'h' * (3 << 20)]", "", False),
        ("history.append(b'h' * (3 << 20))", "time.sleep(1.5)", False),
        ("history.append(b'h' * (3 << 20))", "print(len(history))", True),
        ("history.append(b'h' * (3 << 20))", "print(max(part[0] for part in history))", False),
        (
            "whole = bytearray(b'h') * (3 << 20); whole = memoryview(whole)\n        history.append(whole[:4])",
            "del history",
            True,
        ),
        ("history.append(open('/dev/zero', 'rb').read(3 << 20))", "", False),
    ],
    ids=["blocks", "objects", "bounded", "built and then idle", "only counted", "used later", "sliced", "read"],
)
def test_a_leak_is_a_line_that_keeps_more_with_every_pass(keep, after, is_leak):
    leaks = [one["line"] for one in profiled(LOOP.format(keep=keep, after=after))["findings"] if one["id"] == "leak"]
    assert leaks == [6] * is_leak


@pytest.mark.parametrize(("last", "is_leak"), [("pass", True), ("return history", False)])
def test_a_main_function_that_frees_it_as_it_returns_has_leaked_all_the_same(last, is_leak):
    found = profiled(f"""
        def main():
            history = []
            for step in range(80):
                history.append(b'h' * (3 << 20)); time.sleep(0.025)
            {last}
        main()
    """)
    assert any(one["id"] == "leak" for one in found["findings"]) == is_leak


def test_diff_takes_the_chance_of_sampling_for_noise():
    code = "".join(f"few_{n} = [b'x' * (999 + n) for n in range(999) for _ in range(20)][::4]\n" for n in range(12))
    for name in "ab":
        assert cli("run", "--profile", "-o", f"{name}.lap", write_script(code)).returncode == 0
    lines = json.loads(cli("diff", "a.lap", "b.lap", "--json").stdout)["lines"]
    verdicts = [line["retained_bytes"]["verdict"] for line in lines if "few" in line["code"]]
    assert len(verdicts) == 12 and verdicts.count("noise") >= 11


GROWING = """
first = b"f" * (120 << 20)
time.sleep(0.7)
parts = []
while True:
    parts.append(b"p" * (10 << 20)); time.sleep(0.04)
"""


@pytest.mark.parametrize("options", [("--profile",), ()], ids=["profiled", "monitored"])
def test_a_kill_for_memory_names_what_held_it(within_400_mib, options):
    result = cli("run", "-o", "run.lap", *options, write_script(GROWING), launcher=within_400_mib)
    holders = report()["death"]["holders"]
    assert holders[0]["line"] == 8
    assert 200 * MIB < holders[0]["bytes"] < 400 * MIB
    if options:
        assert (holders[1]["line"], holders[1]["bytes"]) == (4, pytest.approx(120 * MIB, rel=0.05))
    assert re.search(r"Line 8 of script.py \(parts.append.*\) (held|had added) ~\d+ MiB", result.stderr)


def test_the_next_kernel_says_what_held_the_memory(within_400_mib, start_kernel):
    kernel = start_kernel(launcher=within_400_mib)
    kernel.run("%load_ext laptime")
    kernel.client.execute("%%laptime memory\nimport time" + GROWING)
    kernel.manager.provisioner.process.wait(60)
    said = start_kernel().run("%load_ext laptime")
    assert re.search(r"Line 7 of In\[2\] \(parts.append.*\) held ~\d+ MiB, line 3 of In\[2\] .* held ~120 MiB", said)
