"""`laptime stacks` and `top`."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Iterator

from laptime import _core
from laptime._cli.parser import CommandError, Commands, print_result
from laptime._options.parser import add_command
from laptime._options.views import add_json


def add_commands(commands: Commands) -> None:
    stacks = add_command(
        commands,
        "stacks",
        _stacks,
        "show where all Python threads of a process and its children are, or those of a recording",
        example="laptime stacks 12345\nlaptime stacks train.lap",
    )
    stacks.add_argument("target", metavar="PID|REC", help="a running process, or a recording")
    stacks.add_argument("--native", action="store_true", help="add a running process's native frames and threads")
    top = add_command(commands, "top", _top, "watch a running recording", example="laptime top\nlaptime top train.lap")
    top.add_argument("recording", metavar="REC", nargs="?", help="default: the latest in LAPTIME_DIR")
    top.add_argument("--once", action="store_true", help="print one screen and exit, as it does into a pipe")
    for command in (stacks, top):
        add_json(command)


def checked_pid(pid: int) -> int:
    return _core.check_process(min(max(pid, -(2**62)), 2**62))


def _stacks(options: argparse.Namespace) -> None:
    target = options.target
    if target.isascii() and target.isdigit():
        print_result(options, *_core.stacks_of_process(checked_pid(int(target[:30])), options.native))
    elif os.path.lexists(target):
        print_result(options, *_core.stacks_of_recording(_core.Recording(target), options.native))
    else:
        raise CommandError(f"{target} is neither a process's id nor a recording; `pgrep -af python` lists the ids")


def _screens(recording: _core.GrowingRecording) -> Iterator[_core._Document]:
    while True:
        cpu_before = time.process_time()
        _, document, is_live = _core.top(recording.open())
        yield document
        if not is_live:
            return
        # However long the recording grows, this takes a twentieth of a core at most.
        time.sleep(max(1.0, 20 * (time.process_time() - cpu_before)))


def _top(options: argparse.Namespace) -> None:
    path = _core.latest_recording() if options.recording is None else options.recording
    if path.isdigit() and not os.path.exists(path):
        raise CommandError(f"top shows a recording; make one of that process with `laptime run --pid {path}`")
    if options.once or options.json or not sys.stdout.isatty():
        print_result(options, *_core.top(_core.Recording(path))[:2])
    else:
        from laptime._render import terminal

        terminal.show_live(_screens(_core.GrowingRecording(path)))
