"""Gathers the files to import. A zip is read in memory, so nothing is ever unpacked to a path of its choosing."""

from __future__ import annotations

import glob
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence

from laptime import _core, _tables
from laptime._file_kinds import refuse_other_kind
from laptime._otf2 import import_otf2
from laptime._session import say

_MOST_BYTES = 256 << 20
_MOST_ENTRIES = 1000
_JUMPER = _tables.TableKind(
    ("raw_cell", "cpu_util_avg", "io_read", "start_time"),
    "is of no kind that laptime imports; give a trace of PyTorch, TensorFlow, JAX or Score-P, the CSV files of "
    "rocprofv3, a log of nccl-tests, or an export of JUmPER, whose header names raw_cell or cpu_util_avg",
    sparse_column="cell_index",
)
_ROCPROF = _tables.TableKind(
    ("kernel_name", "start_timestamp", "workload_name", "product_name"),
    "has no header of rocprofv3 or rocprofiler-compute",
)

# A name, with a table or the text of JSON.
JumperFile = tuple[str, _core.TextTable | str]


def _belongs_to_session(name: str) -> bool:
    name = name.replace("\\", "/").rpartition("/")[2]
    return name in ("manifest.json", "cell_history.csv") or (name.startswith("perf_") and name.endswith(".csv"))


def _too_large(path: str) -> ValueError:
    return ValueError(f"{path} holds more than {_MOST_BYTES >> 20} MiB; import its files in parts")


def _jumper_file(name: str, content: bytes) -> JumperFile:
    if not content.strip():
        raise ValueError(f"cannot import {name}: it is empty; export it again")
    if _tables.is_json(content):
        return name, _tables.decode(content)
    table = _tables.parse_table(name, content, _JUMPER)
    _tables.say_notes(table)
    return name, table


def read_file(path: str) -> JumperFile:
    if not os.path.isfile(path):
        raise FileNotFoundError(f"no such file: {path}; check its name and the working folder")
    if os.path.getsize(path) > _MOST_BYTES:
        raise _too_large(path)
    return _jumper_file(path, _core.read_whole(path))


def refuse_other_kinds(path: str) -> None:
    if os.path.isfile(path):
        refuse_other_kind(path, _core.read_start(path))


def _read_zip(path: str) -> Iterator[JumperFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > _MOST_ENTRIES:
                raise ValueError(f"{path} has more than {_MOST_ENTRIES} entries, so it is no session of JUmPER")
            entries = [entry for entry in archive.infolist() if _belongs_to_session(entry.filename)]
            if sum(entry.file_size for entry in entries) > _MOST_BYTES:
                raise _too_large(path)
            for entry in entries:
                # zipfile limits the output of no other method.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{path} is packed by an unusual method; unpack it and import the folder")
                with archive.open(entry) as file:
                    yield _jumper_file(f"{path}/{entry.filename}", file.read(entry.file_size))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} can't be unpacked ({error}); copy or export it again") from None


def _read_path(path: str) -> list[JumperFile]:
    if os.path.isdir(path):
        names = sorted(os.listdir(path))
        of_2024 = [name for name in names if name.endswith(("_perfdata.json", "_code.json"))]
        files = [read_file(os.path.join(path, name)) for name in list(filter(_belongs_to_session, names)) or of_2024]
        for name in [] if files else names[:_MOST_ENTRIES]:
            refuse_other_kinds(os.path.join(path, name))
    elif os.path.isfile(path) and (path.lower().endswith(".zip") or zipfile.is_zipfile(path)):
        files = list(_read_zip(path))
    else:
        files = [read_file(path)]
    if not files:
        raise ValueError(f"{path} is no session of JUmPER and holds no trace of Score-P, rocprof or an ML framework")
    return files


def _otf2_anchor(path: str) -> str | None:
    if os.path.isdir(path):
        found = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name.endswith(".otf2")]
        if len(found := [file for file in found if _core.is_otf2_anchor(file)]) > 1:
            raise ValueError(f"{path} holds {len(found)} OTF2 archives; give the .otf2 file of one")
        return found[0] if found else None
    if _core.is_otf2_anchor(path):
        return path
    if path.endswith(".otf2") and os.path.isfile(path):
        raise ValueError(f"{path} does not start as an OTF2 archive does; copy it again, as a binary file")
    return None


