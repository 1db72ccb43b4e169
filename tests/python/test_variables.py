"""`%laptime variables`, in a real kernel."""

import json
import sys
from pathlib import Path

import pytest
from support import MIB, wait_for


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport numpy as np, sys, weakref\nMIB = 1 << 20")
    return kernel


def run(kernel, *cells):
    for cell in cells:
        assert kernel.run(cell) == ""


def census(kernel):
    text = kernel.run("%laptime variables --json")
    assert text.startswith("{"), text
    result = json.loads(text)
    assert result["unread_objects"] == 0
    assert sum(row["bytes"] for row in result["libraries"] if row["device"] == "cpu") == result["total"]["bytes"]
    result["libraries"] = {row["part"] or row["library"]: row["bytes"] for row in result["libraries"]}
    return result, {row["name"]: row for row in result["variables"]}


def shown(kernel):
    return kernel.displays("%laptime variables")[0]["text/plain"]


def mib(count, share=0.02):
    return pytest.approx(count * MIB, abs=max(count * share, 0.1) * MIB)


def sizes(row):
    return row["bytes"], row["alone_bytes"]


def test_views_and_shared_buffers_count_once(kernel):
    run(
        kernel,
        "whole = np.ones(4 * MIB); half = whole[::2]; same = whole",
        "corner = np.ones((2048, 1024))[:2, :2]",
        "raw = b'x' * (8 * MIB); over = np.frombuffer(raw); both = [raw, np.ones(MIB // 2)]",
        "windows = np.lib.stride_tricks.sliding_window_view(np.ones(MIB), 100)",
        "growing = bytearray(b'x') * (2 * MIB); seen = memoryview(growing)[:10]",
    )
    result, rows = census(kernel)
    assert result["total"]["bytes"] == mib(32 + 16 + 8 + 4 + 8 + 2)
    assert [sizes(rows["whole"]), sizes(rows["half"])] == [(mib(32), mib(0))] * 2
    assert {other["name"] for other in rows["whole"]["shares"]} == {"half", "same"}
    assert sizes(rows["both"]) == (mib(12), mib(4))
    assert sizes(rows["windows"]) == (mib(8), mib(8))
    assert sizes(rows["seen"]) == (mib(2), mib(0))
    assert [name for name, row in rows.items() if row["pinned_bytes"]] == ["corner"]
    assert "corner shows 32 B and keeps 16" in shown(kernel)


def test_mapped_files_and_untouched_pages_are_not_resident(kernel):
    run(
        kernel,
        "empty = np.empty(32 * MIB); part = np.zeros(32 * MIB); part[: 8 * MIB] = 1",
        "read = np.zeros(8 * MIB); total = read.sum()",
        "np.save('a.npy', np.ones(4 * MIB)); mapped = np.load('a.npy', mmap_mode='r'); total = mapped.sum()",
        "copied = np.load('a.npy', mmap_mode='c'); copied[:MIB] = 2",
    )
    _, rows = census(kernel)
    found = {name: (row["bytes"], row["untouched_bytes"], row["mapped_bytes"]) for name, row in rows.items()}
    truths = {
        "empty": (0, 256, 0),
        "part": (64, 192, 0),
        "read": (0, 64, 0),
        "mapped": (0, 0, 32),
        "copied": (8, 0, 24),
    }
    for name, truth in truths.items():
        assert found[name] == pytest.approx([count * MIB for count in truth], abs=4 * MIB), name  # huge pages


