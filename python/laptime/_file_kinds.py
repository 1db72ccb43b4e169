"""Files that people try to import and laptime can't read: what each is, and what to do instead."""

from __future__ import annotations

import re
from typing import NamedTuple

_START_BYTES = 1 << 20
_SQLITE = rb"SQLite format 3\0"
_ZIP_ENTRY = rb"PK\x03\x04.{26}"
_JSON_OBJECT = rb"(?:\xef\xbb\xbf)?\s*\{"
_PROFILE_IT = "`laptime run --profile` makes a profile that laptime reads"
_NSIGHT_SYSTEMS = f"open it in Nsight Systems, or give a trace of torch.profiler; {_PROFILE_IT}"
_ROCPROF_CSV = "run rocprofv3 with `--output-format csv`, and import those files"
_SAVE_AS_CSV = "save the table as CSV, and give that"


class _Kind(NamedTuple):
    what: str
    remedy: str
    start: bytes = b""  # a pattern for its first bytes
    name: str = ""  # or for the end of its name


# The first that fits is taken.
_KINDS = [
    _Kind(
        "a report of Nsight Systems", _NSIGHT_SYSTEMS, rb"NVIDIA Tegra Profiler Report", r"\.(nsys-rep|qdrep|qdstrm)"
    ),
    _Kind("a report of Nsight Compute", f"open it with `ncu --import`; {_PROFILE_IT}", rb"NVR\0", r"\.ncu-rep"),
    _Kind(
        "a rocpd database of rocprofv3",
        f"convert it with `rocpd convert -i FILE --output-format csv`, or {_ROCPROF_CSV}",
        _SQLITE + rb".*rocpd_",
    ),
    _Kind("an SQLite export of Nsight Systems", _NSIGHT_SYSTEMS, _SQLITE + rb".*(StringIds|TARGET_INFO_|CUPTI_ACTIV)"),
    _Kind("an SQLite database", f"if it is rocprofv3's, {_ROCPROF_CSV}; else {_SAVE_AS_CSV}", _SQLITE),
    _Kind("the JSON output of rocprofv3", _ROCPROF_CSV, _JSON_OBJECT + rb'\s*"rocprofiler-sdk-tool"'),
    _Kind("a table of the first rocprof", _ROCPROF_CSV, rb'"?Index"?,"?KernelName"?,'),
    _Kind(
        "a memory snapshot of PyTorch",
        "open it at https://pytorch.org/memory_viz; laptime imports the traces of torch.profiler",
        rb"\x80[\x02-\x05].{0,200}(segments|device_traces)",
    ),
    _Kind("a pickle", "it can run code and is never opened; export CSV or JSON instead", rb"\x80[\x02-\x05]"),
    _Kind("a checkpoint of PyTorch", "load the model in Python, and profile that", _ZIP_ENTRY + rb"[^/]*/data\.pkl"),
    # A marshalled dict whose first key is a tuple of three.
    _Kind("a profile of cProfile", f"open it with `python -m pstats`; {_PROFILE_IT}", rb"[\xfb{][\xa9)]\x03"),
    _Kind("a recording of Linux perf", f"open it with `perf report`; {_PROFILE_IT}", rb"PERFILE2"),
    _Kind("a capture of Memray", "open it with `memray flamegraph`", rb"memray\0|\x04\x22\x4d\x18.{0,16}memray"),
    _Kind(
        "a profile for speedscope", f"open it there; {_PROFILE_IT}", _JSON_OBJECT + rb".*speedscope\.app/file-format"
    ),
    _Kind("a trace for Perfetto", "open it at https://ui.perfetto.dev", name=r"\.(pftrace|perfetto-trace)"),
    _Kind(
        "a Cube profile of Score-P",
        "run with SCOREP_ENABLE_TRACING=true, and import traces.otf2",
        name=r"\.cubex",
    ),
    _Kind(
        "an event file of TensorBoard",
        "import the log folder's traces, which are .xplane.pb or .pt.trace.json files",
        rb".{8,32}brain\.Event:",
    ),
    _Kind("a notebook", "run it with `laptime run`", _JSON_OBJECT + rb'\s*"cells"\s*:\s*\['),
    _Kind("one file of a recording", "give the folder that it is in", name=r"\.lapdata"),
    _Kind(
        "a spreadsheet or another office document",
        _SAVE_AS_CSV,
        _ZIP_ENTRY + rb"(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0",
    ),
    _Kind("a Parquet file", _SAVE_AS_CSV, rb"PAR1\x15"),
    _Kind("a tar archive", "unpack it, and give its folder or files", rb".{257}ustar(\x0000|  \0)"),
    _Kind("packed with xz, bzip2 or zstd", "unpack it first", rb"\xfd7zXZ\0|BZh[1-9]1AY|\x28\xb5\x2f\xfd"),
]


def refuse_other_kind(name: str, content: bytes) -> None:
    start = content[:_START_BYTES]
    for kind in _KINDS:
        if (kind.start and re.match(kind.start, start, re.DOTALL)) or (
            kind.name and re.search(f"{kind.name}$", name, re.IGNORECASE)
        ):
            raise ValueError(f"{name} is {kind.what}, which laptime does not read; {kind.remedy}")
