"""`%%laptime isolate` in a real kernel. `make test-full` runs this on other Pythons too."""

import os
import random
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from support import is_running, wait_for


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport os, sys, time")
    return kernel


def test_every_kind_of_change_comes_back(kernel):
    Path("sub").mkdir()
    assert kernel.run("count, doomed, numbers, same = 1, 0, [1], object()\nos.environ['GONE'] = '1'; kept = same") == ""
    cell = """
        import xml.dom.minidom
        from fractions import Fraction as F
        count += 1; numbers += [2]; del doomed
        for index in range(3): pass
        with open(os.devnull) as file: del file
        def scaled(x): return x * count
        class Point:
            def __repr__(self): return f"Point {count} {super().__repr__()[:1]}"
        point = Point()
        os.chdir("sub"); os.environ["NEW"] = "é"; del os.environ["GONE"]; sys.path.append("extra")
        pid = os.getpid()
    """
    assert kernel.isolate(cell) == ""
    assert kernel.value("count, numbers, index, 'doomed' in dir(), F(1, 2) * 2 == 1") == (2, [1, 2], 2, False, True)
    assert (
        kernel.value("pid != os.getpid(), same is kept, isinstance(point, Point), bool(xml.dom.minidom)") == (True,) * 4
    )
    assert kernel.value("os.getcwd()[-4:], os.environ['NEW'], os.getenv('GONE'), sys.path[-1]") == (
        "/sub",
        "é",
        None,
        "extra",
    )
    kernel.run("count = 10")
    assert kernel.value("scaled(2), repr(point)") == (20, "Point 10 <")


def test_objects_are_changed_in_place_so_that_all_who_hold_them_see_it(kernel):
    kernel.run("""
        import collections, dataclasses, enum, functools, itertools, queue, random
        @dataclasses.dataclass(slots=True)
        class Slotted: x: int
        class Plain:
            made = 0
            def __init__(self): self.a, self.b = 1, 2
        class Colour(enum.Enum): RED = 1
        def counter():
            n = 0
            def count():
                nonlocal n; n += 1; return n
            return count
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def bump():
            global total; total += 1
        data, plain, slotted, count, total, jobs = [1], Plain(), Slotted(1), counter(), 0, queue.Queue()
        groups, tally, chance = collections.defaultdict(list), collections.Counter("a"), random.Random(1)
        nested = ({"tally": tally}, tally, Colour.RED)
        lazily = (x for x in data)
        ids = [id(o) for o in (data, plain, slotted, count, groups, chance, Plain)]
        random.seed(5)
    """)
    said = kernel.isolate("""
        data.append(2); plain.a = data; del plain.b; slotted.x = fib(30); Plain.made = 7; other = Plain()
        count(); bump(); groups[Colour.RED].append(1); tally.update("aa"); jobs.put(3)
        first, second = chance.random(), random.random()
    """)
    assert said == "laptime: can't be carried, and stays in the notebook as it is: lazily (generator)\n"
    assert kernel.value("ids == [id(o) for o in (data, plain, slotted, count, groups, chance, Plain)]")
    assert kernel.value("list(lazily), plain.a is data, list(vars(plain)), slotted.x") == ([1, 2], True, ["a"], 832040)
    assert kernel.value("other.made, type(other) is Plain, count(), total, jobs.get_nowait()") == (7, True, 2, 1, 3)
    assert kernel.value("groups[Colour.RED], tally['a'], nested[0]['tally'] is nested[1] is tally") == ([1], 3, True)
    one, five = random.Random(1), random.Random(5)
    expected = one.random(), five.random(), one.random(), five.random()
    assert kernel.value("first, second, chance.random(), random.random()") == expected


@pytest.mark.parametrize("where", ["", "--disk"])
def test_views_stay_tied_to_their_arrays(kernel, where):
    kernel.run("""
        import numpy as np
        big = np.arange(3_000_000.0); backwards = big[::-2]; square = big[:9].reshape(3, 3).T
        frozen = np.frombuffer(b"abcd", np.uint8); things = np.array([[], None], object); part = things[1:]
        dates = np.array(["2020-01-01"], "M8[D]")[:]; mapped = np.memmap("file", "i4", "w+", shape=4)
        address = big.ctypes.data
    """)
    cell = """
        backwards[0] = -1; square[0, 1] = -3; big[1_000_000:2_000_000] = 0
        assert big[-1] == -1 and big[3] == -3 and not frozen.flags.writeable
        tail = big[-2:]; fresh = np.ones((2000, 2000), order="F"); column = fresh[:, 1]
        things[1] = "set"; dates += np.timedelta64(1, "D"); mapped[1:][0] = 5
    """
    assert kernel.isolate(cell, where) == ""
    kernel.run("tail[0] = -2; column[0] = 9")
    assert kernel.value("big[[3, 999_999, 1_000_000, -2, -1]].tolist()") == [-3, 999_999, 0, -2, -1]
    assert kernel.value("big.ctypes.data == address, tail.base is big, column.base is fresh") == (True, True, True)
    assert kernel.value("float(fresh.sum()), part[0], str(dates[0]), int(mapped[1])") == (
        4_000_008,
        "set",
        "2020-01-02",
        5,
    )
    assert [path.name for path in Path().glob(".laptime*")] == []


