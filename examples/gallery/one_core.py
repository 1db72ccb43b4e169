"""Independent blocks are compressed one after the other."""

import os
import random
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import laptime

FIXED = "--fixed" in sys.argv

blocks = [bytes(random.choices(range(16), k=1 << 20))] * 48

with laptime.lap("compress"):
    if FIXED:
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
            packed = list(pool.map(zlib.compress, blocks))
    else:
        packed = [zlib.compress(block) for block in blocks]
