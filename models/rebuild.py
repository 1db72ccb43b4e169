"""Trains the model that laptime ships: python models/rebuild.py FOLDER_OF_THE_TIMINGS"""

from __future__ import annotations

import sys
from pathlib import Path

import pandas as pd
import timings
from laptime import _core
from laptime._predict.setting import SHIPPED_MODEL
from laptime._tables import OPERATIONS, parse_table


def table_of(rows: pd.DataFrame) -> _core.TextTable:
    return parse_table("timings", rows.to_csv(index=False).encode(), OPERATIONS)


def measurements_of(*tables: pd.DataFrame) -> _core.Measurements:
    measurements = _core.Measurements(_core.Catalogue(), None)
    for table in tables:
        measurements.add_table(table_of(table))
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
