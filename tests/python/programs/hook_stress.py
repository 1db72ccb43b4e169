"""Begins and ends profiles while threads allocate, fork, and load and unload libraries."""

import _ctypes
import ctypes
import mmap
import os
import random
import sys
import threading
import time
import warnings
import zlib

import laptime

warnings.simplefilter("ignore", DeprecationWarning)
library, seconds = sys.argv[1], float(sys.argv[2])
done = threading.Event()
failures = []


def allocate(chance):
    kept = [b"x" * chance.choice([10, 600, 70_000, 3 << 20]) for _ in range(20)]
    assert zlib.decompress(zlib.compress(kept[0], 1)) == kept[0]
    grown = bytearray()
    for part in kept:
        grown += part
    with mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) as mapped:
        mapped.resize(3 << 20)
        mapped[-1] = 1


def load(chance):
    loaded = ctypes.CDLL(library, os.RTLD_DEEPBIND if chance.random() < 0.3 else 0)
    assert loaded.churn(chance.choice([100, 1 << 20])) == 1
    _ctypes.dlclose(loaded._handle)


def fork(chance):
    if (child := os.fork()) == 0:
        allocate(chance)
        load(chance)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def start_thread(chance):
    thread = threading.Thread(target=allocate, args=(chance,))
    thread.start()
    thread.join()


def repeat(work):
    chance = random.Random(work.__name__)
    try:
        while not done.is_set():
            work(chance)
    except BaseException as error:
        failures.append(error)


threads = [threading.Thread(target=repeat, args=(work,)) for work in (allocate, load, fork, start_thread)]
for thread in threads:
    thread.start()
until, number = time.monotonic() + seconds, 0
while time.monotonic() < until or number < 2:
    with laptime.record(f"{number}.lap", profile=True):
        time.sleep(0.3)
    number += 1
done.set()
for thread in threads:
    thread.join()
sys.exit(repr(failures) if failures else 0)
