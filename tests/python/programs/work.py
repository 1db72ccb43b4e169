"""Work with known costs, for the scripts and cells that the tests record."""

import ctypes
import json
import mmap
import os
import resource
import struct
import time

MIB = 1 << 20


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def allocate(mebibytes):
    """Private memory with every page touched, which goes back to the kernel when it is dropped."""
    return mmap.mmap(-1, mebibytes * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)


def touch(memory):
    for offset in range(0, len(memory), mmap.PAGESIZE):
        memory[offset] = 1


def fault(pages):
    """Makes exactly so many page faults, and a few."""
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    touch(memory)


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE


def cpu_with_children():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fork(task):
    pid = os.fork()
    if pid == 0:
        try:
            task()
        finally:
            os._exit(0)
    return pid


def hold_forks(count, task=lambda: None, seconds=1.0):
    """Forks, waits until each has done `task`, and keeps them all alive for `seconds`."""
    done, tell_done = os.pipe()
    leave, tell_leave = os.pipe()

    def child():
        _held = task()
        os.write(tell_done, b"x")
        os.read(leave, 1)

    pids = [fork(child) for _ in range(count)]
    for _ in pids:
        os.read(done, 1)
    time.sleep(seconds)
    os.write(tell_leave, b"x" * count)
    for pid in pids:
        os.waitpid(pid, 0)


def answer(value):
    print(json.dumps(value), flush=True)


def compute(seconds):
    """In the interpreter alone, with few system calls."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(20_000):
            number * number


def deny_system_call(x86_64, aarch64):
    """As a container's seccomp filter does."""
    number = {"x86_64": x86_64, "aarch64": aarch64}[os.uname().machine]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(38, word(1), word(0), word(0), word(0)) == 0
    assert prctl(22, word(2), program) == 0
