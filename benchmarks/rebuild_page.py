"""Runs the benchmarks, and puts their tables into docs/performance.md. They take hours, and need a quiet machine."""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/performance.md"
# A section begins with its script and its machine, and has the script's tables in their order.
SECTION = r"^`benchmarks/({})\.py`, on [^\n]*\n(.*?)(?=^## |\Z)"
TABLE = re.compile(r"(?:^\|.*\n)+", re.M)


def this_machine():
    facts = dict(re.findall(r"^(model name|flags)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    virtual = " in a virtual machine" * ("hypervisor" in facts.get("flags", ""))
    chip = facts.get("model name", platform.machine())
    return f"{len(os.sched_getaffinity(0))} cores of {chip}{virtual}, with Python {platform.python_version()}"


def with_tables(page, name, output):
    section = re.search(SECTION.format(name), page, re.M | re.S)
    tables, old_tables = TABLE.findall(output), TABLE.findall(section[2])
    if len(tables) != len(old_tables):
        raise ValueError(f"it printed {len(tables)} tables, where its section has {len(old_tables)}")
    # A head may change, as with a peer's version, but a table that moved would stand over another's text.
    heads, old_heads = ([table.partition("\n")[0] for table in each] for each in (tables, old_tables))
    for head, old_head in zip(heads, old_heads, strict=True):
        if head != old_head and head in old_heads:
            raise ValueError(f"it printed the table {head} where its section has {old_head}")
    body = TABLE.sub(lambda _: tables.pop(0), section[2])
    return f"{page[: section.start()]}`benchmarks/{name}.py`, on {this_machine()}.\n{body}{page[section.end() :]}"


def run(name):
    output = ""
    with subprocess.Popen(
        [sys.executable, ROOT / f"benchmarks/{name}.py"], stdout=subprocess.PIPE, text=True
    ) as script:
        for line in script.stdout:
            print(line, end="", flush=True)
            output += line
    if script.returncode != 0:
        raise ValueError(f"it ended with status {script.returncode}")
    return output


def main():
    known = [name for name, _ in re.findall(SECTION.format(r"\w+"), PAGE.read_text(), re.M | re.S)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; they are {', '.join(known)}")
    failures = []
    for name in names:
        try:
            output = run(name)
            PAGE.write_text(with_tables(PAGE.read_text(), name, output))
        except ValueError as error:
            failures.append(f"The section of {name} stays as it was: {error}")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