@pytest.mark.parametrize(
    "value",
    [
        "[(n, str(n), [n * 0.5]) for n in range(60_000)]",
        "{str(n): {'key': n, 'set': {n}} for n in range(30_000)}",
        "collections.Counter(str(n) * 9 for n in range(100_000))",
        "[Point(n) for n in range(100_000)]",
        "np.array([str(n) * 9 for n in range(100_000)], dtype=object)[::2]",
        "collections.deque(Slotted(n) for n in range(100_000))",
    ],
)
def test_plain_objects_are_as_large_as_tracemalloc_says(kernel, value):
    run(
        kernel,
        """
        import collections, tracemalloc
        class Point:
            def __init__(self, n): self.x, self.y = n * 0.5, self
        class Slotted:
            __slots__ = ("x",)
            def __init__(self, n): self.x = n * 0.5
        """,
        f"tracemalloc.start(); value = {value}; truth = tracemalloc.get_traced_memory()[0]; tracemalloc.stop()",
    )
    # It counts what was asked for, and the allocator rounds that up.
    assert 0.95 < census(kernel)[1]["value"]["alone_bytes"] / kernel.value("truth") < 1.25


def test_depth_cycles_and_objects_in_several_containers(kernel):
    run(
        kernel,
        "chain = None\nfor _n in range(500_000): chain = (chain, None)",
        "texts = [f'{n:079}' for n in range(65_536)]; first = texts[:32_768]; ring = [texts]; ring.append(ring)",
        "class Loader: pass\nloader = Loader(); loader.rows = [float(n) for n in range(100_000)]",
        "other = {1: loader.rows}",
    )
    _, rows = census(kernel)
    assert rows["chain"]["alone_bytes"] == pytest.approx(500_000 * sys.getsizeof((None, None)), rel=0.15)
    text_mib = 65_536 * sys.getsizeof("0" * 79) / MIB
    assert sizes(rows["first"]) == (mib(text_mib / 2 + 0.25, 0.1), mib(0.25))
    assert [sizes(rows["ring"]), sizes(rows["texts"])] == [(mib(text_mib + 0.5, 0.1), mib(0))] * 2
    assert rows["other"]["shares"] == [{"name": "loader", "bytes": pytest.approx(4e6, rel=0.02)}]


def test_the_cell_of_each_name_is_noted_and_nothing_is_kept_alive(start_kernel):
    kernel = start_kernel()
    for cell in (
        "import numpy as np, weakref\nearly = [1]\nfor unseen in [[]]: pass",
        "%load_ext laptime",
        "gone = np.ones(9); watch = weakref.ref(gone); kept = np.ones(9); again = np.ones(9)",
        "del gone\ndef make(): global made; made = {}",
        "kept += 1; make()",
        "del again; again = np.ones(9)",
        "1 / 0; kept = 1",
    ):
        kernel.run(cell)
    cells = {name: row["cell"] for name, row in census(kernel)[1].items()}
    assert cells == {"early": 1, "unseen": None, "watch": 3, "kept": 3, "make": 4, "made": 5, "again": 6} | {
        "last traceback": 7
    }
    assert kernel.value("watch() is None")
    run(kernel, "kept.resize(20)", "watch = weakref.ref(kept); del kept")
    assert kernel.value("watch() is None")


def test_outputs_and_the_traceback_are_freed_by_the_commands_shown(kernel):
    run(
        kernel, "watches = []\ndef make(size):\n  watches.append(weakref.ref(made := np.ones(size * MIB))); return made"
    )
    for cell in ("make(1)", "make(2)", "named = make(3); named", "def fail(local): raise KeyError\nfail(make(4))"):
        kernel.run(cell)
    result, rows = census(kernel)
    assert (result["outputs"]["bytes"], result["traceback"]["bytes"]) == (mib(24), mib(32))
    assert sizes(rows["Out[4]"]) == (mib(16), mib(16))
    assert sizes(rows["named"]) == (mib(24), mib(0))
    text = shown(kernel)
    assert "The last traceback alone holds 32" in text
    assert "Old outputs alone hold 24" in text
    for holder, alive in ("traceback", [True, True, True, False]), ("outputs", [False, False, True, False]):
        assert result[holder]["command"] in text
        kernel.run(result[holder]["command"])
        assert kernel.value("[watch() is not None for watch in watches]") == alive
    assert sizes(census(kernel)[1]["named"]) == (mib(24), mib(24))
    kernel.run("41 + 1")
    assert kernel.value("_") == 42


