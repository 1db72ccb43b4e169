"""Each case makes a known number of bytes on one line. The benchmark runs them too."""

MIB = 1 << 20
# The set-up, the line, and its bytes.
LARGE = {
    "bytes": ("", "x = b'x' * (24 << 20)", 24 * MIB),
    "list": ("", "x = [None] * (3 << 20)", 24 * MIB),
    "NumPy": ("import numpy as np", "x = np.ones(16 << 17)", 16 * MIB),
    "pandas": ("import numpy as np, pandas as pd; f = pd.DataFrame(np.ones((1 << 20, 4)))", "x = f + 1", 32 * MIB),
    "Arrow": ("import pyarrow as pa, pyarrow.compute as pc; a = pa.repeat(1, 5 << 20)", "x = pc.negate(a)", 40 * MIB),
    "Polars": ("import polars as pl", "x = pl.select(pl.int_range(6 << 20) * 2)", 48 * MIB),
    "PyTorch": ("import torch", "x = torch.ones(5 << 20)", 20 * MIB),
    "malloc": (
        "import ctypes; c = ctypes.CDLL(None); c.malloc.restype = ctypes.c_void_p",
        "x = ctypes.memset(c.malloc(28 << 20), 1, 28 << 20)",
        28 * MIB,
    ),
    "mmap": (
        "import mmap; page = b'x' * (1 << 20)",
        "x = mmap.mmap(-1, 36 << 20); [x.write(page) for _ in range(36)]",
        36 * MIB,
    ),
}
# What their own objects add is in the bytes, as far as it is more than a few percent.
SMALL = {
    "floats": ("x = [None] * (100 << 15)", "x[:] = map(float, range(100 << 15))", 100 * MIB),
    "strings": ("x = [None] * (100 << 13)", "x[:] = [f'{n:079}' for n in range(100 << 13)]", 100 * MIB),
    "NumPy": ("import numpy as np", "x = [np.ones(1024) for _ in range(12_800)]", 100 * MIB),
    "pandas": (
        "import numpy as np, pandas as pd; s = pd.Series(np.ones(8192))",
        "x = [s + 1 for _ in range(1600)]",
        100 * MIB,
    ),
    "Arrow": ("import pyarrow as pa; pa.repeat(1, 1)", "x = [pa.repeat(1, 2048) for _ in range(6400)]", 100 * MIB),
    "Polars": (
        "import polars as pl; s = pl.int_range(4096, eager=True)",
        "x = [s * 2 for _ in range(3200)]",
        100 * MIB,
    ),
    "PyTorch": ("import torch", "x = [torch.ones(4096) for _ in range(6400)]", 100 * MIB),
    "malloc": (
        "import ctypes; c = ctypes.CDLL(None); c.malloc.restype = ctypes.c_void_p",
        "x = [ctypes.memset(c.malloc(4096), 1, 4096) for _ in range(25_600)]",
        100 * MIB,
    ),
}


def script_of(cases, before="", after=""):
    """Its lines end with the case's name, and all that they make is kept."""
    lines = [before, "kept = []"]
    for name, (setup, line, _) in cases.items():
        lines += [setup, f"{line}  # {name}", "kept.append(x)"]
    return "\n".join([*lines, after, ""])
