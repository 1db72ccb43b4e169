"""A new column is worked out row by row."""

import sys

import laptime
import numpy as np
import pandas as pd

FIXED = "--fixed" in sys.argv

random = np.random.default_rng(0)
rows = 300_000
orders = pd.DataFrame(
    {"price": random.random(rows), "count": random.integers(1, 9, rows), "shop": random.integers(0, 99_999, rows)}
)

with laptime.lap("revenue"):
    if FIXED:
        orders["total"] = orders["price"] * orders["count"]
    else:
        orders["total"] = orders.apply(lambda row: row["price"] * row["count"], axis=1)
    for column in ("price", "count", "total"):
        print(orders.sort_values(column).groupby("shop")[column].quantile([0.1, 0.5, 0.9]).max())