@pytest.mark.main_python
def test_an_optimizer_stays_tied_to_its_model(kernel):
    kernel.run("""
        import numpy as np, torch
        def make():
            torch.manual_seed(0)
            model = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.BatchNorm1d(200), torch.nn.Dropout())
            return model, torch.optim.Adam(model.parameters())
        def train(model, optimizer):
            optimizer.zero_grad(); loss = model(torch.randn(8, 200)).square().mean()
            loss.backward(); optimizer.step()
            return loss
        torch.ones(1).exp()  # MKL's first vector call is inexact now and then, if two threads make it together
        twin = make()
        for _ in range(4): train(*twin)
        model, optimizer = make(); first = train(model, optimizer)
        weight = model[0].weight; array = np.zeros(4); shared = torch.from_numpy(array)[1:]; growing = torch.zeros(1)
    """)
    cell = """
        for _ in range(2): loss = train(model, optimizer)
        shared += 1; growing.resize_(3).fill_(2); row = weight.data[0]
    """
    assert kernel.isolate(cell) == ""
    assert kernel.value("weight is model[0].weight is optimizer.param_groups[0]['params'][0], weight.grad is None") == (
        True,
        False,
    )
    kernel.run("train(model, optimizer);")
    assert kernel.value("all(map(torch.equal, model.state_dict().values(), twin[0].state_dict().values()))")
    assert kernel.value("array.tolist(), growing.tolist(), row.equal(weight[0])") == ([0, 1, 1, 1], [2, 2, 2], True)
    assert kernel.value("first.grad_fn is not None, loss.item() > 0") == (True, True)


@pytest.mark.main_python
def test_data_frames_that_share_memory_lazily_stay_apart(kernel):
    kernel.run(
        "import pandas as pd\nframe = pd.DataFrame({'a': [1, 2], 't': ['x', 'y']}); twin = frame[:]; alias = frame"
    )
    assert kernel.isolate("frame.loc[0, 'a'] = 9; frame['b'] = 0.5; head = twin[:1]") == ""
    kernel.run("head.loc[0, 'a'] = 7")
    assert kernel.value("alias.to_dict('list')") == {"a": [9, 2], "t": ["x", "y"], "b": [0.5, 0.5]}
    assert kernel.value("twin.a.tolist(), head.a.tolist()") == ([1, 2], [7])


def test_random_changes_to_a_web_of_objects_come_back_as_if_made_in_place(kernel):
    kernel.run("""
        import collections, copy, random, types, numpy as np
        def change(nodes, chance):
            makers = [list, dict, types.SimpleNamespace, collections.deque, collections.Counter, lambda: np.zeros(9)]
            nodes.append(chance.choice(makers)() if chance.random() < 0.8 or not nodes else (chance.choice(nodes),))
            target, other, key = chance.choice(nodes), chance.choice(nodes), chance.choice("abc")
            if isinstance(target, list | collections.deque): target.append(other)
            elif isinstance(target, collections.Counter): target[key] += 1
            elif isinstance(target, dict): target.pop(key) if key in target else target.update({key: other})
            elif isinstance(target, np.ndarray): target += 1; nodes.append(target[1:])
            elif not isinstance(target, tuple): setattr(target, key, other)
        def grow(nodes, seed):
            chance = random.Random(seed)
            for _ in range(150): change(nodes, chance)
        def shape(nodes):
            place = {id(node): index for index, node in enumerate(nodes)}
            def inside(node):
                if isinstance(node, np.ndarray): return node.tolist()
                if isinstance(node, types.SimpleNamespace): node = vars(node)
                pairs = node.items() if isinstance(node, dict) else enumerate(node)
                return [(key, place.get(id(value), value)) for key, value in pairs]
            return [(type(node), inside(node)) for node in nodes]
        here, there = [], []
        grow(here, 0); grow(there, 0)
    """)
    for seed in (1, 2, 3):
        assert kernel.isolate(f"grow(there, {seed})") == ""
        assert kernel.value(f"grow(here, {seed}) or shape(here) == shape(there)")


