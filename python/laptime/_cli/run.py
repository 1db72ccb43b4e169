"""`laptime run`: works out the command, and then becomes the native supervisor."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import sys

from laptime import _core
from laptime._children import admit_new_interpreters
from laptime._cli import parser
from laptime._cli.live import checked_pid
from laptime._cli.parser import CommandError
from laptime._options.modes import (
    add_counters,
    add_profile_rate,
    add_trace_filters,
    counters_of,
    has_trace_filters,
    mode_options_of,
)
from laptime._options.parser import add_command
from laptime._session import MONITOR, SUPERVISOR, say


def add_commands(commands: parser.Commands) -> None:
    command = add_command(
        commands,
        "run",
        _run,
        "record a script, module, notebook or any command, and exit as it does",
        usage="laptime run [-o REC] [--interval SECONDS] [--trace [FILTER ...]] [--profile] [--counters A,B]\n"
        "                   [--track TRACKER] [--] TARGET [ARG ...]\n"
        "       laptime run [-o REC] [--interval SECONDS] --pid PID [--duration SECONDS]",
        example="laptime run -o train.lap train.py --epochs 3\n"
        "laptime run -m pytest -q\n"
        "laptime run analysis.ipynb\n"
        "laptime run --trace --exclude numpy,pandas train.py\n"
        "laptime run --profile train.py\n"
        "laptime run --counters ipc,flops,page-faults train.py\n"
        "laptime run --interval 0.01 -- make -j8\n"
        "laptime run --pid 12345 --duration 60",
    )
    command.add_argument("-o", "--output", metavar="REC", help="the folder to make (default: one in LAPTIME_DIR)")
    command.add_argument(
        "--interval", metavar="SECONDS", type=float, help="between samples, from 0.001 to 600 (default: 0.1)"
    )
    command.add_argument("--trace", action="store_true", help="record every Python call, in child processes too")
    add_trace_filters(command)
    command.add_argument(
        "--profile", action="store_true", help="sample lines and native code, and time a model's operators"
    )
    add_profile_rate(command, "--profile-rate")
    add_counters(command, "each lap, and each operator of a profile")
    command.add_argument(
        "--track", metavar="TRACKER", action="append", help="log to the program's run: mlflow, wandb or tensorboard"
    )
    command.add_argument("--pid", type=int, help="record this running process and its children, in place of a target")
    command.add_argument("--duration", metavar="SECONDS", type=float, help="with --pid (default: until it ends)")
    command.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    command.add_argument(
        "target", metavar="TARGET", nargs=argparse.REMAINDER, help="script.py, notebook.ipynb or a command"
    )


def _existing_file(path: str) -> str:
    if not os.path.isfile(path):
        raise CommandError(f"no such file: {path}; check its name and the working folder")
    return path


def _command_for(target: list[str]) -> list[str]:
    first, *rest = target
    if first == "-m":
        if not rest:
            raise CommandError("-m needs a module's name; see `laptime run --help`")
        return [sys.executable, *target]
    if first.lower().endswith(".ipynb"):
        if rest:
            raise CommandError(f"a notebook takes no arguments, but got {shlex.join(rest)}; put options before it")
        from laptime._notebook.document import read_notebook

        read_notebook(_existing_file(first))
        return [sys.executable, "-P", "-m", "laptime._notebook.runner", first]
    if first.lower().endswith(".py") and (os.path.exists(first) or shutil.which(first) is None):
        return [sys.executable, _existing_file(first), *rest]
    if shutil.which(first) is not None:
        return target
    if os.path.isfile(first):
        raise CommandError(
            f"{first} is not an executable command; name its interpreter, or give ./{first} chmod +x", 126
        )
    raise CommandError(f"command not found: {first}; check its name and PATH", 127)


def _environment_as_given() -> dict[bytes, bytes]:
    """Without what Python and its start-up hooks have set for themselves, such as LC_CTYPE in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    given: dict[bytes, bytes] = {}
    for name, equals, value in entries:
        if name and equals:
            given.setdefault(name, value)
    return given


def _names_of(target: list[str]) -> dict[str, object]:
    title = target[1] if target[0] == "-m" else os.path.basename(target[0])
    # The kernel refuses a single argument over 128 KiB.
    return {"title": title, "command_line": shlex.join(target)[:30_000]}


def _attachment(pid: int, duration_s: float | None) -> dict[str, object]:
    if duration_s is not None and not 0 < duration_s < 1e9:
        raise CommandError(f"--duration is {duration_s}, but must be a positive number of seconds")
    if (pid := checked_pid(pid)) == os.getpid():
        raise CommandError(f"process {pid} is this command itself")
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        words = os.fsdecode(file.read().rstrip(b"\0")).split("\0")
    try:
        _core.check_stacks(pid)
    except OSError as error:
        say(f"recording without stacks: {error}")
    script = next((word for word in words[1:3] if word.endswith(".py")), words[0])
    duration_ns = None if duration_s is None else round(duration_s * 1e9)
    return _names_of(words) | {"title": os.path.basename(script), "pid": pid, "duration_ns": duration_ns}


def _run(options: argparse.Namespace) -> None:
    if options.module is not None:
        target = ["-m", *options.module, *options.target]
    else:
        target = options.target[1:] if options.target[:1] == ["--"] else options.target
    if options.pid is None and options.duration is not None:
        raise CommandError("--duration is for a process that is running already; add --pid")
    if options.pid is None and not target:
        raise CommandError("nothing to run; give a script, -m and a module, a notebook or a command")
    if options.output == "":
        raise CommandError("-o is empty; give a name such as run.lap")
    try:
        if options.interval is not None:
            _core.check_interval(options.interval)
        if not options.trace and has_trace_filters(options):
            raise ValueError("--include, --exclude, --depth and --c-calls choose what is traced; add --trace")
        if not options.profile and options.rate is not None:
            raise ValueError("--profile-rate is that of a profile; add --profile")
        modes = {
            kind: mode_options_of(kind, options).encoded for kind in ("trace", "profile") if getattr(options, kind)
        }
        counters = counters_of(options)
        trackers = ""
        if options.track:
            from laptime._track.live import checked_trackers

            trackers = ",".join(checked_trackers(options.track))
        if options.pid is not None and (target or modes or counters or trackers):
            raise ValueError("--pid only monitors, so it takes no target, --trace, --profile, --counters or --track")
        command = _command_for(target) if target else []
    except ValueError as error:
        raise CommandError(str(error)) from None

    settings = {"monitor": MONITOR, "output": options.output, "interval": options.interval, "counters": counters}
    settings |= {"track": trackers, "python": sys.executable}
    settings |= _names_of(target) if target else _attachment(options.pid, options.duration)
    arguments = [f"{name}={value}" for name, value in (settings | modes).items() if value is not None]
    before = dict(os.environb)
    if trackers:
        os.environ["LAPTIME_TRACK"] = trackers
    # Only a process itself can tell what its tensors hold.
    if modes or _core.has_gpu_driver():
        admit_new_interpreters()
    added = {name: value for name, value in os.environb.items() if before.get(name) != value}
    os.execve(SUPERVISOR, [SUPERVISOR, *arguments, "--", *command], _environment_as_given() | added)
