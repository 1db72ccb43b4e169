"""All samples are drawn at once, in a job that has 400 MiB."""

import sys

import laptime
import numpy as np

FIXED = "--fixed" in sys.argv

random = np.random.default_rng(0)

with laptime.lap("estimate"):
    chunks = 45 if FIXED else 1
    print(np.mean([random.standard_normal(45_000_000 // chunks).mean() for _ in range(chunks)]))
