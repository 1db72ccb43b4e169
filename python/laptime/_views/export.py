"""`laptime export` and `%laptime export`."""

from __future__ import annotations

import os
from typing import Any

from laptime import _core
from laptime._otf2 import otf2_library
from laptime._recording import to_frame


def _write_parquet(recording: _core.Recording, table: str, path: str) -> None:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise OSError("Parquet needs the pyarrow package; run `pip install pyarrow`, or export to csv") from None
    parquet.write_table(pa.Table.from_pandas(to_frame(recording.table(table)), preserve_index=False), path)


def export_trace(recording: _core.Recording, kind: str, path: str, stretch: _core._Stretch) -> str:
    """Returns the file to open."""
    recording.export_trace(kind, path, stretch, otf2_library())
    return os.path.join(path, "traces.otf2") if kind == "otf2" else path


def export(recording: _core.Recording, kind: str, path: str, machine: str | None = None, **timeline: Any) -> list[str]:
    """Returns the files that it wrote. Tables go into the folder `path`."""
    if kind == "html":
        from laptime._views import html

        _core.write_file(path, html.page(recording, machine).encode())
        return [path]
    if kind in ("png", "svg"):
        from laptime._views import image

        _core.write_file(path, image.render(recording.timeline(**timeline)[0], kind))
        return [path]
    if kind in ("perfetto", "otf2", "speedscope", "tensorboard"):
        return [export_trace(recording, kind, path, recording.cells_stretch(timeline.get("cells", "")))]
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise OSError(f"cannot make the folder {path} ({error.strerror}); choose another path") from None
    tables = recording.table_names()
    files = [os.path.join(path, f"{table}.{kind}") for table in tables]
    for table, file in zip(tables, files, strict=True):
        if kind == "csv":
            recording.write_csv(table, file)
        else:
            _write_parquet(recording, table, file)
    return files
