"""Trains the model that laptime ships: python models/rebuild.py FOLDER_OF_THE_TIMINGS"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import pandas as pd
import timings
from laptime import _core
from laptime._predict.setting import SHIPPED_MODEL


def measurements_of(*tables: pd.DataFrame) -> _core.Measurements:
    measurements = _core.Measurements(_core.Catalogue(), None)
    for table in tables:
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.to_csv(file.name, index=False)
            measurements.add_table(file.name)
    return measurements


def rebuild(data: Path) -> _core.Model:
    tables = [timings.operators, timings.bf16_gemm_time, timings.bf16_gemm_power]
    tables += [timings.attention, timings.kernel_power]
    model = measurements_of(*(table(data) for table in tables)).learn(None, 0)
    # Those are no counts of PTX, so a correction would not carry over. How far off the formula is does.
    model = model.overlaid(measurements_of(timings.kernel_time(data)).learn(None, 0, interval_only=True))
    model.credits = timings.CREDITS
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    rebuild(Path(sys.argv[1])).save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL} ({SHIPPED_MODEL.stat().st_size / 1e6:.2f} MB)")