# A cell that sets up, one that makes changes, and an expression that must come out as without isolation.
AS_IN_PLACE = {
    "global generators": (
        "from numpy.random import rand\nfrom random import random as draw\nfrom os import environ\nimport random",
        "np.random.seed(0); random.seed(0); drawn = rand(), draw(), random.random(); environ['SET'] = 'x'",
        "drawn, rand(), np.random.seed(1), rand(), draw(), os.getenv('SET')",
    ),
    "named tuples and generics": (
        "class Pair(typing.NamedTuple): a: int\nT = typing.TypeVar('T')\npairs = [Pair(1)]",
        "class Other(typing.NamedTuple): b: int\npairs += [Pair(2), Other(3)]",
        "repr(pairs), type(pairs[1]) is Pair",
    ),
    "class hooks": (
        "registry = []\nclass Meta(type):\n def __init__(cls, *parts, key=0): registry.append(cls.__name__)\n"
        "class Base(metaclass=Meta):\n def __init_subclass__(cls, key): cls.key = key\nclass Old(Base, key=1): pass",
        "class New(Old, key=2): pass",
        "registry, Old.key, New.key, [kind.__name__ for kind in New.__mro__]",
    ),
    "counted objects": (
        "class Counted:\n made = 0\n def __new__(cls): Counted.made += 1; return super().__new__(cls)\nold = Counted()",
        "new = Counted()",
        "Counted.made",
    ),
    "enum attributes": (
        "class Planet(enum.Enum):\n EARTH = (1, 2)\n def __init__(self, mass, size): self.mass = mass",
        "mass = Planet.EARTH.mass",
        "mass",
    ),
    "hashes in cycles": (
        "class Node:\n def __init__(self, n): self.n, self.near = n, set()\n"
        " def __hash__(self): return math.floor(self.n)\na, b = Node(1), Node(2); a.near.add(b); b.near.add(a)",
        "c = Node(3); c.near.add(a); a.near.add(c)",
        "sorted(node.n for node in a.near), a in c.near",
    ),
    "state that stays at home": (
        "class Model:\n def __getstate__(self): return vars(self) | {'cache': None}\n"
        " def __setstate__(self, state): vars(self).update(state, root=math.sqrt(4))\n"
        "class Slots: __slots__ = 'p', 'q'\nmodel, slots = Model(), Slots()\n"
        "model.cache, model.w, slots.p, slots.q = [1], 1, 1, 2\nweak = weakref.WeakValueDictionary()",
        "model.w = 2; del slots.q; weak['model'] = model",
        "model.cache, model.w, hasattr(slots, 'q'), dict(weak) == {'model': model}",
    ),
    "kinds of arrays": (
        "masked = np.ma.array([1., 2, 3], mask=[1, 0, 0]); tail = masked[1:]\n"
        "table = np.zeros(2, [('x', 'f8')]); records = table.view(np.recarray); row = table[1]\n"
        "things = np.array([1, 2, 3], object); last = things[1:]\n"
        "class Length(np.ndarray): pass\nlength = np.zeros(1).view(Length); length.unit = 'm'",
        "masked[2] = 9; masked[1] = np.ma.masked; records.x[0] = 1; row['x'] = 3; things[1] = 'z'; last[1] = 5\n"
        "length += 1; double = masked * 2",
        "tail.tolist(), double.tolist(), table.tolist(), things.tolist(), length.tolist(), length.unit",
    ),
    "logging": (
        "import logging\nlogging.basicConfig(filename='log', filemode='w', level='INFO', format='%(message)s!')\n"
        "log = logging.getLogger('app')",
        "log.info('hello'); log.setLevel('ERROR')",
        "log.info('unheard'), log.error('bye'), open('log').read()",
    ),
}


@pytest.mark.parametrize("case", AS_IN_PLACE)
def test_the_outcome_is_that_of_running_in_place(start_kernel, case):
    setup, change, outcome = AS_IN_PLACE[case]
    outcomes = []
    for magic in ("", "%%laptime isolate\n"):
        kernel = start_kernel()
        assert kernel.run(f"%load_ext laptime\nimport enum, math, os, typing, weakref, numpy as np\n{setup}") == ""
        assert kernel.run(magic + change) == ""
        outcomes.append(kernel.value(outcome))
    assert outcomes[1] == outcomes[0]


