"""`open` and `Recording`."""

from __future__ import annotations

import os
from functools import cached_property

from laptime import _core, _profiling, _session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    import pandas as pd


def _table(name: str, doc: str) -> cached_property[pd.DataFrame]:
    frame = cached_property(lambda recording: recording.table(name))
    frame.__doc__ = doc
    return frame


class Recording:
    """A recording as it was when it was opened. It may be finished, still running or damaged."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fsdecode(path)
        _profiling.flush()
        _session.sync(self.path)
        self._native = _core.Recording(self.path)

    laps = _table("laps", "A row for each execution of a cell, region or command.")
    samples = _table("samples", "A row for each instant and host.")
    ranks = _table("ranks", "A row for each rank of a job, or worker of a cluster.")
    functions = _table("functions", "A row for each traced function, the one with the most self time first.")
    lines = _table("lines", "A row for each of the user's source lines that a sample has seen.")
    hotspots = _table("hotspots", "A row for each native symbol, operator and layer.")
    layers = _table("layers", "A row for each layer of a model.")
    operators = _table("operators", "A row for each operator of a framework.")
    kernels = _table("kernels", "A row for each device kernel, operator and layer.")
    steps = _table("steps", "A row for each step, or for several in a long run.")
    metrics = _table("metrics", "A row for each value that `laptime.metric` was given.")
    devices = _table("devices", "A row for each GPU that has run kernels.")

    def table(self, name: str) -> pd.DataFrame:
        """Any list of the report, the samples, or the raw events."""
        return to_frame(self._native.table(name))

    def sql(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Answers a query in DuckDB's SQL. `parameters` are the values of its `?` or `$name`."""
        from laptime import _sql

        return _sql.as_frame(self._native, query, parameters)

    @cached_property
    def report(self) -> dict[str, Any]:
        """What `laptime report --json` prints."""
        import json

        report: dict[str, Any] = json.loads(self._native.json())
        return report

    def __repr__(self) -> str:
        return f"<laptime.Recording {self.path!r}>"


def open(path: str | os.PathLike[str]) -> Recording:
    """Opens the recording in the folder `path`."""
    return Recording(path)


def to_frame(columns: _core._Columns) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    # Its type for text, which it would not infer for a column without any.
    text = pd.Series([""]).dtype

    def convert(column: _core._Column) -> Any:
        if isinstance(column, tuple):
            # Index -1 stands for unknown, and so picks the None at the end.
            return pd.Series([*column[0], None], dtype=text).array[column[1]]
        if column.dtype == np.int64:
            return pd.arrays.IntegerArray(column, column == np.iinfo(np.int64).min)
        return pd.arrays.BooleanArray(column > 0, column < 0) if column.dtype == np.int8 else column

    return pd.DataFrame({name: convert(column) for name, column in columns.items()}, copy=False)