def test_frames_and_sparse_matrices(kernel):
    run(
        kernel,
        "import pandas as pd, polars as pl, pyarrow as pa, scipy.sparse",
        """
        frame = pd.DataFrame({"a": np.ones(MIB), "b": np.arange(MIB)}); column = frame["a"]
        head = pd.DataFrame(np.ones((MIB, 1))).iloc[:5]
        numbers = np.ones(MIB); table = pa.table({"over": numbers, "own": pa.repeat("abcd", MIB)})
        cut = pa.repeat(1.5, MIB).slice(0, 10)
        coded = pa.DictionaryArray.from_arrays(pa.array([0]), pa.repeat(1.5, MIB // 2))
        polar = pl.select(n=pl.int_range(MIB)).with_columns(text=pl.col("n").cast(pl.String).str.zfill(16), same=1.5)
        picked = polar.select("n"); nested = polar.select(pl.struct(pl.col("n") + 1).implode()).to_series()
        typed = polar.select(day=pl.col("n").cast(pl.Date), word=(pl.col("n") % 2).cast(pl.String).cast(pl.Categorical))
        sparse = scipy.sparse.eye_array(MIB, format="csr")
        """,
    )
    result, rows = census(kernel)
    assert rows["frame"]["bytes"] == mib(16)
    assert rows["frame"]["shape"] == "1,048,576×2"
    assert sizes(rows["column"]) == (mib(8), mib(0))
    assert (rows["head"]["pinned_bytes"], rows["cut"]["pinned_bytes"]) == (mib(8), mib(8))
    assert sizes(rows["table"]) == (mib(16), mib(8))
    assert rows["coded"]["bytes"] == mib(4)
    assert sizes(rows["polar"]) == (mib(8 + 16 + 16), mib(32))
    assert (rows["nested"]["bytes"], rows["typed"]["bytes"]) == (mib(8), mib(8))
    expected = {"pandas": mib(24), "Arrow": mib(28), "Polars": mib(56), "SciPy": mib(16)}
    assert {name: result["libraries"][name] for name in expected} == expected


def test_contents_that_lie_outside_an_arrays_own_buffer(kernel):
    run(
        kernel,
        "import pyarrow as pa, mmap; texts = lambda: (f'{n:0975}' for n in range(8192))",
        "strings = np.array([*texts()], dtype=np.dtypes.StringDType())",
        "records = np.zeros(8192, [('n', int), ('inner', [('text', object)])]); records['inner']['text'] = [*texts()]",
        "coded = pa.StructArray.from_arrays([pa.array(texts()).dictionary_encode()], ['text'])",
        "shared = mmap.mmap(-1, 256 * MIB); shared[: 8 * MIB] = bytes(8 * MIB)",
    )
    _, rows = census(kernel)
    names = ["strings", "records", "coded", "shared"]
    assert {name: rows[name]["bytes"] for name in names} == dict.fromkeys(names, mib(8, 0.06))


def test_a_closure_that_a_module_has_made_is_a_variable(kernel):
    Path("maker.py").write_text("def make(weights): return lambda x: weights @ x")
    run(kernel, "from maker import make; predict = make(np.ones(MIB))")
    _, rows = census(kernel)
    assert (rows["predict"]["bytes"], "make" in rows) == (mib(8), False)


def test_the_views_of_an_array_of_objects_share_its_items(kernel):
    run(
        kernel,
        "words = np.array([f'{n:079}' for n in range(65_536)], dtype=object); head, tail = words[:5], words[-5:]",
    )
    result, rows = census(kernel)
    whole = mib(65_536 * (8 + sys.getsizeof("0" * 79)) / MIB, 0.1)
    assert [result["total"]["bytes"], *sizes(rows["head"]), *sizes(rows["words"])] == [
        whole,
        whole,
        mib(0),
        whole,
        mib(0),
    ]