def test_what_breaks_pickle_itself_is_named(kernel):
    kernel.run("class Knot:\n    def __hash__(self): return hash(self.key[0])")
    tie = "knot = Knot(); knot.key = [1]; knot.around = {knot}; later = [2]"
    assert "these did not: knot, later" in kernel.isolate(tie)
    kernel.run(tie)
    assert "knot can't be unpacked" in kernel.isolate("pass")


def test_a_module_is_not_taken_for_one_whose_name_it_begins_with(kernel):
    Path("selection.py").write_text("class Choice:\n    value = 1")
    kernel.run("import selection; choice = selection.Choice()")
    assert kernel.isolate("choice.value += 1") == ""
    assert kernel.value("choice.value") == 2


def test_what_cannot_be_carried_is_named_and_untouched(kernel):
    kernel.run("""
        import socket, tempfile, threading, types
        sock, peer = socket.socketpair(); holder = {"sock": sock, "n": 0}; numbers = iter(x for x in "ab")
        temporary = tempfile.NamedTemporaryFile(); results = []
        thread = threading.Timer(0.1, results.append, [1])
        sys.modules["phantom"] = phantom = types.ModuleType("phantom"); exec("class Ghost: pass", vars(phantom))
        ghost = phantom.Ghost(); del phantom
        deep = []
        for _ in range(200_000): deep = [deep]
        thread.start()
    """)
    said = kernel.isolate("holder['n'] = 1; time.sleep(0.2); made = (x for x in ''); after = 2")
    for part in ["sock (socket)", "numbers (generator)", "temporary (", "thread (Timer)", "deep (nested too deeply)"]:
        assert part in said
    assert "ghost can't be rebuilt in the new interpreter (ModuleNotFoundError" in said
    assert "can't be carried back: made (generator)" in said
    assert kernel.value("holder == {'sock': sock, 'n': 1}, sock.send(b'x'), next(numbers), results") == (
        True,
        1,
        "a",
        [1],
    )
    assert kernel.value("os.path.exists(temporary.name), type(ghost).__name__, after") == (True, "Ghost", 2)
    assert "this object (socket) can't be carried" in kernel.isolate("sock.send(b'y')")


def test_output_streams_while_the_cell_runs_and_its_value_is_shown(kernel):
    cell = "print('é', end='')\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('oops', file=sys.stderr)"
    kernel.start(f"%%laptime isolate\n{cell}")
    Path("go").touch()
    assert kernel.next_reply()["content"]["status"] == "ok"
    assert kernel.displays("%%laptime isolate\nimport asyncio\nawait asyncio.sleep(0, 42)", "execute_result") == [
        {"text/plain": "42"}
    ]
    assert kernel.isolate("!echo shell\nos.write(2, b'\\xff\\n');").replace("\r", "") in (
        "shell\n\ufffd\n",
        "\ufffd\nshell\n",
    )
    shown = kernel.displays("%%laptime isolate\nfrom IPython.display import HTML\ndisplay(HTML('<b>x</b>' * 50_000))")
    assert shown[0]["text/html"] == "<b>x</b>" * 50_000


@pytest.mark.main_python
def test_figures_are_shown_once(kernel):
    kernel.run("import matplotlib.pyplot as plt")
    for cell in ("plt.plot([1, 2]); plt.show()", "figure, axes = plt.subplots(); axes.plot([1, 2]);"):
        assert sum("image/png" in shown for shown in kernel.displays(f"%%laptime isolate\n{cell}")) == 1


@pytest.mark.main_python
def test_a_figure_that_the_cell_draws_into_keeps_its_callbacks(kernel):
    kernel.run("import matplotlib.pyplot as plt\nfigure, axes = plt.subplots(); plt.close()")
    kernel.run("seen = []; axes.callbacks.connect('xlim_changed', lambda _: seen.append(1));")
    assert kernel.isolate("axes.plot([3, 4]);  # quiet") == ""
    assert kernel.value("seen.clear(), axes.set_xlim(0, 9) and bool(seen), len(axes.lines)") == (None, True, 1)


def test_an_error_is_the_cells_own_and_keeps_what_came_before_it(kernel):
    kernel.run("def fail():\n    raise KeyError('mine')")
    reply = kernel.client.execute_interactive(
        "%%laptime isolate\nbefore = 1\nfail()", output_hook=lambda _: None, stop_on_error=False
    )["content"]
    assert (reply["ename"], reply["evalue"]) == ("KeyError", "'mine'")
    assert [line for line in reply["traceback"] if line.startswith("  Cell")] == [
        "  Cell In[3], line 3, in <module>",
        "  Cell In[2], line 2, in fail",
    ]
    assert "SystemExit: 3" in kernel.isolate("sys.exit(3)")
    assert kernel.value("before") == 1