def _is_rocprof_table(path: str) -> bool:
    return _core.is_rocprof_header(_tables.header_in(_core.read_start(path), _ROCPROF))


def _read_rocprof_table(path: str) -> _core.TextTable:
    return _tables.parse_table(path, _core.read_whole(path), _ROCPROF)


def _files_at(path: str, patterns: Sequence[str], is_wanted: Callable[[str], bool]) -> list[str]:
    """The file itself, or those of a folder that the first fruitful pattern finds."""
    if not os.path.isdir(path):
        return [path] if os.path.isfile(path) and is_wanted(path) else []
    for pattern in patterns:
        files = sorted(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(path), pattern))))
        if found := list(filter(is_wanted, files)):
            if len(runs := {os.path.dirname(file) for file in found}) > 1:
                raise ValueError(f"{path} holds {len(runs)} runs; give the folder of one, such as {max(runs)}")
            return found
    return []


def _framework_traces(path: str) -> list[str]:
    """A profiler's log folder has them at its top, or in plugins/profile/RUN."""
    patterns = ("*.xplane.pb", "plugins/profile/*/*.xplane.pb", "*.json*", "plugins/profile/*/*.json*")
    found = _files_at(path, patterns, _core.is_framework_trace)
    # JAX may write the same events a second time under this name.
    return [file for file in found if os.path.basename(file) != "perfetto_trace.json.gz"] or found


def _rocprof_tables(path: str) -> list[str]:
    """An output folder has them at its top, or in a folder for the host."""
    return _files_at(path, ("*.csv", "*/*.csv"), _is_rocprof_table)


def _each_once(found: dict[str, list[str]]) -> list[str]:
    return list({os.path.realpath(file): file for files in found.values() for file in files}.values())


def _is_nccl_log(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES and _core.is_nccl_log(path)


def import_files(paths: Sequence[str], output: str | None, interval_s: float | None = None) -> str:
    """Returns the new recording's path."""
    paths = list(dict.fromkeys(paths))
    for path in paths:
        refuse_other_kinds(path)
    title = os.path.basename(os.path.abspath(paths[0]))
    recording, has_own_times = _import_traces(paths, title, output), True
    if recording is None:
        # The 2024 kernel's two files belong together.
        code = paths[0].removesuffix("_perfdata.json") + "_code.json"
        if len(paths) == 1 and os.path.isfile(code):
            paths.append(code)
        files = [file for path in paths for file in _read_path(path)]
        recording, has_own_times = _core.import_jumper(files, title, output, interval_s)
    if interval_s is not None and has_own_times:
        say("--interval is not used; it is for the files of JUmPER's 2024 kernel, which hold no times")
    return recording


def _import_traces(paths: list[str], title: str, output: str | None) -> str | None:
    """None if they can only be JUmPER's files."""
    if recordings := [path for path in paths if glob.glob(os.path.join(glob.escape(path), "*.lapdata"))]:
        if others := [path for path in paths if path not in recordings]:
            raise ValueError(f"{others[0]} is no recording, as {recordings[0]} is; merge recordings by themselves")
        return _core.merge_recordings(recordings, output)
    if anchors := list(filter(None, map(_otf2_anchor, paths))):
        if len(paths) > 1:
            raise ValueError(f"{anchors[0]} is an OTF2 archive, which is imported by itself; give it alone")
        return import_otf2(anchors[0], output)
    traces = {path: _framework_traces(path) for path in paths}
    tables = {path: [] if traces[path] else _rocprof_tables(path) for path in paths}
    if any(traces.values()) or any(tables.values()):
        if others := [path for path in paths if not traces[path] and not tables[path]]:
            cause = "is no trace of PyTorch, TensorFlow, JAX or rocprof, as the other files are"
            raise ValueError(f"{others[0]} {cause if os.path.exists(others[0]) else 'does not exist'}; leave it out")
        files, rocprof = _each_once(traces), _each_once(tables)
        title = title if len(paths) == 1 else f"{len(files) + len(rocprof)} traces"
        recording, warnings = _core.import_framework_traces(files, title, output, rocprof, _read_rocprof_table)
        for warning in warnings:
            say(warning)
        return recording
    if logs := [path for path in paths if _is_nccl_log(path)]:
        if others := [path for path in paths if path not in logs]:
            raise ValueError(f"{others[0]} is no log of nccl-tests, as {logs[0]} is; leave it out")
        return _core.import_nccl_logs(logs, output)
    return None