def test_an_arrow_type_of_the_users_is_counted_as_unread_and_not_called(kernel):
    run(
        kernel,
        """
        import pyarrow as pa
        calls = []
        class Own(pa.ExtensionType):
            def __init__(self): super().__init__(pa.int64(), "own")
            def __arrow_ext_serialize__(self): return calls.append(1) or b""
            @classmethod
            def __arrow_ext_deserialize__(cls, *_): return calls.append(2) or Own()
            def __arrow_ext_class__(self): return calls.append(3) or pa.ExtensionArray
        table = pa.table({"a": pa.ExtensionArray.from_storage(Own(), pa.array([1]))}); column = table["a"]
        chunk = column.chunk(0)
        plain = pa.table({"a": pa.repeat(1.5, MIB)}); calls.clear()
        """,
    )
    result = json.loads(kernel.run("%laptime variables --json"))
    assert (kernel.value("calls"), result["unread_objects"], result["total"]["bytes"]) == ([], 2, mib(8))


HOSTILE = """
    import pandas as pd, polars as pl, torch
    calls = []
    def trap(name):
        def spring(*arguments, **options):
            calls.append(name)
            raise AttributeError(name)
        return spring
    METHODS = "__sizeof__ __len__ __iter__ __getattr__ __getattribute__ __repr__ __eq__ __hash__ __bool__ __array__ "
    METHODS += "__array_finalize__ __buffer__ untyped_storage data_ptr numel memory_usage parameters items"
    PROPERTIES = "nbytes shape dtype base flat grad grad_fn device __array_interface__ columns index"
    class Meta(type): pass
    class Plain(metaclass=Meta): __dict__ = __class__ = property(trap("__dict__ or __class__"))
    class Array(np.ndarray): pass
    class Frame(pd.DataFrame): pass
    class Tensor(torch.Tensor): pass
    class Dispatching(torch.Tensor):
        __torch_dispatch__ = classmethod(trap("__torch_dispatch__"))
    class Module(torch.nn.Linear): pass
    class Listed(list): pass
    class Mapped(dict): pass
    class Bytes(bytearray): pass
    class Mode(torch.overrides.TorchFunctionMode):
        __torch_function__ = trap("mode")
    plain = Plain(); plain.held = np.ones(MIB)
    array, frame, tensor = np.ones(MIB).view(Array), Frame(np.ones(MIB)), torch.ones(2 * MIB).as_subclass(Tensor)
    policies = {"dispatch_sizes_strides_policy": "sizes", "dispatch_device": True}
    wrapper = torch.Tensor._make_wrapper_subclass(Dispatching, (9,), **policies)
    wrapper.inner = torch.ones(2 * MIB)
    module, listed, mapped = Module(2048, 1024, bias=False), Listed([np.ones(MIB)]), Mapped(a=np.ones(MIB))
    raw = Bytes(b"x" * 8 * MIB)
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: [saved], trap("unpack")):
        hooked = torch.ones(2 * MIB, requires_grad=True).sin().sum()
    generator = (trap("generator")() for _ in [np.ones(MIB)])
    lazy = pl.LazyFrame({"a": [1]}).select(pl.col("a").map_batches(trap("lazy"), pl.Int64))
    for cls in Array, Frame, Tensor, Module, Listed, Mapped, Bytes, Plain, Meta:
        for name in METHODS.split(): setattr(cls, name, trap(name))
        for name in PROPERTIES.split(): setattr(cls, name, property(trap(name)))
    Tensor.__torch_function__ = classmethod(trap("__torch_function__"))
    del cls
"""


def test_none_of_the_users_code_runs(kernel):
    run(kernel, HOSTILE, "mode = Mode().__enter__(); calls.clear()")
    _, rows = census(kernel)
    assert "Dispatching" in shown(kernel)
    assert kernel.value("calls") == []
    names = ["plain", "array", "frame", "tensor", "wrapper", "module", "listed", "mapped", "raw", "hooked", "generator"]
    assert {name: rows[name]["bytes"] for name in names} == dict.fromkeys(names, mib(8))


