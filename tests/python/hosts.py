"""Two hosts on this machine, on a network of their own. The second's clocks are both wrong."""

import contextlib
import glob
import os
import signal
import subprocess
from pathlib import Path

WALL_AHEAD_S = 3.25
MONOTONIC_AHEAD_S = 50_000
_PLAIN_SLEEP = Path(__file__).resolve().parents[2] / "build/dev/fakes/libplain_sleep.so"
_AS_ROOT = [] if os.geteuid() == 0 else ["--map-root-user"]


class Host:
    def __init__(self, name, address, holder, variables=()):
        self.name, self.address, self.variables = name, address, list(variables)
        script = f"mount --bind {Path('hosts').absolute()} /etc/hosts && hostname {name} && echo $$ && exec cat"
        self._holder = subprocess.Popen(
            [*holder, "--net", "--uts", "--mount", "--fork", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with self._holder.stdout as output:
            if not (line := output.readline()):
                self._holder.communicate()
                raise OSError("cannot make namespaces here")
        self.pid = int(line)
        self._started = []
        self.user = [f"--target={self.pid}", *(["--user", "--preserve-credentials"] if _AS_ROOT else [])]
        self.enter = ["nsenter", *self.user, "--net", "--uts", "--mount", *(["--time"] if variables else [])]

    @property
    def launcher(self):
        return [*self.enter, "env", f"--chdir={os.getcwd()}", "GLOO_SOCKET_IFNAME=wire", *self.variables]

    def run(self, *command, **options):
        return subprocess.run([*self.launcher, *command], capture_output=True, text=True, check=False, **options)

    def start(self, *command, log=None):
        with open(log or f"{self.name}-{len(self._started)}.log", "w") as output:
            self._started.append(
                subprocess.Popen([*self.launcher, *command], stdout=output, stderr=output, start_new_session=True)
            )
        return self._started[-1]

    def processes(self):
        """All that are in its network, and so were started through it."""
        network, found = os.readlink(f"/proc/{self.pid}/ns/net"), []
        for link in glob.glob("/proc/[0-9]*/ns/net"):
            with contextlib.suppress(OSError):
                found += [int(link.split("/")[2])] * (os.readlink(link) == network)
        return [pid for pid in found if pid not in (self.pid, self._holder.pid)]

    def crash(self):
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def close(self):
        self.crash()
        for process in self._started:
            process.wait()
        self._holder.stdin.close()
        self._holder.wait()


@contextlib.contextmanager
def two_hosts():
    Path("hosts").write_text("127.0.0.1 localhost\n10.9.0.1 first\n10.9.0.2 second\n")
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    wrong_wall = [
        f"LD_PRELOAD={_PLAIN_SLEEP}:{library}",
        f"FAKETIME=+{WALL_AHEAD_S}",
        "DONT_FAKE_MONOTONIC=1",
        "NO_FAKE_STAT=1",
    ]
    wrong_wall.append("FAKETIME_FORCE_MONOTONIC_FIX=0")  # else a timed wait spins
    with contextlib.closing(Host("first", "10.9.0.1", ["unshare", *_AS_ROOT])) as first:
        holder = ["nsenter", *first.user, "unshare", "--time", f"--monotonic={MONOTONIC_AHEAD_S}"]
        with contextlib.closing(Host("second", "10.9.0.2", holder, wrong_wall)) as second:
            wire = f"ip link add wire type veth peer name wire netns {second.pid}"
            for host, before in ((first, wire), (second, "true")):
                up = f"ip address add {host.address}/24 dev wire && ip link set wire up && ip link set lo up"
                result = host.run("sh", "-c", f"PATH=$PATH:/usr/sbin:/sbin; {before} && {up}")
                if result.returncode != 0:
                    raise OSError(f"cannot make a network here: {result.stderr}")
            yield first, second
