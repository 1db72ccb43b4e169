"""A sweep's progress and its file."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from laptime import _core
from laptime._session import say

Setting: TypeAlias = dict[str, Any]
Measured: TypeAlias = dict[str, Any]


def failure(status: str, reason: str) -> Measured:
    return {"status": status, "reason": reason}


@dataclass(frozen=True)
class Request:
    """What all kinds of sweep are told."""

    output: str | None
    quick: bool
    again: bool
    seconds: float | None
    device: str | None

    def seconds_or(self, *, quick: float, full: float) -> float:
        return self.seconds or (quick if self.quick else full)


class Sweep:
    def __init__(
        self, kind: str, request: Request, settings: Sequence[Setting], system: Mapping[str, Any], **options: object
    ) -> None:
        software = {"python": platform.python_version(), **system.get("software", {})}
        values = {key: list(dict.fromkeys(setting[key] for setting in settings)) for key in settings[0]}
        self.file = _core.SweepFile(
            request.output,
            kind,
            json.dumps({**system, "software": software}),
            json.dumps({"quick": request.quick, **options, "sweep": values}),
            request.again,
        )
        self.due = [setting for setting in settings if self.file.is_due(json.dumps(setting))]
        self.failures = 0
        self._count = len(settings)
        self._done = len(settings) - len(self.due)
        self.file.save()
        kept = f"{self._done} of {self._count} points are there already (--again measures them anew)"
        say(f"saving to {self.file.path()}; {kept if self._done else 'if interrupted, the same command goes on'}")

    def begin(self, setting: Setting) -> None:
        self._done += 1
        print(f"[{self._done}/{self._count}] {_core.describe_setting(json.dumps(setting))}: ", end="", file=sys.stderr)
        sys.stderr.flush()

    def end(self, setting: Setting, measured: Measured) -> None:
        self.failures += measured.get("status") == "failed" or bool(measured.get("wrong"))
        print(self.file.add(json.dumps(setting), json.dumps(measured)), file=sys.stderr, flush=True)