def test_no_library_is_imported(start_kernel):
    kernel = start_kernel()
    run(kernel, "%load_ext laptime\nimport sys")
    assert shown(kernel) == "The notebook has no variables."
    run(kernel, "rows = [[]]")
    assert shown(kernel).startswith("The notebook holds")
    assert (
        kernel.value("sys.modules.keys() & {'numpy', 'pandas', 'torch', 'pyarrow', 'polars', 'scipy'} or None") is None
    )


def test_models_optimizers_and_graphs(kernel):
    run(
        kernel,
        """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(1024, 1024, bias=False), torch.nn.Linear(1024, 1024, bias=False))
        model[1].weight = model[0].weight
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.ones(1, 1024)).sum().backward(); optimizer.step()
        losses = [model(torch.ones(512, 1024)).sum() for _ in range(3)]
        tensor = torch.ones(MIB); array = tensor.numpy(); row = torch.ones(1024, 2048)[0]
        sparse = torch.ones(MIB).to_sparse(); meta = torch.ones(MIB, device="meta")
        """,
    )
    result, rows = census(kernel)
    expected = {"parameters": 4, "gradients": 4, "optimizer state": 8, "autograd graphs": 12, "tensors": 4 + 8 + 12}
    assert {name: result["libraries"][name] for name in expected} == {
        name: mib(size) for name, size in expected.items()
    }
    assert sizes(rows["optimizer"]) == (mib(16), mib(8))
    assert sizes(rows["losses"]) == (mib(20), mib(12))
    assert sizes(rows["array"]) == (mib(4), mib(0))
    assert (rows["row"]["pinned_bytes"], rows["meta"]["bytes"]) == (mib(8), mib(0))


@pytest.mark.slow
def test_jax_tensorflow_and_dask(kernel):
    kernel.run("import jax.numpy as jnp, tensorflow as tf, dask")
    kernel.run("""
        ones = jnp.ones(MIB).block_until_ready(); view = np.asarray(ones); deleted = jnp.ones(MIB); deleted.delete()
        tensor = tf.ones(2 * MIB); reshaped = tf.reshape(tensor, (2, -1)); variable = tf.Variable(tf.ones(MIB))
        calls = []; later = dask.delayed(lambda array: calls.append(1))(np.ones(MIB))
    """)
    result, rows = census(kernel)
    assert (result["libraries"]["JAX"], result["libraries"]["TensorFlow"]) == (mib(4), mib(12))
    assert sizes(rows["view"]) == (mib(4), mib(0))
    assert rows["later"]["bytes"] == mib(8)
    assert kernel.value("calls") == []


def test_a_signal_ends_the_walk_and_leaves_the_references_as_they_were(kernel):
    run(
        kernel,
        """
        import gc, signal
        rows = [[n] for n in range(1_000_000)]
        before = sys.getrefcount(rows), sum(map(sys.getrefcount, rows))
        def interrupt_the_walk(number, frame):
            if frame.f_code.co_name == "take_census" and sys.getrefcount(rows) > before[0] + 2:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt("inside")
        signal.signal(signal.SIGALRM, interrupt_the_walk); signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002);
        """,
    )
    assert kernel.run("%laptime variables --json") == "inside"
    kernel.run("%laptime variables --free traceback")
    assert kernel.value("gc.isenabled(), before == (sys.getrefcount(rows), sum(map(sys.getrefcount, rows)))") == (
        True,
        True,
    )


def test_another_thread_may_change_what_is_walked(kernel):
    run(
        kernel,
        """
        import threading
        sys.setswitchinterval(1e-5)
        rows, table, rounds = [], {}, [0]
        def churn():
            while True:
                rows[:] = [np.ones(9) for _ in range(500)]; table.clear(); table.update(enumerate(rows)); del rows[9:]
                rounds[0] += 1
        threading.Thread(target=churn, daemon=True).start()
        """,
    )
    wait_for(lambda: kernel.value("rounds[0]"))
    for _ in range(5):
        assert "table" in census(kernel)[1]
