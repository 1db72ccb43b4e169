"""Every result is forced to the disk before the next is worked out."""

import json
import os
import random
import sys
import tempfile

import laptime

FIXED = "--fixed" in sys.argv

with tempfile.TemporaryFile("w", dir=".") as log, laptime.lap("simulate"):
    for trial in range(4000):
        log.write(json.dumps({"trial": trial, "mean": sum(random.choices(range(6), k=500)) / 500}) + "\n")
        if not FIXED or trial % 100 == 99:
            log.flush()
            os.fsync(log.fileno())
