"""Turns cells into a Python script and the shell script that runs it under Score-P."""

from __future__ import annotations

import io
import os
import re
import shlex
import sys
import tokenize

from laptime import _core

_SETTING = re.compile(r"\s*%(?:set_)?env\s+(\w+)\s*[= ]\s*(.*?)\s*$")
_MAGIC = re.compile(r"\s*(%|!|\w+\s*=\s*[%!])")
_WRAPPING_MAGIC = re.compile(r"(\s*(?:\w+\s*=\s*)?)%(?:time|prun)\s+(.*)")
_FUTURE_IMPORT = re.compile(r"^from __future__ import .*\n?", re.MULTILINE)

_PYTHON_HEAD = '''\
"""A notebook's cells. Only those that were marked for it are instrumented. Run it with {runner}."""

{futures}import contextlib
import os
import sys

if "scorep" in sys.modules:
    import scorep

    uninstrumented = scorep.instrumenter.disable
else:
    uninstrumented = contextlib.nullcontext
'''

_RUNNER = """\
#!/bin/sh
set -e
{exports}python={python}
script={script}
if command -v scorep >/dev/null && "$python" -c 'import scorep' 2>/dev/null; then
  exec "$python" -m scorep {arguments}"$script"
fi
echo "Score-P is not installed, so laptime's own tracer writes traces.otf2, of all cells" >&2
results=${{SCOREP_EXPERIMENT_DIRECTORY:-scorep-$(date +%Y%m%d_%H%M)_$$}}
recording="$results/run-$$.lap"
"$python" -m laptime run --trace -o "$recording" "$python" "$script"
"$python" -m laptime export "$recording" --to otf2 -o "$results"
"""


def _indented(code: str) -> str:
    """Lines inside a string stay as they are."""
    inside: set[int] = set()
    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            inside.update(range(token.start[0] + 1, token.end[0] + 1))
    except (tokenize.TokenError, SyntaxError):
        inside.clear()
    lines = code.split("\n")
    return "\n".join(line if number in inside or not line else f"    {line}" for number, line in enumerate(lines, 1))


def _is_python(code: str) -> bool:
    try:
        compile(code, "<cell>", "exec")
    except SyntaxError:
        return False
    return True


class ScorepScript:
    def __init__(self, name: str, force: bool) -> None:
        stem = os.path.abspath(os.path.expanduser(name).removesuffix(".py"))
        self.files = (f"{stem}.py", f"{stem}_run.sh")
        self.binding_arguments: list[str] = []
        self._environment: dict[str, str] = {}
        self._cells: list[str] = []
        self._futures = ""
        if not os.access(os.path.dirname(stem), os.W_OK):
            raise OSError(f"cannot write to {os.path.dirname(stem)}; give a name in another folder")
        self._outputs = _core.Outputs(force)
        for file in self.files:
            self._outputs.check(file, _core.FileKind.SCRIPT)

    def _without_magics(self, line: str) -> str:
        indent = line[: len(line) - len(line.lstrip())]
        if setting := _SETTING.match(line):
            name, value = setting.groups()
            # Score-P reads its variables before the script starts.
            if not name.startswith("SCOREP_"):
                return f"{indent}os.environ[{name!r}] = {value!r}"
            self._environment[name] = value
        if wrapping := _WRAPPING_MAGIC.match(line):
            return "".join(wrapping.groups())
        return f"{indent}pass  # {line.strip()}" if _MAGIC.match(line) else line

    def add(self, cell: str, *, instrumented: bool) -> None:
        self._futures += "".join(f"{line.strip()}\n" for line in _FUTURE_IMPORT.findall(cell))
        code = _FUTURE_IMPORT.sub("", cell).strip("\n")
        if code.startswith("%%") and not code.startswith(("%%time", "%%prun", "%%capture")):
            code = "\n".join(f"# {line}" for line in code.split("\n"))
        elif not _is_python(code):
            code = "\n".join(map(self._without_magics, code.split("\n")))
        self._cells.append(code if instrumented else f"with uninstrumented():\n{_indented(code)}\n    pass")

    def write(self) -> None:
        script, runner = self.files
        head = _PYTHON_HEAD.format(futures=self._futures, runner=re.sub(r'["\\]', "_", os.path.basename(runner)))
        code = "\n".join([head, *(f"{cell}\n" for cell in self._cells)])
        text = _RUNNER.format(
            exports="".join(f"export {name}={shlex.quote(value)}\n" for name, value in self._environment.items()),
            python=shlex.quote(sys.executable),
            script=shlex.quote(script),
            arguments="".join(f"{shlex.quote(argument)} " for argument in self.binding_arguments),
        )
        with self._outputs:
            self._outputs.write(script, code.encode(), _core.FileKind.SCRIPT, holds_code=True)
            self._outputs.write(runner, text.encode(), _core.FileKind.SCRIPT, holds_code=True)
        os.chmod(runner, os.stat(runner).st_mode | 0o100)
