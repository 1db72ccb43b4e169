"""Records of 16 bytes are read without a buffer."""

import os
import struct
import sys
import tempfile

import laptime

FIXED = "--fixed" in sys.argv

with tempfile.NamedTemporaryFile() as events:
    events.write(os.urandom(16 * 2_500_000))
    events.flush()
    with laptime.lap("scan"), open(events.name, "rb", buffering=-1 if FIXED else 0) as file:
        latest = 0
        while record := file.read(16):
            latest = max(latest, struct.unpack("qq", record)[0])
