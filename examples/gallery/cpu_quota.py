"""Sound code in a container with half a CPU. The fix is in the limits: `docker run --cpus 1`, not 0.5."""

import hashlib

import laptime

with laptime.lap("derive keys"):
    for salt in range(40):
        hashlib.pbkdf2_hmac("sha256", b"password", bytes([salt]), 150_000)
