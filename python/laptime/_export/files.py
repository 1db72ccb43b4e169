"""`laptime export` and `%laptime export`."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

from laptime import _core
from laptime._export.secrets import mask
from laptime._otf2 import otf2_library
from laptime._recording import to_frame
from laptime._session import say
from laptime._track.runs import TRACKERS, export_run

if TYPE_CHECKING:
    import pandas as pd


def open_for_others(recording: str, with_source: bool = True) -> _core.Recording:
    """Every export is made from this, in which secrets are masked."""
    return _core.open_redacted(recording, mask, with_source)


def _as_parquet(frame: pd.DataFrame) -> bytes:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise OSError("Parquet needs the pyarrow package; run `pip install pyarrow`, or export to csv") from None
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.Table.from_pandas(frame, preserve_index=False), sink)
    return bytes(sink.getvalue())


def _remove_earlier_table(recording: _core.Recording, table: str, file: str) -> None:
    """It would pass for a part of the new export, and may hold code that this one leaves out."""
    if os.path.isfile(file) and not os.path.islink(file) and os.path.getsize(file) > 0:
        columns = ",".join(recording.table(table))
        with contextlib.suppress(OSError):  # it is the user's own
            _core.Outputs().check(file, columns=columns)
            os.remove(file)
            say(f"removed {file}, which was of an earlier export")


def _write_parquet(
    recording: _core.Recording, table: str, outputs: _core.Outputs, file: str, needs_rows: bool, holds_code: bool
) -> bool:
    frame = to_frame(recording.table(table))
    if needs_rows and frame.empty:
        return False
    outputs.write(file, _as_parquet(frame), holds_code=holds_code, columns=",".join(frame.columns))
    return True


def _export_tables(recording: _core.Recording, kind: str, folder: str, force: bool, with_source: bool) -> list[str]:
    write = _core.Recording.write_csv if kind == "csv" else _write_parquet
    files, left_out = [], {}
    with _core.Outputs(force) as outputs:
        outputs.make_folder(folder)
        for table, always, holds_code in _core.tables():
            if always is None:
                continue
            file = os.path.join(folder, f"{table}.{kind}")
            if write(recording, table, outputs, file, not always, holds_code and with_source):
                files.append(file)
            else:
                left_out[table] = file
    for table, file in left_out.items():
        _remove_earlier_table(recording, table, file)
    return files


def export_trace(
    recording: _core.Recording,
    kind: str,
    path: str,
    time_range: _core._TimeRange,
    force: bool = False,
    with_source: bool = True,
) -> str:
    """Returns the file to open."""
    return recording.export_trace(kind, path, time_range, otf2_library(), force, with_source)


def export(
    recording: _core.Recording,
    kind: str,
    path: str,
    machine: str | None = None,
    *,
    force: bool = False,
    with_source: bool = True,
    **timeline: Any,
) -> list[str]:
    """Takes what `open_for_others` gave, and returns the files that it wrote. Tables go into the folder `path`."""
    if kind in ("csv", "parquet"):
        return _export_tables(recording, kind, path, force, with_source)
    if kind == "html":
        from laptime._render import html

        _core.write_file(
            path, html.as_page(recording.report(machine, for_page=True)).encode(), force=force, holds_code=with_source
        )
        return [path]
    if kind in ("png", "svg"):
        from laptime._render import image

        _core.write_file(path, image.render(recording.timeline(**timeline), kind), force=force)
        return [path]
    time_range = recording.cells_range(timeline.get("cells", ""))
    written = (
        [] if kind in ("mlflow", "wandb") else [export_trace(recording, kind, path, time_range, force, with_source)]
    )
    if kind in TRACKERS:
        run = export_run(kind, recording, path, time_range)
        return written or [run]
    return written