LEAVES_A_DAEMON = """
    import subprocess
    state[0] = 1; array[:] = 1
    daemon = subprocess.Popen(["sleep", "100"], start_new_session=True)
    with open("pids.part", "w") as file: print(os.getpid(), daemon.pid, file=file)
    os.rename("pids.part", "pids"); del daemon, file
"""


def started_pids():
    return [int(pid) for pid in wait_for(lambda: Path("pids").exists() and Path("pids").read_text().split())]


@pytest.mark.parametrize("where", ["", "--disk"])
@pytest.mark.parametrize("fault", ["crash", "interrupt", "deaf"])
def test_a_fault_leaves_the_state_as_it_was_and_nothing_behind(kernel, fault, where):
    kernel.run("import ctypes, signal, numpy as np\nstate, array = [0], np.zeros(3)")
    deafen = "signal.signal(2, signal.SIG_IGN)" if fault == "deaf" else ""
    ending = "ctypes.string_at(0)" if fault == "crash" else "time.sleep(100)"
    kernel.client.execute(
        f"%%laptime isolate {where}\n{deafen}{textwrap.dedent(LEAVES_A_DAEMON)}{ending}", stop_on_error=False
    )
    pids = started_pids()
    if fault != "crash":
        kernel.manager.interrupt_kernel()
    reply = kernel.next_reply()["content"]
    assert "signal 11" in reply["evalue"] if fault == "crash" else reply["ename"] == "KeyboardInterrupt"
    assert not any(map(is_running, pids))
    assert kernel.value("state, array.tolist(), 'subprocess' in dir()") == ([0], [0, 0, 0], False)
    assert list(Path().glob(".laptime*")) == []
    assert "laptime-state" not in kernel.run(f"!ls -l /proc/{kernel.pid}/fd")


def test_a_killed_kernel_takes_the_cell_and_its_files_along(kernel):
    kernel.run("state, array = [0], []")
    kernel.client.execute(
        f"%%laptime isolate --disk\n{textwrap.dedent(LEAVES_A_DAEMON).replace('[:] = 1', '[:] = []')}time.sleep(100)"
    )
    pids = started_pids()
    assert len(list(Path().glob(".laptime*"))) == 1
    os.kill(kernel.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)) and not list(Path().glob(".laptime*")))


def test_launchers_that_are_missing_or_fail_are_named(kernel):
    kernel.run("x = 0")
    assert "launcher not found: no-such-tool" in kernel.isolate("x = 1", "-- no-such-tool --flag")
    assert "false ended with exit code 1 before the cell was done" in kernel.isolate("x = 1", "-- false")
    assert "cannot write to /proc/none" in kernel.isolate("x = 1", "--disk /proc/none")
    assert kernel.value("x") == 0
    assert "the cell was done, but then sh ended with exit code 4" in kernel.isolate(
        "x += 1", '-- sh -c \'"$@"; "$@"; exit 4\' sh'
    )
    assert kernel.value("x") == 1


def test_a_state_too_large_to_copy_is_refused_and_goes_by_disk(within_400_mib, start_kernel):
    kernel = start_kernel(launcher=within_400_mib)
    kernel.run("%load_ext laptime\nimport numpy as np\narray = np.ones(200 << 20, np.uint8)")
    assert "use --disk" in kernel.isolate("array[0] = 2")
    assert kernel.isolate("array[0] = 3", "--disk") == ""
    assert kernel.value("int(array[0])") == 3


SPIN = "def spin():\n    end = time.process_time() + 0.5\n    while time.process_time() < end: pass\nspin(); x += 1"


@pytest.mark.main_python
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("valgrind --tool=callgrind --callgrind-out-file=result", b"PyEval_EvalFrameDefault"),
        (f"{Path(sys.executable).with_name('py-spy')} record --nonblocking --format raw -o result --", b"spin ("),
        ("python -m cProfile -o result", b"spin"),
        ("laptime run --trace -o result.lap -- python", None),
    ],
    ids=["valgrind", "py-spy", "cProfile", "laptime"],
)
def test_real_launchers(kernel, launcher, expected):
    kernel.run("x = 1")
    kernel.isolate(SPIN, "-- " + launcher.replace("laptime run", f"{sys.executable} -m laptime run"), timeout=280)
    assert kernel.value("x") == 2
    if expected is None:
        assert kernel.value("sorted(__import__('laptime').open('result.lap').functions.name)") == ["<module>", "spin"]
    else:
        assert expected in Path("result").read_bytes()
