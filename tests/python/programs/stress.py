"""All that could crash or hang a profiler, at once. Prints what it has done."""

import _ctypes
import asyncio
import ctypes
import json
import os
import random
import subprocess
import sys
import threading
import time

import laptime

done = dict.fromkeys(["threads", "forks", "libraries", "code", "recursion", "tasks", "commands", "profiles"], 0)
chance = random.Random(5)


def threads():
    started = [threading.Thread(target=sum, args=(range(chance.randrange(100_000)),)) for _ in range(8)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def forks():
    if (pid := os.fork()) == 0:
        sum(range(50_000))
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


def libraries():
    library = ctypes.CDLL(sys.argv[1])
    library.named(200_000)
    _ctypes.dlclose(library._handle)


def code():
    for number in range(20):
        exec(f"def f{number}():\n    yield from range(3000)\nsum(f{number}())", {})


def recursion(depth=900):
    return next(recursion(depth - 1) for _ in "x") if depth > 800 else depth and recursion(depth - 1)


def tasks():
    async def many():
        await asyncio.gather(*(asyncio.sleep(0) for _ in range(100)))

    asyncio.run(many())


def commands():
    assert subprocess.run(["echo", "x"], capture_output=True, check=True).stdout == b"x\n"


def keep_doing(name):
    while not stop.is_set() or not done[name]:
        globals()[name]()
        done[name] += 1


sys.setrecursionlimit(5000)
sys.setswitchinterval(0.0005)
stop = threading.Event()
workers = [threading.Thread(target=keep_doing, args=(name,)) for name in list(done)[:-1]]
for worker in workers:
    worker.start()
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    with laptime.record(f"{done['profiles']}.lap", profile=True):
        time.sleep(chance.choice([0, 0.01, 0.5]))
    done["profiles"] += 1
stop.set()
for worker in workers:
    worker.join()
print(json.dumps(done))
