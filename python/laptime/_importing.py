"""Gathers the files to import. A zip is read in memory, so nothing is ever unpacked to a path of its choosing."""

from __future__ import annotations

import glob
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence

from laptime import _core
from laptime._otf2 import otf2_library
from laptime._session import say

_MOST_BYTES = 256 << 20
_MOST_ENTRIES = 1000
_PICKLE_MARK = b"\x80"

NamedBytes = tuple[str, bytes]


def _belongs_to_session(name: str) -> bool:
    name = name.replace("\\", "/").rpartition("/")[2]
    return name in ("manifest.json", "cell_history.csv") or (name.startswith("perf_") and name.endswith(".csv"))


def _too_large(path: str) -> ValueError:
    return ValueError(f"{path} holds more than {_MOST_BYTES >> 20} MiB; import its files in parts")


def read_file(path: str) -> NamedBytes:
    if not os.path.isfile(path):
        raise FileNotFoundError(f"no such file: {path}; check its name and the working folder")
    if os.path.getsize(path) > _MOST_BYTES:
        raise _too_large(path)
    with open(path, "rb") as file:
        content = file.read()
    if content.startswith(_PICKLE_MARK):
        raise ValueError(f"{path} is a pickle, which can run code and is never opened; export CSV or JSON instead")
    return path, content


def _read_zip(path: str) -> Iterator[NamedBytes]:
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
                    yield f"{path}/{entry.filename}", file.read(entry.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} can't be unpacked ({error}); copy or export it again") from None


def _read_path(path: str) -> list[NamedBytes]:
    if os.path.isdir(path):
        names = sorted(os.listdir(path))
        of_2024 = [name for name in names if name.endswith(("_perfdata.json", "_code.json"))]
        files = [read_file(os.path.join(path, name)) for name in list(filter(_belongs_to_session, names)) or of_2024]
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


def _framework_traces(path: str) -> list[str]:
    """A profiler's log folder has them at its top, in plugins/profile/RUN, or in a folder for the host."""
    if not os.path.isdir(path):
        return [path] if os.path.isfile(path) and _core.is_framework_trace(path) else []
    for pattern in ("*.xplane.pb", "plugins/profile/*/*.xplane.pb", "*.json*", "*.csv", "*/*.csv"):
        files = sorted(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(path), pattern))))
        if found := list(filter(_core.is_framework_trace, files)):
            if len(runs := {os.path.dirname(file) for file in found}) > 1:
                raise ValueError(f"{path} holds {len(runs)} runs; give the folder of one, such as {max(runs)}")
            return found
    return []


def _is_nccl_log(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES and _core.is_nccl_log(path)


def import_files(paths: Sequence[str], output: str | None, interval_s: float | None = None) -> str:
    """Returns the new recording's path."""
    paths = list(dict.fromkeys(paths))
    if recordings := [path for path in paths if glob.glob(os.path.join(glob.escape(path), "*.lapdata"))]:
        if others := [path for path in paths if path not in recordings]:
            raise ValueError(f"{others[0]} is no recording, as {recordings[0]} is; merge recordings by themselves")
        return _core.merge_recordings(recordings, output)
    if anchors := list(filter(None, map(_otf2_anchor, paths))):
        if len(paths) > 1:
            raise ValueError(f"{anchors[0]} is an OTF2 archive, which is imported by itself; give it alone")
        return _core.import_otf2(anchors[0], output, otf2_library())
    title = os.path.basename(os.path.abspath(paths[0]))
    traces = {path: _framework_traces(path) for path in paths}
    if any(traces.values()):
        if others := [path for path, found in traces.items() if not found]:
            cause = "is no trace of PyTorch, TensorFlow, JAX or rocprof, as the other files are"
            raise ValueError(f"{others[0]} {cause if os.path.exists(others[0]) else 'does not exist'}; leave it out")
        files_once = {os.path.realpath(file): file for found in traces.values() for file in found}
        title = title if len(paths) == 1 else f"{len(files_once)} traces"
        recording, warnings = _core.import_framework_traces(list(files_once.values()), title, output)
        for warning in warnings:
            say(warning)
        return recording
    if logs := [path for path in paths if _is_nccl_log(path)]:
        if others := [path for path in paths if path not in logs]:
            raise ValueError(f"{others[0]} is no log of nccl-tests, as {logs[0]} is; leave it out")
        return _core.import_nccl_logs(logs, output)
    # The 2024 kernel's two files belong together.
    code = paths[0].removesuffix("_perfdata.json") + "_code.json"
    if len(paths) == 1 and os.path.isfile(code):
        paths.append(code)
    files = [file for path in paths for file in _read_path(path)]
    return _core.import_jumper(files, title, output, interval_s)
