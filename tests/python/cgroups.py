"""Limited cgroups inside this process's own."""

import contextlib
import os
import time
from pathlib import Path


@contextlib.contextmanager
def cgroup(controller, version_1, version_2):
    """Gives the launcher that puts a command into it."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    mounted_as = next((names for names in own if controller in names.split(",")), "")
    folder = Path("/sys/fs/cgroup", mounted_as, own[mounted_as].lstrip("/"), f"laptime-test-{os.getpid()}")
    folder.mkdir()
    try:
        for name, value in (version_1 if mounted_as else version_2).items():
            if "swap" not in name or (folder / name).exists():
                (folder / name).write_text(value)
        yield ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]
    finally:
        for _ in range(200):
            if not (folder / "cgroup.procs").read_text():
                break
            time.sleep(0.05)
        folder.rmdir()


def cpu_quota(cpus):
    microseconds = round(100_000 * cpus)
    return cgroup("cpu", {"cpu.cfs_quota_us": str(microseconds)}, {"cpu.max": f"{microseconds} 100000"})


def memory_limit(mebibytes):
    limit = str(mebibytes << 20)
    version_1 = {"memory.limit_in_bytes": limit, "memory.swappiness": "0"}
    return cgroup("memory", version_1, {"memory.max": limit, "memory.swap.max": "0"})
