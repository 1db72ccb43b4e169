"""`open` and `Recording`."""

from __future__ import annotations

import os
from functools import cached_property

from laptime import _core, _profiling, _session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import pandas as pd


class Recording:
    """A recording as it was when it was opened. It may be finished, still running or damaged."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fsdecode(path)
        _profiling.flush()
        _session.sync(self.path)
        self._native = _core.Recording(self.path)

    @cached_property
    def laps(self) -> pd.DataFrame:
        """A row for each execution of a cell, region or command."""
        return to_frame(self._native.table("laps"))

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each instant and host."""
        return to_frame(self._native.table("samples"))

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """A row for each rank of a job, or worker of a cluster."""
        return to_frame(self._native.table("ranks"))

    @cached_property
    def functions(self) -> pd.DataFrame:
        """A row for each traced function, the one with the most self time first."""
        return to_frame(self._native.table("functions"))

    @cached_property
    def lines(self) -> pd.DataFrame:
        """A row for each of the user's source lines that a profile has seen."""
        return to_frame(self._native.table("lines"))

    @cached_property
    def hotspots(self) -> pd.DataFrame:
        """A row for each native symbol, operator and layer."""
        return to_frame(self._native.table("hotspots"))

    @cached_property
    def layers(self) -> pd.DataFrame:
        """A row for each layer of a model."""
        return to_frame(self._native.table("layers"))

    @cached_property
    def operators(self) -> pd.DataFrame:
        """A row for each operator of a framework."""
        return to_frame(self._native.table("operators"))

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """A row for each device kernel, operator and layer."""
        return to_frame(self._native.table("kernels"))

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row for each training step."""
        return to_frame(self._native.table("steps"))

    @cached_property
    def devices(self) -> pd.DataFrame:
        """A row for each GPU that has run kernels."""
        return to_frame(self._native.table("devices"))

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
    import pandas as pd

    # Its type for text, which it would not infer for a column without any.
    text = pd.Series([""]).dtype
    data: dict[str, Any] = {}
    for name, column in columns.items():
        if isinstance(column, tuple):
            # Index -1 stands for unknown, and so picks the None at the end.
            data[name] = pd.Series([*column[0], None], dtype=text).array[column[1]]
        else:
            data[name] = column
    whole: dict[str, Any] = {
        name: "Int64" for name in ("rank", "parent", "pid", "cell_index", "line", "calls") if name in data
    }
    if "spin" in data:
        whole |= {"spin": "bool", "samples": "Int64"}
    frame = pd.DataFrame(data, copy=False)
    return frame.astype(whole) if whole else frame
